"""Blocks of gaps, and proteins that go missing because they are low."""

from functools import partial

import numpy as np
import pandas as pd

import loadstone as ls
from benchmarks.truth.rows import Outcome, Row, Study

_SHARES = (0.2, 0.5, 0.8)


def _exact_count(q: int, study: Study) -> Outcome:
    counts = [study.draw(seed, q=q, share=share).n_factors for seed, share in enumerate(_SHARES)]
    return set(counts) == {q}, f"{', '.join(map(str, counts))} factors"


def _like_complete(study: Study) -> Outcome:
    gapped, complete = study.analysis(), study.analysis(data=study.folder / "complete.tsv")
    if gapped.n_factors != complete.n_factors:
        return False, f"{gapped.n_factors} factors, against {complete.n_factors}"
    cosine = np.cos(ls.align(gapped.scores.to_numpy(), complete.scores.to_numpy()).principal_angles).min()
    same = sorted(gapped.factors["grade"]) == sorted(complete.factors["grade"])
    return same and cosine > 0.95, f"{'the same' if same else 'other'} grades, and scores that agree at {cosine:.3f}"


def _group_factor(study: Study) -> Outcome:
    runs = [study.analysis(data=study.folder / name).factors for name in ("gaps.tsv", "zeros.tsv")]
    found = [list(zip(factors["grade"], factors["best_trait"], strict=True)) for factors in runs]
    return found[0] == found[1] == [("reproducible", "group")], " and ".join(
        ", ".join(f["grade"]) or "none" for f in runs
    )


def _same_grades(study: Study) -> Outcome:
    raw = pd.read_csv(study.files()["data"], sep="\t", index_col=0).T.replace(0, np.nan)
    runs = study.analysis(), *(ls.analyze(data, samples=study.files()["samples"]) for data in (raw, np.log2(raw)))
    grades = {", ".join(run.factors["grade"]) for run in runs}
    return len(grades) == 1 and runs[0].factors["grade"].iloc[0] == "reproducible", "; ".join(sorted(grades))


def _bounded(study: Study) -> Outcome:
    largest = study.analysis().loadings.abs().max(axis=None)
    return largest <= 1.2, f"the largest is {largest:.2f}"


ROWS = [
    Row("absent_block", "No factor in noise, when 20% to 80% of the samples lack a block", partial(_exact_count, 0)),
    Row("absent_block", "3 factors, likewise", partial(_exact_count, 3)),
    Row("tmt_plex_gaps", "Gaps by plex leave the factors of the complete table", _like_complete),
    Row("protein_absent_in_one_group", "The group's factor, from gaps and from zeros", _group_factor),
    Row("ubilength", "The same grades from zeros, gaps and logged gaps, the first reproducible", _same_grades),
    Row("dhhc", "No loading over 1.2", _bounded),
]
