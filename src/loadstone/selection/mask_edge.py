"""How large an eigenvalue noise can make, when its variance differs from cell to cell as it does with gaps."""

import numpy as np

from loadstone.matrix import Matrix
from loadstone.numerics.devices import Array

_ROUNDS, _CLOSE = 12, 0.005
_TRIED = 1 - np.geomspace(0.999, 1e-3, 60)[:, None]  # scales of g, as shares of the largest that is allowed


def noise_edge_of(R: Matrix, inflation: np.ndarray) -> float:
    """Return the edge of the eigenvalues of RRᵀ, were each cell's sign random and its square times (p,) `inflation`.

    With S those squares, the edge is the least z for which g = 1 / (z − Sh) and h = 1 / (1 − Sᵀg) have a positive
    solution: the Dyson equation of a random Gram matrix. So any g bounds it by the largest of 1 / g + Sh. Each round
    finds the best scale of g, and evens that sum out over the rows.
    """
    n = R.shape[0]
    S = R.mapped(_square, np.ones(n)).adjusted(columns=inflation, dtype="float32").cached()
    g, weights, bound = np.ones(n), np.full(n, 1 / n), np.inf
    for _ in range(_ROUNDS):
        by_g, by_weights = S.t_times(np.column_stack([g := g / g.mean(), weights])).T
        scales = (_TRIED / by_g.max()).astype(by_g.dtype)
        best = np.argmin(weights @ (1 / g) / scales[:, 0] + [(by_weights / (1 - each * by_g)).sum() for each in scales])
        g, h = g * scales[best], 1 / (1 - scales[best] * by_g)
        by_h, slopes = S.times(np.column_stack([h, by_weights * h * h])).T.astype(np.float64)
        sums = 1 / g + by_h
        bound, mean = min(bound, sums.max()), weights @ sums
        if bound < (1 + _CLOSE) * mean:
            break
        weights = g * g * slopes / ((g * g) @ slopes)
        g = 1 / (max(mean, (by_h + 0.5 / g).max()) - by_h)
    return float(bound)


def _square(values: Array, _: Array) -> Array:
    return values * values
