"""From a table's columns to profiles: which are measurements, and which describe them."""

import re
from dataclasses import dataclass
from itertools import compress, permutations, takewhile

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.reading import layouts
from loadstone.reading.cells import ends, evenly_spaced
from loadstone.reading.columns import Columns, annotation_frame, texts_and_blanks
from loadstone.reading.direction import Hints, are_features, orient
from loadstone.reading.id_column import find_id_column
from loadstone.reading.layouts import ANNOTATIONS, LAYOUTS, PLAIN, Layout
from loadstone.reading.numerals import typed
from loadstone.reading.profiles import Profiles, labelled, numbered_ids, text_ids

_NARROW = 20  # columns; a long table has no more
_FEW_SAMPLES = 3
# A column is unlike the samples if its size is this far outside their range, or if it lacks their common profile.
_OTHER_SIZE, _SHARED_PROFILE, _NO_PROFILE = 10.0, 0.7, 0.3


@dataclass(slots=True)
class _Parts:
    """What a table's rows and columns are taken to be. Each step narrows `rows` or `measured`."""

    table: Columns
    layout: Layout
    columns: list[int]  # all but padding and row numbers
    id_column: int | None
    ids: list[str]  # one for every row of the table; empty where it has none
    rows: list[int]
    measured: list[int]

    @property
    def headings(self) -> list[str]:
        return [self.table.names[j] for j in self.measured]


def table_profiles(table: Columns, hints: Hints, convention: str | None = None) -> Profiles:
    """Label a table. `convention` is the reason to take its samples from rows, unless a clue says not."""
    parts = _first_look(table)
    _require_wide(parts)
    row_ids, headings = list(filter(None, parts.ids)), list(filter(None, parts.headings))
    corner = table.names[parts.id_column] if parts.id_column is not None and row_ids else ""
    in_rows = orient(hints, row_ids, headings, corner, parts.layout.name or None, convention) == "rows"
    row_noun, column_noun = ("sample", "feature") if in_rows else ("feature", "sample")
    listed = set() if in_rows else max(map(set(headings).intersection, hints.samples), key=len, default=set())
    if not parts.layout.strict:
        _drop_by_name(parts, row_noun, listed)
    values = table.numbers(parts.rows, parts.measured)
    if isinstance(values, np.ndarray):
        values = _without_void_rows(parts, _without_strays(parts, values, listed))
    by_row, by_column = _row_labels(parts, row_noun), _column_labels(parts, column_noun)
    return labelled(values, by_row, by_column) if in_rows else labelled(values.T, by_column, by_row)


def _first_look(table: Columns) -> _Parts:
    """Find the layout, the ids, and the rows and columns that may be measurements, either way round."""
    texts, blanks = texts_and_blanks(table)
    columns = [j for j, name in enumerate(table.names) if name or j not in blanks]
    _require_values(table, table.n_rows, columns)
    layout = table.layout or _layout(table, columns)
    if layout.id_column is not None and layout.id_column < len(columns):
        id_column: int | None = columns[layout.id_column]
    else:
        id_column = find_id_column(table, columns, texts)
        if id_column in columns[1:2] and layouts.UNNAMED.fullmatch(table.names[columns[0]]):
            notes.remark("reading", "Set aside the row numbers in the first column.")
            columns = columns[1:]
    ids = [""] * table.n_rows if id_column is None else table.text([id_column])[0]
    parts = _Parts(table, layout, columns, id_column, ids, list(range(table.n_rows)), columns[layout.leading :])
    _drop_summary_rows(parts)
    if not parts.layout.strict:
        _drop_labels(parts, texts)
    _require_values(table, len(parts.rows), parts.measured)
    return parts


def _layout(table: Columns, columns: list[int]) -> Layout:
    """Recognise a tool by the ends of its header."""
    header = "".join(f"{table.names[j]}\t" for j in ends(columns, 200))
    layout = next((each for each in LAYOUTS if re.match(each.header, header, re.IGNORECASE)), PLAIN)
    if layout.refusal and not (layout.may_hold_samples and _holds_samples(table, layout)):
        raise InputError(f"{table.name} comes from {layout.name} and {layout.refusal}")
    return layout


