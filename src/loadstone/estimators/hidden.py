"""Hidden covariates alone, from an array or a DataFrame."""

from dataclasses import replace
from typing import Any

import pandas as pd

from loadstone.dataset.controls import controls_among
from loadstone.dataset.covariates import in_sample_order
from loadstone.estimators.inputs import accept, seed_of
from loadstone.fitting.maximum_likelihood import MaximumLikelihood
from loadstone.fitting.protection import hidden_scores, with_protected
from loadstone.model.orientation import factor_names


def hidden_covariates(
    X: Any,
    protect: Any,
    n_factors: int | str = "auto",
    *,
    covariates: Any = None,
    controls: Any = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Find the unwanted variation to adjust for in a test of some traits.

    This is ``analyze(..., protect=...)`` without its preprocessing, rotation and checks.

    Parameters
    ----------
    X : (n, p) array or DataFrame
        Any data that the estimators take, normalised and on a log scale.
    protect : DataFrame, Series, dict or array
        The traits that will be tested. Text, booleans and categoricals have levels. Values may be missing.
    n_factors : int or "auto"
        The number of hidden covariates.
    covariates : DataFrame, Series, dict or array, optional
        Known effects, which the test must include as well.
    controls : list of ids or (p,) bool array, optional
        Features that the traits do not affect. Without them, most features must be unaffected.
    random_state : int
        Seeds every random choice.

    Returns
    -------
    DataFrame
        (n, q) scores, to put in a linear model beside the traits and the covariates.
    """
    method = MaximumLikelihood(n_factors=n_factors, rotation=None, seed=seed_of(random_state))
    dataset = accept(X, covariates)
    dataset = replace(dataset, controls=controls_among(dataset.view, controls))
    traits = in_sample_order(protect, dataset.matrix.shape[0], dataset.sample_ids, "protected traits")
    traits = traits.rename(
        columns=lambda name: f"protect[{name}]" if name.isdecimal() else name
    )  # apart from covariates
    scores = hidden_scores(with_protected(dataset, traits, method), method)
    return pd.DataFrame(scores, dataset.sample_ids, factor_names(scores.shape[1]))
