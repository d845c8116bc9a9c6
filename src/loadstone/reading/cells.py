"""Delimited text and worksheets as rows of text cells."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadstone.errors import InputError, examples
from loadstone.reading.files import explained, read_text

# A row is one string with this between its cells: ten million separate strings would cost more than the parse.
JOINT = "\x1f"
WORKBOOKS = (".xlsx", ".xlsm")
_TOP_ROWS = 200
_BLOCK_BYTES = 2**20  # so that a block's cells stay in the processor's cache


@dataclass(frozen=True)
class Grid:
    """The rows of a file that are not blank."""

    name: str  # for messages; without the folder, since notes end up in reports that are passed on
    rows: pa.Array  # of strings, which Python would take longer to go through than to parse
    lines: np.ndarray  # where each row starts in the file, from 1
    separator: str = ","

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> str:
        return self.rows[row].as_py()

    @cached_property
    def widths(self) -> np.ndarray:
        """The number of cells in each row. NumPy counts the joints three times as fast as Arrow does."""
        return 1 + np.concatenate([_joints(block.rows) for block in self.blocks()])

    def cells(self, row: int) -> list[str]:
        """Return one row's cells, without the spaces round them."""
        return [cell.strip() for cell in self[row].split(JOINT)]

    def top(self) -> list[str]:
        """Return the rows among which a header is looked for."""
        return self.rows[:_TOP_ROWS].to_pylist()

    def sample(self, count: int, start: int = 0) -> list[str]:
        """Return about `count` evenly spaced rows."""
        return self.rows.take(np.array(evenly_spaced(range(start, len(self)), count), dtype=int)).to_pylist()

    def starting(self, start: str) -> list[int]:
        """Return the positions of the rows that start so."""
        return np.flatnonzero(pc.starts_with(self.rows, start)).tolist()

    def blocks(self) -> Iterator[Self]:
        """Yield runs of rows that are small enough to split into cells."""
        step = max(_BLOCK_BYTES * len(self) // max(self.rows.nbytes, 1), 1)
        return (self.take(range(start, min(start + step, len(self)))) for start in range(0, len(self), step))

    def split(self, columns: Sequence[int]) -> pa.Array:
        """Return the cells of some columns, row after row. The columns are in order, and every row reaches them."""
        rows = pc.split_pattern(self.rows, JOINT, max_splits=columns[-1] + 1)
        wanted = np.zeros(len(rows.values), dtype=bool)
        wanted[rows.offsets.to_numpy()[:-1, None] + columns] = True
        return rows.values.filter(wanted)

    def columns(self, wanted: Sequence[int]) -> list[pa.Array]:
        """Return whole columns, without the spaces round their cells."""
        if not wanted:
            return []
        cells = pc.utf8_trim_whitespace(pa.concat_arrays([block.split(wanted) for block in self.blocks()]))
        return [cells.take(np.arange(k, len(cells), len(wanted))) for k in range(len(wanted))]

    def take(self, rows: Sequence[int] | np.ndarray) -> Self:
        """Return a grid of the chosen rows, which are in order."""
        return replace(self, rows=picked(self.rows, rows), lines=picked(self.lines, rows))

    def place(self, row: int) -> str:
        """Name a row for a message."""
        return f"Line {self.lines[row]:,} of {self.name}"


def _joints(rows: pa.Array) -> np.ndarray:
    _, offsets, content = rows.buffers()
    starts = np.frombuffer(offsets, np.int64)[rows.offset :][: len(rows) + 1]
    places = np.flatnonzero(np.frombuffer(content, np.uint8)[starts[0] : starts[-1]] == ord(JOINT))
    return np.diff(np.searchsorted(places, starts - starts[0]))


def joined(cells: pa.Array, width: int, joint: str) -> pa.Array:
    """Return a string for each run of `width` cells."""
    return pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(cells) + 1, width), cells), as_arrow([joint])[0])


def as_arrow(cells: Sequence[str]) -> pa.Array:
    """Return text in the form in which Arrow works on all of it at once."""
    return cells if isinstance(cells, pa.Array) else pa.array(cells, pa.large_string())


