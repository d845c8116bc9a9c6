"""What is known of the samples before a fit: the effects to remove or protect, and which samples belong together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loadstone.dataset.covariates import Coding, in_sample_order
from loadstone.errors import InputError

_SMALL_LEVELS = 4  # samples in a covariate's level, on average, up to which a split must not part the level
_PAIR, _FEW_SAMPLES = 2, 10  # the largest groups beside which a sample without a label is taken to stand alone


@dataclass(frozen=True, slots=True, eq=False)
class Design:
    """The known structure of n samples. All halves and folds come from `splits`."""

    columns: np.ndarray  # (n, k): ones, the covariates, and then the protected traits
    coding: Coding  # makes the columns of other samples
    groups: np.ndarray | None = None  # (n,) numbers; samples that share one, such as a donor's, are one replicate
    group_name: str | None = None  # the column of the sheet that labels the groups
    blocks: np.ndarray | None = None  # (n,) the small levels of a covariate, whose effects a part could not learn

    @classmethod
    def of(cls, n: int, covariates: Any = None, sample_ids: Any = None, coding: Coding | None = None) -> "Design":
        """Code a table of covariates, by the `coding` of a fit's training samples or else afresh."""
        coding = coding or Coding.learn(covariates, n, sample_ids)
        columns = coding.columns(covariates, n, sample_ids)
        return cls(columns, coding, blocks=_blocks(columns, coding))

    def protecting(self, traits: Any, sample_ids: Any = None) -> tuple["Design", np.ndarray]:
        """Add a table of protected traits. Also return which of their (n, m) cells are unknown, and left at 0."""
        n, k = self.columns.shape
        frame = in_sample_order(traits, n, sample_ids, "protected traits")
        if frame.columns.empty:
            raise InputError("protect holds no trait. Give the one that will be tested, with a value for each sample.")
        coding, columns = self.coding.protecting(frame, self.columns)
        design = replace(self, columns=np.nan_to_num(columns), coding=coding, blocks=_blocks(columns, coding))
        return design, np.isnan(columns[:, k:])

    @property
    def n_protected(self) -> int:
        """The number of last columns that are the protected traits'."""
        return sum(len(each.centre) for each in self.coding.covariates if each.is_protected)

    def unprotected(self) -> "Design":
        """The design without its protected traits."""
        coding = Coding(tuple(each for each in self.coding.covariates if not each.is_protected))
        return replace(self, columns=self.columns[:, : self.columns.shape[1] - self.n_protected], coding=coding)

    @property
    def dof(self) -> int:
        """The number of independent samples that are left once the columns are removed."""
        return self.columns.shape[0] - self.columns.shape[1]

    @property
    def n_groups(self) -> int:
        """The number of replicates: groups, or else samples."""
        return len(self.columns if self.groups is None else np.unique(self.groups))

    @property
    def effective_dof(self) -> float:
        """`dof`, if a group's samples tell no more than one of them does. A large group then weighs most (Kish)."""
        return (
            self.dof if self.groups is None else self.dof * len(self.groups) / np.square(np.bincount(self.groups)).sum()
        )

    @property
    def units(self) -> np.ndarray:
        """(n,) numbers from 0 of what a split deals out whole: groups and blocks, or else single samples."""
        units = np.arange(len(self.columns)) if self.groups is None else numbered(self.groups)
        if self.blocks is None:
            return units
        return numbered(self.blocks) if self.groups is None else _joined(units, self.blocks)

    def grouped(self, groups: np.ndarray, name: str | None = None) -> "Design":
        """The design in which samples that share one of these (n,) numbers are one replicate too."""
        groups = numbered(groups) if self.groups is None else _joined(numbered(self.groups), groups)
        if groups.max() + 1 == len(groups):
            return self
        return replace(self, groups=groups, group_name=self.group_name or name)

    def take(self, rows: np.ndarray) -> "Design":
        """The design of some samples, with the same columns."""
        groups, blocks = (None if each is None else each[rows] for each in (self.groups, self.blocks))
        return replace(self, columns=self.columns[rows], groups=groups, blocks=blocks)

    def of_full_rank(self) -> "Design":
        """The design of a study of these samples alone, which may lack some levels. It can code no others."""
        effects = self.columns[:, 1:]
        basis, sizes, _ = np.linalg.svd(effects - effects.mean(axis=0), full_matrices=False)
        columns = np.column_stack([self.columns[:, 0], basis[:, sizes > 1e-8] * np.sqrt(len(effects))])
        return replace(self, columns=columns, coding=Coding())

    def splits(self, parts: int, count: int, seed: int, order: np.ndarray) -> Iterator[list[np.ndarray]]:
        """Yield `count` random splits, each as the rows of `parts` parts of nearly equal size that keep units whole.

        Chance is dealt to the samples in this (n,) `order`, so the splits follow them if it does.
        """
        n, units = len(order), self.units
        sizes = np.bincount(units)
        for rng in np.random.default_rng(seed).spawn(count):
            queue = np.argsort(np.bincount(units[order], rng.random(n)) % 1)
            middles = np.empty(len(sizes))
            middles[queue] = np.cumsum(sizes[queue]) - sizes[queue] / 2
            part_of = (middles * parts // n)[units]
            yield [np.flatnonzero(part_of == part) for part in range(parts)]


def _blocks(columns: np.ndarray, coding: Coding) -> np.ndarray | None:
    """Number the samples by the first term whose levels are many and small."""
    for term, span in zip(coding.covariates, coding.spans() + coding.spans(protected=True), strict=True):
        if len(term.levels) * _SMALL_LEVELS >= len(columns) and len(term.levels) > _SMALL_LEVELS:
            return np.asarray((columns[:, span] > 0) @ np.arange(1, len(term.levels)))
    return None


def is_off(choice: Any) -> bool:
    """Tell whether an option asks for no groups."""
    return choice is None or choice is False or (isinstance(choice, str) and choice == "none")


def groups_of(labels: Any, n: int, sample_ids: Any = None) -> np.ndarray:
    """Return (n,) numbers for a Series, array or list of the samples' labels.

    Samples without a label stand alone where a sheet may mark only its few repeats. Elsewhere they may well be related,
    as cells that were assigned to no donor are, and are one group.
    """
    if np.ndim(labels) != 1:
        raise InputError(f'groups must be "auto", "none" or a label for each sample, not {labels!r:.60}.')
    column = in_sample_order(labels, n, sample_ids, "groups").iloc[:, 0]
    groups, missing = numbered(column), column.isna().to_numpy()
    if missing.all() or not groups.any():
        raise InputError("The groups put all the samples together, which leaves no replicates. Give groups none.")
    if np.median(np.bincount(groups[~missing])) > (_FEW_SAMPLES if missing.mean() > 0.5 else _PAIR):
        groups[missing] = groups[~missing].max() + 1
    return groups


def numbered(labels: Any) -> np.ndarray:
    """Number (n,) labels of any kind from 0. A sample without a label gets a number of its own."""
    import pandas as pd

    numbers, distinct = pd.factorize(labels)
    missing = numbers < 0
    numbers[missing] = len(distinct) + np.arange(missing.sum())
    return np.asarray(numbers)


def connected(pairs: np.ndarray, count: int) -> np.ndarray:
    """Give `count` things numbers from 0, such that the two in each of the (k, 2) `pairs` share one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)


def _joined(groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Merge the `groups` that share one of the `others`, unless the two cross so that few groups would be left."""
    _, firsts, which = np.unique(others, return_index=True, return_inverse=True)
    merged = connected(np.column_stack([groups, groups[firsts[which]]]), groups.max() + 1)
    return merged[groups] if 2 * (merged.max() + 1) > min(len(merged), len(firsts)) else groups
