"""What each command does."""

import shlex
from collections.abc import Mapping, Sequence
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
from loadstone.imputation import imputed
from loadstone.labelled_matrix import LabelledMatrix
from loadstone.options import Options
from loadstone.preprocessing.steps import Preprocessing
from loadstone.projection import Projector
from loadstone.saving.outputs import REPORT, require_usable
from loadstone.saving.single_file import SCORES, matrix_files, require_place, write_matrix, write_scores
from loadstone.saving.storage import restore_projector

_SCALES = {"none": "on the scale on which they were given", "rank": "inverse normal ranks", "logit": "M-values"}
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


def project(results: Path, matrix: Any, out: Path, **options: Any) -> None:
    require_place(SCORES, out := out.expanduser(), input_paths(Options(matrix, samples=options["samples"])))
    with progress_shown(), notes.collected() as told:
        projector, training, factors, views = restore_projector(model_path(results))
        scores = projector.project(matrix, training, views, **options)
        write_scores(scores, out)
    summaries.show_projection(factors, len(scores), [note.text for note in told if note.level == "warning"], out)


def impute(results: Path, matrix: Any, out: Path, **options: Any) -> None:
    with progress_shown(), notes.collected() as told:
        projector, training, *_ = restore_projector(model_path(results))
        files = _files(out, projector, matrix, options["samples"])
        with progress.task("Filling the gaps"):
            filled = imputed(projector, projector.prepared(matrix, **options), training)
            _write(filled, files)
    what = {name: f"with every gap filled. {_scale(steps, are_filled=True)}" for name, steps in projector.views.items()}
    summaries.show_matrices(filled, what, told, files)


def correct(results: Path, matrix: Any, out: Path, remove: str, **options: Any) -> None:
    with progress_shown(), notes.collected() as told:
        analysis = load(results)
        files = _files(out, analysis.projector, matrix, options["samples"])
        removed = factors_to_remove(analysis.factors, remove)
        with progress.task("Correcting"):
            corrected = analysis.projector.correct(matrix, analysis, removed, **options)
            _write(corrected, files)
        warn_of_traits(analysis, removed)
    what = what_is_removed(analysis, removed)
    scales = {name: f"{what}. {_scale(steps)}" for name, steps in analysis.projector.views.items()}
    summaries.show_matrices(corrected, scales, told, files)


def _files(out: Path, projector: Projector, matrix: Any, samples: Any) -> dict[str, Path]:
    return matrix_files(out.expanduser(), projector.views, input_paths(Options(matrix, samples=samples)))


def _write(matrices: Mapping[str, LabelledMatrix], files: Mapping[str, Path]) -> None:
    for name, matrix in matrices.items():
        write_matrix(matrix, files[name])


def _scale(steps: Preprocessing, are_filled: bool = False) -> str:
    if are_filled and steps.is_binary:
        return "The values are 0 or 1, and probabilities where they were filled"
    return f"The values are {_SCALES.get(steps.transform, 'on the log2 scale of the fit')}"


def compare(first: Path, second: Path) -> None:
    summaries.show_comparison(comparison.compare(load(first), load(second)), first, second)
