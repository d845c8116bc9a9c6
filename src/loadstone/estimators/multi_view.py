"""The bare fit of several views: no reading, preprocessing or checks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from loadstone import fitting, notes
from loadstone.dataset.covariates import Coding
from loadstone.dataset.design import Design
from loadstone.dataset.views import Dataset, View
from loadstone.errors import InputError, listed
from loadstone.estimators.base import FactorEstimator
from loadstone.estimators.inputs import accept
from loadstone.fitting import Method
from loadstone.fitting.joint import Joint
from loadstone.matrix import Matrix, products
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.matrix.tiles import Tile, tiled
from loadstone.model.orientation import factor_names
from loadstone.reading.overlap import require_overlap


class MultiViewFactorAnalysis(FactorEstimator):
    """Factors of several views of the same samples, with a learned sparse prior for each factor in each view.

    This is the fit that `analyze` makes of several views. It takes a dict of matrices that are ready to be fitted, each
    with samples in rows. Those of DataFrames and AnnData are joined by id, and may be absent from any view. Bare arrays
    must hold the same samples in the same order.

    Parameters
    ----------
    n_factors : int or "auto"
        By default, those that the views show, with the shared ones counted once.
    standardize : bool
        Whether loadings are those of features with unit variance. The fit itself does not depend on it.
    sample_noise : {"equal", "estimate"}
        Whether each sample has a noise level of its own in each view.
    missing : {"auto", "random"}
        Whether to learn, for each view, if low values go missing more often.
    tol : float, optional
        The largest step of any factor's scores at which to stop, in standard deviations.
    max_iter : int
        The most steps.
    random_state : int, Generator or None
        Seeds every random choice.

    Attributes
    ----------
    loadings_ : (p, q) array
        Posterior means for all the views' features, one view after another.
    inclusion_ : (p, q) array
        The probabilities that the loadings are not zero.
    view_features_ : dict of slices
        Each view's rows of those.
    view_variance_ : DataFrame
        Each factor's share of each view's variance.
    """

    def __init__(
        self,
        n_factors: int | str = "auto",
        *,
        standardize: bool = True,
        sample_noise: str = "equal",
        missing: str = "auto",
        tol: float | None = None,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.n_factors, self.standardize, self.sample_noise, self.missing = (
            n_factors,
            standardize,
            sample_noise,
            missing,
        )
        self.tol, self.max_iter, self.random_state = tol, max_iter, random_state

    def _method(self, **options: Any) -> Method:
        return Joint(**options)

    def fit(self, X: Any, y: Any = None, covariates: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : dict or MuData
            Two or more views by name. NaN marks a gap.
        y : None
            Ignored.
        covariates : DataFrame, Series or array, optional
            Known effects to remove first, with a row for each sample of any view.
        """
        method, dataset = self._fresh_method(), _joined(X, covariates)
        if len(dataset.views) < 2:
            raise InputError("There is only one view. Fit it with FactorAnalysis or PenalizedFactorAnalysis.")
        require_overlap({view.name: pd.Index(dataset.sample_ids[view.rows]) for view in dataset.views})
        self._sample_ids, self._has_mean = dataset.sample_ids, True
        views = tuple(replace(view, is_binary=_is_binary(view.matrix)) for view in dataset.views)
        fit = fitting.fit(replace(dataset, views=views), method)
        self._bounds = {view.name: (0, 1) if view.is_binary else (None, None) for view in views}
        self._features = {view.name: view.feature_ids for view in dataset.views}
        self.view_features_ = {name: part.columns for name, part in zip(self._features, fit.parts, strict=True)}
        shares = [own.variance_shares() for own in fit.apart()]
        self.view_variance_ = pd.DataFrame(shares, pd.Index(self._features, name="view"), factor_names(fit.n_factors))
        self.inclusion_, self.n_features_in_ = fit.inclusion, len(fit.loadings)
        return self._adopt(fit, len(dataset.sample_ids))

    def transform(self, X: Any, covariates: Any = None) -> pd.DataFrame:
        """Return the scores of the samples in any subset of the views, in the order in which they first come.

        Parameters
        ----------
        X : dict of matrices
            Any of the fitted views, as `fit` takes them.
        covariates : DataFrame, optional
            Those of these samples, if the fit had any.
        """
        dataset = self._accept(X, covariates)
        return pd.DataFrame(self.scorer_.scores(dataset), dataset.sample_ids, self.get_feature_names_out())

    def impute(self, X: Any, covariates: Any = None) -> dict[str, pd.DataFrame]:
        """Return every sample in every view, with what is missing at its expected value under the factors.

        A view of zeros and ones gets probabilities. `Analysis.impute` predicts whole views better, since it is not
        confined to the factors.

        Parameters
        ----------
        X : dict of matrices
            Any of the fitted views, as `fit` takes them.
        covariates : DataFrame, optional
            Those of these samples, if the fit had any.
        """
        dataset = self._accept(X, covariates)
        seen, predictors = self.scorer_.imputed(dataset)
        expected = self.scorer_.prediction(self.scorer_.predictive(), predictors)
        filled = seen.filled(expected.left, expected.right)
        tables = {}
        for name, span in self.view_features_.items():
            values = filled.take(np.arange(self.n_features_in_)[span], COLUMNS).to_numpy()
            tables[name] = pd.DataFrame(values, dataset.sample_ids, self._features[name]).clip(*self._bounds[name])
        return tables

    def _accept(self, X: Any, covariates: Any) -> Dataset:
        """Return the data with all the fitted features, of which an absent view's are gaps."""
        check_is_fitted(self, "fit_")
        given = _joined(X, covariates, self.fit_.coding)
        for view in given.views:
            if view.name not in self._features:
                raise InputError(f"The model has no view {view.name!r}. Its views are {listed(list(self._features))}.")
            if not view.feature_ids.equals(self._features[view.name]):
                raise InputError(f"The features of {view.name} are not those that were fitted, in the same order.")
        if len(named := {view.name: view for view in given.views}) == len(self._features):
            return replace(given, views=tuple(named[name] for name in self._features))
        tiles = [Tile(view.matrix, np.asarray(view.rows), self.view_features_[view.name]) for view in given.views]
        return replace(given, views=(View(tiled(tiles, (len(given.sample_ids), self.n_features_in_))),))


