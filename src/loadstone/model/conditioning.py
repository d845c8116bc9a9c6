"""Gaussian conditioning under Σ = AAᵀ + Ψ in time linear in p, however small ψ is.

Woodbury's identity divides by ψ, so it fails on a *stiff* feature, one with next to no unique variance.
Those are conditioned on one at a time instead, stiffest first, as *anchors*. Each removes almost all the
uncertainty along one direction of the factors, so after about q of them no stiff feature is left.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from loadstone.errors import InputError, examples
from loadstone.model.posterior import Posterior, factor_posterior, pair_index, pair_products
from loadstone.numerics.arrays import row_spans, row_squares

# Common over unique variance. Up to here Woodbury's form loses at most four digits.
_STIFF_RATIO = 1e4
# A variance that has shrunk to this share of its first value is the square of a rounding error.
ROUNDED_AWAY = 1e-26
# In standard deviations: how far an exactly determined value may be off, having been stored as float32.
_AGREEMENT = 1e-5


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class _Anchor:
    feature: int
    variance: float  # given the earlier anchors
    feature_gain: np.ndarray  # (p,) regression of the features that remain on this one
    factor_gain: np.ndarray  # (q,) regression of the factors on it


def _first_axis_along(direction: np.ndarray) -> np.ndarray:
    return np.linalg.qr(direction[:, None], mode="complete").Q


class Conditioner:
    """Inference from the `used` features of x = Au + e, about the factors f = Cu, where u is N(0, I).

    Parameters
    ----------
    loadings : (p, q) A.
    root : (q, q) C.
    unique_variances : (p,) the diagonal of Ψ.
    used : (p,) False for features to ignore. Constant features are ignored in any case.
    """

    def __init__(self, loadings: np.ndarray, root: np.ndarray, unique_variances: np.ndarray, used: np.ndarray) -> None:
        psi = unique_variances
        first = common = row_squares(loadings)
        self._spread = np.sqrt(common + psi)
        remaining = used & (self._spread > 0)
        self._anchors: list[_Anchor] = []
        while (stiff := np.flatnonzero(remaining & (common > _STIFF_RATIO * psi))).size:
            # Exact features first, and among them the one that the anchors so far say least about.
            j = stiff[np.lexsort((-common[stiff] / first[stiff], psi[stiff] / common[stiff]))[0]]
            remaining[j] = False
            variance = common[j] + psi[j]
            gain = loadings[j] / variance
            self._anchors.append(
                _Anchor(
                    feature=j,
                    variance=variance,
                    feature_gain=np.where(remaining, loadings @ gain, 0),
                    factor_gain=root @ gain,
                )
            )
            # Shrinking one axis by a product, not a difference, keeps the small variance that is left.
            axes = _first_axis_along(loadings[j])
            axes[:, 0] *= np.sqrt(psi[j] / variance)
            loadings, root = loadings @ axes, root @ axes
            common = row_squares(loadings)
            common[(psi == 0) & (common < ROUNDED_AWAY * first)] = 0
        self._determined = np.flatnonzero(remaining & (psi == 0))
        self._noisy = remaining & (psi > 0)
        psi = np.where(self._noisy, psi, 1.0)
        self._weights = self._noisy / np.sqrt(psi)
        self._log_variances = self._noisy * np.log(2 * np.pi * psi)
        self._whitened = loadings * self._weights[:, None]
        self._information = self._whitened.T @ self._whitened
        self._root = root

    def factors(self, deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the factors' (n, q) posterior means, and (q, q) or (n, q, q) covariances.

        The (n, p) `deviations` from the mean are overwritten, here and in the other methods.
        """
        surprises = self._remove_anchors(deviations)
        misfit = np.abs(deviations[:, self._determined]) > _AGREEMENT * self._spread[self._determined]
        if misfit.any():
            raise self._singular(self._determined[misfit.any(axis=0)], "and X contradicts it")
        posterior, _ = self._whiten_and_infer(deviations)
        means = posterior.means @ self._root.T
        for anchor, surprise in zip(self._anchors, surprises, strict=True):
            means += np.outer(surprise, anchor.factor_gain)
        return means, self._root @ posterior.covariances @ self._root.T

    def log_density(self, deviations: np.ndarray) -> np.ndarray:
        """Return the (n,) log densities of the observed cells."""
        if self._determined.size:
            raise self._singular(self._determined, "so there is no density")
        surprises = self._remove_anchors(deviations)
        posterior, observed = self._whiten_and_infer(deviations)
        deviations -= posterior.means @ self._whitened.T
        if observed is None:
            constant = self._log_variances.sum()
        else:
            deviations *= observed
            constant = observed @ self._log_variances
        # Two sums of squares, since the usual difference of two cancels.
        total = constant + posterior.log_det + row_squares(deviations) + row_squares(posterior.means)
        for anchor, surprise in zip(self._anchors, surprises, strict=True):
            total += np.log(2 * np.pi * anchor.variance) + surprise**2 / anchor.variance
        return -0.5 * total

    def solve(self, rows: np.ndarray) -> np.ndarray:
        """Return ``rows @ Σ⁻¹`` for (k, p) `rows` without gaps."""
        if self._determined.size:
            raise self._singular(self._determined, "so there is no inverse")
        surprises = self._remove_anchors(rows)
        posterior, _ = self._whiten_and_infer(rows)
        rows -= posterior.means @ self._whitened.T
        rows *= self._weights
        for anchor, surprise in zip(self._anchors[::-1], surprises[::-1], strict=True):
            rows[:, anchor.feature] = surprise / anchor.variance - rows @ anchor.feature_gain
        return rows

    def _remove_anchors(self, deviations: np.ndarray) -> list[np.ndarray]:
        """Subtract what each anchor predicts, and return the (n,) part of each that was not predicted."""
        surprises = []
        for anchor in self._anchors:
            surprises.append(deviations[:, anchor.feature].copy())
            deviations -= np.outer(surprises[-1], anchor.feature_gain)
        return surprises

    def _whiten_and_infer(self, deviations: np.ndarray) -> tuple[Posterior, np.ndarray | None]:
        """Scale to noise units in place. Return u's posterior and, if there are gaps, the observed cells."""
        deviations *= self._weights
        gaps = np.isnan(deviations)
        if not gaps.any():
            return factor_posterior(deviations @ self._whitened, self._information), None
        deviations[gaps] = 0
        observed = (~gaps).astype(np.float64)
        p, q = self._whitened.shape
        packed = sum(observed[:, block] @ pair_products(self._whitened[block]) for block in row_spans(p, q * q // 2))
        information = np.take(packed, pair_index(q), axis=1)
        return factor_posterior(deviations @ self._whitened, information), observed

    @staticmethod
    def _singular(features: np.ndarray, consequence: str) -> InputError:
        return InputError(
            f"The model's covariance is singular, {consequence}: other features fix the value of feature "
            f"{examples(features)} exactly. Give these a positive unique variance, or leave them out."
        )


def conditioned_blocks(
    X: np.ndarray, mean: np.ndarray, loadings: np.ndarray, root: np.ndarray, unique_variances: np.ndarray
) -> Iterator[tuple[np.ndarray, Conditioner, np.ndarray]]:
    """Yield row numbers of the (n, p) `X`, their conditioner, and a copy of their deviations from `mean`.

    An anchor must be observed, so samples are grouped by which stiff features they lack.
    """
    p, q = loadings.shape
    stiff = np.flatnonzero(row_squares(loadings) > _STIFF_RATIO * unique_variances)
    lacking = np.isnan(X[:, stiff])
    if lacking.any():
        patterns, group = np.unique(lacking, axis=0, return_inverse=True)
    else:
        patterns, group = lacking[:1], np.zeros(len(X), dtype=np.intp)
    for number, pattern in enumerate(patterns):
        used = np.ones(p, dtype=bool)
        used[stiff[pattern]] = False
        conditioner = Conditioner(loadings, root, unique_variances, used)
        members = np.flatnonzero(group == number)
        for block in row_spans(members.size, p + q * q):
            rows = members[block]
            deviations = X[rows].astype(np.float64, copy=False)
            deviations -= mean
            if (infinite := np.isinf(deviations)).any():
                i, j = np.argwhere(infinite)[0]
                raise InputError(f"X is infinite at sample {rows[i]}, feature {j}. Mark a missing value with NaN.")
            yield rows, conditioner, deviations
