"""The file that receives a projection's scores. No record says whose it is, so only a repeat of it replaces it."""

import os
import re
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from loadstone.errors import InputError
from loadstone.saving.folder import own_files, replace_file, require_writable
from loadstone.saving.tsv import dialect, write_tsv

_HEADER = re.compile(r"sample( F\d+)*( misfit poor_fit)?")
_OTHER_FORMATS = re.compile(r".*\.(xls[xm]?|parquet|pq|h5(ad)?|np[yz]|zarr|json|rds|zip|bz2|xz|zst|tar)(\.gz)?")
_ROWS_AT_A_TIME = 20_000
_SAME = 1e-6  # scores have a variance near 1, and their last digits depend on the machine


def require_place_for_scores(out: Path, inputs: Sequence[Path]) -> None:
    """Refuse, before the work, a name that scores cannot have and a file that they can never replace."""
    if _OTHER_FORMATS.fullmatch(out.name.lower()):
        raise InputError(f"Scores are written as text, so {out} will not do. End the name in .tsv, .csv or .tsv.gz.")
    require_writable(out.parent)
    if not os.path.lexists(out):
        return
    if out.is_file() and not out.is_symlink() and not any(each.exists() and out.samefile(each) for each in inputs):
        with suppress(ValueError, OSError, EOFError), closing(_parts(out)) as parts:
            if not out.stat().st_size or (
                _HEADER.fullmatch(" ".join(next(parts).columns)) and out.name not in own_files(out.parent)
            ):
                return
    raise InputError(f"{out} exists, and does not hold the scores of an earlier projection. Choose another name.")


def write_scores(scores: pd.DataFrame, out: Path) -> None:
    """Write the scores whole or not at all, and never over different ones."""

    def write(staged: Path) -> None:
        write_tsv(scores, staged)
        if out.exists() and out.stat().st_size and not _same_scores(out, staged):
            raise InputError(f"{out} holds other scores, which would be lost. Choose another name, or remove it.")

    replace_file(out, write)


def _same_scores(first: Path, second: Path) -> bool:
    with suppress(ValueError, OSError, EOFError), closing(_parts(first)) as ours, closing(_parts(second)) as theirs:
        for pair in zip_longest(ours, theirs, fillvalue=pd.DataFrame(columns=["sample"])):
            a, b = (part.drop(columns=["misfit", "poor_fit"], errors="ignore") for part in pair)
            if not (a.columns.equals(b.columns) and a["sample"].equals(b["sample"])):
                return False
            if not np.allclose(a.iloc[:, 1:].to_numpy(float), b.iloc[:, 1:].to_numpy(float), rtol=_SAME, atol=_SAME):
                return False
        return True
    return False


def _parts(path: Path) -> Generator[pd.DataFrame, None, None]:
    with pd.read_csv(
        path, sep=dialect(path)[0], dtype={"sample": str}, na_filter=False, chunksize=_ROWS_AT_A_TIME
    ) as parts:
        yield from parts
