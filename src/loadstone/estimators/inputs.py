"""What the estimators and the functions beside them accept as data."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from loadstone.dataset.covariates import Coding
from loadstone.dataset.design import Design
from loadstone.dataset.views import Dataset, View
from loadstone.errors import InputError, require_count
from loadstone.matrix import as_matrix
from loadstone.matrix.sources import is_array_like
from loadstone.numerics.frames import are_views


def accept(X: Any, covariates: Any = None, estimator: Any = None, coding: Coding | None = None) -> Dataset:
    """Check `X`. An `estimator` learns its features; or, if it has a `coding` already, insists on those it knows."""
    if are_views(X) or hasattr(X, "obsmap"):
        raise InputError("X must be one matrix. Several views are fitted by MultiViewFactorAnalysis, or by analyze.")
    sample_ids, feature_ids = (X.index, X.columns) if hasattr(X, "columns") and hasattr(X, "index") else (None, None)
    if is_array_like(X):
        X = _checked(X, feature_ids, estimator, reset=coding is None)
    matrix = as_matrix(X)
    n, p = matrix.shape
    if estimator is not None and coding is None:
        estimator.n_features_in_ = p
    elif estimator is not None and p != estimator.n_features_in_:
        raise InputError(f"X has {p} features, but the model was fitted to {estimator.n_features_in_}.")
    feature_ids = getattr(estimator, "feature_names_in_", None) if feature_ids is None else feature_ids
    return Dataset((View(matrix, feature_ids),), Design.of(n, covariates, sample_ids, coding), sample_ids)


def _checked(X: Any, feature_ids: Any, estimator: Any, reset: bool) -> Any:
    # scikit-learn guards the order of text names only, and Entrez ids are numbers.
    if feature_ids is not None and feature_ids.inferred_type != "string" and type(feature_ids).__name__ != "RangeIndex":
        X = X.rename(columns=str)
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    options = {"accept_sparse": ("csr", "csc"), "ensure_all_finite": False}
    # scikit-learn looks at a frame's columns one by one, which for a wide one takes longer than a fit.
    is_plain = feature_ids is not None and all(isinstance(x, np.dtype) and x.kind in "fiu" for x in set(X.dtypes))
    try:
        if estimator is not None and not is_plain:
            return validate_data(estimator, X, reset=reset, **options)
        if estimator is not None:
            validate_data(estimator, X, reset=reset, skip_check_array=True)
        return check_array(X.to_numpy() if is_plain else X, **options)
    except ValueError as error:
        raise InputError(f"{error}\nX must be a numeric matrix, with a row for each sample.") from None


def seed_of(random_state: Any) -> int:
    """Return one integer seed from what scikit-learn accepts as a `random_state`."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return require_count("random_state", random_state, 0)
