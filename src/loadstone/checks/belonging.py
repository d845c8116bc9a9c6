"""Which views a factor belongs to."""

import numpy as np

_OF_THE_VIEW = 0.01  # of a view's variance
_OF_THE_FACTORS = 0.05  # of what all the factors carry there; in single cells that is itself only a few percent


def belongs(shares: np.ndarray) -> np.ndarray:
    """Tell, from the factors' (views, q) shares of each view's variance, where each factor matters.

    A factor that has any loadings matters at least where its share is largest.
    """
    is_large = (shares >= _OF_THE_VIEW) | (shares >= _OF_THE_FACTORS * shares.sum(axis=1, keepdims=True))
    return np.asarray((is_large | (shares == shares.max(axis=0))) & (shares > 0))
