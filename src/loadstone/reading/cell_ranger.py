"""The matrices of 10x Genomics' Cell Ranger: Matrix Market folders and HDF5 files, of versions 2 and 3."""

from pathlib import Path
from typing import Any

import pandas as pd

from loadstone.errors import InputError, examples
from loadstone.memory import require_memory
from loadstone.reading.direction import Hints, taken_from
from loadstone.reading.feature_types import one_type
from loadstone.reading.files import explained, is_hidden, read_text, stored_bytes, unpacked
from loadstone.reading.profiles import Profiles, labelled, text_ids

_PACKINGS = ("", ".gz", ".bz2", ".xz")
SUFFIXES = tuple(f".mtx{packing}" for packing in _PACKINGS)
_BYTES_PER_ENTRY = 28  # a value and two indices as parsed, then a value and an index as kept
_WAY_OUT = "Save it as .h5ad, which is read in blocks."


def read_folder(path: Path, hints: Hints, layer: str | None) -> Profiles:
    """Read a folder, or the matrix file in one. `layer` chooses among several types of feature."""
    matrix = _find_matrix(path)
    cells = pd.DataFrame(index=text_ids(row[0] for row in _companion(matrix, "barcodes")))
    rows = _companion(matrix, "features", "genes")
    features = pd.DataFrame([row[1:3] for row in rows], index=text_ids(row[0] for row in rows))
    features.columns = ["symbol", "feature_type"][: features.shape[1]]
    in_rows = hints.samples_in == "rows"
    taken_from("rows" if in_rows else "columns", "as asked" if in_rows else "as in every 10x matrix")
    stored = _matrix(matrix, (len(cells), len(features)) if in_rows else (len(features), len(cells)))
    return _of_type(labelled((stored if in_rows else stored.T).tocsr(), cells, features), hints, layer, path)


def matrix_groups(file: Any) -> list[str]:
    """Return the groups of an HDF5 file that hold counts: "matrix" in version 3, and each genome in version 2."""
    return [name for name, each in file.items() if hasattr(each, "keys") and {"barcodes", "indptr"} <= each.keys()]


def read_hdf5(file: Any, path: Path, hints: Hints, layer: str | None) -> Profiles:
    """Read an open HDF5 file. `layer` chooses among several types of feature, or in version 2 among genomes."""
    from scipy import sparse

    names = matrix_groups(file)
    if len(names) > 1 and layer not in names:
        raise InputError(f"{path} has a matrix for each of {examples(names)}. Choose one with --layer.")
    group, layer = (file[layer], None) if layer in names else (file[names[0]], layer)
    with explained(path, "an HDF5 file of Cell Ranger"):
        require_memory(group["data"].size * _BYTES_PER_ENTRY, f"Reading {path}", _WAY_OUT)
        # Stored by columns with cells in columns, which is the same as by rows with cells in rows.
        parts = group["data"][:], group["indices"][:], group["indptr"][:]
        values = sparse.csr_matrix(parts, shape=tuple(group["shape"][:][::-1]))
        values.check_format()  # SciPy's products trust the indices, and crash on damaged ones
        places = (
            ("features/id", "features/name", "features/feature_type")
            if "features" in group
            else ("genes", "gene_names")
        )
        barcodes, ids, *described = (group[place].asstr("utf-8")[:] for place in ("barcodes", *places))
    taken_from("columns", "as in every 10x matrix")
    values.sum_duplicates()  # which also sorts each cell's features
    features = pd.DataFrame(dict(zip(("symbol", "feature_type"), described, strict=False)), index=text_ids(ids))
    return _of_type(labelled(values, pd.DataFrame(index=text_ids(barcodes)), features), hints, layer, path)


def _find_matrix(path: Path) -> Path:
    """Return the one matrix in a folder. Version 2 puts it a level down, in a folder that is named for the genome."""
    if not path.is_dir():
        return path
    for level in ("*", "*/*"):
        files = (file for file in sorted(path.glob(level)) if not is_hidden(file.name))
        if matrices := [file for file in files if file.name.lower().endswith(SUFFIXES)]:
            break
    if len({(file.parent, _prefix(file)) for file in matrices}) != 1:
        found = examples([file.relative_to(path) for file in matrices]) or "no matrix.mtx"
        raise InputError(f"{path} is a folder, but not a Zarr store, and it holds {found}. Give the one file to read.")
    return matrices[0]


def _prefix(matrix: Path) -> str:
    return matrix.name.lower().rpartition(".mtx")[0].removesuffix("matrix")


def _companion(matrix: Path, *stems: str) -> list[list[str]]:
    with explained(matrix, "a Matrix Market file"):
        files = {file.name.lower(): file for file in sorted(matrix.parent.iterdir())}
    names = [f"{_prefix(matrix)}{stem}.tsv{packing}" for stem in stems for packing in _PACKINGS]
    if not (found := [files[name] for name in names if name in files]):
        raise InputError(f"{matrix.parent} lacks {names[0]}, which names the matrix's {stems[0]}. Put it there.")
    return [line.split("\t") for line in read_text(found[0]).split("\n") if line.strip()]


def _matrix(path: Path, shape: tuple[int, int]) -> Any:
    from scipy import sparse
    from scipy.io import mminfo, mmread

    with explained(path, "a Matrix Market file"):
        rows, columns, entries, _, field, _ = mminfo(unpacked(stored := stored_bytes(path)))
        if (rows, columns) != shape or field == "complex":
            raise InputError(
                f"{path} is a {rows:,} × {columns:,} {field} matrix, but the lists beside it call for counts of "
                f"{shape[0]:,} × {shape[1]:,}. Check that the three files are whole and belong together. If the "
                "cells are its rows, add --samples-in rows."
            )
        require_memory(entries * _BYTES_PER_ENTRY, f"Reading {path}", _WAY_OUT)
        stored.seek(0)
        return sparse.coo_matrix(mmread(unpacked(stored)))


def _of_type(profiles: Profiles, hints: Hints, layer: str | None, path: Path) -> Profiles:
    return profiles if hints.every_type and layer is None else one_type(profiles, layer, path)
