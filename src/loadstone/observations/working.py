"""What gaps say of their values, in a form that a least-squares solver can use.

A value x ~ N(m, ψ) whose limit c has the softness s goes unseen with the chance Φ(t), where t = (c − m) / ω and
ω² = ψ + s². Given that, its mean is m − (ψ / ω) φ(t) / Φ(t). Near m, the logarithm of that chance is like the
likelihood of a further observation with a weight below 1. The *working matrix* holds those beside the observed cells.
A gap at random has no weight, so a matrix without `Limits` is its own working matrix.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from loadstone.matrix import Matrix
from loadstone.matrix.blocks import DenseBlock
from loadstone.matrix.limits import UNKNOWN, Limits
from loadstone.matrix.products import COLUMNS, ROWS, Operand, Request, mask_t_times
from loadstone.matrix.tiles import by_tile
from loadstone.numerics.devices import Array, like, to_host

_FAR = 6.0  # beyond this t, the normal's tail is as good as a straight line, and float32 would lose it


class Prediction(NamedTuple):
    """Each cell's normal distribution before it is known to be a gap: the means ``left @ right.T``, and ψ."""

    left: np.ndarray  # (n, r)
    right: np.ndarray  # (p, r)
    variances: np.ndarray  # (p,)

    def operands(self, limits: Limits | None = None) -> tuple[Operand, ...]:
        """The fields of both, for a kernel."""
        return (
            (self.left, ROWS),
            (self.right, COLUMNS),
            (self.variances, COLUMNS),
            *(limits.operands() if limits else ()),
        )


class Floor(NamedTuple):
    """Where values go only a share, `depth`, as far down as a normal distribution would take them."""

    levels: np.ndarray  # (p,)
    depth: float


def working_matrix(Z: Matrix, prediction: Prediction) -> Matrix:
    """Return the matrix whose mask holds each cell's weight, and whose values are multiplied by those."""

    def working(part: Matrix, *own: np.ndarray) -> Matrix:
        return part.rewritten(_working, *Prediction(*own).operands(part.limits), masked=True) if part.limits else part

    return by_tile(Z, working, *prediction.operands())


def completed(Z: Matrix, prediction: Prediction, floor: Floor | None = None) -> Matrix:
    """Return Z with each masked gap at its conditional mean."""
    levels, depth = floor or (None, 1.0)

    def below_limits(part: Matrix, levels: np.ndarray | None, *own: np.ndarray) -> Matrix:
        operands = (levels, COLUMNS), (depth, None), *Prediction(*own).operands(part.limits)
        return part.rewritten(_completed, *operands, masked=False) if part.limits else part

    return by_tile(Z, below_limits, (levels, COLUMNS), *prediction.operands()).filled(prediction.left, prediction.right)


def cells_worth(Z: Matrix) -> np.ndarray:
    """Return how many observed cells each of the (p,) standardised features is worth, with what its gaps say."""
    n, p = Z.shape
    working = working_matrix(Z, Prediction(np.empty((n, 0)), np.empty((p, 0)), np.ones(p)))
    return np.asarray(working.compute(mask_t_times(np.ones((n, 1))))[0][:, 0], dtype=np.float64)


def working_squares() -> Request:
    """Ask a working matrix for its columns' (p,) sums of squares, as the likelihood of ψ counts them."""
    return Request(_squares, (), (COLUMNS,))


def tail(t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Φ(t) and φ(t) / Φ(t), neither of which underflows."""
    near = t.clip(-_FAR, _FAR)
    chance = ndtr(near)
    return chance, np.exp(-0.5 * near * near) * (2 * np.pi) ** -0.5 / chance + np.maximum(near - t, 0)


def _measured_chances(limits: Limits, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the chance that each of these cells was measured at all."""
    if limits.known.shape[1] == 1:
        return np.asarray(limits.measured[rows])
    known = limits.known[columns, limits.pattern[rows]]
    return np.where(known == UNKNOWN, limits.measured[rows], known)


@dataclass(frozen=True, slots=True, eq=False)
class _WorkingBlock(DenseBlock):
    column_squares: Array = None


class _Gaps:
    """The gaps of one block, as flat arrays."""

    def __init__(self, block: DenseBlock, *operands: np.ndarray) -> None:
        self.values, self.mask = (np.array(to_host(each), order="C") for each in (block.values, block.mask().values))
        dtype, limits = self.values.dtype, Limits(*operands[3:])
        left, right, variances = (each.astype(dtype, copy=False) for each in operands[:3])
        self.cells = np.flatnonzero(self.mask == 0)
        rows = self.cells // block.shape[1]
        self.columns = columns = self.cells - rows * block.shape[1]
        self.means = (left @ right.T).take(self.cells)
        below = (limits.left.astype(dtype) @ limits.right.astype(dtype).T).take(self.cells) - self.means
        softness = limits.row_softness.astype(dtype).take(rows) * limits.softness.astype(dtype).take(columns)
        variances = variances.take(columns)
        inverse_widths = 1 / np.sqrt(variances + softness * softness)
        t = below * inverse_widths
        chance, ratio = tail(t)
        measured = _measured_chances(limits._replace(measured=limits.measured.astype(dtype)), rows, columns)
        self.is_low = measured * chance / (1 - measured + measured * chance)
        curvature = ratio * (ratio + t.clip(None, _FAR))
        if not limits.measured.any():
            # Nothing shows how deep absent values lie. Left free, their samples' scores would go and fit noise.
            ratio, curvature = -t, np.ones_like(t)
        self.drops = variances * inverse_widths * ratio  # if the gap is there because its value is low
        self.shifts = -self.is_low * self.drops
        self.weights = self.is_low * variances * inverse_widths**2 * curvature


def _working(block: DenseBlock, *operands: np.ndarray) -> DenseBlock:
    gaps = _Gaps(block, *operands)
    weighted = gaps.weights * gaps.means + gaps.shifts
    # About the present means, a gap's squared residual must come to that of its shift.
    squares = (weighted + gaps.shifts) * gaps.means - gaps.shifts * gaps.drops
    squares = np.bincount(gaps.columns, squares, block.shape[1]) + np.einsum("ij,ij->j", gaps.values, gaps.values)
    gaps.values.ravel()[gaps.cells], gaps.mask.ravel()[gaps.cells] = weighted, gaps.weights
    return _WorkingBlock(like(gaps.values, block.values), like(gaps.mask, block.values), squares)


def _completed(block: DenseBlock, levels: np.ndarray | None, depth: float, *operands: np.ndarray) -> DenseBlock:
    gaps = _Gaps(block, *operands)
    values = gaps.means + gaps.shifts
    if levels is not None:
        values += (1 - depth) * gaps.is_low * np.maximum(levels[gaps.columns] - values, 0)
    gaps.values.ravel()[gaps.cells] = values
    return DenseBlock(like(gaps.values, block.values))


def _squares(block: DenseBlock) -> tuple[Array]:
    return (block.column_squares if isinstance(block, _WorkingBlock) else block.squares(0, None),)
