"""The one loop of every penalised fit: loadings for the scores, then scores for the loadings."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from loadstone import progress
from loadstone.numerics.arrays import row_squares
from loadstone.solvers.problem import Problem
from loadstone.solvers.score_step import gram_of, independent


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Iterate:
    """Scores, and the loadings that were fitted to them. Arrays by feature are (q, p)."""

    scores: np.ndarray  # (rows, q)
    cross: np.ndarray  # FᵀZ/n
    loadings: np.ndarray  # on the scheme's own scale
    score_weights: np.ndarray  # (WΛ)ᵀ for Z's own scale: the next scores are combinations of Z @ score_weights.T
    value: float  # the objective
    memory: Any = None  # whatever else the scheme learns


class Scheme(Protocol):
    """One objective, as its two half-steps."""

    @property
    def problem(self) -> Problem: ...

    def to_scores(self, gram: np.ndarray, point: Iterate) -> np.ndarray:
        """Return the (q, q) matrix that takes R = Z @ score_weights.T, whose RᵀR/n is `gram`, to the best scores."""

    def fit(self, scores: np.ndarray, last: Iterate | None = None, to_scores: np.ndarray | None = None) -> Iterate:
        """Normalise `scores` and fit loadings to them, going on from the `last` point and its `to_scores`."""

    def without(self, point: Iterate, lost: np.ndarray) -> Iterate:
        """Return the point that is left once the factors in the (q,) mask `lost` are gone."""

    def unsupported(self, point: Iterate) -> np.ndarray:
        """Return a (q,) mask of factors that the objective would be lower without."""

    def reported(self, point: Iterate, cross: np.ndarray | None = None) -> np.ndarray:
        """Return the (q, p) loadings on Z's own scale. `cross` is a more exact copy of the point's."""

    def inclusion(self, point: Iterate) -> np.ndarray | None:
        """Return the (q, p) probabilities that the loadings are not zero, if the objective has such."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Descent:
    """Where the loop ended. Factors that were emptied on the way are no longer in `point`."""

    point: Iterate
    history: list[float] = field(repr=False)  # the objective since the start, or since the last collapse
    n_iter: int
    converged: bool
    n_collapsed: int  # factors that were given up because each held a single feature


def settle(scheme: Scheme, point: Iterate, *, tol: float, max_iter: int) -> Descent:
    """Descend from `point` until a step would move no factor's scores by more than `tol` standard deviations.

    A factor that ends on one feature describes nothing shared. It is emptied, as is one that the data do not
    support, and the others descend again.
    """
    n_iter = n_collapsed = 0
    while True:
        point, history, converged, lost = _descend(scheme, point, tol, max_iter - n_iter)
        n_iter += len(history) - 1
        counts = np.count_nonzero(scheme.reported(point), axis=1)
        if lost is None:
            lost = counts <= 1 if (counts <= 1).any() else scheme.unsupported(point)
        if not lost.any():
            return Descent(
                point=point, history=history, n_iter=max(n_iter, 1), converged=converged, n_collapsed=n_collapsed
            )
        point, n_collapsed = scheme.without(point, lost), n_collapsed + int((counts[lost] == 1).sum())


def _descend(
    scheme: Scheme, point: Iterate, tol: float, max_iter: int
) -> tuple[Iterate, list[float], bool, np.ndarray | None]:
    """Alternate with Nesterov's momentum, which is given up whenever it would raise the objective.

    Weak factors pass many saddles. Anderson mixing is drawn to those, and took up to six times the steps.
    The last result is a mask of factors that have merged with others, if that is what stopped the descent.
    """
    Z, n = scheme.problem.Z, scheme.problem.n
    history, run, previous = [point.value], 0, point.scores
    with progress.task("Fitting with a penalty") as advance:
        while len(point.score_weights):
            advance()
            R = Z.times(point.score_weights.T).astype(np.float64)
            gram = gram_of(R, n)
            if not (distinct := independent(gram)).all():
                if point.score_weights[~distinct].any():
                    return point, history, False, ~distinct
                point, run = scheme.without(point, ~distinct), 0
                continue
            to_scores = scheme.to_scores(gram, point)
            plain = R @ to_scores
            step = plain - point.scores
            if row_squares(step.T).max() <= n * tol**2:
                break
            if len(history) > max_iter:
                return point, history, False, None
            if run and np.vdot(step, plain - previous) < 0:  # it has overshot
                run = 0
            trial = scheme.fit(plain + run / (run + 3) * (plain - previous) if run else plain, point, to_scores)
            if run and not trial.value <= point.value:
                trial, run = scheme.fit(plain, point, to_scores), 0
            point, previous, run = trial, plain, run + 1
            history.append(point.value)
    return point, history, True, None
