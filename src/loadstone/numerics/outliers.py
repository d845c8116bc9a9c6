"""The one rule for a value that is far above its peers."""

import numpy as np

_MAD_TO_DEVIATION = 1.4826


def upper_fence(peers: np.ndarray, ratio: float, deviations: float, extra: np.ndarray | float = 0.0) -> np.ndarray:
    """Return what a value must pass to be an outlier among the positive `peers`; infinity if there are none.

    It is both `ratio` times their median and, on a log scale, so many robust `deviations` above it. `extra` is any
    variance on that scale that the judged values have beyond their peers'.
    """
    if not (logs := np.log(peers[peers > 0])).size:
        return np.array(np.inf)
    deviation = np.sqrt(robust_deviation(logs) ** 2 + extra)
    return np.asarray(np.exp(np.median(logs) + np.maximum(np.log(ratio), deviations * deviation)))


def robust_deviation(values: np.ndarray) -> float:
    """Return the standard deviation that the median distance from the median implies."""
    return _MAD_TO_DEVIATION * float(np.median(np.abs(values - np.median(values))))
