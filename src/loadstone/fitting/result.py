"""A fitted model, and the kind of object that makes one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from loadstone.dataset.covariates import Coding
from loadstone.dataset.standardization import Scaling, Standardized
from loadstone.dataset.views import View
from loadstone.errors import InputError, is_number, require_choice, require_count, require_flag
from loadstone.fitting.scorer import Scorer
from loadstone.model.factor_model import FactorModel
from loadstone.model.orientation import factor_variances, orient
from loadstone.notes import Note
from loadstone.numerics.deferred import Deferred
from loadstone.observations.observation import Observation
from loadstone.selection.n_factors import FactorCount
from loadstone.selection.observation import MISSING
from loadstone.solvers.factors import FLOOR, Factors
from loadstone.solvers.fit_test import FitTest

_BY_FACTOR = ("loadings", "unshrunk_loadings", "score_map")  # the fields of a fit that turn with its factors
_BY_FEATURE = (
    *("loadings", "unique_variances", "unshrunk_loadings", "unshrunk_variances"),
    *("observed", "seen_means", "inclusion"),
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Method(ABC):
    """How to fit. The options are those of the estimators, and are checked here."""

    shrinks: ClassVar[bool] = False  # whether the loadings are smaller than a regression on the scores would make them

    n_factors: int | str = "auto"
    standardize: bool = True
    sample_noise: str = "equal"
    missing: str = "auto"
    tol: float | None = None
    max_iter: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.n_factors, str) and self.n_factors == "auto"):
            object.__setattr__(self, "n_factors", require_count("n_factors", self.n_factors, 0, '"auto" or '))
        require_choice("sample_noise", self.sample_noise, ("equal", "estimate"))
        require_choice("missing", self.missing, MISSING)
        object.__setattr__(self, "max_iter", require_count("max_iter", self.max_iter, 1))
        require_flag("standardize", self.standardize)
        if self.tol is not None and not (is_number(self.tol) and self.tol > 0):
            raise InputError(f"tol must be a positive number or None, not {self.tol!r}.")

    @property
    def is_sparse(self) -> bool:
        """Whether it makes exact zeros."""
        return False

    def units(self, scaling: Scaling) -> np.ndarray:
        """(active,) each feature's standard deviation on the analysed scale."""
        return np.ones(len(scaling.active)) if self.standardize else scaling.of_active(scaling.deviations)

    def for_features(self, columns: np.ndarray) -> Self:
        """The method for data that hold only these features."""
        return self

    def for_view(self, view: View) -> "Method":
        """The method by which a view is standardised, weighted and counted."""
        return self

    def having_counted(self, scaled: Standardized, counts: list[int]) -> tuple[Self, int]:
        """The method and the number of factors to solve with, once each view has its own number."""
        (q,) = counts
        return self, q

    def unrotated(self) -> Self:
        """The method without any rotation that it can spare, for a caller that will turn the factors itself."""
        return self

    @abstractmethod
    def dtype(self, shape: tuple[int, int]) -> str:
        """The type of the products for data of this shape."""

    @abstractmethod
    def solve(self, scaled: Standardized, q: int) -> "Fit":
        """Fit `q` factors, and orient them."""

    @abstractmethod
    def refit(self, scaled: Standardized, q: int) -> "Fit":
        """As the `method` of a fit, fit other samples alike: from a fresh start, roughly, silently and unoriented."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class ViewPart:
    """What one of several views has for itself in a `Fit`."""

    columns: slice
    sample_weights: np.ndarray | None = None  # of its own samples
    count: FactorCount | None = None
    observation: Observation = field(default_factory=Observation)


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    """A model of p features with q factors, on the analysed scale. A constant feature has a row of zeros."""

    method: Method
    scaling: Scaling
    coding: Coding
    loadings: np.ndarray  # (p, q)
    unique_variances: np.ndarray  # (p,)
    factor_covariance: np.ndarray  # (q, q)
    unshrunk_loadings: np.ndarray  # (p, q) of the regression on the same scores
    unshrunk_variances: np.ndarray  # (p,) the unique variances that go with those
    total_variance: float
    score_map: np.ndarray  # (active, q): scores = standardised profiles @ score_map
    converged: bool
    n_iter: int
    record: dict[str, Any] = field(default_factory=dict)  # how it was made, as plain JSON values
    notes: tuple[Note, ...] = ()
    sample_weights: np.ndarray | None = None  # (n,) with mean 1, if they were estimated
    count: FactorCount | None = None  # the evidence, if the number of factors was chosen
    observed: np.ndarray = field(default_factory=lambda: np.empty(0))  # (p,) cells of each feature that were no gaps
    artefact_variances: np.ndarray | float = 0.0  # (p,) what the factors that were set apart as artefacts carry
    seen_means: np.ndarray | None = None  # (p,) of those cells, on the input scale
    observation: Observation = field(default_factory=Observation)
    predictive: Deferred[Factors] | None = None  # of the standardised active features; a rough refit has none
    test: FitTest | None = None
    inclusion: np.ndarray | None = None  # (p, q) probabilities that the loadings are not zero
    objectives: tuple[list[float], ...] = ()  # of a descent: at each step, for each start
    start_congruences: np.ndarray | None = None  # (starts, q) of each start's loadings with the best start's
    parts: tuple[ViewPart, ...] = ()  # if it has several views

    @classmethod
    def of(
        cls,
        method: Method,
        scaling: Scaling,
        loadings: np.ndarray,
        unique_variances: np.ndarray,
        unshrunk: tuple[np.ndarray, np.ndarray] | None = None,
        **fields: Any,
    ) -> "Fit":
        """Make a fit from loadings and variances of the standardised active features, as solvers give them."""
        units = method.units(scaling)

        def analysed(loadings: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            loadings = loadings if method.standardize else loadings * units[:, None]
            return scaling.expanded(loadings), scaling.expanded(variances * units**2)

        shrunk = analysed(loadings, unique_variances)
        unshrunk = shrunk if unshrunk is None else analysed(*unshrunk)
        fields |= {"loadings": shrunk[0], "unique_variances": shrunk[1]}
        return cls(
            method=method, scaling=scaling, unshrunk_loadings=unshrunk[0], unshrunk_variances=unshrunk[1], **fields
        )

    def oriented(self) -> "Fit":
        """The same fit with its factors in their one order and sign."""
        turn = orient(self.loadings, self.factor_covariance)
        unsigned = {"inclusion": self.inclusion, "start_congruences": self.start_congruences}
        turned: Any = {name: turn.columns(each, signed=False) for name, each in unsigned.items() if each is not None}
        turned |= {name: turn.columns(getattr(self, name)) for name in _BY_FACTOR}
        return replace(self, factor_covariance=turn.covariance(self.factor_covariance), **turned)

    def turned(self, turn: np.ndarray) -> "Fit":
        """The same dense fit with its uncorrelated factors turned by an orthogonal (q, q) matrix."""
        turned: Any = {name: getattr(self, name) @ turn for name in _BY_FACTOR}
        return replace(self, **turned)

    def apart(self) -> list["Fit"]:
        """Each view's rows of the model, as a fit that scores by that view alone."""
        return [self._of_view(part) for part in self.parts] or [self]

    def without_emptied(self) -> "Fit":
        """The same fit of uncorrelated factors, without those that have no loading."""
        kept: Any = {name: np.delete(getattr(self, name), self.emptied, axis=1) for name in (*_BY_FACTOR, "inclusion")}
        return replace(self, factor_covariance=np.eye(self.n_factors - len(self.emptied)), **kept)

    def _of_view(self, part: ViewPart) -> "Fit":
        own: Any = {name: getattr(self, name)[part.columns] for name in _BY_FEATURE}
        own |= {name: getattr(part, name) for name in ("sample_weights", "count", "observation")}
        scaling = self.scaling.take(part.columns)
        variance = float(np.square(self.method.units(scaling)).sum())
        view = replace(self, scaling=scaling, total_variance=variance, parts=(), predictive=None, **own)
        return replace(view, score_map=view.scorer.factors.score_map())

    @property
    def n_factors(self) -> int:
        return self.loadings.shape[1]

    @property
    def mean(self) -> np.ndarray:
        """(p,) on the input scale."""
        return self.scaling.coefficients[:, 0]

    @property
    def scale(self) -> np.ndarray:
        """(p,) the analysed scale is (X − mean) / scale."""
        return np.where((self.scaling.deviations > 0) & self.method.standardize, self.scaling.deviations, 1.0)

    @property
    def emptied(self) -> np.ndarray:
        """Positions of the factors that have no loading."""
        return np.flatnonzero(~self.loadings.any(axis=0))

    @property
    def floor_features(self) -> np.ndarray:
        """Positions of the features whose unique variance is on its floor."""
        return np.asarray(self.scaling.active[self.scorer.factors.unique_variances <= FLOOR * (1 + 1e-9)])

    def variance_shares(self, shrunk: bool = True) -> np.ndarray:
        """(q,) each factor's share of the total variance."""
        loadings = self.loadings if shrunk else self.unshrunk_loadings
        return factor_variances(loadings, self.factor_covariance) / self.total_variance

    def model(self, shrunk: bool = True) -> FactorModel:
        """The model on the input scale."""
        loadings = self.loadings if shrunk else self.unshrunk_loadings
        unique, scale = self.unique_variances if shrunk else self.unshrunk_variances, self.scale
        return FactorModel(loadings * scale[:, None], unique * scale**2, self.factor_covariance, self.mean)

    def predictive_model(self) -> FactorModel:
        """The model of a new sample with average covariates, on the input scale."""
        factors = self.scorer.on_input_scale(self.scorer.predictive())
        return FactorModel(factors.loadings, factors.unique_variances, mean=self.mean)

    @cached_property
    def scorer(self) -> Scorer:
        """The part that new samples need, and that is saved."""
        # Several views' loadings are posterior means, which predict one view from another better than a regression's.
        model = (
            (self.loadings, self.unique_variances) if self.parts else (self.unshrunk_loadings, self.unshrunk_variances)
        )
        units, (loadings, unique) = self.method.units(self.scaling), map(self.scaling.of_active, model)
        loadings = loadings if self.method.standardize else loadings / units[:, None]
        factors = Factors.of(loadings, unique / units**2, self.factor_covariance)
        predictive = self.predictive or Deferred.ready(factors)
        return Scorer(
            scaling=self.scaling,
            coding=self.coding,
            score_map=self.score_map,
            factors=factors,
            predictive=predictive,
            observations=tuple(part.observation for part in self.parts) or (self.observation,),
            starts=tuple(part.columns.start for part in self.parts) or (0,),
        )
