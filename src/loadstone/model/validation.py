"""Checks on the arrays that callers hand to the model's algebra."""

import numpy as np
from numpy.typing import ArrayLike

from loadstone.errors import InputError, counted, examples
from loadstone.numerics.devices import on_host

# On the correlation scale: forgives a Φ that was computed in float32, and nothing that was mistyped.
_COVARIANCE_SLACK = 1e-6


def real_array(values: ArrayLike, name: str) -> np.ndarray:
    """Return `values` as an array of real numbers, without a copy if it already is one."""
    if hasattr(values, "toarray"):
        raise InputError(f"{name} must be dense, and is a sparse matrix. Convert it with .toarray().")
    try:
        array = np.asarray(on_host(values))
        if array.dtype.kind in "OUS":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, array)
    return array


def finite_copy(values: ArrayLike, name: str) -> np.ndarray:
    """Return a float64 copy of `values`, refusing NaN and infinity."""
    array = np.array(real_array(values, name), dtype=np.float64, order="C")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(np.atleast_1d(array)))
        raise InputError(
            f"{name} must be finite, but has NaN or infinity in {counted(len(where), 'place')}, "
            f"first at index {where[0].tolist()}."
        )
    return array


def column_matrix(values: ArrayLike, name: str) -> np.ndarray:
    """Return a finite copy with one column for each factor. A vector is a single factor."""
    matrix = finite_copy(values, name)
    if matrix.ndim not in (1, 2) or not len(matrix):
        raise InputError(f"{name} must have at least one row, and a column for each factor, not shape {matrix.shape}.")
    return matrix[:, None] if matrix.ndim == 1 else matrix


def feature_vector(values: ArrayLike, name: str, p: int) -> np.ndarray:
    """Return a finite (p,) copy."""
    vector = np.atleast_1d(finite_copy(values, name))
    if vector.shape != (p,):
        raise InputError(
            f"{name} has shape {vector.shape}, but the loadings have {counted(p, 'row')}. "
            "Give one value for each feature, and loadings as features × factors."
        )
    return vector


def require_variances(variances: np.ndarray, name: str) -> None:
    """Refuse a vector of variances that holds a negative one."""
    if (negative := np.flatnonzero(variances < 0)).size:
        raise InputError(
            f"{name} cannot be negative, but is as low as {variances.min():.6g} (index {examples(negative)})."
        )


def covariance_with_root(values: ArrayLike, q: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a checked (q, q) factor covariance Φ and a (q, q) root C with Φ = CCᵀ, singular or not."""
    phi = np.atleast_2d(finite_copy(values, "factor_covariance"))
    if q == 0 == phi.size:
        return np.eye(0), np.eye(0)
    if phi.shape != (q, q):
        raise InputError(
            f"factor_covariance has shape {phi.shape}, but the loadings have {counted(q, 'column')}. "
            f"Give a {q} × {q} matrix."
        )
    require_variances(phi.diagonal(), "The diagonal of factor_covariance")
    spread = np.sqrt(phi.diagonal())
    if np.count_nonzero(phi) == np.count_nonzero(spread):
        return phi, np.diag(spread)
    unit = np.where(spread > 0, spread, spread.max() or 1.0)
    correlation = phi / np.outer(unit, unit)
    asymmetry = np.abs(correlation - correlation.T)
    if asymmetry.max() > _COVARIANCE_SLACK:
        j, k = divmod(int(asymmetry.argmax()), q)
        raise InputError(
            f"factor_covariance must be symmetric, but [{j}, {k}] is {phi[j, k]:.6g} and [{k}, {j}] is {phi[k, j]:.6g}."
        )
    eigenvalues, axes = np.linalg.eigh((correlation + correlation.T) / 2)
    if eigenvalues[0] < -_COVARIANCE_SLACK:
        raise InputError(
            "factor_covariance must be positive semidefinite, but it gives a combination of the factors "
            f"the variance {eigenvalues[0]:.3g}. Check its off-diagonal entries."
        )
    # The root of a rounding error is no longer small, and would hide that Φ is singular.
    eigenvalues[eigenvalues < 4 * q * np.finfo(float).eps * eigenvalues[-1]] = 0
    return (phi + phi.T) / 2, spread[:, None] * axes * np.sqrt(eigenvalues)
