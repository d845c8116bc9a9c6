"""What is known of the values in a matrix's gaps, where low values go missing."""

from typing import NamedTuple

import numpy as np

from loadstone.matrix.products import COLUMNS, ROWS, Operand

UNKNOWN = -1  # in `Limits.known`


class Limits(NamedTuple):
    """Each cell's limit of detection, in the matrix's own units.

    A cell is seen if it is measured at all, and if its value plus a normal error of the deviation `softness` passes
    the limit. The arrays follow the matrix as that is centred, scaled and cut, so any half or fold knows its own.
    """

    left: np.ndarray  # (n, k): the limits are ``left @ right.T``
    right: np.ndarray  # (p, k)
    row_softness: np.ndarray  # (n,) a cell's softness is its row's times its column's
    softness: np.ndarray  # (p,)
    measured: np.ndarray  # (n,) the chance that a cell is measured; if all are 0, `known` cells lie at the limit
    pattern: np.ndarray  # (n,) each row's column of `known`
    known: np.ndarray  # (p, patterns) int8: 1 if the cell was measured, 0 if it was not, or else `UNKNOWN`

    def operands(self) -> tuple[Operand, ...]:
        """The fields, for a kernel to put together again."""
        return tuple(zip(self, (ROWS, COLUMNS, ROWS, COLUMNS, ROWS, ROWS, COLUMNS), strict=True))

    def take(self, index: np.ndarray, axis: int) -> "Limits":
        """As `Matrix.take`."""
        return Limits(*(array[index] if along == axis else array for array, along in self.operands()))

    def adjusted(
        self, left: np.ndarray | None, right: np.ndarray | None, rows: np.ndarray | None, columns: np.ndarray | None
    ) -> "Limits":
        """As `Matrix.adjusted`."""
        new = self
        if right is not None:
            left = np.ones((len(self.left), 1)) if left is None else left
            new = new._replace(left=np.hstack([new.left, left]), right=np.hstack([new.right, -right]))
        if rows is not None:
            new = new._replace(left=new.left * rows[:, None], row_softness=new.row_softness * rows)
        if columns is not None:
            new = new._replace(right=new.right * columns[:, None], softness=new.softness * columns)
        return new
