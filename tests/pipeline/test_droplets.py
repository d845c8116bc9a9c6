"""Unfiltered droplets."""

import anndata
import numpy as np
import pandas as pd
import pytest
from pipeline import studies
from scipy import sparse

import loadstone as ls
from loadstone import notes
from loadstone.matrix import as_matrix
from loadstone.preprocessing.droplets import droplets_with_cells
from loadstone.preprocessing.survey import survey

CELLS = studies.cells((120, 100, 30), p=300, depth=20)[0]


def with_droplets(cells, *hills):
    """Add samples of the cells' pooled RNA. Each hill is their number and their median total."""
    rng, pool = np.random.default_rng(0), (cells.sum() / cells.sum().sum()).to_numpy()
    totals = np.concatenate([rng.lognormal(np.log(total), 0.35, count) for count, total in hills])
    empty = pd.DataFrame(rng.poisson(totals[:, None] * pool), columns=cells.columns).rename("empty{}".format)
    return pd.concat([cells, empty])


def kept(X):
    with notes.collected():
        return X.index[droplets_with_cells(raw := as_matrix(sparse.csr_array(X)), survey(raw, None), X.index, None)]


@pytest.mark.parametrize(
    "hills", [[(3000, 30)], [(100, 30)], [(2000, 1), (2000, 80)], [(1500, 2), (2500, 400)]], ids=str
)
def test_the_cells_are_kept_whatever_the_ambient_level(hills):
    found = kept(with_droplets(CELLS, *hills))
    assert set(CELLS.index) <= set(found)
    assert len(found) <= len(CELLS) + 3


def test_small_cells_that_are_unlike_the_ambient_rna_are_kept():
    X = with_droplets(CELLS, (2000, 2), (2000, 150))
    X.iloc[220:250] = np.random.default_rng(0).binomial(X.iloc[220:250].astype(int), 0.05)
    assert X.iloc[220:250].sum(axis=1).median() < 250
    assert kept(X).isin(CELLS.index[220:]).sum() >= 28


def test_filtered_shallow_and_mutation_counts_are_left_alone():
    rng = np.random.default_rng(0)
    two_sizes = CELLS * 0 + rng.binomial(CELLS.astype(int), np.where(np.arange(250) < 200, 0.08, 1)[:, None])
    panel = pd.DataFrame(rng.poisson(rng.lognormal(-1.5, 0.8, (1000, 1)), (1000, 300)))
    tumours = pd.DataFrame(rng.poisson(np.repeat([0.005, 0.2], [270, 30])[:, None], (300, 5000)))
    for X in (CELLS, two_sizes, panel, tumours):
        assert len(kept(X)) == len(X)


def test_droplets_are_listed_and_change_nothing(tmp_path):
    X = with_droplets(CELLS, (500, 0.5), (1000, 40))
    analysis, clean = (ls.analyze(each, n_splits=0) for each in (X, CELLS))
    pd.testing.assert_frame_equal(analysis.scores, clean.scores, atol=1e-3)
    listed = pd.read_csv(analysis.save(tmp_path, report=False) / "set_aside.tsv", sep="\t")
    assert listed.query("reason == 'an empty droplet'")["id"].tolist() == X.index[250:].tolist()
    assert analysis.findings["text"].str.contains("1,500 of 1,750 barcodes as empty droplets").any()


def test_projected_droplets_are_flagged():
    X = with_droplets(cells := studies.cells((200, 150, 50), depth=2)[0], (1000, 10))
    with pytest.warns(ls.LoadstoneWarning, match="1,000 of 1,400 barcodes are empty") as told:
        flags = ls.analyze(cells, n_splits=0).project(X, misfit=True)["poor_fit"]
    assert flags[400:].all()
    assert flags[:400].mean() < 0.03
    assert not any("reference lacks" in str(each.message) for each in told)


def test_the_genes_decide_for_the_antibodies_too():
    X = with_droplets(CELLS, (600, 30))
    antibodies = pd.DataFrame(np.random.default_rng(0).poisson(30, (len(X), 25)), X.index).add_prefix("ab")
    analysis = ls.analyze({"adt": antibodies, "rna": anndata.AnnData(X)}, 2, n_splits=0)
    assert analysis.scores.index.equals(CELLS.index)
    assert (analysis.set_aside["kind"] == "sample").sum() == 600


def test_a_line_of_ones_own():
    X = with_droplets(CELLS, (100, 30))
    assert len(ls.analyze(X, 1, min_counts=0, n_splits=0).scores) > 330
    assert len(ls.analyze(X, 1, min_counts=4000, n_splits=0).scores) == (X.sum(axis=1) >= 4000).sum()
    with pytest.raises(ls.InputError, match="Lower --min-counts"):
        ls.analyze(X, min_counts=10**7)
