import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import with_gaps

import loadstone as ls
from loadstone import PenalizedFactorAnalysis as Penalized
from loadstone.priors.slab import Slabs, interpolate


def sparse_truth(n, p, q, density=0.1, correlation=0.0, size=1.0):
    """Return data and their Laplace loadings, on the scale of the scores as they were drawn."""
    rng = np.random.default_rng(11)
    scores = rng.multivariate_normal(np.zeros(q), correlation + (1 - correlation) * np.eye(q), n)
    loadings = size * rng.laplace(scale=0.7, size=(p, q)) * (rng.random((p, q)) < density)
    X = scores @ loadings.T + rng.normal(size=(n, p)) * rng.uniform(0.7, 1.3, p)
    return X, loadings * scores.std(axis=0)


def judged(fit, truth):
    """Return the relative error, and the share of the selected loadings that are truly zero."""
    match = ls.align(fit.model_.loadings, truth)
    return match.loading_change, (truth[match.loadings != 0] == 0).mean()


def test_the_learned_posterior_is_near_that_of_the_true_prior():
    rng, slabs = np.random.default_rng(0), Slabs(100)
    z = rng.normal(size=100_000) * np.where(rng.random(100_000) < 0.2, np.sqrt(1 + 25), 1)
    histogram, weights = slabs.histogram(*slabs.locate(z))[None], None
    for _ in range(20):
        weights = slabs.learned(histogram, weights)
    tables, at = slabs.tables(weights), np.linspace(-10, 10, 41)
    odds = 0.2 / 0.8 / np.sqrt(26) * np.exp(at**2 / 2 * 25 / 26)
    inclusion = odds / (1 + odds)
    assert_allclose(interpolate(tables.inclusion[0], *slabs.locate(at)), inclusion, atol=0.05)
    # In standard errors. The slab has no component of exactly this width.
    assert_allclose(at - interpolate(tables.shrinkage[0], *slabs.locate(at)), inclusion * at * 25 / 26, atol=0.2)


@pytest.mark.parametrize("correlation", [0.0, 0.4])
def test_planted_loadings_come_back_far_better_than_by_the_lasso_or_varimax(correlation):
    X, truth = sparse_truth(150, 1500, 5, correlation=correlation)
    fit = Penalized(5, penalty="adaptive").fit(X)
    error, false_share = judged(fit, truth)
    assert error < 0.6 * min(judged(other.fit(X), truth)[0] for other in (Penalized(5), ls.FactorAnalysis(5)))
    assert false_share < 0.1
    assert_array_equal(fit.loadings_ != 0, fit.inclusion_ > 0.5)
    assert_allclose(fit.transform(X).var(axis=0), 1)
    assert abs(np.abs(fit.factor_covariance_[np.triu_indices(5, 1)]).mean() - correlation) < 0.1


def test_strong_sparse_factors_survive_most_values_missing():
    rng = np.random.default_rng(1)
    loadings = rng.normal(size=(500, 3)) * (rng.random((500, 3)) < 0.1)
    X = with_gaps(rng.normal(size=(200, 3)) @ loadings.T + rng.normal(size=(200, 500)), 0.7, seed=1)
    assert Penalized(3, penalty="adaptive").fit(X).emptied_factors_.size == 0


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_weak_loadings_do_not_bring_many_false_selections(gaps):
    X, truth = sparse_truth(40, 3000, 3, density=0.3, size=0.6)
    assert judged(Penalized(3, penalty="adaptive").fit(with_gaps(X, gaps)), truth)[1] < 0.1


def test_surplus_factors_are_emptied():
    X, truth = sparse_truth(100, 1000, 3)
    with pytest.warns(ls.LoadstoneWarning, match="4 of 7 factors emptied"):
        fit = Penalized(7, penalty="adaptive").fit(X)
    assert not fit.inclusion_[:, 3:].any()
    assert judged(fit, truth)[0] < 1.05 * judged(Penalized(3, penalty="adaptive").fit(X), truth)[0]


def test_uncorrelated_scores_can_be_asked_for():
    X, truth = sparse_truth(150, 600, 3)
    fit = Penalized(3, penalty="adaptive", correlated=False).fit(X)
    F = fit.transform(X)
    assert_allclose(F.T @ F / 150, np.eye(3), atol=1e-10)
    assert judged(fit, truth)[0] < 0.2


def test_with_few_features_the_noise_does_not_collapse():
    loadings = np.kron(np.eye(2), np.full((4, 1), 0.7))
    X = ls.FactorModel(loadings, np.full(8, 0.51)).sample(3000)
    fit = Penalized(2, penalty="adaptive").fit(X)
    assert_allclose(ls.align(fit.loadings_, loadings).loadings, loadings, atol=3 / np.sqrt(3000))  # 3 standard errors


@pytest.mark.filterwarnings("ignore:.*(floor|emptied)")
@pytest.mark.parametrize("n", [3, 4, 6])
def test_it_settles_with_very_few_samples(n):
    assert Penalized(1, penalty="adaptive").fit(sparse_truth(n, 30, 1, density=0.5, size=3)[0]).converged_
