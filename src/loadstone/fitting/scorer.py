"""The stored linear map from profiles to scores: all that a fitted model needs to handle new samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from loadstone.dataset.covariates import Coding
from loadstone.dataset.design import Design
from loadstone.dataset.standardization import Scaling, infinite_values
from loadstone.dataset.views import Dataset, View
from loadstone.errors import InputError
from loadstone.matrix import Matrix, products
from loadstone.matrix.tiles import Tile, Tiled, tiled, tiles_of
from loadstone.numerics.deferred import Deferred
from loadstone.observations.observation import Observation
from loadstone.observations.working import Prediction, completed
from loadstone.solvers.detection import sample_limits
from loadstone.solvers.factors import Factors, SampleFit

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Scorer:
    """Plain arrays, with a row for each active feature, on the standardised scale. Datasets are coded by `coding`."""

    scaling: Scaling
    coding: Coding
    score_map: np.ndarray  # (active, q): scores = Z @ score_map
    factors: Factors  # fills the gaps of a sample that is scored; unshrunk, whatever the penalty
    predictive: Deferred[Factors]  # imputes, and judges the fit of new samples
    observations: tuple[Observation, ...]  # of each view
    starts: tuple[int, ...] = (0,)  # where each view's features begin among all p

    def scores(self, dataset: Dataset) -> np.ndarray:
        """Return (n, q) scores. A gap counts as its conditional mean, given all that was seen of the sample."""
        Z = self.scaling.apply(dataset.matrix, dataset.design)
        # The column of ones shows up any NaN or infinity, so that complete data take a single pass.
        with np.errstate(invalid="ignore", over="ignore"):
            scores = Z.times(np.column_stack([self.score_map, np.ones(Z.shape[1])]))
        if np.isfinite(scores).all() and not Z.has_gaps:
            return np.ascontiguousarray(scores[:, :-1])
        return np.asarray(self.factors.completed(self.standardized(dataset)).times(self.score_map))

    def assessed(self, dataset: Dataset) -> tuple[Matrix, SampleFit]:
        """Return the standardised view and how its rows stand. That is one pass, unless it meets a gap."""
        return self._measured(dataset, self.factors.assess, lambda rows: rows.distances)

    def misfits(self, dataset: Dataset) -> tuple[Matrix, np.ndarray]:
        """Return the standardised view and its (n,) misfits under the predictive model, at the same cost."""
        return self._measured(dataset, self.predictive().misfits, lambda misfits: misfits)

    def _measured(
        self, dataset: Dataset, measure: Callable[[Matrix], T], sums: Callable[[T], np.ndarray]
    ) -> tuple[Matrix, T]:
        Z = self.scaling.apply(dataset.matrix, dataset.design)
        with np.errstate(invalid="ignore", over="ignore"):
            if np.isfinite(sums(found := measure(Z))).all():
                return Z, found
        return (Z := self.standardized(dataset)), measure(Z)

    def standardized(self, dataset: Dataset) -> Matrix:
        """Return the active features of `observed`, standardised, in float64."""
        return self.scaling.apply(self.observed(dataset), dataset.design)

    def observed(self, dataset: Dataset) -> Matrix:
        """Return the values with any gaps masked, and with each sample's limit of detection. Infinities are refused."""
        raw = dataset.matrix.adjusted(dtype="float64")
        with np.errstate(invalid="ignore", over="ignore"):
            if is_gapped := np.isnan(squares := raw.compute(products.column_squares())[0]).any():
                (squares,) = raw.masked().compute(products.column_squares())
        if (infinite := np.flatnonzero(np.isinf(squares) & (self.scaling.deviations > 0))).size:
            raise infinite_values(infinite, raw.shape[1], dataset.view.feature_ids)
        return self.limited(dataset).masked() if is_gapped else dataset.matrix

    def limited(self, dataset: Dataset) -> Matrix:
        """Return the values as they are, with each sample's limit of detection. That is free if there is none."""
        if not isinstance(raw := dataset.matrix, Tiled):
            (observation,) = self.observations
            return observation.applied(
                raw, *sample_limits(observation, raw, dataset.design, self.scaling, self.factors)
            )

        def limited(tile: Tile) -> Tile:
            own = Dataset((View(tile.matrix),), dataset.design.take(tile.rows))
            return tile._replace(matrix=self.restricted(np.arange(raw.shape[1])[tile.columns]).limited(own))

        has_curve = [each.curve is not None for each in self.observations]
        return tiled([limited(t) if has_curve[self._view_of(t.columns.start)] else t for t in raw.tiles], raw.shape)

    @property
    def spans(self) -> list[slice]:
        """Each view's features."""
        return list(map(slice, self.starts, (*self.starts[1:], len(self.scaling.deviations))))

    def of_view(self, view: int) -> "Scorer":
        """The scorer for data that hold one view alone."""
        return self.restricted(np.arange(len(self.scaling.deviations))[self.spans[view]])

    def _view_of(self, features: Any) -> Any:
        return np.searchsorted(self.starts, features, side="right") - 1

    def predictors(self, factors: Factors, raw: Matrix, design: Design) -> np.ndarray:
        """Return what predicts the `observed` values `raw`: the (n, r + k) means of `factors`, and the design."""
        return np.hstack([factors.assess(self.scaling.apply(raw, design).cached()).means, design.columns])

    def prediction(self, factors: Factors, predictors: np.ndarray) -> Prediction:
        """Return what some samples' `predictors` imply for all p features, on the input scale."""
        own = self.on_input_scale(factors)
        return Prediction(predictors, np.hstack([own.loadings, self.scaling.coefficients]), own.unique_variances)

    def completed(self, dataset: Dataset) -> Matrix:
        """Return the values on their own scale, with any gaps filled as for scoring."""
        if not (raw := self.observed(dataset)).has_gaps:
            return raw
        return completed(raw, self.prediction(self.factors, self.predictors(self.factors, raw, dataset.design)))

    def imputed(self, dataset: Dataset, judged_by: Dataset | None = None) -> tuple[Matrix, np.ndarray]:
        """Return the values in float64 with each gap at its best guess, and the predictive model's predictors.

        Those come from `judged_by`, if it is given: the same data with their wildest values capped.
        """
        judged, factors = self.observed(judged_by or dataset), self.predictive()
        predictors = self.predictors(factors, judged, dataset.design)
        prediction, scaling = self.prediction(factors, predictors), self.scaling

        def filled(tile: Tile, judged: Tile) -> Tile:
            raw = tile.matrix.dense().adjusted(dtype="float64").masked().limited(judged.matrix.limits)
            curve, own = self.observations[self._view_of(tile.columns.start)].curve, scaling.take(tile.columns)
            floor = None if curve is None else curve.floor(own.coefficients[:, 0], own.deviations**2)
            return tile._replace(matrix=completed(raw, Prediction(*tile.shares(prediction.operands())), floor))

        tiles = list(map(filled, tiles_of(dataset.matrix), tiles_of(judged)))
        return tiled(tiles, judged.shape) if isinstance(judged, Tiled) else tiles[0].matrix, predictors

    def on_input_scale(self, factors: Factors) -> Factors:
        """Return a model of the standardised active features as one of all p, in their own units."""
        expanded, deviations = self.scaling.expanded, self.scaling.deviations
        return Factors(
            expanded(factors.loadings) * deviations[:, None], expanded(factors.unique_variances) * deviations**2
        )

    def restricted(self, present: np.ndarray) -> "Scorer":
        """Return the scorer for data that hold only the features at `present`, in that order, view by view.

        The absent ones count as gaps at random in every sample, without a dense matrix of NaN.
        """
        scaling, is_active = self.scaling, self.scaling.deviations > 0
        seen = (np.cumsum(is_active) - 1)[present][is_active[present]]
        if not seen.size:
            raise InputError("None of the features that the model uses is present.")
        factors = self.factors.take(seen)
        absent_loadings, absent_map = (
            np.delete(rows, seen, axis=0) for rows in (self.factors.loadings, self.score_map)
        )
        views, starts = np.unique(view_of := self._view_of(present), return_index=True)
        return replace(
            self,
            scaling=scaling.take(present),
            score_map=self.score_map[seen] + factors.score_map() @ (absent_loadings.T @ absent_map),
            factors=factors,
            predictive=Deferred(lambda: self.predictive().take(seen)),
            observations=tuple(self.observations[v].take(present[view_of == v] - self.starts[v]) for v in views),
            starts=tuple(starts.tolist()),
        )
