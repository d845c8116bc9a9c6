"""Protected traits, and the table of covariates."""

from functools import partial

import numpy as np
import pandas as pd

import loadstone as ls
from benchmarks import hidden
from benchmarks.data import Studies
from benchmarks.truth.rows import Outcome, Row, Study


def _calibrated(n: int, confounding: float, study: Study) -> Outcome:
    drawn = list(hidden.draws(Studies(study.data), study.name, n, confounding))
    false, power = np.mean([hidden.outcome(draw, hidden.whole_run(*draw[:2])) for draw in drawn], axis=0)
    plain = np.mean([hidden.outcome(draw, np.empty((n, 0)))[1] for draw in drawn])
    is_right = false <= (0.1 if n == 20 else 0.08) and (power > plain or confounding > 0)
    return is_right, f"false share {false:.3f}, power {power:.2f} (unadjusted {plain:.2f})"


def _null(study: Study) -> Outcome:
    drawn = hidden.draws(Studies(study.data), study.name, 40, 0.7)
    share = np.mean([hidden.null_share(draw, hidden.whole_run) for draw in drawn])
    return 0.04 <= share <= 0.07, f"{share:.1%} of p-values under 0.05"


def _removed(study: Study) -> Outcome:
    shares = []
    for X, group, changed in hidden.draws(Studies(study.data), study.name, 60, 0.7):
        table = ls.analyze(X, samples=pd.DataFrame({"g": group}, X.index), covariates="g", n_splits=0).covariates
        shares.append(hidden.outcome((X, group, changed), table.drop(columns="g"))[0])
    return np.mean(shares) <= 0.08, f"false share {np.mean(shares):.3f}"


def _spread(study: Study) -> Outcome:
    analysis = study.analysis(protect="sex")
    X = analysis.correct(study.files()["data"], "none")
    spread = hidden.spread(X, pd.factorize(analysis.traits["sex"])[0], analysis.scores)
    return 0.85 <= spread <= 1.15, f"robust spread of t {spread:.2f}"


def _genes_keep_variance(study: Study) -> Outcome:
    least, q = hidden.variance_left(study.analysis(transform="rank"), study.files()["data"])
    return q >= 5 and least > 0.1, f"{q} factors leave each gene {least:.0%} or more"


def _warns(trait: str, words: str, study: Study) -> Outcome:
    analysis = study.analysis(protect=trait)
    figures = analysis.run["protected"][trait]
    found = f"{figures['hits_before']:,} discoveries become {figures['hits_after']:,}"
    return words in " ".join(analysis.findings["text"]), found


def _keeps_discoveries(trait: str, study: Study) -> Outcome:
    figures = study.analysis(protect=trait).run["protected"][trait]
    before, after, most = (figures[f"hits_{stage}"] for stage in ("before", "after", "without_linked"))
    found = f"of {before:,} discoveries {after:,} are left, and {most:,} without the linked factors"
    return after > before / 10 and most > before / 2, found


ROWS = [
    *(
        Row(name, f"Planted effects in {n} samples, confounded by {confounding}", partial(_calibrated, n, confounding))
        for name in ("all", "pickrell")
        for n, confounding in ((20, 0.7), (40, 0.0), (60, 0.7))
    ),
    *(Row(name, "A confounded group without effects has none", _null) for name in ("all", "pickrell")),
    Row("pickrell", "A removed group can be tested beside covariates.tsv", _removed),
    Row("gender", "Sex affects few genes, and the labs hide even those", _spread),
    Row("geuvadis_chr22", "Covariates must not erase a gene", _genes_keep_variance),
    Row(
        "flu",
        "Infection acts through factors, and the run must say so",
        partial(_warns, "time", "along the hidden factors"),
    ),
    Row("flu", "Faint factors must not wear down the effects of infection", partial(_keeps_discoveries, "time")),
]
