"""A whole penalised fit: its starts, the refilling of gaps, and the exact score map at the end."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from loadstone.fitting.alternation import Descent, Scheme, settle
from loadstone.fitting.problem import Problem, Refit
from loadstone.fitting.score_step import gram_of, independent
from loadstone.fitting.spectrum import principal_axes
from loadstone.model.orientation import orient
from loadstone.model.rotation import find_rotation

SchemeFor = Callable[[Problem], Scheme]

# The share of their sum that the principal eigenvalues may lack, and the error of the rotation.
_START = (1e-4, 1e-2)
_CLOSED_FORM = (1e-14, 1e-6)
_MAX_REFILLS = 100


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class PenalizedFit:
    """The factors that were not emptied, on the standardised scale."""

    loadings: np.ndarray  # (p, q)
    score_map: np.ndarray  # (p, q)
    refit: Refit


def first_scores(problem: Problem, q: int, seed: int, exact: bool = False) -> np.ndarray:
    """Return the principal components after varimax: `q` of them, unless the data's rank is lower."""
    Z, scales = problem.Z, problem.scales
    if q == 0:
        return np.empty((Z.shape[0], 0))
    spectrum_tol, rotation_tol = _CLOSED_FORM if exact else _START
    values, axes = principal_axes(Z, problem.n, q, spectrum_tol, seed, scales**2)
    real = values > (100 * np.finfo(Z.dtype).eps) ** 2 * values.max()
    values, axes = values[real], axes[:, real]
    turn = find_rotation(axes, "varimax", tol=rotation_tol).transform
    scores = Z.times(axes * scales[:, None] / values) @ orient(axes @ turn).columns(turn)
    return scores[:, independent(gram_of(scores, problem.n))]


def from_starts(
    scheme: Scheme, scores: np.ndarray, count: int, *, tol: float, max_iter: int, seed: int
) -> list[Descent]:
    """Descend from `scores`, and from random rotations of them, `count` times in all."""
    q, rng = scores.shape[1], np.random.default_rng(seed)
    turns = [np.eye(q), *(np.linalg.qr(rng.normal(size=(q, q))).Q for _ in range(count - 1))]
    return [settle(scheme, scheme.fit(scores @ turn), tol=tol, max_iter=max_iter) for turn in turns]


def refilled(
    scheme_for: SchemeFor, scheme: Scheme, descent: Descent, *, tol: float, max_iter: int
) -> tuple[Scheme, Descent]:
    """Fill the gaps from the refit and descend again, until that moves the scores by at most 10 × `tol`."""
    for _ in range(_MAX_REFILLS):
        last = descent
        scheme = scheme_for(scheme.problem.filled(scheme.problem.refit(last.point.scores, last.point.cross).filler))
        descent = settle(scheme, scheme.fit(last.point.scores, last.point), tol=tol, max_iter=max_iter)
        descent = replace(
            descent, n_iter=last.n_iter + descent.n_iter, n_collapsed=last.n_collapsed + descent.n_collapsed
        )
        before, after = last.point.scores, descent.point.scores
        if before.shape == after.shape and (np.square(after - before).mean(axis=0) <= (10 * tol) ** 2).all():
            return scheme, descent
        if not descent.converged:
            break
    return scheme, replace(descent, converged=False)


def finished(scheme: Scheme, descent: Descent, exact: bool) -> PenalizedFit:
    """Take a last step, which makes the scores a linear map of the data.

    If `exact`, it is in float64 and on the very values that will be scored, so the normalisation holds for them.
    """
    problem, point = scheme.problem, descent.point
    study, Z, refit = problem.study, problem.Z, None
    if not len(point.pull):
        nothing = np.zeros((Z.shape[1], 0))
        return PenalizedFit(loadings=nothing, score_map=nothing, refit=problem.refit(point.scores, point.cross))
    if exact and (Z.dtype == "float32" or study.Z.has_gaps):
        Z = study.scaling.apply(study.raw, study.design, study.weights)
    if exact and study.Z.has_gaps:
        refit = problem.refit(point.scores, point.cross)
        Z = refit.filler.completed(Z.masked())
    pull = point.pull.T.astype(np.float64)
    R, image = (product.astype(np.float64, copy=False) for product in Z.round_trip(pull))
    gram = gram_of(R, problem.n)
    to_scores = scheme.to_scores(gram, point)
    to_scores /= np.sqrt((to_scores.T @ gram @ to_scores).diagonal())
    cross = to_scores.T @ image.T / problem.n
    return PenalizedFit(
        loadings=scheme.reported(point, cross).T,
        score_map=pull @ to_scores,
        refit=refit or problem.refit(R @ to_scores, cross),
    )
