"""Each sample's sequencing depth, against a stored reference profile.

Depth is a weighted sum of a sample's counts over the same sum of the reference. Each feature is weighted by its
mean over its variance. So sparse counts simply add up, which a median of ratios cannot do, and a huge or a
regulated gene has no more say than an ordinary one. Both sums run over the features that the sample has.
"""

from dataclasses import dataclass

import numpy as np

from loadstone.matrix import Matrix, products
from loadstone.numerics.devices import Array, namespace

_USUAL_DISPERSION = 0.2  # stands for every feature's until there are depths to measure them by
_LEAST_DISPERSION = 0.01  # no feature is trusted to better than 10%, however large its counts
_CEILING_DEVIATIONS, _CEILING_COUNTS = 5.0, 3.0


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class DepthReference:
    """Each feature's (p,) mean and variance in a sample of average depth."""

    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def learn(cls, counts: Matrix, means: np.ndarray) -> "DepthReference":
        """Learn in two passes from `counts`, with any gaps masked, and each feature's (p,) mean count."""
        guess, _ = cls(means=means, variances=means + _USUAL_DISPERSION * means**2)._uncapped(counts)
        guess /= guess.mean()
        inverse = np.divide(1.0, guess, out=np.zeros_like(guess), where=guess > 0)
        sums, squares, seen = counts.compute(
            products.t_times(np.ones((len(guess), 1))),
            products.column_squares(inverse),
            products.mask_t_times(guess[:, None]),
        )
        exposure = np.maximum(seen[:, 0], 1e-300)
        means = sums[:, 0] / exposure
        variances = np.maximum(squares / exposure - means**2, means) + _LEAST_DISPERSION * means**2
        return cls(means=means, variances=variances)

    def take(self, index: np.ndarray) -> "DepthReference":
        """The reference of the features at `index`, in that order."""
        return DepthReference(means=self.means[index], variances=self.variances[index])

    def depths(self, counts: Matrix) -> np.ndarray:
        """Return (n,) depths in two passes: about 1 for an average sample, and 1 for a sample with no counts."""
        first, expected = self._uncapped(counts)
        # A gene that was steady in the reference may still be huge in one sample, so cap it and sum again.
        ceilings = self.means + _CEILING_DEVIATIONS * np.sqrt(self.variances) + _CEILING_COUNTS
        capped = counts.adjusted(columns=1 / ceilings).mapped(_at_most, np.maximum(first, 1.0))
        depths = capped.times((self._weights * ceilings)[:, None])[:, 0] / expected
        return np.where(depths > 0, depths, 1.0)

    @property
    def _weights(self) -> np.ndarray:
        return np.divide(self.means, self.variances, out=np.zeros_like(self.means), where=self.means > 0)

    def _uncapped(self, counts: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n,) ratios of the two sums, and the reference's sum over each sample's observed features."""
        weights = self._weights[:, None]
        sums, seen = counts.compute(products.times(weights), products.mask_times(weights * self.means[:, None]))
        expected = np.maximum(seen[:, 0], 1e-300)
        return sums[:, 0] / expected, expected


def _at_most(values: Array, limits: Array) -> Array:
    return namespace(values).minimum(values, limits)
