"""The measures of each sample's quality that any values have: their mean level and their spread."""

import numpy as np

from loadstone.matrix.blocks import Block
from loadstone.matrix.products import ROWS, Request, mask_product
from loadstone.numerics.devices import to_host

_STEADY = 1e-3  # a measure that varies by less than this share was equalised, and only rounding is left


def sample_sums() -> Request:
    """Ask for (n, 3) sums over each sample's observed cells: of their values, their squares, and ones."""
    return Request(_sample_sums, (), (ROWS,))


def _sample_sums(block: Block) -> tuple[np.ndarray]:
    block, ones = block.typed("float64").masked(), np.ones((block.shape[1], 1))
    sums = block.times(ones), block.squares(1, None), mask_product(block, ones, ROWS)
    return (np.column_stack([to_host(each) for each in sums]),)


def level_and_spread(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Return each sample's mean and standard deviation over its features, from `sample_sums`."""
    counts = np.where(sums[:, 2] > 0, sums[:, 2], np.nan)
    level = sums[:, 0] / counts
    spread = np.sqrt(np.maximum(sums[:, 1] / counts - level**2, 0.0))
    measures = {"mean_level": level, "spread": spread}
    return {name: each for name, each in measures.items() if np.nanstd(each) > _STEADY * np.nanmean(spread)}
