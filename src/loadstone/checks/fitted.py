"""A fitted estimator beside the data that it was fitted to: where the checks start."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from loadstone.dataset.standardization import standardize
from loadstone.errors import InputError
from loadstone.estimators.base import FactorEstimator
from loadstone.estimators.inputs import Data, accept


def training_data(fit: FactorEstimator, X: Any) -> tuple[Data, np.ndarray | None]:
    """Check `X` against `fit`. Return it with the samples' weights, or with None if those are all equal."""
    if not isinstance(fit, FactorEstimator):
        raise InputError(f"Expected a fitted FactorAnalysis or PenalizedFactorAnalysis, not {type(fit).__name__}.")
    check_is_fitted(fit, "scorer_")
    data, weights = accept(X, fit), fit.sample_weights_
    if hasattr(fit, "is_from_covariance_"):
        _require_centred(fit, data)
    if np.ptp(weights) == 0:
        return data, None
    ids, fitted_ids = data.sample_ids, fit._sample_ids
    if ids is not None and fitted_ids is not None and not ids.equals(fitted_ids):
        if not (fitted_ids.is_unique and ids.isin(fitted_ids).all()):
            raise InputError("The fit has a weight for each of its samples, and X holds others. Pass the fitted data.")
        weights = weights[fitted_ids.get_indexer(ids)]
    if len(weights) != data.raw.shape[0]:
        raise InputError(
            f"The fit has weights for {len(weights):,} samples, but X has {data.raw.shape[0]:,}. "
            "Pass the data that it was fitted to."
        )
    return data, weights


def _require_centred(fit: FactorEstimator, data: Data) -> None:
    """A covariance matrix says nothing of the mean, so its model has the mean 0."""
    found, active = standardize(data.raw).scaling, fit.scorer_.scaling.active
    if (np.abs(found.coefficients[active, 0]) > 0.5 * fit.scorer_.scaling.deviations[active]).any():
        raise InputError("A model from fit_covariance has the mean 0, and X has not. Centre X, or fit to X itself.")
