"""Samples that are copies or replicates of each other."""

import numpy as np

_DUPLICATE_CORRELATION, _DUPLICATE_DISTANCE = 0.8, 0.2  # the latter as a share of the usual nearest neighbour's
_REPLICATE_DISTANCE = 0.4  # as a share of the second nearest neighbour's
_FEATURES_TO_TELL_DUPLICATES = 50


def duplicated_rows(Z: np.ndarray) -> np.ndarray:
    """Return (k, 2) pairs of rows that are far closer than nearest neighbours usually are."""
    if Z.shape[1] < _FEATURES_TO_TELL_DUPLICATES or len(Z) < 4:
        return np.empty((0, 2), dtype=np.intp)
    gram = Z @ Z.T
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-30))
    distances = 1 - gram / np.outer(lengths, lengths)
    np.fill_diagonal(distances, np.inf)
    nearest, (closest, second) = distances.argmin(axis=1), np.partition(distances, 1, axis=1)[:, :2].T
    # The last test is for a study in which most samples have a replicate.
    apart = (closest < _REPLICATE_DISTANCE * second) & (nearest[nearest] == np.arange(len(Z)))
    close = (closest < min(1 - _DUPLICATE_CORRELATION, _DUPLICATE_DISTANCE * np.median(closest))) | (closest < 1e-5)
    close |= apart & (apart.mean() > 0.5)
    return np.unique(np.sort(np.column_stack([np.flatnonzero(close), nearest[close]]), axis=1), axis=0)
