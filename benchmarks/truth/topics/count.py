"""The default number of factors."""

from functools import partial
from pathlib import Path

import pandas as pd

import loadstone as ls
from benchmarks.truth.rows import Outcome, Row, Study

_DRAWS = 5
_BFI = Path(__file__).parents[3] / "tests" / "reference" / "bfi.tsv.gz"  # five items for each trait, A1 to O5


def _between(least: int, most: int, study: Study) -> Outcome:
    q = study.analysis().n_factors
    return least <= q <= most, f"{q} factors"


def _near_eleven(n: int, p: int, study: Study) -> Outcome:
    counts = [study.draw(seed, n=n, p=p).n_factors for seed in range(_DRAWS)]
    return all(abs(q - 11) <= 2 for q in counts), f"{min(counts)} to {max(counts)} in {_DRAWS} draws"


def _five_traits(study: Study) -> Outcome:
    analysis = study.once("", lambda: ls.analyze(pd.read_csv(_BFI, sep="\t", index_col=0)))
    factors = analysis.loadings.pow(2).groupby(lambda item: item[0]).sum().idxmax(axis=1)
    kept = factors[(analysis.factors["grade"][factors] == "reproducible").to_numpy()].nunique()
    return kept == 5, f"{kept} do, among {analysis.n_factors} factors"


ROWS = [
    Row("bfi", "Each of five traits keeps a reproducible factor", _five_traits),
    Row("golub", "6 to 12 factors", partial(_between, 6, 12)),
    Row("all", "15 to 30 factors", partial(_between, 15, 30)),
    Row("gender", "7 factors or more", partial(_between, 7, 30)),
    Row("under_a_dominant_factor", "11 factors, within 2, in 2,000 × 50", partial(_near_eleven, 2000, 50)),
    Row("under_a_dominant_factor", "11 factors, within 2, in 100 × 2,000", partial(_near_eleven, 100, 2000)),
]
