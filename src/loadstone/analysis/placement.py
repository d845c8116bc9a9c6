"""Where the work happens: in this process, on a GPU, or on a Dask cluster."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from loadstone import progress
from loadstone.errors import InputError
from loadstone.matrix import Matrix, as_matrix
from loadstone.matrix.entries import taken
from loadstone.matrix.products import ROWS
from loadstone.numerics.arrays import cuts
from loadstone.numerics.devices import like, to_host
from loadstone.reading.on_disk import Transposed

_CONNECT_SECONDS = 10
_SCALING_SECONDS = 900  # for an adaptive cluster's first worker, which may stand in a queue of jobs
_WORKING_BYTES = 14  # for each cell on a GPU, beside the values: a float32 copy, a mask, and strips in float64
_STRIPS_PER_THREAD = 2
_STRIP_VALUES = 2**24


def mover_to(device: str) -> Callable[[Matrix], Matrix]:
    """Return the function that puts a matrix on `device`. A device that cannot be reached is refused now."""
    if device == "cpu":
        return lambda matrix: matrix
    if not isinstance(device, str) or not (named := re.fullmatch(r"cuda(?::(\d+))?", device)):
        raise InputError(f"device must be 'cpu', 'cuda' or a numbered GPU such as 'cuda:1', not {device!r}.")
    problems = []
    for library, reach in (("cupy", _with_cupy), ("torch", _with_torch)):
        try:
            if find_spec(library):
                return partial(_moved, *reach(int(named[1] or 0)))
        except (ImportError, RuntimeError, AssertionError) as error:  # the last is PyTorch's, if built without CUDA
            problems.append(f"{library} says: {str(error).strip()[:200]}")
    why = "; ".join(problems) or "neither CuPy nor PyTorch is installed"
    raise InputError(f"Cannot use the device {device!r}: {why}. Install one with CUDA support, or leave out --device.")


def _with_cupy(number: int) -> tuple[Any, Callable[[], int]]:
    """Return an array on that GPU, and a function for the bytes that are free there or in the library's pool."""
    import cupy

    def room() -> int:
        with cupy.cuda.Device(number) as device:
            return int(device.mem_info[0] + cupy.get_default_memory_pool().free_bytes())

    with cupy.cuda.Device(number):
        return cupy.zeros(1), room


def _with_torch(number: int) -> tuple[Any, Callable[[], int]]:
    import torch

    def room() -> int:
        pooled = torch.cuda.memory_reserved(number) - torch.cuda.memory_allocated(number)
        return int(torch.cuda.mem_get_info(number)[0] + pooled)

    return torch.zeros(1, device=f"cuda:{number}"), room


def _moved(template: Any, room: Callable[[], int], matrix: Matrix) -> Matrix:
    if matrix.density is not None:
        raise InputError("A sparse matrix would have to be made dense for the GPU. Leave out --device.")
    needed = matrix.shape[0] * matrix.shape[1] * (np.dtype(matrix.dtype).itemsize + _WORKING_BYTES)
    if needed > (free := room()):
        raise InputError(
            f"The data do not fit on the GPU: the analysis needs about {needed / 1e9:,.2f} GB there, and "
            f"{free / 1e9:,.2f} GB is free. Use --top, or leave out --device."
        )
    return as_matrix(like(matrix.to_numpy(), template, matrix.dtype))


@contextmanager
def cluster_at(address: str | None) -> Iterator[Callable[[Any], Matrix]]:
    """Join the cluster, if there is one. Give the function that turns stored values into a matrix there."""
    if address is None:
        yield as_matrix
        return
    if not find_spec("distributed"):
        raise InputError("A scheduler needs Dask. Install it with: pip install 'dask[array,distributed]'")
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot join a Dask scheduler at {address!r} ({error}). Check the address.") from None
    with client:
        yield partial(_on_workers, pieces=_STRIPS_PER_THREAD * _worker_threads(client, address))


def _worker_threads(client: Any, address: str) -> int:
    """Count the cluster's threads. An adaptive cluster starts a worker only for a task, so give it one and wait."""
    if not client.nthreads():
        # Only a scheduler that a cluster manager runs can be adaptive.
        seconds = _SCALING_SECONDS if client.get_metadata("cluster-manager-info", None) else _CONNECT_SECONDS
        try:
            with progress.task("Waiting for a worker"):
                client.submit(int, pure=False).result(timeout=seconds)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {address} has no workers after {seconds:g} seconds. "
                f"Start some with: dask worker {address}"
            ) from None
    return max(int(sum(client.nthreads().values())), 1)


def _on_workers(values: Any, pieces: int) -> Matrix:
    """Cut `values` into the strips of a Dask array. Workers read those of a file themselves."""
    import dask
    import dask.array

    local = as_matrix(values)
    if local.place == "cluster":
        return local
    axis, (n, p) = local.axis, local.shape
    strips = cuts(local.shape[axis], max(pieces, int(n * p * (local.density or 1) / _STRIP_VALUES)))
    if local.place == "disk":  # these respect the file's chunks, and the memory
        strips, values = max(list(local.strips), strips, key=len), _portable(values)
    empty = np.empty((0, 0), values.dtype if local.place == "disk" else _strip(values, slice(0, 1), axis).dtype)
    meta = empty if local.density is None else sparse.csr_matrix(empty)
    chunks = []
    for strip in strips:
        if local.place == "disk":
            task = dask.delayed(partial(_strip, values, strip, axis), pure=False)()
        else:
            task = dask.delayed(_strip(values, strip, axis), pure=False, traverse=False)
        shape = (strip.stop - strip.start, p) if axis == ROWS else (n, strip.stop - strip.start)
        chunks.append(dask.array.from_delayed(task, shape, meta=meta))
    matrix = as_matrix(dask.array.concatenate(chunks, axis=axis))
    return matrix if local.place == "disk" else matrix.cached()  # so that the values travel once


def _strip(values: Any, strip: slice, axis: int) -> Any:
    part = taken(values, strip, axis)
    return part if sparse.issparse(part) else to_host(part)


def _portable(handle: Any) -> Any:
    """Return a handle that can travel to a worker. One on an open HDF5 file cannot."""
    import h5py

    if isinstance(handle, Transposed):
        return Transposed(_portable(handle.handle))
    element = getattr(handle, "group", handle)
    if not isinstance(element, h5py.HLObject):
        return handle
    return _Hdf5Matrix(Path(element.file.filename).absolute(), element.name, handle.dtype)


@dataclass(frozen=True, slots=True)
class _Hdf5Matrix:
    """A dense or sparse matrix in an HDF5 file, which is opened for each slice."""

    path: Path
    name: str
    dtype: np.dtype

    def __getitem__(self, key: Any) -> Any:
        import h5py
        from anndata.io import sparse_dataset

        with h5py.File(self.path, "r") as file:
            element = file[self.name]
            return (element if isinstance(element, h5py.Dataset) else sparse_dataset(element))[key]
