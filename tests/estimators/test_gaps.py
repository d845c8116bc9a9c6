import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import planted, with_gaps
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import loadstone as ls


def observed_likelihood(X, mean, covariance):
    seen = ~np.isnan(X)
    return sum(
        multivariate_normal(mean[s], covariance[np.ix_(s, s)]).logpdf(X[(seen == s).all(axis=1)][:, s]).sum()
        for s in np.unique(seen, axis=0)
        if s.any()
    )


def test_em_finds_the_maximum_of_the_observed_likelihood():
    X = with_gaps(np.random.default_rng(1).normal(size=(80, 5)) @ np.vstack([np.eye(4), np.ones(4)]), 0.15)
    fit = ls.FactorAnalysis(1).fit(X)
    model = fit.model_

    def loss(v):
        return -observed_likelihood(X, v[:4], np.outer(v[4:8], v[4:8]) + np.diag(np.exp(v[8:])))

    start = np.concatenate([model.mean, model.loadings[:, 0], np.log(model.unique_variances)])
    assert fit.log_likelihood_ == pytest.approx(-loss(start), abs=1e-8)
    assert loss(start) - minimize(loss, start).fun < 1e-5


@pytest.mark.filterwarnings("ignore::loadstone.errors.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(60, 200), (120, 400)], ids=["float64", "float32"])
def test_no_step_lowers_the_likelihood(shape):
    X = with_gaps(planted(*shape, 2).X, 0.3)
    totals = [ls.FactorAnalysis(4, max_iter=steps).fit(X).score(X) for steps in range(1, 14)]
    assert (np.diff(totals) >= 0).all()
    assert totals[-1] > totals[0]


def test_a_sample_with_most_values_missing_keeps_its_scores():
    X = planted(100, 1500, 3).X
    gapped = np.vstack([with_gaps(X[:20], 0.7), X[20:]])
    complete, partial = (ls.FactorAnalysis(3).fit_transform(data)[:20].ravel() for data in (X, gapped))
    assert np.polyfit(complete, partial, 1)[0] == pytest.approx(1, abs=0.03)


def test_impute_and_scores_are_conditional_means():
    frame = pd.DataFrame(with_gaps(planted(60, 12, 2).X * 3 + 10, 0.2)).add_prefix("g")
    fit = ls.FactorAnalysis(2, rotation="oblimin").fit(frame)
    filled, scores, model = fit.impute(frame), fit.transform(frame), fit.model_
    sigma = model.covariance()

    assert filled.columns.equals(frame.columns)
    for i, row in enumerate(frame.to_numpy()):
        seen = ~np.isnan(row)
        weights = np.linalg.solve(sigma[np.ix_(seen, seen)], (row - model.mean)[seen])
        assert_allclose(filled.iloc[i], model.mean + sigma[:, seen] @ weights, atol=1e-9)
        assert (filled.iloc[i][seen] == row[seen]).all()
        assert_allclose(scores[i], weights @ model.loadings[seen] @ model.factor_covariance, atol=1e-9)


def test_absent_features_score_as_gaps_do():
    from loadstone.estimators.inputs import accept

    X = planted(50, 80, 2).X
    fit, present = ls.FactorAnalysis(2).fit(X), np.arange(80) % 3 > 0
    restricted = fit.scorer_.restricted(present).scores(accept(X[:, present]))
    assert_allclose(restricted, fit.transform(np.where(present, X, np.nan)), atol=1e-10)


def test_an_empty_sample_is_named_and_scores_zero():
    X = planted(40, 60, 2).X
    X[3] = np.nan
    with pytest.warns(ls.LoadstoneWarning, match="row 3"):
        scores = ls.FactorAnalysis(2).fit_transform(X)
    assert not scores[3].any()
    assert_allclose(np.delete(scores, 3, 0), ls.FactorAnalysis(2).fit_transform(np.delete(X, 3, 0)), atol=1e-3)


def test_gaps_in_a_bad_array_are_filled_well_with_weights_and_warned_about_without():
    X = planted(40, 600, 2, 0, np.where(np.arange(40) == 0, 4.0, 1.0)).X
    gapped = with_gaps(X, 0.1)
    with pytest.warns(ls.LoadstoneWarning, match="extrapolated"):
        ls.FactorAnalysis(3).fit(gapped)
    filled = ls.FactorAnalysis(3, sample_noise="estimate").fit(gapped).impute(gapped)
    assert np.square(filled - X).sum() < np.square(np.nanmean(gapped, axis=0) - X)[np.isnan(gapped)].sum()


@pytest.mark.parametrize("n_factors", [3, "auto"])
def test_features_that_are_hardly_observed_are_left_out_and_named(n_factors):
    X = planted(100, 300, 3).X + 10
    gapped = X.copy()
    gapped[:, 0], gapped[1:, 1], gapped[2:, 2], gapped[5:, 3] = np.nan, np.nan, np.nan, np.nan
    gapped[:, 4] = np.where(np.arange(100) < 30, 7.3, np.nan)
    with pytest.warns(ls.LoadstoneWarning, match="5 features"):
        fit = ls.FactorAnalysis(n_factors).fit(gapped)
    filled = fit.impute(gapped)

    assert_allclose(fit.transform(X), ls.FactorAnalysis(3).fit_transform(X[:, 5:]), atol=2e-3)
    assert np.isnan(filled[:, 0]).all()
    assert_allclose(filled[:, 1], X[0, 1])


def test_a_feature_that_a_whole_batch_lacks_stays_near_its_mean():
    X, batch = planted(60, 300, 2).X, np.repeat(list("abc"), 20)
    X[:20, :30] = X[20:40, 30:60] = X[40:, 60:90] = np.nan
    plain, shifted = (ls.FactorAnalysis(2).fit(X + offset, covariates=batch) for offset in (0, 25))
    assert_allclose(shifted.impute(X + 25, batch), plain.impute(X, batch) + 25, atol=1e-3)


@pytest.mark.parametrize(("q", "block"), [(0, np.s_[:50, :1000]), (3, np.s_[:30, ::3]), (3, np.s_[:20, ::5])])
def test_blocks_of_gaps_make_no_factors(q, block):
    X = planted(100, 2000, q).X
    X[block] = np.nan
    assert ls.choose_n_factors(X).n_factors == q


def test_surplus_factors_converge_with_gaps_too():
    X = with_gaps(planted(100, 500, 3).X, 0.2)
    assert ls.FactorAnalysis(8).fit(X).score(X) * 100 > ls.FactorAnalysis(8, tol=1e-6).fit(X).log_likelihood_ - 0.05
