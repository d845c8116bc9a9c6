"""What a factor model and as many principal components each leave of a covariance matrix."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from loadstone.checks.residuals import squared_norm
from loadstone.dataset.views import Dataset
from loadstone.errors import InputError
from loadstone.fitting import Fit
from loadstone.matrix import Matrix, products
from loadstone.matrix.products import COLUMNS
from loadstone.matrix.subsets import MOST_CELLS, Subset, subset_of
from loadstone.matrix.view import GRAM_LIMIT
from loadstone.memory import require_memory
from loadstone.model.alignment import principal_angles
from loadstone.model.orientation import orient
from loadstone.solvers.compression import compress
from loadstone.solvers.spectrum import principal_axes


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class PcaComparison:
    """The covariance S less each method's low-rank part, on the scale of the model that was compared.

    A factor model aims to leave only a diagonal, Ψ. PCA aims to leave as little as it can in all, so its
    remainder is smaller on the diagonal, larger off it, and no estimate of independent noise.

    Attributes
    ----------
    eigenvalues, pca_loadings : (q,) and (p, q) array
        The variances and the loadings of the components.
    pca_diagonal, factor_diagonal : (p,) array
        What each method leaves of each variance.
    pca_off_diagonal_rms, factor_off_diagonal_rms : float
        The root mean square of what it leaves of the covariances.
    principal_angles : array
        Between the two subspaces, in radians, smallest first.
    note : str or None
        Says so if the two RMS values come from a subsample.
    """

    eigenvalues: np.ndarray
    pca_loadings: np.ndarray
    pca_diagonal: np.ndarray
    factor_diagonal: np.ndarray
    pca_off_diagonal_rms: float
    factor_off_diagonal_rms: float
    principal_angles: np.ndarray
    note: str | None
    _root: Matrix = field(repr=False)  # S = rootᵀ root
    _factor_loadings: np.ndarray = field(repr=False)

    def pca_residual(self, features: Any = None) -> np.ndarray:
        """Return what PCA leaves of S.

        Parameters
        ----------
        features : array of int, optional
            The positions of those that are wanted. All by default.
        """
        return self._residual(self.pca_loadings, features)

    def factor_residual(self, features: Any = None) -> np.ndarray:
        """Return S − ΛΦΛᵀ. If the model holds, that is Ψ.

        Parameters
        ----------
        features : array of int, optional
            The positions of those that are wanted. All by default.
        """
        return self._residual(self._factor_loadings, features)

    def _residual(self, loadings: np.ndarray, features: Any) -> np.ndarray:
        try:
            positions = np.arange(len(loadings))[slice(None) if features is None else np.atleast_1d(features)]
        except IndexError:
            raise InputError(f"features must be positions below {len(loadings):,}, not {features!r}.") from None
        require_memory(24.0 * len(positions) ** 2, f"A residual of {len(positions):,} features", "Choose fewer.")
        distinct, back = np.unique(positions, return_inverse=True)
        columns = self._root.take(distinct, COLUMNS).to_numpy()[:, back].astype(np.float64)
        return np.asarray(columns.T @ columns - loadings[positions] @ loadings[positions].T)


def contrast_with_pca(fit: Fit, dataset: Dataset) -> PcaComparison:
    """Compare a fit's unshrunk model with PCA of its data, on the analysed scale, with any gaps filled."""
    scorer, n, scaling = fit.scorer, dataset.matrix.shape[0], fit.scaling
    rows = np.sqrt((np.ones(n) if fit.sample_weights is None else fit.sample_weights) / n)
    root = scorer.completed(dataset).adjusted(
        left=dataset.design.columns, right=scaling.coefficients, rows=rows, columns=1 / fit.scale, dtype="float64"
    )
    return contrast(root, fit.model(shrunk=False).orthogonal_loadings / fit.scale[:, None], is_sample=True)


def contrast(root: Matrix, loadings: np.ndarray, is_sample: bool) -> PcaComparison:
    """Compare the (p, q) `loadings` of uncorrelated factors with PCA of rootᵀ root."""
    p, q = loadings.shape
    small = compress(root)
    root = root.cached() if small is None else small.R
    values, axes = principal_axes(root, 1, q, tol=1e-6) if q else (np.empty(0), np.empty((p, 0)))
    axes = orient(axes).columns(axes)
    (variances,) = root.compute(products.column_squares())

    n = root.shape[0]
    if is_sample and small is None:
        subset = subset_of(root.shape, 0, most=(GRAM_LIMIT, p))
    else:  # the rows are not samples, so all of them are needed
        columns = subset_of((1, p), 0, most=(1, max(MOST_CELLS // n, 2))).columns
        subset = Subset(rows=np.arange(n), columns=columns, of=root.shape)
    part = subset.take(root).to_numpy() * np.sqrt(n / len(subset.rows))
    total = squared_norm(part)
    pca_rms, factor_rms = (_off_diagonal_rms(part, total, side[subset.columns]) for side in (axes, loadings))
    return PcaComparison(
        eigenvalues=values,
        pca_loadings=axes,
        pca_diagonal=variances - np.square(axes).sum(axis=1),
        factor_diagonal=variances - np.square(loadings).sum(axis=1),
        pca_off_diagonal_rms=pca_rms,
        factor_off_diagonal_rms=factor_rms,
        principal_angles=principal_angles(loadings, axes),
        note=subset.announce("The contrast with PCA"),
        _root=root,
        _factor_loadings=loadings,
    )


def _off_diagonal_rms(root: np.ndarray, squared_total: float, loadings: np.ndarray) -> float:
    """Return the root mean square of S − ΛΛᵀ off its diagonal, without forming it."""
    p = len(loadings)
    whole = squared_total - 2 * np.square(root @ loadings).sum() + squared_norm(loadings)
    diagonal = np.einsum("ij,ij->j", root, root) - np.square(loadings).sum(axis=1)
    return float(np.sqrt(max(whole - diagonal @ diagonal, 0.0) / max(p * (p - 1), 1)))
