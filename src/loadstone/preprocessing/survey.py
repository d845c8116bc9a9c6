"""What one pass shows of a matrix as it was stored, before anything is done to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loadstone.dataset.standardization import infinite_values
from loadstone.matrix import Matrix
from loadstone.matrix.blocks import Block, SparseBlock
from loadstone.matrix.products import COLUMNS, ROWS, Request
from loadstone.matrix.subsets import subset_of
from loadstone.numerics.devices import to_host

TRACE = 0.1  # an estimated count or FPKM below this is a remainder of the estimation, and may be 1e-80
_GLIMPSE = (300, 2_000)  # the most samples and features whose single values are looked at
SMALL_COUNTS = range(2, 6)  # among sparse counts these are so rare that the glimpse may miss them


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Margin:
    """Sums for each sample, or for each feature."""

    observed: np.ndarray  # cells that are not gaps
    nonzero: np.ndarray  # observed cells that are not zero
    clear: np.ndarray  # cells of at least `TRACE`
    total: np.ndarray  # of the absolute values

    @property
    def zeros(self) -> np.ndarray:
        return np.asarray(self.observed - self.nonzero)

    @property
    def level(self) -> np.ndarray:
        """The mean absolute value, or 0 where nothing is observed."""
        return np.asarray(self.total / np.maximum(self.observed, 1))


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Survey:
    """The margins of a matrix, and a random part of it."""

    samples: Margin
    features: Margin
    n_negative: int
    small_counts: np.ndarray  # how many cells equal each of `SMALL_COUNTS`
    glimpse: np.ndarray  # dense, samples by features, with NaN for gaps

    @property
    def n_gaps(self) -> int:
        return len(self.samples.observed) * len(self.features.observed) - int(self.samples.observed.sum())


def survey(raw: Matrix, feature_ids: Any) -> Survey:
    """Survey `raw` in one pass. Infinite values are refused."""
    requests = Request(_tally, (), (ROWS, COLUMNS, None)), subset_of(raw.shape, 0, most=_GLIMPSE).cells(raw.axis)
    by_sample, by_feature, tallies, glimpse = raw.compute(*requests)
    if (infinite := np.flatnonzero(np.isinf(by_feature[:, 2]))).size:
        raise infinite_values(infinite, raw.shape[1], feature_ids)
    samples, features = (
        Margin(observed=length - sums[:, 0], nonzero=sums[:, 1] - sums[:, 0], clear=sums[:, 3], total=sums[:, 2])
        for sums, length in ((by_sample, raw.shape[1]), (by_feature, raw.shape[0]))
    )
    glimpse = np.asarray(glimpse if raw.axis == ROWS else glimpse.T, dtype=np.float64)
    return Survey(
        samples=samples, features=features, n_negative=int(tallies[0]), small_counts=tallies[1:], glimpse=glimpse
    )


def lowest_cell(raw: Matrix) -> tuple[float, int, int]:
    """Return the lowest value, which must be negative, with its row and its column. That takes one pass."""
    values, places = raw.compute(Request(_lowest, ((raw.axis, None),), (raw.axis, raw.axis)))
    along = int(values.argmin())
    i, j = (along, int(places[along])) if raw.axis == ROWS else (int(places[along]), along)
    return float(values[along]), i, j


def _lowest(block: Block, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest value in each of a strip's rows or columns, and where it is."""
    values: Any = block.values if isinstance(block, SparseBlock) else np.nan_to_num(to_host(block.values))
    lowest = values.min(axis=1 - axis)
    lowest = lowest.toarray() if isinstance(block, SparseBlock) else lowest
    return np.nan_to_num(lowest).ravel(), np.ravel(values.argmin(axis=1 - axis))


def _tally(block: Block) -> tuple[np.ndarray, ...]:
    """Sum gaps, non-zeros (gaps too), sizes and clear values both ways, and count negatives and `SMALL_COUNTS`."""
    values: Any = block.values if isinstance(block, SparseBlock) else to_host(block.values)
    stored = values.data if isinstance(block, SparseBlock) else values
    gaps, sizes = np.isnan(stored), np.abs(stored, dtype=np.float64)
    sums = [np.zeros((length, 4)) for length in block.shape]
    layers = {1: stored != 0, 2: sizes, 3: sizes >= TRACE}
    if gaps.any():
        layers[0], sizes[gaps] = gaps, 0.0
    for k, layer in layers.items():
        if isinstance(block, SparseBlock):
            layer = type(values)((layer.astype(np.float64, copy=False), values.indices, values.indptr), values.shape)
        with np.errstate(over="ignore"):
            sums[ROWS][:, k], sums[COLUMNS][:, k] = layer.sum(axis=1), layer.sum(axis=0)
    return *sums, np.array([np.count_nonzero(stored < 0), *(np.count_nonzero(stored == k) for k in SMALL_COUNTS)])
