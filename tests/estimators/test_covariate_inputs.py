"""Covariates and masks mean the same, whatever brings them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.model_selection import GridSearchCV

import loadstone as ls

RNG = np.random.default_rng(0)
KNOWN = pd.DataFrame({"age": RNG.normal(50, 10, 90), "dose": RNG.normal(size=90)})
EFFECTS = RNG.normal(size=(2, 20))
X = KNOWN.to_numpy() @ EFFECTS + RNG.normal(size=(90, 2)) @ RNG.normal(size=(2, 20)) + RNG.normal(size=(90, 20))


def test_polars_covariates_go_by_name():
    frame = pytest.importorskip("polars").DataFrame(KNOWN.to_dict("list"))
    scores = ls.FactorAnalysis(2).fit(X, covariates=frame).transform(X, covariates=frame.select("dose", "age"))
    assert_allclose(scores, ls.FactorAnalysis(2).fit_transform(X, covariates=KNOWN))


def test_a_date_is_a_number():
    dates = KNOWN.assign(age=pd.Timestamp("2020-01-01") + pd.to_timedelta(KNOWN["age"], "D"))
    assert_allclose(*(ls.FactorAnalysis(2).fit_transform(X, covariates=each) for each in (dates, KNOWN)), atol=1e-3)


def test_one_wild_value_of_a_covariate_is_pointed_out():
    with pytest.warns(ls.LoadstoneWarning, match="'age' is -999 in one sample"):
        ls.FactorAnalysis(2).fit(X, covariates=KNOWN.assign(age=[-999, *KNOWN["age"][1:]]))


def test_a_grid_search_scores_without_the_covariates_that_it_does_not_pass_on():
    search = GridSearchCV(ls.FactorAnalysis(), {"n_factors": [0, 1, 2]}, cv=3, error_score="raise")
    assert search.fit(X, covariates=KNOWN).best_params_ == {"n_factors": 2}
    design = np.c_[np.ones(90), (KNOWN - KNOWN.mean()) / KNOWN.std(ddof=0)]
    effects = np.linalg.lstsq(design, X)[0][1:]
    model = search.best_estimator_.model_
    dense = multivariate_normal(X.mean(axis=0), model.covariance() + effects.T @ effects)
    assert search.score(X) == pytest.approx(dense.logpdf(X).mean(), rel=1e-5)


@pytest.mark.parametrize("chunks", [(30, 20), (45, 7)])
@pytest.mark.parametrize("dtype", [float, int])
def test_masked_dask_chunks_keep_their_mask(chunks, dtype):
    gaps = RNG.random(X.shape) < 0.1
    masked = np.ma.masked_array(np.where(gaps, 9999, X).astype(dtype), gaps)
    lazy = pytest.importorskip("dask.array").from_array(masked, chunks=chunks, asarray=False)
    assert_allclose(ls.FactorAnalysis(1).fit(lazy).mean_, ls.FactorAnalysis(1).fit(masked).mean_, atol=1e-2)
