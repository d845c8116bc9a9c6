"""The likelihood-ratio test of a factor model against an unrestricted covariance."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from loadstone.solvers.likelihood import Optimum


@dataclass(frozen=True, slots=True, kw_only=True)
class FitTest:
    """A small `p_value` says that the factors leave real covariance unexplained. It assumes Gaussian data.

    Attributes
    ----------
    discrepancy : float
        log|Σ| + tr(Σ⁻¹S) − log|S| − p.
    statistic : float
        The discrepancy times Bartlett's corrected sample size.
    dof : int
        The degrees of freedom.
    p_value : float or None
        None if there are no degrees of freedom.
    """

    discrepancy: float
    statistic: float
    dof: int
    p_value: float | None


def model_dof(p: int, q: int) -> int:
    """Return the number of covariances less the number of free parameters."""
    return ((p - q) ** 2 - p - q) // 2


def fit_test(fit: Optimum, n: int, sample_dof: int) -> FitTest | None:
    """Test a fit to `n` samples, or return None if their covariance is singular or was not formed."""
    p, q = fit.factors.loadings.shape
    if fit.log_det is None or fit.log_likelihood is None or sample_dof < p:
        return None
    discrepancy = max(-2 * fit.log_likelihood / n - p * (1 + np.log(2 * np.pi)) - fit.log_det, 0.0)
    statistic, dof = (sample_dof - (2 * p + 5) / 6 - 2 * q / 3) * discrepancy, model_dof(p, q)
    p_value = float(chdtrc(dof, statistic)) if dof > 0 else None
    return FitTest(discrepancy=float(discrepancy), statistic=float(statistic), dof=dof, p_value=p_value)
