"""`loadstone fit` with its defaults, from file to report, against the plain script that it replaces."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.data import Studies
from benchmarks.harness import Table, duration

_SCRIPTS = Path(__file__).parent / "scripts"
_BULK, _CELLS = ("golub", "all", "pickrell", "livertox", "flu", "hsmm"), ("pbmc_facs", "kang_ifnb")


def run(studies: Studies, only: Sequence[str] = ()) -> None:
    columns = ("Study", "q", "Loadstone", "Script", "Share of its time", "Share of its memory")
    table = Table("The whole run and the script, each as a new process, in turns", *columns)
    with TemporaryDirectory() as name:
        folder = Path(name)
        for study in only or (*_BULK, *_CELLS, "simulated"):
            if study == "simulated":
                table.row("100,000 x 15,000 counts", *_compared(_simulated(folder), "cells.py", folder, rounds=1))
            elif study in _CELLS and studies.folder:
                table.row(study, *_compared(studies.folder / f"{study}.h5ad", "cells.py", folder))
            elif path := studies.path(study):
                sheet = path.with_name(f"{study}.samples.tsv")
                table.row(study, *_compared(path, "plain.py", folder, "--samples", sheet))


def _compared(path: Path, script: str, folder: Path, *options: object, rounds: int = 3) -> list[object]:
    ours, theirs = [], []
    for k in range(rounds):
        out = folder / f"{path.name}-{k}"
        ours.append(_measured("-m", "loadstone", "fit", path, *options, "--out", out))
        q = json.loads((out / "run.json").read_text())["n_factors"]
        theirs.append(_measured(_SCRIPTS / script, path, q, folder))
    (seconds, size), (their_seconds, their_size) = (map(median, zip(*runs, strict=True)) for runs in (ours, theirs))
    return [q, duration(seconds), duration(their_seconds), f"{seconds / their_seconds:.2f}", f"{size / their_size:.2f}"]


def _measured(*arguments: object) -> tuple[float, int]:
    """Return the seconds and the peak resident size of a new Python process."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if code := os.waitstatus_to_exitcode(status):
        raise subprocess.CalledProcessError(code, child.args)
    return time.perf_counter() - start, usage.ru_maxrss


def _simulated(folder: Path, n: int = 100_000, p: int = 15_000, q: int = 20) -> Path:
    """Write Poisson counts of unequal depth, whose log means have `q` sparse factors."""
    rng, step = np.random.default_rng(0), 2_000
    levels, loadings = rng.normal(-3.9, 1.5, p), rng.normal(0, 0.6, (q, p)) * (rng.random((q, p)) < 0.03)
    means = (
        np.exp(levels + rng.normal(size=(step, q)) @ loadings + rng.normal(0, 0.3, (step, 1))) for _ in range(n // step)
    )
    counts = sparse.vstack([sparse.csr_matrix(rng.poisson(each).astype(np.float32)) for each in means])
    cells, genes = (pd.DataFrame(index=[f"{kind}{i}" for i in range(k)]) for kind, k in (("cell", n), ("G", p)))
    anndata.AnnData(counts, obs=cells, var=genes).write_h5ad(path := folder / "simulated.h5ad")
    return path
