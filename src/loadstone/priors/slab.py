"""A spike-and-slab prior for each factor, learned from coefficients that are in units of their standard error.

The slab is a mixture of fixed normal components whose weights are learned. Every coefficient has the same
standard error, so all that depends on the prior is worked out on one grid of values and then interpolated.
"""

import math
from dataclasses import dataclass

import numpy as np

_POINTS = 400
_EVEN_RANGE = 8.0  # the grid is nearly even within this many standard errors of zero, and spreads out beyond
_NARROWEST = 2.0  # a narrower slab could not be told from the spike
_NEAREST_BUMP, _BUMP_RATIO, _BUMP_WIDTH = 2.5, 2.0, 0.45
_EM_STEPS = 10
# Imagined coefficients: some zeros, so that pure noise gets the spike alone, and enough of each other
# component that its weight can come back.
_SPIKE_COUNT, _SLAB_COUNT = 5.0, 0.05


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Tables:
    """(q, points) functions of an observed coefficient z, under each factor's prior."""

    shrinkage: np.ndarray  # z less the posterior mean
    variance: np.ndarray
    inclusion: np.ndarray  # the posterior probability of the slab
    cost: np.ndarray  # the posterior's divergence from the prior plus half its variance, up to a constant


class Slabs:
    """The components and the grid, for coefficients of up to `largest` standard errors."""

    points = _POINTS

    def __init__(self, largest: float) -> None:
        self._reach = largest / (largest + _EVEN_RANGE)
        even = np.linspace(-self._reach, self._reach, _POINTS)
        self._grid = z = _EVEN_RANGE * even / (1 - np.abs(even))
        widths = _NARROWEST * 2.0 ** np.arange(np.log2(largest / _NARROWEST))
        bumps = _NEAREST_BUMP * _BUMP_RATIO ** np.arange(np.log(largest / _NEAREST_BUMP) / np.log(_BUMP_RATIO))
        centres = np.concatenate([[0], 0 * widths, bumps, -bumps])[:, None]
        variances = np.concatenate([[0], widths, _BUMP_WIDTH * bumps, _BUMP_WIDTH * bumps])[:, None] ** 2
        logs = -((z - centres) ** 2 / (1 + variances) + np.log1p(variances)) / 2
        self._peaks = logs.max(axis=0)
        self._likelihoods = np.exp(np.maximum(logs - self._peaks, -100))
        self._spike = logs[0] - self._peaks  # which has no floor, or each coefficient's evidence would end there
        shrinkage = (z - centres) / (1 + variances)
        self._first = self._likelihoods * shrinkage
        self._second = self._likelihoods * (shrinkage**2 + variances / (1 + variances))
        self._imagined = np.where(variances[:, 0] > 0, _SLAB_COUNT, _SPIKE_COUNT)

    def locate(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the grid point below each of `z`, and how far it is from there to the next, from 0 to 1.

        `z` is one factor's (p,) or several factors' (q, p). The points of each factor then follow those of the last.
        """
        position = z / (np.abs(z) + _EVEN_RANGE)
        position += self._reach
        position *= (_POINTS - 1) / (2 * self._reach)
        position.clip(0, _POINTS - 1.001, out=position)  # filled gaps can reach beyond the grid
        below = np.floor(position)
        position -= below
        below = below.astype(np.intp)
        if z.ndim > 1:
            below += _POINTS * np.arange(len(z))[:, None]
        return below, position

    def histogram(self, below: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        """Return each factor's (points,) counts of located coefficients. A product with a table sums their readings."""
        shape = (*below.shape[:-1], _POINTS)
        upper = np.bincount(below.ravel(), fraction.ravel(), math.prod(shape))
        counts = np.bincount(below.ravel(), minlength=len(upper)) - upper
        counts[1:] += upper[:-1]
        return counts.reshape(shape)

    def learned(self, histograms: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Return (q, components) weights that fit the (q, points) `histograms` better, by some steps of EM."""
        if weights is None:
            weights = np.tile(self._imagined / self._imagined.sum(), (len(histograms), 1))
        for _ in range(_EM_STEPS):
            counts = weights * ((histograms / (weights @ self._likelihoods)) @ self._likelihoods.T) + self._imagined
            weights = counts / counts.sum(axis=1, keepdims=True)
        return weights

    def evidence(self, histograms: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the (q,) nats by which these weights make the coefficients likelier than the spike alone does."""
        return np.asarray(np.vecdot(histograms, np.log(weights @ self._likelihoods) - self._spike))

    def surprise(self, weights: np.ndarray) -> float:
        """Return minus the log-likelihood of the imagined coefficients."""
        return -float((np.log(weights) @ self._imagined).sum())

    def tables(self, weights: np.ndarray) -> Tables:
        """Return the posterior's summaries under these (q, components) weights."""
        density = weights @ self._likelihoods
        shrinkage = weights @ self._first / density
        return Tables(
            shrinkage=shrinkage,
            variance=weights @ self._second / density - shrinkage**2,
            inclusion=1 - weights[:, :1] * self._likelihoods[0] / density,
            cost=-np.log(density) - self._peaks - shrinkage**2 / 2,
        )


def interpolate(table: np.ndarray, below: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    """Read each factor's (points,) table at its located coefficients."""
    table = table.astype(fraction.dtype).ravel()
    return table.take(below) + fraction * (table[1:] - table[:-1]).take(below)
