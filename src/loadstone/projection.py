"""Scores and values of new samples, by all that was learned from the training samples and by nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.checks.belonging import are_measured, belongs
from loadstone.dataset.design import Design
from loadstone.dataset.standardization import Scaling
from loadstone.dataset.views import Dataset, View
from loadstone.errors import InputError, counted, examples, listed
from loadstone.fitting.bridges import Bridges
from loadstone.fitting.scorer import Scorer
from loadstone.labelled_matrix import LabelledMatrix, cells_of
from loadstone.matrix import Matrix, as_matrix
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.matrix.tiles import Tile, tiles_of
from loadstone.memory import require_memory
from loadstone.model.orientation import factor_names
from loadstone.numerics.arrays import symmetric_root
from loadstone.numerics.devices import Array, like, namespace
from loadstone.numerics.frames import are_views
from loadstone.poor_fit import (
    Cells,
    batch_allowance,
    empty_droplets,
    shared_departures,
    strangers_among,
    usual_misfit,
    warn_of_poor,
)
from loadstone.preprocessing.counterparts import LEAST_OVERLAP, counterparts
from loadstone.preprocessing.droplets import called_cells
from loadstone.preprocessing.feature_keys import FeatureKeys
from loadstone.preprocessing.recognition import FEWEST_FEATURES
from loadstone.preprocessing.same_scale import on_same_scale
from loadstone.preprocessing.steps import LOGGED, Preprocessing
from loadstone.reading.feature_names import display_names
from loadstone.reading.profiles import Profiles
from loadstone.reading.tidying import as_in_training
from loadstone.reading.views import read_views
from loadstone.results import Results

_BYTES_PER_SAMPLE = 80  # beside two copies of its scores
_LEAST_NOISE = 0.1  # of a feature's variance, so that a pair of duplicates does not rule the embedding
_FEWEST_CELLS = 50  # in a reference
_NAMED_PATTERNS = 3  # of views, in one warning
_FAR = 100  # standard deviations


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class NewSamples:
    """Any samples, preprocessed as the training samples were. They hold some of the model's p features."""

    dataset: Dataset  # with its features in the order in which they came
    positions: np.ndarray  # where each of those is among the model's
    scorer: Scorer  # for those features
    samples_in: dict[str, str]  # as in `Profiles`, for each of the model's views that was given
    cells: list[Cells]  # the views that hold single cells

    def layout(self, view: str) -> str:
        """Where a view's table had its samples, or else where the first table had them."""
        return self.samples_in.get(view) or next(iter(self.samples_in.values()))

    def capped(self, training: pd.DataFrame) -> Dataset:
        """The dataset with no value far beyond those of the `training` samples, which are `Results.samples`."""
        matrix = _capped(self.dataset, self.scorer.scaling, training["weight"].to_numpy())
        return replace(self.dataset, views=(replace(self.dataset.view, matrix=matrix),))


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Projector:
    """The two stored steps from values as they are read to scores."""

    views: Mapping[str, Preprocessing]  # by name, in the order of the features
    scorer: Scorer
    bridges: Bridges | None = None  # between several views

    @property
    def fitted_keys(self) -> dict[str, FeatureKeys]:
        """Those of each view's fitted features."""
        return {name: steps.analysed_keys for name, steps in self.views.items()}

    def span(self, view: str) -> slice:
        """Where a view's fitted features are among all."""
        return self.scorer.spans[list(self.views).index(view)]

    @property
    def embedding_weights(self) -> np.ndarray:
        """(q,) one over the noise that the features give each score: about the size of its factor, in units of noise.

        Scores times these have equal noise, so distances between samples do not hang on the faintest factors.
        """
        noise = np.maximum(self.scorer.factors.unique_variances, _LEAST_NOISE) @ np.square(self.scorer.score_map)
        return np.divide(1.0, np.sqrt(noise), out=np.zeros_like(noise), where=noise > 0)

    @property
    def embedding_noise(self) -> np.ndarray:
        """(q, q) the correlations of the noise that the features give the scores."""
        noise = np.maximum(self.scorer.factors.unique_variances, _LEAST_NOISE)
        parts = self.scorer.score_map * np.sqrt(noise)[:, None]
        return np.asarray(parts.T @ parts * np.outer(weights := self.embedding_weights, weights))

    def project(
        self,
        new_data: Any,
        training: pd.DataFrame,
        views: pd.DataFrame | None,
        *,
        misfit: bool,
        embedding: bool = False,
        **reading: Any,
    ) -> pd.DataFrame:
        """Do the work of `Analysis.project`. `training` is `Results.samples`, and `reading` goes to `read`."""
        new = self.prepared(new_data, **reading)
        dataset, scorer, ids = new.capped(training), new.scorer, new.dataset.sample_ids
        Z, misfits = scorer.misfits(dataset)
        completed, counts = scorer.factors.completed(Z), Z.row_counts()
        scores, weights = completed.times(scorer.score_map), self.embedding_weights
        table = pd.DataFrame(scores * weights if embedding else scores, ids, factor_names(len(weights)), copy=False)
        warn_of_empty(ids[counts == 0], "scored 0")
        if views is not None and len(views) > 1:
            _warn_of_unmeasured(new.dataset, views)

        usual = training["misfit"].to_numpy()
        views_of_cells = new.cells if len(usual) >= _FEWEST_CELLS else []
        is_empty = empty_droplets(views_of_cells, ids)
        allowance = batch_allowance(misfits[~is_empty], usual) if views_of_cells else 1.0
        poor = misfits > allowance * usual_misfit(scorer, counts, usual)
        is_stranger, shared = np.zeros(len(ids), dtype=bool), ""
        if misfit and views_of_cells:
            predictors = np.hstack([completed.times(scorer.factors.score_map()), dataset.design.columns])
            expected = scorer.prediction(scorer.factors, predictors)
            for cells in views_of_cells:
                is_stranger[strangers_among(cells, expected, scores * weights, ids)] = True
        elif misfit:
            shared = shared_departures(
                completed, scorer.factors, poor, dataset.view.feature_names[scorer.scaling.active]
            )
        warn_of_poor(ids, misfits, poor & ~is_stranger & ~is_empty, shared)
        if misfit:
            table["misfit"], table["poor_fit"] = misfits, poor | is_stranger | is_empty
        return table

    def correct(self, new_data: Any, results: Results, removed: list[str], **reading: Any) -> dict[str, LabelledMatrix]:
        """Do the work of `Analysis.correct`, for the factors of these names. `reading` goes to `read_views`."""
        new, q = self.prepared(new_data, **reading), results.n_factors
        dataset, scorer = new.dataset, new.scorer
        scores = scorer.scores(new.capped(results.samples)) * results.factors.index.isin(removed)
        # The scorer has unshrunk loadings of uncorrelated factors, and after those the protected traits' effects.
        turn = np.linalg.pinv(symmetric_root(results.factor_covariance.to_numpy()), hermitian=True)
        left = np.hstack([scores @ turn, dataset.design.columns[:, 1:]])
        right = np.hstack([scorer.on_input_scale(scorer.factors).loadings[:, :q], scorer.scaling.coefficients[:, 1:]])

        def corrected(name: str, tile: Tile) -> LabelledMatrix:
            rows, order = np.argsort(tile.rows), np.argsort(positions := new.positions[tile.columns])

            def cells(i: np.ndarray, j: np.ndarray) -> np.ndarray:
                values = cells_of(tile.matrix, rows[i], order[j])
                return np.asarray(values - left[tile.rows[rows[i]]] @ right[tile.columns][order[j]].T)

            features = pd.Index(self.fitted_keys[name].ids[positions[order] - self.span(name).start])
            ids = dataset.sample_ids[tile.rows[rows]]
            return LabelledMatrix(sample_ids=ids, feature_ids=features, cells=cells, samples_in=new.layout(name))

        tiles = zip(new.samples_in, tiles_of(dataset.matrix), strict=True)
        return {name: corrected(name, tile) for name, tile in tiles}

    def prepared(self, new_data: Any, **reading: Any) -> NewSamples:
        """Read `new_data`, match their views and features to the model's, and preprocess them as in training."""
        new_data = (
            {name: _as_table(each) for name, each in new_data.items()} if are_views(new_data) else _as_table(new_data)
        )
        is_joint, known = len(self.views) > 1, np.concatenate([steps.keys.ids for steps in self.views.values()])
        study = read_views(new_data, known_features=known, splits=is_joint, **reading)
        keys = {name: FeatureKeys.of(profiles.feature_ids) for name, profiles in study.views.items()}
        tables = counterparts(keys, {view: steps.keys for view, steps in self.views.items()})
        if unused := [name for name in keys if name not in tables.values()]:
            notes.warn("unused views", f"Left out {listed(unused)}, for which the model has no view.")
        given = {view: study.views[name] for view, name in tables.items()}
        traits = study.samples[np.any([study.samples.index.isin(each.sample_ids) for each in given.values()], axis=0)]
        ids, q = traits.index.rename("sample"), self.scorer.score_map.shape[1]
        needed = len(ids) * (_BYTES_PER_SAMPLE + 16 * q)
        require_memory(needed, f"Scoring {counted(len(ids), 'sample')}", "Project them in parts.")

        views, cells, positions = [], [], list[np.ndarray]()
        for name, profiles in given.items():
            span, rows = self.span(name), ids.get_indexer(profiles.sample_ids) if is_joint else np.arange(len(ids))
            with notes.about(name * is_joint):
                view, fitted, own = _as_fitted(
                    profiles, keys[tables[name]], self.views[name], self.scorer.scaling.take(span)
                )
            if own:
                columns = np.where(own.columns < 0, -1, own.columns + sum(map(len, positions)))
                cells.append(replace(own, rows=rows[own.rows], empty=rows[own.empty], columns=columns))
            views.append(replace(view, name=name, rows=rows) if is_joint else view)
            positions.append(span.start + fitted)
        fitted = np.concatenate(positions)
        is_whole = np.array_equal(fitted, np.arange(len(self.scorer.scaling.deviations)))
        design = Design.of(len(ids), self._covariates(traits), coding=self.scorer.coding)
        return NewSamples(
            dataset=Dataset(tuple(views), design, ids),
            positions=fitted,
            scorer=self.scorer if is_whole else self.scorer.restricted(fitted),
            samples_in={name: profiles.samples_in for name, profiles in given.items()},
            cells=cells,
        )

    def _covariates(self, traits: pd.DataFrame) -> pd.DataFrame | None:
        names = self.scorer.coding.names()
        traits = traits.rename(columns=str)
        if absent := [name for name in names if name not in traits]:
            raise InputError(
                f"The model removes the effects of {examples(names)}, but these samples have no {examples(absent)}. "
                "Give a sheet that has it (--samples, or samples= in Python)."
            )
        known = {each.name: as_in_training(traits[each.name], each.levels) for each in self.scorer.coding.covariates}
        return pd.DataFrame(known) if known else None


