"""The most correlated pairs among many columns, found without holding their p × p matrix."""

from functools import partial

import numpy as np

from loadstone import progress
from loadstone.numerics.arrays import cuts
from loadstone.numerics.threads import in_threads

_RUN = 2**14
_TILE = 640  # a tile of float32 this wide stays in a core's cache between its product and its search


def strongest_pairs(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (count, 2) positions and the inner products, largest in size first, among (p, n) unit rows."""
    bands = cuts(len(vectors), -(-len(vectors) // _TILE))
    best = _Best(count)
    with progress.task("Scanning pairs", len(bands)) as advance:
        # A few short bands go first, to raise the bar. The others shorten, so that the threads end together.
        turns = sorted(range(len(bands)), key=lambda k: (not len(bands) - 6 <= k < len(bands) - 2, k))
        for found in in_threads(partial(_scan_band, vectors, bands[k:], best) for k in turns):
            best.add(*found)
            advance()
    order = np.lexsort((*best.pairs.T[::-1], -np.abs(best.values)))
    return best.pairs[order], np.clip(best.values[order].astype(np.float64), -1.0, 1.0)


class _Best:
    """The `count` pairs of largest size so far, and the bar that a newcomer must clear."""

    def __init__(self, count: int) -> None:
        self.count, self.bar = count, 0.0
        self.pairs, self.values = np.empty((0, 2), dtype=np.intp), np.empty(0, dtype=np.float32)

    def add(self, pairs: np.ndarray, values: np.ndarray) -> None:
        self.pairs, self.values = np.concatenate([self.pairs, pairs]), np.concatenate([self.values, values])
        if len(self.values) > self.count:
            kept = np.argpartition(-np.abs(self.values), self.count - 1)[: self.count]
            self.pairs, self.values = self.pairs[kept], self.values[kept]
            self.bar = float(abs(self.values[-1]))


def _scan_band(vectors: np.ndarray, spans: list[slice], overall: _Best) -> tuple[np.ndarray, np.ndarray]:
    """Search the rows of the first span against themselves and against every later span."""
    best, rows = _Best(overall.count), spans[0]
    for columns in spans:
        tile = vectors[rows] @ vectors[columns].T
        if columns is rows:
            np.fill_diagonal(tile, 0.0)
        bar = max(best.bar, overall.bar)
        if bar == 0 and tile.size > 2 * best.count:  # the diagonal tile holds each pair twice
            bar = float(np.partition(np.abs(tile).ravel(), -2 * best.count - 1)[-2 * best.count - 1])
        # Extremes over long runs cost a fraction of any other search, and few runs hold a pair that counts.
        cells, starts = tile.ravel(), np.arange(0, tile.size, _RUN)
        extremes = np.maximum(np.maximum.reduceat(cells, starts), -np.minimum.reduceat(cells, starts))
        if found := [
            start + np.flatnonzero(np.abs(cells[start : start + _RUN]) > bar) for start in starts[extremes > bar]
        ]:
            i, k = np.divmod(np.concatenate(found), tile.shape[1])
            upper = i + rows.start < k + columns.start
            best.add(np.column_stack([i + rows.start, k + columns.start])[upper], tile[i, k][upper])
    return best.pairs, best.values
