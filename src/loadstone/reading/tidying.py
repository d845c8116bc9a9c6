"""Traits as people type them: a level in two spellings, a code for a gap, a date."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.errors import examples

_GAP_CODES = (-99999, -9999, -999.9, -999, -888, -777, -666, -99, -9, 99, 999, 9999, 99999)
_FAR = 3.0  # a code lies this many times the range of the other values away from them
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+", re.IGNORECASE)  # Aa is not AA
_GENETIC = re.compile(r"allele|geno|haplo|mutant|snp|^rs\d", re.IGNORECASE)
_ALLELE = re.compile(r"[A-Za-z]|[a-z]{3}[A-Z]")  # under such a heading, a is not A, nor phyB PHYB
_DAY = r"\d{1,4}[-/._ ][a-z\d]+[-/._, ]+\d{1,4}|[a-z]+[-. ]+(?:\d+,? )?\d{4}|\d\d[a-z]{3}\d{4}"
_DATE = re.compile(rf"({_DAY})([ T]\d+:.*)?", re.IGNORECASE)
# With spaces for all punctuation.
_DAYS = ("%d %m", "%m %d", "%d %b", "%d %B", "%b %d", "%B %d")
_DATE_FORMATS = (
    *("%Y %m %d", "%Y %b %d", "%d%b%Y", "%b %Y", "%B %Y"),
    *(f"{day} {year}" for day in _DAYS for year in ("%Y", "%y")),
)
_SAMPLES_PER_BATCH = 3


def tidied(traits: pd.DataFrame) -> pd.DataFrame:
    """Return the samples' traits with such faults put right, and tell of each."""
    columns = dict(traits.items())
    for name, column in traits.items():
        if column.dtype.kind in "if":
            columns[name] = _without_gap_codes(column)
        elif column.dtype != "category" and pd.api.types.infer_dtype(column) == "string":
            column = column.mask(column.isin(["-666", "-999", "-9999"]))
            # Dates that many samples share stay as they are, and are tested as batches.
            dates = _as_dates(column) if _SAMPLES_PER_BATCH * column.nunique() > column.count() else None
            columns[name] = _in_one_spelling(column) if dates is None else dates
    return pd.DataFrame({name: column.array for name, column in columns.items()}, traits.index)


def as_in_training(column: pd.Series, levels: Sequence[str]) -> pd.Series:
    """Return new samples' trait in the form that a model knows: as its `levels`, or with none as numbers or dates.

    How a trait is tidied depends on its other values, and a sample must score the same in any company.
    """
    is_text = pd.api.types.infer_dtype(column) == "string"
    if not levels:
        return dates if is_text and (dates := _as_dates(column)) is not None else column
    if column.dtype.kind == "M" and (dates := _as_dates(pd.Series(levels))) is not None:
        known = dict(zip(dates, levels, strict=True))
        return column.astype(object).map(lambda date: known.get(date, date))
    spellings = {_level_key(level): level for level in levels}
    respelled = (
        {x: spellings.get(_level_key(x), x) for x in column.dropna().unique() if x not in levels} if is_text else {}
    )
    return column.replace(respelled) if respelled else column


def _level_key(level: str) -> str:
    key = re.sub(r"(?<!\d) | (?!\d)", "", " ".join(level.split()))  # "1 11" is not "11 1"
    return key if _GENOTYPE.fullmatch(key) else key.casefold()


def _without_gap_codes(column: pd.Series) -> pd.Series:
    """Take a number such as -999 as missing, if it cannot be one of the column's values. Point out one that may be."""
    coded = column.isin(_GAP_CODES)
    if not coded.any():
        return column
    others = column[~coded].dropna()
    if others.empty:  # as in the sheet of one new sample
        return _without(column, [code for code in column[coded].unique() if code < -99], "it has no other values")
    low, high = float(others.min()), float(others.max())
    reach = _FAR * (high - low) or np.inf
    odd = [code for code in column[coded].unique() if code < 0 <= low or not low - reach < code < high + reach]
    # Day -9, an age of 99 and a dose of 999 do occur, so those must be of another order of magnitude.
    gaps = [code for code in odd if code <= -99 or abs(code) > 10 * max(-low, high, 1)]
    why = f"its other values lie between {low:g} and {high:g}"
    if doubtful := examples([f"{code:g}" for code in odd if code not in gaps]):
        notes.warn("reading", f"Kept {doubtful} in {column.name!r}, though {why}. If that stands for a gap, write NA.")
    return _without(column, gaps, why)


def _without(column: pd.Series, codes: list[float], why: str) -> pd.Series:
    if not codes:
        return column
    found, ids = examples([f"{code:g}" for code in codes]), examples(column.index[column.isin(codes)])
    notes.warn("reading", f"Took {found} in {column.name!r} as missing ({ids}), since {why}.")
    return column.mask(column.isin(codes))


def _in_one_spelling(column: pd.Series) -> pd.Series:
    """Give levels that differ only in case or spaces their most common spelling."""
    counts = column.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spelling: dict[str, str] = {}
    changes = {}
    alleles = {
        level.casefold() for level in filter(_ALLELE.fullmatch, counts.index) if _GENETIC.search(str(column.name))
    }
    for level in counts.index:
        key = level if level.casefold() in alleles else _level_key(level)
        if (usual := spelling.setdefault(key, level)) != level:
            changes[level] = usual
    # Where most values are one sample's own, they are ids; and where all would merge, case is what tells them apart.
    if not changes or len(spelling) == 1 or len(spelling) > 0.8 * counts.sum():
        return column
    merged = examples([f"{level!r} as {usual!r}" for level, usual in changes.items()])
    notes.remark("reading", f"In {column.name!r}, took {merged}, since they differ only in case or spaces.")
    return column.replace(changes)


def _as_dates(column: pd.Series) -> pd.Series | None:
    """Return a column of dates as such."""
    levels = column.dropna().unique()
    if not len(levels) or not all(map(_DATE.fullmatch, levels)):
        return None
    days, times = (column.str.extract(_DATE)[k] for k in (0, 1))
    days = days.str.replace(r"[\W_]+", " ", regex=True)
    readings = [pd.to_datetime(days, format=each, errors="coerce") for each in _DATE_FORMATS]
    if not (readings := [dates for dates in readings if dates.count() == column.count()]):
        return None
    if not all(readings[0].equals(other) for other in readings):
        notes.warn(
            "reading",
            f"{column.name!r} is taken as text, since no date in it ({examples(levels, 3)}) shows whether the day or "
            "the month comes first. Write them as 2024-03-31.",
        )
        return None
    clock = pd.to_datetime("1970-01-01 " + times.str[1:], format="mixed", errors="coerce", utc=True).dt.tz_localize(
        None
    )
    return readings[0] + (clock - pd.Timestamp(0)).fillna(pd.Timedelta(0))