def _warn_of_unmeasured(dataset: Dataset, views: pd.DataFrame) -> None:
    """Say which factors have no view in which samples, since a score of 0 looks like an average sample."""
    held = pd.DataFrame(dataset.held(), columns=[view.name for view in dataset.views])
    held = held.reindex(columns=views.index, fill_value=False)
    belonging, parts = belongs(views), []
    for pattern, size in held.value_counts().items():
        if len(lost := np.flatnonzero(~are_measured(np.array([pattern]), belonging)[0])):
            factors = listed([f"F{k + 1}" for k in lost], len(lost))
            parts.append(f"{factors} in {counted(size, 'sample')} with only {listed(list(views.index[list(pattern)]))}")
    if parts:
        text = "A sample that has none of a factor's views scores near 0 on it, which is no measurement"
        notes.warn(
            "unmeasured factors",
            f"{text}: {'; '.join(parts[:_NAMED_PATTERNS])}{'; and more' * (len(parts) > _NAMED_PATTERNS)}.",
        )


def _as_table(data: Any) -> Any:
    return data.to_frame().T if isinstance(data, pd.Series) else data


def _as_fitted(
    profiles: Profiles, keys: FeatureKeys, stored: Preprocessing, scaling: Scaling
) -> tuple[View, np.ndarray, Cells | None]:
    """Preprocess one view. Also return where each of its features is among those that were fitted, and its `Cells`."""
    sources, present = _matched(keys, stored, scaling)
    # A matrix cannot reorder its columns without a copy, so the model takes on their order.
    order = present[np.argsort(sources[present])]
    preprocessing, whole = stored.take(order), as_matrix(profiles.values)
    raw, found = on_same_scale(preprocessing, whole.take(sources[order], COLUMNS), profiles.sample_ids)
    matrix, depths = preprocessing.apply(raw)
    fitted, used = (
        (np.cumsum(stored.analysed) - 1)[order[preprocessing.analysed]],
        sources[order[preprocessing.analysed]],
    )
    names = display_names(profiles.feature_annotations.set_axis(profiles.feature_ids))
    view = View(matrix, preprocessing.keys.ids[preprocessing.analysed], names[used])
    if found.n_gaps or not _holds_cells(stored, scaling):
        return view, fitted, None
    genes = np.union1d(used, np.flatnonzero(pd.Index(keys.ids).isin(() if stored.silent is None else stored.silent)))
    values, columns = whole.take(genes, COLUMNS), np.where(np.isin(genes, used), np.searchsorted(used, genes), -1)
    values = values if stored.transform == "none" else preprocessing.logged(values, depths)
    is_cell = called_cells(raw, found, profiles.sample_ids)[0]
    rows, empty = np.flatnonzero(is_cell), np.flatnonzero(~is_cell)
    return (
        view,
        fitted,
        Cells(values=values.take(rows, ROWS), names=names[genes], columns=columns, rows=rows, empty=empty),
    )


