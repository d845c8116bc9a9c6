"""The default rule for the number of factors, whether or not the data have gaps."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from loadstone.dataset.standardization import Standardized
from loadstone.matrix import Matrix, products
from loadstone.selection.n_factors import MOST_FACTORS, FactorCount, above_noise, balanced, eigenvalues
from loadstone.solvers.common_factors import fit_common_factors, rough_tol

_MASK_ROUNDS = 60  # blocks of gaps converge slowly


def default_count(scaled: Standardized, most: int = MOST_FACTORS, seed: int = 0) -> FactorCount:
    """Count the factors of a study whose samples have been scaled to equal variance."""
    if not scaled.Z.has_gaps:
        return balanced(scaled, most, seed)
    scaled = scaled.cached()
    # Zeros leave a tail of their own below the noise edge, so the edge is not lowered.
    count = above_noise(without_gaps(scaled.Z), scaled.Z.shape[0], scaled.dof, most, seed)
    return _confirmed(count, scaled, seed)


def without_gaps(Z: Matrix) -> Matrix:
    """Return Z with zeros for gaps, scaled so that the zeros make no sample or feature quieter than the rest."""
    return _gap_scaling(Z)(Z) if Z.has_gaps else Z


def _gap_scaling(Z: Matrix) -> Callable[[Matrix], Matrix]:
    """Sinkhorn's scaling of the mask. Noise whose variances have equal row and column sums has the usual edge."""
    Z, (n, p) = Z.cached(), Z.shape
    columns = np.ones((p, 1))
    for _ in range(_MASK_ROUNDS if Z.in_memory else 3):
        rows = p / np.maximum(Z.compute(products.mask_times(columns))[0], 1.0, dtype=np.float64)
        before, columns = columns, n / Z.compute(products.mask_t_times(rows))[0].astype(np.float64)
        if np.abs(columns / before - 1).max() < 0.003:
            break
    return lambda masked: masked.unmasked().adjusted(rows=np.sqrt(rows[:, 0]), columns=np.sqrt(columns[:, 0]))


def _confirmed(count: FactorCount, scaled: Standardized, seed: int) -> FactorCount:
    """Lower a count from zero-filled data while a fit to the observed cells leaves only noise with fewer factors.

    Where gaps come in blocks, zeros split one factor into a part for each block.
    """
    q, n, evened = count.n_factors, scaled.Z.shape[0], _gap_scaling(scaled.Z)
    while q > 1 and count.noise_line is not None:
        fit = fit_common_factors(scaled, q - 1, tol=rough_tol(scaled), seed=seed)
        Z = scaled.shifted(fit.shift).Z
        residuals = Z.adjusted(left=fit.factors.assess(Z).means, right=fit.factors.loadings)
        if eigenvalues(evened(residuals), n, 1, seed)[0] > count.noise_line[q - 1]:
            break
        q -= 1
    note = f"The pattern of gaps accounts for {count.n_factors - q} of the eigenvalues above the noise line."
    return count if q == count.n_factors else replace(count, n_factors=q, at_limit=False, note=note)
