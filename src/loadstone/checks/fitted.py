"""A fitted estimator beside the data that it was fitted to: where the checks start."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from loadstone.errors import InputError
from loadstone.estimators.base import FactorEstimator
from loadstone.estimators.inputs import Data, accept


def training_data(fit: FactorEstimator, X: Any) -> tuple[Data, np.ndarray | None]:
    """Check `X` against `fit`. Return it with the samples' weights, or with None if those are all equal."""
    if not isinstance(fit, FactorEstimator):
        raise InputError(f"Expected a fitted FactorAnalysis or PenalizedFactorAnalysis, not {type(fit).__name__}.")
    check_is_fitted(fit, "scorer_")
    data, weights = accept(X, fit), fit.sample_weights_
    if np.ptp(weights) == 0:
        return data, None
    if len(weights) != data.raw.shape[0]:
        raise InputError(
            f"The fit has weights for {len(weights):,} samples, but X has {data.raw.shape[0]:,}. "
            "Pass the data that it was fitted to."
        )
    return data, weights
