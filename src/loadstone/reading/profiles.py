"""A matrix with the names and annotations of its samples and features."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.memory import require_memory
from loadstone.notes import Note

_BYTES_PER_ID = 120  # a short Python string, and its place in a hash table


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Profiles:
    """Measurements of n samples on p features, with their labels.

    Attributes
    ----------
    values : (n, p) array
        On the input scale, NaN where missing. A NumPy array, a CSR or CSC matrix, a handle on a large file that reads
        the slices it is asked for, or the Dask, CuPy or PyTorch array that was given.
    sample_ids : (n,) Index
        Strings, all different.
    feature_ids : (p,) Index
        Strings, which may repeat.
    sample_annotations, feature_annotations : DataFrame
        Of n and p rows, in the order of the ids.
    notes : tuple of str
        What was read, which way round and why, and what was set aside.
    source : Path or None
        The file or folder that was read.
    samples_in : {"rows", "columns"}
        Where the source had its samples.
    set_aside : tuple
        For each reason, a note with the ids of the samples and features that were left out.
    """

    values: Any
    sample_ids: pd.Index
    feature_ids: pd.Index
    sample_annotations: pd.DataFrame
    feature_annotations: pd.DataFrame
    notes: tuple[str, ...] = ()
    source: Path | None = None
    samples_in: str = "rows"
    set_aside: tuple[Note, ...] = ()

    def __post_init__(self) -> None:
        shape = tuple(self.values.shape)
        for labels in (self.sample_ids, self.feature_ids), (self.sample_annotations, self.feature_annotations):
            if shape != (sizes := tuple(map(len, labels))):
                raise InputError(
                    f"The values have shape {shape}, but there are labels for {counted(sizes[0], 'sample')} "
                    f"and {counted(sizes[1], 'feature')}. Give one label for each row and each column."
                )

    def __repr__(self) -> str:
        n, p = self.values.shape
        return f"Profiles({counted(n, 'sample')} × {counted(p, 'feature')})"


def labelled(values: Any, samples: pd.DataFrame, features: pd.DataFrame) -> Profiles:
    """Join (n, p) values to two tables of annotations whose indexes are the ids."""
    if len(repeated := repeated_ids(samples.index)):
        raise InputError(
            f"Sample ids are repeated: {examples(repeated)}. Give each sample its own id. If these are "
            "features, say which way round the table is with --samples-in (samples_in= in Python)."
        )
    return Profiles(
        values=values,
        sample_ids=samples.index,
        feature_ids=features.index,
        sample_annotations=samples,
        feature_annotations=features,
    )


def require_no_layer(layer: str | None, name: str) -> None:
    """Refuse a choice of layer where there is only one matrix."""
    if layer is not None:
        raise InputError(f"There is no layer {layer!r} in {name}, which holds one matrix. Leave out the layer.")


def set_aside(noun: str, ids: Iterable[str], reason: str, text: str = "", *, warns: bool = False) -> None:
    """List samples or features as left out, and tell the reader `text`, if there is any."""
    notes.set_aside(reason, **{f"{noun}s": ids})
    if text:
        (notes.warn if warns else notes.remark)("reading", text)


def repeated_ids(ids: pd.Index) -> pd.Index:
    """Return the ids that occur more than once."""
    # By way of a Series, since an index would keep its hash table for good.
    return ids[ids.to_series().duplicated().to_numpy()].unique()


def text_ids(ids: Iterable[object]) -> pd.Index:
    """Return ids of any type as an index of strings."""
    if isinstance(ids, pd.Index) and ids.inferred_type == "string" and not ids.hasnans:
        return ids.astype(str, copy=False).rename(None)
    return pd.Index([str(name) for name in ids], dtype=str)


def numbered_ids(noun: str, count: int) -> pd.Index:
    """Return ``sample_1``, ``sample_2`` and so on, for an axis that has no names."""
    require_memory(_BYTES_PER_ID * count, f"Naming {counted(count, noun)}", f"Use fewer {noun}s, or more memory.")
    return pd.Index([f"{noun}_{number}" for number in range(1, count + 1)], dtype=str)
