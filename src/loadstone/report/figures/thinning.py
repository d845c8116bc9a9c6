"""Which points to draw when there are too many."""

import numpy as np

_EXTREME_SHARE = 0.05  # of the points drawn, at the most
_EXTREMES = 10  # at each end of each column, at the most


def thinned(values: np.ndarray, most: int) -> np.ndarray:
    """Return up to `most` positions of (n, k) `values`, in order: both ends of each column, then a random draw."""
    n, k = values.shape
    if n <= most:
        return np.arange(n)
    each = min(max(int(_EXTREME_SHARE * most / (2 * k)), 1), _EXTREMES)
    ends = [np.argpartition(side, each)[:each].copy() for column in values.T for side in (column, -column)]
    drawn = np.concatenate([*ends, np.random.default_rng(0).choice(n, most, replace=False)])
    return np.sort(drawn[np.sort(np.unique(drawn, return_index=True)[1])[:most]])


def thinning_note(shown: int, total: int, noun: str = "sample") -> str:
    return f"Shows {shown:,} of {total:,} {noun}s: the most extreme, and a random draw of the rest." * (shown < total)
