"""The two half-steps of a fit under a given penalty."""

from dataclasses import replace

import numpy as np

from loadstone.priors.penalties import Penalty, sweep
from loadstone.solvers.alternation import Point
from loadstone.solvers.problem import Problem
from loadstone.solvers.score_step import gram_of, to_orthonormal, to_unit_variance

_SWEEPS = 3  # of coordinate descent in each step; the loadings carry over, so they settle as the scores do
_STRONGEST = 1e15  # nothing is left of a loading long before this, and float32 can still square it


class FixedPenalty:
    """Σⱼ ‖yⱼ − Fλⱼ‖²/2n + cost(Λ) on the working scale, with FᵀF/n = I or, if `correlated`, a unit diagonal."""

    def __init__(self, problem: Problem, penalty: Penalty, correlated: bool) -> None:
        self.problem, self.correlated = problem, correlated
        self.penalty = replace(
            penalty, threshold=min(penalty.threshold, _STRONGEST), ridge=min(penalty.ridge, _STRONGEST)
        )
        self._scales = problem.scales.astype(problem.Z.dtype)
        self._null_value = float(problem.variances @ problem.scales**2) / 2  # with no loadings at all

    def to_scores(self, gram: np.ndarray, point: Point) -> np.ndarray:
        if not self.correlated:
            return to_orthonormal(gram)
        loadings = point.loadings.astype(np.float64)
        return to_unit_variance(gram, loadings @ loadings.T)

    def fit(self, scores: np.ndarray, last: Point | None = None, to_scores: np.ndarray | None = None) -> Point:
        return self._fitted(self._normalized(scores), None if last is None else last.loadings)

    def without(self, point: Point, lost: np.ndarray) -> Point:
        return self._fitted(point.scores[:, ~lost], point.loadings[~lost], point.cross[~lost])

    def unsupported(self, point: Point) -> np.ndarray:
        return np.count_nonzero(point.loadings, axis=1) == 0  # any other loadings have beaten zero in their own update

    def reported(self, point: Point, cross: np.ndarray | None = None) -> np.ndarray:
        scales = self.problem.scales
        if cross is None or self.correlated:
            return point.loadings / scales
        return self.penalty.update(cross * scales) / scales

    def _normalized(self, scores: np.ndarray) -> np.ndarray:
        gram = gram_of(scores, self.problem.n)
        return scores / np.sqrt(gram.diagonal()) if self.correlated else scores @ to_orthonormal(gram)

    def _fitted(self, scores: np.ndarray, last: np.ndarray | None, cross: np.ndarray | None = None) -> Point:
        cross = self.problem.cross(scores) if cross is None else cross
        b = cross * self._scales
        if self.correlated:
            gram = gram_of(scores, self.problem.n)
            loadings = np.zeros_like(b) if last is None else last.copy()
            for _ in range(_SWEEPS):
                sweep(self.penalty, b, gram, loadings)
            terms = (gram / 2).astype(b.dtype) @ loadings
        else:
            loadings = self.penalty.update(b)
            terms = loadings / 2
        terms -= b
        terms *= loadings
        terms += self.penalty.costs(loadings)
        value = self._null_value + float(terms.sum(dtype=np.float64))
        return Point(scores=scores, cross=cross, loadings=loadings, pull=loadings * self._scales, value=value)
