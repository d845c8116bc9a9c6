"""Latent factor models of high-dimensional genomic profiles.

Public names load on first use, so that importing the package costs almost nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "ConvergenceWarning": "errors",
    "InputError": "errors",
    "LoadstoneWarning": "errors",
    "FactorModel": "model.factor_model",
    "align": "model.alignment",
    "FactorAnalysis": "estimators.maximum_likelihood",
    "PenalizedFactorAnalysis": "estimators.penalized",
    "choose_n_factors": "estimators.n_factors",
    "penalized_loadings": "priors.fixed_scores",
    "penalty_path": "estimators.path",
    "compare_with_pca": "checks.pca",
    "diagnose": "checks.diagnosis",
    "stability": "checks.replication",
    "Profiles": "reading.profiles",
    "read": "reading.read",
    "Analysis": "analysis",
    "analyze": "analysis",
    "load": "analysis",
}
__all__ = [*_HOMES, "plot"]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module(f"{__name__}.plot")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
