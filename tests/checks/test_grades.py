from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import labelled, logged
from planted import best_correlations

import loadstone as ls
from loadstone.analysis.verdict import verdict
from loadstone.checks.grades import agreement_lines
from loadstone.dataset.design import Design
from loadstone.report.page import render


@pytest.fixture(autouse=True)
def without_the_other_rules(monkeypatch):
    monkeypatch.setattr("loadstone.analysis.context.RULES", ("balanced",))


def array(signal, seed=0):
    """Values with levels of their own, as on an array."""
    rng = np.random.default_rng(seed + 100)
    return labelled(rng.normal(8, 2, signal.shape[1]) + signal + 0.6 * rng.normal(size=signal.shape))


def grades_of(analysis, truth):
    """The grade of the factor that follows each column of `truth`."""
    q = truth.shape[1]
    best = np.abs(np.corrcoef(truth.T, analysis.scores.T)[:q, q:]).argmax(axis=1)
    return analysis.factors["grade"].iloc[best].tolist()


def with_an_offset(p=300):
    X, scores = logged(60, p)
    offsets = np.random.default_rng(1).normal(size=60)
    return X.add(0.8 * offsets, axis=0), np.column_stack([scores, offsets])


@pytest.mark.parametrize("options", [{}, {"penalty": "ridge"}, {"standardize": False}], ids=str)
@pytest.mark.parametrize("p", [60, 300])
def test_an_offset_gets_a_factor_of_its_own_and_leaves_the_others_clean(p, options):
    X, truth = with_an_offset(p)
    analysis = ls.analyze(X, n_splits=3, **options)
    assert grades_of(analysis, truth) == ["reproducible", "reproducible", "technical"]
    without = best_correlations(ls.analyze(logged(60, p)[0], n_splits=0, **options).scores.to_numpy(), truth[:, :2])
    assert (best_correlations(analysis.scores.to_numpy(), truth) > np.append(without, 1.0) - 0.04).all()
    assert analysis.factors["score_agreement"].min() > 0.9  # the halves are turned alike
    assert_allclose(analysis.project(X), analysis.scores, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{"rotation": "varimax"}, {"rotation": "oblimin"}, {"rotation": "none"}, {"penalty": "lasso"}], ids=str
)
def test_an_offset_is_technical_under_any_rotation(options):
    X, truth = with_an_offset()
    assert grades_of(ls.analyze(X, n_splits=0, **options), truth)[2] == "technical"


def test_a_dominant_offset_hides_no_feature_of_a_real_factor():
    X = logged(60, 200, q=1)[0]
    sizes = [
        ls.analyze(X.add(size * np.sin(np.arange(60)), axis=0), n_splits=0).factors["n_features"] for size in (0, 6)
    ]
    assert sizes[1].tolist() == [200, pytest.approx(sizes[0].item(), rel=0.15)]


def test_varimax_by_name_is_plain_varimax_and_says_that_it_spreads_an_offset():
    X = with_an_offset(100)[0]
    analysis = ls.analyze(X, 3, rotation="varimax", n_splits=0)
    assert_allclose(analysis.loadings, ls.FactorAnalysis(3).fit(X).loadings_, atol=1e-8)
    assert "spread artefact" in analysis.findings["kind"].tolist()


@pytest.mark.parametrize("p", [60, 1000])
def test_all_that_depth_leaves_in_centred_log_ratios_is_technical(p):
    rng = np.random.default_rng(0)
    logs = np.log(0.5 + rng.poisson(np.exp(rng.normal(0, 0.7, (200, 1)) + rng.normal(1, 2, p))))
    grades = ls.analyze(labelled(logs - logs.mean(axis=1, keepdims=True)), n_splits=0).factors["grade"]
    assert set(grades) == {"technical"}


@pytest.mark.parametrize("seed", range(3))
def test_the_slight_effect_of_depth_that_normalising_leaves_is_technical(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.gamma(5, np.exp(rng.normal(1, 2, 2000) + rng.normal(0, 0.7, (20, 1))) / 5))
    assert ls.analyze(labelled(counts), 1, n_splits=0).factors["grade"].item() in ("technical", "one-sample")


def test_a_limit_of_detection_that_differs_between_samples_is_technical():
    rng = np.random.default_rng(0)
    logs = rng.normal(24, 2, 120) + rng.normal(0, 0.7, (150, 120))
    X = labelled(np.where(logs < rng.normal(22.5, 0.6, (150, 1)), np.nan, logs))
    assert ls.analyze(X, 1, missing="random", n_splits=0).factors["grade"].tolist() == ["technical"]
    assert ls.analyze(X, n_splits=0).n_factors == 0  # by default each sample's limit is part of the model


