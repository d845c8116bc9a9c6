"""One strip of a matrix, dense or sparse, and the arithmetic on it.

Operands may live on the host or on the block's device. Results live on the block's device.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from loadstone.errors import InputError
from loadstone.matrix.entries import Entries, per_entry, with_data
from loadstone.numerics.devices import Array, cast, like, namespace, part, sum_of_squares, zeros

# function(values, their rows' operands): it must work on any array, and leave 0 as 0 and NaN as NaN.
Elementwise = Callable[[Array, Array], Array]

_WHOLE_CELLS, _PIECE_CELLS = 2**20, 2**16


@dataclass(frozen=True, slots=True, eq=False)
class DenseBlock:
    """Dense values. Gaps are NaN until `masked` turns them into zeros and a mask."""

    values: Array
    observed: Array | None = None  # 1 for an observed cell and 0 for a gap, or a weight between; typed as `values`

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def __sizeof__(self) -> int:
        """Dask's scheduler goes by this to bring tasks to the data, and not the data to tasks."""
        return int(self.values.nbytes) * (1 if self.observed is None else 2)

    def in_float64(self, width: int = 0) -> Iterator[tuple[slice, Array]]:
        """Yield spans of rows, and a float64 copy of each that lasts until the next.

        A large NumPy block goes through one small buffer, which stays in the processor's cache. Beside a
        (p, `width`) operand a span has half so many rows, or each would cost more in reading that than in its own work.
        """
        (n, p), xp = self.shape, namespace(self.values)
        if xp is not np or n * p <= _WHOLE_CELLS or n < 16:
            yield slice(0, n), xp.astype(self.values, xp.float64, copy=True)
            return
        step = min(max(_PIECE_CELLS // p, 8, width // 2), n)
        buffer = np.empty((step, p))
        for start in range(0, n, step):
            piece = buffer[: n - start]
            piece[...] = self.values[start : start + step]
            yield slice(start, start + len(piece)), piece

    def times(self, V: Array) -> Array:
        return self.values @ like(V, self.values)

    def t_times(self, U: Array) -> Array:
        # This way round, each column of the result is contiguous, which suits the solvers' work on it.
        return (like(U, self.values).T @ self.values).T

    def squares(self, axis: int, weights: Array | None) -> Array:
        return sum_of_squares(self.values, axis, None if weights is None else like(weights, self.values))

    def mask(self) -> "DenseBlock":
        """The mask of observed cells, as a block of its own."""
        if self.observed is None:
            return DenseBlock(zeros(self.shape, self.values) + 1)
        return DenseBlock(self.observed)

    def masked(self) -> "DenseBlock":
        """Turn any NaN into zeros and a mask."""
        if self.observed is not None:
            return self
        xp = namespace(self.values)
        if not xp.any(gaps := xp.isnan(self.values)):
            return self
        return DenseBlock(xp.where(gaps, zeros((), self.values), self.values), like(~gaps, self.values))

    def unmasked(self) -> "DenseBlock":
        return DenseBlock(self.values)

    def seen(self, left: Array, right: Array) -> "DenseBlock":
        """``left @ right.T``, times the mask."""
        return DenseBlock(like(left, self.values) @ like(right, self.values).T * self.mask().values)

    def filled(self, left: Array, right: Array) -> "DenseBlock":
        """Fill the gaps from ``left @ right.T``."""
        if self.observed is None:
            return self
        guess = like(left, self.values) @ like(right, self.values).T
        return DenseBlock(self.values + guess * (1 - self.observed))

    def adjusted(
        self, left: Array | None, right: Array | None, rows: Array | None, columns: Array | None, dtype: str
    ) -> "DenseBlock":
        """Return ``diag(rows) (values − left rightᵀ) diag(columns)``, worked out in float64."""
        right = None if right is None else like(right, self.values, "float64").T
        columns = None if columns is None else like(columns, self.values, "float64")
        result = None
        for span, exact in self.in_float64(0 if left is None else left.shape[1]):
            if right is not None:
                exact -= right if left is None else like(left[span], exact) @ right
            if rows is not None:
                exact *= like(rows[span], exact)[:, None]
            if columns is not None:
                exact *= columns
            if exact.shape == self.shape:
                result = cast(exact, dtype)
            else:
                result = np.empty(self.shape, dtype) if result is None else result
                result[span] = exact
        if self.observed is None:
            return DenseBlock(result)
        observed = cast(self.observed, dtype)
        return DenseBlock(result * observed, observed)

    def typed(self, dtype: str) -> "DenseBlock":
        return self._each(lambda array: cast(array, dtype))

    def mapped(self, function: Elementwise, by_row: Array) -> "DenseBlock":
        values = cast(self.values, "float64")
        return DenseBlock(function(values, like(by_row, values)[:, None]), self.observed)

    def take(self, index: np.ndarray | slice, axis: int) -> "DenseBlock":
        if isinstance(index, slice):
            return self._each(lambda array: part(array, index, axis))
        if isinstance(self.values, np.ndarray):  # numpy.take would first copy all of a strided array
            return self._each(lambda array: array[index] if axis == 0 else array[:, index])
        positions = like(index, self.values, "int64")
        return self._each(lambda array: namespace(array).take(array, positions, axis=axis))

    def dense(self) -> Self:
        return self

    def _each(self, function: Callable[[Array], Array]) -> "DenseBlock":
        return DenseBlock(function(self.values), None if self.observed is None else function(self.observed))


@dataclass(frozen=True, slots=True, eq=False)
class SparseBlock:
    """``entries − left rightᵀ``: sparse values with a low-rank offset that is never formed."""

    entries: Entries
    left: np.ndarray  # (rows, k), float64
    right: np.ndarray  # (columns, k), float64
    observed: None = None

    @classmethod
    def of(cls, values: Any) -> "SparseBlock":
        """Wrap a sparse matrix that the block may keep and reorder."""
        values = sparse.csc_array(values) if values.format == "csc" else sparse.csr_array(values)
        values.sum_duplicates()
        return cls(Entries.of(values), np.empty((values.shape[0], 0)), np.empty((values.shape[1], 0)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.left), len(self.right)

    @property
    def values(self) -> Any:
        """The entries as a CSR or CSC matrix."""
        return self.entries.to_sparse()

    def __sizeof__(self) -> int:
        return self.entries.nbytes

    def times(self, V: np.ndarray) -> np.ndarray:
        return self._product(V, 0)

    def t_times(self, U: np.ndarray) -> np.ndarray:
        return self._product(U, 1)

    def squares(self, axis: int, weights: np.ndarray | None) -> np.ndarray:
        weights = (np.ones(self.shape[axis]) if weights is None else np.asarray(weights, dtype=np.float64))[:, None]
        total = self.entries.product(weights, 1 - axis, squared=True)[:, 0]
        if self.left.shape[1]:
            kept, summed = (self.left, self.right) if axis else (self.right, self.left)
            cross = self.entries.typed("float64").product(summed * weights, 1 - axis)
            total += ((kept @ (summed.T @ (summed * weights)) - 2 * cross) * kept).sum(1)
        return total

    def masked(self) -> Self:
        if not self.entries.has_nan():
            return self
        raise InputError(
            "The sparse matrix holds NaN. In a sparse matrix an absent cell is a zero, and gaps cannot be "
            "fitted. Pass a dense array if these values are missing."
        )

    def adjusted(
        self, left: Array | None, right: Array | None, rows: Array | None, columns: Array | None, dtype: str
    ) -> "SparseBlock":
        """Return ``diag(rows) (block − left rightᵀ) diag(columns)``."""
        all_left, all_right = self.left, self.right
        if right is not None:
            all_left = np.hstack([all_left, np.ones((self.shape[0], 1)) if left is None else left])
            all_right = np.hstack([all_right, right])
        all_left = all_left if rows is None else all_left * rows[:, None]
        all_right = all_right if columns is None else all_right * columns[:, None]
        return SparseBlock(self.entries.scaled(rows, columns).typed(dtype), all_left, all_right)

    def typed(self, dtype: str) -> "SparseBlock":
        return self.adjusted(None, None, None, None, dtype)

    def mapped(self, function: Elementwise, by_row: np.ndarray) -> "Block":
        if self.left.shape[1]:  # the zeros then differ from cell to cell
            return self.dense().mapped(function, by_row)
        values = self.entries.typed("float64").to_sparse()
        data = function(values.data, per_entry(values, by_row, 0))
        return SparseBlock(Entries.of(with_data(values, data)), self.left, self.right)

    def take(self, index: np.ndarray | slice, axis: int) -> "SparseBlock":
        left, right = (self.left[index], self.right) if axis == 0 else (self.left, self.right[index])
        return SparseBlock(self.entries.take(index, axis), left, right)

    def compressed(self, axis: int) -> "SparseBlock":
        """The same block, stored row by row (axis 0) or column by column."""
        return SparseBlock(self.entries.compressed(axis), self.left, self.right)

    def packed(self, is_crowded: np.ndarray) -> "SparseBlock":
        """The same block, with the columns of this mask held dense."""
        return SparseBlock(self.entries.packed(is_crowded), self.left, self.right)

    @classmethod
    def joined(cls, strips: "Sequence[SparseBlock]", axis: int) -> "SparseBlock":
        """Put together consecutive strips along `axis` of one matrix."""
        entries = Entries.joined([strip.entries for strip in strips], axis)
        if axis == 0:
            return cls(entries, np.vstack([strip.left for strip in strips]), strips[0].right)
        return cls(entries, strips[0].left, np.vstack([strip.right for strip in strips]))

    def dense(self) -> DenseBlock:
        values = self.entries.to_dense()
        if self.left.shape[1]:
            values -= self.left @ self.right.T
        return DenseBlock(values)

    def _product(self, vectors: np.ndarray, axis: int) -> np.ndarray:
        product = self.entries.product(vectors := np.asarray(vectors, dtype=self.entries.dtype), axis)
        if self.left.shape[1]:
            kept, summed = (self.right, self.left) if axis else (self.left, self.right)
            product -= np.dot(kept.astype(vectors.dtype), summed.astype(vectors.dtype).T @ vectors)
        return product


Block = DenseBlock | SparseBlock


def as_block(values: Any) -> Block:
    """Wrap one strip of stored values, of any numeric type, as a floating-point block."""
    if np.ma.isMaskedArray(values):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    if sparse.issparse(values):
        return SparseBlock.of(values if values.dtype in (np.float32, np.float64) else values.astype(np.float64))
    xp = namespace(values)
    return DenseBlock(values) if values.dtype in (xp.float32, xp.float64) else DenseBlock(values).typed("float64")
