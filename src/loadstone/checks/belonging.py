"""Which views a factor belongs to."""

import numpy as np
import pandas as pd

_OF_THE_VIEW = 0.01  # of a view's variance
_OF_THE_BEST = 0.25  # of its squared loadings in the view that has most; among 10,000 genes a clear factor has 0.2%


def belongs(views: pd.DataFrame, factors: pd.Index) -> np.ndarray:
    """Tell, from `Results.views`, where each factor matters: to the view, or to the factor. The mask is (views, q)."""
    shares = views[factors].to_numpy(dtype=float)
    squares = shares * views[["n_features"]].to_numpy()
    return np.asarray((shares >= _OF_THE_VIEW) | (squares > _OF_THE_BEST * squares.max(axis=0)))
