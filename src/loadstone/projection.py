"""Scores of new samples, by all that was learned from the training samples and by nothing else."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.dataset.design import Design
from loadstone.dataset.standardization import Scaling
from loadstone.dataset.views import Dataset, View
from loadstone.errors import InputError, counted, examples
from loadstone.fitting.scorer import Scorer
from loadstone.matrix import Matrix, as_matrix
from loadstone.matrix.products import COLUMNS
from loadstone.memory import require_memory
from loadstone.model.orientation import factor_names
from loadstone.numerics.devices import Array, like, namespace
from loadstone.numerics.outliers import upper_fence
from loadstone.preprocessing.feature_keys import FeatureKeys
from loadstone.preprocessing.same_scale import on_same_scale
from loadstone.preprocessing.steps import Preprocessing
from loadstone.reading.profiles import Profiles
from loadstone.reading.read import read
from loadstone.reading.tidying import as_in_training
from loadstone.solvers.factors import SampleFit

LEAST_OVERLAP = 0.2  # of the features that the model uses
_BYTES_PER_SAMPLE = 80  # beside two copies of its scores
_FAR = 100  # standard deviations
_POOR_RATIO, _POOR_DEVIATIONS = 1.5, 3.5  # a poor fit passes both: times the expected misfit, and robust z


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Projector:
    """The two stored steps from values as they are read to scores."""

    preprocessing: Preprocessing
    scorer: Scorer

    def project(self, new_data: Any, training: pd.DataFrame, *, misfit: bool, **reading: Any) -> pd.DataFrame:
        """Do the work of `Analysis.project`. `training` is `Results.samples`, and `reading` goes to `read`."""
        if isinstance(new_data, pd.Series):
            new_data = new_data.to_frame().T
        dataset, scorer, has_gaps = self._prepared(
            read(new_data, known_features=self.preprocessing.keys.ids, **reading)
        )
        matrix, ids = _capped(dataset, scorer.scaling, training["weight"].to_numpy()), dataset.sample_ids
        Z = scorer.scaling.apply(matrix, dataset.design)
        rows = scorer.factors.assess(Z := Z.masked() if has_gaps else Z)
        completed = scorer.factors.completed(Z, rows.means)
        misfits, empty, poor = rows.misfit, rows.counts == 0, self._fits_poorly(rows, training["misfit"].to_numpy())
        del rows  # it is as large as the scores
        names = factor_names(scorer.score_map.shape[1])
        scores = pd.DataFrame(completed.times(scorer.score_map), ids, names, copy=False)
        if misfit:
            scores["misfit"], scores["poor_fit"] = misfits, poor

        if empty.any():
            notes.warn(
                "empty samples",
                f"No value is observed in {counted(int(empty.sum()), 'sample')}, scored 0: {examples(ids[empty])}.",
            )
        if poor.any():
            worst = ids[poor][np.argsort(-misfits[poor], kind="stable")]
            notes.warn(
                "poor fit",
                f"The model fits {int(poor.sum()):,} of {counted(len(ids), 'sample')} poorly: {examples(worst)}. "
                "A sample of another tissue, batch or platform fits poorly, and its scores may mislead.",
            )
        return scores

    def _prepared(self, profiles: Profiles) -> tuple[Dataset, Scorer, bool]:
        """Return the preprocessed data, the scorer for their features, and if they have gaps."""
        sources, present = self._matched(profiles.feature_ids)
        n, q = len(profiles.sample_ids), self.scorer.score_map.shape[1]
        require_memory(n * (_BYTES_PER_SAMPLE + 16 * q), f"Scoring {counted(n, 'sample')}", "Project them in parts.")
        # A matrix cannot reorder its columns without a copy, so the model takes on their order.
        order = present[np.argsort(sources[present])]
        preprocessing, analysed = self.preprocessing.take(order), self.preprocessing.analysed
        raw = as_matrix(profiles.values).take(sources[order], COLUMNS)
        raw, has_gaps = on_same_scale(preprocessing, raw, profiles.sample_ids)
        matrix, _ = preprocessing.apply(raw, has_gaps)

        fitted = (np.cumsum(analysed) - 1)[order[preprocessing.analysed]]
        is_whole = np.array_equal(fitted, np.arange(analysed.sum()))
        ids = profiles.sample_ids.rename("sample")
        design = Design.of(len(ids), self._covariates(profiles), coding=self.scorer.coding)
        dataset = Dataset((View(matrix, preprocessing.keys.ids[preprocessing.analysed]),), design, ids)
        return dataset, self.scorer if is_whole else self.scorer.restricted(fitted), has_gaps

    def _matched(self, ids: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Return where each stored feature is among `ids` (−1 if nowhere), and the positions of those that are."""
        stored = self.preprocessing
        sources = stored.keys.positions_in(FeatureKeys.of(ids))
        used = np.flatnonzero(stored.analysed)[self.scorer.scaling.active]
        absent = stored.keys.ids[used[sources[used] < 0]]
        if (shared := len(used) - len(absent)) < LEAST_OVERLAP * len(used):
            others = np.delete(np.asarray(ids), sources[sources >= 0])
            raise InputError(
                f"The data hold only {shared:,} of the model's {counted(len(used), 'feature')}, and it needs "
                f"{LEAST_OVERLAP:.0%} of them. The model has ids like {examples(absent[:3])}, and the data have "
                f"{examples(others[:3] if len(others) else ids[:3])}. Use the same kind of id, check which way round "
                "the table is, or fit again on the features that both have."
            )
        if len(absent):
            notes.warn(
                "absent features",
                f"The data lack {len(absent):,} of the model's {counted(len(used), 'feature')}, "
                f"treated as missing: {examples(absent)}.",
            )
        present = np.flatnonzero(sources >= 0)
        if (repeated := stored.keys.copies[present] > 1).any() and (np.diff(sources[present]) < 0).any():
            notes.warn(
                "repeated features",
                "The features are in another order than in training. Those that share an id "
                f"({examples(np.unique(stored.keys.ids[present[repeated]]))}) are matched first to first, and so on.",
            )
        return sources, present

    def _covariates(self, profiles: Profiles) -> pd.DataFrame | None:
        names = [covariate.name for covariate in self.scorer.coding.covariates]
        traits = profiles.sample_annotations.rename(columns=str)
        if absent := [name for name in names if name not in traits]:
            raise InputError(
                f"The model removes the effects of {examples(names)}, but these samples have no {examples(absent)}. "
                "Give a sheet that has it (--samples, or samples= in Python)."
            )
        known = {each.name: as_in_training(traits[each.name], each.levels) for each in self.scorer.coding.covariates}
        return pd.DataFrame(known) if known else None

    def _fits_poorly(self, rows: SampleFit, training_misfit: np.ndarray) -> np.ndarray:
        """Return the (n,) samples whose misfit is beyond what an ordinary new sample has."""
        n, (p, q) = int((training_misfit > 0).sum()), self.scorer.factors.loadings.shape
        # The training misfits allow for leverage already. A new sample also meets the error in each feature's
        # coefficients, and in the unique variance that its residual is divided by.
        dof = max(n - q - self.scorer.scaling.coefficients.shape[1], 3)
        # Fewer features give a noisier mean square.
        extra = np.maximum(2 / np.maximum(rows.counts - q, 1) - 2 / max(p - q, 1), 0.0)
        return rows.misfit > max(n, 1) / (dof - 2) * upper_fence(training_misfit, _POOR_RATIO, _POOR_DEVIATIONS, extra)


