"""Known sample effects, such as a batch or an age, as columns of a design matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.numerics.devices import on_host
from loadstone.numerics.frames import as_pandas

_CONFOUNDED = 1e-7  # a column with less than this share of its length outside the earlier ones adds nothing
_SWAMPS = 0.85  # of a covariate's variance, in one sample


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Covariate:
    """One covariate as the training samples had it. It is numeric if it has no levels."""

    name: str
    levels: tuple[str, ...]
    centre: tuple[float, ...]  # of each column that it makes
    spread: tuple[float, ...]

    def columns(self, values: Any) -> np.ndarray:
        """Return the centred and scaled (n, columns) coding of a pandas Series."""
        return (_uncentred(values, self.name, self.levels) - np.array(self.centre)) / np.array(self.spread)


@dataclass(frozen=True, slots=True, eq=False)
class Coding:
    """How a table of covariates becomes a design: an intercept, then each covariate's columns."""

    covariates: tuple[Covariate, ...] = ()

    @classmethod
    def learn(cls, table: Any, n: int, sample_ids: Any = None) -> "Coding":
        """Learn the coding of a DataFrame, Series, dict or array. Text, booleans and categoricals have levels."""
        if table is None:
            return cls()
        frame = in_sample_order(table, n, sample_ids)
        coding = cls(tuple(_learn(frame[name], name) for name in frame.columns))
        coding._require_estimable(frame)
        return coding

    def columns(self, table: Any, n: int, sample_ids: Any = None) -> np.ndarray:
        """Return the (n, k) design of any samples, by the training samples' coding."""
        names = [covariate.name for covariate in self.covariates]
        if table is None:
            if names:
                raise InputError(f"The model was fitted with covariates ({examples(names)}), so pass them here too.")
            return np.ones((n, 1))
        frame = in_sample_order(table, n, sample_ids)
        if not names and frame.shape[1]:
            raise InputError("The model was fitted without covariates, so it cannot remove any here.")
        if absent := [name for name in names if name not in frame.columns]:
            raise InputError(f"The model needs the covariates {examples(absent)}, but got {examples(frame.columns)}.")
        return np.hstack([np.ones((n, 1)), *(each.columns(frame[each.name]) for each in self.covariates)])

    def _require_estimable(self, frame: Any) -> None:
        n = len(frame)
        widths = [len(covariate.centre) for covariate in self.covariates]
        if 1 + sum(widths) > n - 2:
            widest = self.covariates[int(np.argmax(widths))]
            raise InputError(
                f"The covariates need {counted(sum(widths), 'coefficient')} ({widest.name!r} alone {max(widths)}), "
                f"which leaves too little of {n:,} samples. Merge levels, or leave out a covariate."
            )
        design, owners = self.columns(frame, n), np.repeat(np.arange(len(widths)), widths)
        lengths = np.abs(np.linalg.qr(design).R.diagonal())[1:] / np.sqrt(n)
        if (lengths < _CONFOUNDED).any():
            column = int(np.argmax(lengths < _CONFOUNDED))
            mix = np.linalg.lstsq(design[:, 1 : column + 1], design[:, column + 1])[0]
            others = set(owners[:column][np.abs(mix) > 1e-6]) - {owners[column]}
            raise InputError(
                f"The covariate {self.covariates[owners[column]].name!r} is confounded with "
                f"{examples([repr(self.covariates[k].name) for k in sorted(others)])}: their effects cannot be told "
                "apart in these samples. Leave one of them out."
            )


