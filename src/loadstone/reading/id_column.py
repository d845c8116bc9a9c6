"""Which column of a table holds the ids of its rows."""

from functools import cache

from loadstone.reading.cells import ends, evenly_spaced
from loadstone.reading.columns import Columns, FrameColumns
from loadstone.reading.numerals import classify
from loadstone.reading.vocabulary import POSITION, UNNAMED, names_ids


def find_id_column(table: Columns, columns: list[int], texts: set[int]) -> int | None:
    """Return the one of `columns` that the first rule to apply names, if any does. `texts` are those that hold text."""
    c = _Candidates(table, columns, texts)
    rules = c.behind_row_numbers, c.row_names, c.first_by_name, c.first_by_words, c.by_name, c.unique_text, c.integers
    return next((j for rule in rules for j in rule()), None)


class _Candidates:
    """Each public method is a rule, and returns the columns that it would take, best first."""

    def __init__(self, table: Columns, columns: list[int], texts: set[int]) -> None:
        self.table, self.columns, self.texts, self.first = table, columns, texts, columns[0]
        self._cells = cache(lambda j: table.text([j])[0])
        self.heading, self.in_memory = table.names[self.first], isinstance(table, FrameColumns)
        self.nameless = table.named and not self.heading
        self.serial = self._whole(self.first) and self._distinct(self.first) == 1
        self.counting = self._cells(self.first)[:3].to_pylist() in (["0", "1", "2"], ["1", "2", "3"])
        self.unnamed = self.nameless or bool(self.serial and UNNAMED.fullmatch(self.heading))

    def behind_row_numbers(self) -> list[int]:
        """R and pandas write row numbers in front of the real ids."""
        second = self.columns[1:2] if self.unnamed and self._whole(self.first) else []
        later = self.by_name() if second and self.counting and not self.in_memory else []
        unique = (j for j in (*second, *later) if j in self.texts and self._distinct(j) > 0.9)
        return [*filter(self._headed_as_ids, second), *unique]

    def row_names(self) -> list[int]:
        return [self.first] if self.nameless or (self.unnamed and self.counting) else []

    def first_by_name(self) -> list[int]:
        is_index = isinstance(self.table, FrameColumns) and self.table.levels
        return [self.first] if is_index or names_ids(self.heading) else []

    def first_by_words(self) -> list[int]:
        """In a DataFrame a repeated label is a trait. In a file it is an id, and the repeats are reported."""
        wordy = classify(evenly_spaced(self._cells(self.first), 1000))[1].mean() > 0.5 and not POSITION.fullmatch(
            self.heading
        )
        is_trait = (self.in_memory or self.by_name()) and self._distinct(self.first) < (1 if self.in_memory else 0.5)
        return [self.first] if wordy and not is_trait else []

    def by_name(self) -> list[int]:
        return sorted(filter(self._headed_as_ids, ends(self.columns, 20)), key=lambda j: j not in self.texts)

    def unique_text(self) -> list[int]:
        return [j for j in ends(self.columns, 20) if j in self.texts and self._distinct(j) == 1]

    def integers(self) -> list[int]:
        """In a file, whole numbers that never repeat, in front of decimals, are ids whatever their heading."""
        others = self.columns[1:4] if self.serial and not self.in_memory else []
        return [self.first] if others and not any(map(self._whole, others)) else []

    def _headed_as_ids(self, j: int) -> bool:
        return names_ids(self.table.names[j]) and (j in self.texts or self._whole(j))

    def _whole(self, j: int) -> bool:  # nearly all, since a row of units or totals may be among them
        cells = evenly_spaced(self._cells(j), 200).to_pylist()
        return sum(cell.removesuffix(".0").isdecimal() for cell in cells) > 0.9 * len(cells)

    def _distinct(self, j: int) -> float:
        return len(self._cells(j).unique()) / self.table.n_rows
