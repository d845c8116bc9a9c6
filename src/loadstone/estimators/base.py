"""What the two estimators share: the steps of a fit, its attributes, and the methods that use them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import array_api_compat
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from loadstone import memory
from loadstone.dataset.covariates import Coding
from loadstone.dataset.standardization import Scaling, Standardized
from loadstone.errors import ConvergenceWarning, InputError, counted, examples, require_choice
from loadstone.estimators.inputs import Data, accept, require_count, require_flag, seed_of, warn
from loadstone.estimators.n_factors import report_limit
from loadstone.fitting.scorer import Scorer
from loadstone.matrix.products import COLUMNS
from loadstone.model.factor_model import FactorModel
from loadstone.model.orientation import Orientation, orient
from loadstone.numerics.devices import like, namespace, to_host
from loadstone.selection import n_factors as rules
from loadstone.selection import sample_noise
from loadstone.solvers.likelihood import FLOOR
from loadstone.solvers.scoring import sample_fit

_EXTRAPOLATED = 2.0  # a feature's common variance, over the whole variance of its observed cells


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Solution:
    """What an estimator found: a row for each active feature, on the analysed scale, not yet oriented."""

    loadings: np.ndarray  # (active, q)
    unique_variances: np.ndarray  # (active,)
    factor_covariance: np.ndarray  # (q, q)
    score_map: np.ndarray  # (active, q): scores = analysed profiles @ score_map
    unshrunk: np.ndarray  # (active, q) the loadings without a penalty; the same array if there is none
    unshrunk_variances: np.ndarray  # (active,) the unique variances that go with them
    n_iter: int
    converged: bool
    shift: np.ndarray | None = None  # (active, k) on the standardised scale; see `LikelihoodFit.shift`


class FactorEstimator(TransformerMixin, BaseEstimator, ABC):
    """The base of `FactorAnalysis` and `PenalizedFactorAnalysis`."""

    n_factors: int | str
    standardize: bool
    sample_noise: str
    tol: float | None
    max_iter: int
    random_state: Any

    @abstractmethod
    def _fit(self, study: Standardized, q: int, data: Data, coding: Coding) -> None:
        """Solve for `q` factors, call `_adopt`, and set the attributes that are this estimator's own."""

    @abstractmethod
    def _dtype(self, shape: tuple[int, int]) -> str:
        """The type of the products for data of this shape."""

    @abstractmethod
    def resample(self, study: Standardized, q: int) -> Solution:
        """Fit other samples as this fitted estimator was fitted: from a fresh start, roughly, and silently."""

    @property
    def is_sparse(self) -> bool:
        """Whether the fit makes exact zeros."""
        return False

    def for_features(self, columns: np.ndarray) -> Self:
        """Return an estimator whose `resample` suits data that hold only these features."""
        return self

    def fit(self, X: Any, y: Any = None, covariates: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : (n, p) samples by features: an array, DataFrame, SciPy sparse matrix, Dask array, CuPy array, PyTorch
            tensor, or an HDF5 or Zarr array on disk. NaN marks a gap. It is never changed or transformed.
        y : ignored.
        covariates : (n, k) known effects to remove first: a DataFrame, Series or array. Text, boolean and
            categorical columns count as categories.
        """
        data = self._start(X)
        with data.raw.threading():
            self._fit(*self._prepare(data, covariates))
        return self

    def _start(self, X: Any) -> Data:
        """Forget any earlier fit, so that a failure cannot leave it under the new features' names."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        data = accept(X, self, reset=True)
        self._sample_ids = data.sample_ids
        return data

    def _prepare(self, data: Data, covariates: Any) -> tuple[Standardized, int, Data, Coding]:
        """Check the options, weight the samples, and settle the number of factors."""
        self._check_options()
        study, coding = data.standardized(covariates, self._dtype(data.raw.shape))
        self._seed = seed_of(self.random_state)
        weighted, automatic = self.sample_noise == "estimate", self.n_factors == "auto"
        q = 0 if automatic else self._possible(study.dof, study.Z.shape[1])
        study = study.supporting(q)
        balanced = sample_noise.balance(study) if weighted or automatic else study
        self.n_factors_choice_ = report_limit(rules.balanced(balanced, seed=self._seed)) if automatic else None
        q = q if self.n_factors_choice_ is None else self.n_factors_choice_.n_factors
        memory.require_room_for_results(*data.raw.shape, q)
        study = (balanced if weighted else study).supporting(q)
        q = (
            min(q, rules.largest_possible(study.dof, study.Z.shape[1]))
            if automatic
            else self._possible(study.dof, study.Z.shape[1])
        )
        study, self.sample_weights_note_ = sample_noise.refine(study, q, self._seed) if weighted else (study, None)
        data.warn_of_constants(study.scaling.deviations)
        self._unobserved = np.flatnonzero(study.observed == 0)
        self.sample_weights_ = np.ones(data.raw.shape[0]) if study.weights is None else study.weights
        return study, q, data, coding

    def transform(self, X: Any, covariates: Any = None) -> Any:
        """Return the (n, q) scores. A sample scores the same alone as in a batch, and gaps are allowed."""
        check_is_fitted(self, "scorer_")
        data = accept(X, self)
        scores = self.scorer_.scores(data, covariates)
        on_device = array_api_compat.is_array_api_obj(X) and namespace(data.raw.template) is not np
        return like(scores, data.raw.template) if on_device else scores

    def fit_transform(self, X: Any, y: Any = None, covariates: Any = None) -> Any:
        """Fit, and return the scores of `X`."""
        return self.fit(X, covariates=covariates).transform(X, covariates=covariates)

    def inverse_transform(self, F: Any) -> np.ndarray:
        """Return the (n, p) profiles that (n, q) scores imply, on the input scale and at average covariates."""
        check_is_fitted(self, "scorer_")
        F = np.asarray(to_host(F) if array_api_compat.is_array_api_obj(F) else F, dtype=np.float64)
        if F.ndim != 2 or F.shape[1] != self.n_factors_:
            raise InputError(f"Scores must have the shape (samples, {self.n_factors_}), not {F.shape}.")
        return np.asarray(F @ (self.loadings_ * self.scale_[:, None]).T + self.mean_)

    def score_samples(self, X: Any, covariates: Any = None) -> np.ndarray:
        """Return each sample's (n,) log-likelihood under `model_`, from its observed cells."""
        check_is_fitted(self, "scorer_")
        Z, scaling = self.scorer_.view(accept(X, self), covariates), self.scorer_.scaling
        deviations, scale = scaling.deviations[scaling.active], self.scale_[scaling.active]
        loadings = self.loadings_[scaling.active] @ _root(self.factor_covariance_) * scale[:, None]
        unique = self.unique_variances_[scaling.active] * scale**2
        return sample_fit(Z.adjusted(columns=deviations), loadings, unique).log_densities

    def score(self, X: Any, y: Any = None, covariates: Any = None) -> float:
        """Return the mean log-likelihood of the samples."""
        return float(self.score_samples(X, covariates).mean())

    def impute(self, X: Any, covariates: Any = None) -> Any:
        """Return a copy of `X` with each NaN replaced by its conditional mean. A DataFrame stays one.

        A feature that the fit never observed has no such mean, and keeps its gaps.
        """
        check_is_fitted(self, "scorer_")
        data, scorer = accept(X, self), self.scorer_
        factors = scorer.assess(scorer.view(data, covariates)).factors
        scaling = scorer.scaling
        right = np.hstack([scaling.spread(scorer.loadings) * scaling.deviations[:, None], scaling.coefficients])
        left, raw = np.hstack([factors, scorer.design(data, covariates)]), data.raw.dense().adjusted(dtype="float64")
        values = raw.filled(left, right).to_numpy()
        if self._unobserved.size:
            values[:, self._unobserved] = raw.take(self._unobserved, COLUMNS).to_numpy()
        if hasattr(X, "columns") and hasattr(X, "index"):
            return type(X)(values, index=X.index, columns=X.columns)
        return values

    @property
    def model_(self) -> FactorModel:
        """The fitted model, on the input scale."""
        check_is_fitted(self, "scorer_")
        return self._on_input_scale(self.loadings_, self.unique_variances_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the factors' names, F1 to Fq."""
        check_is_fitted(self, "scorer_")
        _check_feature_names_in(self, input_features, generate_names=False)
        return np.array(factor_names(self.n_factors_), dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_options(self) -> None:
        if not (isinstance(self.n_factors, str) and self.n_factors == "auto"):
            require_count("n_factors", self.n_factors, 0, '"auto" or ')
        require_choice("sample_noise", self.sample_noise, ("equal", "estimate"))
        require_count("max_iter", self.max_iter, 1)
        require_flag("standardize", self.standardize)
        if self.tol is not None and not (isinstance(self.tol, Real) and 0 < float(self.tol) < np.inf):
            raise InputError(f"tol must be a positive number or None, not {self.tol!r}.")

    def _possible(self, dof: int, p: int) -> int:
        """Return the number of factors that was asked for, if the data can bear it."""
        q, largest = int(self.n_factors), rules.largest_possible(dof, p)
        if q > largest:
            why = f"the {p} feature(s) that vary" if largest == p - 1 else f"the samples' {dof} degree(s) of freedom"
            raise InputError(
                f"Cannot fit {counted(q, 'factor')}: the largest possible number is {largest}, one fewer than {why}."
            )
        return q

    def analysed_deviations(self, scaling: Scaling) -> np.ndarray:
        """(active,) each feature's standard deviation on the analysed scale."""
        deviations = scaling.deviations[scaling.active]
        return np.ones_like(deviations) if self.standardize else deviations

    def _adopt(self, solution: Solution, scaling: Scaling, data: Data, coding: Coding) -> Orientation:
        """Orient `solution` and set the shared attributes. Return the orientation, for anything else to follow."""
        orientation = orient(solution.loadings, solution.factor_covariance)
        scaling, units = scaling.shifted(solution.shift), self.analysed_deviations(scaling)
        unshrunk = orientation.columns(solution.unshrunk)
        self.loadings_ = scaling.spread(orientation.columns(solution.loadings))
        self.unshrunk_loadings_ = scaling.spread(unshrunk)
        self.unshrunk_loadings_.flags.writeable = False  # the scorer may share it
        self.unique_variances_ = scaling.spread(solution.unique_variances)
        self.factor_covariance_ = phi = orientation.covariance(solution.factor_covariance)
        self.mean_ = scaling.coefficients[:, 0].copy()
        self.scale_ = scaling.spread(scaling.deviations[scaling.active] / units, fill=1.0)
        self.n_factors_, self.n_iter_, self.converged_ = len(phi), solution.n_iter, solution.converged

        score_map = solution.score_map @ orientation.matrix
        if not np.array_equal(phi, np.eye(len(phi))):
            unshrunk = unshrunk @ _root(phi)
        if not self.standardize:
            score_map, unshrunk = score_map * units[:, None], unshrunk / units[:, None]
        unique = solution.unshrunk_variances / units**2
        self.scorer_ = Scorer(
            scaling=scaling, coding=coding, score_map=score_map, loadings=unshrunk, unique_variances=unique
        )
        self.floor_features_ = scaling.active[unique <= FLOOR * (1 + 1e-9)]
        if self.floor_features_.size:
            warn(
                f"The unique variance of {counted(self.floor_features_.size, 'feature')} ended on its floor of "
                f"{FLOOR:.1%} ({examples(data.features(self.floor_features_))}). Too many factors, a duplicated "
                "feature or an outlier is the usual cause."
            )
        if solution.shift is not None:  # only a fit with gaps can give a feature more variance than it shows
            self._warn_of_extrapolation(data)
        if not solution.converged:
            warn(
                f"The fit stopped after {counted(solution.n_iter, 'step')}, short of its tolerance. "
                "Raise max_iter, or fit fewer factors.",
                ConvergenceWarning,
            )
        return orientation

    def _warn_of_extrapolation(self, data: Data) -> None:
        inflated = self.scorer_.scaling.active[np.square(self.scorer_.loadings).sum(axis=1) > _EXTRAPOLATED]
        if inflated.size:
            warn(
                f"The loadings and filled values of {counted(inflated.size, 'feature')} are extrapolated and may be "
                f"far off ({examples(data.features(inflated))}): their gaps fall in the few samples that make some "
                'factor. Fit fewer factors, or use sample_noise="estimate".'
            )

    def _on_input_scale(self, loadings: np.ndarray, unique_variances: np.ndarray) -> FactorModel:
        scale = self.scale_
        return FactorModel(loadings * scale[:, None], unique_variances * scale**2, self.factor_covariance_, self.mean_)


def factor_names(q: int) -> list[str]:
    """Return F1 to Fq."""
    return [f"F{k + 1}" for k in range(q)]


def _root(covariance: np.ndarray) -> np.ndarray:
    """Return the symmetric square root, which turns loadings into those of uncorrelated factors."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray((vectors * np.sqrt(np.maximum(values, 0.0))) @ vectors.T)
