"""A sample trait as a figure needs it: a few named groups, or numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from loadstone.errors import InputError, examples
from loadstone.report.figures.style import FAINT, MUTED, PALETTE, SYMBOLS
from loadstone.report.labels import categories, natural_order
from loadstone.results import Results

MISSING = "no value"
_OPEN_SYMBOL = "circle-open"
_LEVEL_WIDTH = 18  # characters


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Group:
    name: str  # escaped for Plotly
    members: np.ndarray  # (n,) bool
    colour: str
    symbol: str


def trait_column(results: Results, name: object, source: str | None = None) -> pd.Series:
    """Return a trait or a quality measure. `source` tells them apart where the user's sheet has the same name."""
    tables = {"trait": results.traits, "quality": results.quality}
    for table in tables.values() if source is None else [tables[source]]:
        names = [str(column) for column in table.columns]
        if str(name) in names:
            return table.iloc[:, names.index(str(name))]
    known = examples([*results.traits.columns, *results.quality.columns], 12)
    raise InputError(f"There is no trait or quality measure named {name!r}. Choose from: {known}.")


def numbers(column: pd.Series) -> np.ndarray | None:
    """Return (n,) values with NaN for missing, or None if the trait is better shown as groups.

    Dates become years, and durations days.
    """
    column = column.infer_objects()
    if column.dtype.kind not in "iufmM" or column.nunique() <= len(PALETTE):
        return None
    if column.dtype.kind == "M":
        column = column.dt.year + (column.dt.dayofyear - 1 + column.dt.hour / 24) / 366
    elif column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def groups(column: pd.Series, most: int = len(PALETTE)) -> list[Group]:
    """Return the `most` commonest levels in their natural order, then the other levels as one, then the missing."""
    codes, levels = pd.factorize(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    shown = np.argsort(-counts, kind="stable")[:most].tolist()
    if column.dtype.kind in "iufmM" or getattr(column.dtype, "ordered", False):
        shown = [shown[k] for k in levels[shown].argsort()]
    else:
        shown.sort(key=lambda code: natural_order(levels[code]))
    looks = [(PALETTE[k % len(PALETTE)], SYMBOLS[k % len(SYMBOLS)]) for k in range(len(shown))]
    found = [(_level_name(levels[code]), codes == code, *look) for code, look in zip(shown, looks, strict=True)]
    if others := len(levels) - len(shown):
        name = f"{others:,} others" if others > 1 else _level_name(levels[np.setdiff1d(codes[codes >= 0], shown)[0]])
        found.append((name, (codes >= 0) & ~np.isin(codes, shown), FAINT, SYMBOLS[0]))
    if (codes < 0).any():
        found.append((MISSING, codes < 0, MUTED, _OPEN_SYMBOL))
    names = categories([name for name, *_ in found], _LEVEL_WIDTH)
    return [
        Group(name=name, members=members, colour=colour, symbol=symbol)
        for name, (_, members, colour, symbol) in zip(names, found, strict=True)
    ]


def missing_group(values: np.ndarray) -> Group:
    """Return the samples that lack one of the (n,) numbers."""
    return Group(name=MISSING, members=np.isnan(values), colour=MUTED, symbol=_OPEN_SYMBOL)


def _level_name(level: object) -> str:
    return f"{level:.10g}" if isinstance(level, float | np.floating) else str(level).removesuffix(" 00:00:00")
