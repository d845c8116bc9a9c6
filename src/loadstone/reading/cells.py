"""Delimited text and worksheets as rows of text cells."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Self
from unicodedata import normalize

from loadstone.errors import InputError, examples
from loadstone.reading.files import explained, text_lines

# A row is one string with this between its cells: ten million separate strings would cost more than the parse.
JOINT = "\x1f"
WORKBOOKS = (".xlsx", ".xlsm")


@dataclass(frozen=True, slots=True)
class Grid:
    """The rows of a file that are not blank."""

    name: str  # for messages; without the folder, since notes end up in reports that are passed on
    rows: list[str]
    lines: list[int]  # where each row starts in the file, from 1
    separator: str = ","

    def __len__(self) -> int:
        return len(self.rows)

    def cells(self, row: int) -> list[str]:
        """Return one row's cells, without the spaces round them."""
        return [cell.strip() for cell in self.rows[row].split(JOINT)]

    def columns(self, wanted: Sequence[int]) -> list[list[str]]:
        """Return whole columns, which every row must reach."""
        if not wanted:
            return []
        pick, last = itemgetter(*wanted, 0), max(wanted)
        picked = [pick(row.split(JOINT, last + 1)) for row in self.rows]
        return [[row[k].strip() for row in picked] for k in range(len(wanted))]

    def take(self, rows: Iterable[int]) -> Self:
        """Return a grid of the chosen rows."""
        chosen = list(rows)
        return replace(self, rows=[self.rows[i] for i in chosen], lines=[self.lines[i] for i in chosen])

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


def _grid(name: str, numbered: Iterable[tuple[int, str]], separator: str = ",") -> Grid:
    # Python counts the joint as white space, so rows of bare separators go too.
    filled = [(line, row) for line, row in numbered if row and not row.isspace()]
    return Grid(name, [row for _, row in filled], [line for line, _ in filled], separator)


def _delimited(path: Path) -> Grid:
    lines = text_lines(path)
    if hint := re.fullmatch(r'"?sep=([\t;,| ])"?\W*', lines[0]):
        separator, lines[0] = hint[1], ""
    else:
        separator = _separator(lines)
    return _grid(path.name, _split(lines, separator, path), separator)


def _separator(lines: list[str]) -> str:
    """Choose the separator that most lines hold. The header tells it from a decimal comma or a list."""
    filled = [line for line in lines if line.strip() and not line.startswith("```")]
    sample = [re.sub(r'"[^"]*"', "", line[:10_000]) for line in (*filled[:10], *evenly_spaced(filled, 30))]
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
            padded = (JOINT.join(row + [""] * (width - len(row))) for row in rows)
            grids.append(_grid(f"worksheet {sheet.title!r} of {path.name}", enumerate(padded, 1)))
    return sorted(grids, key=lambda grid: -sum(row.count(JOINT) for row in grid.rows))
