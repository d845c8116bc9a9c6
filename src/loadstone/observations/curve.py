"""The chance that a value is seen: how it is learned, and how each sample departs from it."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from loadstone.matrix import Matrix
from loadstone.matrix.blocks import DenseBlock
from loadstone.matrix.limits import UNKNOWN, Limits
from loadstone.matrix.products import ROWS, Request
from loadstone.numerics.devices import to_host
from loadstone.observations.working import Floor, Prediction, tail

_MOST_MEASURED = 1 - 1e-4  # so that one stray gap cannot soften the curve
_LONGEST_STEPS = np.array([1.0, 0.7, 0.1])  # of the limit in widths, of the log softness, and of the chance
_BINS, _REACH = 48, 6.0  # predictions are counted in so many bins, up to so many widths from the limit
_OFFSETS = np.linspace(-4, 4, 65)  # of a sample's limit, in widths
_CHANCES = 1 - np.array([1e-4, 0.003, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, *np.arange(2, 10) / 10, 0.97])
_ROWS_AT_A_TIME = 4096
_CUT_SHARES = (
    0.02,
    0.9,
)  # of its cells that a feature lacks, for the rest to show the shape of its values at the limit
# log(1 / depth) for each unit of skewness. Log-normal values ask for about 1.3, and microarrays for 2 or more.
_FLOOR_PER_SKEWNESS = 2.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Curve:
    """A value x, on the input scale, is seen with the chance ``measured`` × Φ((x − limit) / softness)."""

    limit: float
    softness: float
    measured: float = _MOST_MEASURED
    spread: float = 0.0  # the standard deviation of the samples' own limits
    depth: float = 1.0  # see `Floor`

    def chance(self, levels: np.ndarray, variances: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the chance of being seen, for values that vary about these levels."""
        width = np.sqrt(self.softness**2 + self.spread**2 + variances)
        return np.asarray(self.measured * ndtr((levels - self.limit) / width))

    def floor(self, levels: np.ndarray, variances: np.ndarray) -> Floor:
        """Return the floor of features with these (p,) moments: the limit, or their seen values' mean if lower."""
        widths = np.sqrt(variances + self.softness**2)
        seen = levels + variances / widths * tail((levels - self.limit) / widths)[1]
        return Floor(np.minimum(seen, self.limit), self.depth)

    def with_depth(self, values: np.ndarray, levels: np.ndarray, deviations: np.ndarray) -> "Curve":
        """Learn `depth` from (n, p) values with NaN for gaps, and their features' (p,) fitted moments.

        Values that rest on a background have a short lower tail and a long upper one. Only the upper one is seen, so
        a normal fit puts the gaps too low. The sign of that is a skew in the seen values, beyond what the limit causes.
        """
        shares = np.isnan(values).mean(axis=0)
        if not (used := np.flatnonzero((shares > _CUT_SHARES[0]) & (shares < _CUT_SHARES[1]))).size:
            return self
        z = np.linspace(-5, 5, 81)
        widths = np.hypot(self.softness, self.spread)
        masses = (
            np.exp(-z * z / 2) * ndtr((levels[used, None] + deviations[used, None] * z - self.limit) / widths) + 1e-300
        )
        ranks = (masses.cumsum(axis=1) - masses / 2) / masses.sum(axis=1, keepdims=True)
        # Each feature has a stretch of one long axis, so that one interpolation serves them all.
        starts, standard = (
            20.0 * np.arange(len(used)),
            ((values[:, used] - levels[used]) / deviations[used]).clip(-5, 5),
        )
        normal = ndtri(np.interp(standard + starts, (z + starts[:, None]).ravel(), ranks.ravel()).clip(1e-3, 1 - 1e-3))
        normal -= np.nanmean(normal, axis=0)
        cubes = (normal / np.maximum(np.nanstd(normal, axis=0), 1e-6))[~np.isnan(normal)] ** 3
        skewness = cubes.mean() - np.sqrt(6 / cubes.size) / 2  # less a part of its standard error
        return replace(self, depth=float(np.exp(-_FLOOR_PER_SKEWNESS * max(skewness, 0.0))))

    def improved(
        self, seen: np.ndarray, means: np.ndarray, variances: np.ndarray, chances: np.ndarray | None
    ) -> "Curve":
        """Take one step of Fisher scoring, given the values that were `seen` and the gaps' normal distributions.

        With `chances` that each gap's cell was measured, the curve's own is left as it is.
        """
        softness, measured = self.softness, self.measured if chances is None else chances
        above = (seen[seen < self.limit + _REACH * softness] - self.limit) / softness
        widths = np.sqrt(variances + softness**2)
        below = (self.limit - means) / widths
        chance, ratio = tail(below)
        likelihood = 1 - measured + measured * chance
        pull, push = measured * chance * ratio / likelihood, tail(above)[1]
        # Each cell's slopes in the limit, the log softness and the chance. Their products stand for the curvature.
        of_gaps = np.stack([pull / widths, -pull * below * (softness / widths) ** 2, (chance - 1) / likelihood])
        of_seen = np.stack([-push / softness, -push * above, np.full(len(above), 1 / self.measured)])
        slopes, curvature = of_gaps.sum(axis=1) + of_seen.sum(axis=1), of_gaps @ of_gaps.T + of_seen @ of_seen.T
        slopes[2] += (len(seen) - len(above)) / self.measured
        curvature[2, 2] += (len(seen) - len(above)) / self.measured**2
        free = 3 if chances is None and (self.measured < _MOST_MEASURED or slopes[2] < 0) else 2
        longest, step = _LONGEST_STEPS * [np.median(widths), 1, 1], np.zeros(3)
        step[:free] = np.linalg.solve((curvature + np.diag(longest**-2))[:free, :free], slopes[:free])
        step /= max(np.abs(step / longest).max(), 1.0)
        return replace(
            self,
            limit=float(self.limit + step[0]),
            softness=float(max(softness * np.exp(step[1]), 0.05 * np.sqrt(np.median(variances)))),
            measured=float(np.clip(self.measured + step[2], _CHANCES[-1], _MOST_MEASURED)),
        )


