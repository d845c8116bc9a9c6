"""The stored linear map from profiles to scores: all that a fitted model needs to handle new samples."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loadstone.dataset.covariates import Coding
from loadstone.dataset.standardization import Scaling, infinite_values
from loadstone.errors import InputError
from loadstone.estimators.inputs import Data
from loadstone.matrix import Matrix, products
from loadstone.model.posterior import factor_posterior
from loadstone.solvers.scoring import SampleFit, sample_fit


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Scorer:
    """Plain arrays, with a row for each active feature, on the standardised scale.

    `loadings` and `unique_variances` are the model that fills gaps and judges fit. Its factors are uncorrelated
    and unshrunk, whatever the rotation or penalty.
    """

    scaling: Scaling
    coding: Coding
    score_map: np.ndarray  # (active, q): scores = Z @ score_map
    loadings: np.ndarray  # (active, q)
    unique_variances: np.ndarray  # (active,)

    def design(self, data: Data, covariates: Any = None) -> np.ndarray:
        """Return the (n, k) design of these samples."""
        return self.coding.design(covariates, data.raw.shape[0], data.sample_ids)

    def scores(self, data: Data, covariates: Any = None) -> np.ndarray:
        """Return (n, q) scores. A gap counts as its conditional mean, given the sample's observed values."""
        Z = self.scaling.apply(data.raw, self.design(data, covariates))
        # The column of ones shows up any NaN or infinity, so that complete data take a single pass.
        with np.errstate(invalid="ignore", over="ignore"):
            scores = Z.times(np.column_stack([self.score_map, np.ones(Z.shape[1])]))
        if np.isfinite(scores).all():
            return np.ascontiguousarray(scores[:, :-1])
        return np.asarray(self.completed(self.view(data, covariates)).times(self.score_map))

    def view(self, data: Data, covariates: Any = None, weights: np.ndarray | None = None) -> Matrix:
        """Return the standardised active features in float64, with any gaps masked. Infinities are refused."""
        Z = self.scaling.apply(data.raw, self.design(data, covariates), weights)
        with np.errstate(invalid="ignore", over="ignore"):
            if np.isnan(squares := Z.compute(products.column_squares())[0]).any():
                Z = Z.masked()
                (squares,) = Z.compute(products.column_squares())
        if np.isinf(squares).any():
            raise infinite_values(self.scaling.active[np.isinf(squares)], data.raw.shape[1], data.feature_ids)
        return Z

    def assess(self, Z: Matrix) -> SampleFit:
        """Return how each row of a `view` stands under the model."""
        return sample_fit(Z, self.loadings, self.unique_variances)

    def completed(self, Z: Matrix) -> Matrix:
        """Return a `view` with its gaps filled by their conditional means."""
        return Z.filled(self.assess(Z).factors, self.loadings) if Z.has_gaps else Z

    def restricted(self, present: np.ndarray) -> "Scorer":
        """Return the scorer for data that hold only `present`: a (p,) mask, or positions in the data's order.

        The absent ones count as gaps in every sample, without a dense matrix of NaN.
        """
        is_active = self.scaling.deviations > 0
        seen = (np.cumsum(is_active) - 1)[present][is_active[present]]
        if not seen.size:
            raise InputError("None of the features that the model uses is present.")
        loadings, unique = self.loadings[seen], self.unique_variances[seen]
        weighted = loadings / unique[:, None]
        to_factors = factor_posterior(weighted, loadings.T @ weighted).means
        absent_loadings, absent_map = (np.delete(rows, seen, axis=0) for rows in (self.loadings, self.score_map))
        return replace(
            self,
            scaling=Scaling(
                coefficients=self.scaling.coefficients[present], deviations=self.scaling.deviations[present]
            ),
            score_map=self.score_map[seen] + to_factors @ (absent_loadings.T @ absent_map),
            loadings=loadings,
            unique_variances=unique,
        )
