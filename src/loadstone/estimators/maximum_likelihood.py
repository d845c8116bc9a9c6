"""The common-factor model, fitted by maximum likelihood."""

from typing import Any, Self

import numpy as np

from loadstone.dataset.covariates import Coding
from loadstone.dataset.standardization import Scaling, Standardized
from loadstone.errors import ConvergenceWarning, InputError, counted, require_choice
from loadstone.estimators.base import FactorEstimator, Solution
from loadstone.estimators.inputs import Data, require_count, require_flag, seed_of, warn
from loadstone.estimators.n_factors import report_limit
from loadstone.model.posterior import factor_posterior
from loadstone.model.rotation import ROTATIONS, find_rotation
from loadstone.selection import n_factors as rules
from loadstone.solvers.common_factors import fit_common_factors, fit_root, precision_for, rough_tol
from loadstone.solvers.compression import root_of_covariance
from loadstone.solvers.fit_test import fit_test, model_dof
from loadstone.solvers.likelihood import LikelihoodFit

_ROUGH_ROTATION = 5e-2  # distance of a resampled fit's loadings from their limit


class FactorAnalysis(FactorEstimator):
    """Σ = ΛΦΛᵀ + Ψ by exact maximum likelihood, for wide, tall or square data.

    Parameters
    ----------
    n_factors : a number from 0, or "auto" for the default rule of `choose_n_factors`.
    rotation : "varimax", "quartimax", "promax", "oblimin", "geomin", or None (also "none").
    standardize : whether the analysed scale, on which the rotation acts, has unit variances or the input's.
        Σ is the same either way.
    sample_noise : "equal", or "estimate" to weight each sample by the inverse of its noise variance.
    kaiser : whether to rotate rows of unit length. That gives features of pure noise full weight.
    tol : how many nats of total log-likelihood the fit may end short of the optimum. None is 0.02, or rounding
        error for a small problem. Below 0.001 all products are in float64.
    max_iter : the most steps to take.
    random_state : seeds the starting vectors.

    Attributes
    ----------
    loadings_, unique_variances_, factor_covariance_ : (p, q), (p,) and (q, q), on the analysed scale.
    model_ : the `FactorModel`, on the input scale.
    mean_, scale_ : (p,) the analysed scale is ``(X - mean_) / scale_``.
    sample_weights_ : (n,) with mean 1. If they come from a subsample of the features, `sample_weights_note_` says so.
    n_factors_, n_iter_, converged_ : what was fitted, and how that went.
    n_factors_choice_ : the evidence behind "auto", or None.
    floor_features_ : positions of the features whose unique variance is on its floor, 0.5% of their variance.
    log_likelihood_ : the total over the training samples, in nats, on the input scale.
    fit_test_ : the likelihood-ratio `FitTest`; None unless the data are complete, with n > p and p ≤ 2,000.
    scorer_ : the stored map behind `transform`.
    """

    def __init__(
        self,
        n_factors: int | str = "auto",
        *,
        rotation: str | None = "varimax",
        standardize: bool = True,
        sample_noise: str = "equal",
        kaiser: bool = False,
        tol: float | None = None,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.n_factors = n_factors
        self.rotation = rotation
        self.standardize = standardize
        self.sample_noise = sample_noise
        self.kaiser = kaiser
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit_covariance(self, S: Any, n_samples: int) -> Self:
        """Fit to a (p, p) covariance or correlation matrix of `n_samples` samples. The mean is taken as 0."""
        self._check_options()
        if self.sample_noise != "equal":
            raise InputError('A covariance matrix does not show each sample\'s noise. Use sample_noise="equal".')
        n, data = require_count("n_samples", n_samples, 2), self._start(S)
        root, deviations = root_of_covariance(data.raw.to_numpy(), n)
        data.warn_of_constants(deviations)
        self._seed = seed_of(self.random_state)
        automatic = self.n_factors == "auto"
        self.n_factors_choice_ = report_limit(rules.above_noise(root.R, n, n - 1)) if automatic else None
        p = root.R.shape[1]
        q = self._possible(n - 1, p) if self.n_factors_choice_ is None else self.n_factors_choice_.n_factors
        tol, _ = precision_for((n, p), self.tol)
        fit = fit_root(root, n, q, tol=tol, max_iter=self.max_iter, seed=self._seed)
        self.sample_weights_, self.sample_weights_note_ = np.ones(n), None
        self._sample_ids, self._unobserved, self.is_from_covariance_ = None, np.empty(0, dtype=np.intp), True
        self._finish(fit, Scaling(coefficients=np.zeros((len(deviations), 1)), deviations=deviations), data, Coding())
        self.log_likelihood_ = fit.log_likelihood - n * float(np.log(deviations[deviations > 0]).sum())
        self.fit_test_ = fit_test(fit, n, n - 1)
        return self

    def resample(self, study: Standardized, q: int) -> Solution:
        fit = fit_common_factors(study, q, tol=rough_tol(study), max_iter=self.max_iter, seed=self._seed)
        return self._rotated(fit, study.scaling, tol=_ROUGH_ROTATION)[0]

    def _check_options(self) -> None:
        super()._check_options()
        require_choice("rotation", self.rotation, (*ROTATIONS, "none", None))
        require_flag("kaiser", self.kaiser)

    def _dtype(self, shape: tuple[int, int]) -> str:
        return precision_for(shape, self.tol)[1]

    def _fit(self, study: Standardized, q: int, data: Data, coding: Coding) -> None:
        tol, _ = precision_for(data.raw.shape, self.tol)
        fit = fit_common_factors(study, q, tol=tol, max_iter=self.max_iter, seed=self._seed)
        self._finish(fit, study.scaling, data, coding)
        self.log_likelihood_ = fit.log_likelihood + _log_jacobian(study)
        self.fit_test_ = fit_test(fit, study.Z.shape[0], study.dof)

    def _finish(self, fit: LikelihoodFit, scaling: Scaling, data: Data, coding: Coding) -> None:
        p, q = fit.loadings.shape
        if model_dof(p, q) < 0:
            identified = max(k for k in range(q) if model_dof(p, k) >= 0)
            warn(
                f"With {counted(q, 'factor')} for {p} features the degrees of freedom are negative "
                f"({model_dof(p, q)}), so many models fit equally well. At most {identified} can be identified."
            )
        solution, settled = self._rotated(fit, scaling)
        if not settled:
            warn(
                f"The {self.rotation} rotation did not settle. Σ is not affected, but loadings are.",
                ConvergenceWarning,
            )
        self._adopt(solution, scaling, data, coding)
        self.converged_ = fit.converged and settled

    def _rotated(self, fit: LikelihoodFit, scaling: Scaling, **options: float) -> tuple[Solution, bool]:
        """Return the fit on the analysed scale, rotated and with regression scores; and if the rotation settled."""
        loadings, unique = fit.loadings, fit.unique_variances
        if not self.standardize:
            units = self.analysed_deviations(scaling)
            loadings, unique = loadings * units[:, None], unique * units**2
        weighted = loadings / unique[:, None]
        to_scores = factor_posterior(np.eye(loadings.shape[1]), loadings.T @ weighted).means
        covariance, settled = np.eye(loadings.shape[1]), True
        if self.rotation is not None and self.rotation != "none":
            rotation = find_rotation(loadings, self.rotation, kaiser=self.kaiser, **options)
            loadings, covariance, settled = (
                loadings @ rotation.transform,
                rotation.factor_covariance,
                rotation.converged,
            )
            to_scores = to_scores @ np.linalg.inv(rotation.transform).T
        solution = Solution(
            loadings=loadings,
            unique_variances=unique,
            factor_covariance=covariance,
            score_map=weighted @ to_scores,
            unshrunk=loadings,
            unshrunk_variances=unique,
            n_iter=fit.n_iter,
            converged=fit.converged,
            shift=fit.shift,
        )
        return solution, settled


def _log_jacobian(study: Standardized) -> float:
    """Return what turns the log-likelihood of the standardised, weighted rows into that of the input."""
    gained = 0.0 if study.weights is None else study.Z.row_counts() @ np.log(study.weights) / 2
    return float(gained - study.counts @ np.log(study.scaling.deviations[study.scaling.active]))
