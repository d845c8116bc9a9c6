"""Several matrices side by side, each of which holds only some of the rows.

A cell that no tile covers is a gap at random, and costs nothing. Each tile keeps its own storage, mask and limits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from loadstone import memory
from loadstone.matrix.blocks import Elementwise
from loadstone.matrix.limits import Limits
from loadstone.matrix.products import COLUMNS, ROWS, Operand, Request
from loadstone.matrix.sources import as_matrix
from loadstone.matrix.stores import holding
from loadstone.matrix.view import Matrix
from loadstone.numerics.devices import Array


class Tile(NamedTuple):
    """A matrix, and its place in a larger one."""

    matrix: Matrix
    rows: np.ndarray  # positions, in any order
    columns: slice

    def place(self, axis: int | None) -> Any:
        """The index of its part of an array that runs along this axis of the whole."""
        return {ROWS: self.rows, COLUMNS: self.columns, None: ...}[axis]

    def shares(self, operands: Sequence[Operand]) -> list[Any]:
        """Its part of each operand of the whole."""
        return [x if x is None or axis is None else x[self.place(axis)] for x, axis in operands]


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Tiled(Matrix):
    """A matrix of tiles that do not overlap. It has no strips of its own, and its products are NumPy arrays."""

    tiles: tuple[Tile, ...]

    def spans(self, axis: int) -> bool:
        return False

    def compute(self, *requests: Request, on_device: bool = False) -> list[Array]:
        return self._gathered(requests, lambda tile, own: tile.matrix.compute(*own))

    def compute_with_grams(self, V: np.ndarray, *requests: Request) -> list[np.ndarray]:
        if not self.has_gaps:
            return Matrix.compute_with_grams(self, V, *requests)
        grams = np.zeros((self.shape[0], V.shape[1], V.shape[1]))

        def answer(tile: Tile, own: list[Request]) -> list[np.ndarray]:
            *results, gram = tile.matrix.compute_with_grams(V[tile.columns], *own)
            grams[tile.rows] += gram
            return results

        return [*self._gathered(requests, answer), grams]

    def to_numpy(self) -> np.ndarray:
        memory.require_memory(16 * self.shape[0] * self.shape[1], "A dense copy of the matrix", "Take a subset.")
        return self._laid_out(Matrix.to_numpy, self.dtype)

    def seen(self) -> np.ndarray:
        return self._laid_out(lambda part: part.seen() if part.has_gaps else True, bool)

    def adjusted(
        self,
        *,
        left: np.ndarray | None = None,
        right: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        columns: np.ndarray | None = None,
        dtype: str | None = None,
    ) -> Matrix:
        def adjust(part: Matrix, left: Any, right: Any, rows: Any, columns: Any) -> Matrix:
            return part.adjusted(left=left, right=right, rows=rows, columns=columns, dtype=dtype or self.dtype)

        return by_tile(self, adjust, (left, ROWS), (right, COLUMNS), (rows, ROWS), (columns, COLUMNS))

    def mapped(self, function: Elementwise, by_row: np.ndarray) -> Matrix:
        return by_tile(self, Matrix.mapped, (function, None), (by_row, ROWS))

    def masked(self) -> Matrix:
        return by_tile(self, lambda part: part.masked() if part.density is None else part)

    def unmasked(self) -> Matrix:
        return by_tile(self, Matrix.unmasked).filled(np.empty((self.shape[0], 0)), np.empty((self.shape[1], 0)))

    def filled(self, left: np.ndarray, right: np.ndarray) -> Matrix:
        """What was not covered becomes tiles that store nothing but `left` and `right`."""
        if not self.has_gaps:
            return self
        tiles = list(tiles_of(by_tile(self, Matrix.filled, (left, ROWS), (right, COLUMNS))))
        edges = sorted({0, self.shape[1]}.union(*((tile.columns.start, tile.columns.stop) for tile in tiles)))
        for columns in map(slice, edges, edges[1:]):
            uncovered = np.ones(self.shape[0], dtype=bool)
            for tile in self.tiles:
                uncovered[tile.rows] &= tile.columns != columns
            if (rows := np.flatnonzero(uncovered)).size:
                empty = as_matrix(sparse.csr_array((len(rows), columns.stop - columns.start), dtype=self.dtype))
                tiles.append(Tile(empty.adjusted(left=-left[rows], right=right[columns]), rows, columns))
        return replace(tiled(tiles, self.shape), density=self.density)

    def limited(self, limits: Limits | None) -> Matrix:
        assert limits is None, "each tile has limits of its own"
        return by_tile(self, Matrix.limited, (None, None))

    def dense(self) -> Matrix:
        return by_tile(self, Matrix.dense)

    def cached(self) -> Matrix:
        return by_tile(self, Matrix.cached)

    def take(self, index: np.ndarray, axis: int) -> Matrix:
        if len(index) == self.shape[axis]:
            return self
        new = np.full(self.shape[axis], -1)
        new[index] = np.arange(len(index))
        tiles = []
        for tile in self.tiles:
            places = new[tile.place(axis)]
            if (kept := np.flatnonzero(places >= 0)).size:
                part, places = tile.matrix.take(kept, axis), places[kept]
                span = slice(int(places[0]), int(places[-1]) + 1)
                tiles.append(Tile(part, places, tile.columns) if axis == ROWS else Tile(part, tile.rows, span))
        return tiled(tiles, (len(index), self.shape[1]) if axis == ROWS else (self.shape[0], len(index)))

    def _gathered(self, requests: Sequence[Request], answer: Callable[[Tile, list[Request]], list[Array]]) -> list[Any]:
        """Add each tile's answers into their places."""
        axes = [axis for request in requests for axis in request.axes]
        totals: list[np.ndarray] = []
        for tile in self.tiles:
            own = [
                replace(each, operands=tuple(zip(tile.shares(each.operands), _axes(each), strict=True)))
                for each in requests
            ]
            for k, (result, axis) in enumerate(zip(answer(tile, own), axes, strict=True)):
                if k == len(totals):
                    totals.append(np.zeros(result.shape if axis is None else (self.shape[axis], *result.shape[1:])))
                totals[k][tile.place(axis)] += result
        return totals

    def _laid_out(self, cells: Callable[[Matrix], Any], dtype: Any) -> np.ndarray:
        whole = np.zeros(self.shape, dtype)
        for tile in self.tiles:
            whole[tile.rows, tile.columns] = cells(tile.matrix)
        return whole


