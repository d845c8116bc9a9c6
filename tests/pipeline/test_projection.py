import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import counts, labelled, logged

import loadstone as ls
from loadstone.analysis.comparison import compare

pytestmark = pytest.mark.filterwarnings("ignore::loadstone.LoadstoneWarning")


@pytest.fixture(scope="module")
def raw():
    X = counts(50, 300)[0]
    sheet = pd.DataFrame({"batch": np.arange(50) % 3, "age": np.arange(50.0)}, X.index)
    return X, sheet, ls.analyze(X, 2, samples=sheet, covariates="batch,age", categorical="batch", top=200, n_splits=0)


@pytest.fixture(scope="module")
def arrays():
    X = logged(240, 600, q=3)[0]
    return X, ls.analyze(X[:40], n_splits=0)


def test_training_samples_get_their_scores_shuffled_or_alone(raw):
    X, sheet, analysis = raw
    shuffled = X.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1).assign(extra=5.0)
    assert_allclose(analysis.project(shuffled, samples=sheet).loc[X.index], analysis.scores, atol=1e-9)
    for name in X.index[::7]:
        assert_allclose(analysis.project(X.loc[name], samples=sheet), analysis.scores.loc[[name]], atol=1e-9)


@pytest.mark.parametrize("penalty", [None, "lasso"])
def test_absent_features_count_as_gaps(penalty):
    X = logged()[0].assign(g9=1.0)
    analysis = ls.analyze(X, 2, penalty=penalty, n_splits=0)
    with pytest.warns(ls.LoadstoneWarning, match="lack 119 of the model's 239 features"):
        absent = analysis.project(X.iloc[:, :119:-1])
    gapped = X.copy()
    gapped.iloc[:, :120] = np.nan
    assert_allclose(absent, analysis.project(gapped), atol=1e-9)
    assert_allclose(np.polyfit(analysis.scores["F1"], absent["F1"], 1)[0], 1, atol=0.05)


def test_repeated_ids_are_matched_in_order_and_never_guessed():
    X = logged(p=60)[0].rename(columns={"g5": "g4", "g50": "g4"})
    analysis = ls.analyze(X, 2, n_splits=0)
    assert_allclose(analysis.project(X.iloc[:, [*range(1, 60), 0]]), analysis.scores, atol=1e-9)
    with pytest.warns(ls.LoadstoneWarning, match="lack 3 of"):
        analysis.project(X.iloc[:, np.arange(60) != 4])


def test_a_gene_with_only_traces_in_training_does_not_decide_the_scores():
    X = logged()[0].assign(g0=np.eye(40)[0] * 1e-40)
    analysis = ls.analyze(X, 2, n_splits=0)
    with pytest.warns(ls.LoadstoneWarning, match="Capped 40 values.* in g0"):
        scores = analysis.project(X.assign(g0=1.0))
    assert_allclose(scores, analysis.scores, atol=0.2)


def test_too_little_overlap_is_refused_with_ids_from_both_sides(arrays):
    X, analysis = arrays
    with pytest.raises(ls.InputError, match=r"like g0, g1, g2.*have xg0, xg1, xg2"):
        analysis.project(X.add_prefix("x"))


def test_ensembl_ids_match_across_versions_unless_that_is_ambiguous():
    X = logged()[0].rename(columns=lambda name: f"ENSG{int(name[1:]):011d}")
    analysis = ls.analyze(X.add_suffix(".3"), 2, n_splits=0)
    for other in (X, X.add_suffix(".12")):
        assert_allclose(analysis.project(other.iloc[:, ::-1]), analysis.scores, atol=1e-9)
    assert compare(analysis, ls.analyze(X, 2, n_splits=0)).n_shared == 240
    with pytest.warns(ls.LoadstoneWarning, match="lack 1 of.*ENSG00000000000.3"):
        analysis.project(X.assign(**{"ENSG00000000000.9": 5.0}))


def test_covariates_must_be_given_and_known(raw):
    X, sheet, analysis = raw
    with pytest.raises(ls.InputError, match="have no batch, age"):
        analysis.project(X)
    with pytest.raises(ls.InputError, match="has not seen"):
        analysis.project(X, samples=sheet.assign(batch=7))


@pytest.mark.parametrize("level", [4.0, -3.0], ids=["bulk", "single cells"])
def test_counts_and_logarithms_are_never_mixed(level):
    X = counts(80, 500, level=level)[0]
    logs = np.log1p(X.div(X.mean(axis=1), axis=0) * X.mean(axis=None))
    for training, other in ((X, logs), (logs, X)):
        analysis = ls.analyze(training, 1, n_splits=0)
        with pytest.raises(ls.InputError, match="not on the scale of the training data"):
            analysis.project(other)
        for k in np.argsort(X.sum(axis=1).to_numpy())[[0, -1]]:
            assert_allclose(analysis.project(training.iloc[k]), analysis.scores.iloc[[k]], atol=1e-9)


def test_centred_or_unlogged_values_are_refused(arrays):
    X, analysis = arrays
    for other in (X - X.mean(), 2**X):
        with pytest.raises(ls.InputError, match="not on the scale"):
            analysis.project(other)


@pytest.mark.parametrize("n_features", [600, 150])
def test_ordinary_new_samples_are_rarely_flagged_and_a_scrambled_one_is(arrays, n_features):
    X, analysis = arrays
    new = X.iloc[40:, :n_features].copy()
    new.iloc[0] = np.random.default_rng(0).permutation(new.iloc[0])
    with pytest.warns(ls.LoadstoneWarning, match="poorly: s40"):
        flags = analysis.project(new, misfit=True)["poor_fit"]
    assert flags.iloc[0]
    assert flags.iloc[1:].mean() <= 0.02


def test_compare_matches_factors_across_order_sign_and_scale(arrays):
    X, first = arrays
    second = ls.analyze(-X.iloc[40:, :99:-1], 4, standardize=False, n_splits=0)
    comparison = compare(first, second)
    assert comparison.n_shared == 500
    assert comparison.matches["first"].tolist() == ["F1", "F2", "F3", ""]
    assert comparison.matches["congruence"][:3].min() > 0.9
    with pytest.raises(ls.InputError, match="share no features"):
        compare(first, ls.analyze(labelled(X.to_numpy()[:20, :30]).add_prefix("x"), 1, n_splits=0))
