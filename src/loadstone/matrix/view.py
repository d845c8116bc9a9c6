"""The lazy view of the data that every solver and check works on."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from loadstone import memory
from loadstone.matrix import products
from loadstone.matrix.blocks import Block, DenseBlock, Elementwise, SparseBlock
from loadstone.matrix.limits import Limits
from loadstone.matrix.packing import packed
from loadstone.matrix.products import COLUMNS, ROWS, Operand, Request
from loadstone.matrix.stores import LocalStore, Store, holding
from loadstone.numerics.arrays import cuts
from loadstone.numerics.devices import (
    Array,
    cast,
    is_single,
    like,
    namespace,
    part,
    product_type,
    to_host,
    working_on,
    zeros,
)
from loadstone.numerics.threads import one_blas_thread

GRAM_LIMIT = 2_000  # the longest side for which an n × n or p × p matrix is ever formed
SMALL_GRAM = 2**18  # cells of such a matrix that cost nothing to hold, however sparse the data are

_VECTORS_PER_READ = 448  # a pass over a file or a cluster costs as much as products with so many vectors
_ONE_STRIP_CELLS = 2**19  # work on so few cells stays in the processor's cache
_SMALL_BYTES = 2**26  # below this, asking whether a copy fits costs more than the copy


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Matrix:
    """An (n, p) matrix in strips. Deriving one from another costs nothing until a product is asked for."""

    store: Store
    shape: tuple[int, int]
    axis: int  # the axis that is cut
    strips: Sequence[slice]
    template: Array  # an empty array with the library, device and type of the products
    place: Literal["memory", "disk", "cluster"]
    density: float | None = None  # the share of cells that are stored, if the blocks are sparse
    has_gaps: bool = False  # whether the blocks carry a mask; see `masked`
    limits: Limits | None = None  # if gaps are likelier at low values
    is_cached: bool = False

    @property
    def dtype(self) -> str:
        return "float32" if is_single(self.template) else "float64"

    def spans(self, axis: int) -> bool:
        """Tell whether every strip holds the whole of `axis`."""
        return axis != self.axis or len(self.strips) == 1

    @property
    def in_memory(self) -> bool:
        """Whether a pass costs no more than its arithmetic."""
        return self.place == "memory"

    def gram_pays(self, axis: int, vectors: float = np.inf, passes: int = 1) -> bool:
        """Tell whether to form the Gram matrix along `axis`, rather than make `passes` with so many `vectors` each.

        It costs one pass with as many vectors as its side is long, and must be no larger than the data.
        """
        side, stored = self.shape[axis], self.shape[0] * self.shape[1] * (self.density or 1.0)
        affordable = min(passes * (vectors + (0 if self.in_memory else _VECTORS_PER_READ)), GRAM_LIMIT)
        return side <= affordable and side**2 <= max(stored, SMALL_GRAM)

    def threading(self) -> AbstractContextManager[object]:
        """Return the context for many products. Sparse ones run in threads, and BLAS must leave them the cores."""
        return one_blas_thread() if self.density is not None and self.in_memory else nullcontext()

    def compute(self, *requests: Request, on_device: bool = False) -> list[Array]:
        """Answer `requests` in one pass. Results are NumPy arrays, unless they are to stay `on_device`."""
        operands = [operand for request in requests for operand in request.operands]
        plan = [(request.kernel, len(request.operands)) for request in requests]
        joined = [axis == self.axis for request in requests for axis in request.axes]
        with working_on(self.template):
            results = self.store.gather(partial(_answer, plan), self._arguments(operands), joined)
            return results if on_device else [to_host(result) for result in results]

    def times(self, V: Array) -> Array:
        """Z V: (p, k) to (n, k), on the device of V."""
        return self.compute(products.times(V), on_device=namespace(V) is not np)[0]

    def t_times(self, U: Array) -> Array:
        """Zᵀ U: (n, k) to (p, k), on the device of U."""
        return self.compute(products.t_times(U), on_device=namespace(U) is not np)[0]

    def round_trip(self, V: Array, offset: Array | None = None) -> list[Array]:
        """R = Z V − offset and Zᵀ R, on the device of V: one pass if the strips are rows, else two."""
        if self.spans(COLUMNS):
            return self.compute(products.round_trip(V, offset), on_device=namespace(V) is not np)
        R = self.times(V) if offset is None else self.times(V) - offset
        return [R, self.t_times(R)]

    def gram_times(self, axis: int, vectors: np.ndarray) -> np.ndarray:
        """Z Zᵀ U for the rows, or ZᵀZ V for the columns: one pass if the strips span `axis`, else two."""
        if self.spans(axis):
            return np.asarray(self.compute(products.gram_times(axis, vectors))[0])
        return np.asarray(self.times(self.t_times(vectors)) if axis == ROWS else self.t_times(self.times(vectors)))

    def row_counts(self) -> np.ndarray:
        """(n,) observed cells."""
        if not self.has_gaps:
            return np.full(self.shape[0], float(self.shape[1]))
        return np.asarray(self.compute(products.mask_times(np.ones((self.shape[1], 1))))[0][:, 0], dtype=np.float64)

    def compute_with_grams(self, V: np.ndarray, *requests: Request) -> list[np.ndarray]:
        """Answer `requests` in float64, and add each row's VᵀV over its observed cells.

        That is (n, k, k), or one (k, k) matrix for all if there are no gaps.
        """
        results = (
            self.compute(*requests, products.row_grams(V)) if self.has_gaps else [*self.compute(*requests), V.T @ V]
        )
        return [result.astype(np.float64, copy=False) for result in results]

    def row_gram(self, scales: Array | None = None) -> np.ndarray:
        """(n, n) inner products of the rows, in float64, once each column is multiplied by its scale."""
        if self.spans(ROWS):
            (gram,) = self.compute(products.gram(ROWS, scales))
        else:
            columns = self.t_times(np.eye(self.shape[0])) * (1 if scales is None else to_host(scales)[:, None])
            gram = columns.T @ columns
        return np.asarray(gram, dtype=np.float64)

    def to_numpy(self) -> np.ndarray:
        """All the values as a dense array, with masked gaps as zeros. Do not write to it."""
        memory.require_memory(16 * self.shape[0] * self.shape[1], "A dense copy of the matrix", "Take a subset.")
        (values,) = self.compute(Request(_values, ((self.axis, None),), (self.axis,)))
        return np.asarray(values if self.axis == ROWS else values.T)

    def seen(self) -> np.ndarray:
        """(n, p) the mask of observed cells, as booleans."""
        return self._derived("mask").to_numpy() > 0

    def with_nan(self) -> np.ndarray:
        """All the values as a dense array, with masked gaps as NaN."""
        return np.where(self.seen(), self.to_numpy(), np.nan)

    def adjusted(
        self,
        *,
        left: np.ndarray | None = None,
        right: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        columns: np.ndarray | None = None,
        dtype: str | None = None,
    ) -> "Matrix":
        """``diag(rows) (Z − left rightᵀ) diag(columns)``. With no `left`, `right` is (p, 1) and comes off each row."""
        dtype = product_type(self.template, dtype or self.dtype)
        view = self._derived(
            "adjusted", (left, ROWS), (right, COLUMNS), (rows, ROWS), (columns, COLUMNS), (dtype, None)
        )
        limits = self.limits and self.limits.adjusted(left, right, rows, columns)
        return replace(view, template=cast(self.template, dtype), limits=limits)

    def mapped(self, function: Elementwise, by_row: np.ndarray) -> "Matrix":
        """``function(values, by_row)`` in float64, cell by cell. It must keep zeros, so sparse stays sparse."""
        view = self._derived("mapped", (function, None), (by_row, ROWS))
        return replace(view, template=cast(self.template, "float64"), limits=None)

    def masked(self) -> "Matrix":
        """The same values with NaN turned into zeros and a mask M of the observed cells."""
        return self if self.has_gaps else replace(self._derived("masked"), has_gaps=True)

    def unmasked(self) -> "Matrix":
        """The same values with the mask forgotten, so that gaps are ordinary zeros."""
        return replace(self._derived("unmasked"), has_gaps=False, limits=None) if self.has_gaps else self

    def filled(self, left: np.ndarray, right: np.ndarray) -> "Matrix":
        """The complete matrix whose masked gaps come from ``left @ right.T``."""
        if not self.has_gaps:
            return self
        return replace(self._derived("filled", (left, ROWS), (right, COLUMNS)), has_gaps=False, limits=None)

    def limited(self, limits: Limits | None) -> "Matrix":
        """The same values, with these limits of detection."""
        return replace(self, limits=limits)

    def rewritten(self, kernel: Callable[..., DenseBlock], *operands: Operand, masked: bool) -> "Matrix":
        """The matrix of the blocks ``kernel(block, *operands)``, which are kept if this one's are."""
        is_small = self.shape[0] * self.shape[1] <= _ONE_STRIP_CELLS
        view = self._in_small_strips() if self.is_cached and not is_small else self
        store = view.store.derive(kernel, view._arguments(operands))
        with working_on(self.template):
            store = store.cached() if self.is_cached else store
        return replace(view, store=store, has_gaps=masked, limits=None, is_cached=self.is_cached and is_small)

    def dense(self) -> "Matrix":
        """The same values in dense blocks. Meant for a small subset of a sparse matrix."""
        return self if self.density is None else replace(self._derived("dense"), density=None)

    def take(self, index: np.ndarray, axis: int) -> "Matrix":
        """The rows (axis 0) or columns (axis 1) at the increasing positions `index`, of which there are some."""
        if len(index) == self.shape[axis]:
            return self
        if self.is_cached and axis != self.axis:  # the new strips may run along `axis`
            return replace(self._in_small_strips(), is_cached=False).take(index, axis)
        shape = (len(index), self.shape[1]) if axis == ROWS else (self.shape[0], len(index))
        limits = self.limits and self.limits.take(index, axis)
        if axis != self.axis:
            return replace(self._derived("take", (index, None), (axis, None)), shape=shape, limits=limits)
        within = [index[slice(*np.searchsorted(index, (s.start, s.stop)))] - s.start for s in self.strips]
        used = [k for k, positions in enumerate(within) if len(positions)]
        store = self.store.select(used).derive(partial(_call, "take"), [(within[k], axis) for k in used])
        strips = strips_of([len(within[k]) for k in used])
        return replace(self, store=store, shape=shape, strips=strips, limits=limits, is_cached=False)

    def cached(self) -> "Matrix":
        """The same matrix, worked out once for the many passes to come, if there is memory for it."""
        if self.is_cached:
            return self
        if not isinstance(self.store, LocalStore):
            return replace(self, store=self.store.cached(), is_cached=True)
        width = 4 if self.dtype == "float32" else 8
        per_cell = width * (1 + self.has_gaps) if self.density is None else 1.5 * (width + 4) * self.density
        size = per_cell * self.shape[0] * self.shape[1]
        # The solvers' own arrays, and often a second view, must fit beside the copy.
        if namespace(self.template) is np and size > _SMALL_BYTES and size > memory.budget() / 3:
            return self
        if self.density is not None:
            store = replace(self.store, threaded=self.in_memory)
            blocks, axis = packed(list(store.run(SparseBlock.compressed, [(self.axis,)] * len(self.strips))), self.axis)
            store, strips = holding(blocks, threaded=True), strips_of([block.shape[axis] for block in blocks])
            return replace(self, store=store, axis=axis, strips=strips, place="memory", is_cached=True)
        # Dense strips become one array, whose products BLAS threads by itself.
        whole = DenseBlock(*(zeros(self.shape, self.template) for _ in range(1 + self.has_gaps)))
        with working_on(self.template):
            for _ in self.store.run(partial(_write, whole, self.axis), [(strip,) for strip in self.strips]):
                pass
        return of_block(whole).limited(self.limits)

    def in_one_strip(self) -> "Matrix":
        """The same matrix, cached for work that has one thread and takes rows from it. Strips would only cost time."""
        own = self.cached()
        if own.density is None or not (own.is_cached and isinstance(own.store, LocalStore)):
            return own
        strips: list[Any] = [load() for load in own.store.loaders]
        whole = SparseBlock.joined(strips, own.axis).compressed(ROWS)
        return replace(own, store=holding([whole]), axis=ROWS, strips=cuts(own.shape[ROWS], 1))

    def for_one_product(self) -> "Matrix":
        """The same matrix, ready for a Gram matrix. Dense data in memory are cached: one large product beats many."""
        return self.cached() if self.in_memory and self.density is None else self

    def _derived(self, method: str, *operands: Operand) -> "Matrix":
        view = self._in_small_strips() if self.is_cached else self
        store = view.store.derive(partial(_call, method), view._arguments(operands))
        return replace(view, store=store, is_cached=False)

    def _in_small_strips(self) -> "Matrix":
        """Cut a cached dense array up again, so that elementwise work on it needs no full-size temporary."""
        if not isinstance(self.store, LocalStore) or self.density is not None or len(self.strips) > 1:
            return self
        store, axis, strips = sliced(self.store.loaders[0]())
        return replace(self, store=store, axis=axis, strips=strips)

    def _arguments(self, operands: Sequence[Operand]) -> list[tuple[Any, ...]]:
        """Each strip's share of the operands."""
        return [
            tuple(part(x, strip) if axis == self.axis and x is not None else x for x, axis in operands)
            for strip in self.strips
        ]


