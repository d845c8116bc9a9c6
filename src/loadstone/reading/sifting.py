"""Sifting a table: the rows and columns that hold numbers and yet are no measurements."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress, takewhile

import numpy as np

from loadstone.errors import counted, examples
from loadstone.reading import strays, vocabulary
from loadstone.reading.cells import ends
from loadstone.reading.columns import Columns
from loadstone.reading.layouts import TOOL_SUMMARIES, Layout
from loadstone.reading.measures import Measure, choose_measure, finished, measures_by_words
from loadstone.reading.numerals import matching
from loadstone.reading.profiles import set_aside
from loadstone.reading.vocabulary import ANNOTATIONS, any_of

_MARKED = any_of(r"\+|true|yes|1")


@dataclass(slots=True)
class Parts:
    """What a table's rows and columns are taken to be. Each step narrows `rows` or `measured`."""

    table: Columns
    layout: Layout
    columns: list[int]  # all but padding, row numbers and the samples' other measures
    measured: list[int]
    rows: np.ndarray
    texts: set[int] = field(default_factory=set)  # the columns that hold no numbers
    id_column: int | None = None
    row_numbers: str | None = None  # the heading of any that stand in front of the ids
    ids: np.ndarray = field(init=False)  # one for every row of the table; empty where it has none
    odd_ids: list[int] = field(init=False)  # the few rows whose ids match any of the patterns that are looked for
    measure: Measure | None = None
    nouns: tuple[str, str] = ("feature", "sample")  # what a row is, and what a column is
    vouched: dict[str, set[str]] = field(default_factory=dict)  # by noun, the ids that no rule may set aside

    @property
    def headings(self) -> list[str]:
        return [self.table.names[j] for j in self.measured]

    def rows_like(self, ids: re.Pattern[str]) -> list[int]:
        return [i for i in self.odd_ids if ids.fullmatch(self.ids[i])]

    def drop_rows(self, rows: Iterable[int], what: str, reason: str) -> None:
        """Set aside rows, of which each is `what`, unless they are vouched for."""
        found = {i for i in rows if self.ids[i] not in self.vouched[self.nouns[0]]}
        found = found and found.intersection(self.rows.tolist())
        if names := [self.ids[i] or f"row {i + 1}" for i in sorted(found)]:
            set_aside(self.nouns[0], names, reason, f"Set aside {counted(len(names), what)}: {examples(names)}.")
            self.rows = self.rows[~np.isin(self.rows, list(found))]

    def drop_columns(self, columns: Iterable[int], reason: str, warning: str = "") -> None:
        """Take columns as annotations, unless they are vouched for. A `warning` says why that is a guess."""
        found = {j for j in columns if self.table.names[j] not in self.vouched[self.nouns[1]]}
        if names := [self.table.names[j] or f"column {j + 1}" for j in sorted(found)]:
            text = warning and f"Left out {counted(len(names), 'column')} {warning}: {examples(names)}."
            set_aside(self.nouns[1], names, f"not a {self.nouns[1]}: {reason}", text, warns=bool(warning))
            self.measured = [j for j in self.measured if j not in found]


def drop_rows_by_name(parts: Parts) -> None:
    """Drop the rows that sum up the others, that tell of the assay's limits, or that a protein search marks."""

    totals = range(_before_totals(parts.ids), len(parts.ids))
    parts.drop_rows([*parts.rows_like(TOOL_SUMMARIES), *totals], "summary row", "a summary of the other rows")
    if parts.nouns[0] == "sample":
        limits = [*parts.rows_like(vocabulary.LIMITS), *_nameless_rows_with(parts, vocabulary.LIMITS)]
        parts.drop_rows(limits, "row", "not a sample: it describes the assay")
        return
    for what, heading in vocabulary.ARTEFACT_COLUMNS.items():
        flags = parts.table.text([j for j in ends(parts.columns, 200) if heading.fullmatch(parts.table.names[j])])
        marked = [i for cells in flags if len(cells.unique()) <= 3 for i in matching(_MARKED, cells)]
        parts.drop_rows(
            [*marked, *parts.rows_like(vocabulary.ARTEFACT_IDS[what])], what, f"a {what} of the protein search"
        )
    # Traits that are coded as numbers stand right under the header.
    traits = [] if parts.layout.name else list(takewhile(lambda i: _names_trait(parts.ids[i]), parts.rows[:-2]))
    for i in traits:
        parts.table.traits[parts.ids[i]] = parts.table.row(i)
    parts.drop_rows(traits, "row of traits", "not a feature: it describes the samples")


