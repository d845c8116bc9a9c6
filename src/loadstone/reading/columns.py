"""One face for the columns of a text table and of a DataFrame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from loadstone.errors import InputError
from loadstone.reading.cells import JOINT, Grid
from loadstone.reading.headers import Headed, sampled_kinds
from loadstone.reading.layouts import Layout
from loadstone.reading.numerals import to_numbers, typed


class TextColumns:
    """The columns of a delimited file or worksheet."""

    def __init__(self, table: Headed) -> None:
        self.body, self.name, self.names, self.named = table.body, table.body.name, table.names, table.named
        self.layout: Layout | None = table.layout
        self.traits, self.notes = table.traits, table.notes
        self.n_rows = len(table.body)

    def plainly_numeric(self) -> np.ndarray:
        """Return a mask of the columns that a first look shows to be numbers."""
        number, text = sampled_kinds(self.body)
        return np.logical_and(number.any(axis=0), ~text.any(axis=0))[: len(self.names)]

    def text(self, columns: Sequence[int]) -> list[list[str]]:
        """Return whole columns as text."""
        return self.body.columns(columns)

    def annotation(self, column: int, cells: list[str]) -> np.ndarray:
        """Return a column, whose text is `cells`, in its own type."""
        return typed(cells)

    def numbers(self, rows: np.ndarray, columns: Sequence[int]) -> np.ndarray:
        """Return the (rows, columns) values."""
        return to_numbers(self.body.take(rows.tolist()), columns, self.names)


class FrameColumns:
    """The columns of a DataFrame. Its index is the first, unless that only counts the rows."""

    named = True
    layout: Layout | None = None

    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        self.name, self.n_rows = name, len(frame)
        self.traits: dict[str, list[str]] = {}
        self.notes: list[str] = []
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

    def is_label(self, column: int) -> bool:
        """Whether a column is categorical or a level of the index."""
        return column < len(self.levels) or self._column(column).dtype == "category"

    def plainly_numeric(self) -> np.ndarray:
        """Return a mask of the columns whose type is a real number."""
        return np.array([False] * len(self.levels) + [dtype.kind in "fiub" for dtype in self.frame.dtypes])

    def text(self, columns: Sequence[int]) -> list[list[str]]:
        """Return whole columns as text."""
        return [[_spelled(value) for value in self._column(j).tolist()] for j in columns]

    def annotation(self, column: int, cells: list[str]) -> np.ndarray | pd.api.extensions.ExtensionArray:
        """Return a column in its own type: text stays text, and categories stay categories."""
        return self._column(column).array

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
        grid = Grid(self.name, cells, (rows + 1).tolist())
        return to_numbers(grid, range(len(columns)), [self.names[j] for j in columns])


Columns = TextColumns | FrameColumns


def _spelled(value: object) -> str:
    """Return a value as a file would hold it. An integer id that a gap turned into 7.0 is 7 again."""
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
