"""Which column of a sheet holds the ids. A wrong choice gives wrong labels that nothing later can notice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.reading.cells import JOINT, Grid, as_arrow
from loadstone.reading.columns import Columns, TextColumns
from loadstone.reading.respelling import likely_twins, respelled
from loadstone.reading.vocabulary import ORDER, SAMPLE_STEMS, UNNAMED, names_ids

_LEAST_OVERLAP = 0.2  # of the shorter list; below this, the few matches are likely to be chance


class Sheet:
    """A table of annotations, with every column also as text, since any may hold the ids."""

    def __init__(self, table: Columns) -> None:
        self.table, self.texts = table, [cells.to_pylist() for cells in table.text(range(len(table.names)))]

    def turned(self) -> "Sheet":
        """Return the sheet with its header as its first column."""
        rows = [JOINT.join([name, *cells]) for name, cells in zip(self.table.names[1:], self.texts[1:], strict=True)]
        body = Grid(f"{self.table.name}, turned round,", as_arrow(rows), np.ones(len(rows), dtype=int))
        return Sheet(TextColumns([self.table.names[0], *self.texts[0]], body))


@dataclass(frozen=True, slots=True, eq=False)
class Key:
    """A column of a sheet, and the ids that its cells stand for."""

    sheet: Sheet
    column: int
    ids: dict[str, str]  # by cell, for the cells that match

    @property
    def heading(self) -> str:
        return self.sheet.table.names[self.column]

    @property
    def name(self) -> str:
        return repr(self.heading) if self.heading else str(self.column + 1)

    @property
    def cells(self) -> list[str]:
        return self.sheet.texts[self.column]

    @property
    def counts_rows(self) -> bool:
        """Whether it looks like the row numbers that R and pandas write."""
        counts = (all(cell == str(i) for i, cell in enumerate(self.cells, start)) for start in (0, 1))
        return bool(UNNAMED.fullmatch(self.heading)) and any(counts)

    @property
    def is_position(self) -> bool:
        return self.counts_rows or bool(ORDER.fullmatch(self.heading))

    @property
    def is_named_as_id(self) -> bool:
        return names_ids(self.heading) and not self.is_position

    @property
    def may_be_id(self) -> bool:
        return self.is_named_as_id or bool(SAMPLE_STEMS.fullmatch(self.heading))

    def pairs_like(self, other: "Key") -> bool:
        """Whether no row goes to one id by this column and to another by the other."""
        pairs = zip(map(self.ids.get, self.cells), map(other.ids.get, other.cells), strict=True)
        return all(a == b for a, b in pairs if a and b)


def find_key(ids: dict[str, None], sheets: Sequence[Sheet], noun: str, heading: str | None) -> Key:
    """Return the column to join on, and tell of it. `heading` is the user's choice."""
    keys = _matched_columns(ids, sheets, noun, heading)
    if heading is None:
        keys += _matched_headers(ids, sheets, max(len(key.ids) for key in keys))
    best = max(keys, key=lambda key: (len(key.ids), key.is_named_as_id))
    if not _suffices(best, ids):
        raise _mismatch(best, ids, noun)
    key = _among_rivals(best, [each for each in keys if each.sheet is best.sheet], noun) if heading is None else best
    table = key.sheet.table
    if key.heading in ids and key.heading not in key.ids.values():
        raise InputError(f"{table.name} has no header: its first row is the {noun} {key.heading}. Add one.")
    text = f"Joined {table.name} by its column {key.name}, for {len(key.ids):,} of {counted(len(ids), f'{noun} id')}."
    if changed := [(cell, name) for cell, name in key.ids.items() if cell != name]:
        text += " Its {!r} is taken for {!r}, and so on: they match one to one.".format(*changed[0])
    notes.remark("reading", text)
    return key