def tiled(tiles: Sequence[Tile], shape: tuple[int, int]) -> Matrix:
    """Return the matrix of this shape that holds the `tiles`."""
    if not tiles:  # one that stores nothing keeps the shapes of the products known
        return tiled([Tile(as_matrix(np.full((1, 1), np.nan)).masked(), np.arange(1), slice(0, 1))], shape)
    parts = [tile.matrix for tile in tiles]
    cells = [part.shape[0] * part.shape[1] for part in parts]
    stored = sum(count * (part.density or 1.0) for part, count in zip(parts, cells, strict=True))
    return Tiled(
        tiles=tuple(tiles),
        store=holding([]),
        shape=shape,
        axis=COLUMNS,
        strips=(),
        template=np.empty(0, "float32" if all(part.dtype == "float32" for part in parts) else "float64"),
        place="memory" if all(part.in_memory for part in parts) else "disk",
        density=None if all(part.density is None for part in parts) else stored / (shape[0] * shape[1]),
        has_gaps=sum(cells) < shape[0] * shape[1] or any(part.has_gaps for part in parts),
        is_cached=all(part.is_cached for part in parts),
    )


def tiles_of(Z: Matrix) -> tuple[Tile, ...]:
    """Return the tiles of any matrix. A plain one is its own."""
    return Z.tiles if isinstance(Z, Tiled) else (Tile(Z, np.arange(Z.shape[0]), slice(0, Z.shape[1])),)


def by_tile(Z: Matrix, function: Callable[..., Matrix], *operands: Operand) -> Matrix:
    """Replace each tile of any matrix with ``function(its matrix, *its part of the operands)``."""
    if not isinstance(Z, Tiled):
        return function(Z, *(x for x, _ in operands))
    return tiled([tile._replace(matrix=function(tile.matrix, *tile.shares(operands))) for tile in Z.tiles], Z.shape)


def has_limits(Z: Matrix) -> bool:
    """Tell whether any tile has limits of detection."""
    return any(tile.matrix.limits is not None for tile in tiles_of(Z))


def _axes(request: Request) -> list[int | None]:
    return [axis for _, axis in request.operands]
