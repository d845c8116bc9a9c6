"""The factors' posterior given a profile, for uncorrelated factors of unit variance.

A profile z enters only through its projection ΛᵀΨ⁻¹z and the information ΛᵀΨ⁻¹Λ of its observed features.
With a mask M of observed cells, every sample's information is one product, ``M @ pair_products(Λ/√ψ)``.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Posterior:
    """Gaussian posteriors of n samples' factors."""

    means: np.ndarray  # (n, q)
    covariances: np.ndarray  # (n, q, q), or (q, q) if all samples share one
    log_det: np.ndarray  # (n,) or a scalar: log det(I + information)


def factor_posterior(projections: np.ndarray, information: np.ndarray) -> Posterior:
    """Combine (n, q) projections and their (q, q) or (n, q, q) information with the prior N(0, I)."""
    precision = information + np.eye(projections.shape[1])
    covariances = np.linalg.inv(precision)
    shared = covariances.ndim == 2
    means = projections @ covariances if shared else (covariances @ projections[:, :, None])[:, :, 0]
    return Posterior(means=means, covariances=covariances, log_det=np.linalg.slogdet(precision).logabsdet)


def pair_products(rows: np.ndarray) -> np.ndarray:
    """Return the upper triangle of each row's outer product: (m, q) to (m, q(q + 1)/2), as `triu_indices`."""
    m, q = rows.shape
    columns = np.ascontiguousarray(rows.T)
    products = np.empty((q * (q + 1) // 2, m), dtype=rows.dtype)
    start = 0
    for k in range(q):
        np.multiply(columns[k], columns[k:], out=products[start : start + q - k])
        start += q - k
    return products.T


@cache
def pair_index(q: int) -> np.ndarray:
    """Return (q, q) positions in a packed triangle: ``packed[:, pair_index(q)]`` is (m, q, q) symmetric."""
    index = np.empty((q, q), dtype=np.intp)
    upper = np.triu_indices(q)
    index[upper] = index.T[upper] = np.arange(upper[0].size)
    index.flags.writeable = False
    return index
