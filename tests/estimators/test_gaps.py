import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import golub, planted, with_gaps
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


def test_the_fit_is_near_the_maximum_of_the_observed_likelihood():
    X = with_gaps(np.random.default_rng(1).normal(size=(80, 5)) @ np.vstack([np.eye(4), np.ones(4)]), 0.15)
    fit = ls.FactorAnalysis(1).fit(X)
    model = fit.model_

    def loss(v):
        return -observed_likelihood(X, v[:4], np.outer(v[4:8], v[4:8]) + np.diag(np.exp(v[8:])))

    start = np.concatenate([model.mean, model.loadings[:, 0], np.log(model.unique_variances)])
    assert fit.log_likelihood_ == pytest.approx(-loss(start), abs=1e-8)
    assert loss(start) - minimize(loss, start).fun < 0.1  # sampling alone costs half a nat for each of 12 parameters


def test_one_gap_hardly_moves_the_fit():
    X = planted(40, 300, 2).X
    gapped = X.copy()
    gapped[0, 0] = np.nan
    assert_allclose(*(ls.FactorAnalysis(2).fit(data).loadings_[1:] for data in (gapped, X)), atol=5e-3)


def test_a_sample_with_most_values_missing_keeps_its_scores():
    X = planted(100, 1500, 3).X
    gapped = np.vstack([with_gaps(X[:20], 0.7), X[20:]])
    complete, partial = (ls.FactorAnalysis(3).fit_transform(data)[:20].ravel() for data in (X, gapped))
    assert np.polyfit(complete, partial, 1)[0] == pytest.approx(1, abs=0.03)


def test_impute_and_scores_are_conditional_means():
    frame = pd.DataFrame(with_gaps(planted(60, 12, 2).X * 3 + 10, 0.2)).add_prefix("g")
    fit = ls.FactorAnalysis(2, rotation="oblimin").fit(frame)
    filled, scores, model = fit.impute(frame), fit.transform(frame), fit.model_
    sigma, predictive = model.covariance(), fit.predictive_model_.covariance()

    assert filled.columns.equals(frame.columns)
    for i, row in enumerate(frame.to_numpy()):
        seen = ~np.isnan(row)
        weights = np.linalg.solve(sigma[np.ix_(seen, seen)], (row - model.mean)[seen])
        expected = predictive[:, seen] @ np.linalg.solve(predictive[np.ix_(seen, seen)], (row - model.mean)[seen])
        assert_allclose(filled.iloc[i], model.mean + expected, atol=1e-9)
        assert (filled.iloc[i][seen] == row[seen]).all()
        assert_allclose(scores[i], weights @ model.loadings[seen] @ model.factor_covariance, atol=1e-9)


def test_absent_features_score_as_gaps_do():
    from loadstone.estimators.inputs import accept

    X = planted(50, 80, 2).X
    fit, present = ls.FactorAnalysis(2).fit(X), np.arange(80) % 3 > 0
    restricted = fit.scorer_.restricted(np.flatnonzero(present)).scores(accept(X[:, present]))
    assert_allclose(restricted, fit.transform(np.where(present, X, np.nan)), atol=1e-10)


def test_an_empty_sample_is_named_and_scores_zero():
    X = planted(40, 60, 2).X
    X[3] = np.nan
    with pytest.warns(ls.LoadstoneWarning, match="row 3"):
        scores = ls.FactorAnalysis(2).fit_transform(X)
    assert not scores[3].any()
    assert_allclose(np.delete(scores, 3, 0), ls.FactorAnalysis(2).fit_transform(np.delete(X, 3, 0)), atol=1e-2)


@pytest.mark.parametrize("sample_noise", ["equal", "estimate"])
def test_gaps_in_an_array_that_makes_a_factor_are_not_extrapolated(sample_noise):
    X = planted(40, 600, 2, 0, np.where(np.arange(40) == 0, 4.0, 1.0)).X
    gapped = with_gaps(X, 0.1)
    fit = ls.FactorAnalysis(3, sample_noise=sample_noise).fit(gapped)
    assert np.square(fit.impute(gapped) - X).sum() < np.square(np.nanmean(gapped, axis=0) - X)[np.isnan(gapped)].sum()
    assert (np.sqrt(fit.model_.total_variances) < 1.5 * np.nanstd(gapped, axis=0)).all()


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


@pytest.mark.parametrize("q", [0, 3])
@pytest.mark.parametrize("block", [np.s_[:20, 100:], np.s_[:80, 100:], np.s_[:30, ::3]], ids=["few", "most", "third"])
def test_blocks_of_gaps_make_no_factors(q, block):
    rng = np.random.default_rng(q)
    X = rng.normal(size=(100, q)) @ rng.normal(0, 0.7, (q, 600)) + rng.normal(size=(100, 600))
    X[block] = np.nan
    assert ls.choose_n_factors(X).n_factors == q


def test_the_noise_edge_of_a_pattern_is_that_of_simulated_noise():
    from loadstone.matrix import as_matrix
    from loadstone.selection.mask_edge import noise_edge_of

    mask = np.ones((150, 600))
    mask[:100, 150:] = 0
    rng = np.random.default_rng(0)
    simulated = np.mean([np.linalg.norm(mask * rng.normal(size=mask.shape), 2) ** 2 for _ in range(5)])
    assert noise_edge_of(as_matrix(mask), np.ones(600)) == pytest.approx(simulated, rel=0.05)  # finite sizes fall short
    assert noise_edge_of(as_matrix(mask[100:]), np.ones(600)) == pytest.approx((50**0.5 + 600**0.5) ** 2, rel=0.005)


def test_a_covariate_of_many_levels_is_fitted_with_the_factors():
    truth, pairs = planted(120, 200, 2), np.repeat(np.arange(60), 2).astype(str)
    X = truth.X + np.repeat(np.random.default_rng(0).normal(0, 3, (60, 200)), 2, axis=0)
    gapped = with_gaps(X, 0.1)
    fit, complete = (ls.FactorAnalysis(2, tol=0.02).fit(data, covariates=pairs) for data in (gapped, X))
    sizes = [np.linalg.norm(each.model_.loadings) for each in (fit, complete)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.02)  # a regression on the pairs alone would lose a tenth
    assert np.median(np.abs(fit.impute(gapped, pairs) - X)[np.isnan(gapped)]) < 1.1  # the effects alone have 2.0


def test_random_gaps_in_a_real_study_are_filled_better_than_by_the_mean_and_within_its_range():
    X = golub().to_numpy()[:, :1000]
    gapped = with_gaps(X, 0.1)
    filled = ls.FactorAnalysis(10).fit(gapped).impute(gapped)
    assert np.linalg.norm(filled - X) < 0.9 * np.linalg.norm((np.nanmean(gapped, axis=0) - X)[np.isnan(gapped)])
    assert X.min() - 0.15 * np.ptp(X) < filled.min() < filled.max() < X.max() + 0.15 * np.ptp(X)
    assert_allclose(filled, ls.FactorAnalysis(10, missing="random").fit(gapped).impute(gapped))


def test_surplus_factors_converge_with_gaps_too():
    X = with_gaps(planted(100, 500, 3).X, 0.2)
    assert ls.FactorAnalysis(8).fit(X).score(X) * 100 > ls.FactorAnalysis(8, tol=1e-6).fit(X).log_likelihood_ - 0.05
