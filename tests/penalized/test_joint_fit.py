import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import golub, planted, with_gaps
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import loadstone as ls
from loadstone import PenalizedFactorAnalysis as Penalized

GOLUB = golub().to_numpy()
VARIANTS = {
    "lasso": {},
    "ridge": {"penalty": "ridge", "strength": 0.5},
    "mcp-weighted": {"penalty": "mcp", "weights": "noise"},
    "correlated": {"correlated": True},
    "adaptive": {"penalty": "adaptive"},
}
each_variant = pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)


def standardized(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def soft(b, threshold):
    return np.sign(b) * np.maximum(np.abs(b) - threshold, 0)


@pytest.mark.filterwarnings("ignore::loadstone.errors.LoadstoneWarning")
@parametrize_with_checks([Penalized(), Penalized(1, penalty="adaptive"), Penalized(1, penalty="ridge")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("X", [GOLUB, planted(600, 60, 5).X], ids=["golub", "tall"])
def test_the_lasso_is_a_fixed_point_of_both_half_steps(X):
    fit, Z, n = Penalized(5).fit(X), standardized(X), len(X)
    F = fit.transform(X)
    assert_allclose(F.T @ F / n, np.eye(5), atol=1e-10)
    assert_allclose(fit.loadings_, soft(Z.T @ F / n, fit.strength_), atol=1e-10)
    left, _, right = np.linalg.svd(Z @ fit.loadings_, full_matrices=False)
    assert np.sqrt(np.square(F - np.sqrt(n) * left @ right).mean(axis=0)).max() < 2e-4  # twice the tolerance
    objective = np.square(Z - F @ fit.loadings_.T).sum() / (2 * n) + fit.strength_ * np.abs(fit.loadings_).sum()
    assert_allclose(fit.objective_, objective, rtol=1e-6)  # float32 products


@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize("penalty", ["lasso", "elastic-net", "mcp"])
def test_the_objective_never_rises(penalty, correlated):
    history = Penalized(6, penalty=penalty, correlated=correlated, tol=1e-6).fit(GOLUB[:, :1000]).objective_history_
    assert len(history) > 10
    assert np.diff(history).max() <= 1e-13 * history[0]  # rounding in float64


@pytest.mark.parametrize("X", [GOLUB, planted(200, 700, 3).X], ids=["golub", "surplus-factors"])
def test_ridge_is_the_shrunk_principal_subspace_after_varimax(X):
    fit, n = Penalized(5, penalty="ridge", strength=0.5).fit(X), len(X)
    left, values, right = np.linalg.svd(standardized(X), full_matrices=False)
    F = fit.transform(X)
    assert_allclose(F.T @ F / n, np.eye(5), atol=1e-10)
    assert_allclose(F @ fit.loadings_.T, (left[:, :5] * values[:5]) @ right[:5] / 1.5, atol=1e-6)
    assert_allclose(fit.objective_, (X.shape[1] - (values[:5] ** 2).sum() / n / 1.5) / 2)
    rotated = ls.FactorModel(fit.loadings_, fit.unique_variances_).rotate("varimax")
    assert_allclose(rotated.loadings, fit.loadings_, atol=2e-4)  # the rotation's tolerance


def test_ridge_keeps_factors_that_are_tiny_beside_the_first():
    X = planted(12, 30, 2).X
    X[0] *= 1e4

    with pytest.warns(ls.LoadstoneWarning, match="floor"):
        F = Penalized(8, penalty="ridge", strength=0.1).fit_transform(X)
    assert_allclose(F.T @ F / 12, np.eye(8), atol=1e-9)


def test_weights_fit_the_same_objective_to_features_over_their_noise():
    X = planted(60, 200, 3).X
    Z, noise = standardized(X), ls.FactorAnalysis(3).fit(X).unique_variances_
    plain = Penalized(3, strength=0.3, standardize=False).fit(Z / np.sqrt(noise))
    for weights in ("noise", noise):
        fit = Penalized(3, strength=0.3, weights=weights).fit(X)
        assert ls.align(fit.loadings_ / np.sqrt(noise)[:, None], plain.loadings_).loading_change < 1e-4
        assert_allclose(fit.objective_, plain.objective_)


def test_correlated_factors_are_found_as_such():
    rng = np.random.default_rng(3)
    loadings = rng.uniform(0.6, 1.2, (600, 3)) * (rng.random((600, 3)) < 0.15)
    X = ls.FactorModel(loadings, np.ones(600), 0.5 + 0.5 * np.eye(3)).sample(200)
    fit = Penalized(3, correlated=True).fit(X)
    F = fit.transform(X)
    assert_allclose(F.T @ F / 200, fit.factor_covariance_, atol=1e-10)
    assert_allclose(F.var(axis=0), 1)
    assert_allclose(fit.factor_covariance_[np.triu_indices(3, 1)], 0.5, atol=0.15)  # 3 standard errors
    exact = ls.penalized_loadings(standardized(X), F, penalty="lasso", strength=fit.strength_)
    assert_allclose(fit.loadings_, exact, atol=1e-3)

    def false_share(found):
        return (loadings[ls.align(found.loadings_, loadings).loadings != 0] == 0).mean()

    assert false_share(fit) < 0.1 < 0.2 < false_share(Penalized(3).fit(X))


@each_variant
def test_both_models_keep_each_variance_and_the_refit_is_least_squares(options):
    X = planted(50, 300, 3).X * np.linspace(1, 9, 300)
    fit = Penalized(3, **options).fit(X)
    F = fit.transform(X)
    assert_allclose(fit.refit_model_.loadings, np.linalg.lstsq(F, X - X.mean(axis=0))[0].T, atol=1e-9)
    assert_allclose(fit.model_.total_variances, X.var(axis=0))
    assert_allclose(fit.refit_model_.total_variances, X.var(axis=0))
    assert_allclose(fit.variance_shares_.sum(), fit.model_.communalities.mean())
    assert_allclose(fit.refit_variance_shares_.sum(), fit.refit_model_.communalities.mean())
    assert json.loads(json.dumps(fit.record_)) == fit.record_
    assert_array_equal(pickle.loads(pickle.dumps(fit)).transform(X), F)


@each_variant
def test_order_units_and_storage_change_nothing(options):
    X, rng = np.maximum(planted(70, 500, 3).X, 0), np.random.default_rng(4)
    rows, columns = rng.permutation(70), rng.permutation(500)
    expected = Penalized(3, **options).fit(X).loadings_
    shuffled = (X * 10 ** rng.uniform(-6, 6, 500))[rows][:, columns]
    assert_allclose(Penalized(3, **options).fit(shuffled).loadings_, expected[columns], atol=1e-3)
    assert_allclose(Penalized(3, **options).fit(sparse.csr_array(X)).loadings_, expected, atol=1e-3)


@pytest.mark.parametrize("options", [{"strength": 2}, {"strength": 1e300, "correlated": True}])
def test_a_penalty_can_empty_everything(options):
    X = planted(20, 40, 2).X
    with pytest.warns(ls.LoadstoneWarning, match=r"2 of 2 factors emptied \(F1, F2\)"):
        fit = Penalized(2, **options).fit(X)
    assert not fit.loadings_.any()
    assert not fit.transform(X).any()
    assert fit.objective_ == 20
    assert fit.converged_


def test_a_factor_that_collapses_onto_one_feature_is_emptied():
    X = np.column_stack([planted(300, 16, 1).X[:, :8], np.random.default_rng(5).normal(size=300)])
    with pytest.warns(ls.LoadstoneWarning, match="1 after collapsing"):
        fit = Penalized(2, strength=0.3).fit(X)
    F = fit.transform(X)
    assert_array_equal(fit.emptied_factors_, [1])
    assert_allclose(F.T @ F / 300, np.diag([1, 0]), atol=1e-10)


def test_heavy_ridge_and_an_early_stop_are_reported():
    with pytest.warns(ls.LoadstoneWarning, match="most of the signal.*10.0%"):
        Penalized(2, penalty="ridge", strength=9).fit(GOLUB)
    with pytest.warns(ls.ConvergenceWarning, match="2 steps"):
        assert not Penalized(5, max_iter=2).fit(GOLUB).record_["converged"]


@each_variant
def test_no_factors_is_an_ordinary_model(options):
    X = with_gaps(planted(20, 40, 2).X, 0.1)
    fit = Penalized(0, n_init=2, **options).fit(X)
    assert fit.transform(X).shape == (20, 0)
    assert_allclose(fit.model_.unique_variances, np.nanvar(X, axis=0))


def test_several_starts_keep_the_best_and_say_how_far_they_differ():
    clear = Penalized(3, n_init=4).fit(planted(80, 300, 3).X)
    assert clear.start_congruences_.min() > 0.999
    rugged = Penalized(8, n_init=6).fit(GOLUB)
    assert rugged.objective_ == rugged.start_objectives_.min() <= Penalized(8).fit(GOLUB).objective_
    assert rugged.record_["least_start_congruence"] < 0.5
    assert_allclose(rugged.start_congruences_[rugged.record_["best_start"]], 1)


@each_variant
def test_samples_that_lack_most_values_keep_their_scores(options):
    X = planted(80, 1500, 3).X
    gapped = with_gaps(X, np.where(np.arange(80) < 10, 0.7, 0.1)[:, None])
    complete, fit = Penalized(3, **options).fit_transform(X), Penalized(3, **options).fit(gapped)
    F = fit.transform(gapped)
    assert 0.9 < np.vdot(F[:10], complete[:10]) / np.vdot(complete[:10], complete[:10]) < 1.1
    assert_allclose(np.square(F).mean(axis=0), 1, atol=1e-9)
    assert_allclose(F.mean(axis=0), 0, atol=0.02)  # ten times the loosest tolerance
    refit = fit.refit_model_
    filled = np.where(np.isnan(gapped), refit.scores(gapped) @ refit.loadings.T, gapped - fit.mean_) / fit.scale_
    assert_allclose(fit.unshrunk_loadings_, np.linalg.lstsq(F, filled)[0].T, atol=0.01)


def test_covariates_and_sample_weights_enter_the_constraint():
    truth, batch = planted(60, 400, 2, sample_noise=np.linspace(0.7, 2, 60)), np.array(["a", "b", "c"] * 20)
    X = truth.X + 3 * np.outer(batch == "a", np.random.default_rng(6).normal(size=400))
    fit = Penalized(2, sample_noise="estimate").fit(X, covariates=batch)
    F = fit.transform(X, covariates=batch)
    weighted = F * fit.sample_weights_[:, None]
    assert_allclose(weighted.T @ F / 60, np.eye(2), atol=1e-10)
    assert_allclose((batch == "a") @ weighted, 0, atol=1e-9)
    assert ls.align(fit.loadings_, truth.standardized_loadings).congruence.min() > 0.85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "l1"}, "penalty must be one of"),
        ({"strength": -1}, '"cv", "bic" or a number'),
        ({"strength": np.nan}, "strength must be"),
        ({"l1_ratio": 2}, "from 0 to 1"),
        ({"concavity": 1}, "above 1"),
        ({"n_init": 0}, "n_init"),
        ({"correlated": "yes"}, "True, False or None"),
        ({"weights": "equal"}, "weights must be None"),
        ({"weights": np.ones(3)}, "each of the 40 features"),
        ({"weights": np.zeros(40)}, "positive noise variance"),
        ({"penalty": "ridge", "correlated": True}, "Ridge cannot tell"),
        ({"penalty": "adaptive", "strength": 0.2}, "learns its shrinkage"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ls.InputError, match=message):
        Penalized(2, **options).fit(planted(20, 40, 2).X)
