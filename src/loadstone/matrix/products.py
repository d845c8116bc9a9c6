"""What a solver can ask of a matrix Z. Requests given together to `Matrix.compute` share one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from loadstone.matrix.blocks import Block, DenseBlock
from loadstone.model.posterior import pair_index, pair_products
from loadstone.numerics.arrays import cuts
from loadstone.numerics.devices import Array, cast, is_single, like, namespace, to_host, zeros

ROWS, COLUMNS = 0, 1
# An operand, and the axis of Z that its first axis runs along (None if every strip needs all of it).
Operand = tuple[Any, int | None]

_PAIRED_VECTORS = 24
_GRAM_CELLS = 2**20  # cells made dense or scaled at a time, to bound the copy


@dataclass(frozen=True, slots=True, eq=False)
class Request:
    """``kernel(block, *operands)`` returns a tuple of arrays, whose first axes run along `axes` of Z.

    Results that run along the strips are joined. All others are added up over the strips.
    """

    kernel: Callable[..., tuple[Array, ...]]
    operands: tuple[Operand, ...]
    axes: tuple[int | None, ...]


def times(V: Array) -> Request:
    """Z V: (p, k) to (n, k). Gaps count as zeros."""
    return Request(lambda block, V: (block.times(V),), ((V, COLUMNS),), (ROWS,))


def t_times(U: Array) -> Request:
    """Zᵀ U: (n, k) to (p, k). Gaps count as zeros."""
    return Request(lambda block, U: (block.t_times(U),), ((U, ROWS),), (COLUMNS,))


def mask_times(V: Array) -> Request:
    """M V, for the mask M of observed cells."""
    return Request(lambda block, V: (mask_product(block, V, ROWS),), ((V, COLUMNS),), (ROWS,))


def mask_t_times(U: Array) -> Request:
    """Mᵀ U, for the mask M of observed cells."""
    return Request(lambda block, U: (mask_product(block, U, COLUMNS),), ((U, ROWS),), (COLUMNS,))


def row_grams(V: np.ndarray) -> Request:
    """(n, k, k) Vᵀ diag(m) V, for each row m of the mask."""
    return Request(_row_grams, ((V, COLUMNS),), (ROWS,))


def row_squares(weights: Array | None = None) -> Request:
    """(n,) each row's sum of squares, with a weight for each column."""
    return Request(lambda block, w: (block.squares(1, w),), ((weights, COLUMNS),), (ROWS,))


def column_squares(weights: Array | None = None) -> Request:
    """(p,) each column's sum of squares, with a weight for each row."""
    return Request(lambda block, w: (block.squares(0, w),), ((weights, ROWS),), (COLUMNS,))


def gram(axis: int, scales: Array | None = None, *, in_float64: bool = False) -> Request:
    """The inner products of the rows, (n, n), or of the columns, (p, p), once the other axis is scaled.

    Every strip must span `axis`: see `Matrix.spans`. With `in_float64`, partial products are added up in that type.
    """
    return Request(_gram, ((axis, None), (scales, 1 - axis), (in_float64, None)), (None,))


def round_trip(V: Array, offset: Array | None) -> Request:
    """R = Z V − offset, and Zᵀ R. Every strip must span the columns."""
    return Request(_round_trip, ((V, COLUMNS), (offset, ROWS)), (ROWS, COLUMNS))


def gram_times(axis: int, vectors: Array) -> Request:
    """Z Zᵀ U for the rows, or ZᵀZ V for the columns. Every strip must span `axis`."""
    return Request(_gram_times, ((vectors, axis), (axis, None)), (axis,))


def moments(design: np.ndarray, weights: np.ndarray | None) -> Request:
    """What a weighted regression of each column on an (n, k) design C, with ones first, needs in float64.

    The results are ZᵀWC, (p, k); each column's weighted sum of squares; and the number of its gaps and their weight,
    (p, 2). Here gaps may be masked or still NaN.
    """
    return Request(_moments, ((design, ROWS), (weights, ROWS)), (COLUMNS, COLUMNS, COLUMNS))