def _learn(values: Any, name: str) -> Covariate:
    # Dates that many samples share are batches.
    is_numeric = values.dtype.kind in "iuf" or (values.dtype.kind in "mM" and values.nunique() > len(values) // 2 + 1)
    levels = () if is_numeric else tuple(sorted(set(level_labels(values.dropna()))))
    if len(levels) > len(values) // 2 + 1:
        raise InputError(
            f"The covariate {name!r} has {len(levels):,} levels in {len(values):,} samples ({examples(levels, 3)}). "
            "If it is a number, remove the text from its column. If it is an id, leave it out."
        )
    columns = _uncentred(values, name, levels)
    if columns.shape[1] == 0 or np.ptp(columns) == 0:
        raise InputError(f"The covariate {name!r} is the same in every sample, so it has no effect. Leave it out.")
    centre, spread = tuple(columns.mean(axis=0).tolist()), tuple(columns.std(axis=0).tolist())
    shares = np.square((columns[:, 0] - centre[0]) / spread[0]) / len(columns)
    if is_numeric and shares.max() > _SWAMPS and len(np.unique(columns)) > 2:
        text = f"The covariate {name!r} is {columns[shares.argmax(), 0]:g} in one sample, so far from the others that"
        notes.warn("covariate outlier", f"{text} its effect on them is hardly removed. Check that value.")
    return Covariate(name=name, levels=levels, centre=centre, spread=spread)


def _uncentred(values: Any, name: str, levels: tuple[str, ...]) -> np.ndarray:
    import pandas as pd

    if (missing := values.isna()).any():
        raise InputError(
            f"The covariate {name!r} is missing for {counted(int(missing.sum()), 'sample')} "
            f"({examples(values.index[missing])}). Fill it in, or leave out those samples or the covariate."
        )
    if not levels:
        if values.dtype.kind in "mM":  # in days, whatever unit pandas holds them in
            start = pd.Timestamp(0, tz=values.dt.tz) if values.dtype.kind == "M" else pd.Timedelta(0)
            values = (values - start) / pd.Timedelta(days=1)
        numbers = pd.to_numeric(values, errors="coerce").to_numpy(dtype=np.float64)
        if (bad := ~np.isfinite(numbers)).any():
            raise InputError(f"The covariate {name!r} must be a finite number, not {examples(values[bad].unique())}.")
        return np.asarray(numbers[:, None])
    labels = level_labels(values)
    if unseen := sorted(set(labels) - set(levels)):
        raise InputError(
            f"The covariate {name!r} has levels that the model has not seen ({examples(unseen)}), so their effect is "
            f"unknown. It knows {examples(levels, 10)}. Fit again with these samples included."
        )
    return np.asarray(labels[:, None] == np.array(levels[1:], dtype=str), dtype=np.float64)


def level_labels(values: Any) -> np.ndarray:
    """Levels as text, such that a batch is the same whether it was read as 2, 2.0 or "2"."""
    return np.array([str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in values], dtype=str)


def in_sample_order(table: Any, n: int, sample_ids: Any, what: str = "covariates") -> Any:
    """Return a table of `what` as a DataFrame with text column names, in the order of the samples."""
    import pandas as pd

    table = {name: on_host(x) for name, x in table.items()} if isinstance(table, dict) else on_host(table)
    frame = pd.DataFrame(as_pandas(table)).infer_objects().rename(columns=str)
    if frame.columns.has_duplicates:
        raise InputError(f"A covariate is given twice: {examples(frame.columns[frame.columns.duplicated()])}.")
    if sample_ids is not None and hasattr(table, "loc") and _names_samples(frame.index, sample_ids):
        if frame.index.has_duplicates or not sample_ids.isin(frame.index).all():
            raise InputError(
                f"The {what}' index ({examples(frame.index, 3)}) does not name each sample of the data "
                f"({examples(sample_ids, 3)}) once. Give both the same ids."
            )
        frame = frame.loc[sample_ids]
    if len(frame) != n:
        raise InputError(f"The {what} have {counted(len(frame), 'row')}, but the data have {counted(n, 'sample')}.")
    return frame


def _names_samples(index: Any, sample_ids: Any) -> bool:
    """Tell whether a table's index, and not its order, says which sample each row is about."""
    if index.equals(sample_ids):
        return False
    # An index of 0, 1, 2 … may be no more than a default, unless the other side holds the very same labels.
    is_default = any(np.array_equal(each, np.arange(len(each))) for each in (index, sample_ids))
    return not is_default or (len(index) == len(sample_ids) and sample_ids.is_unique and sample_ids.isin(index).all())
