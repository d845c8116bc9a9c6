"""Chunks that a Zarr store has lost. Zarr reads each as its fill value, and omits any chunk that holds no other."""

from pathlib import Path
from typing import Any

import numpy as np

from loadstone import notes
from loadstone.errors import InputError, counted, examples

_LOOKED_AT = 3  # chunks


def require_all_chunks(element: Any) -> None:
    """Refuse a dense or sparse matrix in a folder, if absent chunks cannot have been empty. Warn if they can."""
    if (root := getattr(getattr(element, "store", None), "root", None)) is None:
        return
    if hasattr(element, "shape"):
        _check(element, Path(root, element.path), may_be_empty=True)
    else:
        for name in ("data", "indices", "indptr"):
            _check(element[name], Path(root, element.path, name), may_be_empty=False)


def _check(array: Any, folder: Path, may_be_empty: bool) -> None:
    shape = np.array(array.shards or array.chunks)
    files = {at: array.metadata.encode_chunk_key(at) for at in np.ndindex(*-(-np.array(array.shape) // shape))}
    if not (absent := {at: name for at, name in files.items() if not (folder / name).exists()}):
        return
    what = f"{folder} lacks {len(absent):,} of its {counted(len(files), 'chunk')} ({examples(absent.values())})"
    starts = [np.array(at) * shape for at in files if at not in absent][:_LOOKED_AT]
    blocks = (array[tuple(map(slice, start, start + np.minimum(shape, 1000)))] for start in starts)
    if not (may_be_empty and any(_holds_fill(block, array.fill_value) for block in blocks)):
        raise InputError(
            f"{what}, whose values would all be read as {array.fill_value}. Copy or download the store again. "
            "If those are the true values, write it with write_empty_chunks=True."
        )
    notes.warn("reading", f"{what}. They are read as {array.fill_value}, which is right unless they were lost.")


def _holds_fill(block: np.ndarray, fill: Any) -> bool:
    return bool(np.isclose(block, fill or 0, rtol=0, atol=0, equal_nan=True).any())
