"""A model of standardised data, and how each sample stands under it."""

from dataclasses import dataclass

import numpy as np

from loadstone.matrix import Matrix, products
from loadstone.model.posterior import factor_posterior, pair_index, pair_products
from loadstone.numerics.arrays import row_squares, symmetric_root

FLOOR = 0.005  # the least unique variance, as a share of the feature's variance


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class SampleFit:
    """Each sample's posterior and fit, from its observed cells."""

    means: np.ndarray  # (n, q) of the factors
    distances: np.ndarray  # (n,) squared Mahalanobis distances
    log_densities: np.ndarray  # (n,)
    counts: np.ndarray  # (n,) observed cells

    @property
    def misfit(self) -> np.ndarray:
        """(n,) mean squared residual, in units of the unique variances: about 1 for a sample that fits."""
        residual = np.maximum(self.distances - row_squares(self.means), 0.0)
        return np.asarray(residual / np.maximum(self.counts - self.means.shape[1], 1))


@dataclass(frozen=True, slots=True, eq=False)
class Factors:
    """Σ = ΛΛᵀ + Ψ, with uncorrelated factors and a positive Ψ."""

    loadings: np.ndarray  # (p, q)
    unique_variances: np.ndarray  # (p,)

    @classmethod
    def of(cls, loadings: np.ndarray, unique_variances: np.ndarray, factor_covariance: np.ndarray) -> "Factors":
        """The model with the same Σ as one whose factors may be correlated."""
        if not np.array_equal(factor_covariance, np.eye(len(factor_covariance))):
            loadings = loadings @ symmetric_root(factor_covariance)
        return cls(loadings, unique_variances)

    def take(self, index: np.ndarray) -> "Factors":
        """The model of the features at `index`."""
        return Factors(self.loadings[index], self.unique_variances[index])

    def score_map(self) -> np.ndarray:
        """Return the (p, q) matrix that takes a complete profile to the factors' posterior means."""
        weighted = self.loadings / self.unique_variances[:, None]
        return factor_posterior(weighted, self.loadings.T @ weighted).means

    def assess(self, Z: Matrix) -> SampleFit:
        """Assess the rows of Z in one pass."""
        loadings, unique = self.loadings, self.unique_variances
        weighted = loadings / unique[:, None]
        per_feature = np.column_stack([np.ones_like(unique), np.log(2 * np.pi * unique)])
        requests = [products.times(weighted), products.row_squares(1 / unique)]
        if Z.has_gaps:
            pairs = pair_products(loadings / np.sqrt(unique)[:, None])
            requests += [products.mask_times(per_feature), products.mask_times(pairs)]
        projections, squares, *by_mask = (result.astype(np.float64, copy=False) for result in Z.compute(*requests))
        if Z.has_gaps:
            sums, information = by_mask[0], by_mask[1][:, pair_index(loadings.shape[1])]
        else:
            sums, information = np.tile(per_feature.sum(axis=0), (Z.shape[0], 1)), loadings.T @ weighted
        posterior = factor_posterior(projections, information)
        distances = squares - np.einsum("ik,ik->i", projections, posterior.means)
        return SampleFit(
            means=posterior.means,
            distances=distances,
            log_densities=-0.5 * (sums[:, 1] + posterior.log_det + distances),
            counts=sums[:, 0],
        )

    def completed(self, Z: Matrix, means: np.ndarray | None = None) -> Matrix:
        """Return Z with each gap at its conditional mean. Pass the factors' (n, q) `means` if they are known."""
        return Z.filled(self.assess(Z).means if means is None else means, self.loadings) if Z.has_gaps else Z
