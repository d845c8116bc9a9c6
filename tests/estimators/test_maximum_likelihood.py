import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import golub, planted
from scipy import sparse
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import loadstone as ls

# Each takes another route: an exact Gram matrix, block iteration, a compressed root, and both of the last two.
SHAPES = {"wide": (40, 900), "many-wide": (200, 500), "square": (170, 170), "tall": (400, 20), "many-tall": (900, 200)}
by_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def dense_optimum(X, q):
    """The best total log-likelihood that L-BFGS-B finds on the profile likelihood, by plain SVDs."""
    n, p = X.shape
    Z = (X - X.mean(axis=0)) / X.std(axis=0) / np.sqrt(n)

    def objective(x):
        _, s, Vt = np.linalg.svd(Z * np.exp(-x / 2), full_matrices=False)
        theta = np.maximum(s[:q] ** 2, 1)
        return (x + np.exp(-x)).sum() + (np.log(theta) - theta + 1).sum(), 1 - np.exp(-x) + (theta - 1) @ Vt[:q] ** 2

    found = minimize(objective, np.full(p, -0.5), jac=True, bounds=[(np.log(0.005), 0)] * p, options={"ftol": 1e-14})
    return -n / 2 * (p * np.log(2 * np.pi) + found.fun) - n * np.log(X.std(axis=0)).sum()


@by_shape
def test_the_fit_reaches_the_optimum_and_reports_its_true_likelihood(shape):
    X = planted(*shape, 3).X
    fit = ls.FactorAnalysis(3).fit(X)
    reached = multivariate_normal(fit.model_.mean, fit.model_.covariance()).logpdf(X).sum()

    assert fit.converged_
    assert reached > dense_optimum(X, 3) - 0.02  # the default tolerance
    assert fit.log_likelihood_ == pytest.approx(reached, abs=0.02)
    assert fit.score(X) * len(X) == pytest.approx(reached, rel=1e-12)


@pytest.mark.parametrize("shape", [(200, 500), (900, 200)])
def test_surplus_factors_still_reach_the_optimum(shape):
    X = planted(*shape, 2).X
    fit = ls.FactorAnalysis(4, rotation=None).fit(X)
    assert fit.converged_
    assert fit.score(X) * len(X) > dense_optimum(X, 4) - 0.05


def test_a_tight_tolerance_finishes_in_float64():
    X = planted(200, 500, 3).X
    assert ls.FactorAnalysis(3, tol=1e-7).fit(X).score(X) * 200 == pytest.approx(dense_optimum(X, 3), abs=1e-5)


@pytest.mark.parametrize("shape", [(60, 700), (200, 500), (900, 200)])
def test_duplicated_features_end_on_the_floor_and_are_named(shape):
    X = planted(*shape, 2).X
    X[:, -12:] = X[:, -1:]
    with pytest.warns(ls.LoadstoneWarning, match=f"12 features ended on its floor.*column {shape[1] - 12}"):
        fit = ls.FactorAnalysis(3).fit(X)
    assert fit.converged_
    assert list(fit.floor_features_) == list(range(shape[1] - 12, shape[1]))


def test_a_better_optimum_than_the_first_is_found():
    # The tight pair has the lower first principal component, and the higher likelihood.
    S = np.eye(12)
    S[:10, :10] += 0.25 * (1 - np.eye(10))
    S[10, 11] = S[11, 10] = 0.98
    fit = ls.FactorAnalysis(1).fit_covariance(S, 500)
    assert fit.model_.covariance()[10, 11] == pytest.approx(0.98, abs=1e-4)


@by_shape
def test_a_covariance_matrix_gives_the_fit_of_its_data(shape):
    X = planted(*shape, 3).X
    from_data = ls.FactorAnalysis(3, standardize=False, tol=1e-7).fit(X)
    from_matrix = ls.FactorAnalysis(3, standardize=False, tol=1e-7).fit_covariance(np.cov(X.T, bias=True), len(X))

    assert_allclose(from_matrix.loadings_, from_data.loadings_, atol=1e-4)
    assert from_matrix.log_likelihood_ == pytest.approx(from_data.log_likelihood_, abs=1e-4)
    assert (from_matrix.fit_test_ is None) == (from_data.fit_test_ is None) == (shape[0] <= shape[1])


@pytest.mark.parametrize("rotation", [None, "varimax", "promax", "oblimin"])
@pytest.mark.parametrize("standardize", [True, False])
def test_scores_are_the_models_regression_scores(rotation, standardize):
    X = planted(50, 120, 3).X * np.linspace(1, 3, 120) + 5
    fit = ls.FactorAnalysis(3, rotation=rotation, standardize=standardize)
    scores, model = fit.fit_transform(X), fit.model_
    expected = (X - model.mean) @ np.linalg.solve(model.covariance(), model.loadings @ model.factor_covariance)

    assert_allclose(scores, expected, atol=1e-9)
    assert_allclose(fit.transform(X[7:8]), scores[7:8], atol=1e-12)
    assert_allclose(fit.inverse_transform(scores), model.mean + scores @ model.loadings.T, atol=1e-10)
    assert_allclose(model.total_variances, X.var(axis=0), rtol=1e-9)
    assert (np.diff((fit.loadings_**2).sum(axis=0)) < 0).all()
    assert ((fit.loadings_**3).sum(axis=0) > 0).all()


