"""What a factor model and as many principal components each leave of a covariance matrix."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from loadstone.checks.fitted import training_data
from loadstone.checks.residuals import squared_norm
from loadstone.dataset.standardization import standardize
from loadstone.errors import InputError
from loadstone.estimators.base import FactorEstimator
from loadstone.estimators.inputs import accept
from loadstone.matrix import Matrix, as_matrix, products
from loadstone.matrix.products import COLUMNS
from loadstone.matrix.sources import GRAM_LIMIT
from loadstone.matrix.subsets import MOST_CELLS, Subset, subset_of
from loadstone.memory import require_memory
from loadstone.model.alignment import principal_angles
from loadstone.model.factor_model import FactorModel
from loadstone.model.orientation import orient
from loadstone.solvers.compression import compress, root_of_covariance
from loadstone.solvers.spectrum import principal_axes


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class PcaComparison:
    """The covariance S less each method's low-rank part, on the scale of the model that was compared.

    A factor model aims to leave only a diagonal, Ψ. PCA aims to leave as little as it can in all, so its
    remainder is smaller on the diagonal, larger off it, and no estimate of independent noise.
    """

    eigenvalues: np.ndarray  # (q,) the variances of the components
    pca_loadings: np.ndarray  # (p, q)
    pca_diagonal: np.ndarray  # (p,) what PCA leaves of each variance
    factor_diagonal: np.ndarray  # (p,) what the factors leave of it
    pca_off_diagonal_rms: float
    factor_off_diagonal_rms: float
    principal_angles: np.ndarray  # between the two subspaces, in radians, smallest first
    note: str | None  # says so if the two RMS values come from a subsample
    _root: Matrix = field(repr=False)  # S = rootᵀ root
    _factor_loadings: np.ndarray = field(repr=False)

    def pca_residual(self, features: Any = None) -> np.ndarray:
        """Return what PCA leaves of S, whole or at the positions `features`."""
        return self._residual(self.pca_loadings, features)

    def factor_residual(self, features: Any = None) -> np.ndarray:
        """Return S − ΛΦΛᵀ, whole or at the positions `features`. If the model holds, that is Ψ."""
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


def compare_with_pca(
    model: FactorModel | FactorEstimator, X: Any = None, *, covariance: Any = None, covariates: Any = None
) -> PcaComparison:
    """Compare a factor model with PCA of the same rank.

    Parameters
    ----------
    model : a `FactorModel`, compared on its own scale; or a fitted estimator, compared on its analysed scale
        with its covariates removed and its samples weighted.
    X : (n, p) the data, whose covariance divides by n.
    covariance : (p, p) instead of X, on the input scale. With neither, the model's own covariance is used.
    """
    if X is not None and covariance is not None:
        raise InputError("Give X or covariance, not both.")
    if isinstance(model, FactorModel):
        given, scale = model, np.ones(model.n_features)
    elif not hasattr(model, "scorer_"):
        raise InputError(f"Expected a FactorModel or a fitted estimator, not this {type(model).__name__}.")
    else:
        given, scale = getattr(model, "refit_model_", model.model_), model.scale_
    loadings = given.orthogonal_loadings / scale[:, None]
    if X is not None:
        root = _root_of_data(model, X, covariates)
    elif covariance is not None:
        found, deviations = root_of_covariance(accept(covariance).raw.to_numpy(), 1)
        root = as_matrix(found.R.to_numpy() @ sparse.diags_array(deviations).tocsr()[deviations > 0])
    else:
        root = as_matrix(sparse.vstack([given.orthogonal_loadings.T, sparse.diags_array(given.unique_variances**0.5)]))
    if root.shape[1] != len(loadings):
        raise InputError(f"The model has {len(loadings):,} features, but the data have {root.shape[1]:,}.")
    return _compare(root.adjusted(columns=1 / scale), loadings, is_sample=X is not None)


def _root_of_data(model: FactorModel | FactorEstimator, X: Any, covariates: Any) -> Matrix:
    """Return the centred data over √n, on the input scale, with any gaps filled by an estimator."""
    if isinstance(model, FactorModel):
        data = accept(X)
        study = standardize(data.raw, feature_names=data.feature_ids)
        if study.Z.has_gaps or covariates is not None:
            raise InputError("With gaps or covariates, pass the fitted estimator rather than its model_.")
        scaling, design, weights, fill = study.scaling, study.design, None, None
    else:
        data, weights = training_data(model, X)
        scorer = model.scorer_
        scaling, design, Z = scorer.scaling, scorer.design(data, covariates), scorer.view(data, covariates)
        fill = scorer.assess(Z).factors if Z.has_gaps else None
    n = len(design)
    centred = data.raw.adjusted(left=design, right=scaling.coefficients, dtype="float64")
    if fill is not None:
        centred = centred.filled(fill, scaling.spread(scorer.loadings) * scaling.deviations[:, None])
    return centred.adjusted(rows=np.sqrt((np.ones(n) if weights is None else weights) / n))


def _compare(root: Matrix, loadings: np.ndarray, is_sample: bool) -> PcaComparison:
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
        note=subset.note("The contrast with PCA"),
        _root=root,
        _factor_loadings=loadings,
    )


def _off_diagonal_rms(root: np.ndarray, squared_total: float, loadings: np.ndarray) -> float:
    """Return the root mean square of S − ΛΛᵀ off its diagonal, without forming it."""
    p = len(loadings)
    whole = squared_total - 2 * np.square(root @ loadings).sum() + squared_norm(loadings)
    diagonal = np.einsum("ij,ij->j", root, root) - np.square(loadings).sum(axis=1)
    return float(np.sqrt(max(whole - diagonal @ diagonal, 0.0) / max(p * (p - 1), 1)))