def seen_t_times(left: Array, right: Array, U: Array) -> Request:
    """(M ∘ left rightᵀ)ᵀ U: the products of a low-rank matrix that has the same gaps."""
    operands = (left, ROWS), (right, COLUMNS), (U, ROWS)
    return Request(lambda block, left, right, U: (block.seen(left, right).t_times(U),), operands, (COLUMNS,))


def mask_product(block: Block, vectors: Array, axis: int) -> Array:
    """Return the mask's products that run along `axis`. A block without gaps needs no mask."""
    if block.observed is not None:
        return (
            DenseBlock(block.observed).times(vectors) if axis == ROWS else DenseBlock(block.observed).t_times(vectors)
        )
    sums = np.tile(to_host(vectors).sum(axis=0), (block.shape[axis], 1))
    return like(sums, block.values) if isinstance(block, DenseBlock) else sums


def _row_grams(block: DenseBlock, V: np.ndarray) -> tuple[Array]:
    k = V.shape[1]
    if k <= _PAIRED_VECTORS:
        return (to_host(mask_product(block, pair_products(V), ROWS))[:, pair_index(k)],)
    # The pairs of many vectors would be far larger than the data. Take what each row lacks from the whole.
    lacking, grams = 1 - to_host(block.mask().values), np.tile(V.T @ V, (block.shape[0], 1, 1))
    for gram, row in zip(grams, lacking, strict=True):
        lost = V[row > 0] * np.sqrt(row[row > 0])[:, None]
        gram -= lost.T @ lost
    return (grams,)


def _gram(block: Block, axis: int, scales: Array | None, in_float64: bool) -> tuple[Array]:
    n, p = block.shape
    whole = scales is None and isinstance(block, DenseBlock) and not in_float64
    total = None
    for span in cuts(block.shape[1 - axis], 1 if whole else max(n * p // _GRAM_CELLS, 3 if n * p > 2**15 else 1)):
        vectors = block.take(span, 1 - axis).dense().values
        vectors = vectors if axis == ROWS else vectors.T
        if scales is not None:
            vectors = vectors * like(scales[span], vectors)
        if total is None:
            total = cast(vectors @ vectors.T, "float64") if in_float64 else vectors @ vectors.T
        else:
            total += like(vectors @ vectors.T, total)
    return (total,)


def _round_trip(block: Block, V: Array, offset: Array | None) -> tuple[Array, Array]:
    R = block.times(V)
    if offset is not None:
        R -= like(offset, R)
    return R, block.t_times(R)


def _gram_times(block: Block, vectors: Array, axis: int) -> tuple[Array]:
    return (block.times(block.t_times(vectors)) if axis == ROWS else block.t_times(block.times(vectors)),)


def _moments(block: Block, design: np.ndarray, weights: np.ndarray | None) -> tuple[Array, Array, Array]:
    if isinstance(block, DenseBlock) and is_single(block.values) and block.observed is None:
        pieces = block.in_float64(design.shape[1])
        parts = (_moments(DenseBlock(x), design[s], None if weights is None else weights[s]) for s, x in pieces)
        return reduce(lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2]), parts)
    block = block.typed("float64")
    squares = block.squares(0, weights)
    xp = namespace(squares)
    if xp.any(xp.isnan(squares)):
        block = block.masked()
        squares = block.squares(0, weights)
    weighted = design if weights is None else design * weights[:, None]
    if block.observed is None:
        lost = zeros((block.shape[1], 2), squares)
    else:
        lost = DenseBlock(1 - block.observed).t_times(np.column_stack([design[:, 0], weighted[:, 0]]))
    with np.errstate(invalid="ignore"):  # infinite values are refused by the caller, from `squares`
        return block.t_times(weighted), squares, lost
