"""Known sample effects, such as a batch or an age, as columns of a design matrix.

A protected trait is coded as a covariate is, and comes last. Its effects too are kept from the fit, but not from what
is handed back.
"""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.numerics.devices import on_host
from loadstone.numerics.frames import as_pandas

_FEWEST_KNOWN = 4  # samples: two for a mean and an effect, and two for the noise
_CONFOUNDED = 1e-7  # a column with less than this share of its length outside the earlier ones adds nothing
_SWAMPS = 0.85  # of a covariate's variance, in one sample


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Covariate:
    """One covariate as the training samples had it. It is numeric if it has no levels."""

    name: str
    levels: tuple[str, ...]
    centre: tuple[float, ...]  # of each column that it makes
    spread: tuple[float, ...]
    is_protected: bool = False

    @property
    def title(self) -> str:
        return f"{'protected trait' if self.is_protected else 'covariate'} {self.name!r}"

    def as_numbers(self, values: Any) -> Any:
        """Return a pandas Series as a DataFrame of itself, or of 0 and 1 for each level but the first."""
        import pandas as pd

        names = [f"{self.name}_{level}" for level in self.levels[1:]] or [self.name]
        return pd.DataFrame(_uncentred(values, self), values.index, names)

    def columns(self, values: Any) -> np.ndarray:
        """Return the centred and scaled (n, columns) coding of a pandas Series."""
        return (_uncentred(values, self) - np.array(self.centre)) / np.array(self.spread)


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
        coding._require_room(n)
        coding._require_distinct(coding.columns(frame, n))
        return coding

    def protecting(self, traits: Any, columns: np.ndarray) -> tuple["Coding", np.ndarray]:
        """Add a DataFrame of protected traits to the coding and to its (n, k) `columns`. A missing value gives NaN."""
        coding, n = self, len(columns)
        if twice := [name for name in self.names() if name in traits]:
            raise InputError(
                f"{examples(twice)} cannot be both removed as a covariate and protected. To test it, only protect it."
            )
        for name, values in traits.items():
            known = values.notna().to_numpy()
            if known.sum() < min(n, _FEWEST_KNOWN):
                raise InputError(
                    f"The protected trait {name!r} has a value in only {known.sum():,} of {counted(n, 'sample')}. "
                    "Check its column of the sheet."
                )
            trait = _learn(values[known].infer_objects(), name, is_protected=True)
            coding, own = Coding((*coding.covariates, trait)), np.full((n, len(trait.centre)), np.nan)
            own[known] = trait.columns(values[known])
            columns = np.hstack([columns, own])
            coding._require_room(len(complete := columns[~np.isnan(columns).any(axis=1)]))
            coding._require_distinct(complete, columns.shape[1] - own.shape[1])
        return coding, columns

    def names(self, *, protected: bool = False) -> list[str]:
        """Return the names of the covariates that are removed for good, or else of the protected traits."""
        return [each.name for each in self.covariates if each.is_protected == protected]

    def spans(self, *, protected: bool = False) -> list[slice]:
        """Return where the columns of each of those `names` are in a design."""
        ends = pairwise(accumulate((len(each.centre) for each in self.covariates), initial=1))
        return [slice(*own) for own, each in zip(ends, self.covariates, strict=True) if each.is_protected == protected]

    def columns(self, table: Any, n: int, sample_ids: Any = None) -> np.ndarray:
        """Return the (n, k) design of any samples, by the training samples' coding."""
        names = self.names()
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

    def _require_room(self, n: int) -> None:
        widths = [len(covariate.centre) for covariate in self.covariates]
        if 1 + sum(widths) > n - 2:
            widest = self.covariates[int(np.argmax(widths))]
            terms = "covariates" + " and protected traits" * bool(self.names(protected=True))
            raise InputError(
                f"The {terms} need {counted(sum(widths), 'coefficient')} ({widest.name!r} alone {max(widths)}), "
                f"which leaves too little of {n:,} samples. Merge levels, or leave one out."
            )

    def _require_distinct(self, design: np.ndarray, start: int = 1) -> None:
        """Refuse a column, from `start` on, that the earlier ones make up."""
        owners = np.repeat(np.arange(len(self.covariates)), [len(each.centre) for each in self.covariates])
        lengths = np.abs(np.diagonal(np.linalg.qr(design, "r")))[start:] / np.sqrt(len(design))
        if (lengths < _CONFOUNDED).any():
            column = int(np.argmax(lengths < _CONFOUNDED)) + start - 1
            mix = np.linalg.lstsq(design[:, 1 : column + 1], design[:, column + 1])[0]
            others = set(owners[:column][np.abs(mix) > 1e-6]) - {owners[column]}
            named = examples([repr(self.covariates[k].name) for k in sorted(others)]) or "the others' missing values"
            raise InputError(
                f"The {self.covariates[owners[column]].title} is confounded with {named}: their effects cannot be "
                "told apart in these samples. Leave one of them out."
            )


