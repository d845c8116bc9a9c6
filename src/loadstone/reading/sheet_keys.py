"""Which column of a sheet holds the ids. A wrong choice gives wrong labels that nothing later can notice."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.reading.cells import JOINT, Grid, as_arrow
from loadstone.reading.columns import Columns, TextColumns
from loadstone.reading.respelling import likely_twins, respelled
from loadstone.reading.vocabulary import ORDER, QUANTITIES, SAMPLE_STEMS, UNNAMED, any_of, names_ids, words

_LEAST_OVERLAP = 0.2  # of the shorter list; below this, the few matches are likely to be chance
_OWN_ID = any_of("(?:sample|feature|gene) ?(?:id|name)?")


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
    def counts(self) -> bool:
        """Whether it counts the rows, whatever its heading."""
        return any(all(cell == str(i) for i, cell in enumerate(self.cells, start)) for start in (0, 1))

    @property
    def is_row_numbers(self) -> bool:
        """Whether it looks like the row numbers that R and pandas write."""
        return bool(UNNAMED.fullmatch(self.heading)) and self.counts

    @property
    def is_position(self) -> bool:
        return self.is_row_numbers or bool(ORDER.fullmatch(self.heading))

    @property
    def is_named_as_id(self) -> bool:
        return names_ids(self.heading) and not self.is_position

    @property
    def may_be_id(self) -> bool:
        return self.is_named_as_id or bool(SAMPLE_STEMS.fullmatch(self.heading))

    @property
    def is_guess(self) -> bool:
        """Whether only numbers match, as any count does with S1, S2 …, and nothing says that they are the same."""
        cell, name = next(iter(self.ids.items()), ("", ""))
        number, whole = sorted((cell.lstrip("X"), name.lstrip("X")), key=len)
        if number == whole or not number.isdecimal() or QUANTITIES.intersection(words(whole)):
            return False
        # S1 may be sample 1, but it need not be patient 1.
        stem = re.search(rf"([a-z]*)[\W_]?{number}", name.lower())
        return not (self.may_be_id and stem and self.heading.lower().startswith(stem[1][:1]))

    def pairs_like(self, other: "Key") -> bool:
        """Whether no row goes to one id by this column and to another by the other."""
        pairs = zip(map(self.ids.get, self.cells), map(other.ids.get, other.cells), strict=True)
        return all(a == b for a, b in pairs if a and b)

    def beats(self, other: "Key") -> bool:
        """Whether it is plainly the id, beside a column that pairs the rows otherwise."""
        if self.is_position or other.is_row_numbers or other.is_guess:
            return not self.is_position
        # People head a mere count of the rows "ID" or "sample no" too.
        is_plain = not self.counts or bool(_OWN_ID.fullmatch(self.heading)) or other.is_position
        return self.is_named_as_id and is_plain and not other.is_named_as_id and len(self.ids) >= len(other.ids)


def find_key(ids: dict[str, None], sheets: Sequence[Sheet], noun: str, heading: str | None) -> Key:
    """Return the column to join on, and tell of it. `heading` is the user's choice."""
    keys = _matched_columns(ids, sheets, noun, heading)
    if heading is None:
        keys += _matched_headers(ids, sheets, max(len(key.ids) for key in keys))
    key = max(keys, key=lambda key: (not key.is_guess and len(key.ids), key.is_named_as_id))
    if not _suffices(key, ids) or (key.is_guess and heading is None):
        raise _mismatch(key, ids, noun, [each.name for each in keys if each.is_guess])
    if heading is None:
        key = _among_rivals(key, [each for each in keys if each.sheet is key.sheet], noun)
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
    return replace(key, ids=_matches(dict.fromkeys(key.cells), ids)) if len(key.ids) < len(ids) else key


def _suffices(key: Key, ids: dict[str, None]) -> bool:
    return bool(key.ids) and len(key.ids) >= _LEAST_OVERLAP * min(len(ids), key.sheet.table.n_rows)


def _among_rivals(best: Key, keys: list[Key], noun: str) -> Key:
    """Choose among the columns of one sheet, or refuse if they disagree and none is plainly the id."""
    most = len(best.ids)
    # A trait that has each value several times matches numeric ids by chance.
    distinct = [key for key in keys if key is best or len(set(key.cells)) >= 0.8 * most]
    rivals = [key for key in distinct if 2 * len(key.ids) >= most]
    sound = [key for key in rivals if not (key.is_position or key.is_guess) and (key.may_be_id or len(key.ids) == most)]
    chosen = max(sound or [best], key=lambda key: (len(key.ids), key.is_named_as_id))
    doubts = [key for key in rivals if not chosen.pairs_like(key) and not chosen.beats(key)]
    if chosen.is_position:  # the true ids may be there in another spelling
        doubts += [key for key in distinct if key.may_be_id and key not in rivals]
    if not doubts:
        return chosen
    names = examples([key.name for key in keys if key is chosen or key in doubts])
    raise InputError(
        f"The columns {names} of {best.sheet.table.name} could each hold the {noun} ids, and they pair the rows "
        f"differently. Name the right one with --{noun}-id-column ({noun}_id_column= in Python), after giving it a "
        "heading if it has none."
    )


def _mismatch(key: Key, ids: dict[str, None], noun: str, guesses: list[str]) -> InputError:
    matched = {} if key.is_guess else key.ids
    absent = [name for name in ids if name not in matched]
    hint = next(filter(None, (likely_twins(absent, cells) for cells in key.sheet.texts)), "")
    if guesses:
        hint += f" The numbers in {examples(guesses)} match. If those are the ids, say so with --{noun}-id-column."
    return InputError(
        f"{f'Only {len(matched):,}' if matched else 'None'} of the {noun} ids occur in {key.sheet.table.name}. "
        f"The data have {examples(absent, 3)}; the sheet has {examples([cell[:40] for cell in key.cells], 3)}. "
        f"Sheets are joined by id, never by position, so one column must hold the same ids.{hint}"
    )
