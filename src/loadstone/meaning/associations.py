"""Which sample traits go with which factors.

For independent samples, every test is a linear model on normal scores, the normal quantiles of the ranks. So an outlier
or a heavy tail cannot make an association, and the F distribution holds for rare levels too. strata.py has the tests
for groups of samples, and survival.py that for censored times.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from loadstone import memory
from loadstone.dataset.design import Design
from loadstone.meaning.strata import Evidence, Strata
from loadstone.meaning.survival import survival_test
from loadstone.meaning.traits import (
    NOTHING_LEFT,
    SIGNIFICANT,
    Trait,
    encode,
    f_test,
    level_sums,
    normal_quantiles,
    normal_scores,
    ranked,
    rarest_arrangement,
    whitener,
)
from loadstone.numerics.arrays import row_spans, row_squares

_COLUMNS = {
    "factor": object,
    "trait": object,
    "kind": object,
    "n": int,
    "effect": float,
    "direction": int,
    "highest_level": object,
    "p_value": float,
    "p_unadjusted": float,
    "marked_level": object,
    "comparison": object,
    "n_groups": int,
}
_BYTES_PER_SCORE = 80  # a copy takes a tenth of the free memory
_STANDS_OUT = 2.0  # the lowest level marks a factor if it lies so many times as far from the median as the highest


def associate(scores: pd.DataFrame, traits: Mapping[str, Trait], design: Design, others: int = 0) -> pd.DataFrame:
    """Test each column of scores against each trait. For some of the samples, pass their rows and `Design.take`.

    Parameters
    ----------
    scores : (n, q) DataFrame
        Of factors or modules.
    traits : dict of Trait
        From `encode_sheet`, in the same row order. Missing values are left out trait by trait.
    design : Design
        The covariates that were removed from the data, and the groups that are the replicates.
    others : int
        How many further columns are tested apart from these. The best is picked among all.

    Returns
    -------
    DataFrame
        A row for each factor and trait, by factor and then strongest evidence first. docs/outputs.md has the columns.
    """
    n, q = scores.shape
    # An emptied factor is no candidate for the best.
    candidates = max(sum(np.ptp(column.to_numpy()) > 0 for _, column in scores.items()) + others, 1)
    rows: list[tuple] = []
    # The normal scores are a copy, so with little memory they are made for a few factors at a time.
    for span in row_spans(q if traits else 0, n, cells=max(memory.budget() // _BYTES_PER_SCORE, 2**20)):
        tested = _Scores(scores.iloc[:, span].to_numpy(dtype=np.float64), design)
        for name, trait in traits.items():
            found = tested.against(trait, candidates)
            columns = np.broadcast_arrays(range(q)[span], name, trait.kind, *found)
            rows += zip(*(column.tolist() for column in columns), strict=True)
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    table = table.sort_values(["factor", "p_unadjusted", "effect"], ascending=[True, True, False])
    return table.assign(factor=scores.columns[table["factor"].astype(int)]).reset_index(drop=True)


def encode_sheet(sheet: pd.DataFrame, design: Design) -> tuple[dict[str, Trait], dict[str, str]]:
    """Return the columns of a sheet that can be tested, and why each of the others cannot."""
    found = {name: _trait_or_reason(column, design) for name, column in sheet.items()}
    reasons = {name: each for name, each in found.items() if isinstance(each, str)}
    return {name: each for name, each in found.items() if isinstance(each, Trait)}, reasons


def is_significant(associations: pd.DataFrame) -> pd.Series:
    """Tell which rows pass once the choice of the trait, among those of one `source`, is allowed for too."""
    return associations["p_value"] * associations.groupby("source")["trait"].transform("nunique") < SIGNIFICANT


def share_removed(trait: Trait, columns: np.ndarray) -> float:
    """Return the share of a trait's variation that a design's `columns` account for, beyond chance."""
    columns, n = columns * trait.observed[:, None], trait.observed.sum()
    # The values, not their ranks: it is the values of a covariate that were removed.
    cross = _cross_products(trait, (trait.values - trait.values.sum() / n) * trait.observed, columns)
    axes = whitener(columns.T @ columns, n)
    left = (len(cross) - np.square(cross @ axes).sum()) / (len(cross) - trait.has_levels)
    return float(1 - left * (n - 1) / (n - axes.shape[1])) if n > axes.shape[1] else 1.0


def _trait_or_reason(column: pd.Series, design: Design) -> Trait | str:
    if isinstance(trait := encode(column), str):
        return trait
    if design.columns.shape[1] > 1 and share_removed(trait, design.columns) > 1 - NOTHING_LEFT**0.5:
        return "ruled out by the covariates"
    if design.groups is not None and trait.has_levels:
        groups, levels = design.groups[trait.observed], trait.values[trait.observed]
        if trait.levels.size == np.unique(groups * trait.levels.size + levels).size > np.unique(groups).size:
            return "it divides the groups, and no two of them share a value"
    return trait


def _cross_products(trait: Trait, numbers: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the products of `columns` with unit vectors along each level, or else along the `numbers`."""
    if not trait.has_levels:
        return (numbers @ columns / np.linalg.norm(numbers))[None, :]
    sums = level_sums(trait, columns)
    return sums / np.sqrt(sums[:, :1])


