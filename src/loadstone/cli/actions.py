"""What each command does."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from loadstone import data, notes, progress
from loadstone.analysis import comparison, load
from loadstone.analysis.correction import factors_to_remove, warn_of_traits, what_is_removed
from loadstone.analysis.inputs import input_paths
from loadstone.analysis.pipeline import run
from loadstone.analysis.result import model_path
from loadstone.cli import summaries
from loadstone.cli.terminal import progress_shown
from loadstone.options import Options
from loadstone.projection import Projector
from loadstone.saving.outputs import REPORT, require_usable
from loadstone.saving.single_file import MATRIX, SCORES, require_place, write_matrix, write_scores
from loadstone.saving.storage import restore_projector

_SCALES = {"none": "as they were given", "rank": "inverse normal ranks", "logit": "M-values"}
_DEMO_CREDIT = "The data are those of Golub et al. (1999), Science 286:531, from Bioconductor's multtest (LGPL)."


def demo(out: Path, words: Sequence[str]) -> None:
    folder = Path(data.__file__).parent
    samples, features = folder / "golub.samples.tsv", folder / "golub.features.tsv.gz"
    fit(Options(folder / "golub.tsv.gz", samples=samples, features=features), out, words, credit=[_DEMO_CREDIT])


def fit(options: Options, out: Path, words: Sequence[str], report: bool = True, credit: Sequence[str] = ()) -> None:
    require_usable(out := out.expanduser(), input_paths(options), report=report)
    with progress_shown():
        analysis = run(options)
        record = {"command": shlex.join(["loadstone", *words]), "read_notes": [*analysis.run["read_notes"], *credit]}
        analysis = replace(analysis, run=analysis.run | record)
        analysis.save(out, report=report)
    summaries.show_fit(analysis, out, out / REPORT if report else None)


def project(results: Path, matrix: Path, out: Path, **options: Any) -> None:
    require_place(SCORES, out := out.expanduser(), input_paths(Options(matrix, samples=options["samples"])))
    with progress_shown(), notes.collected() as told:
        projector, training, factors = restore_projector(model_path(results))
        scores = projector.project(matrix, training, **options)
        write_scores(scores, out)
    summaries.show_projection(factors, len(scores), [note.text for note in told if note.level == "warning"], out)


def impute(results: Path, matrix: Path, out: Path, **options: Any) -> None:
    require_place(MATRIX, out := out.expanduser(), input_paths(Options(matrix, samples=options["samples"])))
    with progress_shown(), notes.collected() as told:
        projector, training, _ = restore_projector(model_path(results))
        with progress.task("Filling the gaps"):
            write_matrix(filled := projector.impute(matrix, training, **options), out)
    summaries.show_matrix(filled, f"with every gap filled. {_scale(projector)}", told, out)


def correct(results: Path, matrix: Path, out: Path, remove: str, **options: Any) -> None:
    require_place(MATRIX, out := out.expanduser(), input_paths(Options(matrix, samples=options["samples"])))
    with progress_shown(), notes.collected() as told:
        analysis = load(results)
        removed = factors_to_remove(analysis.factors, remove)
        with progress.task("Correcting"):
            write_matrix(corrected := analysis.projector.correct(matrix, analysis, removed, **options), out)
        warn_of_traits(analysis, removed)
    summaries.show_matrix(corrected, f"{what_is_removed(analysis, removed)}. {_scale(analysis.projector)}", told, out)


def _scale(projector: Projector) -> str:
    return f"The values are {_SCALES.get(projector.preprocessing.transform, 'on the log2 scale of the fit')}"


def compare(first: Path, second: Path) -> None:
    summaries.show_comparison(comparison.compare(load(first), load(second)), first, second)
