"""Formats that describe their samples or features in lines above the header."""

import re

from loadstone import notes
from loadstone.errors import InputError, counted
from loadstone.reading.cells import JOINT, Grid
from loadstone.reading.columns import TextColumns
from loadstone.reading.headers import headed, plain_table
from loadstone.reading.layouts import Layout

_GEO_BEGIN, _GEO_END = "!series_matrix_table_begin", "!series_matrix_table_end"
_GCT_NULL = -666.0


def matrix_table(grid: Grid) -> TextColumns:
    """Find the header and body of a table of measurements, by its format's rules if a line gives that away."""
    readers = (
        (r"\s*#1\.[23]\s*$", _gct),
        ("!series_|!sample_", _geo),
        (rf"alignment.id{JOINT}.*spectrum", _ms_dial),
        (rf"olink ?id{JOINT}+OID\d", _olink),
    )
    for i, row in enumerate(grid.top()):
        for line, reader in readers:
            if re.match(line, row, re.IGNORECASE):
                return reader(grid, i)
    return plain_table(grid)


def _ms_dial(grid: Grid, header: int) -> TextColumns:
    """Read an alignment result. Each class's mean and deviation follow the samples, and only the line above says so."""
    names = grid.cells(header)
    leading = 1 + max(j for j, name in enumerate(names) if "spectrum" in name.lower())
    above = [i for i in range(header) if any(grid.cells(i)[leading:])]
    layout = Layout("MS-DIAL", leading=leading, strict=True, id_column=0)
    table = headed(grid, header, above, layout, label_column=leading - 1)
    summaries = (j for cells in table.traits.values() for j, cell in enumerate(cells) if cell in ("Average", "Stdev"))
    del table.names[min(summaries, default=len(names)) :]
    return table


def _olink(grid: Grid, id_row: int) -> TextColumns:
    """Read NPX values in wide format. Columns without an Olink id hold plates, warnings and controls."""
    described = [i for i in range(id_row + 1) if re.match("panel|assay|uniprot|olink", grid[i], re.I)]
    header = next((i for i in described if grid.cells(i)[0].lower() == "assay"), id_row)
    assays = {
        name for name, code in zip(grid.cells(header), grid.cells(id_row), strict=False) if code.startswith("OID")
    }
    others = (re.escape(name).replace("\\ ", " ") for name in grid.cells(header)[1:] if name not in assays)
    layout = Layout("Olink", samples_in="rows", id_column=0, annotations="|".join([r".* ctrl(?: \d)?", *others]))
    return headed(grid, header, [i for i in described if i != header], layout)


def _gct(grid: Grid, first: int) -> TextColumns:
    """Read a GCT file, whose second line counts its rows, columns, row metadata and column metadata."""
    grid = grid.take(range(first, len(grid)))
    sizes = grid[1].split() if len(grid) > 2 else []
    if len(sizes) not in (2, 4) or not all(re.fullmatch("[0-9]{1,9}", size) for size in sizes):
        raise InputError(f"{grid.name} starts as a GCT file, but its sizes or header do not follow. Save it again.")
    p, n, described, traits = (*map(int, sizes), 1, 0)[:4]
    layout = Layout("GCT", leading=1 + described, strict=True, id_column=0, missing=_GCT_NULL)
    with notes.collected():  # its first two lines are no titles
        table = headed(grid, 2, range(3, min(3 + traits, len(grid))), layout)
    found = len(table.body), len(table.names) - layout.leading
    if found != (p, n):
        raise InputError(
            f"{grid.name} declares {counted(p, 'feature')} and {counted(n, 'sample')} but holds {found[0]:,} and "
            f"{found[1]:,}. It may be cut off; if you edited it, correct the sizes on its second line."
        )
    return table


def _geo(grid: Grid, _first: int) -> TextColumns:
    """Read a GEO series matrix, with the sample traits that stand above its table."""
    keys = {i: grid.cells(i)[0].lower() for i in grid.starting("!")}
    lines = {key: i for i, key in keys.items()}
    if _GEO_BEGIN not in lines or _GEO_END not in lines:
        raise InputError(f"{grid.name} lacks the line {_GEO_END}, so it is cut off. Download it again.")
    begin, end = lines[_GEO_BEGIN], lines[_GEO_END]
    if end - begin < 3:
        raise InputError(
            f"{grid.name} describes samples but holds no values, as is usual for sequencing studies. "
            "Give the table of counts from the series' supplementary files."
        )
    layout = Layout("GEO series matrix", leading=1, strict=True, id_column=0)
    table = headed(grid.take(range(begin + 1, end)), 0, layout=layout)
    width = len(table.names)
    for i, key in keys.items():
        cells = grid.cells(i)[1:width]
        if key.startswith("!sample_characteristics"):
            _add_characteristics(table, cells, suffix="_ch2" * key.endswith("ch2"))
        elif re.match("!sample_(title|source_name|organism|platform_id)", key) and len(set(cells)) > 1:
            table.traits[key.removeprefix("!sample_")] = ["", *cells, *[""] * (width - 1 - len(cells))]
    return table


def _add_characteristics(table: TextColumns, cells: list[str], suffix: str) -> None:
    """A sample that lacks a trait has its later ones moved up, so each cell goes by its own key."""
    for j, cell in enumerate(cells, 1):
        name, colon, value = cell.partition(":")
        name, value = (name.strip(), value.strip()) if colon else ("characteristics", cell)
        if value:
            column = table.traits.setdefault(name + suffix, [""] * len(table.names))
            column[j] = f"{column[j]}; {value}" if column[j] else value
