"""The files of a results folder."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from loadstone import progress
from loadstone.options import declared
from loadstone.projection import Projector
from loadstone.results import Results
from loadstone.saving.folder import MODEL, Writer, replace_results, require_free
from loadstone.saving.storage import store
from loadstone.saving.tsv import write_tsv

REPORT = "report.html"


def require_usable(folder: Path, inputs: Collection[Path], *, report: bool) -> None:
    """Refuse, before a fit, a folder in which its results could not be saved."""
    tables = [f"{name}.tsv" for name, kind in declared(Results).items() if kind.file]
    require_free(folder, [*tables, MODEL, *[REPORT] * report], inputs)


def write_folder(results: Results, projector: Projector, folder: Path, inputs: Collection[Path], report: bool) -> None:
    """Write the tables, the model, the report and run.json."""
    writers: dict[str, Writer] = {}
    for name, kind in declared(type(results)).items():
        if kind.file and (table := kind.file(results) if callable(kind.file) else getattr(results, name)) is not None:
            writers[f"{name}.tsv"] = partial(write_tsv, table)
    writers[MODEL] = partial(store, results, projector)
    if report:
        writers[REPORT] = partial(_write_report, results)
    with progress.task("Writing the results"):
        replace_results(folder, writers, results.run, inputs)


def _write_report(results: Results, path: Path) -> None:
    from loadstone.report.page import render

    path.write_text(render(results), encoding="utf-8", errors="replace")
