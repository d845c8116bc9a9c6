"""Measures of how far loadings are from simple structure, as functions of the transform W in L = AW.

Each takes the loadings A by factor, as a (q, p) array. It returns the value to minimise, and its (q, q)
slopes and rough curvatures: entry [a, k] is the derivative for adding column a of L to column k.
"""

from collections.abc import Callable

import numpy as np

from loadstone.model.posterior import pair_index, pair_products

Criterion = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]
Moments = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]

# The table takes pq⁴/4 operations, and saves 6pq² at each of a hundred steps or so.
_MOST_TABULATED = 40
# Products of this many cells stay in the cache, and their float32 sums stay short.
_BLOCK_CELLS = 2**17
# The offset that GPArotation and Mplus add to squared loadings.
GEOMIN_OFFSET = 0.01


def fourth_moments(axes: np.ndarray, oblique: bool) -> Moments:
    """Return a function of W that sums over features. At [a, k] it gives lₐlₖ³, lₐ²lₖ² and lₐlₖ‖l‖².

    The last is needed only if `oblique`.
    """
    q, p = axes.shape
    if q > _MOST_TABULATED or p < q * q:
        axes = axes.astype(np.float64, copy=False)

        def summed(W: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            L = W.T @ axes
            squares = L * L
            lengths = L @ (L * squares.sum(axis=0)).T if oblique else W[:0]
            return L @ (L * squares).T, squares @ squares.T, lengths

        return summed

    first, second = np.triu_indices(q)
    table = np.zeros((first.size, first.size))
    step = max(_BLOCK_CELLS // first.size, 1024)
    for start in range(0, p, step):
        products = pair_products(axes[:, start : start + step].T)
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
    gram = (gram + gram.T) / 2

    def criterion(W: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        cubes, squares, _ = moments(W)
        inner = W.T @ gram @ W
        sizes = inner.diagonal()
        slopes = inner * sizes - cubes
        own = slopes.diagonal()
        cross = 3 * squares - 2 * inner * inner - sizes[:, None] * sizes
        return own.sum() / 4, slopes, -(own[:, None] + own) - 2 * cross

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
    step = max(_BLOCK_CELLS // (8 * q), 256)

    def criterion(W: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, slopes, curvatures = 0.0, np.zeros((q, q)), np.zeros((q, q))
        for start in range(0, p, step):
            L = W.T @ axes[:, start : start + step]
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
