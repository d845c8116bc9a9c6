"""Matrices that are stored as arrays: in memory, in an AnnData, and in npy, h5ad and Zarr."""

import warnings
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy

from loadstone import notes
from loadstone.errors import InputError, examples
from loadstone.reading import cell_ranger
from loadstone.reading.direction import Hints, taken_from
from loadstone.reading.files import explained, is_hidden
from loadstone.reading.lost_chunks import require_all_chunks
from loadstone.reading.on_disk import NpyFile, fits_in_memory, transposed
from loadstone.reading.profiles import Profiles, labelled, numbered_ids, require_no_layer, text_ids


def array_profiles(values: Any, samples_in: str | None, axes: tuple[pd.DataFrame, ...] | None = None) -> Profiles:
    """Label an array, whose rows are samples unless told otherwise. `axes` annotate its rows and columns."""
    values = _as_matrix(values)
    if samples_in == "columns":
        values, axes = transposed(values), axes and axes[::-1]
    reason = "as asked" if samples_in else f"as is the rule for {'AnnData' if axes else 'an array'}"
    taken_from(samples_in or "rows", reason)
    if axes is None:
        n, p = values.shape
        axes = pd.DataFrame(index=numbered_ids("sample", n)), pd.DataFrame(index=numbered_ids("feature", p))
        notes.remark("reading", "An array has no ids, so they are numbered from sample_1 and feature_1.")
    samples, features = (frame.set_axis(text_ids(frame.index)) for frame in axes)
    return labelled(values, samples, features)


def _as_matrix(values: Any) -> Any:
    from scipy import sparse

    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "fiub":
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    if isinstance(values, np.matrix) or not hasattr(values, "shape"):
        try:
            values = np.asarray(values, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"This {type(values).__name__} is not a matrix of numbers ({error}). "
                "Give a path, a DataFrame, an AnnData or an array, or a dict of them for several views."
            ) from None
    _require_matrix(tuple(values.shape), values.dtype)
    return values.tocsr() if sparse.issparse(values) and values.format not in ("csr", "csc") else values


def _require_matrix(shape: tuple[int, ...], dtype: Any) -> None:
    if len(shape) != 2 or not all(size > 0 for size in shape):  # Dask gives NaN for a size that it does not know
        raise InputError(f"The array has shape {shape}. Give a matrix of samples by features, of known size.")
    if getattr(dtype, "kind", "f") not in "fiub":
        raise InputError(f"The array holds {dtype}, not real numbers. Convert it to float first.")


def read_npy(path: Path, samples_in: str | None) -> Profiles:
    """Read a NumPy file. Nothing in it is unpickled."""
    with explained(path, "a .npy file of numbers"):
        file, turned = _npy_file(path)
        values = _loaded_if_small(file)
    return array_profiles(transposed(values) if turned else values, samples_in)


def _npy_file(path: Path) -> tuple[NpyFile, bool]:
    """Return the matrix as it is stored, and whether that is by columns."""
    # Not through a memory map, which would count in full against a limit on the address space.
    with path.open("rb") as stream:
        is_first_version = npy.read_magic(stream) == (1, 0)
        shape, turned, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(stream)
        offset = stream.tell()
    _require_matrix(shape, dtype)
    n, p = shape
    file = NpyFile(path.absolute(), offset, (p, n) if turned else (n, p), dtype)
    if path.stat().st_size < offset + file.nbytes:
        raise ValueError("it is shorter than its header says")
    return file, turned


def read_hdf5(path: Path, hints: Hints, layer: str | None, group: str = "/") -> Profiles:
    """Read one matrix of an h5ad file, of Cell Ranger's, or of the AnnData in a `group` of an h5mu file.

    The file stays open as long as a handle on it is in use.
    """
    import h5py

    samples_in = hints.samples_in
    with ExitStack() as stack:
        with explained(path, "an HDF5 file"):
            file = stack.enter_context(h5py.File(path, "r"))[group]
            is_10x, is_old = cell_ranger.matrix_groups(file), isinstance(file.get("obs"), h5py.Dataset)
        if is_10x:
            return cell_ranger.read_hdf5(file, path, hints, layer)
        profiles = _old_anndata(path, samples_in, layer) if is_old else _stored_anndata(file, path, samples_in, layer)
        if not _is_loaded(profiles.values):
            stack.pop_all()
    return profiles


