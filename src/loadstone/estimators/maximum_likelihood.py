"""The common-factor model, fitted by maximum likelihood."""

from typing import Any, Self

from loadstone.errors import require_count
from loadstone.estimators.base import FactorEstimator
from loadstone.fitting import Fit
from loadstone.fitting.maximum_likelihood import MaximumLikelihood


class FactorAnalysis(FactorEstimator):
    """Σ = ΛΦΛᵀ + Ψ by exact maximum likelihood, for wide, tall or square data.

    Parameters
    ----------
    n_factors : int or "auto"
        From 0. "auto" takes the default rule of `choose_n_factors`.
    rotation : str or None
        "varimax", "quartimax", "promax", "oblimin", "geomin", or None (also "none").
    standardize : bool
        Whether the analysed scale, on which the rotation acts, has unit variances or the input's. Σ is the same either
        way.
    sample_noise : {"equal", "estimate"}
        "estimate" weights each sample by the inverse of its noise variance.
    missing : {"auto", "random"}
        "auto" learns whether low values go missing more often. "random" takes it that they do not.
    kaiser : bool
        Whether to rotate rows of unit length. That gives features of pure noise full weight.
    tol : float, optional
        How many nats of total log-likelihood the fit may end short of the optimum. None is 0.02, or rounding error for
        a small problem. Below 0.001 all products are in float64.
    max_iter : int
        The most steps to take.
    random_state : int
        Seeds the starting vectors.

    Attributes
    ----------
    loadings_ : (p, q) array
        On the analysed scale.
    factor_covariance_ : (q, q) array
        Φ.
    unique_variances_ : (p,) array
        On the analysed scale.
    mean_, scale_ : (p,) array
        The analysed scale is ``(X - mean_) / scale_``.
    sample_weights_ : (n,) array
        With mean 1. If they come from a subsample of the features, `sample_weights_note_` says so.
    n_factors_, n_iter_ : int
        The numbers of factors and of steps.
    converged_ : bool
        Whether the fit reached `tol`.
    n_factors_choice_ : FactorCount or None
        The evidence behind "auto".
    floor_features_ : array
        Positions of the features whose unique variance is on its floor.
    log_likelihood_ : float
        The total over the training samples, in nats, on the input scale.
    fit_test_ : FitTest or None
        The likelihood-ratio test. It needs complete data, with more samples than features.
    scorer_ : object
        The stored map behind `transform`.
    """

    def __init__(
        self,
        n_factors: int | str = "auto",
        *,
        rotation: str | None = "varimax",
        standardize: bool = True,
        sample_noise: str = "equal",
        missing: str = "auto",
        kaiser: bool = False,
        tol: float | None = None,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.n_factors = n_factors
        self.rotation = rotation
        self.standardize = standardize
        self.sample_noise = sample_noise
        self.missing = missing
        self.kaiser = kaiser
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit_covariance(self, S: Any, n_samples: int) -> Self:
        """Fit to a covariance matrix. The mean is taken as 0.

        Parameters
        ----------
        S : (p, p) array
            A covariance or correlation matrix.
        n_samples : int
            The number of samples that it came from.
        """
        n, (method, covariance) = require_count("n_samples", n_samples, 2), self._start(S)
        self._sample_ids, self._has_mean = None, False
        return self._adopt(method.fit_covariance(covariance, n), n)

    def _method(self, **options: Any) -> MaximumLikelihood:
        return MaximumLikelihood(**options)

    def _adopt(self, fit: Fit, n: int) -> Self:
        self.log_likelihood_, self.fit_test_ = fit.record["log_likelihood"], fit.test
        return super()._adopt(fit, n)
