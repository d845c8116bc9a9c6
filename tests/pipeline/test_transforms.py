"""Inverse normal ranks and M-values, against their formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import counts, logged
from scipy import sparse, special, stats

import loadstone as ls
from loadstone.matrix import as_matrix
from loadstone.preprocessing import normal_ranks


def blom(X):
    return stats.norm.ppf((X.rank() - 3 / 8) / (X.count() + 1 / 4))


def transformed(analysis, X):
    return analysis.correct(X, "none")


def test_ranks_share_ties_skip_gaps_and_are_stored(tmp_path):
    X = logged()[0].round(1) - 8
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    analysis = ls.load(ls.analyze(X, transform="rank", n_splits=0).save(tmp_path, report=False))
    assert_allclose(transformed(analysis, X), blom(X), atol=1e-6)  # the scores are stored in float32
    assert_allclose(analysis.project(X.iloc[[7]]), analysis.scores.iloc[[7]], atol=1e-6)

    new = X.iloc[:3].copy()
    first, second = np.unique(X["g0"].dropna())[:2]
    new["g0"] = [first - 1, (first + second) / 2, X["g0"].max() + 1]
    known = np.unique(blom(X)[X["g0"].notna(), 0])
    assert_allclose(transformed(analysis, new)["g0"], [known[0], known[:2].mean(), known[-1]], atol=1e-6)


def test_sparse_ranks_are_the_dense_ones():
    X = counts(level=0.0, p=200)[0].to_numpy()
    dense, thin = (ls.analyze(data, 2, transform="rank", n_splits=0) for data in (X, sparse.csr_array(X)))
    assert_allclose(thin.scores, dense.scores, atol=1e-3)
    assert_allclose(thin.project(sparse.csr_array(X)), thin.scores, atol=1e-6)
    assert "depth" in " ".join(thin.findings["text"])


def test_a_large_study_keeps_few_knots_and_nearly_exact_ranks(monkeypatch):
    monkeypatch.setattr(normal_ranks, "_STORED_CELLS", 3 * 200)
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"a": rng.lognormal(0, 2, 5000), "b": rng.normal(size=5000).clip(0), "c": rng.poisson(3, 5000)})
    ranks = normal_ranks.NormalRanks.learn(raw := as_matrix(X.to_numpy()))
    assert ranks.values.shape == (3, 200)
    assert_allclose(ranks.apply(raw).to_numpy(), blom(X), atol=0.03)  # under the step between two knots


def test_the_most_variable_features_are_chosen_before_ranking():
    X = logged()[0] * np.where(np.arange(240) < 30, 5, 1)
    assert ls.analyze(X, 0, transform="rank", top=30).loadings.index.tolist() == X.columns[:30].tolist()


def test_m_values_allow_0_and_1_and_nothing_beyond():
    X = special.expit(logged()[0] - 8)
    X.iloc[0, :3] = [0, 1, np.nan]
    analysis, shares = ls.analyze(X, transform="logit", n_splits=0), X.clip(0.001, 0.999)
    assert_allclose(transformed(analysis, X), np.log2(shares / (1 - shares)), atol=1e-9)
    with pytest.raises(ls.InputError, match="Divide percentages by 100"):
        ls.analyze(100 * X, transform="logit")
    with pytest.raises(ls.InputError, match="1 value outside that range, in g5"):
        analysis.project(X.iloc[[1]].assign(g5=1.2))
