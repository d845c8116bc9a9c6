"""The covariance to expect of new samples.

With more features than samples, maximum likelihood describes the training samples too well: its unique variances are
too small and too unequal, and its loadings hold noise. It also drops what the directions beyond the factors have to
say. All the work here is in *noise units*, in which each feature's unique variance is about 1.
"""

from dataclasses import dataclass

import numpy as np

from loadstone.dataset.standardization import Scaling
from loadstone.matrix import Matrix
from loadstone.numerics.arrays import nonzero_roots, row_squares
from loadstone.observations.working import Prediction, completed
from loadstone.solvers.factors import Factors

_MOST_SAMPLES, _MOST_CELLS = 500, 2**24  # of a study whose further directions are sought
_MOST_DIRECTIONS = 64  # beyond the factors
_FEWEST_DIRECTIONS = 3  # that the factors must leave, for any to be judged by the others
_TYPICAL_DOF = 5.0  # the weight of the median in each unique variance
_KURTOSIS = 4.0  # of a usual feature: a variance from k cells has the relative variance (kurtosis − 1) / k
_RIDGES = np.geomspace(1e-2, 1e2, 33)  # in units of the mean eigenvalue that the factors leave
_LEAST_ROOM = 0.05  # a sample of which the factors and the design leave less than this cannot be held out


def is_small(shape: tuple[int, int]) -> bool:
    """Tell whether a study of this shape is kept for its predictive model. Larger ones give it their factors alone."""
    return shape[0] <= _MOST_SAMPLES and shape[0] * shape[1] <= _MOST_CELLS


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class _Spectrum:
    """A sample covariance in noise units: each column is an eigenvector times the root of its variance."""

    leading: np.ndarray  # (p, q) with the noise that they hold
    level: float  # the mean variance in the other directions
    further: np.ndarray  # (p, k) those of the others that are worth keeping, shrunk
    noise: float  # what is left beside those


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Training:
    """What the predictive model needs to know of the standardised data that `factors` were fitted to."""

    factors: Factors
    deviations: np.ndarray  # (p,) on the input scale
    counts: np.ndarray  # (p,) observed cells
    n: int
    dof: int
    data: tuple[Matrix, np.ndarray] | None = None  # the values and their weighted design, if they are small

    @classmethod
    def without_data(cls, factors: Factors, scaling: Scaling, n: int) -> "Training":
        """That of `n` complete samples, of which only their model is known."""
        deviations, dof = scaling.of_active(scaling.deviations), n - scaling.coefficients.shape[1]
        return cls(factors=factors, deviations=deviations, counts=np.full(len(deviations), n), n=n, dof=dof)

    def predictive(self) -> Factors:
        """Return the model of a new sample, on the standardised scale."""
        n, (p, q) = self.n, self.factors.loadings.shape
        left, evening = max(self.dof - q, 1), self._evening()
        unbiased, own = self.factors.unique_variances * (n / left), np.maximum(left - (n - self.counts), 0)
        unique = (own * unbiased * evening + _TYPICAL_DOF * np.median(unbiased)) / (own + _TYPICAL_DOF)
        scales = np.sqrt(evening / unique)
        whitened = Factors(self.factors.loadings * scales[:, None] * np.sqrt(n / self.dof), unbiased * scales**2)
        has_rest = min(self.dof, p) - q >= _FEWEST_DIRECTIONS
        spectrum = _of_data(whitened, *self.data, scales) if self.data and has_rest else _of_factors(whitened)
        loadings, noise = _shrunk(spectrum, self.counts * (self.dof / n))
        unique *= n / self.dof  # a new sample also meets the error of the mean, and of the covariates' effects
        return Factors(loadings * np.sqrt(unique)[:, None], noise * unique)

    def _evening(self) -> np.ndarray:
        """Return (p,) multipliers that take from the features' variances as much of their spread as is chance."""
        logs, chance = 2 * np.log(self.deviations), (_KURTOSIS - 1) / self.counts
        pull = np.minimum(chance / max(logs.var(), 1e-12), 1.0)
        return np.asarray(np.exp(pull * (logs.mean() - logs)))


def _of_factors(factors: Factors) -> _Spectrum:
    level = float(factors.unique_variances.mean())
    values, vectors = np.linalg.eigh(factors.loadings.T @ factors.loadings)
    leading = factors.loadings @ vectors * np.sqrt(1 + level / np.maximum(values, 1e-12))
    return _Spectrum(leading=leading, level=level, further=leading[:, :0], noise=level)


