"""The two ends of a penalised fit: its starts, and the exact score map."""

from dataclasses import replace

import numpy as np

from loadstone.model.orientation import orient
from loadstone.model.rotation import find_rotation
from loadstone.solvers.alternation import Descent, Iterate, Scheme, settle
from loadstone.solvers.factors import FLOOR, Factors
from loadstone.solvers.problem import Problem
from loadstone.solvers.score_step import gram_of, independent
from loadstone.solvers.spectrum import principal_axes

_START_TOL, _CLOSED_FORM_TOL = 1e-4, 1e-16  # the share of their sum that the principal eigenvalues may lack
_START_ROTATION_TOL = 1e-2


def first_scores(problem: Problem, q: int, seed: int, *, rotated: bool = True) -> np.ndarray:
    """Return `q` principal components, or as many as the data's rank allows.

    After varimax they are a rough start. If not `rotated` they solve ridge, as exactly as the products allow.
    """
    Z, scales = problem.Z, problem.scales
    if q == 0:
        return np.empty((Z.shape[0], 0))
    exact = not rotated and Z.dtype == "float64"
    values, axes = principal_axes(Z, problem.n, q, _CLOSED_FORM_TOL if exact else _START_TOL, seed, scales**2)
    real = values > (100 * np.finfo(Z.dtype).eps) ** 2 * values.max()
    values, axes = values[real], axes[:, real]
    scores = Z.times(axes * scales[:, None] / values).astype(np.float64)
    if rotated:
        turn = find_rotation(axes, "varimax", tol=_START_ROTATION_TOL).transform
        scores = scores @ orient(axes @ turn).columns(turn)
    return scores[:, independent(gram_of(scores, problem.n))]


def from_starts(
    scheme: Scheme, scores: np.ndarray, count: int, *, tol: float, max_iter: int, seed: int
) -> list[Descent]:
    """Descend from `scores`, and from random rotations of them, `count` times in all."""
    q, rng = scores.shape[1], np.random.default_rng(seed)
    turns = [np.eye(q), *(np.linalg.qr(rng.normal(size=(q, q))).Q for _ in range(count - 1))]
    return [settle(scheme, scheme.fit(scores @ turn), tol=tol, max_iter=max_iter) for turn in turns]


def last_step(scheme: Scheme, point: Iterate, exact: bool) -> Iterate:
    """Take the step that makes the scores a linear map of the data: the result's `score_weights`.

    Its loadings are those to report. If `exact`, the step is in float64 and on the very values that will be scored,
    so the normalisation holds for them. Gaps are then filled from the regression on `point`'s scores, as scoring will
    fill them, and those scores stay. Refilling and refitting until nothing moves would fit the filled cells too: a weak
    factor narrows to one sample, and invents large values for its gaps.
    """
    problem, scaled, Z = scheme.problem, scheme.problem.scaled, scheme.problem.Z
    if not len(point.score_weights):
        return point
    refills = exact and not scaled.is_complete
    if refills or (exact and Z.dtype == "float32"):
        Z = scaled.scaling.apply(scaled.raw, scaled.design, scaled.weights)
    if refills:
        loadings, unique, phi = problem.regression(point.scores, point.cross)
        Z = Factors.of(loadings, np.maximum(unique, FLOOR), phi).completed(Z.masked())
    weights = point.score_weights.T.astype(np.float64)
    R, image = (product.astype(np.float64, copy=False) for product in Z.round_trip(weights))
    gram = gram_of(R, problem.n)
    to_scores = scheme.to_scores(gram, point)
    to_scores /= np.sqrt((to_scores.T @ gram @ to_scores).diagonal())
    cross = to_scores.T @ image.T / problem.n
    point = replace(point, loadings=scheme.reported(point, cross), score_weights=(weights @ to_scores).T)
    return point if refills else replace(point, scores=R @ to_scores, cross=cross)
