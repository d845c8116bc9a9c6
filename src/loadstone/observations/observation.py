"""What a fit learns of how one view's cells are seen, and keeps for new samples."""

from dataclasses import dataclass, field, replace

import numpy as np

from loadstone.matrix import Matrix, products
from loadstone.matrix.limits import UNKNOWN, Limits
from loadstone.observations.curve import Curve

_MEMBER = 0.1  # a sample that has less than this share of a block's features is in the block


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Observation:
    """With no `curve`, any gaps are at random. With one, the gaps outside the blocks follow it.

    A block is a set of features that some samples lack altogether. Either they were not measured there, and the gaps
    say nothing, or they are absent, and so below the limit whatever their level elsewhere. A column of `blocks`
    holds, for each of the block's features, the share of the other samples that have it, and is 0 for the rest.
    """

    curve: Curve | None = None
    blocks: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # (p, blocks), see below
    absent: tuple[bool, ...] = ()  # for each block

    def take(self, features: np.ndarray) -> "Observation":
        """The same for data that hold only these features."""
        return replace(self, blocks=self.blocks[features]) if self.absent else self

    def applied(self, raw: Matrix, offsets: np.ndarray | None = None, measured: np.ndarray | None = None) -> Matrix:
        """Return the input-scale `raw` with its limits of detection, if there are any.

        Each sample's limit has its (n,) offset and its chance that a cell is `measured`, or else the curve's own.
        """
        if self.curve is None:
            return raw
        (n, p), known = raw.shape, np.full((raw.shape[1], 1 + len(self.absent)), UNKNOWN, np.int8)
        if self.absent:
            known[:, 1:] = np.where(self.blocks > 0, self.absent, UNKNOWN)
        limits = Limits(
            left=self.curve.limit + (np.zeros(n) if offsets is None else offsets)[:, None],
            right=np.ones((p, 1)),
            row_softness=np.ones(n),
            softness=np.full(p, self.curve.softness),
            measured=np.full(n, self.curve.measured) if measured is None else measured,
            pattern=self.block_of(raw) + 1,
            known=known,
        )
        return raw.limited(limits)

    def in_blocks(self, raw: Matrix) -> np.ndarray:
        """Return the (n, p) mask of the cells of a small matrix that lie in a block."""
        own = (
            np.column_stack([self.blocks > 0, np.zeros(raw.shape[1], bool)])
            if self.absent
            else np.zeros((raw.shape[1], 1), bool)
        )
        return np.asarray(own.T[self.block_of(raw)])

    def unmeasured(self, raw: Matrix) -> np.ndarray:
        """Return how many cells of each of the (p,) features lie in blocks that were not measured."""
        if all(self.absent):
            return np.zeros(raw.shape[1])
        members = np.bincount(self.block_of(raw) + 1, minlength=len(self.absent) + 1)[1:]
        return np.asarray((self.blocks > 0) @ np.where(self.absent, 0, members))

    def block_of(self, raw: Matrix) -> np.ndarray:
        """Return the (n,) largest block that each sample is in, or −1."""
        if not self.absent:
            return np.full(raw.shape[0], -1)
        sizes = self.blocks.sum(axis=0, dtype=np.float64)
        inside = raw.masked().compute(products.mask_times(self.blocks))[0] < _MEMBER * sizes
        return np.where(inside.any(axis=1), (inside * sizes).argmax(axis=1), -1)
