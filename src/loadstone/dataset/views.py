"""Measurements of one set of samples, with whatever is known of the samples and the features."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from loadstone import notes
from loadstone.dataset.design import Design
from loadstone.dataset.standardization import Scaling, Standardized, standardize
from loadstone.errors import InputError, counted, examples
from loadstone.matrix import Matrix
from loadstone.matrix.tiles import Tile, tiled
from loadstone.matrix.view import strips_of

_SELDOM = 0.2  # of the samples detect the median feature, in single cells


@dataclass(frozen=True, slots=True, eq=False)
class View:
    """One assay's values as they are fitted: its samples by its features, with NaN for gaps.

    A bare matrix has no labels. A view that stands alone has no name, and holds all the samples in their order.
    """

    matrix: Matrix
    feature_ids: Any = None  # a pandas Index
    feature_names: Any = None  # an array, for people to read
    annotations: Any = None  # a DataFrame of the user's own columns
    quality: Mapping[str, np.ndarray] = field(default_factory=dict)  # of each sample, that preprocessing took
    summaries: tuple[str, ...] = ()  # which of a sample's "mean_level" and "spread" are such measures too
    name: str = ""
    rows: np.ndarray | None = None  # where its samples are among the dataset's
    is_binary: bool = False  # whether every value is 0 or 1


@dataclass(frozen=True, eq=False)
class Dataset:
    """What every fit and check takes: views of n samples, and their design."""

    views: tuple[View, ...]
    design: Design
    sample_ids: Any = None  # a pandas Index
    traits: Any = None  # a DataFrame of the user's own columns
    controls: np.ndarray | None = None  # (p,) marks the features that no protected trait affects, if those are known

    @cached_property
    def view(self) -> View:
        """All the p features together. Those of a named view are called ``view:id``."""
        first, n = self.views[0], len(self.design.columns)
        return first if first.rows is None else _side_by_side(self.views, n)

    @property
    def matrix(self) -> Matrix:
        """(n, p), in which the features of a view are gaps for the samples that it lacks."""
        return self.view.matrix

    def held(self) -> np.ndarray:
        """Return the (n, views) mask of the samples that each view has."""
        held = np.zeros((len(self.design.columns), len(self.views)), dtype=bool)
        for v, view in enumerate(self.views):
            held[slice(None) if view.rows is None else view.rows, v] = True
        return held

    def apart(self) -> Iterator["Dataset"]:
        """Yield each view as a study of its own samples, which keep their rows of the design."""
        for view in self.views:
            if (rows := view.rows) is None:
                yield self
                continue
            ids, traits = (None if each is None else each.take(rows) for each in (self.sample_ids, self.traits))
            yield Dataset((replace(view, rows=None),), self.design.take(rows), ids, traits)

    def in_turn(self, priority: np.ndarray) -> np.ndarray:
        """Return (p,) priorities under which the views take turns, so that a choice of features keeps a small view."""
        if len(self.views) == 1:
            return priority
        spans = strips_of([view.matrix.shape[1] for view in self.views])
        return -np.concatenate([np.argsort(np.argsort(-priority[span], kind="stable")) for span in spans])

    def samples(self, index: Iterable[Any]) -> list[str]:
        """Name the samples at these positions."""
        return [f"row {i}" if self.sample_ids is None else str(self.sample_ids[i]) for i in index]

    def features(self, index: Iterable[Any]) -> list[str]:
        """Name the features at these positions, for people to read."""
        names = self.view.feature_ids if self.view.feature_names is None else self.view.feature_names
        return [f"column {j}" if names is None else str(names[j]) for j in index]

    def standardized(self, dtype: str = "float32") -> Standardized:
        """Remove the design's effects and learn the features' scales. Warn of samples that are all gaps."""
        if self.matrix.shape[0] < 2:
            raise InputError("The data hold 1 sample, which has no covariance. Samples must be the rows.")
        scaled = standardize(self.matrix, self.design, None, dtype, self.view.feature_ids)
        if empty := self.samples(np.flatnonzero(scaled.Z.row_counts() == 0)):
            where = f"{counted(len(empty), 'sample')} ({examples(empty)})"
            notes.warn("empty samples", f"No value is observed in {where}, so the scores there are 0.", samples=empty)
        return scaled

    def is_seldom_detected(self, scaling: Scaling) -> bool:
        """Tell whether most of the fitted features are zero in most samples, as those of single cells are."""
        means, deviations = (scaling.of_active(each) for each in (scaling.coefficients[:, 0], scaling.deviations))
        # For a feature that is either zero or at one level, this is the share of the samples that detect it.
        shares = means**2 / (means**2 + deviations**2)
        return any("share_detected" in view.quality for view in self.views) and bool(np.median(shares) < _SELDOM)

    def warn_of_constants(self, deviations: np.ndarray) -> None:
        """Name the features that do not vary."""
        if constant := self.features(np.flatnonzero(deviations == 0)):
            text = (
                f"Left out of the fit as constant or too rarely observed: {counted(len(constant), 'feature')} "
                f"({examples(constant)}). Each keeps its row, with zero loadings."
            )
            notes.warn("constant features", text, features=constant)
            if self.view.feature_ids is not None:
                notes.set_aside("constant, or too rarely observed", features=self.view.feature_ids[deviations == 0])


def qualified(view: str, labels: Any) -> np.ndarray:
    """Return the ids or names of a view's features as they are known among other views'."""
    return np.array([f"{view}:{label}" for label in labels], dtype=object)


def _side_by_side(views: tuple[View, ...], n: int) -> View:
    import pandas as pd

    spans = strips_of([view.matrix.shape[1] for view in views])
    tiles = [Tile(view.matrix, np.asarray(view.rows), span) for view, span in zip(views, spans, strict=True)]
    matrix = tiled(tiles, (n, spans[-1].stop))
    ids = pd.Index(np.concatenate([qualified(view.name, view.feature_ids) for view in views]), name="feature")
    if views[0].feature_names is None:
        return View(matrix, ids)
    names = np.concatenate([qualified(view.name, view.feature_names) for view in views])
    if views[0].annotations is None:
        return View(matrix, ids, names)
    # As text wherever the views' sheets disagree on a column's type.
    annotations = pd.concat([view.annotations.reset_index(drop=True) for view in views]).infer_objects()
    mixed = [name for name, column in annotations.items() if "mixed" in pd.api.types.infer_dtype(column)]
    return View(matrix, ids, names, annotations.astype(dict.fromkeys(mixed, "string")).set_axis(ids))
