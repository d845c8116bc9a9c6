"""The ids and annotations of the rows and columns that are left of a sifted table."""

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.errors import counted, examples
from loadstone.reading.cells import as_arrow, picked
from loadstone.reading.columns import annotation_frame
from loadstone.reading.layouts import Layout
from loadstone.reading.numerals import matching, typed
from loadstone.reading.profiles import numbered_ids
from loadstone.reading.sifting import Parts
from loadstone.reading.vocabulary import ANNOTATIONS, DATES


def row_labels(parts: Parts) -> pd.DataFrame:
    """Return the columns that are not measurements, indexed by the rows' ids."""
    table, measured, noun = parts.table, parts.measured, parts.nouns[0]
    columns = sorted(set(parts.columns).difference(measured, [parts.id_column]))
    frame = annotation_frame(table, columns, parts.rows)
    if columns:
        # Text in the midst of the measurements may be one of them that went wrong.
        amid = (table.names[j] for j in parts.texts if measured[0] < j < measured[-1] and parts.measure is None)
        say = notes.warn if noun == "feature" and not all(map(ANNOTATIONS[noun].fullmatch, amid)) else notes.remark
        say(
            "reading",
            f"Set aside {counted(len(columns), 'column')} as {noun} annotations: {examples(frame.columns, 10)}.",
        )
    if noun == "feature":
        _warn_of_dates([parts.ids[i] for i in parts.rows_like(DATES)], len(parts.rows))
    return _without_nulls(frame, parts.layout).set_axis(_ids(picked(parts.ids, parts.rows), noun))


def column_labels(parts: Parts) -> pd.DataFrame:
    """Return the rows of traits, indexed by the ids of the measured columns."""
    traits, noun = parts.table.traits, parts.nouns[1]
    names = parts.measure.samples if parts.measure else {}
    ids = _ids([names.get(j, parts.table.names[j]) for j in parts.measured], noun)
    if noun == "feature":
        _warn_of_dates(ids[matching(DATES, ids.tolist())].tolist(), len(ids))
    if traits:
        notes.remark("reading", f"Took {noun} annotations from the rows above the values: {examples(traits, 10)}.")
    frame = pd.DataFrame(
        {name: typed(as_arrow(cells).take(parts.measured)) for name, cells in traits.items()}, index=ids
    )
    return _without_nulls(frame, parts.layout)


def _without_nulls(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    if layout.missing is None:
        return frame
    return frame.mask(frame.isin([layout.missing, str(layout.missing), f"{layout.missing:.0f}"]))


def _ids(ids: list[str] | np.ndarray, noun: str) -> pd.Index:
    """Return an axis's ids, with a number for each that is missing."""
    if not any(ids):
        notes.remark("reading", f"The {noun}s have no ids, so they are numbered from {noun}_1.")
        return numbered_ids(noun, len(ids))
    if not all(ids):
        blank = [f"{noun}_{i}" for i, name in enumerate(ids, 1) if not name]
        notes.warn("reading", f"Named {counted(len(blank), noun)} without an id by position: {examples(blank)}.")
        ids = [name or f"{noun}_{i}" for i, name in enumerate(ids, 1)]
    return pd.Index(ids, dtype=str)


def _warn_of_dates(dates: list[str], n_features: int) -> None:
    if 0 < len(dates) < n_features / 2:
        notes.warn(
            "reading",
            f"Some feature ids look like dates: {examples(dates)}. A spreadsheet does that to genes such as MARCH1 "
            "and SEPT2. They are kept as they are; to get the names back, export the table again.",
        )
