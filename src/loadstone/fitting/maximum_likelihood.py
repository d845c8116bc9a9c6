"""The method with no prior: maximum likelihood, then a rotation and regression scores."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from loadstone import notes
from loadstone.dataset.covariates import Coding
from loadstone.dataset.standardization import Scaling, Standardized
from loadstone.dataset.views import Dataset
from loadstone.errors import InputError, counted, require_choice, require_flag
from loadstone.fitting.result import Fit, Method
from loadstone.fitting.steps import possible, warn_of_doubts, warn_unless
from loadstone.model.orientation import factor_variances
from loadstone.model.rotation import ROTATIONS, ROUGH_TOL, find_rotation
from loadstone.numerics.deferred import Deferred
from loadstone.selection.n_factors import count_from_root
from loadstone.solvers.common_factors import fit_common_factors, fit_root, precision_for, rough_tol
from loadstone.solvers.compression import root_of_covariance
from loadstone.solvers.fit_test import FitTest, fit_test, model_dof
from loadstone.solvers.likelihood import Optimum
from loadstone.solvers.predictive import Training


@dataclass(frozen=True, kw_only=True, eq=False)
class MaximumLikelihood(Method):
    """The options of `FactorAnalysis`."""

    rotation: str | None = "varimax"
    kaiser: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("rotation", self.rotation, (*ROTATIONS, "none", None))
        require_flag("kaiser", self.kaiser)

    def unrotated(self) -> Self:
        return replace(self, rotation=None)

    def dtype(self, shape: tuple[int, int]) -> str:
        return precision_for(shape, self.tol)[1]

    def solve(self, scaled: Standardized, q: int) -> Fit:
        tol, scaling = precision_for(scaled.raw.shape, self.tol)[0], scaled.scaling
        scaled = scaled if scaled.is_complete else scaled.cached()
        optimum = fit_common_factors(scaled, q, tol=tol, max_iter=self.max_iter, seed=self.seed)
        # What turns the log-likelihood of the standardised, weighted rows into that of the input.
        jacobian = 0.0 if scaled.weights is None else scaled.Z.row_counts() @ np.log(scaled.weights) / 2
        jacobian -= scaled.counts @ np.log(scaling.of_active(scaling.deviations))
        total = optimum.log_likelihood_of(scaled) if optimum.log_likelihood is None else optimum.log_likelihood
        test = fit_test(optimum, scaled.Z.shape[0], scaled.dof)
        return self._finished(optimum, scaling, scaled.design.coding, total + jacobian, test)

    def refit(self, scaled: Standardized, q: int) -> Fit:
        optimum = fit_common_factors(scaled, q, tol=rough_tol(scaled), max_iter=self.max_iter, seed=self.seed)
        return self._rotated(optimum, scaled.scaling, scaled.design.coding, tol=ROUGH_TOL)

    def fit_covariance(self, covariance: Dataset, n: int) -> Fit:
        """Fit the (p, p) covariance matrix of `n` samples, whose mean is taken as 0."""
        if self.sample_noise != "equal":
            raise InputError('A covariance matrix does not show each sample\'s noise. Use sample_noise="equal".')
        root, deviations = root_of_covariance(covariance.matrix.to_numpy(), n)
        covariance.warn_of_constants(deviations)
        count, p = (
            count_from_root(root, n, self.seed).announced() if self.n_factors == "auto" else None,
            root.R.shape[1],
        )
        q = count.n_factors if count else possible(int(self.n_factors), n - 1, p)
        optimum = fit_root(root, n, q, tol=precision_for((n, p), self.tol)[0], max_iter=self.max_iter, seed=self.seed)
        scaling = Scaling(coefficients=np.zeros((len(deviations), 1)), deviations=deviations)
        jacobian = -n * np.log(scaling.of_active(deviations)).sum()
        found = self._finished(
            optimum, scaling, Coding(), cast(float, optimum.log_likelihood) + jacobian, fit_test(optimum, n, n - 1)
        )
        warn_of_doubts(found, covariance)
        predictive = Deferred(Training.without_data(found.scorer.factors, scaling, n).predictive)
        return replace(found, count=count, predictive=predictive)

    def _finished(
        self, optimum: Optimum, scaling: Scaling, coding: Coding, log_likelihood: float, test: FitTest | None
    ) -> Fit:
        p, q = optimum.factors.loadings.shape
        if model_dof(p, q) < 0:
            identified = max(k for k in range(q) if model_dof(p, k) >= 0)
            notes.warn(
                "identification",
                f"With {counted(q, 'factor')} for {p} features the degrees of freedom are negative "
                f"({model_dof(p, q)}), so many models fit equally well. At most {identified} can be identified.",
            )
        found = self._rotated(optimum, scaling, coding).oriented()
        warn_unless(optimum.converged, optimum.n_iter)
        if optimum.converged and not found.converged:
            text = f"The {self.rotation} rotation did not settle. Σ is not affected, but loadings are."
            notes.warn("rotation's convergence", text)
        kind = "uncorrelated" if np.allclose(found.factor_covariance, np.eye(q)) else "correlated"
        record = {
            "method": "maximum likelihood",
            "normalisation": f"factors of unit variance, {kind}",
            "rotation": self.rotation or "none",
            "penalty": None,
            "strength": None,
            "start": "principal components",
            "log_likelihood": float(log_likelihood),
        }
        return replace(found, record=record, test=test)

    def _rotated(self, optimum: Optimum, scaling: Scaling, coding: Coding, **options: float) -> Fit:
        """Rotate on the analysed scale. The scores are the factors' posterior means."""
        scaling = scaling.shifted(optimum.shift)
        factors, units = optimum.factors, self.units(scaling)
        loadings, score_map = factors.loadings, factors.score_map()
        analysed = loadings if self.standardize else loadings * units[:, None]
        phi, settled = np.eye(loadings.shape[1]), True
        if self.rotation is not None and self.rotation != "none":
            rotation = find_rotation(analysed, self.rotation, kaiser=self.kaiser, **options)
            loadings, score_map = loadings @ rotation.transform, score_map @ np.linalg.inv(rotation.transform).T
            phi, settled = rotation.factor_covariance, rotation.converged
        return Fit.of(
            self,
            scaling,
            loadings,
            factors.unique_variances,
            coding=coding,
            factor_covariance=phi,
            total_variance=float(factor_variances(analysed).sum() + factors.unique_variances @ units**2),
            score_map=score_map,
            converged=optimum.converged and settled,
            n_iter=optimum.n_iter,
        )
