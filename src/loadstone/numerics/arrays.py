"""Small helpers for NumPy arrays."""

from collections.abc import Iterator

import numpy as np


def row_squares(a: np.ndarray) -> np.ndarray:
    """Return the sum of squares of each row."""
    return np.einsum("jk,jk->j", a, a)


def nonzero_roots(squares: np.ndarray) -> np.ndarray:
    """Return square roots that are safe to divide by: 1 where the square is 0."""
    return np.sqrt(np.where(squares > 0, squares, 1.0))


def symmetric_root(covariance: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix whose square is `covariance`, which may be singular."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray((vectors * np.sqrt(np.maximum(values, 0.0))) @ vectors.T)


def row_spans(length: int, width: int, cells: int = 2**21) -> Iterator[slice]:
    """Cut `length` rows of `width` cells into slices of about `cells` cells."""
    step = max(cells // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, length, step))


def cuts(length: int, pieces: int) -> list[slice]:
    """Cut ``range(length)`` into at most `pieces` slices of nearly equal size."""
    pieces = max(1, min(pieces, length))
    return [slice(length * k // pieces, length * (k + 1) // pieces) for k in range(pieces)]


def largest(loadings: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of at most `count` of one factor's non-zero (p,) loadings, the largest in size first."""
    sizes, rank = np.abs(loadings), max(len(loadings) - count, 0)
    top = np.flatnonzero((sizes >= np.partition(sizes, rank)[rank]) & (sizes > 0))
    return top[np.argsort(-sizes[top], kind="stable")[:count]]


def chance_angle(first: int, second: int, dimensions: int) -> float:
    """Return Wachter's edge for random subspaces of these sizes: its sine is their largest canonical correlation.

    From π/2 on, they meet.
    """
    return float(np.arcsin(np.sqrt(np.minimum(np.array([first, second]) / dimensions, 1))).sum())