def _matched_columns(ids: dict[str, None], sheets: Sequence[Sheet], noun: str, heading: str | None) -> list[Key]:
    """Match every column, or the one that is named. Other spellings are tried where they could matter."""
    columns = [(sheet, j) for sheet in sheets for j, name in enumerate(sheet.table.names) if heading in (None, name)]
    if not columns:
        has = examples([name for sheet in sheets for name in sheet.table.names], 20) or "none, or was not given"
        raise InputError(f"The {noun} sheet has no column {repr(heading) if heading else 'of ids'}. It has {has}.")
    keys = [Key(sheet, j, {cell: cell for cell in sheet.texts[j] if cell in ids}) for sheet, j in columns]
    sound = [key for key in keys if _suffices(key, ids) and not key.is_position]
    unsure = not sound or all(map(str.isdecimal, ids))  # numbers match by chance
    return [_with_respelled(key, ids) if key in sound or unsure else key for key in keys]


def _matched_headers(ids: dict[str, None], sheets: Sequence[Sheet], most: int) -> list[Key]:
    """Turn each sheet whose header holds more of the ids than the `most` that any column does."""
    headers = [(sheet, _matches(dict.fromkeys(sheet.table.names[1:]), ids)) for sheet in sheets if most < len(ids)]
    return [Key(sheet.turned(), 0, found) for sheet, found in headers if len(found) > max(most, 1)]


def _matches(cells: dict[str, None], ids: dict[str, None]) -> dict[str, str]:
    same = {cell: cell for cell in cells if cell in ids}
    ours, theirs = [name for name in ids if name not in same], [cell for cell in cells if cell and cell not in same]
    # What the last few ids happen to share is no decoration.
    return same | respelled(ours, theirs, trim=not same) if ours and theirs else same


def _with_respelled(key: Key, ids: dict[str, None]) -> Key:
    found = _matches(dict.fromkeys(key.cells), ids) if len(key.ids) < len(ids) else key.ids
    # Any count matches sample_1, sample_2 … once "sample_" is gone. That would be a join by position.
    trimmed = (min(pair, key=len) for pair in found.items() if pair[0].lstrip("X") != pair[1].lstrip("X"))
    return Key(key.sheet, key.column, found) if key.may_be_id or not any(map(str.isdecimal, trimmed)) else key


def _suffices(key: Key, ids: dict[str, None]) -> bool:
    return bool(key.ids) and len(key.ids) >= _LEAST_OVERLAP * min(len(ids), key.sheet.table.n_rows)


def _rivals(best: Key, keys: list[Key]) -> list[Key]:
    """Return the columns that could hold the ids. Row numbers yield to any that is as good."""
    most = len(best.ids)
    # A trait that has each value several times matches numeric ids by chance.
    distinct = [key for key in keys if key is best or len(set(key.cells)) >= 0.8 * most]
    rivals = [key for key in distinct if 2 * len(key.ids) >= most]
    if not (named := [key for key in rivals if not key.is_position]):
        return rivals + [key for key in distinct if key.may_be_id]  # the true ids, perhaps, in another spelling
    if any(key.may_be_id or len(key.ids) == most for key in named):
        return [key for key in rivals if not key.counts_rows]
    return rivals


def _among_rivals(best: Key, keys: list[Key], noun: str) -> Key:
    """Choose among the columns of one sheet, or refuse if they disagree and none is plainly the id."""
    rivals = sorted(_rivals(best, keys), key=lambda key: (-len(key.ids), not key.is_named_as_id))
    named = [key for key in rivals if key.is_named_as_id]
    for group in (rivals, named if rivals[0] in named else []):
        if group and all(key.ids and group[0].pairs_like(key) for key in group):
            return group[0]
    raise InputError(
        f"The columns {examples([key.name for key in rivals])} of {best.sheet.table.name} could each hold the {noun} "
        f"ids, and they pair the rows differently. Name the right one with --{noun}-id-column ({noun}_id_column= in "
        "Python), after giving it a heading if it has none."
    )


def _mismatch(key: Key, ids: dict[str, None], noun: str) -> InputError:
    absent = [name for name in ids if name not in key.ids]
    hint = next(filter(None, (likely_twins(absent, cells) for cells in key.sheet.texts)), "")
    return InputError(
        f"{f'Only {len(key.ids):,}' if key.ids else 'None'} of the {noun} ids occur in {key.sheet.table.name}. "
        f"The data have {examples(absent, 3)}; the sheet has {examples([cell[:40] for cell in key.cells], 3)}. "
        f"Sheets are joined by id, never by position, so one column must hold the same ids.{hint}"
    )
