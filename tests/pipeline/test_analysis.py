import json

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pipeline.studies import counts, labelled, logged
from planted import best_correlations, planted
from scipy import sparse

import loadstone as ls
from loadstone.estimators.base import FactorEstimator


def matching(analysis, planted):
    """Return the row of the factor whose scores follow `planted`."""
    return analysis.factors.loc[analysis.scores.corrwith(pd.Series(planted, analysis.scores.index)).abs().idxmax()]


def test_counts_of_unequal_depth_give_back_each_planted_factor():
    X, planted, _ = counts(80, 1500, q=3)
    before = X.copy()
    analysis = ls.analyze(X, n_splits=3)
    assert best_correlations(analysis.scores.to_numpy(), planted).min() > 0.95
    assert [matching(analysis, column)["grade"] for column in planted.T] == ["reproducible"] * 3
    assert analysis.run["command"] == "loadstone.analyze(data, n_splits=3)"
    assert X.equals(before)


def test_the_tables_are_those_of_the_estimator():
    X = logged(p=60)[0]
    analysis, fit = ls.analyze(X, 2, rotation="promax", n_splits=2), ls.FactorAnalysis(2, rotation="promax").fit(X)
    assert_allclose(analysis.loadings, fit.loadings_, atol=1e-8)
    assert_allclose(analysis.scores, fit.transform(X), atol=1e-8)
    assert_allclose(analysis.features["communality"], fit.model_.communalities, atol=1e-8)
    assert_allclose(analysis.factors["variance_share"].sum(), fit.model_.communalities.mean(), atol=1e-4)
    assert analysis.rules.index[0] == "balanced"
    assert repr(analysis) == "Analysis(2 factors of 40 samples × 60 features)"


def test_the_rules_say_why_an_eigenvalue_above_the_line_is_not_counted():
    X = planted(100, 2000, 3).X
    X[:50, ::2], X[50:, 1::4] = np.nan, np.nan
    rule = ls.analyze(X, transform="none", n_splits=0).rules.loc["balanced"]
    assert rule["n_factors"] == 3
    assert rule["note"].startswith("The pattern of gaps accounts for")


def test_a_factor_is_matched_to_its_trait_and_its_gene_set():
    X, _ = logged(60, 300, q=1)
    group = np.arange(60) % 2 == 0
    X.iloc[group, :30] += 2
    sheet = pd.DataFrame({"group": np.where(group, "a", "b"), "age": np.arange(60)}, X.index).iloc[::-1]
    sets = {"planted": list(X.columns[:30]), "other": list(X.columns[100:140])}
    analysis = ls.analyze(X, samples=sheet, gene_sets=sets, n_splits=3)
    factor = matching(analysis, group)
    assert factor[["grade", "best_trait", "best_gene_set"]].tolist() == ["reproducible", "group", "planted"]
    assert f"group ({factor.name})" in " ".join(analysis.verdict)


@pytest.mark.parametrize("artefact", ["mean_level", "spread"])
def test_a_shift_or_a_stretch_of_whole_samples_is_technical(artefact):
    X, planted = logged(60, 400)
    size = np.random.default_rng(1).normal(size=60)
    X += np.outer(size, np.full(400, 0.4) if artefact == "mean_level" else 0.15 * (X.mean() - 8))
    analysis = ls.analyze(X, n_splits=3)
    assert matching(analysis, size)[["grade", "technical_measure"]].tolist() == ["technical", artefact]
    assert [matching(analysis, column)["grade"] for column in planted.T] == ["reproducible"] * 2


def test_depth_left_in_logged_counts_is_technical():
    X, _, depths = counts()
    assert matching(ls.analyze(np.log1p(X), n_splits=0), np.log(depths))["grade"] == "technical"


def test_a_real_factor_is_not_technical_though_nothing_else_moves_the_spread():
    analysis = ls.analyze(logged(60, 400, q=1, seed=3)[0], n_splits=3)
    assert abs(analysis.factors.loc["F1", "technical_correlation"]) > 0.7
    assert analysis.factors.loc["F1", "grade"] == "reproducible"


def test_two_blocks_of_rising_features_are_not_technical_though_they_move_the_level():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(80, 2)) * [1.5, 0.8], 150, axis=1) + rng.normal(size=(80, 300))
    factors = ls.analyze(X, n_splits=3).factors
    assert factors.loc["F1", "technical_correlation"] > 0.7
    assert factors["grade"].tolist() == ["reproducible"] * 2


def test_a_bad_array_loses_weight_or_else_is_graded_one_sample():
    X, _ = logged(40, 600)
    X.iloc[7] += np.random.default_rng(1).normal(0, 1.5, 600)
    weighted, equal = ls.analyze(X, n_splits=0), ls.analyze(X, 3, sample_noise="equal", n_splits=0)
    assert weighted.samples["weight"].idxmin() == "s7"
    assert "noisy" in weighted.samples.loc["s7", "flag"]
    assert weighted.factors["grade"].tolist() == ["unchecked"] * 2
    assert equal.factors.loc[equal.factors["grade"] == "one-sample", "top_sample"].tolist() == ["s7"]


def test_sentences_use_symbols_and_tables_use_ids():
    X, _ = logged(60, 80)
    X.iloc[:, :3] += np.random.default_rng(1).normal(size=(60, 1))
    analysis = ls.analyze(X, 2, features=pd.DataFrame({"Gene Symbol": X.columns.str.upper()}, X.columns), n_splits=0)
    assert set(analysis.modules["features"][0]) == {"g0", "g1", "g2"} >= {analysis.residual_pairs["feature_a"][0]}
    assert analysis.findings["text"].str.contains("Module M1.*G0").any()
    assert analysis.factors["top_features"].str.startswith("G").all()


