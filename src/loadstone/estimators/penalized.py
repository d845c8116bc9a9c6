"""Factor models with shrunk or sparse loadings."""

from typing import Any, Self

import numpy as np

from loadstone.estimators.base import FactorEstimator
from loadstone.fitting import Fit
from loadstone.fitting.penalized import Penalized
from loadstone.model.factor_model import FactorModel
from loadstone.priors import prior_named


class PenalizedFactorAnalysis(FactorEstimator):
    """Scores and loadings that minimise squared error plus a penalty on the loadings.

    The objective is Σⱼ ‖zⱼ − Fλⱼ‖²/2n + penalty(Λ) on the analysed scale, with FᵀF/n = I. A zero loading is a
    selection under this model and strength. It does not show that the feature is unrelated to the factor.

    Parameters
    ----------
    n_factors : int or "auto"
        From 0. "auto" takes the default rule of `choose_n_factors`.
    penalty : str
        "ridge", "lasso", "elastic-net", "mcp", or "adaptive" for a spike-and-slab prior that is learned from the data
        and has no strength.
    strength : float, "auto", "cv" or "bic"
        "auto" is the threshold that 0.27% of pure noise passes (for ridge, the least held-out error), and "cv" has the
        least held-out error in five folds.
    standardize : bool
        Whether the analysed scale has unit variances or the input's.
    weights : (p,) array or "noise", optional
        Noise variances on the analysed scale, or "noise" for their maximum-likelihood values. The objective, and so the
        strength, then apply to each feature over its noise deviation.
    correlated : bool, optional
        Whether the factors may correlate. None is True for "adaptive" alone.
    sample_noise : {"equal", "estimate"}
        "estimate" weights each sample by the inverse of its noise variance.
    missing : {"auto", "random"}
        "auto" learns whether low values go missing more often. "random" takes it that they do not.
    n_init : int
        The number of starts. The first is the principal components after varimax, the others are random rotations of
        it, and the lowest objective wins.
    l1_ratio : float
        The share of the elastic net's strength that is the lasso's.
    concavity : float
        MCP stops shrinking at this many times its strength.
    tol : float, optional
        The fit ends when a step moves no factor's scores by more than this many standard deviations. None is 0.0001, or
        0.002 for "adaptive". Below 0.0001, all products are in float64.
    max_iter : int
        The most steps to take.
    random_state : int
        Seeds the starts and the folds.

    Attributes
    ----------
    loadings_ : (p, q) array
        On the analysed scale.
    factor_covariance_ : (q, q) array
        Φ.
    unique_variances_ : (p,) array
        All that the shrunk loadings leave of each feature's variance, on the analysed scale.
    unshrunk_loadings_ : (p, q) array
        Least squares on the same scores, on the analysed scale. `refit_model_` has them.
    inclusion_ : (p, q) array or None
        For "adaptive", the probability that each loading is not zero.
    variance_shares_, refit_variance_shares_ : (q,) array
        Each factor's share of the total variance, shrunk and unshrunk. The lasso's is far the smaller, so quote the
        refit's.
    emptied_factors_ : array
        Positions of the factors that kept at most one feature. Their loadings and scores are 0.
    strength_ : float or None
        The strength that was used; None for "adaptive".
    objective_, objective_history_ : float and array
        The final objective, and its value at each step. Giving up a factor raises it, and the history starts again
        there.
    start_objectives_, start_congruences_ : (n_init,) and (n_init, q) array
        Each start's objective, and the congruence of its loadings with those of the best start.
    record_ : dict
        How the fit was made, as plain JSON values.
    mean_, scale_, sample_weights_, n_factors_, n_factors_choice_, n_iter_, converged_, floor_features_, scorer_
        As in `FactorAnalysis`.
    """

    def __init__(
        self,
        n_factors: int | str = "auto",
        *,
        penalty: str = "lasso",
        strength: float | str = "auto",
        standardize: bool = True,
        weights: Any = None,
        correlated: bool | None = None,
        sample_noise: str = "equal",
        missing: str = "auto",
        n_init: int = 1,
        l1_ratio: float = 0.5,
        concavity: float = 3,
        tol: float | None = None,
        max_iter: int = 2000,
        random_state: Any = 0,
    ) -> None:
        self.n_factors = n_factors
        self.penalty = penalty
        self.strength = strength
        self.standardize = standardize
        self.weights = weights
        self.correlated = correlated
        self.sample_noise = sample_noise
        self.missing = missing
        self.n_init = n_init
        self.l1_ratio = l1_ratio
        self.concavity = concavity
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    @property
    def refit_model_(self) -> FactorModel:
        """The unshrunk regression of the features on the same scores, on the input scale."""
        return self.fit_.model(shrunk=False)

    def _method(self, **options: Any) -> Penalized:
        return Penalized(prior=prior_named(*map(options.pop, ("penalty", "l1_ratio", "concavity"))), **options)

    def _adopt(self, fit: Fit, n: int) -> Self:
        self.record_ = fit.record | {"n_iter": fit.n_iter, "converged": fit.converged}
        self.strength_, self.inclusion_, self.emptied_factors_ = fit.record["strength"], fit.inclusion, fit.emptied
        self.variance_shares_, self.refit_variance_shares_ = fit.variance_shares(), fit.variance_shares(shrunk=False)
        self.objective_, self.objective_history_ = (
            fit.record["objective"],
            np.array(fit.objectives[fit.record["best_start"]]),
        )
        self.start_objectives_ = np.array([history[-1] for history in fit.objectives])
        self.start_congruences_ = fit.start_congruences
        return super()._adopt(fit, n)
