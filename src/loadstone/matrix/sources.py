"""The kinds of stored data, each cut into the strips of a `Matrix`."""

from functools import partial
from typing import Any

import array_api_compat
import numpy as np
from scipy import sparse

from loadstone import memory
from loadstone.errors import InputError
from loadstone.matrix.blocks import Block, DenseBlock, SparseBlock, as_block
from loadstone.matrix.entries import taken
from loadstone.matrix.packing import sparse_strips
from loadstone.matrix.products import COLUMNS, ROWS, Request
from loadstone.matrix.stores import LocalStore
from loadstone.matrix.view import GRAM_LIMIT, Matrix, sliced, strips_of
from loadstone.numerics.arrays import cuts
from loadstone.numerics.devices import like, namespace

_DISK_STRIP_CELLS = 2**23
_DISK_BYTES_PER_CELL = 160  # some five float64 copies of a strip, with three quarters of the budget left over
_CLUSTER_STRIP_CELLS = 2**24
_ON_DISK_DENSITY = 0.1  # assumed for a sparse matrix on disk that does not say how many entries it has


def is_array_like(X: Any) -> bool:
    """Tell whether `X` is host data for NumPy to convert: anything but a kind that is used where it is."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return True
    return not (isinstance(X, Matrix) or array_api_compat.is_array_api_obj(X) or _is_on_disk(X))


def as_matrix(X: Any) -> Matrix:
    """View `X` as a `Matrix`, without reading or copying it.

    `X` is (n, p): a NumPy, CuPy, PyTorch or other array API array; a SciPy sparse matrix; a Dask array of
    dense or sparse chunks; or a handle to a file that can be sliced, such as an HDF5 or Zarr array or
    AnnData's sparse dataset.
    """
    if isinstance(X, Matrix):
        return X
    if len(X.shape) != 2 or 0 in X.shape:
        raise InputError(f"The data must be a matrix of samples by features, but their shape is {tuple(X.shape)}.")
    if array_api_compat.is_dask_array(X):
        return _on_cluster(X)
    if sparse.issparse(X):
        return _sparse(X if X.format in ("csr", "csc") else X.tocsr())
    if _is_on_disk(X):
        return _on_disk(X)
    if array_api_compat.is_torch_array(X):
        X = X.detach()
    store, axis, strips = sliced(DenseBlock(X), lambda block: as_block(block.values))
    xp = namespace(X)
    template = like(np.empty(0), X, "float32" if X.dtype == xp.float32 else "float64")
    return Matrix(store=store, shape=tuple(X.shape), axis=axis, strips=strips, template=template, place="memory")


def fetched(part: Matrix) -> Matrix:
    """Bring stored values from a cluster to this process. Many small fits there would mostly wait for the scheduler."""
    if part.place != "cluster":
        return part
    if part.has_gaps:
        return as_matrix(part.with_nan()).masked().limited(part.limits)
    if part.density is None:
        return as_matrix(part.to_numpy()).limited(part.limits)
    positions = tuple((np.arange(length, dtype=np.int32), axis) for axis, length in enumerate(part.shape))
    values, rows, columns = part.compute(Request(_entries, positions, (part.axis,) * 3))
    return as_matrix(sparse.csr_array((values, (rows, columns)), shape=part.shape))


def _entries(block: SparseBlock, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    entries = block.values.tocoo()
    return entries.data, rows[entries.row], columns[entries.col]


def _is_on_disk(X: Any) -> bool:
    is_handle = all(hasattr(X, name) for name in ("shape", "dtype", "__getitem__"))
    labelled = hasattr(X, "index") or hasattr(X, "coords")  # a pandas Series or an xarray has those three too
    return is_handle and not labelled and not array_api_compat.is_array_api_obj(X)


def _long_axis(shape: tuple[int, int]) -> int:
    return ROWS if shape[0] > shape[1] else COLUMNS


def _host_template(X: Any) -> np.ndarray:
    return np.empty(0, np.float32 if X.dtype == np.float32 else np.float64)


def _read(X: Any, axis: int, strip: slice) -> Block:
    return as_block(taken(X, strip, axis))


def _local(X: Any, axis: int, strips: list[slice], *, threaded: bool, **description: Any) -> Matrix:
    store = LocalStore([partial(_read, X, axis, strip) for strip in strips], threaded)
    shape = int(X.shape[0]), int(X.shape[1])
    return Matrix(store=store, shape=shape, axis=axis, strips=strips, template=_host_template(X), **description)


def _sparse(X: Any) -> Matrix:
    axis = ROWS if X.format == "csr" else COLUMNS
    pieces = sparse_strips(X.nnz)
    if axis != _long_axis(X.shape) and min(X.shape) <= GRAM_LIMIT:
        # Strips must span the short side for its Gram matrix. Each such cut scans all entries, so make few.
        axis, pieces = 1 - axis, min(pieces, 8)
    density = X.nnz / (X.shape[0] * X.shape[1])
    return _local(X, axis, cuts(X.shape[axis], pieces), threaded=True, place="memory", density=density)


def _on_disk(X: Any) -> Matrix:
    cells = X.shape[0] * X.shape[1]
    axis, density = _long_axis(X.shape), None
    if layout := getattr(X, "format", None):
        axis = ROWS if layout == "csr" else COLUMNS
        density = X.group["data"].shape[0] / cells if hasattr(X, "group") else _ON_DISK_DENSITY
    strip_cells = max(min(_DISK_STRIP_CELLS, memory.budget() // _DISK_BYTES_PER_CELL), 2**16)
    step = max(1, int(strip_cells / (X.shape[1 - axis] * max(density or 1.0, 1e-6))))
    # A chunk of the file is decompressed whole, so strips end where chunks do when they can.
    if (chunks := getattr(X, "chunks", None)) and density is None:
        if chunks[axis] <= step:
            step -= step % chunks[axis]
        elif chunks[axis] > 4 * step and chunks[1 - axis] * X.shape[axis] <= strip_cells:
            axis = 1 - axis
            step = strip_cells // X.shape[1 - axis] // chunks[axis] * chunks[axis]
    strips = [slice(start, min(start + step, X.shape[axis])) for start in range(0, X.shape[axis], step)]
    return _local(X, axis, strips, threaded=False, place="disk", density=density)


def _on_cluster(X: Any) -> Matrix:
    import dask

    from loadstone.matrix.cluster import DaskStore

    if np.isnan(X.shape).any():
        raise InputError("The Dask array's chunks have unknown sizes. Call its compute_chunk_sizes() first.")
    is_sparse = sparse.issparse(X._meta)
    axis = _long_axis(X.shape)
    if X.numblocks[axis] == 1 < X.numblocks[1 - axis] and min(X.shape) > GRAM_LIMIT:
        axis = 1 - axis  # no Gram matrix will be formed, so the chunks can stay as they are
    length = X.shape[axis]
    ideal = max(1, _CLUSTER_STRIP_CELLS // X.shape[1 - axis])
    # Chunks that already are strips stay where they are, unless they are so many that tasks would dominate.
    if X.numblocks[1 - axis] > 1 or X.numblocks[axis] > max(16, 8 * length // ideal):
        sizes = tuple(cut.stop - cut.start for cut in cuts(length, max(length // ideal, 4)))
        X = X.rechunk({axis: sizes, 1 - axis: -1})
    chunks = [(size, chunk) for size, chunk in zip(X.chunks[axis], X.to_delayed().ravel(), strict=True) if size]
    return Matrix(
        store=DaskStore([dask.delayed(as_block, pure=False)(chunk) for _, chunk in chunks]),
        shape=X.shape,
        axis=axis,
        strips=strips_of([size for size, _ in chunks]),
        template=_host_template(X),
        place="cluster",
        density=_ON_DISK_DENSITY if is_sparse else None,
    )