def _is_binary(matrix: Matrix) -> bool:
    """Tell whether the values are zeros and ones: those equal their squares. One row rules out most matrices."""
    if not np.isin(np.nan_to_num(matrix.take(np.arange(1), ROWS).to_numpy()), (0, 1)).all():
        return False
    sums, squares = matrix.masked().compute(products.t_times(np.ones((matrix.shape[0], 1))), products.column_squares())
    return np.array_equal(sums[:, 0], squares)


def _joined(X: Any, covariates: Any, coding: Coding | None = None) -> Dataset:
    tables = getattr(X, "mod", X)
    if not isinstance(tables, Mapping) or not tables:
        raise InputError(f"X must be a dict of views, such as {{'rna': a, 'protein': b}}, not a {type(X).__name__}.")
    views, ids = [], []
    for name, table in tables.items():
        with notes.about(str(name)):
            is_annotated = hasattr(table, "obs_names")
            own = accept(table.X if is_annotated else table)
            samples, features = (
                (table.obs_names, table.var_names) if is_annotated else (own.sample_ids, own.view.feature_ids)
            )
            if samples is not None and not samples.is_unique:
                raise InputError("Sample ids are repeated. Give each sample its own id.")
        features = pd.RangeIndex(own.matrix.shape[1]) if features is None else features
        views.append(View(own.matrix, features, name=str(name)))
        ids.append(samples)
    if any(each is None for each in ids):
        if len({view.matrix.shape[0] for view in views}) > 1:
            raise InputError(
                "Views without sample ids must have the same rows. Give DataFrames, or fill rows with NaN."
            )
        known = next((each for each in ids if each is not None), pd.RangeIndex(views[0].matrix.shape[0]))
        ids = [known if each is None else each for each in ids]
    every = ids[0].append(ids[1:]).unique()
    views = [replace(view, rows=every.get_indexer(own)) for view, own in zip(views, ids, strict=True)]
    return Dataset(tuple(views), Design.of(len(every), covariates, every, coding), every)
