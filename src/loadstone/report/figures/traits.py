"""A sample trait as a figure needs it: a few named groups, or numbers."""

from dataclasses import dataclass
from itertools import cycle

import numpy as np
import pandas as pd

from loadstone.errors import InputError, examples
from loadstone.report.figures.style import FAINT, MUTED, PALETTE, SYMBOLS, Spec, hover
from loadstone.report.labels import categories, label, natural_order
from loadstone.results import Results

MISSING = "no value"
_FEW_VALUES = 7  # a numeric trait with no more is shown as groups


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Level:
    name: str  # escaped for Plotly
    members: np.ndarray  # (n,) bool
    colour: str
    symbol: str = SYMBOLS[0]
    told: str | np.ndarray = MISSING  # hover text: the level, or each sample's own if the group holds several

    @property
    def is_background(self) -> bool:
        """Whether it is a grey remainder, which should not hide the named levels."""
        return self.colour in (FAINT, MUTED)

    def hover(self, rows: np.ndarray, *lines: str) -> Spec:
        """Return the part of a trace that puts the level of the samples at `rows` under `lines`."""
        if isinstance(self.told, str):
            return {"hovertemplate": hover(*lines, self.told)}
        return {"hovertemplate": hover(*lines, "%{customdata}"), "customdata": self.told[rows]}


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
    if column.dtype.kind not in "iufmM" or column.nunique() <= _FEW_VALUES:
        return None
    if column.dtype.kind == "M":
        column = 1970 + (column - pd.Timestamp(0, tz=column.dt.tz)) / pd.Timedelta(days=365.25)
    elif column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def levels_of(column: pd.Series, scores: np.ndarray, most: int = len(PALETTE)) -> list[Level]:
    """Return the levels in their natural order, then any beyond the `most` as one, then the missing samples.

    Those that are kept apart hold most of the variance of the (n, k) `scores`.
    """
    codes, levels = pd.factorize(column)
    shown = list(range(len(levels)))
    if len(levels) > most:
        by_level = pd.DataFrame(scores).groupby(codes)
        claims = (by_level.sum().pow(2).sum(axis=1) / by_level.size()).drop(-1, errors="ignore")
        # A remainder of one level would hide its name for nothing.
        shown = claims.nlargest(min(most, len(levels) - 2)).index.tolist()
    if column.dtype.kind in "iufmM" or getattr(column.dtype, "ordered", False):
        shown = [shown[k] for k in levels[shown].argsort()]
    else:
        shown.sort(key=lambda code: natural_order(levels[code]))

    texts = [_level_name(level) for level in levels.tolist()]
    *names, others = categories([*(texts[code] for code in shown), f"{len(texts) - len(shown):,} others"])
    found = [
        Level(name=name, members=codes == code, colour=colour, symbol=symbol, told=label(texts[code]))
        for name, code, colour, symbol in zip(names, shown, cycle(PALETTE), cycle(SYMBOLS), strict=False)
    ]
    if len(shown) < len(levels):
        told = np.array([label(text) for text in texts], dtype=object)[codes]
        found.append(Level(name=others, members=(codes >= 0) & ~np.isin(codes, shown), colour=FAINT, told=told))
    return [*found, missing_level(codes < 0)] if (codes < 0).any() else found


def missing_level(members: np.ndarray) -> Level:
    return Level(name=MISSING, members=members, colour=MUTED, symbol="circle-open")


def _level_name(level: object) -> str:
    return f"{level:.10g}" if isinstance(level, float | np.floating) else str(level).removesuffix(" 00:00:00")
