import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import golub, planted, with_gaps
from scipy import stats

import loadstone as ls
from loadstone import PenalizedFactorAnalysis as Penalized

pytestmark = pytest.mark.filterwarnings("ignore:.*(emptied|floor)")
GOLUB = golub().to_numpy()


@pytest.mark.parametrize(("n", "covariates"), [(6, 0), (40, 0), (40, 9)])
def test_auto_is_the_three_sigma_point_of_a_null_correlation(n, covariates):
    rng = np.random.default_rng(0)
    fit = Penalized(1).fit(
        rng.normal(size=(n, 50)), covariates=rng.normal(size=(n, covariates)) if covariates else None
    )
    t = stats.t(n - covariates - 2).isf(0.00135)
    assert_allclose(fit.strength_, t / np.sqrt(t * t + n - covariates - 2))


def test_auto_keeps_a_few_loadings_of_real_data_and_next_to_none_once_permuted():
    assert 0.05 < Penalized(8).fit(GOLUB).record_["nonzero_share"] < 0.2
    permuted = np.random.default_rng(1).permuted(GOLUB, axis=0)
    for options in ({}, {"standardize": False}, {"weights": "noise"}):
        assert Penalized(8, **options).fit(permuted).record_["nonzero_share"] < 0.01


def test_gaps_do_not_let_noise_through_nor_a_few_gappy_features_raise_the_threshold():
    X = np.random.default_rng(1).normal(size=(100, 2000))
    assert Penalized(4).fit(with_gaps(X, 0.3)).record_["nonzero_share"] < 0.01
    fit = Penalized(4).fit(with_gaps(X, np.where(np.arange(2000) < 200, 0.8, 0.0)))
    assert fit.record_["nonzero_share"] < 0.01
    assert fit.strength_ < 1.1 * Penalized(4).fit(X).strength_


@pytest.mark.parametrize("strength", ["auto", "cv", "bic"])
@pytest.mark.parametrize("penalty", ["lasso", "elastic-net", "ridge"])
def test_no_rule_depends_on_units_or_order(penalty, strength):
    X = planted(40, 120, 2).X
    plain, other = (
        Penalized(2, penalty=penalty, strength=strength, standardize=False).fit(data)
        for data in (X, 1e9 * X[::-1, ::-1])
    )
    assert_allclose(other.loadings_[::-1] / 1e9, plain.loadings_, atol=1e-6)


def test_a_chosen_strength_can_be_given_back_as_a_number():
    X = planted(40, 120, 2).X * 7
    chosen = Penalized(2, penalty="elastic-net", strength="cv", standardize=False).fit(X)
    options = {"strength": chosen.strength_, "l1_ratio": chosen.record_["l1_ratio"], "standardize": False}
    assert_allclose(Penalized(2, penalty="elastic-net", **options).fit(X).loadings_, chosen.loadings_, atol=1e-9)


def test_held_out_error_keeps_more_than_bic_and_bic_more_than_the_noise_level():
    cv, bic, auto = (Penalized(5, strength=rule).fit(GOLUB).strength_ for rule in ("cv", "bic", "auto"))
    assert cv < bic < auto


@pytest.mark.parametrize("case", ["plain", "batches", "gaps"])
def test_fitting_pure_noise_never_helps_to_predict(case):
    X = np.random.default_rng(2).normal(size=(60, 1500))
    batch = np.array(list("abcdefghij") * 6) if case == "batches" else None
    path = ls.penalty_path(with_gaps(X, 0.3) if case == "gaps" else X, 5, covariates=batch, n_strengths=6)
    assert path.held_out_error.min() > 0.999
    assert path.held_out_error[0] > path.held_out_error[-1]


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_held_out_error_is_near_the_planted_noise(gaps):
    truth = planted(400, 300, 2)
    path = ls.penalty_path(with_gaps(truth.X, gaps), 2, strengths=[0.01, 5])
    noise = 1 - np.square(truth.standardized_loadings).sum(axis=1).mean()
    assert_allclose(path.held_out_error, [noise, 1], atol=0.06)  # the factors' variance in 80 samples


def test_ridge_shrinks_noise_away_and_leaves_a_clear_signal():
    with pytest.warns(ls.LoadstoneWarning, match="most of the signal"):
        Penalized(3, penalty="ridge").fit(np.random.default_rng(3).normal(size=(100, 200)))
    assert Penalized(3, penalty="ridge").fit(planted(100, 200, 3).X).strength_ < 0.1


@pytest.mark.parametrize("options", [{}, {"penalty": "mcp", "weights": "noise"}, {"standardize": False}])
def test_a_path_agrees_with_separate_fits(options):
    X = planted(60, 300, 3).X
    path = ls.penalty_path(X, 3, n_strengths=8, **options)
    assert path.noise_strength in path.strengths
    assert (np.diff(path.strengths) > 0).all()
    for k in (2, 4, 5):
        record = Penalized(3, strength=path.strengths[k], **options).fit(X).record_
        found = path.sparsity[k], path.variance_explained[k], path.refit_variance_explained[k]
        expected = record["nonzero_share"], record["variance_explained"], record["refit_variance_explained"]
        assert_allclose(found, expected, atol=0.01)


def test_paths_for_ridge_and_for_no_factors():
    X = planted(30, 80, 2).X
    path = ls.penalty_path(X, 2, penalty="ridge", strengths=[1, 0])
    assert_array_equal(path.strengths, [0, 1])
    assert_allclose(path.variance_explained, path.refit_variance_explained / [1, 4])
    assert path.noise_strength is None
    assert_array_equal(ls.penalty_path(X, 0, n_strengths=3).held_out_error, 1)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (4, {}, "Too few samples"),
        (30, {"penalty": "adaptive"}, "penalty must be one of"),
        (30, {"strengths": [0.1, -1]}, "at least 0"),
        (30, {"strengths": []}, "empty"),
        (30, {"strength": 1}, "takes no strength"),
    ],
)
def test_a_path_names_bad_input(rows, options, message):
    with pytest.raises(ls.InputError, match=message):
        ls.penalty_path(planted(rows, 40, 1).X, 1, **options)


@pytest.mark.parametrize("options", [{}, {"weights": "noise"}, {"penalty": "adaptive"}])
def test_halves_select_the_planted_features_and_little_else(options):
    truth = planted(160, 400, 2)
    frequency = ls.stability(Penalized(2, **options).fit(truth.X), truth.X, n_splits=3).selection_frequency
    assert frequency[truth.loadings != 0].mean() > 0.95
    assert frequency[truth.loadings == 0].mean() < 0.03
