"""Samples that have failed. One that is fitted lies so far from the others that it becomes the first factor."""

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.matrix import Matrix
from loadstone.matrix.products import ROWS
from loadstone.preprocessing.recognition import appearance, recognise
from loadstone.preprocessing.survey import Survey, survey

FEWEST_SAMPLES = 3  # any two samples lie on one line
_NEXT_TO_NOTHING = 1e-3  # of the median sample's total
_FEW_DETECTED = 0.01  # of the median sample's features
_MANY_VALUES = 20  # where the median sample has so many that are not zero, no sample lacks them all by chance


def without_empty_samples(
    raw: Matrix, ids: pd.Index, feature_ids: pd.Index, found: Survey, may_be_absent: bool = False
) -> tuple[Matrix, np.ndarray, Survey]:
    """Return the other samples' values, their positions and their survey. That takes a pass if any go.

    Among several views a sample `may_be_absent` from one, and then a row with no value at all is no failure.
    """
    rows = _usable_samples(found, ids, ~((found.samples.observed == 0) & may_be_absent))
    if len(rows) == len(ids):
        return raw, rows, found
    if len(rows) < FEWEST_SAMPLES:
        raise InputError(
            f"Only {examples(ids[rows])} hold values, and factors need {FEWEST_SAMPLES} samples. The others are empty "
            "or nearly so. Check the file and its layer."
        )
    return (raw := raw.take(rows, ROWS)), rows, survey(raw, feature_ids)


def _usable_samples(found: Survey, ids: pd.Index, usable: np.ndarray) -> np.ndarray:
    """Return the positions of the samples that hold something, and set aside the others."""
    samples, look = found.samples, appearance(found)
    filled = samples.nonzero > 0
    if not filled.any():
        return np.flatnonzero(usable)
    is_raw, usual = recognise(found, look)[0] != "none", np.median(samples.nonzero[filled])
    is_coded = look.whole == 1 and not is_raw  # a tumour may well have none of the mutations
    zeros_tell = is_raw or (not is_coded and usual >= _MANY_VALUES)
    # Among logarithms, the lowest value stands for zero.
    floor = abs(np.nanmin(found.glimpse, initial=np.inf))
    at_floor = np.isclose(samples.level, floor, rtol=1e-7, atol=0) & (zeros_tell and not is_raw)
    faint = samples.total < _NEXT_TO_NOTHING * np.median(samples.total[filled])
    few = samples.nonzero < _FEW_DETECTED * usual
    for reason, failed in (
        ("no value is observed", samples.observed == 0),
        ("nothing is detected", (~filled & zeros_tell) | at_floor),
        ("the values add up to less than a thousandth of the median sample's", faint & is_raw),
        ("under a hundredth as many features are detected as in the median sample", few & zeros_tell),
    ):
        if len(names := ids[usable & failed]):
            text = f"Set aside {counted(len(names), 'sample')} in which {reason}: {examples(names)}."
            notes.warn("step", text, samples=names)
            notes.set_aside(reason, samples=names)
        usable &= ~failed
    return np.flatnonzero(usable)