def _of_data(factors: Factors, Z: Matrix, design: np.ndarray, scales: np.ndarray) -> _Spectrum:
    """Decompose the samples' Gram matrix, and keep the share of its later directions that predicts samples best."""
    (n, k), (p, q) = design.shape, factors.loadings.shape
    Z = Z.adjusted(columns=scales, dtype="float64").for_one_product()
    hidden, basis = np.diag(p - Z.row_counts()), np.linalg.svd(design).U[:, k:]  # a filled cell lacks its noise

    def decomposed(Y: Matrix) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = np.linalg.eigh(basis.T @ (Y.row_gram() + hidden) @ basis)
        return np.maximum(values[::-1], 1e-9 * values[-1]), basis @ vectors[:, ::-1]

    values, vectors = decomposed(Y := factors.completed(Z).for_one_product())
    ridge, noise = _best_ridge(values[q:], vectors[:, q:], p - q)
    mean = values[q:].mean()
    if hidden.any():
        # The directions will reproduce a training sample, with whatever stands in its gaps. So fill those from the
        # other samples, as this very covariance would.
        precision = vectors / np.append(values[:q], (values[q:] + ridge) * mean / (mean + ridge)) @ vectors.T
        others = np.eye(n) - precision / np.maximum(precision.diagonal(), 1e-3 / values[0])[:, None]
        Y = completed(Z, Prediction(others, Y.to_numpy().T, factors.unique_variances)).for_one_product()
        values, vectors = decomposed(Y)
    kept = min(q + _MOST_DIRECTIONS * (ridge < _RIDGES[-1] * mean), len(values), p - 1)
    axes, share = Y.t_times(vectors[:, :kept]), noise / ridge
    return _Spectrum(
        leading=axes[:, :q] / np.sqrt(n - k),
        level=mean / (p - q),
        further=axes[:, q:] * np.sqrt(share),
        noise=noise + share * values[kept:].sum() / (p - kept),
    )


def _best_ridge(values: np.ndarray, vectors: np.ndarray, p: int) -> tuple[float, float]:
    """Return the κ and the σ² for which σ²(I + YᵀY / κ) best predicts each sample from the others.

    YYᵀ has these eigenvalues and (n, m) eigenvectors. Leaving one sample out needs only the diagonal of (YYᵀ + κ)⁻¹.
    """
    squares, ridges = np.square(vectors), _RIDGES * values.mean()
    squares = squares[squares.sum(axis=1) > min(_LEAST_ROOM, len(values) / len(vectors) / 2)]
    precisions = squares / squares.sum(axis=1, keepdims=True) @ (1 / (values[:, None] + ridges))
    noise = np.maximum((1 / precisions - ridges).mean(axis=0) / p, 1e-6)
    loss = p * np.log(noise) + np.log1p(values[:, None] / ridges).sum(axis=0) + np.log(ridges * precisions).mean(axis=0)
    return float(ridges[loss.argmin()]), float(noise[loss.argmin()])


def _shrunk(spectrum: _Spectrum, dofs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return all the loadings and the (p,) unique variances, less the error that so many `dofs` leave in the factors.

    A true eigenvalue 1 + ℓ shows as (1 + ℓ)(1 + γ / ℓ), where γ = p / dof, and its direction is off by a known angle
    (Paul 2007). What does not lie along the estimate is noise to a new sample.
    """
    leading, (p, q), errors = spectrum.leading, spectrum.leading.shape, spectrum.level / dofs
    gamma, shown = np.sum(1 / dofs), row_squares(leading.T) / spectrum.level
    excess = np.maximum(shown - 1 - gamma, 2 * np.sqrt(gamma))
    true = (excess + np.sqrt(np.maximum(excess**2 - 4 * gamma, 0))) / 2
    along = true * np.maximum(1 - gamma / true**2, 0) / (1 + gamma / true)
    sizes = np.sqrt(np.append(spectrum.level * along, row_squares(spectrum.further.T)))
    # Most features have little to do with any factor. Move the weight to those whose loadings stand clear of error.
    trust = row_squares(leading) / (row_squares(leading) + q * errors) if q else np.ones(p)
    loadings = np.hstack([leading, spectrum.further]) * trust[:, None]
    loadings *= sizes / nonzero_roots(row_squares(loadings.T))
    return loadings, spectrum.noise + (true - along).sum() * errors / gamma
