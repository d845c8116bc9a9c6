"""Sample and feature sheets, joined by id."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.reading.columns import Columns, annotation_frame
from loadstone.reading.layouts import names_ids
from loadstone.reading.numerals import classify

_LEAST_OVERLAP = 0.2  # of the shorter list; below this, the few matches are likely to be chance
_FEW_LEVELS = 5  # 1, 2, 3 and "unknown" are groups anyway


class Sheet:
    """A table of annotations, with every column also as text, since any may hold the ids."""

    def __init__(self, table: Columns) -> None:
        self.table, self.texts = table, table.text(range(len(table.names)))
        # A column without a name that holds nothing, or only row numbers, is padding.
        named = [name not in ("", "Unnamed: 0") for name in table.names]
        self.filled = [j for j, x in enumerate(self.texts) if named[j] or not all(map(str.isdecimal, filter(None, x)))]


def join(annotations: pd.DataFrame, sheets: Sequence[Sheet], noun: str) -> pd.DataFrame:
    """Add the best-matching sheet's columns to `annotations`, whose index holds the ids."""
    ids = annotations.index
    sheet, key = _key_column(ids, sheets, noun)
    keys = pd.Index(sheet.texts[key], dtype=object)
    columns = [j for j in sheet.filled if j != key]
    rows = np.flatnonzero(keys.isin(ids)).tolist()  # only these decide the types, so that a row of units does not
    frame = annotation_frame(sheet.table, columns, rows).set_axis(keys[rows])
    if noun == "sample":
        _warn_of_nearly_numeric(frame, [[sheet.texts[j][i] for i in rows] for j in columns])
    if not frame.index.is_unique:
        frame = _merge_repeats(frame, ids, sheet.table.name)
    _tell_unmatched(ids, keys, noun)
    if replaced := [name for name in frame if name in annotations]:
        notes.remark("reading", f"The {noun} sheet replaces the data's own {examples(replaced)}.")
    both = annotations.drop(columns=replaced).reset_index(drop=True), frame.reindex(ids).reset_index(drop=True)
    return pd.concat(both, axis=1).set_axis(ids)


def _key_column(ids: pd.Index, sheets: Sequence[Sheet], noun: str) -> tuple[Sheet, int]:
    """Return the sheet and the column that hold the most of the ids."""
    present = set(ids)
    matches = {(sheet, j): len(present.intersection(cells)) for sheet in sheets for j, cells in enumerate(sheet.texts)}
    if not matches:
        raise InputError(f"The {noun} sheet has no columns. Give it one of {noun} ids.")
    sheet, key = max(matches, key=lambda choice: (matches[choice], names_ids(choice[0].table.names[choice[1]])))
    table, matched, absent = sheet.table, matches[sheet, key], ids[~ids.isin(sheet.texts[key])].unique()
    if not matched or matched < _LEAST_OVERLAP * min(len(present), table.n_rows):
        raise _mismatch(sheet, key, matched, absent, noun)
    if table.names[key] in absent:
        raise InputError(f"{table.name} has no header: its first row is the {noun} {table.names[key]}. Add one.")
    by, of = repr(table.names[key]) if table.names[key] else key + 1, counted(len(present), f"{noun} id")
    notes.remark("reading", f"Joined {table.name} by its column {by}, for {matched:,} of {of}.")
    return sheet, key


def _tell_unmatched(ids: pd.Index, keys: pd.Index, noun: str) -> None:
    absent, extra = ids[~ids.isin(keys)].unique(), keys[~keys.isin(ids) & (keys != "")].unique()
    if len(absent):
        lacking = f"The {noun} sheet lacks {counted(len(absent), noun)}, left unannotated: {examples(absent)}."
        notes.warn("reading", lacking + _respelling(absent, extra))
    if len(extra):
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
    repeats = examples(disagree.index)
    notes.warn("reading", f"{name} lists {repeats} more than once; the values that their rows share are kept.")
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
