"""The preprocessed values of any samples with all that they lack filled in: gaps, features and whole views."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.dataset.views import Dataset, View
from loadstone.errors import counted, listed
from loadstone.labelled_matrix import LabelledMatrix, cells_of
from loadstone.matrix import Matrix
from loadstone.matrix.tiles import tiles_of
from loadstone.projection import NewSamples, Projector, warn_of_empty

_LEAST_CHANCE = 0.1  # of a 1, or of a 0, as a share of how common that value is in the feature
_HARDLY_BETTER = 0.95  # of the mean's squared error


def imputed(projector: Projector, new: NewSamples, training: pd.DataFrame) -> dict[str, LabelledMatrix]:
    """Return every sample in each of the model's views. `training` is `Results.samples`."""
    scorer, ids, capped = projector.scorer, new.dataset.sample_ids, new.capped(training)
    filled, predictors = new.scorer.imputed(new.dataset, capped)
    warn_of_empty(ids[new.dataset.matrix.masked().row_counts() == 0], "filled with the training samples' means")
    coefficients = scorer.prediction(scorer.predictive(), predictors).right
    sources = np.full(len(coefficients), -1)
    sources[new.positions] = np.arange(len(new.positions))
    known, matrices = _coordinates(projector, new, capped), {}
    for v, ((name, steps), span) in enumerate(zip(projector.views.items(), scorer.spans, strict=True)):
        cells = _Cells(filled, sources[span], _Guess(predictors, coefficients[span]))
        if (is_absent := np.isnan(known[v][:, 0]) if v in known else np.full(len(ids), bool(known))).any():
            cells = replace(cells, is_absent=is_absent, across=_across(projector, new, v, known, is_absent))
        if steps.is_binary:
            cells = replace(cells, shares=scorer.scaling.coefficients[span, 0].clip(0, 1))
        features = pd.Index(steps.analysed_keys.ids)
        matrices[name] = LabelledMatrix(sample_ids=ids, feature_ids=features, cells=cells, samples_in=new.layout(name))
    return matrices


@dataclass(frozen=True, slots=True, eq=False)
class _Guess:
    """The (n, p) values ``left @ right.T``."""

    left: np.ndarray
    right: np.ndarray

    def __call__(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.asarray(self.left[rows] @ self.right[columns].T)


@dataclass(frozen=True, slots=True, eq=False)
class _Cells:
    """`LabelledMatrix.cells` of one view."""

    filled: Matrix  # the values that were given, of all the views
    sources: np.ndarray  # (p,) each feature's column of that, or −1
    within: _Guess  # for the features that were not given
    is_absent: np.ndarray | None = None  # (n,) the samples that lack the view
    across: _Guess | None = None  # for those
    shares: np.ndarray | None = None  # (p,) of ones in training, if the values are 0 and 1

    def __call__(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        wanted, values = self.sources[columns], np.empty((len(rows), len(columns)))
        values[:, wanted < 0] = self.within(rows, columns[wanted < 0])
        if (wanted >= 0).any():
            values[:, wanted >= 0] = cells_of(self.filled, rows, wanted[wanted >= 0])
        if self.across and self.is_absent is not None:
            values[self.is_absent[rows]] = self.across(rows[self.is_absent[rows]], columns)
        if self.shares is None:
            return values
        chances = values.clip(_LEAST_CHANCE * self.shares[columns], 1 - _LEAST_CHANCE * (1 - self.shares[columns]))
        return np.where((values == 0) | (values == 1), values, chances)


def _coordinates(projector: Projector, new: NewSamples, capped: Dataset) -> dict[int, np.ndarray]:
    """Return the samples' (n, r) coordinates in each view that was given, with NaN for those that lack it."""
    if projector.bridges is None:
        return {}
    known, names = {}, list(projector.views)
    for name, tile in zip(new.samples_in, tiles_of(capped.matrix), strict=True):
        axes, start = projector.bridges.axes[v := names.index(name)], projector.scorer.starts[names.index(name)]
        scorer = replace(projector.scorer.of_view(v), score_map=axes).restricted(new.positions[tile.columns] - start)
        known[v] = np.full((capped.matrix.shape[0], axes.shape[1]), np.nan)
        known[v][tile.rows] = scorer.scores(Dataset((View(tile.matrix),), capped.design.take(tile.rows)))
        if tile.matrix.density is None:
            known[v][tile.rows[tile.matrix.masked().row_counts() == 0]] = np.nan
    return known


def _across(
    projector: Projector, new: NewSamples, target: int, known: dict[int, np.ndarray], is_absent: np.ndarray
) -> _Guess:
    """Predict a view in the samples that lack it, and tell how well that works."""
    assert projector.bridges
    bridges, names, scaling = projector.bridges, list(projector.views), projector.scorer.of_view(target).scaling
    others = {v: each[is_absent] for v, each in known.items() if v != target}
    coordinates = np.zeros((len(is_absent), bridges.axes[target].shape[1]))
    for sources, rows, predicted, error in bridges.predictions(target, others):
        coordinates[np.flatnonzero(is_absent)[rows]] = predicted
        text = (
            f"Predicted {names[target]} in {counted(len(predicted), 'sample')} from "
            f"{listed([names[v] for v in sources])}. In held-out training samples, that has {error:.0%} of the squared "
            "error of using each feature's mean, with all features on one scale."
        )
        if error > _HARDLY_BETTER:
            notes.warn("predicted view", f"{text} So the values say next to nothing about these samples.")
        else:
            notes.remark("predicted view", text)
    axes = scaling.expanded(bridges.axes[target]) * scaling.deviations[:, None]
    return _Guess(np.hstack([coordinates, new.dataset.design.columns]), np.hstack([axes, scaling.coefficients]))
