"""Gaps that fall on low values."""

import pickle

import dask.array as da
import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import abundances, best_correlations, low_values_missing, planted, with_gaps
from scipy.integrate import quad
from scipy.stats import norm

import loadstone as ls
from loadstone.matrix import as_matrix
from loadstone.observations.curve import Curve
from loadstone.observations.observation import Observation
from loadstone.observations.working import Prediction, completed

X = abundances(40, 500, 2)


def hidden(X, softness):
    """Return the features that are seen three times or more, with and without their gaps."""
    gapped = low_values_missing(X, softness)
    usable = (~np.isnan(gapped)).sum(axis=0) >= 3
    return gapped[:, usable], X[:, usable]


def errors(fit, gapped, X, **options):
    return (fit.impute(gapped, **options) - X)[np.isnan(gapped)]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize(("mean", "measured"), [(-1.0, 1.0), (1.5, 1.0), (1.5, 0.8), (9.0, 1.0)])
def test_a_filled_value_is_the_mean_of_what_goes_unseen(mean, measured):
    def weight(x):
        return norm.pdf(x, mean, 0.7) * (1 - measured + measured * norm.sf(x, 0.2, 0.4)) * 1e25

    raw = Observation(curve=Curve(limit=0.2, softness=0.4, measured=measured)).applied(as_matrix(np.array([[np.nan]])))
    filled = completed(raw.masked(), Prediction(np.ones((1, 1)), np.array([[mean]]), np.array([0.49])))
    expected = quad(lambda x: x * weight(x), -10, 15, points=[2])[0] / quad(weight, -10, 15, points=[2])[0]
    assert filled.to_numpy()[0, 0] == pytest.approx(expected, abs=0.05 if mean > 5 else 1e-6)  # the far tail is a line


@pytest.mark.parametrize("softness", [0.05, 0.7])
def test_the_curve_is_learned_and_the_gaps_are_filled_without_bias(softness):
    gapped, truth = hidden(X, softness)
    fit = ls.FactorAnalysis().fit(gapped)
    found, at_random = (
        errors(fit, gapped, truth),
        errors(ls.FactorAnalysis(missing="random").fit(gapped), gapped, truth),
    )

    assert fit.n_factors_ == 2
    assert fit.fit_.observation.curve.softness == pytest.approx(softness, abs=0.1)
    assert rms(found) < (0.6 if softness < 0.1 else 0.95) * rms(at_random)
    assert abs(found.mean()) < 0.25 * rms(found)


def test_features_of_equal_level_show_the_curve_through_their_factors():
    truth = planted(60, 300, 3)
    gapped = low_values_missing(truth.X, 0.3)
    fit = ls.FactorAnalysis(3).fit(gapped)
    assert rms(errors(fit, gapped, truth.X)) < 0.5 * rms(
        errors(fit.set_params(missing="random").fit(gapped), gapped, truth.X)
    )


def test_values_that_rest_on_a_background_are_not_filled_far_below_it():
    skewed = np.logaddexp(2 * (X - 22), 0) + 0.05 * np.random.default_rng(0).normal(size=X.shape)
    gapped, truth = hidden(skewed + 3, 0.02)
    fit = ls.FactorAnalysis(2).fit(gapped)
    assert fit.fit_.observation.curve.depth < 0.8
    assert abs(errors(fit, gapped, truth).mean()) < 0.1


def test_a_sample_is_scored_and_filled_the_same_alone_and_in_any_order():
    gapped = hidden(X, 0.4)[0]
    fit = pickle.loads(pickle.dumps(ls.FactorAnalysis(2).fit(gapped)))
    assert_allclose(fit.transform(gapped[3:4]), fit.transform(gapped)[3:4], atol=1e-9)
    assert_allclose(fit.impute(gapped[3:4]), fit.impute(gapped)[3:4], atol=1e-9)
    assert_allclose(ls.FactorAnalysis(2).fit(gapped[::-1, ::-1]).loadings_[::-1], fit.loadings_, atol=1e-3)


def test_a_block_and_gaps_at_random_beside_a_limit_are_not_filled_low():
    gapped, truth = hidden(X, 0.3)
    low, gapped = np.isnan(gapped), with_gaps(gapped, 0.05, seed=5)
    gapped[:16, ::2] = np.nan
    fit = ls.FactorAnalysis().fit(gapped)
    misses, high = fit.impute(gapped) - truth, truth.mean(axis=0) > 22

    assert fit.n_factors_ == 2
    assert abs(misses[np.isnan(gapped) & high].mean()) < 0.05
    assert abs(np.nanmean(misses[low])) < 0.15


def test_samples_with_limits_of_their_own_make_no_factor():
    noise = abundances(40, 500, 0)
    gapped = np.where(noise < 20.5 + np.random.default_rng(0).normal(0, 0.5, (40, 1)), np.nan, noise)
    fit = ls.FactorAnalysis().fit(gapped[:, (~np.isnan(gapped)).any(axis=0)])
    assert fit.n_factors_ == 0
    assert fit.fit_.observation.curve.spread > 0.25


@pytest.mark.parametrize("penalty", ["lasso", "ridge", "adaptive"])
def test_penalties_covariates_and_weights_work_with_a_limit(penalty):
    batch = np.arange(40) % 2 == 0
    gapped, truth = hidden(X + np.outer(batch, np.random.default_rng(0).normal(0, 0.5, 500)), 0.3)
    fit = ls.PenalizedFactorAnalysis(2, penalty=penalty, sample_noise="estimate").fit(gapped, covariates=batch)
    found = errors(fit, gapped, truth, covariates=batch)
    assert best_correlations(fit.transform(gapped, batch), planted(40, 500, 2).scores).min() > 0.9
    assert abs(found.mean()) < 0.3 * rms(found)


@pytest.mark.parametrize("kind", ["hdf5", "dask"])
def test_every_kind_of_storage_learns_the_same(kind, tmp_path):
    gapped = hidden(X, 0.4)[0]
    expected = ls.FactorAnalysis(2).fit(gapped)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("X", data=gapped) if kind == "hdf5" else da.from_array(gapped)
        fit = ls.FactorAnalysis(2).fit(stored)
        assert_allclose(fit.transform(stored), expected.transform(gapped), atol=1e-3)
    assert_allclose(fit.loadings_, expected.loadings_, atol=1e-3)
    assert_allclose(fit.impute(gapped), expected.impute(gapped), atol=1e-3)


def test_an_unknown_kind_of_gaps_is_refused():
    with pytest.raises(ls.InputError, match="missing"):
        ls.FactorAnalysis(missing="low").fit(X)