def test_the_main_effect_in_log_ratios_is_not_technical_though_it_makes_the_features_means():
    rng = np.random.default_rng(0)
    X = np.outer(np.arange(36) % 6 / 5, rng.normal(size=300)) + 0.25 * rng.normal(size=(36, 300))
    assert ls.analyze(labelled(X), n_splits=3).factors["grade"].tolist() == ["reproducible"]


@pytest.mark.parametrize("q", [2, 4])
def test_blocks_of_rising_features_are_not_technical_though_they_add_up_to_an_offset(q):
    scores = np.random.default_rng(0).normal(size=(60, q))
    analysis = ls.analyze(array(np.repeat(scores, 240 // q, axis=1)), q, n_splits=3)
    assert grades_of(analysis, scores) == ["reproducible"] * q


def test_a_cell_type_with_more_reads_is_not_technical():
    rng = np.random.default_rng(0)
    is_large = np.arange(300) < 60
    means = np.exp(rng.normal(-1, 1.5, 500) + np.outer(is_large, rng.normal(0, 1.5, 500) * (rng.random(500) < 0.2)))
    counts = rng.poisson(means * np.exp(rng.normal(1.2 * is_large, 0.3))[:, None])
    assert grades_of(ls.analyze(counts, n_splits=3), is_large[:, None]) == ["reproducible"]


def test_a_factor_on_few_features_or_in_few_samples_is_reproducible_and_noise_is_not():
    rng = np.random.default_rng(0)
    truth = np.column_stack([rng.normal(size=100), 5.0 * (np.arange(100) < 5)])
    signal = np.pad(np.repeat(truth, 30, axis=1), ((0, 0), (0, 1940)))
    analysis = ls.analyze(array(signal), 3, n_splits=5)
    assert grades_of(analysis, truth) == ["reproducible"] * 2
    assert analysis.factors["replication"].max() < 0.5
    assert analysis.factors["reason"].str.split(r" \(").str[0].tolist()[1:] == [
        "halves agree on its scores",
        "halves agree too little",
    ]


def test_two_samples_make_a_one_sample_factor_unless_they_are_a_condition():
    signal = np.zeros((40, 300))
    signal[:2, :60] = 4
    X = array(signal)
    analysis = ls.analyze(X, 1, n_splits=0)
    factor = analysis.factors.loc["F1"]
    assert (factor["grade"], set(factor["made_by"].split(", "))) == ("one-sample", {"s0", "s1"})
    assert f"Why: {factor['reason']}." in render(analysis)
    sheet = pd.DataFrame({"bait": np.arange(40) // 2}, X.index).map("bait {}".format)
    assert ls.analyze(X, 1, samples=sheet, n_splits=0).factors["grade"].tolist() == ["unchecked"]


def test_the_line_is_the_critical_correlation_among_a_halfs_independent_samples():
    rng, donors = np.random.default_rng(0), np.repeat(np.arange(8), 50)
    scores = np.column_stack([rng.normal(size=8)[donors], rng.normal(size=400)])
    # One-sided 5% points of Pearson's r among 4 and 6 samples, from tables.
    assert agreement_lines(scores[:12, 1:], Design.of(12)).tolist() == [0.73]
    assert agreement_lines(scores, Design.of(400).grouped(donors)).tolist() == [0.9, 0.6]


@pytest.mark.parametrize(("effect", "grade"), [(2.0, "reproducible"), (0.0, "weak")])
def test_a_study_of_eight_shows_a_strong_factor_and_does_not_dismiss_another(effect, grade):
    loadings = np.random.default_rng(0).normal(size=400)
    analysis = ls.analyze(array(effect * np.outer(np.arange(8) % 2, loadings)), 1)
    assert analysis.factors["grade"].tolist() == [grade]
    assert "too few independent samples" in " ".join(analysis.verdict)
    assert ("weak does not mean false" in render(analysis)) == (grade == "weak")


def test_the_verdict_says_that_a_technical_factor_tracks_a_measure_only_if_it_does():
    analysis = ls.analyze(with_an_offset(60)[0], n_splits=0)
    (name,) = analysis.factors.query("grade == 'technical'").index
    assert f"{name} tracks each sample's mean level, and may be technical." in analysis.verdict
    apart = replace(analysis, factors=analysis.factors.assign(technical_correlation=-0.07))
    assert f"{name} moves features by their level alone, and may be technical." in verdict(apart)
