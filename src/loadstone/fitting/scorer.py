"""The stored linear map from profiles to scores: all that a fitted model needs to handle new samples."""

from dataclasses import dataclass, replace

import numpy as np

from loadstone.dataset.covariates import Coding
from loadstone.dataset.standardization import Scaling, infinite_values
from loadstone.dataset.views import Dataset
from loadstone.errors import InputError
from loadstone.matrix import Matrix, products
from loadstone.solvers.factors import Factors


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Scorer:
    """Plain arrays, with a row for each active feature, on the standardised scale. Datasets are coded by `coding`."""

    scaling: Scaling
    coding: Coding
    score_map: np.ndarray  # (active, q): scores = Z @ score_map
    factors: Factors  # fills gaps and judges fit; unshrunk, whatever the penalty

    def scores(self, dataset: Dataset) -> np.ndarray:
        """Return (n, q) scores. A gap counts as its conditional mean, given the sample's observed values."""
        Z = self.scaling.apply(dataset.matrix, dataset.design)
        # The column of ones shows up any NaN or infinity, so that complete data take a single pass.
        with np.errstate(invalid="ignore", over="ignore"):
            scores = Z.times(np.column_stack([self.score_map, np.ones(Z.shape[1])]))
        if np.isfinite(scores).all():
            return np.ascontiguousarray(scores[:, :-1])
        return np.asarray(self.factors.completed(self.standardized(dataset)).times(self.score_map))

    def standardized(self, dataset: Dataset) -> Matrix:
        """Return the standardised active features in float64, with any gaps masked. Infinities are refused."""
        Z = self.scaling.apply(dataset.matrix, dataset.design)
        with np.errstate(invalid="ignore", over="ignore"):
            if np.isnan(squares := Z.compute(products.column_squares())[0]).any():
                Z = Z.masked()
                (squares,) = Z.compute(products.column_squares())
        if (infinite := self.scaling.active[np.isinf(squares)]).size:
            raise infinite_values(infinite, dataset.matrix.shape[1], dataset.view.feature_ids)
        return Z

    def filled(self, dataset: Dataset) -> Matrix:
        """Return the values on their own scale, in float64, with each gap at its conditional mean."""
        scaling, means = self.scaling, self.factors.assess(self.standardized(dataset)).means
        right = np.hstack([scaling.expanded(self.factors.loadings) * scaling.deviations[:, None], scaling.coefficients])
        return (
            dataset.matrix.dense().adjusted(dtype="float64").filled(np.hstack([means, dataset.design.columns]), right)
        )

    def restricted(self, present: np.ndarray) -> "Scorer":
        """Return the scorer for data that hold only `present`: a (p,) mask, or positions in the data's order.

        The absent ones count as gaps in every sample, without a dense matrix of NaN.
        """
        scaling, is_active = self.scaling, self.scaling.deviations > 0
        seen = (np.cumsum(is_active) - 1)[present][is_active[present]]
        if not seen.size:
            raise InputError("None of the features that the model uses is present.")
        factors = self.factors.take(seen)
        absent_loadings, absent_map = (
            np.delete(rows, seen, axis=0) for rows in (self.factors.loadings, self.score_map)
        )
        return replace(
            self,
            scaling=Scaling(coefficients=scaling.coefficients[present], deviations=scaling.deviations[present]),
            score_map=self.score_map[seen] + factors.score_map() @ (absent_loadings.T @ absent_map),
            factors=factors,
        )
