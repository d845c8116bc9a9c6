"""One strip of a matrix, dense or sparse, and the arithmetic on it.

Operands may live on the host or on the block's device. Results live on the block's device.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from loadstone.errors import InputError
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
    """``values − left rightᵀ``: sparse values (CSR or CSC) with a low-rank offset that is never formed."""

    values: Any
    left: np.ndarray  # (rows, k), float64
    right: np.ndarray  # (columns, k), float64
    observed: None = None

    @classmethod
    def of(cls, values: Any) -> "SparseBlock":
        """Wrap a sparse matrix that the block may keep and reorder."""
        values = sparse.csc_array(values) if values.format == "csc" else sparse.csr_array(values)
        values.sum_duplicates()
        return cls(values, np.empty((values.shape[0], 0)), np.empty((values.shape[1], 0)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def __sizeof__(self) -> int:
        return int(self.values.data.nbytes + self.values.indices.nbytes)

    def times(self, V: np.ndarray) -> np.ndarray:
        V = np.ascontiguousarray(V, dtype=self.values.dtype)
        product: np.ndarray = self.values @ V
        if self.left.shape[1]:
            product -= np.dot(self.left.astype(V.dtype), self.right.astype(V.dtype).T @ V)
        return product

    def t_times(self, U: np.ndarray) -> np.ndarray:
        return self._transposed().times(U)

    def squares(self, axis: int, weights: np.ndarray | None) -> np.ndarray:
        if axis == 0:
            return self._transposed().squares(1, weights)
        weights = np.ones(self.shape[1]) if weights is None else np.asarray(weights, dtype=np.float64)
        total: np.ndarray = self._holding(np.square(self.values.data, dtype=np.float64)) @ weights
        if self.left.shape[1]:
            weighted = self.right * weights[:, None]
            total += ((self.left @ (self.right.T @ weighted) - 2 * (self.values @ weighted)) * self.left).sum(1)
        return total

    def masked(self) -> Self:
        if not np.isnan(self.values.data).any():
            return self
        raise InputError(
            "The sparse matrix holds NaN. In a sparse matrix an absent cell is a zero, and gaps cannot be "
            "fitted. Pass a dense array if these values are missing."
        )

    def adjusted(
        self, left: Array | None, right: Array | None, rows: Array | None, columns: Array | None, dtype: str
    ) -> "SparseBlock":
        """Return ``diag(rows) (block − left rightᵀ) diag(columns)``."""
        data, all_left, all_right = self.values.data, self.left, self.right
        if right is not None:
            all_left = np.hstack([all_left, np.ones((self.shape[0], 1)) if left is None else left])
            all_right = np.hstack([all_right, right])
        if rows is not None:
            data, all_left = data * self._per_entry(rows, 0), all_left * rows[:, None]
        if columns is not None:
            data, all_right = data * self._per_entry(columns, 1), all_right * columns[:, None]
        return SparseBlock(self._holding(data.astype(dtype, copy=False)), all_left, all_right)

    def typed(self, dtype: str) -> "SparseBlock":
        return self.adjusted(None, None, None, None, dtype)

    def mapped(self, function: Elementwise, by_row: np.ndarray) -> "Block":
        if self.left.shape[1]:  # the zeros then differ from cell to cell
            return self.dense().mapped(function, by_row)
        data = function(self.values.data.astype(np.float64), self._per_entry(by_row, 0))
        return SparseBlock(self._holding(data), self.left, self.right)

    def take(self, index: np.ndarray | slice, axis: int) -> "SparseBlock":
        left, right = (self.left[index], self.right) if axis == 0 else (self.left, self.right[index])
        return SparseBlock(taken(self.values, index, axis), left, right)

    def compressed(self, axis: int) -> "SparseBlock":
        """The same block, stored row by row (axis 0) or column by column."""
        return SparseBlock(self.values.asformat("csc" if axis else "csr"), self.left, self.right)

    @classmethod
    def joined(cls, strips: "Sequence[SparseBlock]", axis: int) -> "SparseBlock":
        """Put together consecutive strips along `axis` of one matrix."""
        values = (sparse.hstack if axis else sparse.vstack)([strip.values for strip in strips])
        if axis == 0:
            return cls(values, np.vstack([strip.left for strip in strips]), strips[0].right)
        return cls(values, strips[0].left, np.vstack([strip.right for strip in strips]))

    def dense(self) -> DenseBlock:
        values = self.values.toarray()
        if self.left.shape[1]:
            values -= self.left @ self.right.T
        return DenseBlock(values)

    def _transposed(self) -> "SparseBlock":
        return SparseBlock(self.values.T, self.right, self.left)

    def _holding(self, data: np.ndarray) -> Any:
        """The same pattern with other values."""
        return type(self.values)((data, self.values.indices, self.values.indptr), shape=self.shape)

    def _per_entry(self, vector: np.ndarray, axis: int) -> np.ndarray:
        """Spread a value for each row (axis 0) or column (axis 1) over the stored entries."""
        if (self.values.format == "csr") == (axis == 0):
            return np.repeat(vector, np.diff(self.values.indptr))
        return vector.take(self.values.indices)


Block = DenseBlock | SparseBlock


def taken(values: Any, index: np.ndarray | slice, axis: int) -> Any:
    """Return some rows or columns of any stored values. Those of a sparse matrix are a copy."""
    if not (sparse.issparse(values) and isinstance(index, slice) and (values.format == "csr") == (axis == 0)):
        return values[index] if axis == 0 else values[:, index]
    # They are one run of entries, which SciPy would test one by one.
    ends = values.indptr[index.start : index.stop + 1]
    shape = (len(ends) - 1, values.shape[1]) if axis == 0 else (values.shape[0], len(ends) - 1)
    data, indices = (array[ends[0] : ends[-1]].copy() for array in (values.data, values.indices))
    return type(values)((data, indices, ends - ends[0]), shape=shape)


def as_block(values: Any) -> Block:
    """Wrap one strip of stored values, of any numeric type, as a floating-point block."""
    if np.ma.isMaskedArray(values):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    block = SparseBlock.of(values) if sparse.issparse(values) else DenseBlock(values)
    xp = np if sparse.issparse(values) else namespace(values)
    return block if values.dtype in (xp.float32, xp.float64) else block.typed("float64")
