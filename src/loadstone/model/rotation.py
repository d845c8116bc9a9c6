"""Rotations towards simple structure."""

from dataclasses import replace

import numpy as np

from loadstone.errors import InputError, require_choice
from loadstone.model.criteria import Criterion, geomin, orthomax, quartimin
from loadstone.model.descent import Rotation, descend, unit_factors
from loadstone.numerics.arrays import nonzero_roots, row_squares

ROTATIONS = ("varimax", "quartimax", "promax", "oblimin", "geomin")
ROUGH_TOL = 5e-2  # for rotations that only feed a statistic, such as those of resampled fits

# A principal axis with less than this share of the variance is rounding error, and is not rotated.
_EMPTY_AXIS = 1e-12
# Moments summed in float32 move the optimum by about 1e-6. With few features they save no time.
_FLOAT32_TOL, _FLOAT32_FEATURES = 1e-4, 2000
# GPArotation's offset, which is meant for standardised features. Their typical row has a length in this
# range, and loadings outside it are treated as if scaled to its nearer end.
_GEOMIN_OFFSET, _GEOMIN_LENGTHS = 0.01, (0.1, 1.0)
# With few features a criterion is rugged and a descent is cheap, so several starts are tried.
_FEW_FEATURES, _STARTS = 200, 5
# With a smaller eigenvalue of Φ, ΛΦΛᵀ would lose over half its digits.
_COLLAPSED = 1e-9


def find_rotation(loadings: np.ndarray, method: str, *, kaiser: bool = False, tol: float = 1e-4) -> Rotation:
    """Find the rotation that optimises a criterion of simple structure.

    Criteria have local optima. This is the one downhill from the principal axes or, with up to 200
    features, the best from several fixed starts.

    The rotated loadings do not depend on the order of the rows, or on how `loadings` is itself rotated. Promax
    with up to 200 features is the exception to the latter: like R's, it starts from `loadings` as given.

    Parameters
    ----------
    loadings : (p, q) for uncorrelated factors of unit variance. Zero columns stay zero and uncorrelated.
    method : one of `ROTATIONS`. Varimax and quartimax are orthogonal. Promax is R's ``stats::promax``,
        oblimin is direct quartimin, and geomin is oblique.
    kaiser : give every nonzero row length 1 in the criterion.
    tol : how far a loading may end from its limit, relative to the length of its row.
    """
    require_choice("rotation", method, ROTATIONS)
    loadings = np.asarray(loadings, dtype=np.float64)
    p, q = loadings.shape
    if kaiser:
        loadings = _unit_rows(loadings)
    transform, phi = np.eye(q), np.eye(q)
    gram = loadings.T @ loadings
    active = np.flatnonzero(gram.diagonal())
    variances, vectors = np.linalg.eigh(gram[np.ix_(active, active)])
    transform[np.ix_(active, active)] = vectors[:, ::-1]
    kept = active[: np.count_nonzero(variances > _EMPTY_AXIS * variances.sum())]
    if kept.size < 2:
        return Rotation(transform=transform, factor_covariance=phi, converged=True, n_iter=0)

    length = np.sqrt(variances.sum() / p)
    axes = (transform[:, kept] / length).T @ loadings.T
    if tol >= _FLOAT32_TOL and p >= _FLOAT32_FEATURES and method != "promax":
        axes = axes.astype(np.float32)
    if method == "promax":
        found = _promax(axes, transform[active][:, kept].T, tol)
    elif method == "oblimin":
        found = _best_descent(quartimin(axes), axes, oblique=True, tol=tol)
    elif method == "geomin":
        offset = _GEOMIN_OFFSET / np.clip(length, *_GEOMIN_LENGTHS) ** 2
        found = _best_descent(geomin(axes, offset), axes, oblique=True, tol=tol)
    else:
        found = _best_descent(orthomax(axes, gamma=float(method == "varimax")), axes, oblique=False, tol=tol)
    if not np.linalg.eigvalsh(found.factor_covariance)[0] > _COLLAPSED:
        raise InputError(
            f"The {method} rotation merges some of the factors, as happens when a few features have far "
            "larger loadings than the rest. Standardise the features, fit fewer factors, or use varimax."
        )
    transform[:, kept] = transform[:, kept] @ found.transform
    phi[np.ix_(kept, kept)] = found.factor_covariance
    return replace(found, transform=transform, factor_covariance=phi)


def _best_descent(criterion: Criterion, axes: np.ndarray, *, oblique: bool, tol: float) -> Rotation:
    q, p = axes.shape
    count = _STARTS if p <= _FEW_FEATURES else 1
    turns = np.sin(np.arange(count * q * q) ** 2.0).reshape(count, q, q)
    # The first start is only near the axes, since symmetric loadings make those a stationary point.
    turns[0] = np.eye(q) + 0.02 / np.sqrt(q) * turns[0]
    # The eigensolver's signs are arbitrary, and must not decide which way a turn goes.
    signs = np.where(np.vecdot(axes * axes, axes) < 0, -1.0, 1.0)
    found = [descend(criterion, signs[:, None] * turn, oblique=oblique, tol=tol) for turn in np.linalg.qr(turns).Q]
    return min(found, key=lambda rotation: criterion(rotation.transform)[0]) if count > 1 else found[0]


def _promax(axes: np.ndarray, given: np.ndarray, tol: float) -> Rotation:
    """Regress the signed fourth power of Kaiser's varimax loadings on those loadings."""
    unit = _unit_rows(axes.T)
    if len(unit) <= _FEW_FEATURES and given.shape[0] == given.shape[1]:
        varimax = _varimax_as_r_stops(unit, given)
    else:  # the fourth power magnifies what error is left
        varimax = _best_descent(orthomax(unit.T, gamma=1.0), axes, oblique=False, tol=tol / 4)
    L = varimax.transform.T @ axes
    coefficients = np.linalg.solve(L @ L.T, L @ (L * L * L * np.abs(L)).T)
    try:
        transform, phi = unit_factors(varimax.transform @ coefficients)
    except np.linalg.LinAlgError:
        return replace(varimax, factor_covariance=np.ones_like(coefficients))
    return replace(varimax, transform=transform, factor_covariance=phi)


def _varimax_as_r_stops(loadings: np.ndarray, turn: np.ndarray) -> Rotation:
    """Take polar steps from `turn` until one gains under 1e-5 of the gradient's nuclear norm.

    That stops short of the optimum, by up to 0.02 on classic problems. It is part of what R's promax means.
    """
    size, steps = 0.0, 0
    while True:
        rotated, steps = loadings @ turn, steps + 1
        squares = np.square(rotated)
        left, values, right = np.linalg.svd(loadings.T @ (rotated * (squares - squares.mean(axis=0))))
        turn, before, size = left @ right, size, values.sum()
        if size <= before * (1 + 1e-5):
            return Rotation(transform=turn, factor_covariance=np.eye(len(turn)), converged=True, n_iter=steps)


def _unit_rows(loadings: np.ndarray) -> np.ndarray:
    return loadings / nonzero_roots(row_squares(loadings))[:, None]
