"""Columns of numbers that are no measurements, told by their values: the guard behind all names and layouts.

A true sample may be shallow, or another tissue, or named unlike the rest. So no one sign condemns a column.
"""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from loadstone.errors import InputError, examples
from loadstone.reading import vocabulary
from loadstone.reading.cells import ends, evenly_spaced
from loadstone.reading.vocabulary import CONTROLS, DESCRIPTORS, QUANTITIES, words

FEW_SAMPLES = 3
_FEWEST_ROWS, _ROWS_LOOKED_AT, _COLUMNS_LOOKED_AT = 10, 1000, 40
_OTHER_VALUES, _NO_OVERLAP = 0.35, 0.9  # Kolmogorov's distances between the values of two columns
_SHARED_PROFILE, _NO_PROFILE = 0.6, 0.3  # rank correlations with the samples' mean
_OTHER_SIZE, _OTHER_MEASURE = 10.0, 300.0  # no batch of samples differs from the rest by the second factor
_MOST_CODES = 5  # columns of row numbers and flags, at either end of a table


def codes(values: np.ndarray, headings: Sequence[str]) -> dict[str, list[int]]:
    """Return, by what they hold, the columns near either end that number or flag the rows as no inner one could."""
    n, p = values.shape
    if n < 6 or p < _MOST_CODES:
        return {}
    unknown = (j for j in ends(list(range(p)), _MOST_CODES) if not vocabulary.names_feature(headings[j]))
    found = {j: what for j in unknown if (what := _code(values[:, j])) and what != "small counts"}
    inner = evenly_spaced([j for j in range(p) if j not in found], 200) if found else []
    if len(inner) <= 2 * len(found):
        return {}
    # Among genotypes or the counts of rare genes, a column of 0 and 1 is one more. And M1 belongs with M2 and M3.
    usual = {_code(values[:, j]).replace("small counts", "a flag") for j in inner}
    shapes = {_shape(headings[j]) for j in inner}
    odd = [j for j in found if _shape(headings[j]) not in shapes]
    return {what: [j for j in odd if found[j] == what] for what in sorted(set(found.values()) - usual)}


def _code(column: np.ndarray) -> str:
    levels = np.unique(column[~np.isnan(column)])
    if not levels.size or not np.isfinite(levels).all() or (levels != np.round(levels)).any():
        return ""
    if len(levels) == len(column) and np.ptp(levels) < 1.5 * len(column):  # some rows may have been deleted
        return "row numbers or a run order"
    if levels[0] < 0 or levels[-1] > 3:
        return ""
    return "a flag" if levels.tolist() in ([0, 1], [1, 2]) else "small counts"


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def unlike_samples(values: np.ndarray, names: Sequence[str], listed: np.ndarray) -> np.ndarray:
    """Mark the columns of (features, columns) `values` that are not samples. Those `listed` in a sheet always are."""
    has_sheet, shapes = bool(listed.sum() >= FEW_SAMPLES), list(map(_shape, names))
    if listed.all() or len(values) < _FEWEST_ROWS or (len(set(shapes)) == 1 and shapes[0] and not has_sheet):
        return np.zeros_like(listed)
    # A zero may stand for a gap, so only the other values are compared.
    part = values[evenly_spaced(range(len(values)), _ROWS_LOOKED_AT)].astype(float)
    part[(part == 0) | np.isinf(part)] = np.nan
    filled, said = np.count_nonzero(~np.isnan(part), axis=0), [set(words(name)) for name in names]
    numbered = np.array(["0" in shape for shape in shapes])
    ambiguous = np.array([bool(vocabulary.AMBIGUOUS.fullmatch(name)) for name in names])
    plain = ~ambiguous & [DESCRIPTORS.isdisjoint(each) for each in said]
    trust = (1 + numbered) * (1 + 2 * plain) * (filled > 0) * (listed if has_sheet else 1)
    if not trust.any():
        return np.zeros_like(listed)
    usual, distance = _distance_from_usual(part, trust)
    foreign = distance > _OTHER_VALUES + np.maximum(filled, 1) ** -0.5
    core = (trust > 0) & (has_sheet | (~foreign & (plain >= plain[usual])))
    doubtful = ~core & ~listed & [not vocabulary.FILE_NAME.fullmatch(name) for name in names]
    if core.sum() < FEW_SAMPLES or not doubtful.any():
        return np.zeros_like(listed)

    likeness, sizes = _likeness(part, core, doubtful), _sizes_off(part, core)
    described, bare = _described(said, core) | ambiguous, ~numbered & (2 * numbered[core].sum() > core.sum())
    by_name = (described & (foreign | (likeness < _NO_PROFILE))) | (bare & np.isnan(values).all(axis=0))
    if has_sheet:  # which has passed these columns over already
        return doubtful & (by_name | (sizes > _OTHER_SIZE) | (likeness < _NO_PROFILE))
    # A failed sample and a blank are unlike the others too, but the one is mostly empty and the other says so.
    full = (2 * filled > np.median(filled[core])) & [CONTROLS.isdisjoint(each) for each in said]
    _require_one_scale(names, core, doubtful & full & ~described & ~bare & (sizes > _OTHER_MEASURE))
    # Where the samples have no profile in common, as log ratios have none, a name without a number must stand in.
    unrelated = np.where(np.isnan(likeness), bare | (~numbered & (distance > _NO_OVERLAP)), likeness < _NO_PROFILE)
    unrelated |= ~numbered & (sizes > _OTHER_MEASURE)
    named_alike = np.isin(shapes, [shape for shape in compress(shapes, core) if shape])
    return doubtful & (by_name | (full & foreign & unrelated & ~named_alike))


