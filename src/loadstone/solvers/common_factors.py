"""The unrotated maximum-likelihood model of a study, by whichever route suits its shape and its gaps."""

from dataclasses import replace

import numpy as np

from loadstone.dataset.standardization import Guess, Standardized
from loadstone.matrix import Matrix
from loadstone.solvers.compression import Root, compress
from loadstone.solvers.gaps import fit_with_gaps
from loadstone.solvers.likelihood import FEW_FEATURES, Optimum, fit_likelihood

DEFAULT_TOL = 0.02  # nats of total log-likelihood
_SINGLE_TOL = 1e-3  # the tightest tolerance that float32 products can meet
_ROUGH_VECTORS = 30  # products with each vector of its basis that a rough fit takes
_SMALL_CELLS = 30_000
_ROUGH_NATS_PER_FEATURE = 0.05  # sampling noise costs half a nat for each loading


def precision_for(shape: tuple[int, int], tol: float | None) -> tuple[float, str]:
    """Return the tolerance in nats and the type of the products. Small problems are solved to the end."""
    if tol is None:
        tol = 1e-8 if shape[1] <= FEW_FEATURES else 1e-6 if shape[0] * shape[1] <= _SMALL_CELLS else DEFAULT_TOL
    return tol, "float32" if tol >= _SINGLE_TOL else "float64"


def rough_tol(scaled: Standardized) -> float:
    """The tolerance for fits that only feed a statistic, such as those of resampling."""
    return _ROUGH_NATS_PER_FEATURE * scaled.Z.shape[1]


def fit_common_factors(
    scaled: Standardized, q: int, *, tol: float, max_iter: int = 1000, seed: int = 0, root: Root | None = None
) -> Optimum:
    """Fit `q` factors to within `tol` nats. The result is on the standardised scale, for the active features.

    A caller that has compressed the study already passes the `root`.
    """
    Z, n = scaled.Z, scaled.Z.shape[0]
    if not scaled.is_complete:
        return fit_with_gaps(scaled, q, tol=tol, max_iter=max_iter, seed=seed)
    # A rough fit needs no test of fit, and its few steps cost less than a large p × p matrix does.
    vectors = _ROUGH_VECTORS * (q + 8) if tol >= rough_tol(scaled) else np.inf
    if root := root or compress(Z, vectors, scaled.gram):
        # In float64 on a small root, further steps cost next to nothing, and see through flat stretches.
        tol = min(tol, _SINGLE_TOL) if root.R.dtype == "float64" and tol <= DEFAULT_TOL else tol
        return fit_root(root, n, q, tol=tol, max_iter=max_iter, seed=seed, guess=scaled.start())
    fit = fit_likelihood(Z.cached(), n, q, tol=tol, max_iter=max_iter, seed=seed, guess=scaled.start())
    return _with_true_likelihood(fit, Z, n)


def fit_root(
    root: Root, n: int, q: int, *, tol: float, max_iter: int, seed: int, guess: Guess | None = None
) -> Optimum:
    """Fit the correlation matrix of `n` samples, given the root of n times it. Its rows are not the samples."""
    guess = guess and guess._replace(directions=None)
    fit = fit_likelihood(root.R, n, q, tol=tol, max_iter=max_iter, seed=seed, guess=guess)
    fit = replace(_with_true_likelihood(fit, root.R, n), directions=None)
    return replace(fit, log_det=None if root.log_det is None else root.log_det - root.R.shape[1] * np.log(n))


def _with_true_likelihood(fit: Optimum, Z: Matrix, n: int) -> Optimum:
    """Away from the optimum the solver's own figure is only a bound, so work out the model's."""
    if fit.converged:
        return fit
    rows = fit.factors.assess(Z)
    per_sample = rows.log_densities[0] + rows.distances[0] / 2
    return replace(fit, log_likelihood=float(n * per_sample - rows.distances.sum() / 2))
