"""Inverse normal ranks, as a stored curve for each feature, so that a new sample is ranked among the training ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loadstone import memory
from loadstone.matrix import Matrix
from loadstone.matrix.blocks import Block, DenseBlock, SparseBlock
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.matrix.subsets import subset_of
from loadstone.numerics.arrays import row_spans
from loadstone.numerics.devices import like, to_host

_STORED_CELLS, _KNOTS = 2**23, (32, 2_048)  # in all; and the fewest and the most for a feature
_RANKED_CELLS, _FEWEST_RANKED = 2**26, 10_000  # beyond both, the ranks are among some of the samples
_BYTES_PER_CELL, _CELLS_AT_A_TIME = 200, 2**22


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class NormalRanks:
    """Knots of each of m features' curves. They are all of its training values, if there is room for those."""

    values: np.ndarray  # (m, knots) in order, with repeats
    scores: np.ndarray  # (m, knots) Φ⁻¹((rank − 3/8) / (n + 1/4)), where ties share their mean rank and gaps have none

    @classmethod
    def learn(cls, raw: Matrix) -> "NormalRanks":
        """Sort the columns of `raw`, some at a time."""
        n, m = raw.shape
        subset = subset_of((n, 1), 0, most=(max(_RANKED_CELLS // m, _FEWEST_RANKED), 1))
        subset.announce("The table of ranks")
        raw, n = raw.take(subset.rows, ROWS), len(subset.rows)
        count = min(n, int(np.clip(_STORED_CELLS // m, *_KNOTS)))
        values, scores = np.empty((m, count)), np.empty((m, count), dtype=np.float32)
        for span in row_spans(m, n, min(max(memory.budget() // _BYTES_PER_CELL, 2**16), _CELLS_AT_A_TIME)):
            part = np.sort(raw.take(np.arange(m)[span], COLUMNS).to_numpy().T)
            values[span], scores[span] = _thinned(*_ranked(part), count)
        return cls(values=values, scores=scores)

    def take(self, index: np.ndarray) -> "NormalRanks":
        return NormalRanks(values=self.values[index], scores=self.scores[index])

    def apply(self, raw: Matrix) -> Matrix:
        """Return the scores of (n, m) `raw`. A value beyond all the training values scores as the nearest does."""
        exact = raw.adjusted(dtype="float64")
        return exact.rewritten(_on_curves, (self.values, COLUMNS), (self.scores, COLUMNS), masked=False)


def _ranked(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return sorted rows and their scores. The gaps at a row's end become repeats of its largest value."""
    from scipy.special import ndtri

    places, counts = np.arange(ordered.shape[1]), np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1), 1)[:, None]
    ordered = np.take_along_axis(ordered, np.minimum(places, counts - 1), axis=1)
    differs = np.pad(ordered[:, 1:] != ordered[:, :-1], ((0, 0), (1, 1)), constant_values=True)
    first = np.maximum.accumulate(places * differs[:, :-1], axis=1)
    last = np.minimum.accumulate(np.where(differs[:, 1:], places, len(places))[:, ::-1], axis=1)[:, ::-1]
    ranks = np.minimum((first + np.minimum(last, counts - 1)) / 2 + 1, counts)
    return ordered, ndtri((ranks - 0.375) / (counts + 0.25))


def _thinned(ordered: np.ndarray, scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Keep `count` knots at even steps of the score: close in the tails, and on both sides of a large tie."""
    if count == ordered.shape[1]:
        return ordered, scores
    kept = np.empty((len(scores), count), dtype=np.intp)
    for own, row in zip(kept, scores, strict=True):
        steps = np.linspace(row[0], row[-1], count)
        own[0::2], own[1::2] = row.searchsorted(steps[0::2], "right") - 1, row.searchsorted(steps[1::2])
    kept.sort()
    return np.take_along_axis(ordered, kept, axis=1), np.take_along_axis(scores, kept, axis=1)


def _on_curves(block: Block, values: np.ndarray, scores: np.ndarray) -> Any:
    """A sparse block stays sparse: the score of each feature's zero becomes its offset."""
    if isinstance(block, DenseBlock):
        columns = np.array(to_host(block.values).T, order="C")
        for column, *curve in zip(columns, values, scores, strict=True):
            column[:] = np.where(np.isnan(column), np.nan, np.interp(column, *curve))
        return DenseBlock(like(columns.T, block.values))
    stored, zeros = block.values.tocsc(copy=True), np.empty((len(values), 1))
    for column, zero, *curve in zip(np.split(stored.data, stored.indptr[1:-1]), zeros, values, scores, strict=True):
        zero[:] = np.interp(0.0, *curve)
        column[:] = np.interp(column, *curve) - zero
    return SparseBlock.of(stored).adjusted(None, -zeros, None, None, "float64")
