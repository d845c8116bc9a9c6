"""How each sample stands under a given model, on the standardised scale."""

from dataclasses import dataclass

import numpy as np

from loadstone.matrix import Matrix, products
from loadstone.model.posterior import factor_posterior, pair_index, pair_products
from loadstone.numerics.arrays import row_squares


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class SampleFit:
    """Each sample's posterior and fit, from its observed cells."""

    factors: np.ndarray  # (n, q) posterior means
    distances: np.ndarray  # (n,) squared Mahalanobis distances
    log_densities: np.ndarray  # (n,)
    counts: np.ndarray  # (n,) observed cells

    @property
    def misfit(self) -> np.ndarray:
        """(n,) mean squared residual, in units of the unique variances: about 1 for a sample that fits."""
        residual = np.maximum(self.distances - row_squares(self.factors), 0.0)
        return np.asarray(residual / np.maximum(self.counts - self.factors.shape[1], 1))


def sample_fit(Z: Matrix, loadings: np.ndarray, unique_variances: np.ndarray) -> SampleFit:
    """Assess the rows of Z under Σ = ΛΛᵀ + Ψ in one pass. Ψ is positive, and the factors are uncorrelated."""
    q = loadings.shape[1]
    weighted = loadings / unique_variances[:, None]
    per_feature = np.column_stack([np.ones_like(unique_variances), np.log(2 * np.pi * unique_variances)])
    requests = [products.times(weighted), products.row_squares(1 / unique_variances)]
    if Z.has_gaps:
        pairs = pair_products(loadings / np.sqrt(unique_variances)[:, None])
        requests += [products.mask_times(per_feature), products.mask_times(pairs)]
    projections, squares, *by_mask = (result.astype(np.float64, copy=False) for result in Z.compute(*requests))
    if Z.has_gaps:
        sums, information = by_mask[0], by_mask[1][:, pair_index(q)]
    else:
        sums, information = np.tile(per_feature.sum(axis=0), (Z.shape[0], 1)), loadings.T @ weighted
    posterior = factor_posterior(projections, information)
    distances = squares - np.einsum("ik,ik->i", projections, posterior.means)
    return SampleFit(
        factors=posterior.means,
        distances=distances,
        log_densities=-0.5 * (sums[:, 1] + posterior.log_det + distances),
        counts=sums[:, 0],
    )
