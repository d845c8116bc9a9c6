import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import planted
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import loadstone as ls

X = planted(20, 50, 2).X


@pytest.mark.filterwarnings("ignore::loadstone.errors.LoadstoneWarning")
@parametrize_with_checks([ls.FactorAnalysis(), ls.FactorAnalysis(1), ls.FactorAnalysis(1, sample_noise="estimate")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_pipelines_grid_searches_and_pickles():
    truth = planted(120, 30, 2)
    pipeline = make_pipeline(ls.FactorAnalysis(2), LinearRegression()).fit(truth.X, truth.scores[:, 0])
    assert pickle.loads(pickle.dumps(pipeline)).score(truth.X, truth.scores[:, 0]) > 0.9
    assert GridSearchCV(ls.FactorAnalysis(), {"n_factors": [0, 1, 2]}, cv=3).fit(truth.X).best_params_["n_factors"] == 2


@pytest.mark.parametrize("columns", [[f"gene{j}" for j in range(50)], list(range(1000, 1050))], ids=["text", "entrez"])
def test_a_dataframe_keeps_its_names_and_its_order(columns):
    frame = pd.DataFrame(X, index=[f"s{i}" for i in range(20)], columns=columns)
    fit = ls.FactorAnalysis(2).set_output(transform="pandas").fit(frame)
    scores = fit.transform(frame)

    assert list(scores.columns) == ["F1", "F2"]
    assert scores.index.equals(frame.index)
    assert list(fit.feature_names_in_) == list(map(str, columns))
    with pytest.raises(ls.InputError, match="same order"):
        fit.transform(frame[columns[::-1]])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X, {"n_factors": 19}, "largest possible number is 18"),
        (X[:, :4], {"n_factors": 4}, "largest possible number is 3"),
        (X[:2], {"n_factors": 1}, "largest possible number is 0"),
        (X[:1], {}, "1 sample"),
        (X[0], {}, "2D array"),
        (np.ones((5, 4)), {}, "None of the 4 features varies"),
        (np.where(np.arange(50) == 3, -np.inf, X), {}, r"infinite values.*column 3"),
        (X * 1e200, {}, "too large"),
        ([["a", "b"], ["c", "d"]], {}, "numeric"),
        (X, {"n_factors": 2.5}, "whole number"),
        (X, {"n_factors": -1}, "whole number"),
        (X, {"rotation": "equamax"}, "rotation must be one of"),
        (X, {"sample_noise": "auto"}, "sample_noise must be one of"),
        (X, {"tol": 0}, "positive"),
    ],
)
def test_bad_input_names_its_cause(data, options, message):
    with pytest.raises(ls.InputError, match=message):
        ls.FactorAnalysis(**options).fit(data)


@pytest.mark.parametrize(
    ("S", "message"),
    [
        (np.ones((2, 3)), "square"),
        ([[1, 0.5, 0], [0.1, 1, 0], [0, 0, 1]], "not symmetric"),
        ([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], "negative eigenvalue"),
    ],
)
def test_a_matrix_that_is_no_covariance_is_refused(S, message):
    with pytest.raises(ls.InputError, match=message):
        ls.FactorAnalysis(1).fit_covariance(S, 100)


def test_infinity_is_refused_in_new_samples_too():
    with pytest.raises(ls.InputError, match="infinite"):
        ls.FactorAnalysis(2).fit(X).transform(np.where(np.arange(50) == 3, np.inf, X))


@pytest.mark.filterwarnings("ignore:The unique variance")
def test_negative_degrees_of_freedom_are_warned_about():
    with pytest.warns(ls.LoadstoneWarning, match=r"degrees of freedom are negative \(-2\).*At most 2"):
        fit = ls.FactorAnalysis(3).fit(planted(100, 5, 2).X)
    assert fit.fit_test_.p_value is None


def test_masked_cells_are_gaps_and_integers_are_numbers():
    masked = np.ma.masked_greater(X, 2.5)
    expected = ls.FactorAnalysis(2).fit(masked.filled(np.nan)).loadings_
    assert_allclose(ls.FactorAnalysis(2).fit(masked).loadings_, expected)
    counts = (X * 10).astype(np.int16)
    assert_allclose(ls.FactorAnalysis(2).fit(counts).loadings_, ls.FactorAnalysis(2).fit(counts * 1.0).loadings_)


@pytest.mark.filterwarnings("ignore::loadstone.errors.LoadstoneWarning")
@pytest.mark.parametrize("seed", range(40))
def test_small_and_awkward_data_give_finite_answers_or_a_message(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([2, 3, 6, 12, 170]), rng.choice([1, 2, 5, 35, 170])
    data = rng.normal(size=(n, p)) if seed % 3 else rng.poisson(0.3, (n, p)) * 1.0
    data[-1], data[:, -1] = data[0], data[:, 0]
    data[rng.integers(n), rng.integers(p)] = rng.choice([0, 1e9, np.nan])
    q = "auto" if seed % 2 else int(rng.integers(4))
    try:
        fit = ls.FactorAnalysis(q, sample_noise=["equal", "estimate"][seed // 2 % 2]).fit(data)
    except ls.InputError:
        return
    assert np.isfinite(fit.transform(data)).all()
    assert fit.log_likelihood_ < np.inf
    diagnosis, contrast = ls.diagnose(fit, data), ls.compare_with_pca(fit, data)
    assert np.isfinite([diagnosis.rms_off_diagonal, diagnosis.noise_level, contrast.pca_off_diagonal_rms]).all()
    if n >= 6:
        assert np.isfinite(ls.stability(fit, data, 2).replication).all()
    for method in ("parallel", "bai-ng", "ratio", "held-out"):
        assert 0 <= ls.choose_n_factors(data, method).n_factors < min(n, p)


def test_a_failed_fit_leaves_no_earlier_model_behind():
    frame = pd.DataFrame(X).add_prefix("g")
    fit = ls.FactorAnalysis(2).fit(frame)
    with pytest.raises(ls.InputError):
        fit.set_params(n_factors=99).fit(frame.iloc[:, ::-1])
    with pytest.raises(NotFittedError):
        fit.transform(frame.iloc[:, ::-1])


def test_editing_the_loadings_leaves_the_stored_map_alone():
    fit, gapped = ls.FactorAnalysis(2).fit(X), np.where(X > 1, np.nan, X)
    before = fit.impute(gapped)
    fit.loadings_[:] = 0
    assert_allclose(fit.impute(gapped), before)


def test_checks_match_weights_to_samples_by_id():
    frame = pd.DataFrame(planted(40, 300, 2, 0, np.geomspace(0.5, 3, 40)).X).add_prefix("s", axis=0)
    fit = ls.FactorAnalysis(2, sample_noise="estimate").fit(frame)
    assert_allclose(ls.diagnose(fit, frame[::-1]).misfit[::-1], ls.diagnose(fit, frame).misfit)
    with pytest.raises(ls.InputError, match="holds others"):
        ls.diagnose(fit, frame.add_prefix("other", axis=0))


def test_checks_refuse_uncentred_data_for_a_model_without_a_mean():
    with pytest.raises(ls.InputError, match="Centre X"):
        ls.diagnose(ls.FactorAnalysis(2).fit_covariance(np.cov(X.T), 20), X + 50)
