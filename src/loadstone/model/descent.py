"""Minimise a rotation criterion over orthogonal or oblique transforms, by preconditioned L-BFGS.

A step is a (q, q) matrix E that takes the loadings L to about L(I + E). So its entries say how far a
loading moves, relative to the length of its row.
"""

from dataclasses import dataclass

import numpy as np

from loadstone.model.criteria import Criterion
from loadstone.numerics.quasi_newton import History

MAX_STEPS = 5000
_MEMORY = 30
# In radians, roughly. Longer steps can jump to the basin of another optimum.
_LONGEST_STEP = 0.3
# What a shorter step changes is lost in the rounding of the criterion's value.
_UNRESOLVED_STEP, _VALUE_ROUNDING = 1e-7, 1e-13
# A step that had to be cut to this share came from a history that no longer fits, which is dropped.
_MISLED = 0.01
# Adding a to k while taking k from a is a plain turn, which costs far less than either half. Allowing for
# that with this correlation between E[a, k] and E[k, a] cuts an oblique rotation's steps by about three.
_COUPLING = 0.9


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Rotation:
    """A change of factors that keeps the common covariance. Its factors are not yet ordered or signed."""

    transform: np.ndarray  # (q, q): rotated = loadings @ transform
    factor_covariance: np.ndarray  # (q, q) Φ of the rotated factors, with a unit diagonal
    converged: bool
    n_iter: int


@dataclass(frozen=True, slots=True, eq=False)
class _Turn:
    transform: np.ndarray
    factor_covariance: np.ndarray
    value: float
    gradient: np.ndarray  # (q²,)
    curvature: np.ndarray  # (q, q) positive
    oblique: bool

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        """Divide a (q²,) gradient by the curvature within each pair of factors."""
        gradient = gradient.reshape(self.curvature.shape)
        if not self.oblique:
            return (gradient / self.curvature).ravel()
        root = np.sqrt(self.curvature * (1 - _COUPLING**2))
        scaled = gradient / root
        return ((scaled - _COUPLING * scaled.T) / root).ravel()


def unit_factors(transform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rescale an oblique transform's columns to give factors of variance 1. Return it and their Φ."""
    inverse = np.linalg.inv(transform)
    spread = np.linalg.norm(inverse, axis=1)
    inverse /= spread[:, None]
    return transform * spread, inverse @ inverse.T


def _evaluate(criterion: Criterion, transform: np.ndarray, oblique: bool) -> _Turn:
    transform, phi = unit_factors(transform) if oblique else (transform, np.eye(len(transform)))
    value, slopes, curvature = criterion(transform)
    if oblique:
        # The extra terms come from rescaling the factors to unit variance after the step.
        own = slopes.diagonal()[:, None]
        gradient = slopes - own * phi
        np.fill_diagonal(gradient, 0)
        curvature = np.abs(curvature + own) + np.finfo(float).eps * curvature.max()
    else:
        # In one plane an orthomax criterion is a sinusoid in four times the angle. This is its curvature
        # at the minimum, wherever on the wave we are.
        gradient = slopes - slopes.T
        curvature = np.hypot(curvature, 4 * gradient)
    return _Turn(transform, phi, value, gradient.ravel(), curvature, oblique)


def _moved(point: _Turn, step: np.ndarray) -> np.ndarray:
    identity = np.eye(len(point.transform))
    step = step.reshape(identity.shape)
    if point.oblique:
        return point.transform @ (identity + step)
    # Cayley's map of the skew part is exactly orthogonal.
    return point.transform @ (2 * np.linalg.inv(identity - (step - step.T) / 4) - identity)


def descend(criterion: Criterion, start: np.ndarray, *, oblique: bool, tol: float) -> Rotation:
    """Go downhill from the (q, q) transform `start`, until within `tol` of a minimum."""
    point = _evaluate(criterion, start, oblique)
    history = History(_MEMORY, point.gradient)
    short = n_iter = 0
    converged = False
    while not converged and n_iter < MAX_STEPS:
        n_iter += 1
        step = history.direction(point.gradient, point.precondition)
        length = np.abs(step).max()
        # A step understates the distance left, and the more so the slower the descent has been.
        short = short + 1 if length < tol / 10 else 0
        converged = short >= 2 + n_iter // 16
        if length > _LONGEST_STEP:
            step *= _LONGEST_STEP / length
        ceiling = point.value + _VALUE_ROUNDING * abs(point.value)
        trial = _evaluate(criterion, _moved(point, step), oblique)
        while trial.value > ceiling and np.abs(step).max() > _UNRESOLVED_STEP:
            step /= 3
            trial = _evaluate(criterion, _moved(point, step), oblique)
        if np.abs(step).max() < _MISLED * length:
            history = History(_MEMORY, point.gradient)
        else:
            history.add(step, trial.gradient - point.gradient)
        point = trial
    return Rotation(
        transform=point.transform,
        factor_covariance=point.factor_covariance,
        converged=converged,
        n_iter=n_iter,
    )
