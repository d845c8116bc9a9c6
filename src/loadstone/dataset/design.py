"""What is known of the samples before a fit: the effects to remove, and which samples belong together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loadstone.dataset.covariates import Coding

_SMALL_LEVELS = 4  # samples in a covariate's level, on average, up to which the level is a group


@dataclass(frozen=True, slots=True, eq=False)
class Design:
    """The known structure of n samples. All halves and folds come from `splits`."""

    columns: np.ndarray  # (n, k): ones, and then the covariates
    coding: Coding  # makes the columns of other samples
    groups: np.ndarray | None = None  # (n,) numbers; samples that share one, such as a patient's pair, are never parted

    @classmethod
    def of(cls, n: int, covariates: Any = None, sample_ids: Any = None, coding: Coding | None = None) -> "Design":
        """Code a table of covariates, by the `coding` of a fit's training samples or else afresh."""
        coding = coding or Coding.learn(covariates, n, sample_ids)
        columns, start = coding.columns(covariates, n, sample_ids), 1
        for covariate in coding.covariates:
            own, start = columns[:, start : start + len(covariate.centre)], start + len(covariate.centre)
            if len(covariate.levels) * _SMALL_LEVELS >= n and len(covariate.levels) > _SMALL_LEVELS:
                return cls(columns, coding, np.unique(own, axis=0, return_inverse=True)[1].ravel())
        return cls(columns, coding)

    @property
    def dof(self) -> int:
        """The number of independent samples that are left once the columns are removed."""
        return self.columns.shape[0] - self.columns.shape[1]

    def take(self, rows: np.ndarray) -> "Design":
        """The design of some samples, with the same columns."""
        return replace(self, columns=self.columns[rows], groups=None if self.groups is None else self.groups[rows])

    def of_full_rank(self) -> "Design":
        """The design of a study of these samples alone, which may lack some levels. It can code no others."""
        effects = self.columns[:, 1:]
        basis, sizes, _ = np.linalg.svd(effects - effects.mean(axis=0), full_matrices=False)
        columns = np.column_stack([self.columns[:, 0], basis[:, sizes > 1e-8] * np.sqrt(len(effects))])
        return replace(self, columns=columns, coding=Coding())

    def splits(self, parts: int, count: int, seed: int, order: np.ndarray) -> Iterator[list[np.ndarray]]:
        """Yield `count` random splits, each as the rows of `parts` parts of nearly equal size that keep groups whole.

        Chance is dealt to the samples in this (n,) `order`, so the splits follow them if it does.
        """
        n = len(order)
        groups = np.arange(n) if self.groups is None else self.groups
        sizes = np.bincount(groups)
        for rng in np.random.default_rng(seed).spawn(count):
            queue = np.argsort(np.bincount(groups[order], rng.random(n)) % 1)
            middles = np.empty(len(sizes))
            middles[queue] = np.cumsum(sizes[queue]) - sizes[queue] / 2
            part_of = (middles * parts // n)[groups]
            yield [np.flatnonzero(part_of == part) for part in range(parts)]
