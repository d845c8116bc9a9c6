"""The options of one analysis, checked before any work starts."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from loadstone.errors import InputError, require_choice
from loadstone.estimators.base import FactorEstimator
from loadstone.estimators.inputs import require_count
from loadstone.estimators.maximum_likelihood import FactorAnalysis
from loadstone.model.rotation import ROTATIONS
from loadstone.preprocessing.steps import TRANSFORMS


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Options:
    """The keywords of `analyze`, which describes them."""

    n_factors: int | str
    rotation: str | None
    penalty: str | None
    strength: float | str
    standardize: bool
    samples: Any
    features: Any
    samples_in: str | None
    transform: str
    min_detected: float | None
    top: int | None
    layer: str | None
    covariates: Any
    categorical: Any
    sample_noise: str
    gene_sets: Any
    n_splits: int
    random_state: int
    device: str
    scheduler: str | None

    def __post_init__(self) -> None:
        require_choice("rotation", self.rotation, ("auto", *ROTATIONS, "none", None))
        require_choice("transform", self.transform, TRANSFORMS)
        require_choice("sample_noise", self.sample_noise, ("auto", "equal", "estimate"))
        require_count("The number of splits", self.n_splits, 0)
        require_count("The seed", self.random_state, 0)
        if self.top is not None:
            require_count("top", self.top, 2)
        share = self.min_detected
        if share is not None and not (isinstance(share, Real) and 0 <= float(share) <= 1):
            raise InputError(f"min_detected is a share of the samples, from 0 to 1, not {share!r}.")
        if not self.is_penalized and self.strength != "auto":
            raise InputError("A strength needs a penalty. Add one, such as --penalty lasso, or leave the strength out.")
        if self.is_penalized and self.rotation not in ("auto", "varimax" if self.penalty == "ridge" else "none"):
            raise InputError(
                f"The rotation {self.rotation!r} cannot go with a penalty: a sparse penalty sets the rotation, "
                "and ridge is reported after varimax. Leave one of them out."
            )
        if self.scheduler is not None and self.device != "cpu":
            raise InputError("A fit runs on a device or on a cluster, not on both. Leave one of them out.")
        self.estimator("equal")._check_options()

    @property
    def is_penalized(self) -> bool:
        return self.penalty not in (None, "none")

    def estimator(self, sample_noise: str) -> FactorEstimator:
        """Return the estimator that these options ask for, not yet fitted."""
        shared: Any = {"standardize": self.standardize, "sample_noise": sample_noise, "random_state": self.random_state}
        if not self.is_penalized:
            return FactorAnalysis(
                self.n_factors, rotation="varimax" if self.rotation == "auto" else self.rotation, **shared
            )
        from loadstone.estimators.penalized import PenalizedFactorAnalysis

        return PenalizedFactorAnalysis(self.n_factors, penalty=str(self.penalty), strength=self.strength, **shared)
