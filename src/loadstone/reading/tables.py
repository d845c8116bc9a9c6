"""From a table's columns to profiles: which holds the ids, which are annotations, which are measurements."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import chain, permutations, takewhile

import numpy as np
import pandas as pd

from loadstone.errors import InputError, counted, examples
from loadstone.reading.cells import spread
from loadstone.reading.columns import Columns, FrameColumns
from loadstone.reading.direction import Hints, are_features, orient
from loadstone.reading.layouts import (
    ANNOTATIONS,
    DATES,
    EFFECTS,
    FEATURE_CORNER,
    ID_NAME,
    LAYOUTS,
    POSITION,
    SAMPLE_CORNER,
    TOOL_SUMMARIES,
    TOTALS,
    UNNAMED,
    Layout,
)
from loadstone.reading.numerals import classify, typed
from loadstone.reading.profiles import Profiles, doubt, labelled, numbered_ids, text_ids

# A column with a larger share of numbers is a measurement with bad cells; a few are names such as 007.
_NUMBERS_IN_TEXT = 0.2
_PLAIN = Layout("")
_NARROW = 20  # columns; a long table has no more
_FEW_SAMPLES = 3
# A column is unlike the samples if its size is this far outside their range, or if it lacks their common profile.
_OTHER_SIZE, _SHARED_PROFILE, _NO_PROFILE = 10.0, 0.7, 0.3


def table_profiles(table: Columns, hints: Hints, convention: str | None = None) -> Profiles:
    """Label a table. `convention` is the reason to take its samples from rows, unless a clue says not."""
    names, notes = table.names, list(table.notes)
    texts, empty = _text_columns(table)
    kept = [j for j, name in enumerate(names) if name or j not in empty]
    _require_values(table, table.n_rows, kept)
    layout = table.layout or _layout(table, kept)
    if layout.id_column is not None and layout.id_column < len(kept):
        id_column: int | None = kept[layout.id_column]
    else:
        id_column = _id_column(table, kept, texts)
        if id_column in kept[1:2] and UNNAMED.fullmatch(names[kept[0]]):
            notes.append("Set aside the row numbers in the first column.")
            kept = kept[1:]
    ids = [""] * table.n_rows if id_column is None else table.text([id_column])[0]
    rows, layout = _without_summaries(ids, layout, notes)
    measured = kept[layout.leading :]
    if not layout.strict:
        measured = [j for j in measured if j != id_column and j not in texts and layout.measures(names[j])]
        # A nameless column beside named ones is row numbers or somebody's sums more often than a sample.
        measured = [j for j in measured if names[j]] or measured
    _require_values(table, len(rows), measured)
    if len(names) <= _NARROW:
        labels = [j for j, name in enumerate(names) if j not in measured or ID_NAME.fullmatch(name)]
        _require_wide(table, labels, len(set(measured).difference(labels)))

    row_ids, headings = list(filter(None, ids)), [names[j] for j in measured if names[j]]
    corner = names[id_column] if id_column is not None and row_ids else ""
    samples_in, reason = orient(hints, row_ids, headings, corner, layout.name or None, convention)
    row_noun, column_noun = ("sample", "feature") if samples_in == "rows" else ("feature", "sample")
    in_sheet = (set(headings).intersection(cells) for cells in hints.samples if samples_in == "columns")
    listed: set[str] = max(in_sheet, key=len, default=set())
    if not layout.strict:
        del measured[_before_totals([names[j] for j in measured]) :]
        measured = [j for j in measured if names[j] in listed or not ANNOTATIONS[row_noun].fullmatch(names[j])]
        if samples_in == "columns":
            others = [j for j in measured if names[j] in listed or not EFFECTS.fullmatch(names[j])]
            measured = others if len(others) >= _FEW_SAMPLES else measured
        _require_values(table, len(rows), measured)

    values = table.numbers(rows, measured)
    if listed and isinstance(values, np.ndarray):
        odd = _unlike_listed(values, np.array([names[j] in listed for j in measured]))
        if strays := [names[j] for j in np.array(measured)[odd]]:
            why = "the sample sheet lacks and whose values are unlike the samples'"
            notes.append(doubt(f"Left out {counted(len(strays), 'column')} that {why}: {examples(strays)}."))
            values, measured = values[:, ~odd], np.array(measured)[~odd].tolist()
    unnamed = [k for k, i in enumerate(rows) if not ids[i]] if row_ids and isinstance(values, np.ndarray) else []
    if void := [k for k in unnamed if np.isnan(values[k]).all()]:
        notes.append(f"Set aside {counted(len(void), 'row')} with neither an id nor a value.")
        rows, values = np.delete(rows, void), np.delete(values, void, axis=0)
    described = sorted(set(kept).difference(measured, [id_column]))
    by_row = _annotations(table, described, measured, row_noun, notes).iloc[rows]
    by_row.index = _ids([ids[i] for i in rows], row_noun, notes)
    by_column = pd.DataFrame(
        {trait: typed([cells[j] for j in measured]) for trait, cells in table.traits.items()},
        index=_ids([names[j].removeprefix(layout.sample_prefix) for j in measured], column_noun, notes),
    )
    if table.traits:
        notes.append(f"Took {column_noun} annotations from the rows above the values: {examples(table.traits, 10)}.")
    if samples_in == "rows":
        return labelled(values, by_row, by_column, [reason, *notes])
    return labelled(values.T, by_column, by_row, [reason, *notes])


def _layout(table: Columns, columns: list[int]) -> Layout:
    """Recognise a tool by the ends of its header."""
    header = "".join(f"{table.names[j]}\t" for j in _edges(columns, 200))
    layout = next((each for each in LAYOUTS if re.match(each.header, header, re.IGNORECASE)), _PLAIN)
    if layout.refusal and not (layout.may_hold_samples and _holds_samples(table, columns, layout)):
        raise InputError(f"{table.name} comes from {layout.name} and {layout.refusal}")
    return layout


def _holds_samples(table: Columns, columns: list[int], layout: Layout) -> bool:
    numeric = table.plainly_numeric()
    names = [table.names[j] for j in columns if numeric[j] and table.names[j]]
    return sum(layout.measures(name) and not ANNOTATIONS["feature"].fullmatch(name) for name in names) >= _FEW_SAMPLES


def _require_wide(table: Columns, labels: list[int], n_measured: int) -> None:
    """Refuse a long table: one in which two of the `labels` columns repeat, and together tell the rows apart."""
    cells = dict(zip(labels, table.text(labels), strict=True))
    sizes = {j: len(set(cells[j])) for j in labels}
    repeating = [j for j in labels if 1 < sizes[j] <= table.n_rows / 2]
    for a, b in permutations(repeating, 2):
        # At least a twentieth of all pairs are there, since a long table may leave out its zeros.
        if (
            table.n_rows <= sizes[a] * sizes[b] <= 20 * table.n_rows
            and (
                n_measured == 1
                or (FEATURE_CORNER.fullmatch(table.names[a]) and SAMPLE_CORNER.fullmatch(table.names[b]))
                or (are_features(cells[a]) and sizes[a] * sizes[b] == table.n_rows)
            )
            and len(set(zip(cells[a], cells[b], strict=True))) == table.n_rows
        ):
            raise InputError(
                f"{table.name} is a long table, with a row for each pair of {table.names[a]!r} and "
                f"{table.names[b]!r}. Pivot it to a row for each feature and a column for each sample, with "
                "DataFrame.pivot in pandas or pivot_wider in R."
            )


def _unlike_listed(values: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """Mark the columns that are not `listed`, and that differ wildly from those that are."""
    if listed.all() or listed.sum() < _FEW_SAMPLES:
        return np.zeros_like(listed)
    part = pd.DataFrame(values[spread(range(len(values)), 1000)])
    sizes, ranks = part.abs().mean(), part.rank(pct=True)
    other_size = (sizes > _OTHER_SIZE * sizes[listed].max()) | (sizes < sizes[listed].min() / _OTHER_SIZE)
    with np.errstate(all="ignore"):  # a constant column has no correlation
        likeness = ranks.corrwith(ranks.loc[:, listed].mean(axis=1)).fillna(0)
    other_profile = (likeness < _NO_PROFILE) & (likeness[listed].median() > _SHARED_PROFILE)
    return np.asarray(~listed & (other_size | other_profile))


def _edges(columns: list[int], count: int) -> list[int]:
    return columns[:count] + columns[count:][-count:]


def _without_summaries(ids: list[str], layout: Layout, notes: list[str]) -> tuple[np.ndarray, Layout]:
    """Return the rows that are not summaries of the others, and the layout, which those may give away."""
    end = _before_totals(ids)
    found = {i: name for i, name in enumerate(ids) if i >= end or TOOL_SUMMARIES.fullmatch(name)}
    if found:
        notes.append(f"Set aside {counted(len(found), 'summary row')}: {examples(found.values())}.")
    tools = (
        each for each in LAYOUTS for name in found.values() if re.fullmatch(each.summary_rows, name, re.IGNORECASE)
    )
    return np.delete(np.arange(len(ids)), list(found)), next(tools, _PLAIN) if layout is _PLAIN else layout


def _before_totals(names: list[str]) -> int:
    """Count the names before any closing totals. Elsewhere "Total" may well be a sample, as in total RNA."""
    return len(names) - len(list(takewhile(TOTALS.fullmatch, reversed(names))))


def _text_columns(table: Columns) -> tuple[set[int], set[int]]:
    """Return the columns that hold text, and those that hold nothing."""
    doubtful = np.flatnonzero(~table.plainly_numeric()).tolist()
    cells = [cell for column in table.text(doubtful) for cell in column]
    numbers, words = (mask.reshape(len(doubtful), table.n_rows).sum(axis=1) for mask in classify(cells))
    columns = np.array(doubtful, dtype=int)
    texts = set(columns[numbers < _NUMBERS_IN_TEXT * (numbers + words)].tolist())
    if isinstance(table, FrameColumns):  # a category or an index level is no measurement, whatever it holds
        texts |= {j for j in doubtful if table.is_label(j)}
    return texts, set(columns[numbers + words == 0].tolist())


def _id_column(table: Columns, kept: list[int], texts: set[int]) -> int | None:
    """Return the column of ids, if there is one."""
    names, first = table.names, kept[0]
    edges = _edges(kept, 20)
    in_memory, indexed = (True, bool(table.levels)) if isinstance(table, FrameColumns) else (False, False)

    @cache
    def cells(j: int) -> list[str]:
        return table.text([j])[0]

    def distinct(j: int) -> float:
        return len(set(cells(j))) / table.n_rows

    def whole(j: int) -> bool:  # nearly all, since a row of units or totals may be among them
        return sum(cell.removesuffix(".0").isdecimal() for cell in cells(j)) > 0.9 * table.n_rows

    def headed_as_ids(j: int) -> bool:
        return bool(ID_NAME.fullmatch(names[j].lstrip("# "))) and (j in texts or whole(j))

    nameless = table.named and not names[first]
    if nameless or (UNNAMED.fullmatch(names[first]) and whole(first) and distinct(first) == 1):
        # R and pandas write row numbers in front of the real ids.
        real = (j for j in kept[1:2] if headed_as_ids(j) or (j in texts and distinct(j) > 0.9))
        if whole(first) and (second := next(real, None)) is not None:
            return second
        if nameless or cells(first)[:3] in (["0", "1", "2"], ["1", "2", "3"]):
            return first
    if indexed or ID_NAME.fullmatch(names[first].lstrip("# ")):
        return first
    by_name = sorted(filter(headed_as_ids, edges), key=lambda j: j not in texts)
    wordy = classify(cells(first))[1].mean() > 0.5 and not POSITION.fullmatch(names[first])
    # In a DataFrame a repeated label is a trait. In a file it is an id, and the repeats are reported.
    if wordy and (distinct(first) == 1 or not (in_memory or (by_name and distinct(first) < 0.5))):
        return first
    by_content = (j for j in edges if j in texts and distinct(j) == 1)
    if (other := next(chain(by_name, by_content), None)) is not None:
        return other
    # Whole numbers that never repeat, in front of decimals, are ids whatever their heading.
    counted_off = not in_memory and whole(first) and distinct(first) == 1
    return first if counted_off and len(kept) > 1 and not any(map(whole, kept[1:4])) else None


def _require_values(table: Columns, n_rows: int, columns: list[int]) -> None:
    if not n_rows or not columns:
        raise InputError(
            f"There are no measurements in {table.name}, whose columns are {examples([x[:30] for x in table.names])}. "
            "A matrix has one column of ids and then columns of plain numbers."
        )


def _annotations(table: Columns, columns: list[int], measured: list[int], noun: str, notes: list[str]) -> pd.DataFrame:
    frame = annotation_frame(table, columns, table.text(columns))
    if columns:
        note = f"Set aside {counted(len(columns), 'column')} as {noun} annotations: {examples(frame.columns, 10)}."
        # Text in the midst of the measurements may be one of them that went wrong.
        amid = any(measured[0] < j < measured[-1] and not ANNOTATIONS[noun].fullmatch(table.names[j]) for j in columns)
        notes.append(doubt(note) if amid and noun == "feature" else note)
    return frame


def annotation_frame(table: Columns, columns: Sequence[int], texts: list[list[str]]) -> pd.DataFrame:
    """Return columns, whose cells are `texts`, in their own types and under names that differ."""
    annotations = {}
    for j, cells in zip(columns, texts, strict=True):
        name = table.names[j] or f"column_{j + 1}"
        annotations[f"{name}_{j + 1}" if name in annotations else name] = table.annotation(j, cells)
    return pd.DataFrame(annotations, index=pd.RangeIndex(table.n_rows))


def _ids(ids: list[str], noun: str, notes: list[str]) -> pd.Index:
    """Return an axis's ids, with a number for each that is missing."""
    if not any(ids):
        notes.append(f"The {noun}s have no ids, so they are numbered from {noun}_1.")
        return numbered_ids(noun, len(ids))
    if blank := [f"{noun}_{i}" for i, name in enumerate(ids, 1) if not name]:
        notes.append(doubt(f"Named {counted(len(blank), noun)} without an id by position: {examples(blank)}."))
    dates = [name for name in ids if DATES.fullmatch(name)] if noun == "feature" else []
    if 0 < len(dates) < len(ids) / 2:
        notes.append(
            doubt(
                f"Some feature ids look like dates: {examples(dates)}. A spreadsheet does that to genes such as "
                "MARCH1 and SEPT2. They are kept as they are; to get the names back, export the table again."
            )
        )
    return text_ids(name or f"{noun}_{i}" for i, name in enumerate(ids, 1))
