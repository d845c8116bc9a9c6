"""The checks of a fitted estimator, on the array or DataFrame that it was fitted to."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from loadstone import notes
from loadstone.checks import diagnosis, pca, replication
from loadstone.checks.duplicates import MOST_FEATURES, replicate_finding, replicate_pairs
from loadstone.dataset.design import connected, groups_of, is_off
from loadstone.dataset.standardization import standardize
from loadstone.dataset.views import Dataset
from loadstone.errors import InputError, require_count
from loadstone.estimators.base import FactorEstimator
from loadstone.estimators.inputs import accept, seed_of
from loadstone.fitting import Fit
from loadstone.matrix import Matrix, as_matrix
from loadstone.matrix.subsets import subset_of
from loadstone.model.factor_model import FactorModel
from loadstone.solvers.compression import root_of_covariance


def diagnose(fit: FactorEstimator, X: Any, *, covariates: Any = None, random_state: Any = 0) -> diagnosis.Diagnosis:
    """Look for what the model misses, and for the samples and features that it leans on.

    A penalised fit is judged by its unshrunk refit. The scan of feature pairs, and of duplicated samples, covers
    at most 2,000 samples and the 20,000 most variable features. All else covers everything.

    Parameters
    ----------
    fit : FactorAnalysis, PenalizedFactorAnalysis or MultiViewFactorAnalysis
        Fitted.
    X : (n, p) array
        The data that it was fitted to.
    covariates : (n, k) DataFrame or array, optional
        Those that it was fitted with.
    random_state : int
        Seeds the subsample of large data.

    Returns
    -------
    Diagnosis
        Printed, it gives its findings in sentences.
    """
    return diagnosis.diagnose(*_training(fit, X, covariates), seed_of(random_state))


def stability(
    fit: FactorEstimator,
    X: Any,
    n_splits: int = 25,
    *,
    covariates: Any = None,
    groups: Any = "auto",
    random_state: Any = 0,
) -> replication.Stability:
    """Fit both halves of `n_splits` random splits afresh, and compare them.

    Halves share no sample, so noise cannot replicate. Each is centred, scaled, cleared of the covariates and
    rotated by itself. A sparse fit selects its non-zero loadings, and a dense fit those beyond 3 null standard
    errors. Beyond 20 million stored values, a subsample stands in for the data.

    Parameters
    ----------
    fit : FactorAnalysis, PenalizedFactorAnalysis or MultiViewFactorAnalysis
        Fitted.
    X : (n, p) array
        The data that it was fitted to.
    n_splits : int
        The number of random splits.
    covariates : (n, k) DataFrame or array, optional
        Those that it was fitted with.
    groups : "auto", "none", or an (n,) array or Series of labels
        Samples that share a label, such as a donor's, stay in one half. "auto" keeps together the technical replicates
        that the data reveal, and warns of them.
    random_state : int
        Seeds the splits.

    Returns
    -------
    Stability
        What the halves agree on.
    """
    n_splits, seed = require_count("n_splits", n_splits, 1), seed_of(random_state)
    fitted, dataset = _training(fit, X, covariates)
    if not is_off(groups):
        n, is_auto = dataset.matrix.shape[0], isinstance(groups, str) and groups == "auto"
        numbers = _revealed(fitted, dataset, seed) if is_auto else groups_of(groups, n, dataset.sample_ids)
        dataset = replace(dataset, design=dataset.design.grouped(numbers))
    return replication.stability(fitted, dataset, n_splits, seed)


def compare_with_pca(
    model: FactorModel | FactorEstimator, X: Any = None, *, covariance: Any = None, covariates: Any = None
) -> pca.PcaComparison:
    """Compare a factor model with PCA of the same rank.

    Parameters
    ----------
    model : FactorModel, or a fitted estimator
        A `FactorModel` is compared on its own scale. An estimator is compared on its analysed scale, with its
        covariates removed and its samples weighted.
    X : (n, p) array, optional
        The data, whose covariance divides by n.
    covariance : (p, p) array, optional
        Instead of `X`, on the input scale. With neither, the model's own covariance is used.
    covariates : (n, k) DataFrame or array, optional
        Those that the estimator was fitted with.

    Returns
    -------
    PcaComparison
        What each method leaves of the covariance.
    """
    if X is not None and covariance is not None:
        raise InputError("Give X or covariance, not both.")
    if isinstance(model, FactorModel):
        given, scale = model, np.ones(model.n_features)
    elif not hasattr(model, "fit_"):
        raise InputError(f"Expected a FactorModel or a fitted estimator, not this {type(model).__name__}.")
    elif X is not None:
        return pca.contrast_with_pca(*_training(model, X, covariates))
    else:
        given, scale = model.fit_.model(shrunk=False), model.scale_
    root = _root(given, X, covariance, covariates)
    if root.shape[1] != given.n_features:
        raise InputError(f"The model has {given.n_features:,} features, but the data have {root.shape[1]:,}.")
    return pca.contrast(root.adjusted(columns=1 / scale), given.orthogonal_loadings / scale[:, None], X is not None)


def _revealed(fit: Fit, dataset: Dataset, seed: int) -> np.ndarray:
    """Return (n,) numbers that technical replicates share, and warn if there are any."""
    Z = fit.scaling.apply(dataset.matrix, dataset.design, dtype="float32")
    subset = subset_of(Z.shape, seed, most=(diagnosis.SCANNED[0], MOST_FEATURES))
    part = subset.take(Z).dense().cached()
    pairs = subset.rows[replicate_pairs(part.masked() if np.isnan(part.to_numpy()).any() else part)]
    for note in replicate_finding(dataset, pairs):
        notes.warn(note.kind, f'{note.text} Each set stays in one half, unless groups="none".', samples=note.samples)
    return connected(pairs, Z.shape[0])


def _root(model: FactorModel, X: Any, covariance: Any, covariates: Any) -> Matrix:
    """Return R such that RᵀR is the covariance of `X`, or the one that was given, or else the model's."""
    if covariance is not None:
        found, deviations = root_of_covariance(accept(covariance).matrix.to_numpy(), 1)
        return as_matrix(found.R.to_numpy() @ sparse.diags_array(deviations).tocsr()[deviations > 0])
    if X is None:
        return as_matrix(sparse.vstack([model.orthogonal_loadings.T, sparse.diags_array(model.unique_variances**0.5)]))
    scaled = accept(X).standardized()
    if not scaled.is_complete or covariates is not None:
        raise InputError("With gaps or covariates, pass the fitted estimator rather than its model_.")
    n = scaled.raw.shape[0]
    return scaled.raw.adjusted(right=scaled.scaling.coefficients, rows=np.full(n, n**-0.5), dtype="float64")


