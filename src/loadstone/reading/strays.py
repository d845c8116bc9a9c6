"""Columns of numbers that are no measurements, told by their values: the guard behind all names and layouts.

One sign never condemns a column, since a true sample may be odd in any one way.
"""

import re
from collections import Counter
from itertools import compress

import numpy as np
import pandas as pd

from loadstone.errors import InputError, examples
from loadstone.reading.cells import evenly_spaced
from loadstone.reading.vocabulary import CONTROLS, DESCRIPTORS, FILE_SUFFIX, QUANTITIES, words

FEW_SAMPLES = 3
_FEWEST_ROWS, _ROWS_LOOKED_AT, _COLUMNS_LOOKED_AT = 10, 1000, 200
# A column is unlike the samples if its size is this far outside their range, or if it lacks their common profile.
_OTHER_SIZE, _SHARED_PROFILE, _NO_PROFILE = 10.0, 0.6, 0.3
# Logarithms lie some standard deviations above zero, and differ little between samples.
_LEVEL_OF_LOGS, _OTHER_SIZE_OF_LOGS, _OTHER_SPREAD_OF_LOGS = 2.0, 1.5, 3.0
_OTHER_MEASURE = 300.0  # no batch of samples differs from the rest by this factor
_MOST_CODES = 5  # columns of row numbers and flags, at either end of a table


def codes(values: np.ndarray, headings: list[str]) -> dict[int, str]:
    """Return the columns at either end that number or flag the rows, as no inner column does, and what each is."""
    n, p = values.shape
    if n < 6 or p < _MOST_CODES:
        return {}
    found = {}
    for end in (range(_MOST_CODES), range(p - 1, p - 1 - _MOST_CODES, -1)):
        for j in end:
            if not (what := _code(values[:, j])):
                break
            found[j] = what
    inner = evenly_spaced([j for j in range(p) if j not in found], _COLUMNS_LOOKED_AT) if found else []
    if len(inner) <= 2 * len(found):
        return {}
    usual = {_code(values[:, j]) for j in inner}
    shapes = Counter(re.sub(r"\d+", "0", headings[j]) for j in inner)  # M1 belongs with M2 and M3
    return {j: what for j, what in found.items() if what not in usual and not shapes[re.sub(r"\d+", "0", headings[j])]}


def _code(column: np.ndarray) -> str:
    levels = np.unique(column[~np.isnan(column)])
    if not np.array_equal(levels, np.arange(len(levels)) + levels[:1].sum().round()):
        return ""
    if len(levels) == len(column):
        return "row numbers or a run order"
    return "a flag" if len(levels) == 2 and levels[0] in (0, 1) else ""


def unlike_samples(values: np.ndarray, headings: list[str], listed: np.ndarray) -> np.ndarray:
    """Mark the columns of (features, columns) `values` that are not samples. Those `listed` in a sheet always are."""
    if listed.all() or len(values) < _FEWEST_ROWS:
        return np.zeros_like(listed)
    part = np.nan_to_num(values[evenly_spaced(range(len(values)), _ROWS_LOOKED_AT)], posinf=0, neginf=0)
    filled = np.count_nonzero(part, axis=0)
    sizes = np.square(np.sqrt(np.abs(part)).sum(axis=0) / np.maximum(filled, 1))  # which no one value decides
    said = [set(words(heading)) for heading in headings]
    has_sheet = listed.sum() >= FEW_SAMPLES
    core = (listed if has_sheet else _surest_samples(sizes, said)) & (filled > 0)
    is_file = np.array([bool(re.search(FILE_SUFFIX, heading, re.IGNORECASE)) for heading in headings])
    doubtful = ~core & ~listed & ~is_file & (filled > 0)
    if core.sum() < 2 or not doubtful.any():
        return np.zeros_like(listed)

    off, other_name = _outside(sizes, core), _other_names(said, core)
    other_size, other_kind = _other_sizes_and_kinds(part, off, core)
    other_profile = _lack_profile(part, core, doubtful)
    if has_sheet:
        return doubtful & ((off > _OTHER_SIZE) | other_profile | (other_name & (other_size | other_kind)))
    # A failed sample and a blank are small too, but the one is mostly empty and the other says so.
    full = (2 * filled > len(part)) & np.array([CONTROLS.isdisjoint(each) for each in said])
    _require_one_scale(headings, core, doubtful & full & ~other_name & (off > _OTHER_MEASURE))
    signs = np.sum([other_size, other_kind, other_profile, sizes > _OTHER_MEASURE * sizes[core].max()], axis=0)
    return doubtful & (signs + other_name >= 2) & (other_name | full)


