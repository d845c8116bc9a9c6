import numpy as np
import pytest
from planted import best_correlations, golub, planted, with_gaps

import loadstone as ls
from loadstone.dataset.standardization import standardize
from loadstone.matrix import as_matrix
from loadstone.selection.gapped_count import default_count
from loadstone.selection.sample_noise import balance

WEAK = 3 * np.sqrt(2000 / 100)  # three times the detection limit
SCENES = {"none": [], "weak": [WEAK] * 3, "strong-among-weak": [1000, WEAK, WEAK], "mixed": [200, 60, 25, WEAK]}


def scene(strengths, seed, unevenness):
    """100 × 2,000, with each factor on 200 features or, if very strong, on all."""
    rng = np.random.default_rng(seed)
    loadings = np.zeros((2000, len(strengths)))
    for k, strength in enumerate(strengths):
        members = np.arange(2000) if strength > 500 else 200 * k + np.arange(200)
        loadings[members, k] = rng.choice([-1, 1], len(members)) * np.sqrt(strength / len(members))
    scores = rng.normal(size=(100, len(strengths)))
    noise = rng.normal(size=(100, 2000)) * np.exp(unevenness * rng.normal(size=(100, 1)))
    return scores @ loadings.T + noise, scores


@pytest.mark.parametrize("unevenness", [0.0, 0.2])
@pytest.mark.parametrize("strengths", SCENES.values(), ids=SCENES)
def test_the_default_rule_is_exact_nine_times_in_ten(strengths, unevenness):
    counts = [ls.choose_n_factors(scene(strengths, seed, unevenness)[0]).n_factors for seed in range(20)]
    assert np.mean(np.equal(counts, len(strengths))) >= 0.9


def test_estimated_sample_noise_recovers_weak_factors():
    recovery = {"equal": [], "estimate": []}
    for seed in range(4):
        X, truth = scene([WEAK] * 2, seed, 0.2)
        for mode, found in recovery.items():
            found.extend(best_correlations(ls.FactorAnalysis(2, sample_noise=mode).fit_transform(X), truth))
    assert np.median(recovery["estimate"]) >= 0.85 > np.median(recovery["equal"])


def test_weights_are_inverse_noise_variances():
    levels = np.exp(0.3 * np.random.default_rng(1).normal(size=80))
    weights = ls.FactorAnalysis(3, sample_noise="estimate").fit(planted(80, 1500, 3, 0, levels).X).sample_weights_
    assert weights.mean() == pytest.approx(1)
    assert np.log(weights * levels**2).std() < 0.06  # 1,500 features allow 0.037


def test_the_weighted_likelihood_is_that_of_scaled_covariances():
    X = with_gaps(planted(40, 300, 2, 0, np.linspace(0.7, 1.5, 40)).X, 0.1)
    fit = ls.FactorAnalysis(2, sample_noise="estimate").fit(X)
    model = fit.model_
    total = sum(
        ls.FactorModel(model.loadings / np.sqrt(w), model.unique_variances / w, mean=model.mean).log_likelihood(x).sum()
        for x, w in zip(X, fit.sample_weights_, strict=True)
    )
    assert fit.log_likelihood_ == pytest.approx(total, abs=1e-5)


@pytest.mark.parametrize("method", ["balanced", "parallel", "bai-ng", "ratio", "held-out"])
@pytest.mark.parametrize("shape", [(80, 600), (500, 40)], ids=["wide", "tall"])
def test_all_rules_agree_on_clean_data(method, shape):
    assert ls.choose_n_factors(planted(*shape, 4).X, method).n_factors == 4


def test_plain_parallel_analysis_is_fooled_by_uneven_noise():
    assert ls.choose_n_factors(scene([], 0, 0.2)[0], "parallel").n_factors > 10


def test_the_count_survives_gaps_and_two_long_sides():
    assert ls.choose_n_factors(with_gaps(planted(80, 600, 4).X, 0.3)).n_factors == 4
    assert ls.choose_n_factors(planted(2050, 2100, 15).X.astype(np.float32)).n_factors == 15


def test_a_limit_that_binds_is_warned_about():
    with pytest.warns(ls.LoadstoneWarning, match="limit of 2"):
        assert ls.choose_n_factors(planted(80, 600, 4).X, max_factors=2).n_factors == 2


def test_golub_has_several_factors():
    assert 6 <= ls.FactorAnalysis().fit(golub()).n_factors_ <= 12


def under_a_dominant_factor(n, p, seed=0):
    """One factor that holds half of every feature's variance, and eight on a block of features each."""
    rng = np.random.default_rng(seed)
    blocks = np.kron(np.diag(np.linspace(0.4, 0.27, 8)), np.ones((p // 8, 1))) * rng.choice([-1, 1], (p, 1))
    loadings = np.column_stack([np.full(p, 0.7), blocks])
    return ls.FactorModel(loadings, 1 - np.square(loadings).sum(axis=1)).sample(n, random_state=seed)


@pytest.mark.parametrize("shape", [(2000, 40), (600, 640), (60, 2000)], ids=["tall", "square", "wide"])
def test_a_dominant_factor_hides_none(shape):
    count = ls.choose_n_factors(under_a_dominant_factor(*shape))
    assert count.n_factors == np.count_nonzero(count.eigenvalues > count.noise_line) == 9


def test_a_dominant_factor_hides_none_in_a_covariance_matrix():
    covariance = np.cov(under_a_dominant_factor(2000, 40).T)
    assert ls.FactorAnalysis().fit_covariance(covariance, 2000).n_factors_ == 9


def test_a_dominant_factor_leaves_the_count_of_a_real_study_much_as_it_was():
    X = golub()
    offsets = 3 * np.random.default_rng(0).normal(size=len(X))
    assert 7 <= ls.choose_n_factors(X.add(offsets, axis=0)).n_factors <= 13


@pytest.mark.parametrize("shape", [(12, 5000), (50, 10_000), (3000, 20)])
def test_the_noise_under_strong_factors_is_not_counted(shape):
    assert [ls.choose_n_factors(planted(*shape, 3, seed).X).n_factors for seed in range(3)] == [3] * 3


def test_a_sample_with_features_of_its_own_neither_counts_nor_keeps_the_balance_going():
    # Its three features give it 3 n / p = 1.2 times a sample's variance, whatever its weight.
    X = np.random.default_rng(0).normal(size=(1200, 3000))
    X[:, :3] = np.eye(1200, 1)
    even = balance(standardize(as_matrix(X)))
    assert even.weights[0] > 0.6  # all twelve rounds would take it to 0.37
    assert default_count(even).answer.n_factors == 0
