"""A whole penalised fit: its starts, and the exact score map at the end."""

from dataclasses import dataclass, replace

import numpy as np

from loadstone.model.orientation import orient
from loadstone.model.rotation import find_rotation
from loadstone.solvers.alternation import Descent, Scheme, settle
from loadstone.solvers.problem import Problem, Refit
from loadstone.solvers.score_step import gram_of, independent
from loadstone.solvers.spectrum import principal_axes

_START_TOL, _CLOSED_FORM_TOL = 1e-4, 1e-16  # the share of their sum that the principal eigenvalues may lack
_START_ROTATION_TOL = 1e-2


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class PenalizedFit:
    """The factors that were not emptied, on the standardised scale."""

    loadings: np.ndarray  # (p, q)
    score_map: np.ndarray  # (p, q)
    refit: Refit

    def after_varimax(self, scales: np.ndarray) -> "PenalizedFit":
        """The same fit, rotated on the working scale. For a penalty that every rotation suits equally."""
        turn, refit = find_rotation(self.loadings * scales[:, None], "varimax").transform, self.refit
        refit = replace(
            refit, loadings=refit.loadings @ turn, factor_covariance=turn.T @ refit.factor_covariance @ turn
        )
        return PenalizedFit(loadings=self.loadings @ turn, score_map=self.score_map @ turn, refit=refit)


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


def finished(scheme: Scheme, descent: Descent, exact: bool) -> PenalizedFit:
    """Take a last step, which makes the scores a linear map of the data.

    If `exact`, it is in float64 and on the very values that will be scored, so the normalisation holds for them.
    Gaps are then filled from the refit, as scoring will fill them. Refilling and refitting until nothing moves
    would fit the filled cells too: a weak factor narrows to one sample, and invents large values for its gaps.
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