def _distance_from_usual(part: np.ndarray, trust: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the column that the most `trust` lies near, and Kolmogorov's distance of each column from it."""
    tried = evenly_spaced(np.flatnonzero(trust), _COLUMNS_LOOKED_AT)
    steps = np.nanquantile(part[:, tried], np.linspace(0, 1, 101))
    below = np.array([np.searchsorted(column, steps, side="right") for column in np.sort(part.T)])  # gaps sort last
    shares = below / np.maximum(np.count_nonzero(~np.isnan(part), axis=0), 1)[:, None]
    among = np.abs(shares[tried, None] - shares[tried]).max(axis=2)
    usual = tried[np.argmax(np.maximum(_OTHER_VALUES - among, 0) @ trust[tried])]
    return usual, np.abs(shares - shares[usual]).max(axis=1)


def _described(said: list[set[str]], core: np.ndarray) -> np.ndarray:
    """Mark the names that have a word of description that no sample has, or lack the quantity that all of them have."""
    shared, ordinary = set.intersection(*compress(said, core)) & QUANTITIES, set.union(*compress(said, core))
    return np.array([bool((each - ordinary) & DESCRIPTORS or shared - each) for each in said])


def _likeness(part: np.ndarray, core: np.ndarray, doubtful: np.ndarray) -> np.ndarray:
    """Return how far each `doubtful` column ranks the features as the `core` does, or NaN if that cannot be told."""
    likeness = np.full(len(core), np.nan)
    ours = pd.DataFrame(part[:, evenly_spaced(np.flatnonzero(core), 20)]).rank(pct=True)
    among = ours.corr(min_periods=_FEWEST_ROWS).mask(np.eye(ours.shape[1], dtype=bool))
    if among.melt()["value"].fillna(0).median() > _SHARED_PROFILE:
        theirs = pd.DataFrame(part).loc[:, doubtful].dropna(axis=1, thresh=_FEWEST_ROWS).rank()
        with np.errstate(all="ignore"):  # a constant column has no correlation
            likeness[theirs.columns] = theirs.corrwith(ours.mean(axis=1)).fillna(0)
    return likeness


def _sizes_off(part: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Return the factor by which each column's size lies outside the range of the `core` columns'."""
    sizes = np.square(pd.DataFrame(np.sqrt(np.abs(part))).mean().to_numpy())  # which no one value decides
    return np.asarray(np.maximum(sizes / sizes[core].max(), sizes[core].min() / sizes))


def _require_one_scale(names: Sequence[str], core: np.ndarray, apart: np.ndarray) -> None:
    """Refuse two large groups of columns on different scales, of which either could be the samples."""
    if apart.sum() >= max(FEW_SAMPLES, core.sum() / 3):
        first, second = (examples(list(compress(names, group)), 3) for group in (core, apart))
        raise InputError(
            f"One group ({first}) and another ({second}) differ in size by a factor of over {_OTHER_MEASURE:.0f}, so "
            "they cannot hold one measure. Keep one measure, or list the samples in a sheet (--samples)."
        )