def _holds_samples(table: Columns, layout: Layout) -> bool:
    names = filter(None, compress(table.names, table.plainly_numeric()))
    return sum(layout.measures(name) and not ANNOTATIONS["feature"].fullmatch(name) for name in names) >= _FEW_SAMPLES


def _drop_summary_rows(parts: _Parts) -> None:
    """Drop the rows that sum up the others. They may give the layout away."""
    end = _before_totals(parts.ids)
    found = {i: name for i, name in enumerate(parts.ids) if i >= end or layouts.TOOL_SUMMARIES.fullmatch(name)}
    if found:
        notes.remark("reading", f"Set aside {counted(len(found), 'summary row')}: {examples(found.values())}.")
        parts.rows = [i for i in parts.rows if i not in found]
        tools = (each for each in LAYOUTS for name in found.values() if re.fullmatch(each.summary_rows, name, re.I))
        parts.layout = next(tools, PLAIN) if parts.layout is PLAIN else parts.layout


def _before_totals(names: list[str]) -> int:
    """Count the names before any closing totals. Elsewhere "Total" may well be a sample, as in total RNA."""
    return len(names) - len(list(takewhile(layouts.TOTALS.fullmatch, reversed(names))))


def _drop_labels(parts: _Parts, texts: set[int]) -> None:
    names = parts.table.names
    numeric = [j for j in parts.measured if j != parts.id_column and j not in texts and parts.layout.measures(names[j])]
    # A nameless column beside named ones is row numbers or somebody's sums more often than a sample.
    parts.measured = [j for j in numeric if names[j]] or numeric


def _drop_by_name(parts: _Parts, row_noun: str, listed: set[str]) -> None:
    """Drop the columns whose names say that they describe the rows, unless the sample sheet lists them."""

    def without(pattern: re.Pattern[str], columns: list[int]) -> list[int]:
        return [j for j in columns if (name := parts.table.names[j]) in listed or not pattern.fullmatch(name)]

    parts.measured = without(ANNOTATIONS[row_noun], parts.measured[: _before_totals(parts.headings)])
    if row_noun == "feature" and len(others := without(layouts.EFFECTS, parts.measured)) >= _FEW_SAMPLES:
        parts.measured = others
    _require_values(parts.table, len(parts.rows), parts.measured)


def _without_strays(parts: _Parts, values: np.ndarray, listed: set[str]) -> np.ndarray:
    """Drop the columns that the sample sheet lacks, and that differ wildly from those that it lists."""
    known = np.array([name in listed for name in parts.headings])
    if known.all() or known.sum() < _FEW_SAMPLES:
        return values
    part = pd.DataFrame(values[evenly_spaced(range(len(values)), 1000)])
    sizes, ranks = part.abs().mean(), part.rank(pct=True)
    other_size = (sizes > _OTHER_SIZE * sizes[known].max()) | (sizes < sizes[known].min() / _OTHER_SIZE)
    with np.errstate(all="ignore"):  # a constant column has no correlation
        likeness = ranks.corrwith(ranks.loc[:, known].mean(axis=1)).fillna(0)
    other_profile = (likeness < _NO_PROFILE) & (likeness[known].median() > _SHARED_PROFILE)
    odd = np.asarray(~known & (other_size | other_profile))
    if not (strays := list(compress(parts.headings, odd))):
        return values
    why = "the sample sheet lacks and whose values are unlike the samples'"
    notes.warn("reading", f"Left out {counted(len(strays), 'column')} that {why}: {examples(strays)}.")
    parts.measured = list(compress(parts.measured, ~odd))
    return values[:, ~odd]


def _without_void_rows(parts: _Parts, values: np.ndarray) -> np.ndarray:
    void = [k for k, i in enumerate(parts.rows) if not parts.ids[i] and np.isnan(values[k]).all()]
    if not void or not any(parts.ids):
        return values
    notes.remark("reading", f"Set aside {counted(len(void), 'row')} with neither an id nor a value.")
    parts.rows = np.delete(parts.rows, void).tolist()
    return np.delete(values, void, axis=0)


