"""A model of standardised data, and how each sample stands under it."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

from loadstone.matrix import Matrix, products
from loadstone.matrix.products import ROWS
from loadstone.matrix.tiles import has_limits
from loadstone.model.posterior import Posterior, factor_posterior
from loadstone.numerics.arrays import row_spans, row_squares, symmetric_root
from loadstone.observations.working import Prediction, completed, working_matrix

FLOOR = 0.005  # the least unique variance, as a share of the feature's variance

_NEWTON_STEPS, _SETTLED = 20, 3e-3  # the change of a score at which a sample is left as it is
_POSTERIOR_CELLS = 2**23  # of the samples' scores or (q, q) matrices, at a time


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class SampleFit:
    """Each sample's posterior and fit, from its observed cells."""

    means: np.ndarray  # (n, q) of the factors
    distances: np.ndarray  # (n,) squared Mahalanobis distances, as those means leave them
    log_densities: np.ndarray  # (n,)
    counts: np.ndarray  # (n,) observed cells
    dof: np.ndarray  # (n,) those, less what estimating the factors takes

    @property
    def misfit(self) -> np.ndarray:
        """(n,) mean squared residual, in units of the unique variances: about 1 for a sample that fits."""
        residual = np.maximum(self.distances - row_squares(self.means), 0.0)
        return np.asarray(residual / np.maximum(self.dof, 1))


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

    def posterior(self, Z: Matrix) -> Posterior:
        """Return the factors' posterior given the rows of Z, which may be a working matrix."""
        whitened = self.loadings / np.sqrt(self.unique_variances)[:, None]
        request = products.times(self.loadings / self.unique_variances[:, None])
        return factor_posterior(*Z.compute_with_grams(whitened, request))

    def assess(self, Z: Matrix) -> SampleFit:
        """Assess the rows of Z. That is one pass, and a few more if Z has limits of detection."""
        q = self.loadings.shape[1]
        first, *others = map(self._assess, _row_parts(Z, q * q * Z.has_gaps))
        joined = {f.name: [getattr(part, f.name) for part in (first, *others)] for f in fields(SampleFit)}
        return SampleFit(**{name: np.concatenate(each) for name, each in joined.items()}) if others else first

    def misfits(self, Z: Matrix) -> np.ndarray:
        """Return `SampleFit.misfit`, without ever holding all the samples' scores."""
        return np.concatenate([self.assess(part).misfit for part in _row_parts(Z, self.loadings.shape[1])])

    def _assess(self, Z: Matrix) -> SampleFit:
        loadings, unique = self.loadings, self.unique_variances
        per_feature = np.column_stack([np.ones_like(unique), np.log(2 * np.pi * unique)])
        requests = products.times(loadings / unique[:, None]), products.row_squares(1 / unique)
        projections, squares, sums, information = Z.compute_with_grams(
            loadings / np.sqrt(unique)[:, None], *requests, products.mask_times(per_feature)
        )
        posterior = factor_posterior(projections, information)
        means, distances = posterior.means, squares - np.einsum("ik,ik->i", projections, posterior.means)
        log_densities, counts = -0.5 * (sums[:, 1] + posterior.log_det + distances), np.rint(sums[:, 0])
        if has_limits(Z) and Z.has_gaps:
            means = self._heeding_gaps(Z, means)
            moved = means - posterior.means
            distances = distances + np.einsum("ik,ikl,il->i", moved, information, moved) + row_squares(moved)
        dof = counts - means.shape[1] + np.trace(posterior.covariances, axis1=-2, axis2=-1)
        return SampleFit(means=means, distances=distances, log_densities=log_densities, counts=counts, dof=dof)

    def _heeding_gaps(self, Z: Matrix, means: np.ndarray) -> np.ndarray:
        """Move the (n, q) `means` by Newton's steps to where the gaps, too, are likeliest. Each stops by itself."""
        means, moving, Z = means.copy(), np.arange(len(means)), Z.for_one_product()
        for _ in range(_NEWTON_STEPS):
            new = self.posterior(working_matrix(Z.take(moving, ROWS), self.prediction(means[moving]))).means
            changes = np.abs(new - means[moving]).max(axis=1, initial=0.0)
            means[moving] = new
            if not (moving := moving[changes > _SETTLED]).size:
                break
        return means

    def prediction(self, means: np.ndarray) -> Prediction:
        """What the factors' (n, q) `means` imply for each cell."""
        return Prediction(means, self.loadings, self.unique_variances)

    def completed(self, Z: Matrix, means: np.ndarray | None = None) -> Matrix:
        """Return Z with each gap at its conditional mean. Pass the factors' (n, q) `means` if they are known."""
        if not Z.has_gaps:
            return Z
        return completed(Z, self.prediction(self.assess(Z).means if means is None else means))


def _row_parts(Z: Matrix, cells_per_row: int) -> Iterator[Matrix]:
    """Cut Z so that results of this size for each row stay small."""
    rows = np.arange(Z.shape[0])
    spans = row_spans(len(rows), cells_per_row, _POSTERIOR_CELLS) if cells_per_row else [slice(None)]
    return (Z.take(rows[span], ROWS) for span in spans)
