"""The default number of factors."""

from functools import partial

from benchmarks.truth.rows import Outcome, Row, Study

_DRAWS = 5


def _between(least: int, most: int, study: Study) -> Outcome:
    q = study.analysis().n_factors
    return least <= q <= most, f"{q} factors"


def _near_eleven(n: int, p: int, study: Study) -> Outcome:
    counts = [study.draw(seed, n=n, p=p).n_factors for seed in range(_DRAWS)]
    return all(abs(q - 11) <= 2 for q in counts), f"{min(counts)} to {max(counts)} in {_DRAWS} draws"


ROWS = [
    Row("golub", "6 to 12 factors", partial(_between, 6, 12)),
    Row("all", "15 to 30 factors", partial(_between, 15, 30)),
    Row("gender", "7 factors or more", partial(_between, 7, 30)),
    Row("under_a_dominant_factor", "11 factors, within 2, in 2,000 × 50", partial(_near_eleven, 2000, 50)),
    Row("under_a_dominant_factor", "11 factors, within 2, in 100 × 2,000", partial(_near_eleven, 100, 2000)),
]
