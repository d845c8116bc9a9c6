"""Delimited text and worksheets as rows of text cells."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress, repeat
from operator import itemgetter
from pathlib import Path
from typing import Self
from unicodedata import normalize

import numpy as np

from loadstone.errors import InputError, examples
from loadstone.reading.files import explained, read_text

# A row is one string with this between its cells: ten million separate strings would cost more than the parse.
JOINT = "\x1f"
WORKBOOKS = (".xlsx", ".xlsm")


@dataclass(frozen=True)
class Grid:
    """The rows of a file that are not blank."""

    name: str  # for messages; without the folder, since notes end up in reports that are passed on
    rows: list[str]
    lines: Sequence[int]  # where each row starts in the file, from 1
    separator: str = ","

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def widths(self) -> np.ndarray:
        """The number of cells in each row."""
        return 1 + np.fromiter(map(str.count, self.rows, repeat(JOINT)), int, len(self))

    def cells(self, row: int) -> list[str]:
        """Return one row's cells, without the spaces round them."""
        return [cell.strip() for cell in self.rows[row].split(JOINT)]

    def columns(self, wanted: Sequence[int]) -> list[list[str]]:
        """Return whole columns, which every row must reach."""
        if list(wanted) == [0]:
            return [[row.partition(JOINT)[0].strip() for row in self.rows]]
        if not wanted:
            return []
        pick, last = itemgetter(*wanted, 0), max(wanted)
        picked = [pick(row.split(JOINT, last + 1)) for row in self.rows]
        return [[row[k].strip() for row in picked] for k in range(len(wanted))]

    def take(self, rows: Sequence[int]) -> Self:
        """Return a grid of the chosen rows, which are in order."""
        if rows and rows[-1] - rows[0] + 1 == len(rows):
            return replace(self, rows=self.rows[rows[0] : rows[-1] + 1], lines=self.lines[rows[0] : rows[-1] + 1])
        return replace(self, rows=[self.rows[i] for i in rows], lines=[self.lines[i] for i in rows])

    def place(self, row: int) -> str:
        """Name a row for a message."""
        return f"Line {self.lines[row]:,} of {self.name}"


def evenly_spaced(items: Sequence, count: int) -> Sequence:
    """Return about `count` evenly spaced items, or all if there are few."""
    return items[:: max(len(items) // count, 1)]


def ends(items: list[int], count: int) -> list[int]:
    """Return the first and the last `count` items."""
    return items[:count] + items[count:][-count:]


def read_grids(path: Path, worksheet: str | None = None) -> list[Grid]:
    """Return the one grid of a text file, or those of a workbook's worksheets, largest first."""
    grids = _worksheets(path, worksheet) if path.suffix.lower() in WORKBOOKS else [_delimited(path)]
    if not any(grids):
        raise InputError(f"{path} is empty. Export or download it again.")
    return [grid for grid in grids if grid]


def _grid(name: str, rows: list[str], lines: Sequence[int], separator: str = ",") -> Grid:
    # Python counts the joint as white space, so rows of bare separators go too.
    filled = [bool(row) and not row.isspace() for row in rows]
    return Grid(name, list(compress(rows, filled)), list(compress(lines, filled)), separator)


def _delimited(path: Path) -> Grid:
    text = read_text(path)
    if hint := re.match(r'"?sep=([\t;,| ])"?[^\w\n]*(?=\n|$)', text):
        separator, text = hint[1], text[hint.end() :]
    else:
        separator = _separator(text)
    # Quotes round a whole cell that holds nothing special, as R writes them, need no parser.
    plain_quotes = rf'"(?<![^\n{separator}]")[^"\n\\{separator}]*"(?![^\n{separator}])'
    if separator != " " and ('"' not in text or 2 * len(re.findall(plain_quotes, text)) == text.count('"')):
        text = text.replace('"', "").replace(separator, JOINT)
        rows = text.split("\n")
        return _grid(path.name, rows, range(1, len(rows) + 1), separator)
    rows = text.split("\n")
    del text
    lines, rows = map(list, zip(*_split(rows, separator, path), strict=True))
    return _grid(path.name, rows, lines, separator)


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
            grids.append(_grid(f"worksheet {sheet.title!r} of {path.name}", padded, range(1, len(rows) + 1)))
    return sorted(grids, key=lambda grid: -sum(row.count(JOINT) for row in grid.rows))
