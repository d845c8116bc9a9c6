"""Sample and feature sheets, joined by id."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from loadstone.errors import InputError, counted, examples
from loadstone.reading.columns import Columns, FrameColumns
from loadstone.reading.layouts import ID_NAME
from loadstone.reading.numerals import classify, typed
from loadstone.reading.profiles import doubt
from loadstone.reading.tables import annotation_frame

_LEAST_OVERLAP = 0.2  # of the shorter list; below this, the few matches are likely to be chance
_FEW_LEVELS = 5  # 1, 2, 3 and "unknown" are groups anyway


@dataclass(frozen=True, slots=True)
class Sheet:
    """A table of annotations, with every column also as text, since any may hold the ids."""

    table: Columns
    texts: list[list[str]]


def as_sheets(tables: Iterable[Columns]) -> list[Sheet]:
    """Prepare the tables of one source. Only a workbook has several."""
    return [Sheet(table, table.text(range(len(table.names)))) for table in tables]


def join(annotations: pd.DataFrame, sheets: Sequence[Sheet], noun: str) -> tuple[pd.DataFrame, list[str]]:
    """Add the best-matching sheet's columns to `annotations`, whose index holds the ids. Also return notes."""
    ids = annotations.index
    present = set(ids)

    def merit(choice: tuple[Sheet, int]) -> tuple[int, bool]:
        sheet, j = choice
        return len(present.intersection(sheet.texts[j])), bool(ID_NAME.fullmatch(sheet.table.names[j].lstrip("#")))

    choices = [(sheet, j) for sheet in sheets for j in range(len(sheet.texts))]
    if not choices:
        raise InputError(f"The {noun} sheet has no columns. Give it one of {noun} ids.")
    sheet, key = max(choices, key=merit)
    table, keys = sheet.table, pd.Index(sheet.texts[key], dtype=object)
    absent = ids[~ids.isin(keys)].unique()
    extra = keys[~keys.isin(present) & (keys != "")].unique()
    matched = len(present) - len(absent)
    if not matched or matched < _LEAST_OVERLAP * min(len(present), table.n_rows):
        raise _mismatch(sheet, key, matched, absent, noun)
    if table.names[key] in absent:
        raise InputError(f"{table.name} has no header: its first row is the {noun} {table.names[key]}. Add one.")

    columns = [j for j, cells in enumerate(sheet.texts) if j != key and not _is_padding(table.names[j], cells)]
    rows = np.flatnonzero(keys.isin(present))
    frame = _typed_rows(sheet, columns, rows).set_axis(keys[rows])
    by = repr(table.names[key]) if table.names[key] else key + 1
    notes = [f"Joined {table.name} by its column {by}, for {matched:,} of {counted(len(present), f'{noun} id')}."]
    if noun == "sample":
        notes += _nearly_numeric(frame, [[sheet.texts[j][i] for i in rows] for j in columns])
    if not frame.index.is_unique:
        frame = _merge_repeats(frame, ids, table.name, notes)
    if len(absent):
        lacking = f"The {noun} sheet lacks {counted(len(absent), noun)}, left unannotated: {examples(absent)}."
        notes.append(doubt(lacking + _respelling(absent, extra)))
    if len(extra):
        unused = f"The {noun} sheet lists {counted(len(extra), 'id')} that the data lack: {examples(extra)}."
        notes.append(doubt(unused) if noun == "sample" else unused)  # feature sheets often cover a whole genome
    if replaced := [name for name in frame if name in annotations]:
        notes.append(f"The {noun} sheet replaces the data's own {examples(replaced)}.")
    both = [annotations.drop(columns=replaced), frame.reindex(ids)]
    return pd.concat([part.reset_index(drop=True) for part in both], axis=1).set_axis(ids), notes


def _is_padding(name: str, cells: list[str]) -> bool:
    """Whether a column has no name, and holds nothing or only row numbers."""
    return name in ("", "Unnamed: 0") and all(cell.isdecimal() for cell in filter(None, cells))


