"""Whether a covariate still separates the samples after its mean effect on each feature was removed.

That happens when each type of cell responds in its own way, or when the levels hold different types.
"""

import numpy as np

from loadstone.numerics.arrays import row_squares

_NEIGHBOURS = 15
_CELLS, _ASKED = 4_000, 1_000  # the most among which neighbours are sought, and the most whose neighbours are


def neighbours(embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (m, 1) positions of some samples of an (n, q) `embedding`, and the (m, k) ones near each."""
    # Evenly along the first factor, so that the order of the samples decides nothing.
    rows = np.argsort(embedding[:, 0])[:: -(-len(embedding) // _CELLS)]
    places, asked = embedding[rows].astype(np.float32), np.arange(0, len(rows), -(-len(rows) // _ASKED))
    distances = row_squares(places) - 2 * places[asked] @ places.T
    distances[np.arange(len(asked)), asked] = np.inf
    count = min(_NEIGHBOURS, len(rows) // 10)
    return rows[asked, None], rows[np.argpartition(distances, count, axis=1)[:, :count]]


def differences(columns: np.ndarray, has_levels: bool, asked: np.ndarray, near: np.ndarray) -> tuple[float, float]:
    """Return how much `neighbours` differ in a covariate with these (n, k) design `columns`, and how much any two do.

    That is the share of pairs in different levels, or else the mean squared difference.
    """
    if not has_levels:
        return float(np.mean(np.square(columns[near] - columns[asked]))), float(2 * columns.var())
    levels = (columns > 0) @ np.arange(1, columns.shape[1] + 1)
    return float(np.mean(levels[near] != levels[asked])), float(1 - np.square(np.bincount(levels) / len(levels)).sum())
