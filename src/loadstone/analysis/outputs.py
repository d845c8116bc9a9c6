"""The files of a results folder."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from loadstone import progress
from loadstone.analysis.projection import Projector
from loadstone.analysis.storage import store
from loadstone.results import Results
from loadstone.saving.folder import Writer, replace_results, require_free
from loadstone.saving.tsv import write_tsv

MODEL, REPORT = "model.npz", "report.html"
_TABLES = (
    *("loadings", "scores", "factors", "features", "samples", "residual_pairs", "modules", "associations"),
    *("module_associations", "factor_covariance", "standard_errors", "selection_frequency", "inclusion", "enrichment"),
)


def require_usable(folder: Path, inputs: Collection[Path], *, report: bool) -> None:
    """Refuse, before a fit, a folder in which its results could not be saved."""
    require_free(folder, [*(f"{name}.tsv" for name in _TABLES), MODEL, *[REPORT] * report], inputs)


def write_folder(results: Results, projector: Projector, folder: Path, inputs: Collection[Path], report: bool) -> None:
    """Write the tables, the model, the report and run.json."""
    tables = {name: _as_written(results, name) for name in _TABLES}
    writers: dict[str, Writer] = {
        f"{name}.tsv": partial(write_tsv, table) for name, table in tables.items() if table is not None
    }
    writers[MODEL] = partial(store, results, projector)
    if report:
        writers[REPORT] = partial(_write_report, results)
    with progress.task("Writing the results"):
        replace_results(folder, writers, results.run, inputs)


def _as_written(results: Results, name: str) -> pd.DataFrame | None:
    """Return the table of a file, or None if these results have no such file."""
    table = getattr(results, name)
    match name:
        case "samples":
            return pd.concat([table, results.quality], axis=1)
        case "residual_pairs":
            return table.drop(columns=["position_a", "position_b"])
        case "modules":
            return table.drop(columns="positions").assign(features=[", ".join(ids) for ids in table["features"]])
        case "module_associations":
            return table.rename(columns={"factor": "module"})
        case "factor_covariance" if np.allclose(table, np.eye(len(table))):
            return None
        case "enrichment" if results.run["enrichment"] is None:
            return None
    return table


def _write_report(results: Results, path: Path) -> None:
    from loadstone.report.page import render

    path.write_text(render(results), encoding="utf-8", errors="replace")
