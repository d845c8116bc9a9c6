"""Penalties on single loadings. Each knows its cost, its slope and its update of one coefficient."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from loadstone.errors import InputError, require_choice

PENALTIES = ("ridge", "lasso", "elastic-net", "mcp")


@dataclass(frozen=True, slots=True, kw_only=True)
class Penalty:
    """The elastic net, τ|λ| + γλ²/2. Ridge has no `threshold` τ, and the lasso has no `ridge` γ.

    Another penalty overrides `costs`, `slopes` and `update`.
    """

    threshold: float = 0.0  # in the units of a loading
    ridge: float = 0.0  # a pure number

    @property
    def strength(self) -> float:
        return self.threshold + self.ridge

    def rescaled(self, factor: float) -> Self:
        """The penalty that does the same to data that are `factor` times as large."""
        return replace(self, threshold=self.threshold * factor)

    def costs(self, loadings: np.ndarray) -> np.ndarray:
        """The penalty on each loading."""
        size = np.abs(loadings)
        return size * (self.threshold + self.ridge / 2 * size if self.ridge else self.threshold)

    def slopes(self, loadings: np.ndarray) -> np.ndarray:
        """The derivative of `costs` at loadings that are not zero."""
        return self.threshold * np.sign(loadings) + self.ridge * loadings

    def update(self, b: np.ndarray, g: float = 1.0) -> np.ndarray:
        """Minimise gλ²/2 − bλ + cost(λ) for each entry of `b`."""
        shrunk = b - b.clip(-self.threshold, self.threshold)
        if g + self.ridge != 1:
            shrunk /= g + self.ridge
        return shrunk


@dataclass(frozen=True, slots=True, kw_only=True)
class MinimaxConcave(Penalty):
    """Zhang's (2010) penalty: the lasso's slope at zero, falling to none at `concavity` times the threshold."""

    concavity: float

    def costs(self, loadings: np.ndarray) -> np.ndarray:
        size = np.minimum(np.abs(loadings), self.concavity * self.threshold)
        return size * (self.threshold - size / (2 * self.concavity))

    def slopes(self, loadings: np.ndarray) -> np.ndarray:
        return np.sign(loadings) * np.maximum(self.threshold - np.abs(loadings) / self.concavity, 0)

    def update(self, b: np.ndarray, g: float = 1.0) -> np.ndarray:
        if g * self.concavity <= 1:  # the sum is concave near zero, so a loading is all or nothing
            return np.where(b * b > g * self.concavity * self.threshold**2, b / g, 0.0)
        shrunk, limit = b - b.clip(-self.threshold, self.threshold), np.abs(b) / g
        return (shrunk / (g - 1 / self.concavity)).clip(-limit, limit)


@dataclass(frozen=True, slots=True)
class Family:
    """The penalties of one name and shape, by strength. Creating one checks the options."""

    name: str
    l1_ratio: float = 0.5
    concavity: float = 3.0

    def __post_init__(self) -> None:
        require_choice("penalty", self.name, PENALTIES)
        if not (is_number(self.l1_ratio) and 0 <= self.l1_ratio <= 1):
            raise InputError(f"l1_ratio must be a number from 0 to 1, not {self.l1_ratio!r}.")
        if not (is_number(self.concavity) and self.concavity > 1):
            raise InputError(f"concavity must be a number above 1, not {self.concavity!r}.")

    @property
    def sparse_share(self) -> float:
        """The share of the strength that is a threshold."""
        return {"ridge": 0.0, "elastic-net": float(self.l1_ratio)}.get(self.name, 1.0)

    def at(self, strength: float) -> Penalty:
        """Return the penalty of this strength."""
        strength, share = float(strength), self.sparse_share
        if self.name == "mcp":
            return MinimaxConcave(threshold=strength, concavity=float(self.concavity))
        return Penalty(threshold=strength * share, ridge=strength * (1 - share))


def is_number(value: Any) -> bool:
    """Tell whether `value` is a finite real number."""
    return isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))


def require_strength(value: Any, alternatives: str = "") -> float:
    """Refuse a strength unless it is a number of at least 0."""
    if not (is_number(value) and value >= 0):
        raise InputError(f"strength must be {alternatives}a number of at least 0, not {value!r}.")
    return float(value)


def sweep(penalty: Penalty, cross: np.ndarray, gram: np.ndarray, loadings: np.ndarray) -> None:
    """Take one round of coordinate descent on each column's λᵀGλ/2 − bᵀλ + cost, in place.

    `cross` and `loadings` are (q, p), and `gram` is (q, q) with a positive diagonal.
    """
    others = (gram - np.diag(gram.diagonal())).astype(loadings.dtype)
    for k in range(len(gram)):
        loadings[k] = penalty.update(cross[k] - others[k] @ loadings, float(gram[k, k]))
