"""From a table's columns to profiles: which holds the ids, which are annotations, which are measurements."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from loadstone.errors import InputError, counted, examples
from loadstone.io.columns import Columns, FrameColumns
from loadstone.io.layouts import (
    ANNOTATIONS,
    DATES,
    ID_NAME,
    LAYOUTS,
    POSITION,
    TOOL_SUMMARIES,
    TOTALS,
    UNNAMED,
    Layout,
)
from loadstone.io.numerals import classify, typed
from loadstone.io.orientation import Hints, orient
from loadstone.io.profiles import Profiles, doubt, labelled, numbered_ids, text_ids

# A column with a larger share of numbers is a measurement with bad cells; a few are names such as 007.
_NUMBERS_IN_TEXT = 0.2
_PLAIN = Layout("")


def table_profiles(table: Columns, hints: Hints, convention: str | None = None) -> Profiles:
    """Label a table. `convention` is the reason to take its samples from rows, unless the hints say not."""
    names, notes = table.names, list(table.notes)
    texts, empty = _text_columns(table)
    kept = [j for j, name in enumerate(names) if name or j not in empty]
    header = "".join(f"{names[j]}\t" for j in kept[:200])
    layout = table.layout or next((x for x in LAYOUTS if re.match(x.header, header, re.IGNORECASE)), _PLAIN)
    if layout.refusal:
        raise InputError(f"{table.name} comes from {layout.name} and {layout.refusal}")

    if layout.id_column is not None and layout.id_column < len(kept):
        id_column: int | None = kept[layout.id_column]
    else:
        id_column, kept = _id_column(table, kept, texts, notes)
    ids = [] if id_column is None else table.text([id_column])[0]
    summaries = [i for i, name in enumerate(ids) if _is_summary(name, last=i >= len(ids) - 3)]
    if summaries:
        notes.append(
            f"Set aside {counted(len(summaries), 'summary row')}: {examples([ids[i] for i in summaries])}."
        )
        if layout is _PLAIN:
            by_rows = (
                x for x in LAYOUTS for i in summaries if re.fullmatch(x.summary_rows, ids[i], re.IGNORECASE)
            )
            layout = next(by_rows, _PLAIN)
    rows = np.setdiff1d(np.arange(table.n_rows), summaries)

    others = [j for j in kept if j != id_column]
    described = re.compile(layout.annotations, re.IGNORECASE)
    measured = [
        j
        for j in kept[layout.leading :]
        if j != id_column
        and j not in texts
        and not described.fullmatch(names[j])
        and names[j].startswith(layout.sample_prefix)
    ]
    _require_values(table, rows, measured)
    if convention and hints.samples_in is None and layout is _PLAIN:
        samples_in, reason = "rows", f"Samples are in rows, {convention}."
    else:
        headings = [names[j] for j in measured if names[j]]
        corner = "" if id_column is None else names[id_column]
        samples_in, reason = orient(hints, ids, headings, corner, layout.name or None)
    row_noun, column_noun = ("sample", "feature") if samples_in == "rows" else ("feature", "sample")
    measured = [j for j in measured if not ANNOTATIONS[row_noun].fullmatch(names[j])]
    _require_values(table, rows, measured)

    values = table.numbers(rows, measured)
    if ids and (padding := [not ids[i] and np.isnan(row).all() for i, row in zip(rows, values, strict=True)]):
        if any(padding):
            notes.append(f"Set aside {counted(sum(padding), 'row')} with neither an id nor a value.")
            rows, values = rows[~np.array(padding)], values[~np.array(padding)]
    by_row = _annotations(table, sorted(set(others).difference(measured)), measured, row_noun, notes).iloc[
        rows
    ]
    by_row.index = _ids([ids[i] for i in rows] if ids else [""] * len(rows), row_noun, notes)
    by_column = pd.DataFrame(
        {trait: typed([cells[j] for j in measured]) for trait, cells in table.traits.items()},
        index=_ids([names[j].removeprefix(layout.sample_prefix) for j in measured], column_noun, notes),
    )
    if table.traits:
        notes.append(f"Took {column_noun} annotations from above the values: {examples(table.traits, 10)}.")
    if samples_in == "rows":
        return labelled(values, by_row, by_column, [reason, *notes])
    return labelled(values.T, by_column, by_row, [reason, *notes])


def _is_summary(name: str, last: bool) -> bool:
    return bool(TOOL_SUMMARIES.fullmatch(name) or (last and TOTALS.fullmatch(name)))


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


def _id_column(
    table: Columns, kept: list[int], texts: set[int], notes: list[str]
) -> tuple[int | None, list[int]]:
    """Return the column of ids, if any, and the columns that remain once row numbers are dropped."""
    if not kept:
        return None, kept
    names, first = table.names, kept[0]
    cells = table.text([first])[0]
    whole = all(cell.isdecimal() for cell in cells)
    if whole and UNNAMED.fullmatch(names[first]) and len(kept) > 1:
        second = kept[1]
        distinct = second in texts and len(set(table.text([second])[0])) > 0.9 * table.n_rows
        if distinct or ID_NAME.fullmatch(names[second]):
            notes.append("Set aside the row numbers in the first column.")
            return second, kept[1:]
    id_named = [j for j in (*kept[:20], *kept[-20:]) if ID_NAME.fullmatch(names[j].lstrip("# "))]
    if first in id_named or (table.named and UNNAMED.fullmatch(names[first]) and (whole or not names[first])):
        return first, kept
    if isinstance(table, FrameColumns) and table.levels:
        return first, kept
    wordy = first in texts or classify(cells)[1].mean() > 0.5
    if wordy and not POSITION.fullmatch(names[first]) and (len(set(cells)) > len(cells) / 2 or not id_named):
        # In memory a repeated label is a trait. In a file the first column is the ids, and repeats are reported.
        return (None if isinstance(table, FrameColumns) and len(set(cells)) < len(cells) else first), kept
    if id_named:
        return id_named[0], kept
    if whole and len(set(cells)) == len(cells) > 1 and not isinstance(table, FrameColumns):
        if not all(cell.isdecimal() for column in table.text(kept[1:3]) for cell in column):
            return first, kept
    return None, kept


def _require_values(table: Columns, rows: np.ndarray, measured: list[int]) -> None:
    if not measured or not rows.size:
        raise InputError(
            f"There are no measurements in {table.name}, whose columns are {examples([x[:30] for x in table.names])}. "
            "A matrix has one column of ids and then columns of plain numbers."
        )


def _annotations(
    table: Columns, columns: list[int], measured: list[int], noun: str, notes: list[str]
) -> pd.DataFrame:
    frame = annotation_frame(table, columns, table.text(columns))
    if columns:
        note = f"Set aside {counted(len(columns), 'column')} as {noun} annotations: {examples(frame.columns, 10)}."
        # Text in the midst of the measurements may be one of them that went wrong.
        amid = any(
            measured[0] < j < measured[-1] and not ANNOTATIONS[noun].fullmatch(table.names[j])
            for j in columns
        )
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
        notes.append(
            doubt(f"Named {counted(len(blank), noun)} without an id by position: {examples(blank)}.")
        )
    dates = [name for name in ids if DATES.fullmatch(name)] if noun == "feature" else []
    if 0 < len(dates) < len(ids) / 2:
        notes.append(
            doubt(
                f"Some feature ids look like dates: {examples(dates)}. A spreadsheet does that to genes such as "
                "MARCH1 and SEPT2. They are kept as they are; to get the names back, export the table again."
            )
        )
    return text_ids(name or f"{noun}_{i}" for i, name in enumerate(ids, 1))
