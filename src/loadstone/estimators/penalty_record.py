"""What a penalised fit says about itself: its record, and its warnings."""

from typing import TYPE_CHECKING, Any

import numpy as np

from loadstone.errors import counted, examples
from loadstone.estimators.base import factor_names
from loadstone.estimators.inputs import warn

if TYPE_CHECKING:
    from loadstone.estimators.penalized import PenalizedFactorAnalysis

_MOSTLY_SHRUNK = 1.0  # a ridge above this leaves under half of each loading, and a quarter of the variance


def record_of(fit: "PenalizedFactorAnalysis", tol: float, n_collapsed: int) -> dict[str, Any]:
    """Return how the fit was made and how it ended, as plain JSON values."""
    shape: dict[str, float] = {}
    if fit.penalty == "mcp":
        shape = {"concavity": float(fit.concavity)}
    elif fit.penalty == "elastic-net" and fit._penalty is not None and fit.strength_:
        shape = {"l1_ratio": 1 - fit._penalty.ridge / fit.strength_}
    rule = fit.strength if isinstance(fit.strength, str) else "given"
    weights = fit.weights if isinstance(fit.weights, str | None) else "given"
    agreement = np.delete(fit.start_congruences_, fit.emptied_factors_, axis=1)
    return {
        "normalisation": "scores of unit variance, " + ("correlated" if fit._correlated else "uncorrelated"),
        "rotation": "set by the penalty" if fit.is_sparse else "varimax",
        "penalty": fit.penalty,
        **shape,
        "strength": fit.strength_,
        "strength_rule": None if fit.strength_ is None else rule,
        "weights": "learned" if fit.penalty == "adaptive" else weights,
        "start": "principal components after varimax",
        "n_init": len(fit.start_objectives_),
        "best_start": int(fit.start_objectives_.argmin()),
        "least_start_congruence": float(agreement.min(initial=1.0)),
        "objective": fit.objective_,
        "tol": float(tol),
        "n_iter": int(fit.n_iter_),
        "converged": bool(fit.converged_),
        "nonzero_share": float(np.count_nonzero(fit.loadings_) / max(fit.loadings_.size, 1)),
        "variance_explained": float(fit.variance_shares_.sum()),
        "refit_variance_explained": float(fit.refit_variance_shares_.sum()),
        "emptied_factors": [factor_names(fit.n_factors_)[k] for k in fit.emptied_factors_],
        "n_collapsed": n_collapsed,
    }


def warn_of_losses(fit: "PenalizedFactorAnalysis", n_collapsed: int) -> None:
    """Say if factors were emptied, or if a ridge has left little of the signal."""
    if emptied := fit.record_["emptied_factors"]:
        collapsed = f", {n_collapsed} after collapsing onto one feature" if n_collapsed else ""
        weaker = " or use a weaker penalty" if fit.is_sparse and fit.strength_ else ""
        warn(
            f"{len(emptied)} of {counted(fit.n_factors_, 'factor')} emptied ({examples(emptied)}){collapsed}. "
            f"An emptied factor has loadings and scores of 0. Fit fewer factors{weaker}."
        )
    if fit._penalty is not None and (ridge := fit._penalty.ridge) > _MOSTLY_SHRUNK and fit.loadings_.any():
        warn(
            f"A ridge of {ridge:.3g} shrinks most of the signal away: each loading keeps at most "
            f"{1 / (1 + ridge):.1%} of its size. refit_model_ holds the unshrunk loadings."
        )
