"""The model's algebra, against hand-worked values and dense or exact formulas."""

import json
import pickle
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from loadstone import FactorModel, InputError

REFERENCE = Path(__file__).parents[1] / "reference"
FOUR_DECIMALS = 5e-5


def random_model(p=12, q=3, rank=None, exact=0, seed=0):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(q, q if rank is None else rank))
    psi = rng.uniform(0.2, 2, p)
    psi[:exact] = 0
    return FactorModel(rng.normal(size=(p, q)), psi, root @ root.T, rng.normal(size=p))


def dense(model):
    return model.loadings @ model.factor_covariance @ model.loadings.T + np.diag(model.unique_variances)


MODELS = {
    "oblique": random_model(),
    "no factors": random_model(q=0),
    "one factor": random_model(q=1),
    "singular phi": random_model(rank=2),
    "one exact feature": random_model(exact=1),
    "q exact features": random_model(exact=3),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def test_worked_one_factor_model():
    model = FactorModel([2, -1], [1, 4], 1)
    assert_allclose(model.covariance(), [[5, -2], [-2, 5]])
    assert_allclose(model.common_variances, [4, 1])
    assert_allclose(model.correlation()[0, 1], -0.4)


def test_worked_two_factor_model():
    model = FactorModel([[1, 0.5], [0.5, 1], [1, -1]], [0.25, 0.5, 1])
    assert_allclose(model.common_variances, [1.25, 1.25, 2])
    assert_allclose(model.covariance(), [[1.5, 1, 0.5], [1, 1.75, -0.5], [0.5, -0.5, 3]])
    assert_allclose(model.communalities[0], 0.8333, atol=FOUR_DECIMALS)
    assert_allclose(model.correlation()[0, 1], 0.6172, atol=FOUR_DECIMALS)


def test_worked_small_models():
    assert_allclose(FactorModel([1, 2], [1, 1]).covariance(), [[2, 2], [2, 5]])
    proposed = FactorModel([1, 2], [0.5, 1])
    assert_allclose(proposed.covariance(), [[1.5, 2], [2, 5]])
    assert_allclose(proposed.correlation()[0, 1], 0.7303, atol=FOUR_DECIMALS)
    assert FactorModel([3, -2], [1, 1]).covariance()[0, 1] == -6
    single = FactorModel([[1, 2]], [2])
    assert (single.common_variances, single.total_variances) == (5, 7)
    assert_allclose(single.communalities, 0.7143, atol=FOUR_DECIMALS)


def test_correlated_factors_add_to_the_common_variance():
    assert_allclose(FactorModel([[1, 2]], [2], [[1, 0.5], [0.5, 1]]).common_variances, 7)


@every_model
def test_covariance_and_solve_match_the_dense_matrix(model):
    sigma = dense(model)
    spread = np.sqrt(sigma.diagonal())
    chosen = [5, 2, 5]
    assert_allclose(model.covariance(), sigma, atol=1e-12)
    assert_allclose(model.covariance(chosen), sigma[np.ix_(chosen, chosen)], atol=1e-12)
    assert_allclose(model.correlation(), sigma / np.outer(spread, spread), atol=1e-12)
    assert_allclose(model.standardized().covariance(), model.correlation(), atol=1e-12)
    assert_allclose(model.solve(sigma[:, :4]), np.eye(12, 4), atol=1e-10)
    assert_allclose(model.solve(sigma[0]), np.eye(12)[0], atol=1e-10)


@every_model
@pytest.mark.parametrize("missing", [0, 0.25])
def test_likelihood_and_scores_use_the_observed_cells(model, missing):
    X = model.sample(20)
    X[np.random.default_rng(1).random(X.shape) < missing] = np.nan
    results = zip(X, model.log_likelihood(X), model.scores(X), model.scores(X, "bartlett"), strict=True)
    for x, density, regression, bartlett in results:
        seen = ~np.isnan(x)
        sigma, loadings, deviation = dense(model)[seen][:, seen], model.loadings[seen], (x - model.mean)[seen]
        weighted = np.linalg.solve(sigma, loadings).T
        assert_allclose(density, multivariate_normal(cov=sigma).logpdf(deviation), rtol=1e-9)
        assert_allclose(regression, model.factor_covariance @ weighted @ deviation, atol=1e-9)
        assert_allclose(bartlett, np.linalg.solve(weighted @ loadings, weighted @ deviation), atol=1e-9)
        assert_allclose(model.scores(x), [regression], atol=1e-10)


def test_a_sample_with_nothing_observed_keeps_the_prior():
    model, x = MODELS["one exact feature"], np.full(12, np.nan)
    assert model.log_likelihood(x) == 0
    assert not model.scores(x).any()
    with pytest.raises(InputError, match="no Bartlett scores"):
        model.scores(x, "bartlett")


@pytest.mark.parametrize("method", ["regression", "bartlett"])
def test_scores_match_r(method):
    case = json.loads((REFERENCE / "factanal.json").read_text())["cases"][-1]
    answers = pd.read_csv(REFERENCE / "bfi.tsv.gz", sep="\t", index_col=0)
    Z = (answers - answers.mean()) / answers.std(ddof=1)
    scores = FactorModel(case["loadings"], case["unique_variances"]).scores(Z[:10], method)
    # R regresses on the sample correlations, which gives the same scores only at the exact optimum.
    assert_allclose(scores, case["first_scores"][method], atol=1e-5)


def rational_solve(model, x):
    """Return Σ⁻¹x and log det Σ by elimination in exact arithmetic."""
    exact = np.vectorize(Fraction, otypes=[object])
    A = exact(model.loadings)
    rows = np.column_stack([A @ A.T + np.diag(exact(model.unique_variances)), exact(x)])
    log_det = 0.0
    for j in range(len(x)):
        log_det += np.log(float(rows[j, j]))
        pivot = rows[j] / rows[j, j]
        rows -= np.outer(rows[:, j], pivot)
        rows[j] = pivot
    return rows[:, -1], log_det


@pytest.mark.parametrize("tiny", [[1e-30], [1e-8, 1e-16], [0, 1e-20, 1e-12], [1e-9] * 5, [1e-10] * 8])
def test_tiny_unique_variances_and_wide_scales_stay_accurate(tiny):
    rng = np.random.default_rng(2)
    scale = np.logspace(-6, 6, 8)
    psi = np.r_[tiny, np.ones(8 - len(tiny))]
    model = FactorModel(rng.normal(size=(8, 3)) * scale[:, None], psi * scale**2)
    x = model.sample(1)[0]
    solved, log_det = rational_solve(model, x)
    distance = float(sum(Fraction(value) * weight for value, weight in zip(x, solved, strict=True)))
    assert_allclose(model.log_likelihood(x), -(8 * np.log(2 * np.pi) + log_det + distance) / 2, rtol=1e-9)
    assert_allclose(model.solve(x), solved.astype(float), rtol=1e-7)
    exact_scores = np.vectorize(Fraction, otypes=[object])(model.loadings).T @ solved
    assert_allclose(model.scores(x)[0], exact_scores.astype(float), atol=1e-10)


def test_a_constant_feature_takes_no_part():
    model, padded = FactorModel([2, -1], [1, 4]), FactorModel([2, 0, -1], [1, 0, 4])
    assert_allclose(padded.log_likelihood([1, 99, 2]), model.log_likelihood([1, 2]))
    for method in ("regression", "bartlett"):
        assert_allclose(padded.scores([1, 99, 2], method), model.scores([1, 2], method))
    assert padded.communalities[1] == padded.solve([1, 99, 2])[1] == 0
    assert_array_equal(padded.correlation()[1], [0, 1, 0])


def test_loadings_that_a_singular_phi_cancels_make_a_constant_feature():
    model = FactorModel([[1, -1], [1, 0]], [0, 1], [[1, 1], [1, 1]])
    assert_allclose(model.communalities, [0, 0.5])
    assert_allclose(model.log_likelihood([0, 1]), multivariate_normal(cov=2).logpdf(1))


def test_a_singular_covariance_gives_scores_only_where_they_exist():
    loadings = np.random.default_rng(3).normal(size=(9, 2))
    model = FactorModel(loadings, np.zeros(9))
    x = loadings @ [1.5, -2]
    for method in ("regression", "bartlett"):
        assert_allclose(model.scores(x, method), [[1.5, -2]])
    for call in (model.log_likelihood, model.solve, model.scores):
        with pytest.raises(InputError, match="singular"):
            call(x + np.arange(9))


def test_an_empty_factor_scores_zero():
    assert_allclose(FactorModel([[2, 0], [1, 0]], [1, 1]).scores([2, 1], "bartlett"), [[1, 0]])


def test_samples_have_the_models_moments():
    model = random_model(p=5)
    X = model.sample(100_000, random_state=4)
    spread = np.sqrt(model.total_variances)
    # About four standard errors.
    assert_allclose((X.mean(axis=0) - model.mean) / spread, 0, atol=0.013)
    assert_allclose((np.cov(X.T) - dense(model)) / np.outer(spread, spread), 0, atol=0.02)
    assert_array_equal(model.sample(3), model.sample(3))


def test_a_million_features_need_no_dense_matrix():
    p = 1_000_000
    model = FactorModel(np.ones(p), np.ones(p))
    assert_allclose(model.scores(np.ones(p)), p / (p + 1))
    assert_allclose(model.covariance([0, -1]), [[2, 1], [1, 2]])
    with pytest.raises(InputError, match="features="):
        model.covariance()


def test_the_model_owns_its_arrays_and_cannot_change():
    loadings, X = np.ones((2, 1)), np.ones((3, 2))
    model = FactorModel(loadings, [1, 2], mean=[5, 5])
    loadings[0] = 7
    model.log_likelihood(X)
    assert_array_equal(X, 1)
    for version in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(version.covariance(), [[2, 1], [1, 3]])
        with pytest.raises(ValueError, match="read-only"):
            version.loadings[0] = 3
        with pytest.raises(AttributeError):
            version.mean = X[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1]), "one value for each feature"),
        (([1, 2], [1, -1]), "cannot be negative"),
        (([1, np.nan], [1, 1]), "finite"),
        (([[1, 2], [1]], [1, 1]), "rectangular"),
        (([1j, 2], [1, 1]), "real numbers"),
        (([], []), "at least one row"),
        (([[1, 2]], [1], [[1, 0.5], [0.2, 1]]), "symmetric"),
        (([[1, 2]], [1], [[1, 2], [2, 1]]), "semidefinite"),
        (([[1, 2]], [1], [[0, 1], [1, 0]]), "semidefinite"),
        (([[1, 2]], [1], [[1]]), "2 × 2"),
        (([1, 2], [1, 1], None, [0]), "mean has shape"),
    ],
)
def test_invalid_parameters_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        FactorModel(*arguments)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("scores", ([[1, 2, 3]],), "samples in rows"),
        ("scores", ([1, 2], "ols"), "must be one of"),
        ("log_likelihood", ([[1, 2], [1, np.inf]],), "sample 1, feature 1"),
        ("solve", ([1, 2, 3],), "must have shape"),
        ("covariance", ([2],), "positions below 2"),
        ("sample", (-1,), "whole number"),
        ("rotate", ("spin",), "must be one of"),
    ],
)
def test_invalid_requests_are_refused(method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(FactorModel([2, -1], [1, 4]), method)(*arguments)


def test_the_model_loads_without_scipy():
    script = "import sys, loadstone.model.alignment; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