def _outside(measures: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Return the factor by which each column's measure lies outside the range of the `core` columns'."""
    measures = np.maximum(measures, 1e-100)
    return np.asarray(np.maximum(measures / measures[core].max(), measures[core].min() / measures))


def _other_sizes_and_kinds(part: np.ndarray, off: np.ndarray, core: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the columns whose size is too far `off`, and those that are whole or spread out as no sample is."""
    whole = (part == np.round(part)).all(axis=0)
    other_kind, values = whole & ~whole[core].any(), pd.DataFrame(part).replace(0, np.nan)
    deviations = values.std().fillna(0).to_numpy()
    if not (values.mean() > _LEVEL_OF_LOGS * deviations)[core].all():
        return off > _OTHER_SIZE, other_kind
    return off > _OTHER_SIZE_OF_LOGS, other_kind | (_outside(deviations, core) > _OTHER_SPREAD_OF_LOGS)


def _surest_samples(sizes: np.ndarray, said: list[set[str]]) -> np.ndarray:
    """Mark the largest group of columns that are alike in size and in name. Plain, numbered names count most."""
    describes, numbered = [sorted(each & DESCRIPTORS) for each in said], [any(map(str.isdecimal, x)) for x in said]
    groups: list[list[int]] = [[]]
    for j in sorted(np.flatnonzero(sizes).tolist(), key=lambda j: (describes[j], -sizes[j])):
        last = groups[-1][-1] if groups[-1] else j
        if describes[last] != describes[j] or sizes[last] > _OTHER_SIZE * sizes[j]:
            groups.append([])
        groups[-1].append(j)
    group = max(groups, key=lambda group: sum((1 + numbered[j]) * (1 if describes[j] else 3) for j in group))
    surest = [j for j in group if numbered[j]]
    return np.isin(np.arange(len(sizes)), surest if 2 * len(surest) >= len(group) else group)


def _other_names(said: list[set[str]], core: np.ndarray) -> np.ndarray:
    """Mark the headings that describe what the samples' do not, or that lack the number or quantity that those have."""
    marks = [(each & QUANTITIES) | {"0" for word in each if word.isdecimal()} for each in said]
    shared, ordinary = set.intersection(*compress(marks, core)), set.union(*compress(said, core))
    return np.array(
        [
            bool((each - ordinary) & DESCRIPTORS) or not (shared <= has or each & CONTROLS)
            for each, has in zip(said, marks, strict=True)
        ]
    )


def _lack_profile(part: np.ndarray, core: np.ndarray, doubtful: np.ndarray) -> np.ndarray:
    """Mark the `doubtful` columns that do not rank the features as the `core` does, if that has a common ranking."""
    # A zero may stand for a gap, so only the other values are ranked.
    ours, theirs = (
        pd.DataFrame(part[:, columns]).replace(0, np.nan).rank(pct=True)
        for columns in (evenly_spaced(np.flatnonzero(core).tolist(), 20), doubtful)
    )
    lacking, theirs = np.zeros_like(core), theirs.loc[:, theirs.count() >= _FEWEST_ROWS]
    among = ours.corr(min_periods=_FEWEST_ROWS).mask(np.eye(ours.shape[1], dtype=bool))
    if among.melt()["value"].fillna(0).median() > _SHARED_PROFILE:
        with np.errstate(all="ignore"):  # a constant column has no correlation
            likeness = theirs.corrwith(ours.mean(axis=1)).fillna(0)
        lacking[np.flatnonzero(doubtful)[theirs.columns]] = likeness < _NO_PROFILE
    return lacking


def _require_one_scale(headings: list[str], core: np.ndarray, apart: np.ndarray) -> None:
    """Refuse two large groups of columns on different scales, of which either could be the samples."""
    if apart.sum() >= max(FEW_SAMPLES, core.sum() / 3):
        first, second = (examples(list(compress(headings, group)), 3) for group in (core, apart))
        raise InputError(
            f"The columns {first} and the columns {second} differ in size by a factor of over {_OTHER_MEASURE:.0f}, so "
            "they cannot hold one measure. Keep the columns of one measure, or list the samples in a sheet (--samples)."
        )
