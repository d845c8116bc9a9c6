"""Finding the table in a grid: its header, what stands above and below it, and rows of the wrong length."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.reading.cells import JOINT, Grid, as_arrow
from loadstone.reading.columns import TextColumns
from loadstone.reading.layouts import ONE_SAMPLE, TOOL_SUMMARIES, Layout
from loadstone.reading.numerals import classify, sampled_kinds
from loadstone.reading.vocabulary import DESCRIPTORS, UNNAMED, names_feature, names_ids, words

_COMMENT = ("#", "```")
_TYPES = ("#q2:", "#!{")  # rows in which QIIME and Perseus say what kind each column is


def plain_table(grid: Grid) -> TextColumns:
    """Find the header and body of a table of measurements."""
    wide = _wide_rows(grid)
    number, text = sampled_kinds(grid, (wide[0] + len(grid)) // 2)
    numeric = np.flatnonzero(number.sum(axis=0) > text.sum(axis=0))
    if not (candidates := _rows_above_values(grid, wide, numeric)):
        return _headerless(grid, wide[0])
    header = max(candidates, key=lambda i: _merit_as_header(grid.cells(i)))
    others = {i: _kinds(grid, i, numeric) for i in candidates if i != header and not grid.cells(i)[0].startswith("#")}
    return headed(grid, header, trait_rows=[i for i, (numbers, texts) in others.items() if texts and not numbers])


def sheet_table(grid: Grid) -> TextColumns:
    """Find the header and body of a table of annotations, whose cells may all be text."""
    wide = _wide_rows(grid)
    plain = [i for i in wide if not grid[i].startswith("#")] or wide
    firsts = Counter(grid.cells(i)[0] for i in plain)
    near = [*plain[:2], *(i for i in wide if i < plain[0])]
    cornered = (i for i in near if names_ids(first := grid.cells(i)[0]) and firsts[first] < 2)
    return headed(grid, next(cornered, plain[0]))


def _rows_above_values(grid: Grid, wide: list[int], numeric: np.ndarray) -> list[int]:
    rows: list[int] = []
    for i in wide:
        numbers, texts = _kinds(grid, i, numeric)
        is_data = numbers > texts or not numeric.size
        if not is_data or names_ids(grid.cells(i)[0]) or (not rows and _heads_columns(grid, i, texts > 0)):
            rows.append(i)
        if is_data:
            break
    return rows


def _kinds(grid: Grid, row: int, columns: np.ndarray) -> tuple[int, int]:
    """Count a row's numbers and its words in some columns."""
    cells = grid.cells(row)
    number, text = classify([cells[j] for j in columns if j < len(cells)])
    return number.sum(), text.sum()


def _merit_as_header(cells: list[str]) -> tuple[int, bool, bool]:
    # Other rows of text near the header group the columns, so they repeat themselves more than it does.
    return len(set(cells[1:]) - {""}), not cells[0].startswith("#"), names_ids(cells[0])


