"""One face for the columns of a text table and of a DataFrame."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loadstone.errors import InputError
from loadstone.reading.cells import JOINT, Grid, as_arrow, picked
from loadstone.reading.layouts import Layout
from loadstone.reading.numerals import classify, sampled_kinds, to_numbers, typed

# A column with a larger share of numbers is a measurement with bad cells; a few are names such as 007.
_NUMBERS_IN_TEXT = 0.2


class TextColumns:
    """The columns of a delimited file or worksheet. Each row of `body` reaches the last of the named columns."""

    def __init__(self, names: list[str], body: Grid, layout: Layout | None = None, *, named: bool = True) -> None:
        self.names, self.body, self.layout, self.name, self.n_rows = names, body, layout, body.name, len(body)
        self.named = named  # False if there is no header, and all names are empty
        self.traits: dict[str, list[str]] = {}  # rows that describe the columns, with a cell for each
        self._cells: dict[int, pa.Array] = {}

    @cached_property
    def plain_kinds(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the columns that a first look shows to be numbers, and to be words."""
        number, text = (mask[:, : len(self.names)] for mask in sampled_kinds(self.body))
        return np.logical_and(number.any(axis=0), ~text.any(axis=0)), (text.mean(axis=0) > 0.5) & ~number.any(axis=0)

    def text(self, columns: Sequence[int]) -> list[pa.Array]:
        """Return whole columns as text."""
        new = sorted(set(columns).difference(self._cells))
        self._cells.update(zip(new, self.body.columns(new), strict=True))
        return [self._cells[j] for j in columns]

    def row(self, row: int) -> list[str]:
        """Return a row as text."""
        return self.body.cells(row)

    def annotations(self, columns: Sequence[int], rows: np.ndarray) -> list:
        """Return some rows of some columns, each column in the type that those rows call for."""
        return [typed(picked(cells, rows)) for cells in self.text(columns)]

    def numbers(self, rows: np.ndarray, columns: Sequence[int]) -> np.ndarray:
        """Return the (rows, columns) values."""
        return to_numbers(self.body.take(rows), columns, self.names)


class FrameColumns:
    """The columns of a DataFrame. Its index is the first, unless that only counts the rows."""

    named = True
    layout: Layout | None = None

    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        self.name, self.n_rows = name, len(frame)
        self.traits: dict[str, list[str]] = {}
        if not len(frame):
            raise InputError(f"There are no rows in {name}.")
        index = frame.index
        counts = index.name is None and isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(frame)))
        self.levels = [] if counts else [index.get_level_values(k) for k in range(index.nlevels)]
        self.frame = frame
        headings = [*(level.name or "" for level in self.levels), *frame.columns.to_flat_index()]
        self.names = ["_".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in headings]

    def _column(self, column: int) -> pd.Series | pd.Index:
        return self.levels[column] if column < len(self.levels) else self.frame.iloc[:, column - len(self.levels)]

    @cached_property
    def plain_kinds(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the columns whose type is a real number, and of those that are labels whatever they hold."""
        levels, dtypes = np.ones(len(self.levels), dtype=bool), self.frame.dtypes.tolist()
        numeric, categorical = [x.kind in "fiub" for x in dtypes], [isinstance(x, pd.CategoricalDtype) for x in dtypes]
        return np.append(~levels, numeric).astype(bool), np.append(levels, categorical).astype(bool)

    def text(self, columns: Sequence[int]) -> list[pa.Array]:
        """Return whole columns as text."""
        return [as_arrow([_spelled(value) for value in self._column(j).tolist()]) for j in columns]

    def row(self, row: int) -> list[str]:
        """Return a row as text."""
        return [_spelled(value) for value in (*(level[row] for level in self.levels), *self.frame.iloc[row])]

    def annotations(self, columns: Sequence[int], rows: np.ndarray) -> list:
        """Return some rows of some columns in their own types: text stays text, and categories stay categories."""
        return [self._column(j).array.take(rows) for j in columns]

    def numbers(self, rows: np.ndarray, columns: Sequence[int]) -> Any:
        """Return the (rows, columns) values, sparse or in float32 if that is how all are stored."""
        chosen = np.array(columns) - len(self.levels)
        frame = self.frame if len(chosen) == self.frame.shape[1] else self.frame.iloc[:, chosen]
        frame = frame if len(rows) == len(frame) else frame.iloc[rows]
        dtypes = set(frame.dtypes)
        if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
            return frame.sparse.to_coo().tocsr()
        if all(dtype.kind in "fiub" for dtype in dtypes):
            return frame.to_numpy(np.float32 if dtypes == {np.dtype("f4")} else np.float64, na_value=np.nan)
        cells = [JOINT.join(map(_spelled, row)) for row in frame.itertuples(index=False, name=None)]
        grid = Grid(self.name, as_arrow(cells), rows + 1)
        return to_numbers(grid, range(len(columns)), [self.names[j] for j in columns])


Columns = TextColumns | FrameColumns


def texts_and_blanks(table: Columns, columns: Sequence[int]) -> tuple[set[int], set[int]]:
    """Return those of the columns that hold text, and those that hold nothing."""
    numeric, wordy = table.plain_kinds
    unsure = np.array(columns, dtype=int)[~(numeric | wordy)[columns]]
    cells = pa.concat_arrays([as_arrow([]), *table.text(unsure.tolist())])
    numbers, words = (mask.reshape(len(unsure), table.n_rows).sum(axis=1) for mask in classify(cells))
    texts = {*compress(columns, wordy[columns]), *unsure[numbers < _NUMBERS_IN_TEXT * (numbers + words)].tolist()}
    return texts, set(unsure[numbers + words == 0].tolist())


def annotation_frame(table: Columns, columns: Sequence[int], rows: np.ndarray) -> pd.DataFrame:
    """Return some rows of some columns, in their own types and under names that differ."""
    annotations = {}
    for j, values in zip(columns, table.annotations(columns, rows), strict=True):
        name = table.names[j] or f"column_{j + 1}"
        annotations[f"{name}_{j + 1}" if name in annotations else name] = values
    return pd.DataFrame(annotations, index=pd.RangeIndex(len(rows)))


def _spelled(value: object) -> str:
    """Return a value as a file would hold it. An integer id that a gap turned into 7.0 is 7 again."""
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
