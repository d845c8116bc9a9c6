"""From a table's columns to profiles: which are measurements, and which describe them."""

import re
from dataclasses import replace
from itertools import chain, compress, permutations

import numpy as np

from loadstone.errors import InputError, examples
from loadstone.reading import strays, vocabulary
from loadstone.reading.cells import as_arrow, ends, evenly_spaced
from loadstone.reading.columns import Columns, texts_and_blanks
from loadstone.reading.direction import Hints, are_features, orient
from loadstone.reading.id_column import find_id_column
from loadstone.reading.labels import column_labels, row_labels
from loadstone.reading.layouts import LAYOUTS, PLAIN, TOOL_SUMMARIES, Layout
from loadstone.reading.measures import Measure, choose_measure, measures_of
from loadstone.reading.numerals import matching
from loadstone.reading.profiles import Profiles, labelled, require_no_layer, set_aside
from loadstone.reading.sifting import Parts, drop_columns_by_name, drop_rows_by_name, without_strays, without_void_rows
from loadstone.reading.tidying import tidied
from loadstone.reading.vocabulary import ANNOTATIONS, ARTEFACT_IDS, DATES, LIMITS, any_of

_NARROW = 20  # columns; a long table has no more
_ODD_IDS = any_of(*(ids.pattern for ids in (TOOL_SUMMARIES, LIMITS, DATES, *ARTEFACT_IDS.values())))


def table_profiles(table: Columns, hints: Hints, layer: str | None = None, convention: str | None = None) -> Profiles:
    """Label a table. `convention` is the reason to take its samples from rows, unless a clue says not."""
    parts = _first_look(table, hints, layer)
    _require_wide(parts)
    _settle_direction(parts, hints, convention)
    if parts.row_numbers is not None:
        reason, text = f"not a {parts.nouns[1]}: it holds row numbers", "Set aside the row numbers in the first column."
        set_aside(parts.nouns[1], filter(None, [parts.row_numbers]), reason, text)
    drop_rows_by_name(parts)
    if not parts.layout.strict:
        drop_columns_by_name(parts, layer)
    if parts.measure is None:
        require_no_layer(layer, table.name)
    _require_values(table, len(parts.rows), parts.measured)
    values = table.numbers(parts.rows, parts.measured)
    if isinstance(values, np.ndarray):
        values = without_void_rows(parts, values if parts.layout.strict else without_strays(parts, values))
        if parts.layout.missing is not None:
            values[values == parts.layout.missing] = np.nan
    by_row, by_column = row_labels(parts), column_labels(parts)
    if parts.nouns[0] == "sample":
        return labelled(values, tidied(by_row), by_column)
    return labelled(values.T, tidied(by_column), by_row)


def _first_look(table: Columns, hints: Hints, layer: str | None) -> Parts:
    """Find the layout, the ids, and the columns that may be measurements, either way round."""
    blanks = texts_and_blanks(table, [j for j, name in enumerate(table.names) if not name])[1]
    columns = [j for j in range(len(table.names)) if j not in blanks]
    _require_values(table, table.n_rows, columns)
    layout = table.layout or _layout(table, columns)
    parts = Parts(table, layout, columns, columns[layout.leading :], np.arange(table.n_rows))
    if layout.measures and hints.samples_in != "rows":
        _take_tools_measure(parts, hints, layer)
    parts.texts = texts_and_blanks(table, parts.columns)[0]
    _find_ids(parts)
    if not parts.layout.strict:
        numeric = [j for j in parts.measured if j != parts.id_column and j not in parts.texts]
        # A nameless column beside named ones is row numbers or somebody's sums more often than a sample.
        parts.measured = [j for j in numeric if table.names[j]] or numeric
    _require_values(table, table.n_rows, parts.measured)
    return parts


def _layout(table: Columns, columns: list[int]) -> Layout:
    """Recognise a tool by the ends of its header."""
    header = "".join(f"{table.names[j]}\t" for j in ends(columns, 200))
    layout = next((each for each in LAYOUTS if any_of(each.header).match(header)), PLAIN)
    if layout.refusal and not (layout.may_hold_samples and _holds_samples(table, layout)):
        raise InputError(f"{table.name} comes from {layout.name} and {layout.refusal}")
    return layout


def _holds_samples(table: Columns, layout: Layout) -> bool:
    described = any_of(layout.annotations, ANNOTATIONS["feature"].pattern, "")
    return sum(not described.fullmatch(x) for x in compress(table.names, table.plain_kinds[0])) >= strays.FEW_SAMPLES


