"""Matrices that stay in their files, and are read a slab at a time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from loadstone import memory

_IN_MEMORY_SHARE = 0.25  # of the budget: a fit needs room for a working copy and its products
_WINDOW_BYTES = 2**24


def fits_in_memory(n_bytes: int) -> bool:
    """Whether a stored matrix is small enough to load."""
    return n_bytes <= _IN_MEMORY_SHARE * memory.budget()


def _both(key: Any) -> tuple[Any, Any]:
    return key if isinstance(key, tuple) else (key, slice(None))


@dataclass(frozen=True, slots=True)
class NpyFile:
    """The row-major matrix that starts `offset` bytes into a file. It holds nothing open, and can be pickled."""

    path: Path
    offset: int
    shape: tuple[int, int]
    stored: np.dtype

    @property
    def dtype(self) -> np.dtype:
        """The type of the slabs, in this machine's byte order."""
        return self.stored.newbyteorder("=")

    def __getitem__(self, key: slice | tuple[slice, slice]) -> np.ndarray:
        n, p = self.shape
        rows, columns = _both(key)
        rows, row_bytes = range(n)[rows], p * self.stored.itemsize
        if rows.step == 1 and len(range(p)[columns]) == p:
            flat = np.fromfile(self.path, self.stored, len(rows) * p, offset=self.offset + rows.start * row_bytes)
            return flat.reshape(len(rows), p)[:, columns].astype(self.dtype, copy=False)
        slab = np.empty((len(rows), len(range(p)[columns])), self.dtype)
        # Mapped pages count against a memory cap, so each small window is unmapped before the next.
        step = max(_WINDOW_BYTES // (row_bytes * abs(rows.step)), 1)
        with self.path.open("rb") as file:
            for start in range(0, len(rows), step):
                part = rows[start : start + step]
                first, last = sorted((part[0], part[-1]))
                window = np.memmap(file, self.stored, "r", self.offset + first * row_bytes, (last + 1 - first, p))
                slab[start : start + step] = window[:: rows.step, columns]
                del window
        return slab


@dataclass(frozen=True, slots=True)
class Transposed:
    """A dense or sparse handle, turned round. It has `chunks` or `format` only if the handle does."""

    handle: Any

    @property
    def shape(self) -> tuple[int, int]:
        """The handle's shape, reversed."""
        return self.handle.shape[::-1]

    @property
    def dtype(self) -> np.dtype:
        """The handle's type."""
        return self.handle.dtype

    @property
    def chunks(self) -> tuple[int, int] | None:
        """The handle's chunk shape, reversed."""
        return self.handle.chunks and self.handle.chunks[::-1]

    @property
    def format(self) -> str:
        """The sparse format of the slabs."""
        return {"csr": "csc", "csc": "csr"}[self.handle.format]

    def __getitem__(self, key: slice | tuple[slice, slice]) -> Any:
        return self.handle[_both(key)[::-1]].T


def transposed(values: Any) -> Any:
    """Return an array or a handle the other way round, without a copy."""
    if isinstance(values, Transposed):
        return values.handle
    # A Zarr array or an HDF5 dataset has no such attribute.
    return values.T if hasattr(values, "T") else Transposed(values)
