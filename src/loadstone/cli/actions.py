"""What each command does."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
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
from loadstone.errors import InputError
from loadstone.io.folder import own_files, replace_file, require_writable
from loadstone.io.tsv import write_tsv

_DEMO_CREDIT = "The data are those of Golub et al. (1999), Science 286:531, from Bioconductor's multtest (LGPL)."
_SCORES_HEADER = re.compile(rb"sample(\tF\d+)*(\tmisfit\tpoor_fit)?\n")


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
    _require_replaceable(out := out.expanduser(), input_paths(matrix, options["samples"]))
    with progress_shown(), caught_warnings() as cautions:
        projector, training, factors = restore_projector(model_path(results))
        scores = projector.project(matrix, training, **options)
        replace_file(out, partial(write_tsv, scores))
    summaries.show_projection(factors, len(scores), cautions, out)


def compare(first: Path, second: Path) -> None:
    summaries.show_comparison(comparison.compare(load(first), load(second)), first, second)


def _require_replaceable(out: Path, inputs: Sequence[Path]) -> None:
    """Refuse a file for scores unless it is new, is empty, or holds the scores of an earlier projection."""
    require_writable(out.parent)
    if not os.path.lexists(out):
        return
    if out.is_file() and not out.is_symlink() and not any(each.exists() and out.samefile(each) for each in inputs):
        with out.open("rb") as file:
            header = file.readline(2**16)
        if not header or (_SCORES_HEADER.fullmatch(header) and out.name not in own_files(out.parent)):
            return
    raise InputError(f"{out} exists, and does not hold the scores of an earlier projection. Choose another name.")
