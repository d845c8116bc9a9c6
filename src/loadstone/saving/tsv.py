"""Tables as delimited text that is safe to open in a spreadsheet."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loadstone.numerics.arrays import row_spans

DIGITS = 10  # significant
_CELLS_AT_A_TIME = 250_000
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^[+-]?\d+\.?\d*$"
_EXACT_POWERS = 22  # of ten, in float64


def dialect(path: Path) -> tuple[str, bool]:
    """Return the separator that a file's name calls for, and whether it calls for gzip."""
    name = path.name.lower()
    return "," if name.removesuffix(".gz").endswith(".csv") else "\t", name.endswith(".gz")


def write_tsv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` in UTF-8, with its index first if that has a name. A missing value is an empty cell.

    The name of `path` sets the `dialect`.
    """
    if table.index.name is not None and table.shape[1] > len(table) and (table.dtypes == np.float64).all():
        return write_numbers(iter([table]), path)  # which is far quicker for many columns
    separator = dialect(path)[0]
    names = list(table.columns) if table.index.name is None else [table.index.name, *table.columns]
    with _opened(path, names) as file:
        for span in row_spans(len(table), len(names), _CELLS_AT_A_TIME):
            part = table.iloc[span]
            columns = [] if table.index.name is None else [_text(part.index, separator)]
            _write_lines(file, [*columns, *(_cells(column, separator) for _, column in part.items())], separator)
    return None


def write_numbers(parts: Iterator[pd.DataFrame], path: Path) -> None:
    """Write a table of floats as `write_tsv` would, from `parts` of its rows, however many columns it has."""
    separator, first = dialect(path)[0], next(parts)
    with _opened(path, [first.index.name, *first.columns]) as file:
        for part in chain([first], parts):
            values, width = part.to_numpy(), part.shape[1]
            for span in row_spans(len(part), width, _CELLS_AT_A_TIME):
                cells = _cells(pd.Series(values[span].ravel()), separator).fill_null("")
                rows = pc.binary_join(pa.ListArray.from_arrays(range(0, len(cells) + 1, width), cells), separator)
                _write_lines(file, [_text(part.index[span], separator), rows], separator)


@contextmanager
def _opened(path: Path, names: list[Any]) -> Iterator[Any]:
    """Give the file, with its header written."""
    separator, is_gzipped = dialect(path)
    with gzip.GzipFile(path, "wb", compresslevel=6, mtime=0) if is_gzipped else path.open("wb") as file:
        file.write((separator.join(_text(pd.Index(names), separator).to_pylist()) + "\n").encode())
        yield file


def _write_lines(file: Any, columns: list[Any], separator: str) -> None:
    lines = pc.binary_join_element_wise(*columns, separator, null_handling="replace")
    file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
    file.write(b"\n")


def _cells(column: pd.Series, separator: str) -> Any:
    if column.dtype.kind == "f":
        numbers = _rounded(column.to_numpy(dtype=np.float64, na_value=np.nan))
        return pa.array(numbers, from_pandas=True).cast(pa.string())
    if column.dtype.kind in "iu":
        return pa.array(column).cast(pa.string())
    return _text(column, separator)


def _rounded(numbers: np.ndarray) -> np.ndarray:
    """Round to `DIGITS`, so that the shortest text that stands for each number is no longer."""
    with np.errstate(all="ignore"):
        decimals = DIGITS - 1 - np.floor(np.log10(np.abs(numbers)))
        scales = 10.0 ** np.where((decimals >= 0) & (decimals <= _EXACT_POWERS), decimals, np.nan)
        return np.where(np.isnan(scales), numbers, np.rint(numbers * scales) / scales) + 0.0  # −0 + 0 is 0


def _text(values: pd.Series | pd.Index, separator: str) -> Any:
    """Return text cells. An apostrophe goes before what a spreadsheet would run, and quotes round what would split."""
    text = pa.array(values.astype(str).to_numpy(dtype=object), pa.string(), mask=np.asarray(values.isna()))
    runs = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    text = pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, rf'[{separator}\t\r\n"]'), quoted, text)
