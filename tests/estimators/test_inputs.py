import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import planted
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