def _wide_rows(grid: Grid) -> list[int]:
    """Return the first rows that fill the table's width, as titles and comments do not."""

    def filled(row: str) -> int:
        return sum(map(bool, map(str.strip, row.split(JOINT, 1000)[1:])))

    usual = np.median([filled(row) for row in grid.sample(10, len(grid) // 2)])
    top = grid.top()
    wide = [i for i, row in enumerate(top) if 2 * filled(row) > usual]
    # R's header lacks the first cell, which matters when there are only two or three.
    above = wide[0] - 1 if wide else -1
    if above >= 0 and grid.lines[above] + 1 == grid.lines[above + 1] and not top[above].startswith(_COMMENT):
        named = JOINT + top[above]
        if named.count(JOINT) == top[above + 1].count(JOINT) and 2 * filled(named) > usual:
            wide.insert(0, above)
    if not wide:
        raise InputError(
            f"{grid.name} holds no table of two or more columns: it starts with {grid.cells(0)[0][:60]!r}. "
            "Separate the cells with tabs, commas or semicolons."
        )
    return wide


def _heads_columns(grid: Grid, row: int, has_text: bool) -> bool:
    """Tell a header of numeric ids from the first row of a table that has no header."""
    corner, *cells = grid.cells(row)
    cells, below = list(filter(None, cells)), grid.cells(min(row + 1, len(grid) - 1))
    could_be_ids = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)
    counting = could_be_ids and len(cells) > 3 and all(float(a) < float(b) for a, b in pairwise(cells))
    rules = (  # the first that applies gives the answer
        (TOOL_SUMMARIES.fullmatch(corner) or names_feature(corner), False),
        (has_text or UNNAMED.fullmatch(corner), True),
        (len(cells) == grid[row].count(JOINT) == len(below) - 2, True),  # R's header, one cell short
        (not could_be_ids or re.sub(r"\d+", "0", corner) == re.sub(r"\d+", "0", below[0]), False),
        (TOOL_SUMMARIES.fullmatch(grid.cells(-1)[0]), False),
        (counting or re.search(rf"{JOINT}0\d", JOINT.join(["", *cells])), True),
        (re.search(r"\d[.,]\d", JOINT.join(below[1:])), True),
    )
    for applies, answer in rules:
        if applies:
            return answer
    raise InputError(
        f"{grid.place(row)} ({examples([corner, *cells], 4)}) could be a header or a row of values. If it is "
        "the header, write 'gene' or 'sample' in its first cell. If not, add a header above it."
    )


def _headerless(grid: Grid, first: int) -> TextColumns:
    cells = grid.cells(first)
    if cells[0] == "N_unmapped" and len(cells) == 4 and len(set(cells[1:])) == 1:
        raise InputError(f"{grid.name} comes from STAR and {ONE_SAMPLE}")
    body = _body(grid, first)
    _require_width(body, len(cells))
    return TextColumns([""] * len(cells), body, named=False)


def headed(
    grid: Grid, header: int, trait_rows: Sequence[int] = (), layout: Layout | None = None, label_column: int = 0
) -> TextColumns:
    """Line up the header, and any rows of traits, with the rows below. A trait is named in `label_column`."""
    body = _body(grid, header + 1, {header, *trait_rows})
    names = _lined_up(grid.cells(header), body)
    table = TextColumns(names, _untrimmed(body, names), layout)
    _require_width(table.body, width := len(names))
    for i in trait_rows:
        cells = (grid.cells(i) + [""] * width)[:width]
        table.traits[cells[label_column] or f"line_{grid.lines[i]}"] = cells
    return table


def _lined_up(names: list[str], body: Grid) -> list[str]:
    """Return a name for each column of the body."""
    padded = len(names)
    while not names[-1] and len(names) > 1:
        names.pop()
    reach = [row.rstrip().count(JOINT) + 1 for row in body.sample(100)]
    if 2 * reach.count(len(names) + 1) > len(reach) or (names[0] and _one_longer(body, padded, reach)):
        # R leaves out the name of the column of ids. But a padded header may just lack its last name.
        first = body.cells(0)
        lined_up = re.fullmatch(r"-?\d+[.,]\d+", first[0]) or (names_ids(names[0]) and classify(first[1:2])[0].all())
        nameless_last = padded > len(names) and lined_up
        return [*names, ""] if nameless_last or not names[0] else ["", *names]
    return names


def _one_longer(body: Grid, header_width: int, reach: list[int]) -> bool:
    """Whether every row has one cell more than the header, in a last column that has gaps but is not padding."""
    return header_width + 1 in reach and all(row.count(JOINT) == header_width for row in body.sample(100))


def _body(grid: Grid, start: int, used: Collection[int] = ()) -> Grid:
    """Return the rows from `start` on without comments and footnotes, and tell of every line that is not `used`."""

    def lone(i: int) -> bool:
        return JOINT not in grid[i].strip()

    is_data = np.arange(len(grid)) >= start
    marked = [i for mark in _COMMENT for i in grid.starting(mark)]
    is_data[[*used, *(i for i in marked if lone(i) or grid[i].startswith(_TYPES))]] = False
    data = np.flatnonzero(is_data)
    end = len(data)
    while end > 1 and lone(data[end - 1]):
        end -= 1
    # A lone cell is a footnote if it stands apart or is a sentence. Otherwise it is an id with no values.
    for k in range(end, len(data)):
        i = data[k]
        sentence = JOINT in grid[i] and grid[i].count(" ") > grid[data[end - 1]].count(" ") + 1
        if sentence or grid.lines[i] - grid.lines[i - 1] > 1:
            is_data[i:] = False
            data = data[:k]
            break
    if not len(data):
        raise InputError(f"{grid.name} has a header but no rows of data. Check that it was saved whole.")
    if skipped := [grid.lines[i] for i in np.flatnonzero(~is_data).tolist() if i not in used]:
        lines = counted(len(skipped), "line")
        notes.remark("reading", f"Set aside {lines} of titles or comments (line {examples(skipped)}).")
    return grid.take(data)


def _untrimmed(body: Grid, names: list[str]) -> Grid:
    """Give back the empty cells that were trimmed from the ends of the rows, if that is plainly what happened.

    Then no row ends in an empty cell, and either empty cells stand elsewhere or only words are lacking. A row that
    has lost a cell in another way is left to be refused.
    """
    lacking = len(names) - body.widths
    if (lacking > 0).sum() < 2 or body.separator == " " or pc.ends_with(body.rows, JOINT).true_count:
        return body
    rows = body.rows.to_pylist()
    padded = replace(body, rows=as_arrow([row + JOINT * count for row, count in zip(rows, lacking, strict=True)]))
    has_last = lacking.min() == 0 or DESCRIPTORS.intersection(words(names[-1]))  # so the header is not shifted
    only_words = has_last and not sampled_kinds(padded)[0][:, len(names) - lacking.max() :].any()
    if not only_words and not any(JOINT * 2 in row for row in rows):
        return body
    short = counted((lacking > 0).sum(), "row")
    notes.remark("reading", f"Took the cells that {short} lack at the end as empty, since none ends in a separator.")
    return padded


def _require_width(body: Grid, width: int) -> None:
    for i in np.flatnonzero(body.widths != width).tolist():
        row, found = body[i], body.widths[i]
        if found < width:
            raise InputError(
                f"{body.place(i)} has {counted(found, 'cell')} where {width:,} are expected. The file may be "
                "cut off: export or download it again. If values are missing, write NA for each."
            )
        if found > width and (found := row.rstrip().count(JOINT) + 1) > width:
            raise InputError(
                f"{body.place(i)} has {found:,} cells where {width:,} are expected. Name every column, and put "
                "quotes round any cell that holds the separator."
            )
