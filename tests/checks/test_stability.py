import numpy as np
import pytest
from planted import planted

import loadstone as ls
from loadstone.checks import replication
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
    monkeypatch.setattr(replication, "subset_of", lambda shape, seed, density: subset_of(shape, seed, most=(60, 300)))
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
