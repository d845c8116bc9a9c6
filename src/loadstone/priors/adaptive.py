"""The two half-steps of a fit whose prior is learned, by variational empirical Bayes.

The model is zⱼ = Fλⱼ + noise of variance ψⱼ, with normal factors of unit variance. Each loading, over its
standard error, has its factor's spike-and-slab prior. Loadings are taken to be independent in the posterior.
The objective is minus the lower bound on the log evidence, per sample, up to a constant.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loadstone.priors.prior import Prior
from loadstone.priors.slab import Slabs, interpolate
from loadstone.solvers.alternation import Iterate
from loadstone.solvers.factors import FLOOR
from loadstone.solvers.problem import Problem
from loadstone.solvers.score_step import gram_of, to_orthonormal, to_unit_variance

_FIRST_UNCERTAINTY = 1e-3  # the scores' posterior variance before anything is known of it
_MOST_FALSE = 0.07  # the expected share of zeros among the selected loadings


class Adaptive(Prior):
    """A spike and slab for each factor. It learns its shrinkage and the noise variances, and has no strength."""

    name, description = "adaptive", "empirical Bayes with a spike-and-slab prior"
    tol = 2e-3  # the prior's weights go on creeping long after the loadings have stopped improving
    correlated = True

    def scheme(self, problem: Problem, correlated: bool) -> "_Variational":
        return _Variational(problem, correlated)


@dataclass(frozen=True, slots=True, eq=False)
class _Noise:
    variances: np.ndarray  # (p,) ψ
    asked: np.ndarray | float = 0.0  # the change that the last update asked for
    taken: np.ndarray | float = 0.0  # and the change that was made

    def towards(self, target: np.ndarray) -> "_Noise":
        """Move to `target`. With few samples that can swing to and fro, so a reversal takes the secant's step."""
        asked = target - self.variances
        share = np.divide(self.taken, self.asked - asked, out=np.ones_like(asked), where=asked * self.asked < 0)
        taken = asked * share
        return _Noise(self.variances + taken, asked, taken)


@dataclass(frozen=True, kw_only=True, eq=False)
class _Learned:
    slabs: Slabs
    noise: _Noise  # for the next step
    uncertainty: np.ndarray  # (q, q) the scores' posterior covariance
    information: np.ndarray  # (q, q) the expected ΛᵀΨ⁻¹Λ
    weights: np.ndarray  # (q, components) of the priors
    observed: np.ndarray  # (q, p) each coefficient given the feature's others, in standard errors
    histograms: np.ndarray  # (q, points) of those

    @cached_property
    def inclusion(self) -> np.ndarray:
        """(q, p) the probability that each loading is not zero.

        Where loadings are weak, many probabilities are barely above ½. The spike's prior odds are then raised
        until at most `_MOST_FALSE` of the loadings that stay above ½ are expected to be zero.
        """
        inclusion = np.empty(self.observed.shape)
        for k, table in enumerate(self.slabs.tables(self.weights).inclusion):
            inclusion[k] = interpolate(table, *self.slabs.locate(self.observed[k]))
        inclusion = inclusion.clip(0, 1)
        risks = np.sort(1 - inclusion[inclusion > 0.5])
        too_many = np.cumsum(risks - _MOST_FALSE) > 0
        if not too_many.any():
            return inclusion
        risk = risks[too_many.argmax()]
        return inclusion * risk / (inclusion * risk + (1 - inclusion) * (1 - risk))


