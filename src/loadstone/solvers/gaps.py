"""Maximum likelihood on the observed cells, by parameter-expanded EM with Anderson mixing.

The design's coefficients are fitted with the loadings, since a mean over observed cells is not the
maximum-likelihood mean. Parameters are one array with a column for each feature: q loadings, k coefficients
and log ψ.
"""

from dataclasses import dataclass

import numpy as np

from loadstone import progress
from loadstone.dataset.standardization import Standardized
from loadstone.matrix import Matrix, products
from loadstone.memory import require_memory
from loadstone.model.posterior import Posterior, factor_posterior, pair_index, pair_products
from loadstone.solvers.anderson import Anderson
from loadstone.solvers.factors import FLOOR, Factors
from loadstone.solvers.likelihood import Optimum, fit_likelihood

_FURTHER = 5  # a margin on the gain that the steps promise
_START_STEPS = 3  # of the complete-data solver, on data with zeros in the gaps


def fit_with_gaps(scaled: Standardized, q: int, *, tol: float, max_iter: int, seed: int = 0) -> Optimum:
    """Fit `q` factors and the design to the observed cells.

    No step lowers the likelihood. It stops when less than `tol` nats seem left to gain.
    """
    Z, design = scaled.Z.cached(), scaled.weighted_design
    (n, p), r = Z.shape, q + design.shape[1]
    require_memory(
        (32 * n + 8 * p) * r * r,
        f"Fitting {q} factors to {n:,} × {p:,} values with gaps",
        "Use fewer factors or covariates, or a subset of the samples.",
    )
    em = _EM(Z, design, q, scaled.counts)
    parameters = em.start(seed)
    value, posterior = em.expect(parameters)
    mixing, history, converged, left = Anderson(), [value], False, np.inf
    tol = max(tol, n * p * q * float(np.finfo(Z.dtype).eps * 20) ** 2)  # the steps that rounding alone makes
    with progress.task("Fitting with gaps") as advance:
        while not converged and len(history) <= max_iter:
            advance()
            plain = em.maximize(posterior)
            mixed = mixing.propose(parameters, plain)
            np.clip(mixed[-1], np.log(FLOOR), 5.0, out=mixed[-1])
            # A slow iteration has much further to go than its next step, and the mixed step reaches for all of it.
            before, left = left, _FURTHER * np.sqrt(em.step_gain(parameters, plain) * em.step_gain(parameters, mixed))
            # The longer it has taken, the likelier that a small step is only a plateau.
            converged = bool(max(left, before / 20) * max(len(history) / 10, 1) ** 2 <= tol)
            parameters = plain if converged else mixed
            value, posterior = em.expect(parameters)
            if parameters is not plain and not value >= history[-1]:
                mixing.reset()
                parameters = plain
                value, posterior = em.expect(parameters)
            history.append(value)
    parameters = parameters.astype(np.float64)
    loadings, unique = parameters[:q].T, np.exp(parameters[-1])
    unique[unique < FLOOR * (1 + 1e-5)] = FLOOR  # undo the rounding of its logarithm
    axes = np.linalg.eigh(loadings.T @ (loadings / unique[:, None])).eigenvectors[:, ::-1]
    return Optimum(
        factors=Factors(loadings @ axes, unique),
        log_likelihood=value,
        n_iter=len(history) - 1,
        converged=converged,
        shift=parameters[q:-1].T,
    )


