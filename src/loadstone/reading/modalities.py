"""MuData: several AnnData on shared samples, in memory or in an h5mu file. It is read without the package mudata."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from loadstone.errors import InputError
from loadstone.reading.files import explained
from loadstone.reading.profiles import text_ids


@dataclass(frozen=True, slots=True)
class Modality:
    """One AnnData of an h5mu file."""

    path: Path
    name: str


def modalities(data: Any) -> tuple[dict[str, Any], pd.DataFrame] | None:
    """If `data` is a MuData or its file, return each modality by name, and the annotations that belong to all."""
    if isinstance(data, str | os.PathLike) and (path := Path(data).expanduser()).suffix.lower() == ".h5mu":
        parts, shared = _stored(path)
    elif hasattr(data, "obsmap"):
        parts, shared = dict(data.mod), data.obs
    else:
        return None
    # MuData may repeat each modality's own columns here, under that modality's name.
    own = [column for column in shared if str(column).partition(":")[0] in parts and ":" in str(column)]
    return parts, shared.drop(columns=own).set_axis(text_ids(shared.index))


def _stored(path: Path) -> tuple[dict[str, Any], pd.DataFrame]:
    import h5py
    from anndata.io import read_elem

    with explained(path, "an h5mu file"), h5py.File(path, "r") as file:
        if not file.get("mod"):
            raise InputError(f"{path} is not a MuData: it has no modalities. If it is one AnnData, name it .h5ad.")
        order = list(file["mod"].attrs.get("mod-order", ()))
        names = order if set(order) == set(file["mod"]) else list(file["mod"])
        return {str(name): Modality(path, str(name)) for name in names}, read_elem(file["obs"])