class _Variational:
    """A point's scores and loadings are posterior means, and the loadings are on Z's own scale."""

    def __init__(self, problem: Problem, correlated: bool) -> None:
        self.problem, self.correlated = problem, correlated
        self._slabs = Slabs(float(np.sqrt(problem.n / FLOOR)))
        # A filled cell repeats what the fit knows. It adds nothing to the evidence.
        self._inflation = (problem.n / problem.scaled.dof / problem.precisions).astype(problem.Z.dtype)
        self._variances = problem.variances.astype(problem.Z.dtype)

    def to_scores(self, gram: np.ndarray, point: Iterate) -> np.ndarray:
        if self.correlated:
            phi = gram_of(point.scores, self.problem.n) + point.memory.uncertainty
            return to_unit_variance(gram, point.memory.information + np.linalg.inv(phi), uncertain=True)
        to_directions = to_orthonormal(gram * np.outer(*[_deviations(point.scores, self.problem.n)] * 2))
        to_directions *= _deviations(point.scores, self.problem.n)[:, None]
        gains = (gram @ to_directions).diagonal()
        return to_directions * 2 * gains / (1 + np.sqrt(1 + 4 * gains**2))  # the s with s/(1 − s²) = gain

    def fit(self, scores: np.ndarray, last: Iterate | None = None, to_scores: np.ndarray | None = None) -> Iterate:
        n, q = self.problem.n, scores.shape[1]
        deviations = _deviations(scores, n)
        if last is None:
            uncertainty = _FIRST_UNCERTAINTY * np.eye(q)
        elif to_scores is None:
            uncertainty = last.memory.uncertainty
        else:
            uncertainty = to_scores if self.correlated else np.diag(np.maximum(1 - deviations**2, 1e-12))
        if not self.correlated:
            scores = scores @ to_orthonormal(gram_of(scores, n)) * deviations
        total = np.sqrt(deviations**2 + uncertainty.diagonal())
        scores, uncertainty = scores / total, uncertainty / np.outer(total, total)
        cross = self.problem.cross(scores)
        if last is not None:
            memory = last.memory
            weights = self._slabs.learned(memory.histograms, memory.weights)
            return self._fitted(scores, uncertainty, cross, last.loadings, memory.noise, weights)
        dof = self.problem.scaled.dof
        noise = self._noise((self._variances - np.square(cross).sum(axis=0)) * (dof / max(dof - q, 1)))
        histograms = [self._slabs.histogram(*self._slabs.locate(z)) for z in cross * np.sqrt(n / noise)]
        weights = self._slabs.learned(np.reshape(histograms, (q, self._slabs.points)), None)
        return self._fitted(scores, uncertainty, cross, cross, _Noise(noise), weights)

    def without(self, point: Iterate, lost: np.ndarray) -> Iterate:
        memory, kept = point.memory, ~lost
        return self._fitted(
            point.scores[:, kept],
            memory.uncertainty[np.ix_(kept, kept)],
            point.cross[kept],
            point.loadings[kept],
            memory.noise,
            memory.weights[kept],
        )

    def unsupported(self, point: Iterate) -> np.ndarray:
        # A factor of pure noise can be a local optimum, held up by the few features that it overfits.
        lost, least = np.zeros(len(point.score_weights), dtype=bool), point.value
        for k in np.argsort(point.memory.information.diagonal()):
            lost[k] = True
            if (value := self.without(point, lost).value) >= least:
                lost[k] = False
                break
            least = value
        return lost

    def reported(self, point: Iterate, cross: np.ndarray | None = None) -> np.ndarray:
        return np.where(point.memory.inclusion > 0.5, point.loadings, 0).astype(np.float64)

    def inclusion(self, point: Iterate) -> np.ndarray:
        return np.asarray(point.memory.inclusion)

    def _noise(self, mean_squares: np.ndarray) -> np.ndarray:
        if filler := self.problem.filler:  # a filled cell lacks its noise
            hidden = (1 - self.problem.shares) * filler.unique_variances
            mean_squares = mean_squares + hidden.astype(mean_squares.dtype)
        return np.maximum(mean_squares * self._inflation, FLOOR)

    def _fitted(
        self,
        scores: np.ndarray,
        uncertainty: np.ndarray,
        cross: np.ndarray,
        loadings: np.ndarray,
        last_noise: _Noise,
        weights: np.ndarray,
    ) -> Iterate:
        """Update each factor's loadings in turn, and then the noise."""
        n, slabs, tables = self.problem.n, self._slabs, self._slabs.tables(weights)
        phi, noise = gram_of(scores, n) + uncertainty, last_noise.variances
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
        # The prior's scale is the noise's, so what the prior has shrunk away counts as evidence of ψ too.
        shrunk = np.einsum("kj,kj->j", means, observed - means) * errors**2
        learned = _Learned(
            slabs=slabs,
            noise=last_noise.towards(self._noise(residual + shrunk)),
            uncertainty=uncertainty,
            information=(means @ means.T + np.diag((histograms * tables.variance).sum(axis=1))) / n,
            weights=weights,
            observed=observed,
            histograms=histograms,
        )
        loadings = means * errors
        return Iterate(
            scores=scores,
            cross=cross,
            loadings=loadings,
            score_weights=loadings / noise,
            value=float(value),
            memory=learned,
        )


def _deviations(scores: np.ndarray, n: int) -> np.ndarray:
    return np.sqrt(gram_of(scores, n).diagonal())