def _learn(values: Any, name: str, is_protected: bool = False) -> Covariate:
    # Dates that many samples share are batches.
    is_numeric = values.dtype.kind in "iuf" or (values.dtype.kind in "mM" and values.nunique() > len(values) // 2 + 1)
    levels = () if is_numeric else tuple(sorted(set(level_labels(values.dropna()))))
    term = Covariate(name=name, levels=levels, centre=(), spread=(), is_protected=is_protected)
    if len(levels) > len(values) // 2 + 1:
        raise InputError(
            f"The {term.title} has {len(levels):,} levels in {len(values):,} samples ({examples(levels, 3)}). "
            "If it is a number, remove the text from its column. If it is an id, leave it out."
        )
    columns = _uncentred(values, term)
    if columns.size == 0 or np.ptp(columns) == 0:
        raise InputError(f"The {term.title} is the same in every sample, so it has no effect. Leave it out.")
    centre, spread = tuple(columns.mean(axis=0).tolist()), tuple(columns.std(axis=0).tolist())
    shares = np.square((columns[:, 0] - centre[0]) / spread[0]) / len(columns)
    if is_numeric and shares.max() > _SWAMPS and len(np.unique(columns)) > 2:
        text = f"The {term.title} is {columns[shares.argmax(), 0]:g} in one sample, so far from the others that"
        notes.warn("covariate outlier", f"{text} its effect on them is hardly removed. Check that value.")
    return replace(term, centre=centre, spread=spread)


def _uncentred(values: Any, term: Covariate) -> np.ndarray:
    import pandas as pd

    title, levels = term.title, term.levels
    if (missing := values.isna()).any():
        raise InputError(
            f"The {title} is missing for {counted(int(missing.sum()), 'sample')} "
            f"({examples(values.index[missing])}). Fill it in, or leave out those samples or the covariate."
        )
    if not levels:
        if values.dtype.kind in "mM":  # in days, whatever unit pandas holds them in
            start = pd.Timestamp(0, tz=values.dt.tz) if values.dtype.kind == "M" else pd.Timedelta(0)
            values = (values - start) / pd.Timedelta(days=1)
        numbers = pd.to_numeric(values, errors="coerce").to_numpy(dtype=np.float64)
        if (bad := ~np.isfinite(numbers)).any():
            raise InputError(f"The {title} must be a finite number, not {examples(values[bad].unique())}.")
        return np.asarray(numbers[:, None])
    labels = level_labels(values)
    if unseen := sorted(set(labels) - set(levels)):
        raise InputError(
            f"The {title} has levels that the model has not seen ({examples(unseen)}), so their effect is "
            f"unknown. It knows {examples(levels, 10)}. Fit again with these samples included."
        )
    return np.asarray(labels[:, None] == np.array(levels[1:], dtype=str), dtype=np.float64)


def level_labels(values: Any) -> np.ndarray:
    """Levels as text, such that a batch is the same whether it was read as 2, 2.0 or "2"."""
    return np.array([str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in values], dtype=str)


def in_sample_order(table: Any, n: int, sample_ids: Any, what: str = "covariates") -> Any:
    """Return a table of `what` as a DataFrame with text column names, in the order of the samples."""
    import pandas as pd

    if np.isscalar(table):
        raise InputError(f"The {what} must hold a value for each sample, as sheet[{table!r}] does, and not a name.")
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
