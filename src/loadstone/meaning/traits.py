"""Sample traits in the form that the tests of association use, and why some cannot be tested."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

SIGNIFICANT = 0.05
FEWEST_SAMPLES = 4
# Keeps the logarithm of a p-value finite.
SMALLEST_P = 1e-300
# A sum of squares below this share of the number of samples is rounding error, for columns of variance 1.
NOTHING_LEFT = 1e-10
# With more samples than this, the F distribution is close enough to the exact one of the ranks.
_SMALL_STUDY = 200


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Trait:
    """One column of a sample sheet."""

    kind: str  # "numeric", "boolean", "categorical" or "survival"
    values: np.ndarray  # (n,) numbers, or positions in `levels`; 0 where missing
    observed: np.ndarray  # (n,) bool
    levels: np.ndarray  # names; none for a trait of numbers
    events: np.ndarray | None = None  # (n,) bool, of a survival time: false where it is censored

    @property
    def has_levels(self) -> bool:
        return self.levels.size > 0


def normal_scores(values: np.ndarray, quantiles: np.ndarray | None = None) -> np.ndarray:
    """Replace (n,) `values` by the normal `quantiles` of their ranks. Ties share their mean."""
    n = values.size
    quantiles = normal_quantiles(n) if quantiles is None else quantiles
    order = np.argsort(values)
    ordered = values[order]
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    if starts.size < n:
        counts = np.diff(starts, append=n)
        quantiles = np.repeat(np.add.reduceat(quantiles, starts) / counts, counts)
    scores = np.zeros(n)
    if starts.size > 1:
        scores[order] = quantiles
    return scores


def normal_quantiles(n: int) -> np.ndarray:
    """Return Blom's approximation to the expected order statistics of n standard normal values."""
    from scipy.special import ndtri

    return ndtri((np.arange(n) + 0.625) / (n + 0.25))


def ranked(trait: Trait) -> np.ndarray:
    """Return a numeric trait's (n,) normal scores, which sum to zero and are zero where it is missing."""
    scores = np.zeros(trait.values.size)
    scores[trait.observed] = normal_scores(trait.values[trait.observed])
    return scores


def level_sums(trait: Trait, columns: np.ndarray) -> np.ndarray:
    """Return the (levels, m) sums of (n, m) `columns` over the samples of each level."""
    from scipy.sparse import csc_array

    n = trait.values.size
    return csc_array((trait.observed * 1.0, trait.values, np.arange(n + 1)), (trait.levels.size, n)) @ columns


def f_test(left: np.ndarray, tested: np.ndarray | float, residual: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Return the effect and p-value, given the share of variance `left` and both degrees of freedom."""
    from scipy.special import betainc

    valid = (np.asarray(tested) > 0) & (np.asarray(residual) > 0)
    left, tested, residual = (
        np.where(valid, left.clip(0, 1), 1),
        np.where(valid, tested, 1),
        np.where(valid, residual, 1),
    )
    effect = np.sqrt(np.maximum(1 - left * (tested + residual) / residual, 0))
    return effect, np.maximum(betainc(residual / 2, tested / 2, left), SMALLEST_P)


def false_discovery_rates(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's. Importing SciPy's would take longer than all the tests."""
    order, rates = np.argsort(-p), np.empty_like(p)
    rates[order] = np.minimum.accumulate(p[order] * p.size / np.arange(p.size, 0, -1))
    return rates


def rarest_arrangement(counts: np.ndarray, is_ordered: bool) -> float:
    """Return the chance that shuffling a trait gives its most telling pattern, from the `counts` of its values.

    No test on ranks can show a smaller p-value.
    """
    from scipy.special import gammaln

    if counts.sum() > _SMALL_STUDY:
        return 0.0
    # An order can be reversed, and levels of one size can swap places.
    mirrored = (
        np.log(2) * np.array_equal(counts, counts[::-1]) if is_ordered else gammaln(np.bincount(counts) + 1).sum()
    )
    return min(float(np.exp(gammaln(counts + 1).sum() + mirrored - gammaln(counts.sum() + 1))), 1.0)


def whitener(gram: np.ndarray, n: float) -> np.ndarray:
    """Return W with WWᵀ the pseudo-inverse of the Gram matrix of n rows, and a column for each dimension."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > NOTHING_LEFT * n
    return vectors[:, kept] / np.sqrt(values[kept])


def words_of(name: object) -> str:
    """Return the words of a column's name in lower case, with spaces between them: "subject id" for SubjectID."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))).lower()


def encode(column: pd.Series) -> Trait | str:
    """Return the trait in a column, or the reason why it cannot be tested.

    Numbers, dates and durations are numeric, and all else has levels. A level with a single sample says
    nothing about a group, so it counts as missing.
    """
    if column.dtype == object:
        column = column.infer_objects()
    if column.dtype.kind in "mM":
        column = (column - column.min()).dt.total_seconds()
    numeric = column.dtype.kind in "iuf"
    levels: Any = np.empty(0, dtype=object)
    if numeric:
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        observed = np.isfinite(values)
    else:
        values, levels = pd.factorize(column)
        observed = values >= 0
    present = values[observed]
    if present.size < FEWEST_SAMPLES:
        return f"fewer than {FEWEST_SAMPLES} samples have a value"
    if present.min() == present.max():
        return "every sample has the same value"
    if numeric:
        return Trait(kind="numeric", values=np.where(observed, values, 0), observed=observed, levels=levels)

    shared = np.bincount(present) > 1
    observed &= shared[values]
    if 2 * observed.sum() < present.size:
        return "most samples have a value of their own, like an id"
    if shared.sum() < 2:
        return "only one value is shared by two or more samples"
    levels = np.asarray(levels[shared], dtype=object)
    return Trait(
        kind="boolean" if all(isinstance(level, bool | np.bool_) for level in levels) else "categorical",
        values=np.where(observed, (np.cumsum(shared) - 1)[values], 0),
        observed=observed,
        levels=levels.astype(str),
    )
