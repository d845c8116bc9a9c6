"""The one order and sign of factors, applied to loadings, scores and Φ alike."""

from dataclasses import dataclass

import numpy as np

from loadstone.numerics.arrays import row_squares


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Orientation:
    """A signed permutation: new factor k is old factor ``order[k]`` times ``signs[k]``."""

    order: np.ndarray  # (q,)
    signs: np.ndarray  # (q,) of ±1, in the new order

    @property
    def matrix(self) -> np.ndarray:
        """(q, q) signed permutation, with ``oriented = a @ matrix``."""
        return self.columns(np.eye(self.order.size))

    def columns(self, a: np.ndarray, signed: bool = True) -> np.ndarray:
        """Return a copy of `a` with its last axis reordered and, if `signed`, flipped."""
        ordered = np.take(a, self.order, axis=-1)
        if signed:
            ordered *= self.signs.astype(ordered.dtype)
            ordered += 0  # a flipped zero would be written as -0.0
        return ordered

    def covariance(self, phi: np.ndarray) -> np.ndarray:
        """Return the (q, q) covariance of the oriented factors."""
        return self.columns(self.columns(phi).T)


def factor_variances(loadings: np.ndarray, factor_covariance: np.ndarray | None = None) -> np.ndarray:
    """Return each factor's (q,) part of the total common variance, the trace of ΛΦΛᵀ.

    For uncorrelated factors that is Φₖₖ times the column's sum of squares. Correlated factors also share
    variance, which is divided in proportion to those values. So no part is negative, as one of diag(ΦΛᵀΛ)
    can be, and the order is that of the sums of squares which a reader can see.
    """
    loadings = np.asarray(loadings, dtype=np.float64)
    if factor_covariance is None:
        return row_squares(loadings.T)
    terms = (loadings.T @ loadings) * factor_covariance
    own = terms.diagonal().copy()
    return own * (max(terms.sum(), 0.0) / own.sum()) if own.any() else own


def orient(loadings: np.ndarray, factor_covariance: np.ndarray | None = None) -> Orientation:
    """Order the factors of (p, q) `loadings` by common variance, and make each sum of cubes positive."""
    loadings = np.asarray(loadings, dtype=np.float64)
    order = np.argsort(-factor_variances(loadings, factor_covariance), kind="stable")
    cubes = np.einsum("jk,jk,jk->k", loadings, loadings, loadings)
    return Orientation(order=order, signs=np.where(cubes[order] < 0, -1.0, 1.0))


def factor_names(q: int) -> list[str]:
    """Return F1 to Fq."""
    return [f"F{k + 1}" for k in range(q)]