def _training(estimator: FactorEstimator, X: Any, covariates: Any) -> tuple[Fit, Dataset]:
    """Check `X` against a fitted estimator. Return its fit, with any weights in the order of the rows of `X`."""
    if not isinstance(estimator, FactorEstimator):
        raise InputError(
            f"Expected a fitted FactorAnalysis or PenalizedFactorAnalysis, not {type(estimator).__name__}."
        )
    dataset, fit = estimator._accept(X, covariates), estimator.fit_
    if not estimator._has_mean:
        means = standardize(dataset.matrix).scaling.coefficients[:, 0]
        if fit.scaling.of_active(np.abs(means) > 0.5 * fit.scaling.deviations).any():
            raise InputError("A model from fit_covariance has the mean 0, and X has not. Centre X, or fit to X itself.")
    if (weights := fit.sample_weights) is None or np.ptp(weights) == 0:
        return replace(fit, sample_weights=None), dataset
    ids, fitted_ids, n = dataset.sample_ids, estimator._sample_ids, dataset.matrix.shape[0]
    if ids is not None and fitted_ids is not None and not ids.equals(fitted_ids):
        if not (fitted_ids.is_unique and ids.isin(fitted_ids).all()):
            raise InputError("The fit has a weight for each of its samples, and X holds others. Pass the fitted data.")
        weights = weights[fitted_ids.get_indexer(ids)]
    if len(weights) != n:
        raise InputError(
            f"The fit has weights for {len(weights):,} samples, but X has {n:,}. Pass the data that it was fitted to."
        )
    return replace(fit, sample_weights=weights), dataset
