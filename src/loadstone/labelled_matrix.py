"""A matrix that is handed back to the user, and worked out a part at a time so that it can be larger than memory."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from loadstone import memory
from loadstone.matrix import Matrix
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.numerics.arrays import row_spans

_PART_CELLS = (2**16, 2**23)  # the fewest and the most
_BYTES_PER_CELL = 200  # several float64 copies of a part, with most of the budget left over


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class LabelledMatrix:
    """Values of n samples and p features."""

    sample_ids: pd.Index
    feature_ids: pd.Index
    cells: Callable[[np.ndarray, np.ndarray], np.ndarray]  # at increasing positions of samples, and of features
    samples_in: str  # "rows" or "columns": where the input had them

    def to_frame(self) -> pd.DataFrame:
        """Return the whole, with a row for each sample."""
        n, p = len(self.sample_ids), len(self.feature_ids)
        memory.require_memory(10 * n * p, f"A result of {n:,} × {p:,} values", "The command line writes it in parts.")
        values = np.empty((n, p))
        for span in _spans(n, p):
            values[span] = self.cells(np.arange(n)[span], np.arange(p))
        return pd.DataFrame(values, self.sample_ids.rename("sample"), self.feature_ids.rename("feature"), copy=False)

    def parts(self) -> Iterator[pd.DataFrame]:
        """Yield the rows, some at a time, the way round that the input had them."""
        samples, features = self.sample_ids.rename("sample"), self.feature_ids.rename("feature")
        rows, columns = (samples, features) if self.samples_in == "rows" else (features, samples)
        for span in _spans(len(rows), len(columns)):
            some, every = np.arange(len(rows))[span], np.arange(len(columns))
            values = self.cells(some, every) if rows is samples else self.cells(every, some).T
            yield pd.DataFrame(values, rows[span], columns, copy=False)


def cells_of(matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the values at these distinct positions, in their order."""
    by_row, by_column = np.sort(rows), np.sort(columns)
    part = matrix.take(by_row, ROWS).take(by_column, COLUMNS).to_numpy()
    return part[np.ix_(np.searchsorted(by_row, rows), np.searchsorted(by_column, columns))]


def frames(views: Mapping[str, LabelledMatrix], are_named: bool) -> pd.DataFrame | dict[str, pd.DataFrame]:
    """Return one view's table, or those of a model of several views by name."""
    tables = {str(name): matrix.to_frame() for name, matrix in views.items()}
    return tables if are_named else tables.popitem()[1]


def _spans(length: int, width: int) -> Iterator[slice]:
    return row_spans(length, width, int(np.clip(memory.budget() // _BYTES_PER_CELL, *_PART_CELLS)))