def test_noise_with_a_numbered_batch_removed_has_no_factor():
    rng = np.random.default_rng(0)
    batch = np.arange(100) % 10
    X = labelled(rng.normal(size=(100, 500)) + rng.normal(size=(10, 500))[batch])
    sheet = pd.DataFrame({"batch": batch}, X.index)
    analysis = ls.analyze(X, samples=sheet, covariates="batch", categorical="batch")
    assert analysis.n_factors == 0
    assert analysis.verdict[0].startswith("No shared variation")


def test_a_sparse_fit_has_a_path_and_no_intervals():
    X, _ = logged(p=80)
    sheet = pd.DataFrame({"site": list("ab") * 20}, X.index)
    analysis = ls.analyze(X, 2, penalty="lasso", samples=sheet, covariates=["site"], n_splits=2)
    assert analysis.standard_errors is None
    assert analysis.run["noise_strength"] == pytest.approx(analysis.run["strength"])
    assert analysis.path["sparsity"].iloc[0] > analysis.path["sparsity"].iloc[-1]
    assert_array_equal(analysis.factors["n_features"], (analysis.loadings != 0).sum())


def test_a_check_that_cannot_run_is_skipped_and_warnings_are_kept_once(recwarn):
    analysis = ls.analyze(logged(5, 12, q=1)[0].assign(g3=1.0), 1)
    findings = analysis.findings.groupby("kind")["text"].agg(list)
    assert findings["skipped"][0].startswith("Resampling was skipped")
    assert sum("constant" in text for text in findings["warning"]) == 1
    assert not recwarn
    json.dumps(analysis.run, allow_nan=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_factors": "many"}, "n_factors"),
        ({"strength": 0.1}, "needs a penalty"),
        ({"penalty": "lasso", "rotation": "promax"}, "cannot go with a penalty"),
        ({"penalty": "adaptive", "strength": 1}, "learns its shrinkage"),
        ({"penalty": "lazo"}, "penalty must be one of"),
        ({"transform": "sqrt"}, "transform must be one of"),
        ({"top": 0}, "top"),
        ({"min_detected": 5}, "share of the samples"),
        ({"covariates": "batch"}, "Cannot find the covariates 'batch'"),
        ({"gene_sets": {"set": ["X", "Y", "Z"]}}, "sets name genes like X"),
        ({"gene_sets": "absent.gmt"}, "does not exist"),
        ({"device": "tpu"}, "device must be"),
        ({"device": "cuda:99"}, "Cannot use the device"),
        ({"device": "cuda", "scheduler": "somewhere"}, "not on both"),
    ],
)
def test_bad_options_are_refused_before_the_fit(options, message, monkeypatch):
    monkeypatch.delattr(FactorEstimator, "fit")
    with pytest.raises(ls.InputError, match=message):
        ls.analyze(logged()[0], **options)


def test_large_data_are_compared_on_a_stated_subsample(monkeypatch):
    X, _ = logged(50, 25_000, q=1)
    sheet = pd.DataFrame({"site": list("ab") * 25}, X.index)
    options = {"samples": sheet, "covariates": "site", "n_splits": 0, "top": 22_000, "standardize": False}
    monkeypatch.setattr("loadstone.checks.diagnosis.SCANNED", (50, 500))
    monkeypatch.setattr("loadstone.analysis.context.RULES", ("balanced", "ratio"))
    whole = ls.analyze(X, 1, **options)
    monkeypatch.setattr("loadstone.selection.rules._OTHER_RULES_CELLS", 1_000)
    part = ls.analyze(X, 1, **options)
    assert "contrast with PCA used" in part.run["subsample_notes"][-1]
    covered = part.pca.dropna().index
    assert 0 < len(covered) < len(part.pca)
    assert_allclose(part.pca.loc[covered], whole.pca.loc[covered], atol=0.01)


def test_annotate_joins_by_name_and_the_result_can_be_saved(tmp_path):
    X = counts(40, 250)[0]
    adata = anndata.AnnData(X)
    adata.X = sparse.csr_matrix(adata.X)
    analysis = ls.analyze(adata[:-1], 2, top=100, n_splits=0)
    shuffled = adata[::-1, ::-1].copy()
    with pytest.warns(ls.LoadstoneWarning, match="given NaN: s39"):
        analysis.annotate(shuffled)
    with anndata.settings.override(allow_write_nullable_strings=True):  # for pandas 3
        shuffled.write_h5ad(tmp_path / "annotated.h5ad")
    saved = anndata.read_h5ad(tmp_path / "annotated.h5ad")
    assert_array_equal(saved.obsm["X_loadstone"], analysis.scores.reindex(saved.obs_names))
    assert_array_equal(saved.varm["loadstone_loadings"], analysis.loadings.reindex(saved.var_names, fill_value=0))
    assert_array_equal(saved.var["loadstone_communality"], analysis.features["communality"].reindex(saved.var_names))
    assert saved.uns["loadstone"]["factors"]["grade"].tolist() == ["unchecked"] * 2


def test_cell_types_are_not_technical_though_their_ranks_follow_depth():
    rng = np.random.default_rng(0)
    types = rng.integers(0, 8, 800)
    effects = np.exp(rng.normal(0, 1.5, (8, 4000)) * (rng.random((8, 4000)) < 0.1))
    counts = rng.poisson(np.exp(rng.normal(-3, 2, 4000) + rng.normal(0, 0.5, (800, 1))) * effects[types])
    assert (ls.analyze(counts, 7, n_splits=2).factors["grade"] == "reproducible").all()
