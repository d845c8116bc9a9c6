"""Cells as numbers: missing-value words, decimal marks, and the fast conversion of a whole table."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from loadstone.errors import InputError
from loadstone.reading.cells import JOINT, Grid, as_arrow, evenly_spaced, joined

# "None" and "-" can be levels of a trait, so they are missing only among numbers.
_MISSING_TEXT = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null"})
_MISSING = _MISSING_TEXT | {"none", "missing", "filtered", "-nan", "#na", "n.a.", "no data", "-", "--", "–", ".", "?"}
_SPELLINGS = as_arrow(sorted({case(word) for word in _MISSING for case in (str, str.upper, str.title)}))
# Wider than what is accepted: a column of "1 234" or "<0.5" is a faulty measurement, not an annotation.
_MEANT_AS_NUMBER = r"^[<>(]? ?[-+−]?(?:[.,]?\pN[\pN.,'\pZ]*(?:e[-+]?\d+)?|inf|infinity)[-%)]?$"
_WHOLE = re.compile(rf"(?:^|{JOINT}) *-?[1-9]\d* *(?={JOINT}|$)")
_MARKED = re.compile(r"[.,]\d")
_CODE = re.compile(r"0\d+|\d{16,}")  # leading zeros, or more digits than a float holds
_SAMPLED_CELLS = 40_000


def classify(cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks: the cells that are meant as numbers, and those that are text. The rest are missing."""
    lowered = pc.utf8_lower(pc.utf8_trim_whitespace(as_arrow(cells)))
    number = pc.match_substring_regex(lowered, _MEANT_AS_NUMBER).to_numpy(zero_copy_only=False)
    missing = pc.is_in(lowered, _SPELLINGS).to_numpy(zero_copy_only=False)
    return number, ~number & ~missing


