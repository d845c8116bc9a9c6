"""The stored values of a sparse block, laid out for quick products.

In counts, a tenth of the features hold half of the values. BLAS multiplies those columns as a dense array several
times as fast as SciPy does as a sparse one. Scales stay beside the values, so that all scalings share one copy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from loadstone.numerics.arrays import row_spans

_CACHED_CELLS = 2**16
_LARGEST_SCALE = 1e15  # that float32 products take by itself
_CROWDED = 0.12  # the share of a column's cells that must be stored for its dense product to be the quicker
_MEAN_CROWDING = 0.3  # and of all such columns together, which bounds their size at 1.7 times that of a sparse copy


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Entries:
    """``diag(rows) A diag(columns)``, where A is `scattered`, with the columns of `crowded` put in at `places`."""

    scattered: Any  # (n, p) CSR or CSC
    crowded: np.ndarray  # (n, k) of the same type
    places: np.ndarray  # (k,) increasing
    rows: np.ndarray  # (n,) float64
    columns: np.ndarray  # (p,) float64
    dtype: str  # of the products, which may have more digits than the values
    is_packed: bool = False  # whether the crowded columns have been chosen

    @classmethod
    def of(cls, values: Any) -> Self:
        (n, p), places = values.shape, np.empty(0, np.intp)
        none, dtype = np.empty((n, 0), values.dtype), values.dtype.name
        return cls(scattered=values, crowded=none, places=places, rows=np.ones(n), columns=np.ones(p), dtype=dtype)

    @classmethod
    def joined(cls, strips: Sequence["Entries"], axis: int) -> "Entries":
        """Put together consecutive strips along `axis` of one matrix."""
        scattered = (sparse.hstack if axis else sparse.vstack)([strip.scattered for strip in strips])
        crowded = np.concatenate([strip.crowded for strip in strips], axis)
        whole = replace(strips[0], scattered=scattered, crowded=crowded)
        if axis == 0:
            return replace(whole, rows=np.concatenate([strip.rows for strip in strips]))
        starts = np.cumsum([0, *(len(strip.columns) for strip in strips[:-1])])
        places = np.concatenate([strip.places + start for strip, start in zip(strips, starts, strict=True)])
        return replace(whole, places=places, columns=np.concatenate([strip.columns for strip in strips]))

    @property
    def nbytes(self) -> int:
        return int(self.scattered.data.nbytes + self.scattered.indices.nbytes + self.crowded.nbytes)

    def product(self, vectors: np.ndarray, axis: int, squared: bool = False) -> np.ndarray:
        """Return the product that runs along `axis`: with (p, k) vectors for the rows, and (n, k) for the columns.

        That of the `squared` cells is float64.
        """
        dtype, A = "float64" if squared else self.dtype, self.scattered
        rows, columns = (
            (each * each if squared else each).astype(dtype)[:, None] for each in (self.rows, self.columns)
        )
        vectors = np.multiply(vectors, rows if axis else columns, dtype=dtype, order="C")
        if is_copied := squared or A.dtype != dtype:
            A = with_data(A, _exact(A.data, squared))
        result: np.ndarray = (A.T if axis else A) @ vectors
        if k := len(self.places):
            spans = row_spans(len(rows), k, _CACHED_CELLS) if is_copied else [slice(None)]
            pieces = ((span, _exact(self.crowded[span], squared) if is_copied else self.crowded) for span in spans)
            if axis:
                result[self.places] += np.transpose(sum(vectors[span].T @ piece for span, piece in pieces))
            else:
                own = vectors[self.places]
                for span, piece in pieces:
                    result[span] += piece @ own
        result *= columns if axis else rows
        return result

    def has_nan(self) -> bool:
        return bool(np.isnan(self.scattered.data).any() or np.isnan(self.crowded).any())

    def scaled(self, rows: np.ndarray | None, columns: np.ndarray | None) -> "Entries":
        rows, columns = (1.0 if each is None else each for each in (rows, columns))  # type: ignore[assignment]
        return replace(self, rows=self.rows * rows, columns=self.columns * columns)

    def typed(self, dtype: str) -> "Entries":
        """The same in another type. The scales come before fewer digits do, as the values may be out of range."""
        is_moderate = np.abs(self.columns).max(initial=0.0) < _LARGEST_SCALE
        if dtype == "float64" or (dtype == self.crowded.dtype and is_moderate):
            return replace(self, dtype=dtype)
        return self._multiplied(dtype)

    def take(self, index: np.ndarray | slice, axis: int) -> "Entries":
        scattered = taken(self.scattered, index, axis)
        if axis == 0:
            return replace(self, scattered=scattered, crowded=self.crowded[index], rows=self.rows[index])
        chosen = np.arange(len(self.columns))[index]
        places = np.flatnonzero(np.isin(chosen, self.places))
        crowded = self.crowded.take(np.searchsorted(self.places, chosen[places]), axis=1)
        return replace(self, scattered=scattered, crowded=crowded, places=places, columns=self.columns[index])

    def compressed(self, axis: int) -> "Entries":
        """The same, stored row by row (axis 0) or column by column."""
        return replace(self, scattered=self.scattered.asformat("csc" if axis else "csr"))

    def column_counts(self) -> np.ndarray:
        """(p,) how many values are stored, before any are packed."""
        if self.scattered.format == "csc":
            return np.diff(self.scattered.indptr)
        return np.bincount(self.scattered.indices, minlength=len(self.columns))

    def packed(self, is_crowded: np.ndarray) -> "Entries":
        """The same, with the columns of this (p,) mask held dense."""
        A, places = self.scattered, np.flatnonzero(is_crowded)
        if not places.size:
            return replace(self, is_packed=True)
        (n, _), k = A.shape, len(places)
        slots = per_entry(A, np.where(is_crowded, np.cumsum(is_crowded) - 1, -1).astype(np.int32), 1)
        moved, kept, crowded = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0), np.zeros((n, k), A.dtype)
        crowded.ravel()[per_entry(A, np.arange(n) * k, 0)[moved] + slots[moved]] = A.data[moved]
        ends = kept.searchsorted(A.indptr).astype(A.indptr.dtype)
        scattered = type(A)((A.data[kept], A.indices[kept], ends), shape=A.shape)
        return replace(self, scattered=scattered, crowded=crowded, places=places, is_packed=True)

    def to_sparse(self) -> Any:
        """The values as one SciPy matrix, which may be the stored one."""
        own = self._multiplied(self.dtype)
        if not own.places.size:
            return own.scattered
        extra = sparse.coo_array(own.crowded)
        return own.scattered + sparse.coo_array((extra.data, (extra.row, own.places[extra.col])), own.scattered.shape)

    def to_dense(self) -> np.ndarray:
        own = self._multiplied(self.dtype)
        values: np.ndarray = own.scattered.toarray()
        values[:, own.places] = own.crowded
        return values

    def _multiplied(self, dtype: str) -> "Entries":
        """The same, with the scales in the values, and those in this type."""
        A, data, crowded = self.scattered, self.scattered.data, self.crowded
        if (self.rows != 1).any():
            data, crowded = data * per_entry(A, self.rows, 0), crowded * self.rows[:, None]
        if (self.columns != 1).any():
            data, crowded = data * per_entry(A, self.columns, 1), crowded * self.columns[self.places]
        scattered, crowded = with_data(A, data.astype(dtype, copy=False)), crowded.astype(dtype, copy=False)
        rows, columns = np.ones_like(self.rows), np.ones_like(self.columns)
        return replace(self, scattered=scattered, crowded=crowded, rows=rows, columns=columns, dtype=dtype)


def _exact(values: np.ndarray, squared: bool) -> np.ndarray:
    """Return a float64 copy of the values or their squares."""
    exact = values.astype(np.float64)
    return np.multiply(exact, exact, out=exact) if squared else exact


def crowded_columns(shares: np.ndarray) -> np.ndarray:
    """Tell which columns to hold dense, given the (p,) shares of their cells that are stored."""
    order = np.argsort(-shares, kind="stable")
    is_crowded = np.empty(len(shares), dtype=bool)
    is_crowded[order] = np.cumsum(shares[order] - _MEAN_CROWDING) >= 0
    return is_crowded & (shares >= _CROWDED)


def with_data(values: Any, data: np.ndarray) -> Any:
    """Return the pattern of a CSR or CSC matrix with other values."""
    return type(values)((data, values.indices, values.indptr), shape=values.shape)


def per_entry(values: Any, vector: np.ndarray, axis: int) -> np.ndarray:
    """Spread a value for each row (axis 0) or column (axis 1) over the stored entries of a CSR or CSC matrix."""
    if (values.format == "csr") == (axis == 0):
        return np.repeat(vector, np.diff(values.indptr))
    return vector.take(values.indices)


def taken(values: Any, index: np.ndarray | slice, axis: int) -> Any:
    """Return some rows or columns of any stored values. Those of a sparse matrix are a copy."""
    if not (sparse.issparse(values) and isinstance(index, slice) and (values.format == "csr") == (axis == 0)):
        return values[index] if axis == 0 else values[:, index]
    # They are one run of entries, which SciPy would test one by one.
    ends = values.indptr[index.start : index.stop + 1]
    shape = (len(ends) - 1, values.shape[1]) if axis == 0 else (values.shape[0], len(ends) - 1)
    data, indices = (array[ends[0] : ends[-1]].copy() for array in (values.data, values.indices))
    return type(values)((data, indices, ends - ends[0]), shape=shape)