def _names_trait(name: str) -> bool:
    return bool(ANNOTATIONS["sample"].fullmatch(name))


def _nameless_rows_with(parts: Parts, pattern: re.Pattern[str]) -> list[int]:
    nameless = [i for i in parts.rows if not parts.ids[i]] if any(parts.ids) else []
    return [i for i in nameless if any(map(pattern.fullmatch, parts.table.row(i)[: parts.measured[0]]))]


def _before_totals(names: Sequence[str] | np.ndarray) -> int:
    """Count the names before any closing totals. Elsewhere "Total" may well be a sample, as in total RNA."""
    return len(names) - len(list(takewhile(vocabulary.TOTALS.fullmatch, reversed(names))))


def drop_columns_by_name(parts: Parts, layer: str | None) -> None:
    """Drop the columns whose names say that they describe the rows, or that they repeat the samples."""

    def columns_of(test: Callable[[str], object]) -> list[int]:
        return list(compress(parts.measured, map(test, parts.headings)))

    row_noun, names = parts.nouns[0], parts.table.names
    described = columns_of(any_of(parts.layout.annotations, ANNOTATIONS[row_noun].pattern).fullmatch)
    described += parts.measured[_before_totals(parts.headings) :]
    if row_noun == "sample":
        parts.drop_columns(described, "its name says that it describes the samples")
        return
    described += columns_of(vocabulary.describes_features)
    if len(set(parts.measured).difference(described, effects := columns_of(vocabulary.EFFECTS.fullmatch))) >= 3:
        described += effects
    parts.drop_columns(described, "its name says that it describes the features")
    if measures := measures_by_words({j: names[j] for j in parts.measured}):
        parts.measure = choose_measure(
            measures, layer, lambda j: names[j] in parts.vouched["sample"], finished(measures)
        )
        parts.drop_columns(set(parts.measured).difference(parts.measure.samples), "it holds another measure")


def without_strays(parts: Parts, values: np.ndarray) -> np.ndarray:
    """Drop the columns whose values show that they are no measurements."""
    before = parts.measured
    coded = strays.codes(values, parts.headings)
    for what in sorted(set(coded.values())):
        parts.drop_columns([before[k] for k in coded if coded[k] == what], f"it holds {what}", f"holding {what}")
    if parts.nouns[1] == "sample":
        listed = np.array([name in parts.vouched["sample"] for name in parts.headings])
        left = values if parts.measured is before else values[:, np.isin(before, parts.measured)]
        odd = compress(parts.measured, strays.unlike_samples(left, parts.headings, listed))
        why = "that no sample sheet lists and whose values are unlike the samples'"
        parts.drop_columns(odd, "its values are unlike the samples'", why)
    return values if parts.measured is before else values[:, np.isin(before, parts.measured)]


def without_void_rows(parts: Parts, values: np.ndarray) -> np.ndarray:
    if all(parts.ids) or not any(parts.ids):
        return values
    void = [k for k, i in enumerate(parts.rows) if not parts.ids[i] and np.isnan(values[k]).all()]
    parts.drop_rows([parts.rows[k] for k in void], "empty row", "it has neither an id nor a value")
    return np.delete(values, void, axis=0) if void else values