@dataclass(frozen=True, eq=False)
class _Scores:
    """Some columns of scores, and the forms of them that many traits' tests share."""

    values: np.ndarray  # (n, q)
    design: Design

    @cached_property
    def columns(self) -> np.ndarray:
        """The design's columns, and then the normal scores."""
        (n, q), k = self.values.shape, self.design.columns.shape[1]
        columns, quantiles = np.empty((n, k + q)), normal_quantiles(n)
        columns[:, :k] = self.design.columns
        for position, column in enumerate(self.values.T, k):
            columns[:, position] = normal_scores(column, quantiles)
        return columns

    @cached_property
    def gram(self) -> np.ndarray:
        return self.columns.T @ self.columns

    @cached_property
    def medians(self) -> np.ndarray:
        return np.array([np.median(column) for column in self.values.T])

    @cached_property
    def strata(self) -> Strata:
        return Strata.of(*self._of(slice(None)))

    def against(self, trait: Trait, candidates: int) -> tuple:
        """Return a trait's columns of the table from ``n`` on, each as one value or as (q,) of them."""
        n, groups = int(trait.observed.sum()), self.design.groups
        if trait.kind == "survival":
            labels, scores, columns = self._of(trait.observed)
            evidence, effect = survival_test(trait, scores, columns, labels)
        else:
            evidence, effect = self._as_independent(trait)
            if groups is not None:
                strata = self.strata if trait.observed.all() else Strata.of(*self._of(trait.observed))
                evidence = strata.test(trait)
        with np.errstate(divide="ignore"):
            best_of_q = np.maximum(-np.expm1(candidates * np.log1p(-evidence.p)), evidence.p)
        highest, marked = self._levels(trait)
        direction = np.sign(evidence.slopes) * (trait.kind != "categorical")
        if trait.kind == "boolean" and "within" not in evidence.comparison:  # as the plot shows it
            direction = (highest == "True") * 1 - (highest == "False")
        n_groups = n if groups is None else np.unique(groups[trait.observed]).size
        return n, effect, direction, highest, best_of_q, evidence.p, marked, evidence.comparison, n_groups

    def _of(self, rows: np.ndarray | slice) -> tuple:
        groups = self.design.groups
        return None if groups is None else groups[rows], self.values[rows], self.design.columns[rows]

    def _levels(self, trait: Trait) -> tuple[np.ndarray, np.ndarray]:
        """Name the level with the highest mean score, and the one that stands out. Ranks would hide how far."""
        if not trait.has_levels:
            return np.array(""), np.array("")
        sums, sizes = level_sums(trait, self.values), level_sums(trait, np.ones((len(self.values), 1)))
        means = sums / sizes - self.medians
        highest, varies = means.argmax(axis=0), np.ptp(means, axis=0) > 0
        marked = np.where(-means.min(axis=0) > _STANDS_OUT * means.max(axis=0), means.argmin(axis=0), highest)
        return np.where(varies, trait.levels[highest], ""), np.where(varies, trait.levels[marked], "")

    def _as_independent(self, trait: Trait) -> tuple[Evidence, np.ndarray]:
        """Compare the design with and without the trait, on the normal scores. Also return the (q,) effects."""
        columns, gram, n, k = self.columns, self.gram, int(trait.observed.sum()), self.design.columns.shape[1]
        if n < len(columns):
            few = 2 * n < len(columns)
            part = columns[trait.observed if few else ~trait.observed]
            gram = part.T @ part if few else gram - part.T @ part
        cross = _cross_products(trait, trait.values if trait.has_levels else ranked(trait), columns)

        def regress(products: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
            axes = whitener(products[:k, :k], n)
            fitted = axes.T @ products[:k, k:]
            return products.diagonal()[k:] - row_squares(fitted.T), axes @ fitted, axes.shape[1]

        before, coefficients, rank_before = regress(gram)
        after, _, rank_after = regress(gram - cross.T @ cross)
        rank_after += len(cross)
        left = np.divide(after, before, out=np.ones_like(before), where=before > NOTHING_LEFT * n)
        effect, p = f_test(left, rank_after - rank_before, n - rank_after)
        # With a handful of samples, F would claim more than ranks can show.
        rarest = rarest_arrangement(
            np.unique(trait.values[trait.observed], return_counts=True)[1], not trait.has_levels
        )
        slopes = (cross[0, k:] - cross[0, :k] @ coefficients) * (left < 1)
        return Evidence("samples", np.maximum(p, rarest), slopes), effect
