"""The common-factor model with given parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loadstone import notes
from loadstone.errors import InputError, counted, examples, require_choice, require_count
from loadstone.memory import require_memory
from loadstone.model.conditioning import ROUNDED_AWAY, Conditioner, conditioned_blocks
from loadstone.model.orientation import orient
from loadstone.model.rotation import find_rotation
from loadstone.model.validation import (
    column_matrix,
    covariance_with_root,
    feature_vector,
    finite_copy,
    real_array,
    require_variances,
)
from loadstone.numerics.arrays import nonzero_roots, row_spans, row_squares

# Bartlett scores divide by the share of a direction's prior variance that the features explain.
_LEAST_EXPLAINED = 1e-12


@dataclass(frozen=True, slots=True, init=False, repr=False, eq=False)
class FactorModel:
    """The model x = μ + Λf + e, with covariance Σ = ΛΦΛᵀ + Ψ. Immutable.

    Everything but the dense matrices takes time and memory linear in p. A constant feature, one with
    neither common nor unique variance, takes no part in scores, likelihood or solves.

    Parameters
    ----------
    loadings : (p, q) array
        Λ, or (p,) for one factor. q may be 0.
    unique_variances : (p,) array
        The diagonal of Ψ. Zero is allowed.
    factor_covariance : (q, q) array, optional
        Φ, positive semidefinite. The identity by default.
    mean : (p,) array, optional
        μ. Zero by default.
    """

    loadings: np.ndarray
    unique_variances: np.ndarray
    factor_covariance: np.ndarray
    mean: np.ndarray
    _root: np.ndarray  # (q, q) C, with Φ = CCᵀ

    def __init__(
        self,
        loadings: ArrayLike,
        unique_variances: ArrayLike,
        factor_covariance: ArrayLike | None = None,
        mean: ArrayLike | None = None,
    ) -> None:
        loadings = column_matrix(loadings, "loadings")
        p, q = loadings.shape
        psi = feature_vector(unique_variances, "unique_variances", p)
        require_variances(psi, "unique_variances")
        phi, root = covariance_with_root(np.eye(q) if factor_covariance is None else factor_covariance, q)
        fields = {
            "loadings": loadings,
            "unique_variances": psi,
            "factor_covariance": phi,
            "mean": np.zeros(p) if mean is None else feature_vector(mean, "mean", p),
            "_root": root,
        }
        for name, array in fields.items():
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, since unpickled arrays are writeable.
        return type(self), (self.loadings, self.unique_variances, self.factor_covariance, self.mean)

    def __repr__(self) -> str:
        return f"FactorModel({counted(self.n_features, 'feature')}, {counted(self.n_factors, 'factor')})"

    @property
    def n_features(self) -> int:
        """p."""
        return self.loadings.shape[0]

    @property
    def n_factors(self) -> int:
        """q."""
        return self.loadings.shape[1]

    @property
    def orthogonal_loadings(self) -> np.ndarray:
        """(p, q) loadings A of the same model with uncorrelated unit factors: AAᵀ = ΛΦΛᵀ."""
        if np.array_equal(self._root, np.eye(self.n_factors)):
            return self.loadings
        loadings = self.loadings @ self._root
        # A singular Φ can cancel a feature's loadings, which must then be exactly zero.
        uncancelled = self.loadings**2 @ self.factor_covariance.diagonal()
        loadings[row_squares(loadings) < ROUNDED_AWAY * uncancelled] = 0
        return loadings

    @property
    def common_variances(self) -> np.ndarray:
        """(p,) the diagonal of ΛΦΛᵀ."""
        return row_squares(self.orthogonal_loadings)

    @property
    def total_variances(self) -> np.ndarray:
        """(p,) the diagonal of Σ."""
        return self.common_variances + self.unique_variances

    @property
    def communalities(self) -> np.ndarray:
        """(p,) common over total variance; 0 for a constant feature."""
        common = self.common_variances
        return np.divide(common, common + self.unique_variances, out=common, where=common > 0)

    def covariance(self, features: ArrayLike | None = None) -> np.ndarray:
        """Return Σ as a dense matrix.

        Parameters
        ----------
        features : array of int or bool, optional
            The positions or a mask of those that are wanted. All by default.
        """
        return self._dense(self._positions(features))

    def correlation(self, features: ArrayLike | None = None) -> np.ndarray:
        """Return the implied correlations. A constant feature correlates with none.

        Parameters
        ----------
        features : array of int or bool, optional
            The positions or a mask of those that are wanted. All by default.
        """
        correlation = self.standardized().covariance(features)
        np.fill_diagonal(correlation, 1.0)
        return np.clip(correlation, -1.0, 1.0, out=correlation)

    def solve(self, vectors: ArrayLike) -> np.ndarray:
        """Return ``Σ⁻¹ @ vectors``. Constant features get zero.

        Parameters
        ----------
        vectors : (p,) or (p, k) array
            On the scale of the model.
        """
        columns = finite_copy(vectors, "vectors")
        p = self.n_features
        if columns.ndim not in (1, 2) or len(columns) != p:
            raise InputError(f"vectors must have shape ({p},) or ({p}, k), not {columns.shape}.")
        used = np.ones(p, dtype=bool)
        conditioner = Conditioner(self.orthogonal_loadings, self._root, self.unique_variances, used)
        return conditioner.solve(np.atleast_2d(columns.T)).T.reshape(columns.shape)

    def log_likelihood(self, X: ArrayLike) -> np.ndarray:
        """Return the (n,) Gaussian log densities of each sample's observed cells, in nats.

        Parameters
        ----------
        X : (n, p) array
            Profiles, or (p,) for one. NaN marks a gap.
        """
        X = self._profiles(X)
        densities = np.empty(len(X))
        for rows, conditioner, deviations in conditioned_blocks(
            X, self.mean, self.orthogonal_loadings, self._root, self.unique_variances
        ):
            densities[rows] = conditioner.log_density(deviations)
        return densities

    def scores(self, X: ArrayLike, method: str = "regression") -> np.ndarray:
        """Return (n, q) factor scores from each sample's observed cells.

        Parameters
        ----------
        X : (n, p) array
            Profiles, or (p,) for one. NaN marks a gap.
        method : {"regression", "bartlett"}
            "regression" gives the posterior mean ΦΛᵀΣ⁻¹(x − μ), which shrinks towards zero. "bartlett" gives the
            unbiased weighted least-squares estimate, and scores a factor without loadings as zero.
        """
        require_choice("method", method, ("regression", "bartlett"))
        X = self._profiles(X)
        if method == "bartlett":
            return self._bartlett_scores(X)
        scores = np.empty((len(X), self.n_factors))
        for rows, conditioner, deviations in conditioned_blocks(
            X, self.mean, self.orthogonal_loadings, self._root, self.unique_variances
        ):
            scores[rows], _ = conditioner.factors(deviations)
        return scores

    def sample(self, n: int, random_state: int | np.random.Generator | None = 0) -> np.ndarray:
        """Draw (n, p) profiles with Gaussian factors and errors.

        Parameters
        ----------
        n : int
            The number of samples.
        random_state : int, Generator or None
            Seeds the draw.
        """
        n, p = require_count("n", n, 0), self.n_features
        require_memory(8.0 * n * p, f"A sample of {n:,} × {p:,} values", "Draw fewer samples at a time.")
        try:
            rng = np.random.default_rng(
                require_count("A seed", random_state, 0) if isinstance(random_state, float) else random_state
            )
        except (TypeError, ValueError):
            raise InputError(
                f"random_state must be a seed of 0 or more, a NumPy generator or None, not {random_state!r}."
            ) from None
        loadings = self.orthogonal_loadings
        X = rng.standard_normal((n, p))
        X *= np.sqrt(self.unique_variances)
        for rows in row_spans(n, p):
            X[rows] += rng.standard_normal((len(X[rows]), self.n_factors)) @ loadings.T + self.mean
        return X

    def rotate(self, method: str = "varimax", kaiser: bool = False) -> "FactorModel":
        """Return the same Σ in rotated, ordered and signed factors of unit variance.

        Parameters
        ----------
        method : str
            "varimax", "quartimax", "promax", "oblimin" or "geomin". The criterion sees the loadings on this model's
            scale.
        kaiser : bool
            Whether every feature counts equally in the criterion.
        """
        loadings = self.orthogonal_loadings
        rotation = find_rotation(loadings, method, kaiser=kaiser, tol=1e-5)
        if not rotation.converged:
            text = f"The {method} rotation had not converged after {rotation.n_iter:,} steps."
            notes.warn("convergence", f"{text} The model's covariance is unaffected. Fewer factors usually help.")
        loadings = loadings @ rotation.transform
        orientation = orient(loadings, rotation.factor_covariance)
        return FactorModel(
            orientation.columns(loadings),
            self.unique_variances,
            orientation.covariance(rotation.factor_covariance),
            self.mean,
        )

    def standardized(self) -> "FactorModel":
        """Return the model of (x − μ) / √diag(Σ), whose covariance is this one's correlation."""
        spread = nonzero_roots(self.total_variances)
        return FactorModel(self.loadings / spread[:, None], self.unique_variances / spread**2, self.factor_covariance)

    def _bartlett_scores(self, X: np.ndarray) -> np.ndarray:
        # Under any prior, the estimate is the posterior mean with its shrinkage undone. This prior gives
        # every factor a strong loading, so that there is little to undo.
        strongest = np.abs(self.standardized().loadings).max(axis=0)
        active = np.flatnonzero(strongest)
        loadings, identity = self.loadings[:, active] / strongest[active], np.eye(active.size)
        scores = np.zeros((len(X), self.n_factors))
        for rows, conditioner, deviations in conditioned_blocks(
            X, self.mean, loadings, identity, self.unique_variances
        ):
            means, covariances = conditioner.factors(deviations)
            explained = identity - covariances
            blind = (np.linalg.eigvalsh(explained) < _LEAST_EXPLAINED).any(axis=-1)
            if blind.any():
                raise InputError(
                    f"Sample {examples(rows[np.broadcast_to(blind, rows.shape)])} has no Bartlett scores: "
                    "on its observed features the loadings are linearly dependent. Use method='regression'."
                )
            unshrunk = (np.linalg.inv(explained) @ means[:, :, None])[:, :, 0]
            scores[np.ix_(rows, active)] = unshrunk / strongest[active]
        return scores

    def _profiles(self, X: ArrayLike) -> np.ndarray:
        profiles = real_array(X, "X")
        if profiles.ndim not in (1, 2) or profiles.shape[-1] != self.n_features:
            raise InputError(
                f"X has shape {profiles.shape}, but the model has {counted(self.n_features, 'feature')}. "
                "Give samples in rows and features in columns."
            )
        return np.atleast_2d(profiles)

    def _positions(self, features: Any) -> np.ndarray:
        positions = np.arange(self.n_features)
        if features is None:
            return positions
        try:
            return positions[list(features) if isinstance(features, tuple) else features].ravel()
        except (IndexError, ValueError, TypeError) as error:
            raise InputError(
                f"features must be positions below {self.n_features:,} or a boolean mask that long: {error}"
            ) from None

    def _dense(self, positions: np.ndarray) -> np.ndarray:
        m = positions.size
        require_memory(8.0 * m * m, f"A dense {m:,} × {m:,} matrix", "Ask for part of it with features=.")
        loadings = self.orthogonal_loadings[positions]
        covariance = loadings @ loadings.T
        covariance[np.diag_indices(m)] += self.unique_variances[positions]
        # A feature that is asked for twice shares its unique variance with itself.
        for j in np.flatnonzero(np.bincount(positions) > 1):
            copies = np.flatnonzero(positions == j)
            covariance[np.ix_(copies, copies)] = covariance[copies[0], copies[0]]
        return covariance