def _holds_cells(stored: Preprocessing, scaling: Scaling) -> bool:
    """Tell whether the model is one of logged values of which most are zero, as those of single cells are."""
    is_logged = stored.transform in LOGGED or (stored.transform == "none" and stored.whole < 1)
    means, deviations = scaling.of_active(scaling.coefficients[:, 0]), scaling.of_active(scaling.deviations)
    # For a feature that is either zero or at one level, the mean is below the deviation if most values are zero.
    return (
        is_logged and not stored.had_negatives and len(means) >= FEWEST_FEATURES and np.median(means / deviations) < 1
    )


def _matched(keys: FeatureKeys, stored: Preprocessing, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    """Return where each stored feature is among `keys` (−1 if nowhere), and the positions of those that are."""
    sources = stored.keys.positions_in(keys)
    used = np.flatnonzero(stored.analysed)[scaling.active]
    absent = stored.keys.ids[used[sources[used] < 0]]
    if (shared := len(used) - len(absent)) < LEAST_OVERLAP * len(used):
        others = np.delete(keys.ids, sources[sources >= 0])
        raise InputError(
            f"The data hold only {shared:,} of the model's {counted(len(used), 'feature')}, and it needs "
            f"{LEAST_OVERLAP:.0%} of them. The model has ids like {examples(absent[:3])}, and the data have "
            f"{examples(others[:3] if len(others) else keys.ids[:3])}. Use the same kind of id, check which way round "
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


def warn_of_empty(ids: pd.Index, outcome: str) -> None:
    """Name any samples that have no value, and say what became of them."""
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
