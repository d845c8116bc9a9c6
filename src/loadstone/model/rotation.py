"""Rotations towards simple structure."""

from dataclasses import replace

import numpy as np

from loadstone.errors import require_choice
from loadstone.model.criteria import GEOMIN_OFFSET, geomin, orthomax, quartimin
from loadstone.model.descent import Rotation, descend, unit_factors

ROTATIONS = ("varimax", "quartimax", "promax", "oblimin", "geomin")


def find_rotation(loadings: np.ndarray, method: str, *, kaiser: bool = False, tol: float = 1e-4) -> Rotation:
    """Find the rotation of (p, q) `loadings` of uncorrelated unit factors."""
    require_choice("rotation", method, ROTATIONS)
    loadings = np.asarray(loadings, dtype=np.float64)
    p, q = loadings.shape
    transform, phi = np.eye(q), np.eye(q)
    if kaiser:
        loadings = _unit_rows(loadings)
    gram = loadings.T @ loadings
    active = np.flatnonzero(gram.diagonal())
    variances, vectors = np.linalg.eigh(gram[np.ix_(active, active)])
    rank = np.count_nonzero(variances > 1e-12 * variances.sum())
    transform[np.ix_(active, active)] = vectors[:, ::-1]
    if rank < 2:
        return Rotation(transform=transform, factor_covariance=phi, converged=True, n_iter=0)
    kept = active[:rank]
    size = np.sqrt(variances.sum() / p)
    axes = (transform[:, kept] / size).T @ loadings.T
    start = np.eye(rank)
    if method == "promax":
        found = descend(orthomax(_unit_rows(axes.T).T, 1.0), start, oblique=False, tol=tol)
        L = found.transform.T @ axes
        fit = np.linalg.solve(L @ L.T, L @ (L * L * L * np.abs(L)).T)
        W, P = unit_factors(found.transform @ fit)
        found = replace(found, transform=W, factor_covariance=P)
    elif method == "oblimin":
        found = descend(quartimin(axes), start, oblique=True, tol=tol)
    elif method == "geomin":
        found = descend(geomin(axes, GEOMIN_OFFSET / size**2), start, oblique=True, tol=tol)
    else:
        found = descend(orthomax(axes, float(method == "varimax")), start, oblique=False, tol=tol)
    transform[:, kept] = transform[:, kept] @ found.transform
    phi[np.ix_(kept, kept)] = found.factor_covariance
    return replace(found, transform=transform, factor_covariance=phi)


def _unit_rows(loadings: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("jk,jk->j", loadings, loadings))
    return loadings / np.where(lengths > 0, lengths, 1)[:, None]