def sampled_kinds(grid: Grid, start: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return (rows, columns) masks of the numbers and of the text in some evenly spaced rows."""
    count = min(max(_SAMPLED_CELLS // (grid[start].count(JOINT) + 1), 3), 100)
    rows = [row.split(JOINT) for row in grid.sample(count, start)]
    width = max(map(len, rows))
    number, text = classify([cell for row in rows for cell in row + [""] * (width - len(row))])
    return number.reshape(-1, width), text.reshape(-1, width)


def typed(cells: pa.Array) -> np.ndarray:
    """Return an annotation as numbers if all its cells are numbers, else as text. Gaps become NaN."""
    if not classify(evenly_spaced(cells, 100))[1].any() and not matching(_CODE, cells):
        is_marked = _holds(cells, ".,' \xa0\u202f")
        plain = _ungrouped(cells.to_pylist()) if is_marked else cells
        mark = _decimal_mark(plain, point_is_decimal=True) if is_marked else "."
        if mark and (values := _numbers(as_arrow(plain), mark)) is not None:
            whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
            return values.astype(np.int64) if whole else values
    texts = cells.to_numpy(zero_copy_only=False)
    texts[np.asarray(pc.is_in(pc.ascii_lower(cells), as_arrow(list(_MISSING_TEXT))))] = np.nan
    return texts


def _ungrouped(cells: list[str]) -> list[str]:
    """Remove the marks between thousands, if a cell such as 1,200.5 or 1 200 leaves no doubt of them."""
    if not (sure := re.search(r"\d(?:([,.])\d{3}(?!\1)[,.]\d|([ \xa0\u202f'])\d{3}\b)", JOINT.join(cells))):
        return cells
    between = re.compile(rf"(?<=\d){re.escape(sure[1] or sure[2])}(?=\d{{3}}\b)")
    return [between.sub("", cell) for cell in cells]


def to_numbers(grid: Grid, columns: Sequence[int], names: Sequence[str]) -> np.ndarray:
    """Return the chosen columns of a grid as (rows, columns) floats. `names` are those of all its columns."""
    # Most tables show their decimal mark at once, or have none. Only for the others are all rows searched.
    sample = _only(grid.take(evenly_spaced(range(len(grid)), 50)), columns[: _SAMPLED_CELLS // 50])
    mark = _decimal_mark(sample, grid.separator == ",") if any(map(_MARKED.search, sample)) else None
    values, start = np.empty((len(grid), len(columns))), 0
    for block in grid.blocks():
        if (numbers := _by_columns(block, columns, mark)) is None:
            cells = block.split(columns)
            mark = mark or (_sure_mark(grid, columns) if _holds(cells, ".,") else None)
            if (numbers := _numbers(cells, mark or ".")) is None:
                raise _bad_cell(block, columns, names, mark or ".")
        values[start : start + len(block)] = numbers.reshape(len(block), -1)
        start += len(block)
    return values


def _by_columns(block: Grid, columns: Sequence[int], mark: str | None) -> np.ndarray | None:
    """Parse a tall block of plain numbers in one call. Without a `mark`, they must be whole."""
    if len(block) < block[0].count(JOINT):  # each column has a cost of its own
        return None
    names, kind = [f"f{j}" for j in columns], pa.float64() if mark else pa.int64()
    with suppress(pa.ArrowException):
        table = csv.read_csv(
            pa.BufferReader(joined(block.rows, len(block), "\n")[0].as_buffer()),
            csv.ReadOptions(autogenerate_column_names=True, use_threads=False, block_size=2**30),
            csv.ParseOptions(delimiter=JOINT, quote_char=False, ignore_empty_lines=False),
            csv.ConvertOptions(
                include_columns=names,
                column_types=dict.fromkeys(names, kind),
                null_values=_SPELLINGS.to_pylist(),
                decimal_point=mark or ".",
            ),
        )
        if len(table) == len(block):  # no cell holds a line break
            return np.array([column.to_numpy() for column in table.columns], dtype=float).T
    return None


def _bad_cell(block: Grid, columns: Sequence[int], names: Sequence[str], mark: str) -> InputError:
    cells = block.split(columns)
    first = bisect_left(range(len(cells)), True, key=lambda k: _numbers(cells[: k + 1], mark) is None)
    row, column = first // len(columns), columns[first % len(columns)]
    return InputError(
        f"{block.place(row)}, column {column + 1:,} ({names[column]}), holds {block.cells(row)[column][:40]!r} among "
        f"numbers. Write a plain number with the decimal mark {mark!r} and no thousands separator or unit, or NA if "
        "the value is missing."
    )


def _only(grid: Grid, columns: Sequence[int]) -> list[str]:
    """Return the rows with only these columns."""
    return [row for block in grid.blocks() for row in joined(block.split(columns), len(columns), JOINT).to_pylist()]


def _sure_mark(grid: Grid, columns: Sequence[int]) -> str:
    if mark := _decimal_mark(rows := _only(grid, columns), point_is_decimal=grid.separator == ","):
        return mark
    row, cell = next((i, cell) for i, row in enumerate(rows) for cell in row.split(JOINT) if _MARKED.search(cell))
    raise InputError(
        f"{grid.place(row)} holds {cell.strip()!r}, and no cell shows whether that mark separates decimals or "
        "thousands. Save the table without thousands separators, or as .xlsx."
    )


def matching(pattern: re.Pattern[str], cells: Sequence[str]) -> list[int]:
    """Return the positions of the cells that match in full, faster than `re` can. The pattern may not look around."""
    found = pc.match_substring_regex(as_arrow(cells), f"^(?:{pattern.pattern})$", ignore_case=True)
    return np.flatnonzero(found).tolist()


def _holds(cells: pa.Array, characters: str) -> bool:
    """Whether any cell holds any of the characters. In a slice, those of the whole array count."""
    content = bytes(cells.buffers()[2] or b"")
    return any(character.encode() in content for character in characters)


def _numbers(cells: pa.Array, mark: str) -> np.ndarray | None:
    """Return the cells' values, with NaN for the missing ones, or None if any other is no number."""
    if not _holds(cells, " "):  # a cast is slow to fail in every cell
        with suppress(pa.ArrowInvalid):
            return _cast(cells, mark)
    with suppress(pa.ArrowInvalid):
        return _cast(pc.replace_substring(pc.ascii_lower(pc.utf8_trim_whitespace(cells)), "−", "-"), mark)
    return None


def _cast(cells: pa.Array, mark: str) -> np.ndarray:
    if (missing := pc.is_in(cells, _SPELLINGS)).true_count:
        cells = pc.if_else(missing, None, cells)
    if mark == ",":  # then a point is no part of a number
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _decimal_mark(rows: Sequence[str], point_is_decimal: bool) -> str | None:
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
