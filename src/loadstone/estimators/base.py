"""What the estimators share: a `Fit` behind scikit-learn's names and methods."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from loadstone import fitting
from loadstone.dataset.covariates import Coding
from loadstone.dataset.views import Dataset
from loadstone.errors import InputError
from loadstone.estimators.inputs import accept, seed_of
from loadstone.fitting import Fit, Method
from loadstone.matrix import Matrix
from loadstone.matrix.products import COLUMNS
from loadstone.model.factor_model import FactorModel
from loadstone.model.orientation import factor_names
from loadstone.numerics.devices import like, namespace, on_host
from loadstone.solvers.factors import Factors


class FactorEstimator(TransformerMixin, BaseEstimator, ABC):
    """The base of `FactorAnalysis`, `PenalizedFactorAnalysis` and `MultiViewFactorAnalysis`."""

    @abstractmethod
    def _method(self, **options: Any) -> Method:
        """Return the method that has these `options`: the parameters, with a seed for `random_state`."""

    def fit(self, X: Any, y: Any = None, covariates: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : (n, p) array
            Samples by features: an array, DataFrame, SciPy sparse matrix, Dask array, CuPy array, PyTorch tensor, or an
            HDF5 or Zarr array on disk. NaN marks a gap. It is never changed or transformed.
        y : None
            Ignored.
        covariates : (n, k) DataFrame, Series or array, optional
            Known effects to remove first. Text, boolean and categorical columns count as categories.
        """
        method, dataset = self._start(X, covariates)
        self._sample_ids, self._has_mean = dataset.sample_ids, True
        return self._adopt(fitting.fit(dataset, method), dataset.matrix.shape[0])

    def _start(self, X: Any, covariates: Any = None) -> tuple[Any, Dataset]:
        return self._fresh_method(), accept(X, covariates, self)

    def _fresh_method(self) -> Method:
        """Forget any earlier fit, so that a failure cannot leave it under the new features' names."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        options = self.get_params(deep=False)
        return self._method(seed=seed_of(options.pop("random_state")), **options)

    def _adopt(self, fit: Fit, n: int) -> Self:
        self.fit_, self.scorer_ = fit, fit.scorer
        self.loadings_, self.unshrunk_loadings_ = fit.loadings, fit.unshrunk_loadings
        self.unshrunk_loadings_.flags.writeable = False  # the scorer shares it
        self.unique_variances_, self.factor_covariance_ = fit.unique_variances, fit.factor_covariance
        self.mean_, self.scale_, self.floor_features_ = fit.mean.copy(), fit.scale, fit.floor_features
        self.n_factors_, self.n_factors_choice_ = fit.n_factors, fit.count
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        self.sample_weights_ = np.ones(n) if fit.sample_weights is None else fit.sample_weights
        self.sample_weights_note_ = next((note.text for note in fit.notes if note.kind == "subsample"), None)
        return self

    def _accept(self, X: Any, covariates: Any) -> Dataset:
        check_is_fitted(self, "fit_")
        return accept(X, covariates, self, self.fit_.coding)

    def transform(self, X: Any, covariates: Any = None) -> Any:
        """Return the (n, q) scores. A sample scores the same alone as in a batch, and gaps are allowed.

        Parameters
        ----------
        X : (n, p) array
            Samples on the fitted features, of any kind that `fit` takes.
        covariates : (n, k) DataFrame or array, optional
            Those of these samples, if the fit had any.
        """
        dataset = self._accept(X, covariates)
        scores, template = self.scorer_.scores(dataset), dataset.matrix.template
        output = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        # A frame that `set_output` asks for lives on the host.
        return like(scores, template) if output == "default" and namespace(template) is not np else scores

    def fit_transform(self, X: Any, y: Any = None, covariates: Any = None) -> Any:
        """Fit, and return the scores of `X`.

        Parameters
        ----------
        X : (n, p) array
            As in `fit`.
        y : None
            Ignored.
        covariates : (n, k) DataFrame, Series or array, optional
            As in `fit`.
        """
        return self.fit(X, covariates=covariates).transform(X, covariates=covariates)

    def inverse_transform(self, F: Any) -> np.ndarray:
        """Return the (n, p) profiles that scores imply, on the input scale and at average covariates.

        Parameters
        ----------
        F : (n, q) array
            The scores.
        """
        check_is_fitted(self, "fit_")
        F = np.asarray(on_host(F), dtype=np.float64)
        if F.ndim != 2 or F.shape[1] != self.n_factors_:
            raise InputError(f"Scores must have the shape (samples, {self.n_factors_}), not {F.shape}.")
        return np.asarray(F @ (self.loadings_ * self.scale_[:, None]).T + self.mean_)

    def score_samples(self, X: Any, covariates: Any = None) -> np.ndarray:
        """Return each sample's (n,) log-likelihood under `model_`, from its observed cells.

        Parameters
        ----------
        X : (n, p) array
            Samples on the fitted features, of any kind that `fit` takes.
        covariates : (n, k) DataFrame or array, optional
            Those of these samples, if the fit had any.
        """
        dataset = self._accept(X, covariates)
        return self._log_densities(self.scorer_.standardized(dataset), np.empty((len(self.mean_), 0)))

    def score(self, X: Any, y: Any = None, covariates: Any = None) -> float:
        """Return the mean log-likelihood of the samples.

        A grid search gives the covariates to `fit` alone. Without them, they count as further independent factors,
        which have the effects that were fitted.

        Parameters
        ----------
        X : (n, p) array
            Samples on the fitted features, of any kind that `fit` takes.
        y : None
            Ignored.
        covariates : (n, k) DataFrame or array, optional
            Those of these samples, if the fit had any.
        """
        check_is_fitted(self, "fit_")
        if covariates is not None or not self.fit_.coding.covariates:
            return float(self.score_samples(X, covariates).mean())
        means, effects = np.hsplit(self.fit_.scaling.coefficients, [1])
        scorer = replace(self.scorer_, scaling=replace(self.fit_.scaling, coefficients=means))
        return float(self._log_densities(scorer.standardized(accept(X, None, self, Coding())), effects).mean())

    def _log_densities(self, Z: Matrix, effects: np.ndarray) -> np.ndarray:
        """Judge standardised data by the model with (p, k) more loadings, on the input scale."""
        scaling, scale, q = self.fit_.scaling, self.scale_, self.n_factors_
        covariance = np.eye(q + effects.shape[1])
        covariance[:q, :q] = self.factor_covariance_
        loadings = np.hstack([self.loadings_ * scale[:, None], effects])
        factors = Factors.of(loadings, self.unique_variances_ * scale**2, covariance).take(scaling.active)
        return factors.assess(Z.limited(None).adjusted(columns=scaling.of_active(scaling.deviations))).log_densities

    def impute(self, X: Any, covariates: Any = None) -> Any:
        """Return a copy of `X` with each NaN replaced by its expected value. A DataFrame stays one.

        That is its mean under `predictive_model_`, given the sample's other values and, where low values go missing,
        that it did. A feature that the fit never observed keeps its gaps.

        Parameters
        ----------
        X : (n, p) array
            Samples on the fitted features, of any kind that `fit` takes.
        covariates : (n, k) DataFrame or array, optional
            Those of these samples, if the fit had any.
        """
        dataset = self._accept(X, covariates)
        values = self.scorer_.imputed(dataset)[0].to_numpy()
        if (unobserved := np.flatnonzero(self.fit_.observed == 0)).size:
            values[:, unobserved] = dataset.matrix.take(unobserved, COLUMNS).to_numpy()
        return values if dataset.sample_ids is None else type(X)(values, index=X.index, columns=X.columns)

    @property
    def model_(self) -> FactorModel:
        """The fitted model, on the input scale."""
        check_is_fitted(self, "fit_")
        return self.fit_.model()

    @property
    def predictive_model_(self) -> FactorModel:
        """The model to expect of new samples, on the input scale. Its factors are not those of `model_`."""
        check_is_fitted(self, "fit_")
        return self.fit_.predictive_model()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the factors' names, F1 to Fq.

        Parameters
        ----------
        input_features : (p,) array of str, optional
            Checked against the fitted features.
        """
        check_is_fitted(self, "fit_")
        if input_features is not None:
            if not np.array_equal(input_features, getattr(self, "feature_names_in_", input_features)):
                raise InputError("input_features is not equal to feature_names_in_.")
            if len(input_features) != len(self.mean_):
                raise InputError(f"input_features should have length equal to the {len(self.mean_)} fitted features.")
        return np.array(factor_names(self.n_factors_), dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