def _typed_rows(sheet: Sheet, columns: list[int], rows: np.ndarray) -> pd.DataFrame:
    """Return the matched rows. Only they decide a column's type, so that a row of units or totals does not."""
    frame = annotation_frame(sheet.table, columns, [sheet.texts[j] for j in columns]).iloc[rows]
    if not isinstance(sheet.table, FrameColumns) and len(rows) < sheet.table.n_rows:
        retyped = (typed([sheet.texts[j][i] for i in rows]) for j in columns)
        return pd.DataFrame(dict(zip(frame.columns, retyped, strict=True)), index=rows)
    return frame


def _nearly_numeric(frame: pd.DataFrame, texts: list[list[str]]) -> list[str]:
    """Warn of each column that a few cells keep from being numbers, since it would be tested as groups."""
    notes = []
    for name, cells in zip(frame.columns, texts, strict=True):
        if frame[name].dtype.kind == "O" and frame[name].dtype != "category":
            number, text = classify(cells)
            odd = [cell for cell, wordy in zip(cells, text, strict=True) if wordy or re.search(r"\d\W\d{3}\b", cell)]
            if odd and number.sum() > 4 * text.sum() and len(set(cells)) > _FEW_LEVELS:
                notes.append(doubt(f"{name!r} is taken as text: it holds {examples(odd, 3)} among its numbers."))
    return notes


def _merge_repeats(frame: pd.DataFrame, ids: pd.Index, name: str, notes: list[str]) -> pd.DataFrame:
    """Keep one row for each id, and refuse rows that disagree."""
    repeated = frame[frame.index.duplicated(keep=False)]
    disagree = repeated.astype(str).groupby(level=0).nunique(dropna=False) > 1
    # Where the data repeat an id too, no row can be told to be the right one: leave what differs blank.
    conflicts = disagree.index[disagree.any(axis=1)].difference(ids[ids.duplicated()])
    if len(conflicts):
        raise InputError(
            f"{name} lists {examples(conflicts)} more than once, with different values of "
            f"{examples(disagree.columns[disagree.loc[conflicts].any()])}. Keep one row for each id."
        )
    kept = "the values that their rows share are kept"
    notes.append(doubt(f"{name} lists {examples(disagree.index)} more than once; {kept}."))
    frame = frame[~frame.index.duplicated()]
    return frame.mask(disagree.reindex(frame.index, fill_value=False))


def _mismatch(sheet: Sheet, key: int, matched: int, absent: pd.Index, noun: str) -> InputError:
    hints = (_respelling(absent, cells) for cells in sheet.texts)
    hint = next(filter(None, hints), "")
    if absent.isin(sheet.table.names).sum() > 1:
        hint = f" The ids are in its header: save it with one row for each {noun}."
    return InputError(
        f"{f'Only {matched:,}' if matched else 'None'} of the {noun} ids occur in {sheet.table.name}. The data have "
        f"{examples(absent, 3)}; the sheet has {examples([cell[:40] for cell in sheet.texts[key]], 3)}. Sheets "
        f"are joined by id, never by position, so one column must hold the same ids.{hint}"
    )


def _respelling(ours: Iterable[str], theirs: Iterable[str]) -> str:
    """Point out two ids that differ only as R or a spreadsheet would make them differ."""

    def loose(name: str) -> str:
        return re.sub(r"^x(?=\d|\W)|[\W_]", "", name.lower()).lstrip("0")

    spellings = {loose(name): name for name in theirs if loose(name)}
    for name in ours:
        if twin := spellings.get(loose(name)):
            return (
                f" {name!r} and {twin!r} may be the same: R rewrites S-1 as S.1 and 2b as X2b unless "
                "check.names = FALSE, and spreadsheets drop leading zeros. Spell them alike in both files."
            )
    return ""
