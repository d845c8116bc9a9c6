"""Sample and feature sheets, joined by id."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.reading.columns import annotation_frame
from loadstone.reading.numerals import classify
from loadstone.reading.respelling import likely_twins
from loadstone.reading.sheet_keys import Key, Sheet, find_key
from loadstone.reading.tidying import tidied
from loadstone.reading.vocabulary import PER_RUN

_FEW_LEVELS = 5  # 1, 2, 3 and "unknown" are groups anyway


def join(annotations: pd.DataFrame, sheets: Sequence[Sheet], noun: str, heading: str | None = None) -> pd.DataFrame:
    """Add a sheet's columns to `annotations`, whose index holds the ids. `heading` is that of the sheet's own ids."""
    ids = annotations.index
    key = find_key(dict.fromkeys(ids), sheets, noun, heading)
    sheet = key.sheet
    columns = [j for j in range(len(sheet.texts)) if j != key.column and not _is_padding(sheet, j)]
    # Only the matched rows decide a column's type, so that a row of units or totals does not.
    rows = [i for i, cell in enumerate(key.cells) if cell in key.ids]
    frame = annotation_frame(sheet.table, columns, np.array(rows)).set_axis([key.ids[key.cells[i]] for i in rows])
    if noun == "sample":
        frame = tidied(frame)
        _warn_of_nearly_numeric(frame, [[sheet.texts[j][i] for i in rows] for j in columns])
    if not frame.index.is_unique:
        frame = _merge_repeats(frame, ids, sheet.table.name)
    _tell_unmatched(ids, key, noun)
    if replaced := [name for name in frame if name in annotations]:
        notes.remark("reading", f"The {noun} sheet replaces the data's own {examples(replaced)}.")
    both = annotations.drop(columns=replaced).reset_index(drop=True), frame.reindex(ids).reset_index(drop=True)
    return pd.concat(both, axis=1).set_axis(ids)


def _is_padding(sheet: Sheet, column: int) -> bool:
    """Whether a column has no name, and holds nothing or only row numbers."""
    return sheet.table.names[column] in ("", "Unnamed: 0") and all(
        map(str.isdecimal, filter(None, sheet.texts[column]))
    )


def _tell_unmatched(ids: pd.Index, key: Key, noun: str) -> None:
    absent = ids[~ids.isin(key.ids.values())].unique()
    extra = dict.fromkeys(cell for cell in key.cells if cell and cell not in key.ids)
    if len(absent):
        lacking = f"The {noun} sheet lacks {counted(len(absent), noun)}, left unannotated: {examples(absent)}."
        notes.warn("reading", lacking + likely_twins(absent, extra))
    if extra:
        say = notes.warn if noun == "sample" else notes.remark  # feature sheets often cover a whole genome
        say("reading", f"The {noun} sheet lists {counted(len(extra), 'id')} that the data lack: {examples(extra)}.")


def _warn_of_nearly_numeric(frame: pd.DataFrame, texts: list[list[str]]) -> None:
    """Warn of each column that a few cells keep from being numbers, since it would be tested as groups."""
    for name, cells in zip(frame.columns, texts, strict=True):
        if frame[name].dtype.kind == "O" and frame[name].dtype != "category":
            number, text = classify(cells)
            odd = [cell for cell, wordy in zip(cells, text, strict=True) if wordy or re.search(r"\d\W\d{3}\b", cell)]
            if odd and number.sum() > 4 * text.sum() and len(set(cells)) > _FEW_LEVELS:
                notes.warn("reading", f"{name!r} is taken as text: it holds {examples(odd, 3)} among its numbers.")


def _merge_repeats(frame: pd.DataFrame, ids: pd.Index, name: str) -> pd.DataFrame:
    """Keep one row for each id. Rows may disagree in a sheet that has one for each lane, and nowhere else."""
    repeated = frame[frame.index.duplicated(keep=False)]
    disagree = repeated.astype(str).where(repeated.notna()).groupby(level=0).nunique() > 1
    # Where the data repeat an id too, no row can be told to be the right one: leave what differs blank.
    conflicts = disagree.index[disagree.any(axis=1)].difference(ids[ids.duplicated()])
    differing = disagree.columns[disagree.loc[conflicts].any()]
    merged = frame.groupby(level=0, sort=False).first()
    merged = merged.mask(disagree.reindex(merged.index, fill_value=False))
    if conflicts.empty:
        repeats = examples(disagree.index)
        notes.warn("reading", f"{name} lists {repeats} more than once; the values that their rows share are kept.")
    elif 2 * len(conflicts) > len(merged) or any(map(PER_RUN.fullmatch, differing)):
        say = notes.remark if all(map(PER_RUN.fullmatch, differing)) else notes.warn
        say("reading", f"{name} has several rows for an id. Dropped {examples(differing, 10)}, in which those differ.")
    else:
        raise InputError(
            f"{name} lists {examples(conflicts)} more than once, with different values of {examples(differing)}. "
            "Keep one row for each id."
        )
    return merged.drop(columns=differing)
