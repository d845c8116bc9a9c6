"""How far the correlations of lumpy features are to be believed.

Two genes with a stray read in the same three samples correlate perfectly, and among thousands of such genes many pairs
do. So chance gives far more than normal theory says, and the more so the lumpier the features are.
"""

import numpy as np

_TIED = 0.25  # of a feature's values on its lowest one: it counts single reads, or is often undetected
_CHANCE_SKEWNESS = 54.0  # n times the squared skewness, at three standard errors of a normal feature's
_LARGEST = 50  # lumpy features are too few to coincide by chance
_STEPS = 12


def discounts(values: np.ndarray, sizes: np.ndarray, threshold: float) -> np.ndarray:
    """Return (p,) factors up to 1. A correlation times those of its features passes `threshold` as rarely as normal.

    Parameters
    ----------
    values : (n, p) array
        The features, each with a variance of about 1.
    sizes : (p,) array
        Their residual variances on the input scale. The largest, such as those of the genes that sex switches on, are
        not discounted.
    threshold : float
        The correlation that normal features pass by chance.
    """
    n, centred = len(values), values - values.mean(axis=0)
    second, third, fourth = (
        np.einsum(",".join(["ij"] * power) + "->j", *[centred] * power).astype(np.float64) / n for power in (2, 3, 4)
    )
    second = np.maximum(second, 1e-30)
    is_tied = np.count_nonzero(centred < centred.min(axis=0) + 1e-4, axis=0) > max(_TIED * n, 1)
    # Both are about n / m for a feature that is high in m samples of many.
    lumps = np.where(is_tied, fourth / second**2, np.maximum(third**2 / second**3 - _CHANCE_SKEWNESS / n, 0.0))
    lumps[np.argsort(-sizes * (lumps > 0), kind="stable")[:_LARGEST]] = 0.0
    # By Bennett's inequality, a correlation r is as rare as a normal one of r √(2h(u)) / u, for u = r × lumps.
    shrinkage = np.ones(len(lumps))
    for _ in range(_STEPS):
        u = np.maximum(lumps * threshold / shrinkage, 1e-4)
        shrinkage = np.sqrt(2 * ((1 + u) * np.log1p(u) - u)) / u
    return np.where(lumps > 0, np.sqrt(shrinkage), 1.0)
