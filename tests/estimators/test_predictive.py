import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import golub, planted
from scipy import sparse
from sklearn.covariance import LedoitWolf

import loadstone as ls


def test_held_out_arrays_are_predicted_better_than_by_ledoit_and_wolf():
    X = golub().to_numpy()[np.random.default_rng(0).permutation(38), :400]
    X = (X - X[:30].mean(axis=0)) / X[:30].std(axis=0)
    fit = ls.FactorAnalysis().fit(X[:30])
    assert fit.predictive_model_.log_likelihood(X[30:]).mean() > max(
        LedoitWolf().fit(X[:30]).score(X[30:]), fit.score(X[30:])
    )


@pytest.mark.parametrize(("n", "p", "q"), [(30, 400, 2), (30, 400, 0), (600, 40, 2), (300, 8, 1)])
def test_new_samples_are_as_far_from_the_model_as_it_expects(n, p, q):
    X = planted(n + 300, p, q).X * np.geomspace(0.01, 100, p) + 7
    model = ls.FactorAnalysis(q).fit(X[:n]).predictive_model_
    new = X[n:] - model.mean
    assert np.mean(new.T * model.solve(new.T)) == pytest.approx(1, abs=0.1)


def test_it_is_that_of_the_data_as_they_were_fitted():
    X = np.maximum(planted(30, 200, 2).X, 0)
    expected = ls.FactorAnalysis(2).fit(sparse.csr_array(X)).predictive_model_.covariance()
    fit = ls.FactorAnalysis(2).fit(X)
    X[:] = 0
    assert_allclose(fit.predictive_model_.covariance(), expected, atol=1e-6)


def test_a_penalised_fit_and_a_covariance_matrix_have_one():
    X = planted(400, 20, 2).X
    for fit in ls.PenalizedFactorAnalysis(2).fit(X), ls.FactorAnalysis(2).fit_covariance(np.cov(X.T), 400):
        assert_allclose(fit.predictive_model_.covariance(), np.cov(X.T), atol=0.25)
