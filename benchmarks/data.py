"""The real and simulated matrices that the suites share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

SIMULATED = {"500 x 20,000": (500, 20_000), "20,000 x 1,000": (20_000, 1_000)}


def planted(n: int, p: int, q: int = 10, seed: int = 0) -> np.ndarray:
    """Return data with `q` factors of falling strength, each on a fifth of the features, and unequal noise."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(p, q)) * (rng.random((p, q)) < 0.2) * np.linspace(1.0, 0.4, q)
    return rng.normal(size=(n, q)) @ loadings.T + rng.normal(size=(n, p)) * rng.uniform(0.5, 1.5, p)


@dataclass(frozen=True)
class Studies:
    """Matrices by name: "golub", "all", "hsmm", or a key of `SIMULATED`."""

    folder: Path | None

    def path(self, name: str) -> Path | None:
        """Return a real study's file, or None if it is not at hand."""
        folder = Path(str(files("loadstone") / "data")) if name == "golub" else self.folder
        return None if folder is None else folder / f"{name}.tsv.gz"

    def matrix(self, name: str) -> np.ndarray | None:
        """Return (n, p) float64 values in C order, or None."""
        if name in SIMULATED:
            return planted(*SIMULATED[name])
        return None if (path := self.path(name)) is None else _read(path)

    def cases(self, cases: Iterable[tuple[str, int]]) -> Iterator[tuple[str, np.ndarray, int]]:
        """Yield a label, the matrix and q, for each (name, q) that is at hand."""
        for name, q in cases:
            if (X := self.matrix(name)) is not None:
                yield f"{name}, q = {q}", X, q


@cache
def _read(path: Path) -> np.ndarray:
    X = pd.read_csv(path, sep="\t", index_col=0).to_numpy().T
    if path.name.startswith("hsmm"):  # raw FPKM: keep the genes seen in 15 cells or more
        X = np.log1p(X[:, (X > 0).sum(axis=0) >= 15])
    return np.ascontiguousarray(X)
