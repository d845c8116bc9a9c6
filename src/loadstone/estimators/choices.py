"""The evidence for a number of factors and for a strength, from an array or a DataFrame."""

from typing import Any

import numpy as np

from loadstone.errors import InputError, require_choice, require_count, require_strength
from loadstone.estimators.inputs import accept, seed_of
from loadstone.estimators.penalized import PenalizedFactorAnalysis
from loadstone.fitting.path import PenaltyPath, path_of
from loadstone.priors import Penalty, prior_named
from loadstone.selection.n_factors import MOST_FACTORS, FactorCount
from loadstone.selection.observation import MISSING
from loadstone.selection.rules import RULES, count_factors
from loadstone.selection.strength import GRID_SIZE


def choose_n_factors(
    X: Any,
    method: str = "balanced",
    *,
    covariates: Any = None,
    missing: str = "auto",
    max_factors: int = MOST_FACTORS,
    random_state: Any = 0,
) -> FactorCount:
    """Choose the number of factors, which may be zero. Every rule works on standardised features.

    Parameters
    ----------
    X : (n, p) array
        Any data that the estimators take.
    method : str
        "balanced" counts eigenvalues above the noise once samples, like features, have equal variance. "parallel" is
        plain parallel analysis, "bai-ng" is Bai and Ng's ICp2, "ratio" is Ahn and Horenstein's eigenvalue ratio, and
        "held-out" is cross-validated likelihood. On large data those four use a subsample, and the result's `note` says
        so.
    covariates : (n, k) DataFrame or array, optional
        Known effects to remove first.
    missing : {"auto", "random"}
        As in `FactorAnalysis`. It bears on the default rule alone.
    max_factors : int
        The most to count.
    random_state : int
        Seeds the permutations, folds and subsamples.

    Returns
    -------
    FactorCount
        The number, and its evidence.
    """
    require_choice("method", method, RULES)
    require_choice("missing", missing, MISSING)
    most, seed = require_count("max_factors", max_factors, 1), seed_of(random_state)
    return count_factors(accept(X, covariates), method, most, seed, missing)


def penalty_path(
    X: Any,
    n_factors: int | str,
    *,
    penalty: str = "lasso",
    strengths: Any = None,
    n_strengths: int = GRID_SIZE,
    covariates: Any = None,
    **options: Any,
) -> PenaltyPath:
    """Fit a range of strengths, each starting from its neighbour's answer.

    Parameters
    ----------
    X : (n, p) array
        Any data that the estimators take. Gaps are filled once, by maximum likelihood.
    n_factors : int or "auto"
        From 0. "auto" takes the default rule of `choose_n_factors`.
    penalty : str
        "ridge", "lasso", "elastic-net" or "mcp".
    strengths : array, optional
        By default they run from an eighth of the noise level to where every factor is emptied, or from 0.01 to 10 for
        ridge.
    n_strengths : int
        How many there are by default.
    covariates : (n, k) DataFrame or array, optional
        Known effects to remove first.
    **options
        `standardize`, `weights`, `correlated`, `sample_noise`, `missing`, `l1_ratio`, `concavity`, `tol` (0.003 by
        default), `max_iter` and `random_state`, as in `PenalizedFactorAnalysis`.

    Returns
    -------
    PenaltyPath
        What each strength gives.
    """
    prior_named(penalty, among=Penalty)
    if refused := sorted({"strength", "n_init"} & options.keys()):
        raise InputError(f"A path takes no {refused[0]}: it fits each of `strengths` once, from its neighbour.")
    n_strengths = require_count("n_strengths", n_strengths, 1)
    if strengths is not None:
        strengths = sorted(require_strength(value) for value in np.ravel(strengths).tolist())
        if not strengths:
            raise InputError("strengths is empty. Give at least one, or None for the default range.")
    method, dataset = PenalizedFactorAnalysis(n_factors, penalty=penalty, **options)._start(X, covariates)
    return path_of(dataset, method, strengths, n_strengths)
