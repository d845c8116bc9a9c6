"""The factor model of data with gaps, by parameter-expanded EM with Anderson mixing.

It maximises the likelihood of what was seen, under weak priors that stand in for what the gaps hide. So they vanish for
a complete feature. The design's coefficients are fitted too, since a mean over observed cells is not the feature's.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loadstone import progress
from loadstone.dataset.standardization import Shift, Standardized
from loadstone.matrix import Matrix, products
from loadstone.memory import require_memory
from loadstone.model.posterior import Posterior, factor_posterior, pair_index, pair_products
from loadstone.numerics.arrays import row_squares
from loadstone.observations.working import Prediction, completed, working_matrix, working_squares
from loadstone.solvers.anderson import Anderson
from loadstone.solvers.factors import FLOOR, Factors
from loadstone.solvers.likelihood import Optimum, fit_likelihood

_FURTHER = 5  # a margin on the gain that the steps promise
_START_STEPS = 3  # of the complete-data solver, on data whose gaps are filled with no factor
_COMMON_SHARE = 0.5  # of a feature's variance, that the prior on its loadings expects the factors to carry
_LARGEST_PART = 0.8  # of an observation, that a gap can count as in that prior
_TYPICAL_CELLS = 2.5  # with the typical unique variance, that a feature would be lent if it had no cell of its own
_LONGEST_STEP = 1.0  # in log ψ
_LEAST_NATS = 1e-4  # of any tolerance: the priors themselves cost far more
# The least tolerance under a curve, which is known no better. Sampling noise costs half a nat for each parameter.
_NATS_PER_PARAMETER, _FEW_SAMPLES = 0.01, 50  # with fewer samples steps are cheap, and it is less in proportion


def fit_with_gaps(scaled: Standardized, q: int, *, tol: float, max_iter: int, seed: int = 0) -> Optimum:
    """Fit `q` factors and the design. It stops when less than `tol` nats seem left to gain."""
    em, (n, p) = GapEM(scaled.cached(), q), scaled.Z.shape
    rounding = n * p * max(q, 1) * float(np.finfo(scaled.Z.dtype).eps * 20) ** 2
    least = _LEAST_NATS if scaled.Z.limits is None else _NATS_PER_PARAMETER * p * (q + 2) * min(n / _FEW_SAMPLES, 1)
    tol = max(tol, rounding, least)
    point, mixing, left, n_iter, converged = em.start(seed), Anderson(), np.inf, 0, False
    with progress.task("Fitting with gaps") as advance:
        while not converged and n_iter < max_iter:
            advance()
            plain, n_iter = em.step(point), n_iter + 1
            point, gains = em.mixed(mixing, point, plain)
            # A slow iteration has much further to go than its next step, and the mixed step reaches for all of it.
            before, left = left, _FURTHER * np.sqrt(np.prod(gains))
            # The longer it has taken, the likelier that a small step is only a plateau.
            converged = bool(max(left, before / 20) * max(n_iter / 10, 1) ** 2 <= tol)
    factors, shift, scores = em.finished(plain)
    return Optimum(factors=factors, log_likelihood=None, n_iter=n_iter, converged=converged, shift=shift, scores=scores)


class Point(NamedTuple):
    """Where the iteration stands."""

    parameters: np.ndarray  # (q + k + 1, p): each feature's loadings, its coefficients on the design, and log ψ
    scores: np.ndarray  # (n, q), by which the gaps are judged

    def flat(self) -> np.ndarray:
        return np.concatenate([self.parameters.ravel(), self.scores.ravel()], dtype=self.parameters.dtype)

    def like(self, flat: np.ndarray) -> "Point":
        size = self.parameters.size
        return Point(flat[:size].reshape(self.parameters.shape), flat[size:].reshape(self.scores.shape))


@dataclass(eq=False)
class GapEM:
    """The steps of the fit. The loadings and the mean of each feature are solved for together.

    The covariates' coefficients take a step of their own, whose cost is in proportion to their number.
    """

    scaled: Standardized
    q: int

    def __post_init__(self) -> None:
        (n, p), r = self.scaled.Z.shape, self.q + 1
        work = f"Fitting {self.q} factors to {n:,} × {p:,} values with gaps"
        require_memory((32 * n + 8 * p) * r * r, work, "Use fewer factors, or a subset of the samples.")
        self.design = self.scaled.weighted_design
        self._regressors = np.linalg.pinv(self.design, rtol=1e-7)  # some samples may lack a level
        self._upper = np.triu_indices(self.q)
        self._spread = np.eye(self.q)  # the root of the scores' covariance in the last step
        self._counts = self.scaled.counts.astype(self.scaled.Z.dtype)

    def prediction(self, point: Point) -> Prediction:
        """What `point` implies for each cell of the standardised data."""
        return Prediction(np.hstack([point.scores, self.design]), point.parameters[:-1].T, np.exp(point.parameters[-1]))

    def start(self, seed: int) -> Point:
        """Fit the data as no factor would fill them, and undo the shrinkage that this causes."""
        Z, q, (n, p), k = self.scaled.Z, self.q, self.scaled.Z.shape, self.design.shape[1]
        point = Point(np.zeros((q + k + 1, p), Z.dtype), np.zeros((n, q)))
        if not q:
            return point
        filled = Z if Z.limits is None else completed(Z, self.prediction(point))
        sums, squares = filled.compute(products.t_times(self.design[:, :1] / n), products.column_squares())
        deviations = np.sqrt(np.maximum(squares / n - sums[:, 0] ** 2, 1 / n))
        filled = filled.unmasked().adjusted(left=self.design[:, :1], right=sums, columns=1 / deviations).cached()
        factors = fit_likelihood(filled, n, q, tol=1.0, max_iter=_START_STEPS, seed=seed).factors
        variances = np.maximum(deviations**2, 1.0)
        loadings = factors.loadings * (variances / deviations)[:, None]
        common = row_squares(loadings) / variances
        loadings /= np.sqrt(np.maximum(common / np.maximum(1 - factors.unique_variances, 0.9), 1.0))[:, None]
        point.parameters[:q], point.parameters[q] = loadings.T, sums[:, 0]
        point.parameters[-1] = np.log(variances - row_squares(loadings))
        return point._replace(scores=filled.times(factors.score_map()))

    def step(self, point: Point) -> Point:
        """Return the point after one step of EM."""
        q, design, parameters = self.q, self.design, point.parameters
        Z, unique = self.scaled.Z, np.exp(parameters[-1])
        if design.shape[1] > 1:
            Z = Z.adjusted(left=design[:, 1:], right=parameters[q + 1 : -1].T)
            Z = Z.cached() if Z.in_memory else Z
        own = parameters[: q + 1]
        working = working_matrix(Z, Prediction(np.hstack([point.scores, design[:, :1]]), own.T, unique))
        whitened = own / np.sqrt(unique)
        projections, grams = working.compute_with_grams(whitened.T, products.times((own[:q] / unique).T))
        posterior = factor_posterior(projections - grams[:, :q, q] * design[:, :1], grams[:, :q, :q])
        solution, unique = self._regressed(working, posterior.means, posterior.covariances, unique)
        new = np.vstack([solution, parameters[q + 1 : -1], np.log(unique)], dtype=parameters.dtype)
        if design.shape[1] > 1:
            fitted, inverse = np.hstack([posterior.means, design[:, :1]]), self._regressors.T
            seen, explained = working.compute(
                products.t_times(inverse), products.seen_t_times(fitted, solution.T, inverse)
            )
            # Their prior is like that of the loadings. It holds a level in which a feature is never seen.
            new[q + 1 : -1] *= 1 - (1 - self._counts / len(design)) / (_COMMON_SHARE * len(design))
            new[q:-1] += (seen - explained).T
        return self._expanded(new, posterior, own[:q] / np.exp(parameters[-1]))

    def _expanded(self, new: np.ndarray, posterior: Posterior, last: np.ndarray) -> Point:
        """Centre and whiten the factors of the `new` parameters, which plain EM would take many steps to do.

        Any rotation is then as good. The one nearest to the (q, p) `last` ΛᵀΨ⁻¹ keeps the steps free of turning.
        """
        q, explained = self.q, self._regressors @ posterior.means
        scores = posterior.means - self.design @ explained
        values, vectors = np.linalg.eigh((scores.T @ scores + posterior.covariances.sum(axis=0)) / len(scores))
        left, _, right = np.linalg.svd(last @ new[:q].T @ (vectors * np.sqrt(values)))
        turn = left @ right
        new[q:-1] += explained.astype(new.dtype) @ new[:q]
        new[:q] = (turn @ (vectors * np.sqrt(values)).T).astype(new.dtype) @ new[:q]
        new[-1] = np.log(np.maximum(np.exp(new[-1]), _floor(new[:q])))
        self._spread = (turn * np.sqrt(values)) @ turn.T
        return Point(new, scores @ (vectors / np.sqrt(values)) @ turn.T)

    def _regressed(
        self, working: Matrix, scores: np.ndarray, covariances: np.ndarray, unique: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Regress each feature on the factors. Return (q + 1, p) loadings and means, and the (p,) unique variances."""
        q, n = self.q, len(scores)
        regressors = np.hstack([self.design[:, :1], scores])  # the mean first, so that the factors' pairs come last
        moments = pair_products(regressors)
        moments[:, q + 1 :] += covariances[:, *self._upper]
        requests = products.t_times(regressors), products.mask_t_times(np.column_stack([moments, np.ones(n)]))
        cross, normal, squares = working.compute(*requests, working_squares())
        cross, normal = np.ascontiguousarray(cross.T), np.ascontiguousarray(normal.T)
        counts, normal, squares = normal[-1], normal[:-1], squares.astype(normal.dtype)
        # The prior on the loadings: each gap counts as a small part of an observation that shows no factor.
        part = np.minimum(q / _COMMON_SHARE * unique / (n * np.maximum(squares / counts, 1.0)), _LARGEST_PART)
        whole, with_mean = moments[:, q + 1 :].sum(axis=0).astype(normal.dtype), normal[1 : q + 1].copy()
        normal[q + 1 :] *= 1 - part
        normal[q + 1 :] += whole[:, None] * part
        solution = _solve_packed(normal, cross, n * float(np.finfo(cross.dtype).eps))
        mean, loadings = solution[0], solution[1:]
        # What the prior adds to the sum of squares follows from the normal equations, with no product of pairs.
        of_prior = np.einsum("rj,rj->j", loadings, whole[pair_index(q)] @ loadings - cross[1:] + with_mean * mean)
        residuals = squares - np.einsum("rj,rj->j", solution, cross) - part / (1 - part) * of_prior
        new = self._moderated(np.maximum(residuals, 0), counts)
        new = new.clip(unique * np.exp(-_LONGEST_STEP).item(), unique * np.exp(_LONGEST_STEP).item())
        return np.roll(solution, -1, axis=0), new

    def _moderated(self, residuals: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return unique variances from sums of squared residuals, with typical ones for those that the gaps cost.

        Without them a feature with few cells would be fitted exactly, and would then rule the others.
        """
        n, r, limits = len(self.design), self.q + 1, self.scaled.Z.limits
        # Features that share a limit of detection share a scale. Others can be compared only once standardised.
        units = 1.0 if limits is None else limits.softness**2
        lacking = 1 - self._counts / n
        typical = units * (lacking @ (residuals / units)) / max(lacking @ counts, 1e-30)
        absorbed = np.maximum(np.minimum(counts, r) - counts * r / n, 0)  # beyond a complete feature's share
        lent = _TYPICAL_CELLS * lacking
        return np.asarray((residuals + (absorbed + lent) * typical) / (counts + lent), dtype=residuals.dtype)

    def mixed(self, mixing: Anderson, point: Point, plain: Point) -> tuple[Point, tuple[float, float]]:
        """Return the point to go on from, and the nats that the plain step and that one gain.

        Gains are judged by the steps' sizes, since float32 cannot resolve them in the likelihood.
        """
        proposal = plain.like(mixing.propose(point.flat(), plain.flat()))
        log_unique = plain.parameters[-1]
        least = np.log(np.maximum(_floor(proposal.parameters[: self.q]), np.exp(log_unique - _LONGEST_STEP)))
        proposal.parameters[-1] = np.maximum(np.minimum(proposal.parameters[-1], log_unique + _LONGEST_STEP), least)
        short, long = plain.parameters - point.parameters, proposal.parameters - point.parameters
        weights = self._counts * np.exp(-log_unique) / 2

        def product(a: np.ndarray, b: np.ndarray) -> float:
            return float(np.einsum("rj,rj->j", a[:-1], b[:-1]) @ weights + (a[-1] * b[-1]) @ self._counts / 4)

        gains = product(short, short), product(long, long)
        if product(short, long) >= 0:
            return proposal, gains
        mixing.reset()  # it would turn back, towards a saddle that the plain steps are leaving
        return plain, gains

    def finished(self, point: Point) -> tuple[Factors, Shift, np.ndarray]:
        """Return the model on the scale on which each feature has the variance 1, the shift to that, and the scores."""
        parameters = point.parameters.astype(np.float64)
        # The scores make up for whatever the prior shrinks all the loadings by. Give them the variance 1 again.
        loadings, unique = parameters[: self.q].T @ self._spread, np.exp(parameters[-1])
        variances = row_squares(loadings) + unique
        axes = np.linalg.eigh(loadings.T @ (loadings / unique[:, None])).eigenvectors[:, ::-1]
        shares = np.where(unique < FLOOR * (1 + 1e-2) * variances, FLOOR, unique / variances)
        factors = Factors(loadings @ axes / np.sqrt(variances)[:, None], shares)
        return factors, Shift(parameters[self.q : -1].T, np.sqrt(variances)), point.scores @ axes


def _floor(loadings: np.ndarray) -> np.ndarray:
    """Return the (p,) least unique variances beside (q, p) loadings."""
    return FLOOR / (1 - FLOOR) * row_squares(loadings.T)


def _solve_packed(upper: np.ndarray, right: np.ndarray, ridge: float) -> np.ndarray:
    """Solve p symmetric positive systems at once: (r(r + 1)/2, p) upper triangles, overwritten, and (r, p) sides.

    Elimination along the long axis is several times as fast as a LAPACK call for each small system.
    """
    r = len(right)
    rows = np.split(upper, np.cumsum(np.arange(r, 1, -1)))  # rows[k] runs from the diagonal rightwards
    solution = right.copy()
    for k, row in enumerate(rows):
        row[0] += ridge
        factors = row[1:] / row[0]
        for i in range(1, r - k):
            rows[k + i] -= factors[i - 1] * row[i:]
        solution[k + 1 :] -= factors * solution[k]
    for k in reversed(range(r)):
        solution[k] -= np.einsum("rj,rj->j", rows[k][1:], solution[k + 1 :])
        solution[k] /= rows[k][0]
    return solution
