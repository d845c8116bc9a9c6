import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import golub, planted

import loadstone as ls
from loadstone.checks import diagnosis
from loadstone.checks.pair_scan import strongest_pairs


def findings(X, q, **options):
    fit = ls.FactorAnalysis(q, **options).fit(X)
    return {finding.kind: finding for finding in reversed(ls.diagnose(fit, X).findings)}


def test_the_scan_finds_the_pairs_that_the_whole_matrix_shows():
    vectors = np.random.default_rng(0).normal(size=(1300, 20)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    whole = np.triu(vectors @ vectors.T, 1)
    pairs, values = strongest_pairs(vectors, 200)
    assert_allclose(np.abs(values), np.sort(np.abs(whole), axis=None)[::-1][:200], atol=1e-6)
    assert_allclose(whole[*pairs.T], values, atol=1e-6)


@pytest.mark.parametrize("shape", [(60, 400), (600, 30)], ids=["wide", "tall"])
def test_a_true_model_leaves_noise_and_no_findings(shape):
    X = planted(*shape, 3).X
    fit = ls.FactorAnalysis(3).fit(X)
    result = ls.diagnose(fit, X)
    left = np.corrcoef(X.T) - fit.model_.correlation()
    pairs = result.residual_pairs

    assert result.findings == ()
    assert result.rms_off_diagonal == pytest.approx(np.sqrt(np.mean(left[np.triu_indices(shape[1], 1)] ** 2)), rel=1e-3)
    assert result.rms_off_diagonal == pytest.approx(result.noise_level, rel=0.1)
    assert_allclose(pairs["observed_minus_implied"], left[pairs["position_a"], pairs["position_b"]], atol=1e-5)
    assert_allclose(result.scores, fit.transform(X), atol=1e-10)


def test_a_missed_module_is_found_and_scored():
    X, sex = planted(100, 800, 2).X, np.arange(100) % 2
    X[:, 700:706] += 5 * sex[:, None]
    result = ls.diagnose(ls.FactorAnalysis(2).fit(X), X)
    assert sorted(result.modules["positions"][0]) == list(range(700, 706))
    assert result.modules["top_sample_share"][0] < 0.1
    assert abs(np.corrcoef(result.module_scores[:, 0], sex)[0, 1]) > 0.95


def test_a_module_that_one_sample_makes_says_so():
    X = planted(100, 800, 2).X
    X[17, 700:705] += 30
    assert "only because of sample row 17" in findings(X, 2)["residual module"].text


@pytest.mark.parametrize("factor", [4, 1e6])
def test_a_bad_array_becomes_a_factor_unless_samples_are_weighted(factor):
    X = planted(60, 1000, 2, 0, np.where(np.arange(60) == 9, factor, 1.0)).X
    weighted = ls.FactorAnalysis(sample_noise="estimate").fit(X)
    assert (weighted.n_factors_, weighted.sample_weights_.argmin()) == (2, 9)
    assert list(ls.diagnose(weighted, X).noisy_samples) == [9]
    if factor < 100:
        assert findings(X, 3)["one-sample factor"].samples == ("row 9",)


@pytest.mark.filterwarnings("ignore:The unique variance")
def test_duplicates_and_the_factor_that_they_make_are_named():
    X = planted(200, 100, 2).X
    X[:, 99] = 2 * X[:, 98]
    X[40] = X[3]
    found = findings(X, 3)
    assert found["duplicated samples"].samples == ("row 3", "row 40")
    assert (
        found["duplicated features"].features == found["unique variance floor"].features == ("column 98", "column 99")
    )
    assert set(found["few-feature factor"].features) <= {"column 98", "column 99"}


def test_too_few_factors_and_too_few_steps_are_reported():
    with pytest.warns(ls.ConvergenceWarning):
        assert {"convergence", "residual covariance"} <= set(findings(planted(300, 60, 4).X, 1, max_iter=1))


@pytest.mark.parametrize("sample_noise", ["equal", "estimate"])
def test_golubs_outlying_array_is_named(sample_noise):
    assert any("S21" in found.samples for found in findings(golub(), "auto", sample_noise=sample_noise).values())


def test_a_large_scan_keeps_the_most_variable_features_and_says_so(monkeypatch):
    monkeypatch.setattr(diagnosis, "SCANNED", (50, 200))
    X = planted(100, 800, 2).X
    X[:, 700:702] += 5 * np.random.default_rng(1).normal(size=(100, 1))
    result = ls.diagnose(ls.FactorAnalysis(2).fit(X), X)
    assert "200 of 800 features" in result.note
    assert result.residual_pairs.loc[0, ["position_a", "position_b"]].tolist() == [700, 701]


@pytest.mark.parametrize("seed", range(3))
def test_features_that_share_gaps_make_no_pairs(seed):
    X = planted(80, 400, 3, seed).X
    X[:40, ::2] = np.nan
    assert findings(X, 3) == {}


def test_a_study_of_technical_replicates_is_recognised():
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(15, 800)), (2, 1)) + rng.normal(0, 0.5, (30, 800))
    assert ls.diagnose(ls.FactorAnalysis(2).fit(X), X).duplicated_samples.tolist() == [[i, i + 15] for i in range(15)]


@pytest.mark.filterwarnings("ignore:The unique variance")
def test_six_samples_make_no_copies_of_independent_features():
    assert "duplicated features" not in findings(np.random.default_rng(0).normal(size=(6, 5000)), 0)


def with_a_group(members, n=100, seed=0):
    """Two ordinary factors, and one that raises 150 features in the first few samples."""
    X = planted(n, 600, 2, seed).X
    X[:members, 450:] += 5 * np.linspace(1.0, 0.7, members)[:, None]
    return X


@pytest.mark.parametrize("members", [1, 2, 3])
def test_the_few_samples_that_make_a_factor_are_named(members):
    finding = findings(with_a_group(members), 3)["one-sample factor"]
    assert finding.samples == tuple(f"row {i}" for i in range(members))


@pytest.mark.parametrize(("members", "n"), [(4, 100), (3, 12)], ids=["rare kind", "triplicate"])
def test_a_rare_kind_or_a_quarter_of_the_study_is_not_a_few_samples(members, n):
    X = with_a_group(members, n)
    result = ls.diagnose(ls.FactorAnalysis(3).fit(X), X)
    assert result.making_samples[list(result.top_sample).index(0)].size == 0


@pytest.mark.parametrize(("n", "males"), [(12, 6), (22, 5), (70, 30)])
@pytest.mark.parametrize("with_batches", [False, True])
def test_stray_reads_make_no_module_and_hide_none(n, males, with_batches):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.r_[np.zeros(5), np.full(1500, 3 / n), rng.uniform(20, 200, 500)], (n, 2005))
    counts[:males, :5] = rng.poisson(800, (males, 5))
    X, batches = np.log2(1 + counts[:, counts.any(axis=0)]), list("ab") * (n // 2) if with_batches else None
    result = ls.diagnose(ls.FactorAnalysis(0).fit(X, covariates=batches), X, covariates=batches)
    assert [sorted(members) for members in result.modules["positions"]] == [[0, 1, 2, 3, 4]]
