import numpy as np
import pytest
from planted import planted

import loadstone as ls
from loadstone.checks import replication
from loadstone.checks.grades import are_settled
from loadstone.matrix.subsets import subset_of


@pytest.mark.parametrize("estimator", [ls.FactorAnalysis(4), ls.PenalizedFactorAnalysis(3)], ids=["ml", "lasso"])
@pytest.mark.filterwarnings("ignore::loadstone.errors.LoadstoneWarning")
def test_noise_does_not_replicate(estimator):
    X = np.random.default_rng(0).normal(size=(60, 1500))
    result = ls.stability(estimator.fit(X), X, 10)
    assert result.replication.max() < 0.15
    assert result.subspace_replication < 0.15
    assert result.score_shrinkage.max() < 0.6  # real factors keep over 0.9


def test_intervals_cover_the_planted_loadings():
    covered, strong = [], []
    for seed in range(6):
        truth = planted(100, 600, 3, seed)
        fit = ls.FactorAnalysis(3).fit(truth.X)
        result, target = ls.stability(fit, truth.X), ls.align(truth.standardized_loadings, fit.loadings_).loadings
        covered.append(np.abs(fit.loadings_ - target) < 1.96 * result.standard_errors)
        strong.append(np.abs(target) > 0.5)
        assert result.replication.min() > 0.8
        assert result.selection_frequency[strong[-1]].mean() > 0.95
        assert result.selection_frequency[target == 0].mean() < 0.02
    assert 0.92 <= np.mean(covered) <= 0.98
    assert np.array(covered)[np.array(strong)].mean() >= 0.9


def test_a_subsample_is_stated_and_keeps_the_top_features(monkeypatch):
    monkeypatch.setattr(replication, "subset_of", lambda shape, seed, **_: subset_of(shape, seed, most=(60, 300)))
    X = planted(120, 900, 2).X
    fit = ls.FactorAnalysis(2).fit(X)
    result = ls.stability(fit, X, 3)
    assert "60 of 120 samples" in result.note
    assert np.isfinite(result.standard_errors[np.abs(fit.loadings_).argmax(axis=0)]).all()
    assert np.isnan(result.standard_errors).any()


def test_too_few_samples_are_refused_and_no_factors_are_ordinary():
    X = planted(5, 40, 1).X
    assert ls.stability(ls.FactorAnalysis(0).fit(X), X).replication.shape == (0,)
    with pytest.raises(ls.InputError, match="at least 6 samples"):
        ls.stability(ls.FactorAnalysis(1).fit(X), X)


def test_scores_agree_on_a_sparse_factor_whose_loadings_are_diluted_and_not_on_noise():
    X = np.random.default_rng(0).normal(size=(100, 6000))
    X[:50, :80] += 6
    result = ls.stability(ls.FactorAnalysis(2).fit(X), X, 5)
    assert result.replication[0] < 0.5
    assert result.score_agreement[0] > 0.95
    assert abs(result.score_agreement[1]) < 0.5


def test_a_paired_design_is_split_by_pair_and_its_errors_are_right():
    truth, pairs = planted(120, 600, 2), [f"p{i // 2}" for i in range(120)]
    fit = ls.FactorAnalysis(2).fit(truth.X, covariates=pairs)
    result, target = ls.stability(fit, truth.X, covariates=pairs), ls.align(truth.standardized_loadings, fit.loadings_)
    assert result.replication.min() > 0.8
    assert 0.92 <= np.mean(np.abs(fit.loadings_ - target.loadings) < 1.96 * result.standard_errors) <= 0.98


def test_given_noise_variances_follow_a_subsample_of_features(monkeypatch):
    monkeypatch.setattr(replication, "subset_of", lambda shape, seed, **_: subset_of(shape, seed, most=(60, 300)))
    truth = planted(60, 900, 2)
    fit = ls.PenalizedFactorAnalysis(2, weights=truth.noise**2, standardize=False).fit(truth.X)
    assert ls.stability(fit, truth.X, 2).replication.min() > 0.7


def test_splits_stop_once_the_grades_are_settled_and_agree_with_as_many_asked_for():
    X = planted(100, 300, 3).X
    automatic, asked = ls.analyze(X, 3), ls.analyze(X, 3, n_splits=10)
    assert automatic.run["n_splits"] == 10
    assert automatic.factors.equals(asked.factors)
    assert ls.analyze(X, 3, n_splits=12).run["n_splits"] == 12


def test_stopping_seldom_changes_the_side_of_the_line_that_all_the_splits_give():
    rng, line, changed, stops = np.random.default_rng(0), np.array([0.6]), [], []
    for centre in np.linspace(0.3, 0.9, 600):
        agreements = rng.normal(centre, 0.2, (25, 1))
        stops.append(next(k for k in range(10, 26) if are_settled(agreements[:k], line, 25)))
        changed.append((np.median(agreements[: stops[-1]]) > 0.6) != (np.median(agreements) > 0.6))
    assert np.mean(changed) < 0.02
    assert np.mean(stops[280:320]) > 16 > 11 > np.mean(stops[-50:])
