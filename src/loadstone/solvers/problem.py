"""A study made ready for a penalised fit: complete, and with a scale for each feature's loss."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from loadstone.dataset.standardization import Scaling, Standardized
from loadstone.matrix import Matrix, products
from loadstone.numerics.arrays import row_squares
from loadstone.observations.working import cells_worth
from loadstone.solvers.common_factors import fit_common_factors
from loadstone.solvers.compression import compress
from loadstone.solvers.factors import Factors
from loadstone.solvers.score_step import gram_of


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Problem:
    """Complete data to fit. Z with each column times its scale is on the *working scale*."""

    scaled: Standardized  # with its gaps, if it has any, and less the effects that were fitted with those
    Z: Matrix  # (rows, p): the samples, or fewer rows with the same column products
    scales: np.ndarray  # (p,) of about 1, so that float32 can hold their products
    unit: float  # what 1 on the working scale is on the scale of the penalty
    deviations: np.ndarray | None  # (p,) the features' deviations on the working scale; None if the noise's are 1
    variances: np.ndarray  # (p,) the mean squares of Z's columns
    shares: np.ndarray  # (p,) the share of each column that is observed
    precisions: np.ndarray  # (p,) of each column's coefficients, as a share of what it would be without gaps
    inflation: float = 1.0  # how many times as far gaps make the coefficients of noise scatter
    filler: Factors | None = None  # what filled the gaps

    @property
    def n(self) -> int:
        return self.scaled.Z.shape[0]

    def cross(self, scores: np.ndarray) -> np.ndarray:
        """(q, p) FᵀZ/n, in the type of the products."""
        return np.ascontiguousarray(self.Z.t_times(scores / self.n).T)

    def regression(self, scores: np.ndarray, cross: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Regress Z on `scores`, whose (q, p) `cross` products with it are known, once those have variance 1.

        Return the unshrunk (p, q) loadings, the (p,) variances that they leave, and the scores' (q, q) covariance.
        """
        gram = gram_of(scores, self.n)
        deviations = np.sqrt(gram.diagonal())
        gram, cross = gram / np.outer(deviations, deviations), cross.T / deviations
        loadings = cross @ np.linalg.inv(gram)
        common = row_squares(loadings @ np.linalg.cholesky(gram))
        return loadings, (self.variances - common) / self.shares, gram  # filled cells have no residuals


def prepare(
    scaled: Standardized, q: int, scales_of: Callable[[Scaling], np.ndarray] | None, *, tol: float, seed: int
) -> Problem:
    """Return the problem whose loss has the (p,) scales that suit its scaling, or else the noise's inverse deviations.

    The noise and the values for gaps come from `q` factors, fitted by maximum likelihood to `tol` nats.
    """
    (n, p), is_complete, counts = scaled.Z.shape, scaled.is_complete, scaled.counts
    root = compress(scaled.Z) if is_complete else None
    scaled = scaled.cached() if root is None else scaled
    if scales_of is None or not is_complete:
        model = fit_common_factors(scaled, q, tol=tol, seed=seed, root=root)
        scaled = scaled.shifted(model.shift)
    if scales_of is None:
        scales, unit = 1 / np.sqrt(model.factors.unique_variances), 1.0
    else:
        scales = scales_of(scaled.scaling)
        unit = float(scales.max() * np.sqrt(np.mean((scales / scales.max()) ** 2)))
    problem = Problem(
        scaled=scaled,
        Z=scaled.Z if root is None else root.R,
        scales=scales / unit,
        unit=unit,
        deviations=None if scales_of is None else scales / unit,
        variances=np.ones(p),
        shares=np.ones(p),
        precisions=np.ones(p),
    )
    if is_complete:
        return problem
    # A feature with more gaps than the others has noisier coefficients. Its loss counts for less, in such a way
    # that one threshold suits all features.
    left = scaled.dof - q
    precision = np.maximum(left - (n - cells_worth(scaled.Z)), 1) / left
    Z = model.factors.completed(scaled.Z, model.scores).cached()
    return replace(
        problem,
        Z=Z,
        scales=problem.scales * np.sqrt(precision / precision.mean()),
        variances=Z.compute(products.column_squares())[0].astype(np.float64) / n,
        shares=counts / n,
        precisions=precision,
        inflation=float(precision.mean() ** -0.5),
        filler=model.factors,
    )