@dataclass(frozen=True, slots=True, eq=False)
class _EM:
    Z: Matrix
    design: np.ndarray
    q: int
    counts: np.ndarray  # (p,) observed cells, which is also each column's sum of squares

    def start(self, seed: int) -> np.ndarray:
        """Fit the zero-filled data, and undo the shrinkage that the zeros cause."""
        n, k = self.design.shape
        inflation = np.sqrt(n / self.counts)
        filled = self.Z.unmasked().adjusted(columns=inflation).cached()
        fit = fit_likelihood(filled, n, self.q, tol=1.0, max_iter=_START_STEPS, seed=seed)
        loadings = fit.factors.loadings * inflation[:, None]
        common = np.square(loadings).sum(axis=1)
        loadings /= np.sqrt(np.maximum(common / 0.9, 1.0))[:, None]
        unique = np.maximum(1 - common, 0.1)
        return np.vstack([loadings.T, np.zeros((k, len(unique))), np.log(unique)]).astype(self.Z.dtype, order="C")

    def expect(self, parameters: np.ndarray) -> tuple[float, Posterior]:
        """Return the log-likelihood of the observed cells, and the factors' posterior."""
        q, design, log_unique = self.q, self.design, parameters[-1].astype(np.float64)
        root = np.exp(-log_unique / 2).astype(parameters.dtype)
        whitened = parameters[:-1] * root
        cross, packed = self.Z.compute(
            products.times((whitened * root).T), products.mask_times(pair_products(whitened.T))
        )
        cross, packed, index = cross.astype(np.float64), packed.astype(np.float64), pair_index(len(whitened))
        explained = np.einsum("irk,ik->ir", packed[:, index[:, q:]], design)
        projections = cross[:, :q] - explained[:, :q]
        posterior = factor_posterior(projections, packed[:, index[:q, :q]])
        deviance = (
            self.counts @ (np.log(2 * np.pi) + log_unique + np.exp(-log_unique))
            + np.vdot(design, explained[:, q:] - 2 * cross[:, q:])
            - np.vdot(projections, posterior.means)
            + posterior.log_det.sum()
        )
        return -0.5 * float(deviance), posterior

    def maximize(self, posterior: Posterior) -> np.ndarray:
        """Regress each feature's observed cells on the factors and the design."""
        q, design, n = self.q, self.design, len(self.design)
        # Parameter expansion: centre and whiten the factors first, which plain EM would take many steps to do.
        means = posterior.means - design @ np.linalg.lstsq(design, posterior.means)[0]
        values, vectors = np.linalg.eigh((means.T @ means + posterior.covariances.sum(axis=0)) / n)
        whitening = (vectors / np.sqrt(values)) @ vectors.T
        regressors = np.hstack([means @ whitening, design])
        moments = pair_products(regressors)
        upper = np.triu_indices(q)
        moments[:, pair_index(regressors.shape[1])[upper]] += (whitening @ posterior.covariances @ whitening)[:, *upper]
        cross, normal = self.Z.compute(products.t_times(regressors), products.mask_t_times(moments))
        cross = np.ascontiguousarray(cross.T)
        # A slight ridge on the covariates is for a level in which a feature was never observed.
        eps = float(np.finfo(cross.dtype).eps)
        ridges = n * np.where(np.arange(len(cross)) > q, 10 * np.sqrt(eps), eps)
        solution = _solve_packed(np.ascontiguousarray(normal.T), cross, ridges.tolist())
        unique = np.maximum(1 - np.einsum("rj,rj->j", solution, cross) / self.counts, FLOOR)
        return np.vstack([solution, np.log(unique).astype(solution.dtype)])

    def step_gain(self, old: np.ndarray, new: np.ndarray) -> float:
        """The nats that a step gains, judged by its size: float32 cannot resolve them in the likelihood itself."""
        change = new - old
        per_cell = np.einsum("rj,rj->j", change[:-1], change[:-1]) * np.exp(-new[-1]) / 2 + change[-1] ** 2 / 4
        return float(self.counts @ per_cell)


def _solve_packed(upper: np.ndarray, right: np.ndarray, ridges: list[float]) -> np.ndarray:
    """Solve p symmetric positive systems at once: (r(r + 1)/2, p) upper triangles, overwritten, and (r, p) sides.

    Elimination along the long axis is several times as fast as a LAPACK call for each small system.
    """
    r = len(right)
    rows = np.split(upper, np.cumsum(np.arange(r, 1, -1)))  # rows[k] runs from the diagonal rightwards
    solution = right.copy()
    for k, row in enumerate(rows):
        row[0] += ridges[k]
        factors = row[1:] / row[0]
        for i in range(1, r - k):
            rows[k + i] -= factors[i - 1] * row[i:]
        solution[k + 1 :] -= factors * solution[k]
    for k in reversed(range(r)):
        solution[k] -= np.einsum("rj,rj->j", rows[k][1:], solution[k + 1 :])
        solution[k] /= rows[k][0]
    return solution
