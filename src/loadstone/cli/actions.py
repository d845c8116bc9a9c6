"""What each command does."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from loadstone import data
from loadstone.analysis import analyze, comparison, load
from loadstone.analysis.outputs import REPORT, require_usable
from loadstone.analysis.pipeline import caught_warnings
from loadstone.analysis.result import model_path
from loadstone.analysis.storage import restore_projector
from loadstone.analysis.study import input_paths
from loadstone.cli import summaries
from loadstone.cli.terminal import progress_shown
from loadstone.saving.scores_file import require_place_for_scores, write_scores

_DEMO_CREDIT = "The data are those of Golub et al. (1999), Science 286:531, from Bioconductor's multtest (LGPL)."


def demo(out: Path, words: Sequence[str]) -> None:
    folder = Path(data.__file__).parent
    sheets = {"samples": folder / "golub.samples.tsv", "features": folder / "golub.features.tsv.gz"}
    fit(folder / "golub.tsv.gz", out, sheets, words, credit=[_DEMO_CREDIT])


def fit(
    matrix: Path,
    out: Path,
    options: dict[str, Any],
    words: Sequence[str],
    report: bool = True,
    credit: Sequence[str] = (),
) -> None:
    inputs = input_paths(matrix, *(options.get(name) for name in ("samples", "features", "gene_sets")))
    require_usable(out := out.expanduser(), inputs, report=report)
    with progress_shown():
        analysis = analyze(matrix, **options)
        record = {"command": shlex.join(["loadstone", *words]), "read_notes": [*analysis.run["read_notes"], *credit]}
        analysis = replace(analysis, run=analysis.run | record)
        analysis.save(out, report=report)
    summaries.show_fit(analysis, out, out / REPORT if report else None)


def project(results: Path, matrix: Path, out: Path, **options: Any) -> None:
    require_place_for_scores(out := out.expanduser(), input_paths(matrix, options["samples"]))
    with progress_shown(), caught_warnings() as cautions:
        projector, training, factors = restore_projector(model_path(results))
        scores = projector.project(matrix, training, **options)
        write_scores(scores, out)
    summaries.show_projection(factors, len(scores), cautions, out)


def compare(first: Path, second: Path) -> None:
    summaries.show_comparison(comparison.compare(load(first), load(second)), first, second)
