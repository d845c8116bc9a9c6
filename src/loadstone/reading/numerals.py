"""Cells as numbers: missing-value words, decimal marks, and the fast conversion of a whole table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from loadstone.errors import InputError
from loadstone.reading.cells import JOINT, Grid, evenly_spaced

# "None" and "-" can be levels of a trait, so they are missing only among numbers.
_MISSING_TEXT = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null"})
_MISSING = _MISSING_TEXT | {"none", "missing", "filtered", "-nan", "#na", "n.a.", "no data", "-", "--", "–", ".", "?"}
_SPELLINGS = sorted({case(word) for word in _MISSING for case in (str, str.upper, str.title)} | {"NaN"})
_NUMBER = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?)", re.IGNORECASE | re.ASCII)
# Wider than what is accepted: a column of "1 234" or "<0.5" is a faulty measurement, not an annotation.
_MEANT_AS_NUMBER = r"^[<>(]? ?[-+−]?(?:[.,]?\pN[\pN.,'\pZ]*(?:e[-+]?\d+)?|inf|infinity)[-%)]?$"
_WHOLE = re.compile(rf"(?:^|{JOINT}) *-?[1-9]\d* *(?={JOINT}|$)")
_BLOCK_CHARACTERS = 2**22
_SAMPLED_CELLS = 40_000


def classify(cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks: the cells that are meant as numbers, and those that are text. The rest are missing."""
    lowered = pc.utf8_lower(pc.utf8_trim_whitespace(pa.array(cells, pa.string())))
    number = pc.match_substring_regex(lowered, _MEANT_AS_NUMBER).to_numpy(zero_copy_only=False)
    missing = pc.is_in(lowered, pa.array(_SPELLINGS)).to_numpy(zero_copy_only=False)
    return number, ~number & ~missing