def _capped(dataset: Dataset, scaling: Scaling, training_weights: np.ndarray) -> Matrix:
    """Cap the values that lie far beyond where any training value can have been.

    A gene that only had traces in training has a standard deviation of next to nothing. One ordinary value of
    it in a new sample would otherwise decide all of that sample's scores.
    """
    reach = max(_FAR, 2 * np.sqrt(len(training_weights) / training_weights.min()))
    sizes, ones = np.abs(scaling.coefficients), np.ones(dataset.matrix.shape[0])
    limits = np.where(scaling.deviations > 0, sizes[:, 0] + reach * (scaling.deviations + sizes[:, 1:].sum(axis=1)), 1)
    relative = dataset.matrix.adjusted(columns=1 / limits, dtype="float64")
    counts = relative.mapped(_is_beyond, ones).t_times(ones[:, None])[:, 0] * (scaling.deviations > 0)
    if not counts.any():
        return dataset.matrix
    notes.warn(
        "capped values",
        f"Capped {counted(int(counts.sum()), 'value')} over {reach:,.0f} standard deviations from the training "
        f"samples' mean, in {examples(dataset.features(np.flatnonzero(counts)))}.",
    )
    return relative.mapped(_within, ones).adjusted(columns=limits)


def _is_beyond(values: Array, limits: Array) -> Array:
    return like(abs(values) > limits, values)


def _within(values: Array, limits: Array) -> Array:
    xp = namespace(values)
    return xp.maximum(xp.minimum(values, limits), -limits)