@dataclass(frozen=True, slots=True, eq=False)
class Tally:
    """Each sample's seen cells and gaps, counted by how far above the common limit they are predicted to be."""

    counts: np.ndarray  # (n, 2 × bins)
    width: float  # of a typical cell's curve, on the input scale

    @classmethod
    def of(cls, Z: Matrix, prediction: Prediction, curve: Curve) -> "Tally":
        """Count in one pass over the standardised Z, whose limits are those of `curve`."""
        assert Z.limits is not None
        width = curve.softness * np.median(np.sqrt(1 + prediction.variances / Z.limits.softness**2))
        return cls(Z.compute(Request(_tally, prediction.operands(Z.limits), (ROWS,)))[0], float(width))

    def departures(self, spread: float) -> np.ndarray:
        """Return (3, n) each limit's offset, that offset's variance, and the chance that a cell is measured.

        They are posterior means, for offsets that have the standard deviation `spread`.
        """
        prior = -0.5 * (_OFFSETS * self.width / max(spread, 1e-6 * self.width)) ** 2
        found = []
        for counts in np.array_split(self.counts, len(self.counts) // _ROWS_AT_A_TIME + 1):
            logs = (counts @ _log_chances()).reshape(len(counts), len(_CHANCES), len(_OFFSETS)) + prior
            weights = np.exp(np.maximum(logs - logs.max(axis=(1, 2), keepdims=True), -50))
            weights /= weights.sum(axis=(1, 2), keepdims=True)
            offsets, squares = (weights.sum(axis=1) @ (_OFFSETS * self.width) ** power for power in (1, 2))
            found.append([offsets, squares - offsets**2, weights.sum(axis=2) @ _CHANCES])
        return np.concatenate(found, axis=1)

    def spread(self) -> float:
        """Return the standard deviation of the samples' limits, less what chance adds to it."""
        offsets, variances, _ = self.departures(self.width)
        weights = 1 / (variances + np.median(variances) + 1e-3 * self.width**2)
        excess = np.square(offsets - np.average(offsets, weights=weights)) - variances
        return float(np.sqrt(max(np.average(excess, weights=weights), 0.0)))


@cache
def _log_chances() -> np.ndarray:
    """(2 × bins, chances × offsets) the log-likelihood of a gap in each bin, and then of a seen cell."""
    centres = (np.arange(_BINS) + 0.5) * (2 * _REACH / _BINS) - _REACH
    seen = _CHANCES[:, None] * ndtr(centres[:, None, None] - _OFFSETS).clip(1e-4)
    return np.log(np.concatenate([1 - seen, seen])).reshape(2 * _BINS, -1)


def _tally(
    block: DenseBlock, left: np.ndarray, right: np.ndarray, variances: np.ndarray, *fields: np.ndarray
) -> tuple[np.ndarray]:
    limits, n = Limits(*fields), block.shape[0]
    above = np.hstack([left, -limits.left]) @ np.hstack([right, limits.right]).T
    above *= _BINS / (2 * _REACH) / np.sqrt(variances + limits.softness**2)
    bins = (above + _BINS / 2).clip(0, _BINS - 1).astype(np.intp)
    bins += _BINS * (2 * np.arange(n)[:, None] + (to_host(block.mask().values) > 0))
    if limits.known.shape[1] > 1:
        bins = bins[limits.known.T[limits.pattern] == UNKNOWN]
    return (np.bincount(bins.ravel(), minlength=2 * _BINS * n).reshape(n, -1),)
