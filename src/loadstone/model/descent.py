"""Minimise a rotation criterion over orthogonal or oblique transforms, by preconditioned L-BFGS.

A step is a (q, q) matrix E that takes the loadings L to about L(I + E). So its columns' lengths bound how
far any loading moves, relative to the length of its row.
"""

from dataclasses import dataclass

import numpy as np

from loadstone.model.criteria import Criterion

MAX_STEPS = 5000
_MEMORY = 30
_LONGEST_STEP = 0.3


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Rotation:
    """A change of factors that keeps the common covariance. Its factors are not yet ordered or signed."""

    transform: np.ndarray  # (q, q): rotated = loadings @ transform
    factor_covariance: np.ndarray  # (q, q) Φ of the rotated factors, with a unit diagonal
    converged: bool
    n_iter: int


@dataclass(frozen=True, slots=True, eq=False)
class _Point:
    transform: np.ndarray
    factor_covariance: np.ndarray
    value: float
    gradient: np.ndarray  # (q²,)
    curvature: np.ndarray  # (q²,) positive


def unit_factors(transform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rescale an oblique transform's columns to give factors of variance 1. Return it and their Φ."""
    inverse = np.linalg.inv(transform)
    spread = np.linalg.norm(inverse, axis=1)
    inverse /= spread[:, None]
    return transform * spread, inverse @ inverse.T


def _evaluate(criterion: Criterion, transform: np.ndarray, oblique: bool) -> _Point:
    transform, phi = unit_factors(transform) if oblique else (transform, np.eye(len(transform)))
    value, slopes, curvature = criterion(transform)
    if oblique:
        own = slopes.diagonal()[:, None]
        gradient, curvature = slopes - own * phi, curvature + own
    else:
        gradient = slopes - slopes.T
        curvature = np.hypot(curvature, 4 * gradient)
    curvature += 1e-14 * curvature.max() + 1e-300
    return _Point(transform, phi, value, gradient.ravel(), curvature.ravel())


def _moved(transform: np.ndarray, step: np.ndarray, oblique: bool) -> np.ndarray:
    identity = np.eye(len(transform))
    step = step.reshape(identity.shape)
    if oblique:
        return transform @ (identity + step)
    # Cayley's map of the skew part is exactly orthogonal.
    return 2 * transform @ np.linalg.inv(identity - (step - step.T) / 4) - transform


class _History:
    """Recent steps s and changes of gradient y, in the compact form of Byrd, Nocedal and Schnabel."""

    def __init__(self, size: int) -> None:
        self.steps, self.changes = np.zeros((2, _MEMORY, size))
        self.inverse = np.zeros((_MEMORY, _MEMORY))  # of the triangle of sᵢ·yⱼ with i no later than j
        self.products = np.zeros(_MEMORY)
        self.count = 0

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        product = step @ change
        if product <= 0:
            return
        k = self.count % _MEMORY
        self.inverse[k] = self.inverse[:, k] = 0
        self.steps[k], self.changes[k], self.products[k] = step, change, product
        self.inverse[:, k] = self.inverse @ (self.steps @ change) / -product
        self.inverse[k, k] = 1 / product
        self.count += 1

    def direction(self, point: _Point) -> np.ndarray:
        weights = self.inverse @ (self.steps @ point.gradient)
        scaled = (point.gradient - weights @ self.changes) / point.curvature
        return -scaled - ((self.products * weights - self.changes @ scaled) @ self.inverse) @ self.steps


def descend(criterion: Criterion, start: np.ndarray, *, oblique: bool, tol: float) -> Rotation:
    """Go downhill from the (q, q) transform `start`, until within `tol` of a minimum."""
    point = _evaluate(criterion, start, oblique)
    history = _History(start.size)
    short = n_iter = 0
    while short < 2 and n_iter < MAX_STEPS:
        n_iter += 1
        step = history.direction(point)
        length = np.abs(step).max()
        short = short + 1 if length < tol / 10 else 0
        if length > _LONGEST_STEP:
            step *= _LONGEST_STEP / length
        for _ in range(30):
            trial = _evaluate(criterion, _moved(point.transform, step, oblique), oblique)
            if trial.value <= point.value + 1e-13 * abs(point.value):
                break
            step *= 0.3
        history.add(step, trial.gradient - point.gradient)
        point = trial
    return Rotation(
        transform=point.transform,
        factor_covariance=point.factor_covariance,
        converged=short == 2,
        n_iter=n_iter,
    )
