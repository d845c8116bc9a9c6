"""Random choices of rows and columns: above all, the stated subsample for a step that would cost too much."""

from dataclasses import dataclass

import numpy as np

from loadstone import memory, notes
from loadstone.matrix.blocks import Block
from loadstone.matrix.products import COLUMNS, ROWS, Request
from loadstone.matrix.view import Matrix
from loadstone.numerics.devices import to_host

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

    def cells(self, axis: int) -> Request:
        """Ask for this part's dense values. They come with `axis`, that of the strips, first."""
        rows, columns = (
            np.bincount(index, minlength=size) > 0
            for index, size in zip((self.rows, self.columns), self.of, strict=True)
        )
        return Request(_cells, ((rows, ROWS), (columns, COLUMNS), (axis, None)), (axis,))

    def announce(self, step: str, features: str = "at random") -> str | None:
        """Tell what `step` used and return the sentence, or None if that was everything."""
        sides = (len(self.rows), "samples, chosen at random"), (len(self.columns), f"features, chosen {features}")
        parts = [f"{k:,} of {whole:,} {what}" for (k, what), whole in zip(sides, self.of, strict=True) if k < whole]
        if not parts:
            return None
        notes.remark("subsample", text := f"{step} used {', and '.join(parts)}.")
        return text


def _cells(block: Block, rows: np.ndarray, columns: np.ndarray, axis: int) -> tuple[np.ndarray]:
    # The more selective side goes first, so that little is copied.
    for mask, side in sorted(((rows, ROWS), (columns, COLUMNS)), key=lambda pair: pair[0].mean()):
        block = block.take(np.flatnonzero(mask), side)
    part = to_host(block.dense().values)
    return (part if axis == ROWS else part.T,)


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


def own_order(Z: Matrix, axis: int) -> np.ndarray:
    """Return an order of Z's rows or columns that goes by their values, and so follows them when they are shuffled."""
    ones = np.ones((Z.shape[1], 1))
    return np.argsort((Z.times(ones) if axis == ROWS else Z.round_trip(ones)[1])[:, 0], kind="stable")


def random_rows(Z: Matrix, axis: int, count: int, seed: int) -> np.ndarray:
    """Return (length of `axis`, count) uniform numbers, dealt in Z's `own_order`."""
    numbers = np.empty((Z.shape[axis], count))
    numbers[own_order(Z, axis)] = np.random.default_rng(seed).random(numbers.shape)
    return numbers
