"""The two half-steps of a fit whose prior is learned, by variational empirical Bayes.

The model is zⱼ = Fλⱼ + noise of variance ψⱼ, with normal factors of unit variance. Each loading, over its
standard error, has its factor's spike-and-slab prior. Loadings are taken to be independent in the posterior.
The objective is minus the lower bound on the log evidence, per sample, up to a constant.
"""

from dataclasses import dataclass

import numpy as np

from loadstone.fitting.alternation import Point
from loadstone.fitting.likelihood import FLOOR
from loadstone.fitting.problem import Problem
from loadstone.fitting.score_step import gram_of, to_orthonormal, to_unit_variance
from loadstone.fitting.slab import Slabs, interpolate

_FIRST_UNCERTAINTY = 1e-3  # the scores' posterior variance before anything is known of it


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class _Learned:
    noise: np.ndarray  # (p,) ψ for the next step
    uncertainty: np.ndarray  # (q, q) the scores' posterior covariance
    information: np.ndarray  # (q, q) the expected ΛᵀΨ⁻¹Λ
    weights: np.ndarray  # (q, components) of the priors
    observed: np.ndarray  # (q, p) each coefficient given the feature's others, in standard errors
    histograms: np.ndarray  # (q, points) of those


class Adaptive:
    """A point's scores and loadings are posterior means, and the loadings are on Z's own scale."""

    def __init__(self, problem: Problem, correlated: bool) -> None:
        self.problem, self.correlated = problem, correlated
        self._slabs = Slabs(float(np.sqrt(problem.n / FLOOR)))
        # A filled cell repeats what the fit knows. It lacks a residual, and it adds nothing to the evidence.
        self._inflation = (problem.n / problem.study.dof / problem.shares**2).astype(problem.Z.dtype)
        self._variances = problem.variances.astype(problem.Z.dtype)

    def to_scores(self, gram: np.ndarray, point: Point) -> np.ndarray:
        if self.correlated:
            phi = gram_of(point.scores, self.problem.n) + point.memory.uncertainty
            return to_unit_variance(gram, point.memory.information + np.linalg.inv(phi), uncertain=True)
        to_directions = to_orthonormal(gram * np.outer(*[_spreads(point.scores, self.problem.n)] * 2))
        to_directions *= _spreads(point.scores, self.problem.n)[:, None]
        gains = (gram @ to_directions).diagonal()
        return to_directions * 2 * gains / (1 + np.sqrt(1 + 4 * gains**2))  # the s with s/(1 − s²) = gain

    def fit(self, scores: np.ndarray, last: Point | None = None, to_scores: np.ndarray | None = None) -> Point:
        n, q = self.problem.n, scores.shape[1]
        spreads = _spreads(scores, n)
        if last is None:
            uncertainty = _FIRST_UNCERTAINTY * np.eye(q)
        elif to_scores is None:
            uncertainty = last.memory.uncertainty
        else:
            uncertainty = to_scores if self.correlated else np.diag(np.maximum(1 - spreads**2, 1e-12))
        if not self.correlated:
            scores = scores @ to_orthonormal(gram_of(scores, n)) * spreads
        total = np.sqrt(spreads**2 + uncertainty.diagonal())
        scores, uncertainty = scores / total, uncertainty / np.outer(total, total)
        cross = self.problem.cross(scores)
        if last is not None:
            memory = last.memory
            weights = self._slabs.learned(memory.histograms, memory.weights)
            return self._fitted(scores, uncertainty, cross, last.loadings, memory.noise, weights)
        dof = self.problem.study.dof
        noise = self._noise((self._variances - np.square(cross).sum(axis=0)) * (dof / max(dof - q, 1)))
        histograms = [self._slabs.histogram(*self._slabs.locate(z)) for z in cross * np.sqrt(n / noise)]
        weights = self._slabs.learned(np.reshape(histograms, (q, self._slabs.points)), None)
        return self._fitted(scores, uncertainty, cross, cross, noise, weights)

    def without(self, point: Point, lost: np.ndarray) -> Point:
        memory, kept = point.memory, ~lost
        return self._fitted(
            point.scores[:, kept],
            memory.uncertainty[np.ix_(kept, kept)],
            point.cross[kept],
            point.loadings[kept],
            memory.noise,
            memory.weights[kept],
        )

    def reported(self, point: Point, cross: np.ndarray | None = None) -> np.ndarray:
        return np.where(self.inclusion(point) > 0.5, point.loadings, 0).astype(np.float64)

    def inclusion(self, point: Point) -> np.ndarray:
        """(q, p) the posterior probability that each loading is not zero."""
        memory, slabs = point.memory, self._slabs
        inclusion = np.empty(memory.observed.shape)
        for k, table in enumerate(slabs.tables(memory.weights).inclusion):
            inclusion[k] = interpolate(table, *slabs.locate(memory.observed[k]))
        return inclusion.clip(0, 1)

    def _noise(self, mean_squares: np.ndarray) -> np.ndarray:
        return np.maximum(mean_squares * self._inflation, FLOOR)

    def _fitted(
        self,
        scores: np.ndarray,
        uncertainty: np.ndarray,
        cross: np.ndarray,
        loadings: np.ndarray,
        noise: np.ndarray,
        weights: np.ndarray,
    ) -> Point:
        """Update each factor's loadings in turn, and then the noise."""
        n, slabs, tables = self.problem.n, self._slabs, self._slabs.tables(weights)
        phi = gram_of(scores, n) + uncertainty
        others, errors = (phi - np.diag(phi.diagonal())).astype(cross.dtype), np.sqrt(noise / n)
        # All in standard errors from here.
        b, means, observed = cross / errors, loadings / errors, np.empty_like(cross)
        histograms = np.empty((len(phi), slabs.points))
        for k in range(len(phi)):
            observed[k] = b[k] - others[k] @ means
            located = slabs.locate(observed[k])
            means[k] = observed[k] - interpolate(tables.shrinkage[k], *located)
            histograms[k] = slabs.histogram(*located)
        residual = self._variances + np.einsum("kj,kj->j", means, others @ means + means - 2 * b) * errors**2
        value = (residual / noise + np.log(noise) / self._inflation).sum(dtype=np.float64) / 2
        value += (np.vdot(histograms, tables.cost) + slabs.surprise(weights)) / n
        value += (np.linalg.slogdet(phi).logabsdet - np.linalg.slogdet(uncertainty).logabsdet) / 2
        learned = _Learned(
            noise=self._noise(residual + np.einsum("kj,kj->j", means, observed - means) * errors**2),
            uncertainty=uncertainty,
            information=(means @ means.T + np.diag((histograms * tables.variance).sum(axis=1))) / n,
            weights=weights,
            observed=observed,
            histograms=histograms,
        )
        loadings = means * errors
        return Point(
            scores=scores, cross=cross, loadings=loadings, pull=loadings / noise, value=float(value), memory=learned
        )


def _spreads(scores: np.ndarray, n: int) -> np.ndarray:
    return np.sqrt(gram_of(scores, n).diagonal())
