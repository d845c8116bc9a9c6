"""A penalty of a given strength, and the two half-steps of a fit under it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from loadstone.priors.prior import Prior
from loadstone.solvers.alternation import Iterate
from loadstone.solvers.problem import Problem
from loadstone.solvers.score_step import gram_of, to_orthonormal, to_unit_variance

_SWEEPS = 3  # of coordinate descent in each step; the loadings carry over, so they settle as the scores do
_STRONGEST = 1e15  # nothing is left of a loading long before this, and float32 can still square it


@dataclass(frozen=True, kw_only=True)
class Penalty(Prior):
    """The elastic net, τ|λ| + γλ²/2. Another penalty overrides `costs`, `slopes` and `update`."""

    threshold: float = 0.0  # τ, in the units of a loading
    ridge: float = 0.0  # γ, a pure number

    @property
    def strength(self) -> float:
        return self.threshold + self.ridge

    def at(self, strength: float) -> Self:
        """The same penalty at this strength."""
        share = self.sparse_share
        return replace(self, threshold=float(strength) * share, ridge=float(strength) * (1 - share))

    def rescaled(self, factor: float) -> Self:
        return replace(self, threshold=self.threshold * factor)

    def scheme(self, problem: Problem, correlated: bool) -> "FixedPenalty":
        return FixedPenalty(problem, self, correlated)

    def shape(self) -> dict[str, float]:
        """What a fit's record should hold of it, beside its name and strength."""
        return {}

    def costs(self, loadings: np.ndarray) -> np.ndarray:
        """The penalty on each loading."""
        size = np.abs(loadings)
        return size * (self.threshold + self.ridge / 2 * size if self.ridge else self.threshold)

    def slopes(self, loadings: np.ndarray) -> np.ndarray:
        """The derivative of `costs` at loadings that are not zero."""
        return self.threshold * np.sign(loadings) + self.ridge * loadings

    def update(self, b: np.ndarray, g: float = 1.0) -> np.ndarray:
        """Minimise gλ²/2 − bλ + cost(λ) for each entry of `b`."""
        shrunk = b - b.clip(-self.threshold, self.threshold)
        if g + self.ridge != 1:
            shrunk /= g + self.ridge
        return shrunk


def sweep(penalty: Penalty, cross: np.ndarray, gram: np.ndarray, loadings: np.ndarray) -> None:
    """Take one round of coordinate descent on each column's λᵀGλ/2 − bᵀλ + cost, in place.

    `cross` and `loadings` are (q, p), and `gram` is (q, q) with a positive diagonal.
    """
    others = (gram - np.diag(gram.diagonal())).astype(loadings.dtype)
    for k in range(len(gram)):
        loadings[k] = penalty.update(cross[k] - others[k] @ loadings, float(gram[k, k]))


class FixedPenalty:
    """Σⱼ ‖yⱼ − Fλⱼ‖²/2n + cost(Λ) on the working scale, with FᵀF/n = I or, if `correlated`, a unit diagonal."""

    def __init__(self, problem: Problem, penalty: Penalty, correlated: bool) -> None:
        self.problem, self.correlated = problem, correlated
        self.penalty = replace(
            penalty, threshold=min(penalty.threshold, _STRONGEST), ridge=min(penalty.ridge, _STRONGEST)
        )
        self._scales = problem.scales.astype(problem.Z.dtype)
        self._null_value = float(problem.variances @ problem.scales**2) / 2  # with no loadings at all

    def to_scores(self, gram: np.ndarray, point: Iterate) -> np.ndarray:
        if not self.correlated:
            return to_orthonormal(gram)
        loadings = point.loadings.astype(np.float64)
        return to_unit_variance(gram, loadings @ loadings.T)

    def fit(self, scores: np.ndarray, last: Iterate | None = None, to_scores: np.ndarray | None = None) -> Iterate:
        return self._fitted(self._normalized(scores), None if last is None else last.loadings)

    def without(self, point: Iterate, lost: np.ndarray) -> Iterate:
        return self._fitted(point.scores[:, ~lost], point.loadings[~lost], point.cross[~lost])

    def unsupported(self, point: Iterate) -> np.ndarray:
        return np.count_nonzero(point.loadings, axis=1) == 0  # any other loadings have beaten zero in their own update

    def reported(self, point: Iterate, cross: np.ndarray | None = None) -> np.ndarray:
        scales = self.problem.scales
        if cross is None or self.correlated:
            return point.loadings / scales
        return self.penalty.update(cross * scales) / scales

    def inclusion(self, point: Iterate) -> None:
        return None

    def _normalized(self, scores: np.ndarray) -> np.ndarray:
        gram = gram_of(scores, self.problem.n)
        return scores / np.sqrt(gram.diagonal()) if self.correlated else scores @ to_orthonormal(gram)

    def _fitted(self, scores: np.ndarray, last: np.ndarray | None, cross: np.ndarray | None = None) -> Iterate:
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
        return Iterate(
            scores=scores, cross=cross, loadings=loadings, score_weights=loadings * self._scales, value=value
        )
