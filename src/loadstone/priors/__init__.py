"""Penalties and learned priors on the loadings."""

from dataclasses import fields

from loadstone.errors import InputError, is_number, require_choice
from loadstone.priors.adaptive import Adaptive
from loadstone.priors.fixed_penalty import Penalty
from loadstone.priors.penalties import Lasso
from loadstone.priors.prior import PRIORS, Prior

__all__ = ["PRIORS", "Adaptive", "Lasso", "Penalty", "Prior", "prior_named"]


def prior_named(name: str, l1_ratio: float = 0.5, concavity: float = 3.0, *, among: type = Prior) -> Prior:
    """Return the prior of this name, which must be `among` a class's. It takes such options as it has fields for."""
    require_choice("penalty", name, sorted(each for each, kind in PRIORS.items() if issubclass(kind, among)))
    if not (is_number(l1_ratio) and 0 <= l1_ratio <= 1):
        raise InputError(f"l1_ratio must be a number from 0 to 1, not {l1_ratio!r}.")
    if not (is_number(concavity) and concavity > 1):
        raise InputError(f"concavity must be a number above 1, not {concavity!r}.")
    shape = {"l1_ratio": float(l1_ratio), "concavity": float(concavity)}
    return PRIORS[name](**{field.name: shape[field.name] for field in fields(PRIORS[name]) if field.name in shape})
