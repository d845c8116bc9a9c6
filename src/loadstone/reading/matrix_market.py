"""The Matrix Market folders of 10x Genomics' Cell Ranger."""

from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.memory import require_memory
from loadstone.reading.direction import taken_from
from loadstone.reading.files import explained, text_lines
from loadstone.reading.profiles import Profiles, labelled, text_ids

SUFFIXES = (".mtx", ".mtx.gz")
_EXPRESSION = "Gene Expression"
_BYTES_PER_ENTRY = 28  # a value and two indices as parsed, then a value and an index as kept


def read_10x(path: Path, samples_in: str | None, layer: str | None) -> Profiles:
    """Read a folder, or the matrix file in one. `layer` chooses among several types of feature."""
    matrix, files = _find_matrix(path)
    cells = pd.DataFrame(index=text_ids(row[0] for row in _companion(matrix, files, "barcodes")))
    rows = _companion(matrix, files, "features", "genes")
    features = pd.DataFrame([row[1:3] for row in rows], index=text_ids(row[0] for row in rows))
    features.columns = ["symbol", "feature_type"][: features.shape[1]]
    in_rows = samples_in == "rows"
    taken_from("rows" if in_rows else "columns", "as asked" if in_rows else "as in every 10x matrix")
    stored = _matrix(files[matrix], (len(cells), len(features)) if in_rows else (len(features), len(cells)))
    return _one_type(sparse.csr_matrix(stored if in_rows else stored.T), cells, features, layer, path)


def _find_matrix(path: Path) -> tuple[str, dict[str, Path]]:
    """Return the matrix's name and the files beside it, by their names in lower case."""
    with explained(path, "a 10x folder", faults=OSError):
        files = {file.name.lower(): file for file in sorted((path if path.is_dir() else path.parent).iterdir())}
    matrices = [name for name in files if name.endswith(SUFFIXES)] if path.is_dir() else [path.name.lower()]
    if len({name.removesuffix(".gz") for name in matrices}) != 1:
        raise InputError(
            f"{path} is a folder, but not a Zarr store, and it holds {examples(matrices) or 'no matrix.mtx'}. "
            "Give the one file to read."
        )
    return matrices[0], files


def _companion(matrix: str, files: dict[str, Path], *stems: str) -> list[list[str]]:
    prefix = matrix.removesuffix(".gz").removesuffix(".mtx").removesuffix("matrix")
    names = [f"{prefix}{stem}.tsv{ending}" for stem in stems for ending in ("", ".gz")]
    if not (found := [files[name] for name in names if name in files]):
        raise InputError(f"{files[matrix].parent} lacks {names[0]}, which names the matrix's {stems[0]}. Put it there.")
    return [line.split("\t") for line in text_lines(found[0]) if line.strip()]


def _one_type(values: Any, cells: pd.DataFrame, features: pd.DataFrame, layer: str | None, path: Path) -> Profiles:
    """Label the features of one type: antibody and guide counts are on other scales than genes."""
    types = list(features["feature_type"].unique()) if "feature_type" in features else [_EXPRESSION]
    chosen = layer or (_EXPRESSION if _EXPRESSION in types else types[0])
    if chosen not in types:
        raise InputError(f"{path} has no features of type {chosen!r}. Choose from {examples(types, 20)}.")
    if others := [kind for kind in types if kind != chosen]:
        wanted = (features["feature_type"] == chosen).to_numpy()
        values, features = values[:, wanted], features[wanted]
        left = f"{counted((~wanted).sum(), 'feature')} of {examples(others)}"
        notes.remark("reading", f"Took the type {chosen!r}, and set aside {left}; --layer chooses another.")
    return labelled(values, cells, features)


def _matrix(path: Path, shape: tuple[int, int]) -> sparse.coo_matrix:
    from scipy.io import mminfo, mmread

    with explained(path, "a Matrix Market file"):
        rows, columns, entries, _, field, _ = mminfo(path)
        if (rows, columns) != shape or field == "complex":
            raise InputError(
                f"{path} is a {rows:,} × {columns:,} {field} matrix, but the lists beside it call for counts of "
                f"{shape[0]:,} × {shape[1]:,}. Check that the three files are whole and belong together. If the "
                "cells are its rows, add --samples-in rows."
            )
        require_memory(entries * _BYTES_PER_ENTRY, f"Reading {path}", "Save it as .h5ad, which is read in blocks.")
        return sparse.coo_matrix(mmread(path))