@by_shape
@pytest.mark.parametrize("seed", range(2))
def test_units_offsets_and_order_change_nothing(shape, seed):
    X, rng = planted(*shape, 3, seed).X, np.random.default_rng(seed)
    rows, columns = rng.permutation(shape[0]), rng.permutation(shape[1])
    fit = ls.FactorAnalysis(3).fit(X)
    scores, before = fit.transform(X), X.copy()

    # Only float32 rounding separates these fits.
    for changed in (X * 10.0 ** rng.uniform(-6, 6, shape[1]), X + 1e8, np.asfortranarray(X), X * 1e-44):
        assert_allclose(ls.FactorAnalysis(3).fit_transform(changed), scores, atol=2e-5)
    shuffled = ls.FactorAnalysis(3).fit(X[rows][:, columns])
    assert_allclose(shuffled.loadings_, fit.loadings_[columns], atol=2e-5)
    assert_allclose(shuffled.transform(X[rows][:, columns]), scores[rows], atol=2e-5)
    assert_allclose(X, before, rtol=0)


def test_float32_with_a_large_offset_is_centred_in_float64():
    X = (planted(200, 500, 3).X + 1e5).astype(np.float32)
    assert_allclose(
        ls.FactorAnalysis(3).fit(X).loadings_, ls.FactorAnalysis(3).fit(X.astype(float)).loadings_, atol=1e-5
    )


@pytest.mark.parametrize("shape", [(200, 500), (400, 20)])
def test_stopping_early_is_reported_with_the_true_likelihood(shape):
    X = planted(*shape, 3).X
    with pytest.warns(ls.ConvergenceWarning, match="2 steps"):
        fit = ls.FactorAnalysis(5, max_iter=2).fit(X)
    assert not fit.converged_
    assert fit.log_likelihood_ == pytest.approx(fit.model_.log_likelihood(X).sum(), abs=0.02)


def test_no_factors_is_the_independence_model():
    X = planted(30, 8, 1).X
    fit = ls.FactorAnalysis(0).fit(X)
    assert fit.transform(X).shape == (30, 0)
    assert fit.log_likelihood_ == pytest.approx(multivariate_normal(X.mean(0), np.diag(X.var(0))).logpdf(X).sum())
    assert fit.fit_test_.discrepancy == pytest.approx(-np.linalg.slogdet(np.corrcoef(X.T)).logabsdet)


def test_constant_features_keep_their_rows_and_change_nothing():
    X = planted(40, 60, 2).X
    nearly = np.where(np.arange(40) % 2, 0.1 + 0.2, 0.3)
    padded = np.column_stack([np.full(40, 7.0), X, np.zeros(40), nearly, np.full(40, np.nan)])
    with pytest.warns(ls.LoadstoneWarning, match="4 features.*column 0, column 61, column 62, column 63") as caught:
        fit = ls.FactorAnalysis(2).fit(padded)
    plain, constant = ls.FactorAnalysis(2).fit(X), [0, 61, 62, 63]

    assert len(caught) == 1
    assert_allclose(fit.transform(padded), plain.transform(X), atol=1e-4)
    assert fit.log_likelihood_ == pytest.approx(plain.log_likelihood_)
    assert not fit.loadings_[constant].any()
    assert not fit.unique_variances_[constant].any()
    assert not fit.model_.communalities[constant].any()
    assert (fit.scale_[constant] == 1).all()


def test_golub_separates_the_two_leukaemias():
    scores = ls.FactorAnalysis(5).fit_transform(golub())
    is_aml = np.arange(38) >= 27
    assert np.abs(np.corrcoef(is_aml, scores.T)[0, 1:]).max() > 0.8


def equal_modules(n, p, modules, strength, seed):
    """Log counts, in which each of some equally strong factors has its own features."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(n, modules)) @ np.kron(np.eye(modules), np.ones(p // modules)) * strength
    return np.log1p(rng.poisson(np.exp(means - 1.5))).astype(np.float32)


@pytest.mark.parametrize("shape", [(100, 900), (400, 900), (1500, 300)])
def test_competing_optima_are_chosen_alike_by_every_storage_and_order(shape):
    X = equal_modules(*shape, 15, 0.7, seed=0)
    shuffled = np.random.default_rng(0).permutation(X)[:, ::-1]
    totals = [ls.FactorAnalysis(5).fit(each).log_likelihood_ for each in (X, sparse.csr_array(X), shuffled)]
    assert np.ptp(totals) < 0.1  # the rivals are nats apart


def test_the_last_factor_gives_way_to_a_better_neighbour():
    # Five factors for six modules. From principal components alone the fit leaves out the wrong one.
    X = equal_modules(400, 600, 6, 1.2, seed=4).astype(np.float64)
    own = [
        ls.FactorAnalysis(1).fit(x).log_likelihood_ - ls.FactorAnalysis(0).fit(x).log_likelihood_
        for x in np.hsplit(X, 6)
    ]
    unique = ls.FactorAnalysis(5).fit(X).model_.unique_variances / X.var(axis=0)
    assert unique.reshape(6, -1).mean(axis=1).argmax() == np.argmin(own)