def _old_anndata(path: Path, samples_in: str | None, layer: str | None) -> Profiles:
    """Read a file from before anndata 0.7, whose tables only anndata's reader of whole files can put together."""
    import anndata

    with explained(path, "an h5ad file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the format is old
        adata = anndata.read_h5ad(path, backed=None if fits_in_memory(path.stat().st_size) else "r")
    return anndata_profiles(adata, samples_in, layer)


def read_zarr(path: Path, samples_in: str | None, layer: str | None) -> Profiles:
    """Read a Zarr store that holds an AnnData or one array."""
    import zarr

    with explained(path, "a Zarr store"):
        root = zarr.open(path.absolute(), mode="r")
    if isinstance(root, zarr.Group):
        return _stored_anndata(root, path, samples_in, layer)
    require_no_layer(layer, str(path))
    with explained(path, "a Zarr store"):
        values = _loaded_if_small(root)
    return array_profiles(values, samples_in)


def anndata_profiles(adata: Any, samples_in: str | None, layer: str | None) -> Profiles:
    """Label one matrix of an AnnData, which may be backed by a file."""
    layers = [name for name in adata.layers if name is not None]
    has_x = "X" in adata.file if adata.isbacked else adata.X is not None
    name = _choose_layer(layer, layers, has_x, adata.raw is not None, "the AnnData")
    owner = adata.raw if name == "raw/X" else adata
    values = adata.layers[layer] if name.startswith("layers/") else owner.X
    if adata.isbacked and not _is_loaded(values):
        values = _loaded_if_small(getattr(values, "group", values))
    # Lazily read annotations are not DataFrames yet.
    obs, var = (x if isinstance(x, pd.DataFrame) else x.to_memory() for x in (adata.obs, owner.var))
    return array_profiles(values, samples_in, (obs, var))


def _stored_anndata(root: Any, path: Path, samples_in: str | None, layer: str | None) -> Profiles:
    from anndata.io import read_elem

    if "obs" not in root or "var" not in root:
        raise InputError(
            f"{path} is not an AnnData: it holds {examples(list(root)) or 'nothing'} rather than obs and var. "
            "Open it with the tool that wrote it, or with scanpy, and save it as .h5ad."
        )
    with explained(path, "an AnnData"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*(encoding metadata|not recognized)")
        layers = [name for name in root.get("layers", ()) if not is_hidden(name)]
        name = _choose_layer(layer, layers, "X" in root, "raw/X" in root, str(path))
        values = _loaded_if_small(root[name])
        axes = read_elem(root["obs"]), read_elem(root["raw/var" if name == "raw/X" else "var"])
    return array_profiles(values, samples_in, axes)


def _choose_layer(layer: str | None, layers: Collection[str], has_x: bool, has_raw: bool, name: str) -> str:
    """Return where the chosen matrix lies in an AnnData, and tell of the others."""
    places = {"X": "X"} if has_x else {}
    places |= ({"raw": "raw/X"} if has_raw else {}) | {each: f"layers/{each}" for each in layers}
    chosen = "X" if layer is None else layer
    if chosen not in places:
        raise InputError(
            f"There is no matrix {chosen!r} in {name}. It has {examples(places, 20) or 'none at all'}; "
            "choose with --layer (layer= in Python)."
        )
    if others := [each for each in places if each != chosen]:
        notes.remark("reading", f"Took the matrix {chosen!r}, and left {examples(others)}.")
    return places[chosen]


def _is_loaded(values: Any) -> bool:
    from scipy import sparse

    return sparse.issparse(values) or isinstance(values, np.ndarray)


def _loaded_if_small(element: Any) -> Any:
    """Return a stored matrix, or a handle on it."""
    require_all_chunks(element)
    if hasattr(element, "shape"):
        _require_matrix(element.shape, element.dtype)
        if fits_in_memory(element.nbytes):
            return element[:]
    else:
        from anndata.io import sparse_dataset

        n_bytes, element = element["data"].nbytes + element["indices"].nbytes, sparse_dataset(element)
        if fits_in_memory(n_bytes):
            values = element.to_memory()
            values.check_format()  # SciPy's products trust the indices, and crash on damaged ones
            return values
    notes.remark("reading", "The matrix is large for this memory, so it stays on disk and is read in blocks.")
    return element
