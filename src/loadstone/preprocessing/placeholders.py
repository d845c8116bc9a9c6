"""Cells that do not mean what they say: negative numbers among raw values, and zeros that stand for gaps."""

from typing import Any

import numpy as np

from loadstone import notes
from loadstone.errors import InputError, counted
from loadstone.matrix import Matrix
from loadstone.numerics.devices import Array, namespace
from loadstone.preprocessing.survey import Survey, lowest_cell

_STRAY_CELLS, _STRAY_SHARE = 10, 0.001  # more cells of −1 than both are a code, and no accident


def negatives_as_zeros(
    raw: Matrix, found: Survey, allowance: float, ids: tuple[Any, Any], *, expected: bool = False
) -> Matrix:
    """Return `raw` with zero for each negative value. `ids` name its samples and its features.

    A value below −`allowance` is refused. So is what looks like a code for a gap, unless negatives are `expected`.
    """
    lowest, i, j = lowest_cell(raw)
    cell = f"{lowest:.6g}, for {ids[1][j]} in {ids[0][i]}"
    is_only_one = lowest.is_integer() and (found.glimpse[found.glimpse < 0] == lowest).all()
    is_common = found.n_negative > max(_STRAY_CELLS, _STRAY_SHARE * raw.shape[0] * raw.shape[1])
    what = counted(found.n_negative, "negative value")
    if lowest < -allowance or (is_only_one and (lowest < -1 or is_common) and not expected):
        raise InputError(
            f"Raw counts and intensities cannot be negative, but the data hold {what}. The lowest is {cell}. "
            "If it stands for a missing value, leave such cells empty. Otherwise correct them, or fit the values "
            "as they are with --transform none."
        )
    notes.warn("step", f"Took {what} as zero. The lowest is {cell}.")
    return raw.mapped(_at_least, np.zeros(raw.shape[0]))


def zeros_as_gaps(raw: Matrix, found: Survey) -> Matrix:
    """Return `raw` with a gap for each zero."""
    zeros = counted(int(found.features.zeros.sum()), "zero")
    notes.warn("step", f"Took {zeros} as missing, since all other values lie far above zero.")
    return raw.dense().mapped(_instead_of_zero, np.full(raw.shape[0], np.nan))


def _at_least(values: Array, limits: Array) -> Array:
    return namespace(values).maximum(values, limits)


def _instead_of_zero(values: Array, others: Array) -> Array:
    return namespace(values).where(values == 0, others, values)
