"""Measures of how far loadings are from simple structure, as functions of the transform W in L = AW.

Each takes the loadings A by factor, as a (q, p) array. It returns the value to minimise, and its (q, q)
slopes and rough curvatures: entry [a, k] is the derivative for adding column a of L to column k.
"""

from collections.abc import Callable

import numpy as np

from loadstone.model.posterior import pair_index, pair_products
from loadstone.numerics.arrays import row_spans

Criterion = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]
Moments = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]

# Building the table takes pq⁴/4 operations. It saves 6pq² at each step, of which an orthogonal rotation
# takes dozens and an oblique one hundreds.
_MOST_TABULATED = {False: 40, True: 64}
# Blocks of this many cells stay in the cache.
_CACHED_CELLS = 2**15
# Features in each product for the table: enough for BLAS, and few enough for float32 sums.
_TABLE_ROWS = 1024
# A curvature below this share of the fourth moments is rounding error: the criterion is flat.
_FLAT = 1e-8


def fourth_moments(axes: np.ndarray, oblique: bool) -> Moments:
    """Return a function of W that sums over features. At [a, k] it gives lₐlₖ³, lₐ²lₖ² and lₐlₖ‖l‖².

    The last is needed only if `oblique`.
    """
    q, p = axes.shape
    if q > _MOST_TABULATED[oblique] or p < q * q:
        axes = axes.astype(np.float64, copy=False)

        def summed(W: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            cubes, crossed, lengths = np.zeros((3, q, q))
            for block in row_spans(p, q, _CACHED_CELLS):
                L = W.T @ axes[:, block]
                squares = L * L
                cubes += L @ (L * squares).T
                crossed += squares @ squares.T
                if oblique:
                    lengths += L @ (L * squares.sum(axis=0)).T
            return cubes, crossed, lengths

        return summed

    first, second = np.triu_indices(q)
    table = np.zeros((first.size, first.size))
    for block in row_spans(p, 1, _TABLE_ROWS * max(1, 200 // first.size)):
        products = pair_products(axes[:, block].T)
        table += products.T @ products
    multiplicity = np.where(first == second, 1.0, 2.0)[:, None]
    unpacked = pair_index(q)

    def tabulated(W: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pairs = W[first] * W[second] * multiplicity
        packed = table @ pairs
        weighted = packed[unpacked]  # [a, b, k]: the sum of AₐA_b lₖ²
        lengths = W.T @ weighted.sum(axis=2) @ W if oblique else W[:0]
        return W.T @ np.einsum("abk,bk->ak", weighted, W), pairs.T @ packed, lengths

    return tabulated


def orthomax(axes: np.ndarray, gamma: float) -> Criterion:
    """Return minus Σ l⁴ − γ/p Σₖ (Σⱼ l²)², over 4: quartimax for γ = 0 and varimax for γ = 1.

    Its curvatures are those of turning a pair of factors in their plane.
    """
    moments = fourth_moments(axes, oblique=False)
    gram = (axes @ axes.T).astype(np.float64) * np.sqrt(gamma / axes.shape[1])

    def criterion(W: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        cubes, squares, _ = moments(W)
        inner = W.T @ gram @ W
        sizes = inner.diagonal()
        slopes = inner * sizes - cubes
        own, fourth = slopes.diagonal(), cubes.diagonal()
        curvatures = own[:, None] + own + 6 * squares - 4 * inner * inner - 2 * sizes[:, None] * sizes
        return own.sum() / 4, slopes, np.abs(curvatures) + _FLAT * (fourth[:, None] + fourth)

    return criterion


def quartimin(axes: np.ndarray) -> Criterion:
    """Return the sum of lₐ²lₖ² over features and a ≠ k, over 4: direct oblimin with γ = 0."""
    moments = fourth_moments(axes, oblique=True)

    def criterion(W: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        cubes, squares, lengths = moments(W)
        slopes = lengths - cubes
        return slopes.trace() / 4, slopes, squares.sum(axis=1)[:, None] - squares

    return criterion


def geomin(axes: np.ndarray, offset: float) -> Criterion:
    """Return the sum over features of the geometric mean of l² + `offset`."""
    q, p = axes.shape
    axes = axes.astype(np.float64, copy=False)

    def criterion(W: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, slopes, curvatures = 0.0, np.zeros((q, q)), np.zeros((q, q))
        for block in row_spans(p, q, _CACHED_CELLS):
            L = W.T @ axes[:, block]
            squares = L * L
            weights = squares + offset
            # One logarithm for each 16 factors: longer products could leave the range of float64.
            means = np.exp(sum(np.log(weights[k : k + 16].prod(axis=0)) for k in range(0, q, 16)) / q)
            value += means.sum()
            np.divide(means, weights, out=weights)
            curvatures += squares @ weights.T
            weights *= L
            slopes += L @ weights.T
        return value, slopes * (2 / q), curvatures * (2 / q)

    return criterion