def of_block(block: DenseBlock) -> Matrix:
    """Return the cached matrix that is one floating-point block."""
    return Matrix(
        store=holding([block]),
        shape=block.shape,
        axis=ROWS,
        strips=cuts(block.shape[0], 1),
        template=zeros((0,), block.values),
        place="memory",
        has_gaps=block.observed is not None,
        is_cached=True,
    )


def strips_of(sizes: Sequence[int]) -> list[slice]:
    """Return consecutive slices of these sizes."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def sliced(whole: Any, wrap: Callable[[Block], Block] = lambda block: block) -> tuple[LocalStore, int, list[slice]]:
    """Cut a dense block into strips that fit the processor's cache, or a modest part of a device's memory."""
    (n, p), on_host = whole.shape, isinstance(whole.values, np.ndarray)
    # Even a small matrix gets several strips, so that no float64 temporary is as large as the input.
    pieces = max(n * p // (2**19 if on_host else 2**27), min(n * p // 2**15, 6))
    axis = ROWS if n > p else COLUMNS
    # Strips that are contiguous take half the time, if they are thick enough for their results to be small.
    if on_host and min(n, p) >= 16 * pieces:
        axis = ROWS if abs(whole.values.strides[0]) >= abs(whole.values.strides[1]) else COLUMNS
    strips = cuts(whole.shape[axis], pieces)
    loaders = [partial(lambda strip: wrap(whole.take(strip, axis)), strip) for strip in strips]
    return LocalStore(loaders, threaded=on_host and n * p > 2**25), axis, strips


def _answer(plan: list[tuple[Callable[..., tuple[Array, ...]], int]], block: Block, *operands: Any) -> list[Array]:
    remaining = iter(operands)
    return [result for kernel, count in plan for result in kernel(block, *(next(remaining) for _ in range(count)))]


def _call(method: str, block: Block, *arguments: Any) -> Block:
    return getattr(block, method)(*arguments)


def _values(block: Block, axis: int) -> tuple[Array]:
    values = block.dense().values
    return (values if axis == ROWS else values.T,)


def _write(whole: DenseBlock, axis: int, block: DenseBlock, strip: slice) -> None:
    where = (strip, slice(None)) if axis == ROWS else (slice(None), strip)
    whole.values[where] = like(block.values, whole.values)
    if whole.observed is not None:
        whole.observed[where] = like(block.mask().values, whole.values)
