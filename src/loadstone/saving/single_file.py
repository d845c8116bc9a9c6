"""A file of scores or a matrix, outside a results folder. No record says whose it is, so only a repeat replaces it."""

import os
import re
from collections.abc import Collection, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from loadstone.errors import InputError
from loadstone.labelled_matrix import LabelledMatrix
from loadstone.saving.folder import Writer, own_files, replace_file, require_writable
from loadstone.saving.tsv import dialect, write_numbers, write_tsv

_OTHER_FORMATS = re.compile(r".*\.(xls[xm]?|parquet|pq|h5(ad)?|np[yz]|zarr|json|rds|zip|bz2|xz|zst|tar)(\.gz)?")
_CELLS_AT_A_TIME = 2_000_000
_SAME = 1e-6  # the last digits of a result depend on the machine


@dataclass(frozen=True, slots=True)
class Contents:
    """A kind of table that a command writes."""

    noun: str  # in the plural
    origin: str
    header: re.Pattern[str]  # of the columns' names, with spaces between them


SCORES = Contents("scores", "an earlier projection", re.compile(r"sample( F\d+)*( misfit poor_fit)?"))
MATRIX = Contents("values", "an earlier run of this command", re.compile(r"(sample|feature) .*", re.DOTALL))


def require_place(contents: Contents, out: Path, inputs: Sequence[Path]) -> None:
    """Refuse, before the work, a name that the table cannot have and a file that it can never replace."""
    if _OTHER_FORMATS.fullmatch(out.name.lower()):
        what = contents.noun.capitalize()
        raise InputError(f"{what} are written as text, so {out} will not do. End the name in .tsv, .csv or .tsv.gz.")
    require_writable(out.parent)
    if not os.path.lexists(out):
        return
    if out.is_file() and not out.is_symlink() and not any(each.exists() and out.samefile(each) for each in inputs):
        with suppress(ValueError, OSError, EOFError):
            if not out.stat().st_size or (
                contents.header.fullmatch(" ".join(_header(out))) and out.name not in own_files(out.parent)
            ):
                return
    raise InputError(f"{out} exists, and does not hold the {contents.noun} of {contents.origin}. Choose another name.")


def matrix_files(out: Path, views: Collection[str], inputs: Sequence[Path]) -> dict[str, Path]:
    """Return each view's file, if it can be written: `out` for one, and for several ``x.rna.tsv`` from ``x.tsv``."""
    stem, ending = re.findall(r"(?is)^(.*?)((?:\.[a-z0-9]+)?(?:\.gz)?)$", out.name)[0]
    files = {view: out.parent / f"{stem}.{view}{ending or '.tsv'}" if len(views) > 1 else out for view in views}
    for file in files.values():
        require_place(MATRIX, file, inputs)
    return files


def write_scores(scores: pd.DataFrame, out: Path) -> None:
    """Write the scores whole or not at all, and never over different ones."""
    _write_once(SCORES, partial(write_tsv, scores), out)


def write_matrix(matrix: LabelledMatrix, out: Path) -> None:
    """Write a matrix the way round that it came: a part at a time, whole or not at all, and never over another."""
    _write_once(MATRIX, partial(write_numbers, matrix.parts()), out)


def _write_once(contents: Contents, write: Writer, out: Path) -> None:
    def checked(staged: Path) -> None:
        write(staged)
        if out.exists() and out.stat().st_size and not _same_values(out, staged):
            text = f"{out} holds other {contents.noun}, which would be lost."
            raise InputError(f"{text} Choose another name, or remove it.")

    replace_file(out, checked)


def _same_values(first: Path, second: Path) -> bool:
    with suppress(ValueError, OSError, EOFError), closing(_parts(first)) as ours, closing(_parts(second)) as theirs:
        for a, b in zip_longest(ours, theirs, fillvalue=pd.DataFrame()):
            if not (a.columns.equals(b.columns) and a.iloc[:, :1].equals(b.iloc[:, :1])):
                return False
            old, new = (each.iloc[:, 1:].to_numpy(float) for each in (a, b))
            if not np.allclose(old, new, rtol=_SAME, atol=_SAME, equal_nan=True):
                return False
        return True
    return False


def _header(path: Path) -> pd.Index:
    return pd.read_csv(path, sep=dialect(path)[0], nrows=0).columns


def _parts(path: Path) -> Generator[pd.DataFrame, None, None]:
    """Yield the rows, some at a time. Scores are the same with their misfits as without."""
    header = _header(path)
    used = header.drop(["misfit", "poor_fit"], errors="ignore") if SCORES.header.fullmatch(" ".join(header)) else header
    rows = max(_CELLS_AT_A_TIME // len(used), 1)
    gaps = {"keep_default_na": False, "na_values": [""]}
    with pd.read_csv(path, sep=dialect(path)[0], dtype={header[0]: str}, chunksize=rows, **gaps) as parts:
        yield from (part[used] for part in parts)
