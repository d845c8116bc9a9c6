"""A study made ready for a penalised fit: complete, and with a scale for each feature's loss."""

from dataclasses import dataclass, replace

import numpy as np

from loadstone.dataset.standardization import Standardized
from loadstone.matrix import Matrix, products
from loadstone.numerics.arrays import row_squares
from loadstone.solvers.common_factors import fit_common_factors
from loadstone.solvers.compression import compress
from loadstone.solvers.likelihood import FLOOR
from loadstone.solvers.score_step import gram_of
from loadstone.solvers.scoring import sample_fit


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Filler:
    """A model of standardised data with uncorrelated factors, whose conditional means fill gaps."""

    loadings: np.ndarray  # (p, q)
    unique_variances: np.ndarray  # (p,)

    def completed(self, Z: Matrix) -> Matrix:
        """Return Z with each gap replaced by its mean, given the sample's observed cells."""
        return Z.filled(sample_fit(Z, self.loadings, self.unique_variances).factors, self.loadings)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Refit:
    """The unshrunk regression of standardised data on scores of unit variance."""

    loadings: np.ndarray  # (p, q)
    unique_variances: np.ndarray  # (p,)
    factor_covariance: np.ndarray  # (q, q)
    variances: np.ndarray  # (p,) common plus unique, before the floor; 1 unless there are gaps

    @property
    def filler(self) -> Filler:
        loadings = self.loadings @ np.linalg.cholesky(self.factor_covariance)
        return Filler(loadings=loadings, unique_variances=self.unique_variances)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Problem:
    """Complete data to fit. Z with each column times its scale is on the *working scale*."""

    study: Standardized  # with its gaps, if it has any
    Z: Matrix  # (rows, p): the samples, or fewer rows with the same column products
    scales: np.ndarray  # (p,) of about 1, so that float32 can hold their products
    unit: float  # what 1 on the working scale is on the scale of the penalty
    spreads: np.ndarray | None  # (p,) the features' deviations on the working scale; None if the noise's are 1
    variances: np.ndarray  # (p,) the mean squares of Z's columns
    shares: np.ndarray  # (p,) the share of each column that is observed
    inflation: float = 1.0  # how many times as far gaps make the coefficients of noise scatter
    filler: Filler | None = None  # what filled the gaps
    shift: np.ndarray | None = None  # what `study` has been shifted by; see `LikelihoodFit.shift`

    @property
    def n(self) -> int:
        return self.study.Z.shape[0]

    def cross(self, scores: np.ndarray) -> np.ndarray:
        """(q, p) FᵀZ/n, in the type of the products."""
        return np.ascontiguousarray(self.Z.t_times(scores / self.n).T)

    def refit(self, scores: np.ndarray, cross: np.ndarray) -> Refit:
        """Regress Z on `scores`, whose (q, p) `cross` products with it are known."""
        gram = gram_of(scores, self.n)
        spread = np.sqrt(gram.diagonal())
        gram, cross = gram / np.outer(spread, spread), cross.T / spread
        loadings = cross @ np.linalg.inv(gram)
        common = row_squares(loadings @ np.linalg.cholesky(gram))
        unique = (self.variances - common) / self.shares  # filled cells have no residuals
        return Refit(
            loadings=loadings,
            unique_variances=np.maximum(unique, FLOOR),
            factor_covariance=gram,
            variances=common + unique,
        )


def prepare(study: Standardized, q: int, scales: np.ndarray | None, *, tol: float, seed: int) -> Problem:
    """Return the problem whose loss has these (p,) `scales`, or else the inverse deviations of the noise.

    The noise and the values for gaps come from `q` factors, fitted by maximum likelihood to `tol` nats.
    """
    (n, p), has_gaps, in_noise_units = study.Z.shape, study.Z.has_gaps, scales is None
    root = None if has_gaps else compress(study.Z)
    study = study.cached() if root is None else study
    if has_gaps or in_noise_units:
        model = fit_common_factors(study, q, tol=tol, seed=seed, root=root)
    if scales is None:
        scales, unit = 1 / np.sqrt(model.unique_variances), 1.0
    else:
        unit = float(scales.max() * np.sqrt(np.mean((scales / scales.max()) ** 2)))
    problem = Problem(
        study=study,
        Z=study.Z if root is None else root.R,
        scales=scales / unit,
        unit=unit,
        spreads=None if in_noise_units else scales / unit,
        variances=np.ones(p),
        shares=np.ones(p),
    )
    if not has_gaps:
        return problem
    counts = study.counts
    # A feature with more gaps than the others has noisier coefficients. Its loss counts for less, in such a way
    # that one threshold suits all features.
    left = study.dof - q
    precision = np.maximum(left - (n - counts), 1) / left
    study, filler = study.shifted(model.shift), Filler(loadings=model.loadings, unique_variances=model.unique_variances)
    Z = filler.completed(study.Z).cached()
    return replace(
        problem,
        study=study,
        Z=Z,
        scales=problem.scales * np.sqrt(precision / precision.mean()),
        variances=Z.compute(products.column_squares())[0].astype(np.float64) / n,
        shares=counts / n,
        inflation=float(precision.mean() ** -0.5),
        filler=filler,
        shift=model.shift,
    )
