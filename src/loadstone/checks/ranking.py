"""The features that stand out on a factor, found without sorting them all."""

import numpy as np


def largest(loadings: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of at most `count` of one factor's non-zero (p,) loadings, the largest in size first."""
    sizes, rank = np.abs(loadings), max(len(loadings) - count, 0)
    top = np.flatnonzero((sizes >= np.partition(sizes, rank)[rank]) & (sizes > 0))
    return top[np.argsort(-sizes[top], kind="stable")[:count]]
