"""What a fit needs to know of a penalty or a learned prior, and the list of them all."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

from loadstone.solvers.alternation import Scheme
from loadstone.solvers.problem import Problem

PRIORS: dict[str, type["Prior"]] = {}


@dataclass(frozen=True, kw_only=True)
class Prior(ABC):
    """A belief about the loadings. A subclass that has a `name` is thereby a choice of ``penalty=``."""

    name: ClassVar[str]
    description: ClassVar[str]  # ends the sentence "The model was fitted by …"
    tol: ClassVar[float] = 1e-4  # the default, in standard deviations of the scores
    correlated: ClassVar[bool] = False  # whether the factors are so by default

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            PRIORS[cls.name] = cls

    @property
    def sparse_share(self) -> float:
        """The share of its strength that makes exact zeros."""
        return 1.0

    def rescaled(self, factor: float) -> Self:
        """The prior that does the same to data that are `factor` times as large."""
        return self

    @abstractmethod
    def scheme(self, problem: Problem, correlated: bool) -> Scheme:
        """Return the two half-steps that fit `problem` under this prior."""