def evenly_spaced(items: Any, count: int) -> Any:
    """Return about `count` evenly spaced items, or all if there are few."""
    return items[:: max(len(items) // count, 1)]


def picked(items: Any, places: Sequence[int] | np.ndarray) -> Any:
    """Return the items of an array at some places, which are in order. Most often they are one run."""
    is_run = len(places) and places[-1] - places[0] + 1 == len(places)
    return items[places[0] : places[-1] + 1] if is_run else items.take(np.array(places, dtype=int))


def ends(items: list[int], count: int) -> list[int]:
    """Return the first and the last `count` items."""
    return items[:count] + items[count:][-count:]


def read_grids(path: Path, worksheet: str | None = None) -> list[Grid]:
    """Return the one grid of a text file, or those of a workbook's worksheets, largest first."""
    grids = _worksheets(path, worksheet) if path.suffix.lower() in WORKBOOKS else [_delimited(path)]
    if not any(grids):
        raise InputError(f"{path} is empty. Export or download it again.")
    return [grid for grid in grids if grid]


def _grid(name: str, rows: Sequence[str], lines: Sequence[int] | None = None, separator: str = ",") -> Grid:
    # The joint counts as white space, so rows of bare separators go too.
    rows = as_arrow(rows)
    blank = np.asarray(pc.utf8_is_space(rows)) | (np.asarray(pc.binary_length(rows)) == 0)
    numbers = np.arange(1, len(rows) + 1) if lines is None else np.array(lines)
    return Grid(name, rows, numbers, separator).take(np.flatnonzero(~blank))


def _delimited(path: Path) -> Grid:
    text = read_text(path)
    if hint := re.match(r'"?sep=([\t;,| ])"?[^\w\n]*(?=\n|$)', text):
        separator, text = hint[1], text[hint.end() :]
    else:
        separator = _separator(text)
    if separator != " " and (plain := _plainly_split(text, separator)) is not None:
        del text
        return _grid(path.name, pc.split_pattern(as_arrow([plain]), "\n").values, None, separator)
    lines, rows = zip(*_split(text.split("\n"), separator, path), strict=True)
    return _grid(path.name, rows, lines, separator)


def _plainly_split(text: str, separator: str) -> str | None:
    """Put joints between all cells at once, unless a quote does anything but enclose a cell within a line."""
    pieces = text.split('"') if '"' in text else [text]
    inside, outside = "".join(pieces[1::2]), '"'.join(pieces[::2]).replace(separator, JOINT)
    if len(pieces) == 1:
        return outside
    touches_text = re.search(rf'"(?:(?<=[^\n{JOINT}]")|[^\n{JOINT}])', outside)
    if len(pieces) % 2 == 0 or "\n" in inside or "\\" in inside or touches_text:
        return None
    pieces[::2] = outside.split('"')
    return "".join(pieces)


def _separator(text: str) -> str:
    """Choose the separator that most lines hold. The header tells it from a decimal comma or a list."""
    starts = {text.rfind("\n", 0, at) + 1 for at in evenly_spaced(range(len(text)), 30)}
    lines = [*text[: 2**20].split("\n", 10)[:10], *(text[at : at + 10_000].partition("\n")[0] for at in starts)]
    sample = [re.sub(r'"[^"]*"', "", line[:10_000]) for line in lines if line.strip() and not line.startswith("```")]
    sample = [line for line in sample if not line.startswith("#")] or sample
    found = {separator: sum(separator in line for line in sample) for separator in "\t;,|"}
    best = max(found, key=found.__getitem__)
    return best if 2 * found[best] > len(sample) else " "


def _split(lines: list[str], separator: str, path: Path) -> Iterator[tuple[int, str]]:
    """Yield each row with its first line's number. Only the stretch that holds quotes is parsed for them."""

    def plain(text: str) -> str:
        return (re.sub(" +", " ", text) if separator == " " else text).replace(separator, JOINT)

    csv.field_size_limit(2**31 - 1)  # a protein's list of spectra passes the default
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        if separator == " ":
            line = line.strip()
        quotes = line.count('"') if '"' in line else 0
        if not quotes or (quotes % 2 and line.startswith("#")):
            yield number, plain(line)
            continue
        source: Iterable[str]
        if quotes % 2 and '\\"' not in line:  # a cell may go on in the next lines
            source, rest = chain([line + "\n"], (more + "\n" for _, more in numbered)), ""
        else:
            end = (line + separator).index(separator, line.rindex('"'))
            source, rest = [line[:end]], line[end:]
        try:
            reader = csv.reader(
                source,
                delimiter=separator,
                skipinitialspace=True,
                escapechar="\\" if re.search(r'\\"[^\t,;]', line) else None,  # as R's write.table has it
                strict=not isinstance(source, list),
            )
            yield number, JOINT.join(next(reader)) + plain(rest)
        except csv.Error:
            raise InputError(
                f"Line {number:,} of {path} opens a quote that is not closed. "
                "The file may be cut off; if not, remove the stray quote."
            ) from None


def _worksheets(path: Path, chosen: str | None) -> list[Grid]:
    from openpyxl import load_workbook

    grids = []
    with explained(path, "an Excel workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that we do not read
        book = load_workbook(file, read_only=True, data_only=True)
        if chosen is not None and chosen not in book.sheetnames:
            raise InputError(f"{path} has no worksheet {chosen!r}. Choose from {examples(book.sheetnames, 20)}.")
        for sheet in book.worksheets if chosen is None else [book[chosen]]:
            sheet.reset_dimensions()  # some programs declare a wrong size
            rows = [["" if cell is None else normalize("NFC", str(cell)) for cell in row] for row in sheet.values]
            width = max(map(len, rows), default=0)
            padded = [JOINT.join(row + [""] * (width - len(row))) for row in rows]
            grids.append(_grid(f"worksheet {sheet.title!r} of {path.name}", padded))
    return sorted(grids, key=lambda grid: -(grid.widths - 1).sum() if grid else 0)
