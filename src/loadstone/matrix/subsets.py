"""The stated subsample on which a step runs when the whole matrix would cost too much."""

from dataclasses import dataclass

import numpy as np

from loadstone import memory
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.matrix.view import Matrix

MOST_CELLS = 20_000_000  # stored values that resampling works on
_BYTES_PER_CELL = 80  # a float64 copy and several working ones, with half the budget left over
_ALWAYS_FITS = 2**20


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Subset:
    """Increasing positions of the chosen rows and columns."""

    rows: np.ndarray
    columns: np.ndarray
    of: tuple[int, int]

    def take(self, Z: Matrix) -> Matrix:
        """Return this part of Z, lazily."""
        return Z.take(self.rows, ROWS).take(self.columns, COLUMNS)

    def note(self, step: str, features: str = "at random") -> str | None:
        """Return the sentence that tells what `step` used, or None if that was everything."""
        sides = (len(self.rows), "samples, chosen at random"), (len(self.columns), f"features, chosen {features}")
        parts = [f"{k:,} of {whole:,} {what}" for (k, what), whole in zip(sides, self.of, strict=True) if k < whole]
        return f"{step} used {', and '.join(parts)}." if parts else None


def subset_of(
    shape: tuple[int, int],
    seed: int,
    *,
    cells: int = MOST_CELLS,
    density: float | None = None,
    most: tuple[int, int] | None = None,
    priority: np.ndarray | None = None,
) -> Subset:
    """Choose at most `most` rows and columns, holding at most `cells` stored values or what memory allows.

    A short side is kept whole if it can be. Columns are those of highest `priority`, or else random.
    """
    n, p = shape if most is None else (min(shape[0], most[0]), min(shape[1], most[1]))
    room = (cells if n * p <= _ALWAYS_FITS else min(cells, memory.budget() // _BYTES_PER_CELL)) / (density or 1.0)
    if n * p > (room := max(room, _ALWAYS_FITS)):
        short = min(n, p, int(np.sqrt(room)))
        n, p = (short, int(room / short)) if n <= p else (int(room / short), short)
    rng = np.random.default_rng(seed)
    rows = rng.permutation(shape[0])[:n]
    columns = (rng.permutation(shape[1]) if priority is None else np.argsort(-priority, kind="stable"))[:p]
    return Subset(rows=np.sort(rows), columns=np.sort(columns), of=shape)
