"""Measurements of one set of samples, with whatever is known of the samples and the features."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from loadstone import notes
from loadstone.dataset.design import Design
from loadstone.dataset.standardization import Standardized, standardize
from loadstone.errors import InputError, counted, examples
from loadstone.matrix import Matrix


@dataclass(frozen=True, slots=True, eq=False)
class View:
    """One assay's (n, p) values as they are fitted, with NaN for gaps. A bare matrix has no labels."""

    matrix: Matrix
    feature_ids: Any = None  # a pandas Index
    feature_names: Any = None  # an array, for people to read
    annotations: Any = None  # a DataFrame of the user's own columns
    quality: Mapping[str, np.ndarray] = field(default_factory=dict)  # (n,) measures that preprocessing took
    summaries: tuple[str, ...] = ()  # which of a sample's "mean_level" and "spread" are such measures too


@dataclass(frozen=True, slots=True, eq=False)
class Dataset:
    """What every fit and check takes: views of n samples, and their design."""

    views: tuple[View]
    design: Design
    sample_ids: Any = None  # a pandas Index
    traits: Any = None  # a DataFrame of the user's own columns

    @property
    def view(self) -> View:
        """All the features together."""
        return self.views[0]

    @property
    def matrix(self) -> Matrix:
        return self.view.matrix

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
