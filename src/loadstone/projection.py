"""Scores and values of new samples, by all that was learned from the training samples and by nothing else."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.dataset.design import Design
from loadstone.dataset.standardization import Scaling
from loadstone.dataset.views import Dataset, View
from loadstone.errors import InputError, counted, examples
from loadstone.fitting.scorer import Scorer
from loadstone.labelled_matrix import LabelledMatrix
from loadstone.matrix import Matrix, as_matrix
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.memory import require_memory
from loadstone.model.orientation import factor_names
from loadstone.numerics.arrays import symmetric_root
from loadstone.numerics.devices import Array, like, namespace
from loadstone.numerics.outliers import upper_fence
from loadstone.preprocessing.feature_keys import FeatureKeys
from loadstone.preprocessing.same_scale import on_same_scale
from loadstone.preprocessing.steps import Preprocessing
from loadstone.reading.profiles import Profiles
from loadstone.reading.read import read
from loadstone.reading.tidying import as_in_training
from loadstone.results import Results

LEAST_OVERLAP = 0.2  # of the features that the model uses
_BYTES_PER_SAMPLE = 80  # beside two copies of its scores
_LEAST_NOISE = 0.1  # of a feature's variance, so that a pair of duplicates does not rule the embedding
_FAR = 100  # standard deviations
_POOR_RATIO, _POOR_DEVIATIONS = 1.5, 3.5  # a poor fit passes both: times the expected misfit, and robust z


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class NewSamples:
    """Any samples, preprocessed as the training samples were. They hold some of the model's p features."""

    dataset: Dataset  # with its features in the order in which they came
    positions: np.ndarray  # where each of those is among the model's
    scorer: Scorer  # for those features
    samples_in: str  # as in `Profiles`

    def capped(self, training: pd.DataFrame) -> Dataset:
        """The dataset with no value far beyond those of the `training` samples, which are `Results.samples`."""
        matrix = _capped(self.dataset, self.scorer.scaling, training["weight"].to_numpy())
        return replace(self.dataset, views=(replace(self.dataset.view, matrix=matrix),))


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Projector:
    """The two stored steps from values as they are read to scores."""

    preprocessing: Preprocessing
    scorer: Scorer

    @property
    def embedding_weights(self) -> np.ndarray:
        """(q,) one over the noise that the features give each score: about the size of its factor, in units of noise.

        Scores times these have equal noise, so distances between samples do not hang on the faintest factors.
        """
        noise = np.maximum(self.scorer.factors.unique_variances, _LEAST_NOISE) @ np.square(self.scorer.score_map)
        return np.divide(1.0, np.sqrt(noise), out=np.zeros_like(noise), where=noise > 0)

    def project(
        self, new_data: Any, training: pd.DataFrame, *, misfit: bool, embedding: bool = False, **reading: Any
    ) -> pd.DataFrame:
        """Do the work of `Analysis.project`. `training` is `Results.samples`, and `reading` goes to `read`."""
        new = self.prepared(new_data, **reading)
        dataset, scorer, ids = new.capped(training), new.scorer, new.dataset.sample_ids
        Z, misfits = scorer.misfits(dataset)
        completed, counts = scorer.factors.completed(Z), Z.row_counts()
        poor = misfits > self._usual_misfit(counts, training["misfit"].to_numpy())
        names = factor_names(scorer.score_map.shape[1])
        scores = pd.DataFrame(completed.times(scorer.score_map), ids, names, copy=False)
        if embedding:
            scores *= self.embedding_weights
        if misfit:
            scores["misfit"], scores["poor_fit"] = misfits, poor

        _warn_of_empty(ids[counts == 0], "scored 0")
        if poor.any():
            worst = ids[poor][np.argsort(-misfits[poor], kind="stable")]
            notes.warn(
                "poor fit",
                f"The model fits {int(poor.sum()):,} of {counted(len(ids), 'sample')} poorly: {examples(worst)}. "
                "A sample of another tissue, batch or platform fits poorly, and its scores may mislead.",
            )
        return scores

    def impute(self, new_data: Any, training: pd.DataFrame, **reading: Any) -> LabelledMatrix:
        """Do the work of `Analysis.impute`. The arguments are as in `project`."""
        new, factors = self.prepared(new_data, **reading), self.scorer.predictive()
        ids = new.dataset.sample_ids
        filled, predictors = new.scorer.imputed(new.dataset, new.capped(training))
        _warn_of_empty(ids[new.dataset.matrix.masked().row_counts() == 0], "filled with the training samples' means")
        coefficients = self.scorer.prediction(factors, predictors).right
        sources = np.full(len(coefficients), -1)
        sources[new.positions] = np.arange(len(new.positions))

        def cells(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            wanted, values = sources[columns], np.empty((len(rows), len(columns)))
            values[:, wanted < 0] = predictors[rows] @ coefficients[columns[wanted < 0]].T
            if (held := np.sort(wanted[wanted >= 0])).size:
                part = filled.take(rows, ROWS).take(held, COLUMNS).to_numpy()
                values[:, wanted >= 0] = part[:, np.searchsorted(held, wanted[wanted >= 0])]
            return values

        features = pd.Index(self.preprocessing.analysed_keys.ids)
        return LabelledMatrix(sample_ids=ids, feature_ids=features, cells=cells, samples_in=new.samples_in)

    def correct(self, new_data: Any, results: Results, removed: list[str], **reading: Any) -> LabelledMatrix:
        """Do the work of `Analysis.correct`, for the factors of these names. `reading` goes to `read`."""
        new, q = self.prepared(new_data, **reading), results.n_factors
        dataset, scorer, order = new.dataset, new.scorer, np.argsort(new.positions)
        scores = scorer.scores(new.capped(results.samples)) * results.factors.index.isin(removed)
        # The scorer has unshrunk loadings of uncorrelated factors, and after those the protected traits' effects.
        turn = np.linalg.pinv(symmetric_root(results.factor_covariance.to_numpy()), hermitian=True)
        left = np.hstack([scores @ turn, dataset.design.columns[:, 1:]])
        right = np.hstack([scorer.on_input_scale(scorer.factors).loadings[:, :q], scorer.scaling.coefficients[:, 1:]])

        def cells(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            held = np.sort(wanted := order[columns])
            part = dataset.matrix.take(rows, ROWS).take(held, COLUMNS).to_numpy()[:, np.searchsorted(held, wanted)]
            return np.asarray(part - left[rows] @ right[wanted].T)

        features = pd.Index(self.preprocessing.analysed_keys.ids[new.positions[order]])
        return LabelledMatrix(
            sample_ids=dataset.sample_ids, feature_ids=features, cells=cells, samples_in=new.samples_in
        )

    def prepared(self, new_data: Any, **reading: Any) -> NewSamples:
        """Read `new_data`, match their features to the model's, and preprocess them as in training."""
        if isinstance(new_data, pd.Series):
            new_data = new_data.to_frame().T
        profiles = read(new_data, known_features=self.preprocessing.keys.ids, **reading)
        sources, present = self._matched(profiles.feature_ids)
        n, q = len(profiles.sample_ids), self.scorer.score_map.shape[1]
        require_memory(n * (_BYTES_PER_SAMPLE + 16 * q), f"Scoring {counted(n, 'sample')}", "Project them in parts.")
        # A matrix cannot reorder its columns without a copy, so the model takes on their order.
        order = present[np.argsort(sources[present])]
        preprocessing, analysed = self.preprocessing.take(order), self.preprocessing.analysed
        raw = as_matrix(profiles.values).take(sources[order], COLUMNS)
        matrix, _ = preprocessing.apply(on_same_scale(preprocessing, raw, profiles.sample_ids))

        fitted = (np.cumsum(analysed) - 1)[order[preprocessing.analysed]]
        is_whole = np.array_equal(fitted, np.arange(analysed.sum()))
        ids = profiles.sample_ids.rename("sample")
        design = Design.of(len(ids), self._covariates(profiles), coding=self.scorer.coding)
        dataset = Dataset((View(matrix, preprocessing.keys.ids[preprocessing.analysed]),), design, ids)
        scorer = self.scorer if is_whole else self.scorer.restricted(fitted)
        return NewSamples(dataset=dataset, positions=fitted, scorer=scorer, samples_in=profiles.samples_in)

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
        names = self.scorer.coding.names()
        traits = profiles.sample_annotations.rename(columns=str)
        if absent := [name for name in names if name not in traits]:
            raise InputError(
                f"The model removes the effects of {examples(names)}, but these samples have no {examples(absent)}. "
                "Give a sheet that has it (--samples, or samples= in Python)."
            )
        known = {each.name: as_in_training(traits[each.name], each.levels) for each in self.scorer.coding.covariates}
        return pd.DataFrame(known) if known else None

    def _usual_misfit(self, counts: np.ndarray, training_misfit: np.ndarray) -> np.ndarray:
        """Return the (n,) misfits up to which new samples with so many observed cells are ordinary."""
        n, (p, q) = int((training_misfit > 0).sum()), self.scorer.factors.loadings.shape
        # The training misfits are relative to unique variances that divide by n, and a new sample's to unbiased ones.
        # Dividing by those, which are only estimates, adds a little.
        dof = max(n - q - self.scorer.scaling.coefficients.shape[1], 3)
        # Fewer features give a noisier mean square.
        extra = np.maximum(2 / np.maximum(counts - q, 1) - 2 / max(p - q, 1), 0.0)
        return (dof + 2) / max(n, 3) * upper_fence(training_misfit, _POOR_RATIO, _POOR_DEVIATIONS, extra)


def _warn_of_empty(ids: pd.Index, outcome: str) -> None:
    if len(ids):
        notes.warn(
            "empty samples", f"No value is observed in {counted(len(ids), 'sample')}, {outcome}: {examples(ids)}."
        )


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
