"""Sifting a table: the rows and columns that hold numbers and yet are no measurements."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress, takewhile

import numpy as np

from loadstone.errors import counted, examples
from loadstone.reading import strays, vocabulary
from loadstone.reading.cells import ends
from loadstone.reading.columns import Columns, TextColumns
from loadstone.reading.layouts import TOOL_SUMMARIES, Layout
from loadstone.reading.measures import Measure, choose_measure, finished, measures_by_words
from loadstone.reading.numerals import matching
from loadstone.reading.profiles import set_aside
from loadstone.reading.vocabulary import ANNOTATIONS, DESCRIPTORS, LIMITS, MOMENTS, any_of, words

_OUTER_ROWS = 30  # rows that are no samples stand above or below those that are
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

    def drop_rows(self, rows: Iterable[int], what: str, reason: str, warning: str = "") -> None:
        """Set aside rows, of which each is `what`, unless they are vouched for. A `warning` marks a guess."""
        found = {i for i in rows if self.ids[i] not in self.vouched[self.nouns[0]]}
        found = found and found.intersection(self.rows.tolist())
        if names := [self.ids[i] or f"row {i + 1}" for i in sorted(found)]:
            text = f"Set aside {counted(len(names), what)}{warning and ' '}{warning}: {examples(names)}."
            set_aside(self.nouns[0], names, reason, text, warns=bool(warning))
            self.rows = self.rows[~np.isin(self.rows, list(found))]

    def drop_columns(self, columns: Iterable[int], reason: str, warning: str = "") -> None:
        """Take columns as annotations, unless they are vouched for. A `warning` says why that is a guess."""
        found = {j for j in columns if self.table.names[j] not in self.vouched[self.nouns[1]]}
        if names := [self.table.names[j] or f"column {j + 1}" for j in sorted(found)]:
            text = warning and f"Left out {counted(len(names), 'column')} {warning}: {examples(names)}."
            set_aside(self.nouns[1], names, f"not a {self.nouns[1]}: {reason}", text, warns=bool(warning))
            self.measured = [j for j in self.measured if j not in found]


def drop_rows_by_name(parts: Parts) -> None:
    """Drop the rows whose names say that they sum up the others, or that they are no samples or no features."""
    totals = range(_before_totals(parts.ids), len(parts.ids))
    parts.drop_rows([*parts.rows_like(TOOL_SUMMARIES), *totals], "summary row", "a summary of the other rows")
    if parts.nouns[0] == "sample":
        _drop_rows_of_descriptions(parts)
    else:
        _drop_artefacts(parts)
        _drop_rows_of_traits(parts)


def _drop_rows_of_descriptions(parts: Parts) -> None:
    outer = ends(parts.rows.tolist(), _OUTER_ROWS)
    rows = [outer[k] for k in _describing_features(parts.ids[outer], ANNOTATIONS["feature"])]
    # A limit of detection may be named in any column before the values.
    nameless = parts.rows[parts.ids[parts.rows] == ""].tolist() if any(parts.ids) else []
    rows += [i for i in nameless if any(map(LIMITS.fullmatch, parts.table.row(i)[: parts.measured[0]]))]
    parts.drop_rows([*rows, *parts.rows_like(LIMITS)], "row", "not a sample: it describes the features")


def _drop_artefacts(parts: Parts) -> None:
    for what, heading in vocabulary.ARTEFACT_COLUMNS.items():
        flags = parts.table.text([j for j in ends(parts.columns, 200) if heading.fullmatch(parts.table.names[j])])
        rows = [i for cells in flags if len(cells.unique()) <= 3 for i in matching(_MARKED, cells)]
        rows += parts.rows_like(vocabulary.ARTEFACT_IDS[what])
        parts.drop_rows(rows, what, f"a {what} of the protein search")


def _drop_rows_of_traits(parts: Parts) -> None:
    """Traits that are coded as numbers stand right under the header."""
    leading = takewhile(lambda i: ANNOTATIONS["sample"].fullmatch(parts.ids[i]), parts.rows[:-2])
    rows = [] if parts.layout.name else list(leading)
    parts.table.traits.update({parts.ids[i]: parts.table.row(i) for i in rows})
    parts.drop_rows(rows, "row of traits", "not a feature: it describes the samples")


def _before_totals(names: Sequence[str] | np.ndarray) -> int:
    """Count the names before any closing totals. Elsewhere "Total" may well be a sample, as in total RNA."""
    return len(names) - len(list(takewhile(vocabulary.TOTALS.fullmatch, reversed(names))))


def _describing_features(names: Sequence[str] | np.ndarray, known: re.Pattern[str]) -> list[int]:
    """Return the positions of the names that no sample would have."""
    sure = [k for k, name in enumerate(names) if not vocabulary.AMBIGUOUS.fullmatch(name)]
    described = {k for k in sure if known.fullmatch(names[k]) or vocabulary.describes_features(names[k])}
    derived = described.union(k for k in sure if vocabulary.DERIVED.fullmatch(names[k]))
    # SD_ctrl may be a diet, but not beside Mean_ctrl.
    of_what = {k: rest for k, name in enumerate(names) if (rest := MOMENTS.sub("", name)) != name}
    summed_up = [of_what[k] for k in derived if k in of_what]
    derived.update(k for k, rest in of_what.items() if rest in summed_up)
    # Means are fewer than what they are taken of. If not, they are the samples, as Illumina's AVG_Signal are.
    others = sum(DESCRIPTORS.isdisjoint(words(name)) for k, name in enumerate(names) if k not in derived)
    return sorted(derived if others >= strays.FEW_SAMPLES and others > len(set(summed_up)) else described)


def drop_columns_by_name(parts: Parts, layer: str | None) -> None:
    """Drop the columns whose names say that they describe the rows, or that they repeat the samples."""
    row_noun, names, headings = parts.nouns[0], parts.table.names, parts.headings
    known = any_of(parts.layout.annotations, ANNOTATIONS[row_noun].pattern)
    if row_noun == "sample":
        places = [k for k, heading in enumerate(headings) if known.fullmatch(heading)]
    else:
        places = _describing_features(headings, known)
    described = [parts.measured[k] for k in (*places, *range(_before_totals(headings), len(headings)))]
    parts.drop_columns(described, f"its name says that it describes the {row_noun}s")
    measures = measures_by_words({j: names[j] for j in parts.measured}) if row_noun == "feature" else []
    if measures and not parts.vouched["sample"].issuperset(parts.headings):
        parts.measure = choose_measure(
            measures, layer, lambda j: names[j] in parts.vouched["sample"], finished(measures)
        )
        parts.drop_columns(set(parts.measured).difference(parts.measure.samples), "it holds another measure")


def without_strays(parts: Parts, values: np.ndarray) -> np.ndarray:
    """Drop the columns and rows whose values show that they are no measurements."""
    rows, columns = parts.rows, parts.measured
    for what, places in strays.codes(values, parts.headings).items():
        parts.drop_columns([columns[k] for k in places], f"it holds {what}", f"holding {what}")
    left = np.isin(columns, parts.measured)
    reason, why = "its values are unlike the samples'", "that no sheet lists and whose values are unlike the samples'"
    if parts.nouns[1] == "sample":
        listed = np.array([name in parts.vouched["sample"] for name in parts.headings])
        odd = strays.unlike_samples(values if left.all() else values[:, left], parts.headings, listed)
        parts.drop_columns(compress(parts.measured, odd), reason, why)
    elif isinstance(parts.table, TextColumns) and not parts.vouched["feature"]:
        # An odd row of a DataFrame was put there on purpose, and one that is projected harms no other.
        outer = ends(list(range(len(rows))), _OUTER_ROWS)
        odd = strays.unlike_samples(values[outer][:, left].T, parts.ids[rows[outer]], np.zeros(len(outer), bool))
        parts.drop_rows(rows[outer][odd].tolist(), "row", f"not a sample: {reason}", why)
    values = values if parts.rows is rows else values[np.isin(rows, parts.rows)]
    return values if parts.measured is columns else values[:, np.isin(columns, parts.measured)]


def without_void_rows(parts: Parts, values: np.ndarray) -> np.ndarray:
    if all(parts.ids) or not any(parts.ids):
        return values
    void = [k for k, i in enumerate(parts.rows) if not parts.ids[i] and np.isnan(values[k]).all()]
    parts.drop_rows([parts.rows[k] for k in void], "empty row", "it has neither an id nor a value")
    return np.delete(values, void, axis=0) if void else values
