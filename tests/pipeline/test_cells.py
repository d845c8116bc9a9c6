"""Single cells: rare types, the choice of genes, and the embedding."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline import studies
from scipy import sparse

import loadstone as ls
from loadstone.cli import main
from loadstone.matrix import as_matrix
from loadstone.preprocessing.steps import prepare
from loadstone.preprocessing.survey import survey

RARE_MARKERS = [f"g{j}" for j in range(30, 45)]


@pytest.fixture(scope="module")
def study():
    X, types = studies.cells((350, 240, 10))
    return X, types, ls.analyze(X, n_splits=5)


def kept(X, stored=np.asarray, **options):
    return prepare(as_matrix(stored(X)), X.index, pd.DataFrame(index=X.columns), **options)[0].feature_ids


def with_strays(X, count):
    """Add genes that have a single read in each of about eight samples."""
    strays = np.random.default_rng(1).random((len(X), count)) < 8 / len(X)
    return pd.concat([X, pd.DataFrame(strays * 1.0, X.index).add_prefix("stray")], axis=1)


def test_ten_cells_in_six_hundred_get_a_reproducible_factor(study):
    _, types, analysis = study
    factor = analysis.scores.corrwith(types == "t2").abs().idxmax()
    assert set(types[analysis.scores[factor].nlargest(10).index]) == {"t2"}
    assert analysis.factors.loc[factor, "grade"] == "reproducible"


def test_markers_are_kept_before_stray_reads_whatever_the_storage_and_order(study):
    X = with_strays(study[0], 2500)
    ids = kept(X)
    assert set(RARE_MARKERS) <= set(ids)
    assert ids.str.startswith("stray").sum() < 1000
    assert set(kept(X.iloc[::-1, ::-1], sparse.csr_array)) == set(ids)
    assert not set(RARE_MARKERS) & set(kept(X, min_detected=0.05))


def test_strays_that_are_amplified_to_any_height_are_no_markers(study):
    X = with_strays(study[0], 2500)
    X *= np.random.default_rng(2).lognormal(2, 1.5, X.shape)
    assert not kept(X).str.startswith("stray").any()


def test_bulk_samples_keep_no_rare_gene():
    X = studies.counts(n=400, p=300)[0]
    assert kept(with_strays(X, 600)).equals(X.columns)


@pytest.mark.parametrize("stored", [np.asarray, lambda X: np.log1p(X.to_numpy())], ids=["counts", "logged"])
def test_top_prefers_rare_markers_to_genes_that_are_only_abundant(study, stored):
    X = study[0]
    assert not set(RARE_MARKERS) & set(np.log1p(X).var().nlargest(80).index)
    assert set(RARE_MARKERS) <= set(kept(X, stored, top=80))


def test_the_embedding_has_unit_noise_on_each_factor():
    rng = np.random.default_rng(0)
    loadings = np.kron(np.diag([1.5, 0.4]), np.ones((40, 1)))
    scores = rng.normal(size=(3000, 2))
    analysis = ls.analyze(scores @ loadings.T + rng.normal(size=(3000, 80)), 2, n_splits=0)
    noise = np.linalg.lstsq(scores, analysis.embedding)[1] / len(scores)
    assert_allclose(noise, 1, atol=0.08)  # three standard errors of a variance
    assert_allclose(analysis.embedding.var(), 1 + np.square(loadings).sum(axis=0), rtol=0.1)


def test_every_interface_gives_the_same_embedding(study, tmp_path):
    X, _, analysis = study
    assert_allclose(analysis.project(X[:5], embedding=True), analysis.embedding[:5], atol=1e-4)
    analysis.annotate(adata := anndata.AnnData(X.iloc[::-1]))
    assert_allclose(adata.obsm["X_loadstone_embedding"], analysis.embedding.iloc[::-1])
    assert_allclose(adata.obsm["X_loadstone"], analysis.scores.iloc[::-1])

    X[:5].T.to_csv(new := tmp_path / "new.tsv", sep="\t")
    words = ["project", analysis.save(tmp_path / "fit", report=False), new, "--embedding", "--out", tmp_path / "e.tsv"]
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, words)))
    assert_allclose(pd.read_csv(tmp_path / "e.tsv", sep="\t", index_col=0), analysis.embedding[:5], atol=1e-3)


@pytest.mark.parametrize("name", ["model", "oblique", "lasso", "adaptive"])
def test_a_model_of_the_first_format_has_an_embedding(name):
    analysis = ls.load(Path(__file__).parent / "format_1" / f"{name}.npz")
    assert (analysis.embedding.std() > analysis.scores.std()).all()


def test_no_factors_give_an_empty_embedding(study):
    assert ls.analyze(study[0].iloc[::10], 0).embedding.shape == (60, 0)


@pytest.mark.parametrize(("most", "transform"), [(3, "counts"), (2, "none"), (1, "none")])
def test_counts_are_told_from_genotypes_by_values_that_the_glimpse_misses(most, transform):
    rng = np.random.default_rng(0)
    X = np.minimum(rng.poisson(rng.gamma(1, 0.02, (1500, 400))), min(most, 2)).astype(float)
    found = survey(as_matrix(X + np.arange(len(X))[:, None]), None)
    X[np.setdiff1d(np.arange(len(X)), found.glimpse.min(axis=1))[:4], 0] = most
    assert survey(as_matrix(X), None).glimpse.max() == min(most, 2)
    for stored in (X, sparse.csr_array(X), sparse.csc_array(X)):
        assert prepare(as_matrix(stored), pd.RangeIndex(1500), pd.DataFrame(index=range(400)))[1].transform == transform


def test_a_rare_type_with_many_markers_is_not_taken_for_noisy_cells():
    rng = np.random.default_rng(0)
    is_rare = np.arange(800) < 40
    rates = np.tile(rng.lognormal(-2, 1, 500), (800, 1))
    rates[:, :100] = np.where(is_rare[:, None], 1.0, 0.002)
    rates[-1] = 0.02  # a cell with a few stray reads
    samples = ls.analyze(rng.poisson(rates), n_splits=0).samples
    assert samples["weight"][is_rare].median() > 0.4
    assert "noisy" in samples["flag"].iloc[-1]
    assert samples["flag"][is_rare].str.contains("noisy").mean() < 0.1
