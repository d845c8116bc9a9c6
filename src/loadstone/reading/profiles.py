"""A matrix with the names and annotations of its samples and features."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from loadstone.errors import InputError, counted, examples
from loadstone.memory import require_memory
from loadstone.reading.layouts import MEASURE_SUFFIX

_BYTES_PER_ID = 120  # a short Python string, and its place in a hash table
_NAMES_LOOKED_AT = 5_000


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Profiles:
    """Measurements of n samples on p features, with their labels.

    Attributes
    ----------
    values : (n, p) on the input scale, NaN where missing. A NumPy array, a CSR or CSC matrix, a handle on a
        large file that reads the slices it is asked for, or the Dask, CuPy or PyTorch array that was given.
    sample_ids : (n,) strings, all different.
    feature_ids : (p,) strings, which may repeat.
    sample_annotations, feature_annotations : tables of n and p rows, in the order of the ids.
    notes : what was read, which way round and why, and what was set aside.
    source : the file or folder that was read, if any.
    """

    values: Any
    sample_ids: pd.Index
    feature_ids: pd.Index
    sample_annotations: pd.DataFrame
    feature_annotations: pd.DataFrame
    notes: tuple[str, ...] = ()
    source: Path | None = None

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
    _require_one_measure(samples.index[:_NAMES_LOOKED_AT])
    return Profiles(
        values=values,
        sample_ids=samples.index,
        feature_ids=features.index,
        sample_annotations=samples,
        feature_annotations=features,
    )


def _require_one_measure(ids: pd.Index) -> None:
    """Refuse a table that gives each sample twice, as S1_count and S1_fpkm."""
    parts = [match.groups() for name in ids if (match := MEASURE_SUFFIX.fullmatch(name))]
    measures = sorted({measure.lower() for _, measure in parts})
    if len(measures) > 1 and len({sample for sample, _ in parts}) < len(parts):
        raise InputError(
            f"The table holds several measures of each sample ({examples(measures)}), which would pass for further "
            "samples. Keep the columns of one measure; counts are best."
        )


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
