"""A list of ids, on lines of their own or in a table."""

from itertools import zip_longest
from pathlib import Path

from loadstone.reading.cells import read_grids


def read_ids(path: Path, known: set[str]) -> list[str]:
    """Return the file's lines, its first row or one of its columns: whichever holds most of the `known` ids."""
    lists = []
    for grid in read_grids(path):
        rows = [grid.cells(row) for row in range(len(grid))]
        # An id on a line of its own may hold a space or a comma.
        lists += [list(map(grid.separator.join, rows)), *zip_longest(*rows, fillvalue=""), rows[0]]
    return list(filter(None, max(lists, key=lambda cells: len(known.intersection(cells)))))