def _take_tools_measure(parts: Parts, hints: Hints, layer: str | None) -> None:
    """Take the best measure that the tool has filled in. If people have renamed its columns, there is none."""
    table = parts.table
    if not (measures := measures_of(parts.layout, {j: table.names[j] for j in parts.columns})):
        return
    rows, listed = evenly_spaced(parts.rows, 50), set().union(*hints.samples)
    filled = (each for each in measures if np.nansum(abs(table.numbers(rows, list(each.samples)))))
    _take_measure(parts, choose_measure(measures, layer, lambda j: table.names[j] in listed, chain(filled, measures)))
    parts.layout = replace(parts.layout, strict=True)


def _take_measure(parts: Parts, measure: Measure) -> None:
    """Keep one measure. Its samples' other columns would swamp the annotations, so they go altogether."""
    names = parts.table.names
    of_a_sample = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, measure.samples.values()))})(?![^\W_])")
    others = {j for j in parts.columns[1:] if j not in measure.samples and of_a_sample.search(names[j])}
    set_aside("sample", [names[j] for j in sorted(others)], "not a sample: another measure of one")
    parts.columns = [j for j in parts.columns if j not in others]
    parts.measure, parts.measured = measure, list(measure.samples)


def _find_ids(parts: Parts) -> None:
    """Find the column of ids. Row numbers in front of it go, and summaries among the ids may give the layout away."""
    table, layout, columns = parts.table, parts.layout, parts.columns
    named = [j for heading in map(any_of, layout.ids) for j in columns if heading.fullmatch(table.names[j])]
    named += [] if layout.id_column is None else columns[layout.id_column :][:1]
    parts.id_column = named[0] if named else find_id_column(table, columns, parts.texts)
    if parts.id_column in columns[1:2] and vocabulary.UNNAMED.fullmatch(table.names[columns[0]]):
        parts.row_numbers = table.names[columns[0]]
        parts.columns, parts.measured = columns[1:], [j for j in parts.measured if j != columns[0]]
    ids = as_arrow([""] * table.n_rows) if parts.id_column is None else table.text([parts.id_column])[0]
    parts.ids, parts.odd_ids = ids.to_numpy(zero_copy_only=False), matching(_ODD_IDS, ids)
    if layout is PLAIN and (summaries := parts.rows_like(TOOL_SUMMARIES)):
        parts.layout = next(each for each in LAYOUTS if any_of(each.summary_rows).fullmatch(parts.ids[summaries[0]]))


def _settle_direction(parts: Parts, hints: Hints, convention: str | None) -> None:
    """Find what the rows are, and which ids the caller vouches for: those of the sample sheet and of a model."""
    row_ids, headings = list(filter(None, parts.ids)), list(filter(None, parts.headings))
    corner = parts.table.names[parts.id_column] if parts.id_column is not None and row_ids else ""
    in_rows = orient(hints, row_ids, headings, corner, parts.layout, convention) == "rows"
    parts.nouns = ("sample", "feature") if in_rows else ("feature", "sample")
    listed = max(map(set(row_ids if in_rows else headings).intersection, hints.samples), key=len, default=set())
    parts.vouched = {"sample": listed, "feature": set(hints.needed)}


def _require_values(table: Columns, n_rows: int, columns: list[int]) -> None:
    if not n_rows or not columns:
        raise InputError(
            f"There are no measurements in {table.name}, whose columns are {examples([x[:30] for x in table.names])}. "
            "A matrix has one column of ids and then columns of plain numbers."
        )


def _require_wide(parts: Parts) -> None:
    """Refuse a long table: one in which two columns of labels repeat, and together tell the rows apart."""
    table, names = parts.table, parts.table.names
    labels = [j for j, name in enumerate(names[:_NARROW]) if j not in parts.measured or vocabulary.names_ids(name)]
    if len(names) > _NARROW or len(labels) < 2:
        return
    cells = dict(zip(labels, table.text(labels), strict=True))
    by_view = " Make one such table for each view, and give them as NAME=FILE or in a dict." * ("view" in names)
    for a, b in permutations([j for j in labels if 1 < len(cells[j].unique()) <= table.n_rows / 2], 2):
        named = vocabulary.FEATURE_CORNER.fullmatch(names[a]) and vocabulary.SAMPLE_CORNER.fullmatch(names[b])
        if _crossed(cells[a].to_pylist(), cells[b].to_pylist(), expected=bool(named) or len(names) == len(labels) + 1):
            raise InputError(
                f"{table.name} is a long table, with a row for each pair of {names[a]!r} and {names[b]!r}. "
                "Pivot it to a row for each feature and a column for each sample, with DataFrame.pivot in pandas or "
                f"pivot_wider in R.{by_view}"
            )


def _crossed(a: list[str], b: list[str], expected: bool) -> bool:
    """Whether each row is a pair of its own. A twentieth of all pairs will do if `expected`: zeros may be left out."""
    pairs = len(set(a)) * len(set(b))
    fills = len(a) <= pairs <= 20 * len(a) if expected else pairs == len(a) and are_features(a)
    return fills and len(set(zip(a, b, strict=True))) == len(a)
