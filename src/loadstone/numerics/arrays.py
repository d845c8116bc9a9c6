"""Small array helpers that the model's algebra shares."""

from collections.abc import Iterator

import numpy as np


def row_squares(a: np.ndarray) -> np.ndarray:
    """Return the sum of squares of each row."""
    return np.einsum("jk,jk->j", a, a)


def nonzero_roots(squares: np.ndarray) -> np.ndarray:
    """Return square roots that are safe to divide by: 1 where the square is 0."""
    return np.sqrt(np.where(squares > 0, squares, 1.0))


def row_spans(length: int, width: int, cells: int = 2**21) -> Iterator[slice]:
    """Cut `length` rows of `width` cells into slices of about `cells` cells."""
    step = max(cells // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, length, step))
