"""The unrotated maximum-likelihood model of a study, by whichever route suits its shape and its gaps."""

from dataclasses import replace

import numpy as np

from loadstone.dataset.standardization import Standardized
from loadstone.matrix import Matrix
from loadstone.solvers.compression import Root, compress
from loadstone.solvers.gaps import fit_with_gaps
from loadstone.solvers.likelihood import FEW_FEATURES, LikelihoodFit, fit_likelihood
from loadstone.solvers.scoring import sample_fit

DEFAULT_TOL = 0.02  # nats of total log-likelihood
_SINGLE_TOL = 1e-3  # the tightest tolerance that float32 products can meet
_FEATURES_PER_VECTOR = 30
_SMALL_CELLS = 30_000
_ROUGH_NATS_PER_FEATURE = 0.05  # sampling noise costs half a nat for each loading


def precision_for(shape: tuple[int, int], tol: float | None) -> tuple[float, str]:
    """Return the tolerance in nats and the type of the products. Small problems are solved to the end."""
    if tol is None:
        tol = 1e-8 if shape[1] <= FEW_FEATURES else 1e-6 if shape[0] * shape[1] <= _SMALL_CELLS else DEFAULT_TOL
    return tol, "float32" if tol >= _SINGLE_TOL else "float64"


def rough_tol(study: Standardized) -> float:
    """The tolerance for fits that only feed a statistic, such as those of resampling."""
    return _ROUGH_NATS_PER_FEATURE * study.Z.shape[1]


def fit_common_factors(
    study: Standardized, q: int, *, tol: float, max_iter: int = 1000, seed: int = 0, root: Root | None = None
) -> LikelihoodFit:
    """Fit `q` factors to within `tol` nats. The result is on the standardised scale, for the active features.

    A caller that has compressed the study already passes the `root`.
    """
    Z, n = study.Z, study.Z.shape[0]
    if Z.has_gaps:
        return fit_with_gaps(study, q, tol=tol, max_iter=max_iter, seed=seed)
    # A rough fit needs no test of fit, and its few steps cost less than a large p × p matrix does.
    iterates = tol >= rough_tol(study) and Z.place == "memory" and Z.shape[1] > _FEATURES_PER_VECTOR * (q + 8)
    if not iterates and (root := root or compress(Z)) is not None:
        # In float64 on a small root, further steps cost next to nothing, and see through flat stretches.
        tol = min(tol, _SINGLE_TOL) if root.R.dtype == "float64" and tol <= DEFAULT_TOL else tol
        return fit_root(root, n, q, tol=tol, max_iter=max_iter, seed=seed)
    return _with_true_likelihood(fit_likelihood(Z.cached(), n, q, tol=tol, max_iter=max_iter, seed=seed), Z, n)


def fit_root(root: Root, n: int, q: int, *, tol: float, max_iter: int, seed: int) -> LikelihoodFit:
    """Fit the correlation matrix of `n` samples, given the root of n times it."""
    fit = _with_true_likelihood(fit_likelihood(root.R, n, q, tol=tol, max_iter=max_iter, seed=seed), root.R, n)
    return replace(fit, log_det=None if root.log_det is None else root.log_det - root.R.shape[1] * np.log(n))


def _with_true_likelihood(fit: LikelihoodFit, Z: Matrix, n: int) -> LikelihoodFit:
    """Away from the optimum the solver's own figure is only a bound, so work out the model's."""
    if fit.converged:
        return fit
    rows = sample_fit(Z, fit.loadings, fit.unique_variances)
    per_sample = rows.log_densities[0] + rows.distances[0] / 2
    return replace(fit, log_likelihood=float(n * per_sample - rows.distances.sum() / 2))
