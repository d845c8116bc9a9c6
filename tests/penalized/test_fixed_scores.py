from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import ElasticNet

import loadstone as ls

F = np.array([1.0, -1.0])


@pytest.mark.parametrize(
    ("coefficients", "penalty", "strength", "expected"),
    [
        ([3, 1], "ridge", 0, [3, 1]),
        ([3, 1], "ridge", 0.5, [2, 2 / 3]),
        ([0.8, 0.3], "lasso", 0.5, [0.3, 0]),
        ([3, 1], "lasso", 1.2, [1.8, 0]),
        ([-2], "ridge", 1, [-1]),
        ([0.4], "lasso", 0.6, [0]),
        ([3, 0.4], "elastic-net", 1, [2.5 / 1.5, 0]),
        ([0.9, -2, 4], "mcp", 1, [0, -1.5, 4]),
    ],
)
def test_worked_values(coefficients, penalty, strength, expected):
    loadings = ls.penalized_loadings(np.outer(F, coefficients), F, penalty=penalty, strength=strength)
    assert_allclose(loadings[:, 0], expected, rtol=1e-14)


def test_worked_fitted_profiles():
    X = [[3, 1], [-3, -1]]
    ridge, lasso = (ls.penalized_loadings(X, F, penalty=k, strength=s) for k, s in (("ridge", 0.5), ("lasso", 1.2)))
    assert_allclose(F[:, None] @ ridge.T, [[2, 2 / 3], [-2, -2 / 3]])
    assert_allclose(F[:, None] @ lasso.T, [[1.8, 0], [-1.8, 0]])


def test_ridge_follows_a_rotation_of_the_scores_and_the_lasso_does_not():
    rng = np.random.default_rng(0)
    X, scores = rng.normal(size=(20, 30)), np.linalg.qr(rng.normal(size=(20, 3))).Q * np.sqrt(20)
    turn = np.linalg.qr(rng.normal(size=(3, 3))).Q
    for penalty, follows in (("ridge", True), ("lasso", False)):
        plain, turned = (ls.penalized_loadings(X, G, penalty=penalty, strength=0.2) for G in (scores, scores @ turn))
        assert np.allclose(plain @ turn, turned) == follows


@pytest.mark.parametrize(("penalty", "l1_ratio"), [("lasso", 1.0), ("elastic-net", 0.3)])
def test_any_scores_give_scikit_learns_minimiser(penalty, l1_ratio):
    rng = np.random.default_rng(1)
    scores = (rng.normal(size=(30, 4)) + rng.normal(size=(30, 1)) + 1) * [0.2, 1, 3, 1]
    X = rng.normal(size=(30, 12)) + scores @ rng.normal(size=(4, 12))
    oracle = ElasticNet(alpha=0.2, l1_ratio=l1_ratio, fit_intercept=False, tol=1e-14, max_iter=10**6).fit(scores, X)
    for data in (X, sparse.csr_array(X)):
        loadings = ls.penalized_loadings(data, scores, penalty=penalty, strength=0.2, l1_ratio=l1_ratio)
        assert_allclose(loadings, oracle.coef_, atol=1e-9)


@pytest.mark.parametrize("own", [1e-3, 0.0], ids=["nearly", "exactly"])
def test_collinear_scores_meet_the_optimality_conditions(own):
    rng = np.random.default_rng(2)
    scores = np.column_stack([rng.normal(size=(25, 1)) * [1, 2, -1] + own * rng.normal(size=(25, 3)), np.zeros(25)])
    X = rng.normal(size=(25, 200)) + scores[:, :1]
    loadings = ls.penalized_loadings(X, scores, penalty="lasso", strength=1e-4)
    slopes = (X - scores @ loadings.T).T @ scores / 25
    assert np.abs(slopes).max() <= 1e-4 + 1e-9
    assert_allclose(slopes[loadings != 0], 1e-4 * np.sign(loadings[loadings != 0]), atol=1e-9)
    assert_array_equal(loadings[:, 3], 0)


def test_mcp_finds_the_least_value_on_a_fine_grid_whatever_the_scores_size():
    grid = np.linspace(-12, 12, 240_001)
    size = np.minimum(np.abs(grid), 3 * 0.5)
    for spread, b in product((0.4, 1.0, 2.0), (0.1, 0.6, -1.1, 3.0)):
        values = (b - spread * grid) ** 2 / 2 + 0.5 * size - size**2 / 6
        found = ls.penalized_loadings(b * F[:, None], spread * F, penalty="mcp", strength=0.5)
        assert_allclose(found, grid[values.argmin()], atol=1e-4)  # the grid's step


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones((3, 2)), {}, "3 rows and scores has 2"),
        ([[1, np.nan], [2, 3]], {}, "NaN or infinity in 1 feature"),
        (np.ones((2, 2)), {"strength": -1}, "at least 0"),
        (np.ones((2, 2)), {"strength": "auto"}, "at least 0"),
        (np.ones((2, 2)), {"penalty": "adaptive"}, "penalty must be one of"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(ls.InputError, match=message):
        ls.penalized_loadings(X, F, **{"penalty": "lasso", "strength": 1} | options)
