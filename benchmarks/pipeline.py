"""Reading against pandas, writing, and start-up."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import loadstone as ls
from benchmarks.data import Studies, planted
from benchmarks.harness import Table, duration, timed
from loadstone.saving.tsv import write_tsv


def run(studies: Studies) -> None:
    with TemporaryDirectory() as name:
        start_up()
        reading(studies, Path(name))
        writing(Path(name))


def _python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def start_up() -> None:
    table = Table("Start-up, as a new process", "loadstone --help", "import numpy", "Ratio")
    commands = ("-m", "loadstone", "--help"), ("-c", "import numpy")
    ours, numpy = (timed(partial(_python, *command))[0] for command in commands)
    table.row(duration(ours), duration(numpy), f"{ours / numpy:.2f}")


def reading(studies: Studies, folder: Path) -> None:
    table = Table("Reading TSV", "Features × samples", "Samples in", "Loadstone", "pandas", "Time over its")

    def compare(name: str, path: Path, where: str) -> None:
        ours = timed(partial(ls.read, path), seconds=3)[0]
        # Without low_memory, its parser is at its fastest on either shape.
        peer = timed(partial(pd.read_csv, path, sep="\t", index_col=0, low_memory=False), seconds=3)[0]
        table.row(name, where, duration(ours), duration(peer), f"{ours / peer:.2f}")

    for p, n, where in (20_000, 500, "columns"), (20_000, 500, "rows"), (60_000, 24, "columns"):
        frame = pd.DataFrame(planted(n, p).round(4), [f"S{i}" for i in range(n)], [f"ENSG{j:011}" for j in range(p)])
        write_tsv((frame if where == "rows" else frame.T).rename_axis("id"), folder / "matrix.tsv")
        compare(f"{p:,} × {n}", folder / "matrix.tsv", where)
    for name in ("golub", "flu", "all", "hsmm"):
        if path := studies.path(name):
            compare(f"{name}, gzipped", path, "columns")


def writing(folder: Path) -> None:
    table = Table("Writing the scores of 1,000,000 samples on 10 factors", "Loadstone", "pandas", "Ratio")
    ids = pd.Index([f"cell_{i}" for i in range(1_000_000)], name="sample")
    scores = pd.DataFrame(np.random.default_rng(0).normal(size=(len(ids), 10)), ids).add_prefix("F")
    ours = timed(partial(write_tsv, scores, folder / "scores.tsv"))[0]
    peer = timed(partial(scores.to_csv, folder / "scores.tsv", sep="\t", float_format="%.10g"))[0]
    table.row(duration(ours), duration(peer), f"{peer / ours:.1f}x")