def _row_labels(parts: _Parts, noun: str) -> pd.DataFrame:
    """Return the columns that are not measurements, indexed by the rows' ids."""
    table, measured = parts.table, parts.measured
    columns = sorted(set(parts.columns).difference(measured, [parts.id_column]))
    frame = annotation_frame(table, columns, range(table.n_rows))
    if columns:
        # Text in the midst of the measurements may be one of them that went wrong.
        amid = any(measured[0] < j < measured[-1] and not ANNOTATIONS[noun].fullmatch(table.names[j]) for j in columns)
        say, count = notes.warn if amid and noun == "feature" else notes.remark, counted(len(columns), "column")
        say("reading", f"Set aside {count} as {noun} annotations: {examples(frame.columns, 10)}.")
    return frame.iloc[parts.rows].set_axis(_ids([parts.ids[i] for i in parts.rows], noun))


def _column_labels(parts: _Parts, noun: str) -> pd.DataFrame:
    """Return the rows of traits, indexed by the ids of the measured columns."""
    traits = parts.table.traits
    ids = _ids([name.removeprefix(parts.layout.sample_prefix) for name in parts.headings], noun)
    if traits:
        notes.remark("reading", f"Took {noun} annotations from the rows above the values: {examples(traits, 10)}.")
    return pd.DataFrame({name: typed([cells[j] for j in parts.measured]) for name, cells in traits.items()}, index=ids)


def _ids(ids: list[str], noun: str) -> pd.Index:
    """Return an axis's ids, with a number for each that is missing."""
    if not any(ids):
        notes.remark("reading", f"The {noun}s have no ids, so they are numbered from {noun}_1.")
        return numbered_ids(noun, len(ids))
    if blank := [f"{noun}_{i}" for i, name in enumerate(ids, 1) if not name]:
        notes.warn("reading", f"Named {counted(len(blank), noun)} without an id by position: {examples(blank)}.")
    if noun == "feature" and 0 < len(dates := list(filter(layouts.DATES.fullmatch, ids))) < len(ids) / 2:
        notes.warn(
            "reading",
            f"Some feature ids look like dates: {examples(dates)}. A spreadsheet does that to genes such as "
            "MARCH1 and SEPT2. They are kept as they are; to get the names back, export the table again.",
        )
    return text_ids(name or f"{noun}_{i}" for i, name in enumerate(ids, 1))


def _require_values(table: Columns, n_rows: int, columns: list[int]) -> None:
    if not n_rows or not columns:
        raise InputError(
            f"There are no measurements in {table.name}, whose columns are {examples([x[:30] for x in table.names])}. "
            "A matrix has one column of ids and then columns of plain numbers."
        )


def _require_wide(parts: _Parts) -> None:
    """Refuse a long table: one in which two columns of labels repeat, and together tell the rows apart."""
    table, names = parts.table, parts.table.names
    if len(names) > _NARROW:
        return
    labels = [j for j, name in enumerate(names) if j not in parts.measured or layouts.ID_NAME.fullmatch(name)]
    cells = dict(zip(labels, table.text(labels), strict=True))
    for a, b in permutations([j for j in labels if 1 < len(set(cells[j])) <= table.n_rows / 2], 2):
        named = layouts.FEATURE_CORNER.fullmatch(names[a]) and layouts.SAMPLE_CORNER.fullmatch(names[b])
        if _crossed(cells[a], cells[b], expected=bool(named) or len(names) == len(labels) + 1):
            raise InputError(
                f"{table.name} is a long table, with a row for each pair of {names[a]!r} and {names[b]!r}. "
                "Pivot it to a row for each feature and a column for each sample, with DataFrame.pivot in pandas or "
                "pivot_wider in R."
            )


def _crossed(a: list[str], b: list[str], expected: bool) -> bool:
    """Whether each row is a pair of its own. A twentieth of all pairs will do if `expected`: zeros may be left out."""
    pairs = len(set(a)) * len(set(b))
    fills = len(a) <= pairs <= 20 * len(a) if expected else pairs == len(a) and are_features(a)
    return fills and len(set(zip(a, b, strict=True))) == len(a)