def sampled_kinds(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return (rows, columns) masks of the numbers and of the text in some evenly spaced rows."""
    count = min(max(_SAMPLED_CELLS // (grid.rows[0].count(JOINT) + 1), 3), 100)
    rows = [row.split(JOINT) for row in evenly_spaced(grid.rows, count)]
    width = max(map(len, rows))
    number, text = classify([cell for row in rows for cell in row + [""] * (width - len(row))])
    return number.reshape(-1, width), text.reshape(-1, width)


def typed(cells: Sequence[str]) -> np.ndarray:
    """Return an annotation as numbers if all its cells are numbers, else as text. Gaps become NaN."""
    codes, levels = pd.factorize(np.array(cells, dtype=object))
    # Leading zeros, or more digits than a float holds, mark a code.
    if not classify(levels)[1].any() and not any(re.fullmatch(r"0\d+|\d{16,}", level) for level in levels):
        plain = _ungrouped(list(levels))
        mark = _decimal_mark(plain, point_is_decimal=True)
        numbers = [_number(level, mark) for level in plain] if mark else [None]
        if None not in numbers:
            values = np.array(numbers, dtype=float)[codes]
            whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
            return values.astype(np.int64) if whole else values
    return np.array([np.nan if level.lower() in _MISSING_TEXT else level for level in levels], dtype=object)[codes]


def _ungrouped(cells: list[str]) -> list[str]:
    """Remove the marks between thousands, if a cell such as 1,200.5 or 1 200 leaves no doubt of them."""
    if not (sure := re.search(r"\d(?:([,.])\d{3}(?!\1)[,.]\d|([ \xa0\u202f'])\d{3}\b)", JOINT.join(cells))):
        return cells
    between = re.compile(rf"(?<=\d){re.escape(sure[1] or sure[2])}(?=\d{{3}}\b)")
    return [between.sub("", cell) for cell in cells]


def to_numbers(grid: Grid, columns: Sequence[int], names: Sequence[str]) -> np.ndarray:
    """Return the chosen columns of a grid as (rows, columns) floats. `names` are those of all its columns."""
    count, rows = len(columns), _only(grid, columns)
    grid = replace(grid, rows=rows)
    mark = _decimal_mark(rows, point_is_decimal=grid.separator == ",")
    if mark is None:
        row, cell = next((i, c) for i in range(len(grid)) for c in grid.cells(i) if re.search(r"\d[.,]\d", c))
        raise InputError(
            f"{grid.place(row)} holds {cell!r}, and no cell shows whether that mark separates decimals or "
            "thousands. Save the table without thousands separators, or as .xlsx."
        )
    values = np.empty((len(rows), count))
    step = max(_BLOCK_CHARACTERS * len(rows) // (sum(map(len, rows)) + 1), 1)
    for start in range(0, len(rows), step):
        block = values[start : start + step]
        try:
            block[:] = _convert("\n".join(rows[start : start + step]), mark).reshape(block.shape)
        except ValueError:  # an unusual spelling, or a bad cell to find
            for i in range(start, start + len(block)):
                numbers = [_number(cell, mark) for cell in grid.cells(i)]
                if None in numbers:
                    j = numbers.index(None)
                    raise InputError(
                        f"{grid.place(i)}, column {columns[j] + 1:,} ({names[columns[j]]}), holds "
                        f"{grid.cells(i)[j][:40]!r} among numbers. Write a plain number with the decimal mark "
                        f"{mark!r} and no thousands separator or unit, or NA if the value is missing."
                    ) from None
                values[i] = numbers
    return values


def _only(grid: Grid, columns: Sequence[int]) -> list[str]:
    """Return the rows with only these columns. Rows are split no further than they must be."""
    first, last = columns[0], columns[-1]
    if last - first >= len(columns):
        pick = itemgetter(*columns)
        return [JOINT.join(pick(row.split(JOINT, last + 1))) for row in grid.rows]
    rows = [row.split(JOINT, first)[-1] for row in grid.rows]
    if (beyond := grid.widths - last - 1).any():
        return [row.rsplit(JOINT, count)[0] for row, count in zip(rows, beyond.tolist(), strict=True)]
    return rows


def matching(pattern: re.Pattern[str], cells: Sequence[str]) -> list[int]:
    """Return the positions of the cells that match in full, faster than `re` can. The pattern may not look around."""
    found = pc.match_substring_regex(pa.array(cells, pa.string()), f"^(?:{pattern.pattern})$", ignore_case=True)
    return np.flatnonzero(found).tolist()


def _convert(text: str, mark: str) -> np.ndarray:
    """Parse all cells as one long column, which is as fast for a wide table as for a tall one."""
    table = csv.read_csv(
        pa.py_buffer(text.replace(JOINT, "\n").encode() + b"\n"),
        csv.ReadOptions(column_names=["cell"], use_threads=False),
        csv.ParseOptions(delimiter=JOINT, quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(column_types={"cell": pa.float64()}, null_values=_SPELLINGS, decimal_point=mark),
    )
    return table["cell"].to_numpy()


def _number(cell: str, mark: str) -> float | None:
    """Return a cell's value, NaN if it is missing, or None if it is not a number."""
    if cell.lower() in _MISSING:
        return np.nan
    if mark == "," and "." in cell:
        return None
    cell = cell.replace(mark, ".").replace("−", "-")
    return float(cell) if _NUMBER.fullmatch(cell) else None


def _decimal_mark(rows: list[str], point_is_decimal: bool) -> str | None:
    """Return the decimal mark of rows of numbers, or None if it could as well separate thousands."""
    marked = {mark: [row for row in rows if mark in row] for mark in ".,"}
    if marked[","]:
        marked["."] = [row for row in marked["."] if re.search(r"\.\d", row)]
    mark = "," if len(marked[","]) > len(marked["."]) else "."
    if mark == "." and point_is_decimal:
        return mark
    # Among grouped numbers, those under 1,000 stand bare. Real decimals seldom leave most cells whole.
    sample = JOINT.join(row[:2000] for row in evenly_spaced(rows, 50))
    if len(_WHOLE.findall(sample)) <= (sample.count(".") if mark == "." else 0):
        return mark
    grouped = re.compile(rf"(?<![\d.,])[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?![\deE])")
    ungrouped = re.compile(rf"[{mark}]\d|\d{{4}}")
    some_grouped = False
    for row in marked[mark]:
        rest, count = grouped.subn("", row)
        if ungrouped.search(rest):
            return mark
        some_grouped |= count > 0
    return None if some_grouped else mark
