"""How a sparse matrix is cut and laid out when it is kept for many products."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from loadstone.matrix.blocks import SparseBlock
from loadstone.matrix.entries import crowded_columns
from loadstone.matrix.products import ROWS
from loadstone.numerics.arrays import cuts
from loadstone.numerics.threads import in_threads

_DEPTH = 128  # values in a strip for each row of its partial sum, which every product pays for


def sparse_strips(entries: int) -> int:
    """Return how many strips suit so many stored values: enough for threads and small temporaries, and no more."""
    # glibc maps fresh pages for each array of 32 MB or more, which takes longer than the arithmetic on it.
    return max(entries // 2**21, min(entries // 2**19 * 2, 16), min(entries // 2**15, 4))


def packed(blocks: list[SparseBlock], axis: int) -> tuple[list[SparseBlock], int]:
    """Return the strips to keep of those along `axis`, and the axis that they run along. The list is used up.

    Parts and scalings of a matrix that was packed keep its layout, and share its values where they can.
    """
    if not blocks[0].entries.is_packed:
        blocks, axis = _along_the_long_side(blocks, axis)
        counts = [block.entries.column_counts() for block in blocks]
        lengths = [block.shape[ROWS] for block in blocks]
        if axis == ROWS:
            masks = [crowded_columns(np.sum(counts, axis=0) / sum(lengths))] * len(blocks)
        else:
            whole = crowded_columns(np.concatenate(counts) / lengths[0])
            masks = np.split(whole, np.cumsum([len(each) for each in counts])[:-1])
        blocks = list(in_threads(partial(blocks.pop(0).packed, mask) for mask in masks))
    entries = sum(block.entries.nbytes for block in blocks) // 8
    if 2 * (wanted := max(entries // (_DEPTH * blocks[0].shape[1 - axis]) // 2 * 2, 2)) <= len(blocks):
        blocks = list(_joined(blocks, axis, wanted))
    return blocks, axis


def _along_the_long_side(blocks: list[SparseBlock], axis: int) -> tuple[list[SparseBlock], int]:
    """Cut the other way if that side is much the longer.

    Products then jump about only in vectors of the shorter side, which stay in the processor's cache.
    """
    if blocks[0].shape[1 - axis] <= 2 * sum(block.shape[axis] for block in blocks):
        return blocks, axis
    (whole,), axis = _joined(blocks, axis, 1), 1 - axis
    whole = whole.compressed(axis)
    strips = cuts(whole.shape[axis], sparse_strips(whole.entries.scattered.nnz))
    return [whole.take(strip, axis) for strip in strips], axis


def _joined(blocks: list[SparseBlock], axis: int, pieces: int) -> Iterator[SparseBlock]:
    """Yield the strips in so many groups, and let go of each as it is copied."""
    for span in cuts(len(blocks), pieces):
        yield SparseBlock.joined([blocks.pop(0) for _ in range(span.start, span.stop)], axis)
