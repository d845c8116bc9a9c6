"""Matrices that stay in their files, and are read a slab at a time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from loadstone import memory
from loadstone.errors import InputError

_IN_MEMORY_SHARE = 0.25  # of the budget: a fit needs room for a working copy and its products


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

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.stored.itemsize

    def __getitem__(self, key: slice | tuple[slice, slice]) -> np.ndarray:
        n, p = self.shape
        rows, columns = _both(key)
        rows, columns = range(n)[rows], range(p)[columns]
        first, width = (columns.start, len(columns)) if columns.step == 1 else (0, p)
        slab = np.empty((len(rows), width), self.stored)
        # Plain reads, since mapped pages would count against a memory cap. Whole rows in a run are one read.
        runs = [(rows.start, slab.ravel())] if rows.step == 1 and width == p else zip(rows, slab, strict=True)
        with self.path.open("rb") as file:
            for row, target in runs:
                file.seek(self.offset + (row * p + first) * self.stored.itemsize)
                if file.readinto(target.data) < target.nbytes:
                    raise InputError(f"{self.path} is shorter than it was when it was opened.")
        return (slab if columns.step == 1 else slab[:, columns]).astype(self.dtype, copy=False)


@dataclass(frozen=True, slots=True)
class Transposed:
    """A dense or sparse handle, turned round. It has `chunks`, `format` or `group` only if the handle does."""

    handle: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.handle.shape[::-1]

    @property
    def dtype(self) -> np.dtype:
        return self.handle.dtype

    @property
    def chunks(self) -> tuple[int, int] | None:
        return self.handle.chunks and self.handle.chunks[::-1]

    @property
    def format(self) -> str:
        return {"csr": "csc", "csc": "csr"}[self.handle.format]

    @property
    def group(self) -> Any:
        """The stored arrays of a sparse handle, which tell how many entries it has."""
        return self.handle.group

    def __getitem__(self, key: slice | tuple[slice, slice]) -> Any:
        return self.handle[_both(key)[::-1]].T


def transposed(values: Any) -> Any:
    """Return an array or a handle the other way round, without a copy."""
    if isinstance(values, Transposed):
        return values.handle
    # A Zarr array or an HDF5 dataset has no such attribute.
    return values.T if hasattr(values, "T") else Transposed(values)
