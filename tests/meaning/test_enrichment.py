"""Gene-set enrichment, against SciPy and planted sets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import loadstone as ls
from loadstone import InputError
from loadstone.meaning import enrichment
from loadstone.meaning.gene_matching import match_gene_sets

GENES = [f"G{j}" for j in range(1000)]


def enrich(loadings, sets, annotations=None, residuals=None, **options):
    """By default the genes are exactly uncorrelated, and the factors very strong."""
    residuals = np.eye(len(loadings)) if residuals is None else residuals
    return enrichment.enrich(loadings, residuals, np.full(loadings.shape[1], np.inf), sets, annotations, **options)


@pytest.fixture
def planted():
    rng = np.random.default_rng(0)
    loadings = pd.DataFrame(rng.normal(0, 0.1, (1000, 2)), index=GENES, columns=["F1", "F2"])
    loadings.iloc[:30, 0] = np.linspace(0.9, 0.5, 30)
    loadings.iloc[30:50, 1] = -0.7
    sets = {f"random {k}": list(rng.choice(GENES, 10 + k, replace=False)) for k in range(60)}
    return loadings, sets | {"up": [*GENES[:30], "G0", "UNMEASURED"], "down": GENES[30:50], "tiny": GENES[:2]}


def test_planted_sets_lead_at_their_own_ends(planted):
    result = enrich(*planted)
    best = result.table.groupby("factor").head(1)
    assert best[["factor", "end", "gene_set", "size", "overlap"]].to_numpy().tolist() == [
        ["F1", "positive", "up", 30, 30],
        ["F2", "negative", "down", 20, 20],
    ]
    assert_allclose(best["fold_enrichment"], 10)
    assert best["leading_genes"].iloc[0] == ", ".join(GENES[:8])
    assert (result.n_genes, result.n_sets, result.n_tests) == (1000, 62, 248)
    assert "correlated" in result.assumption


def test_p_and_q_values_match_scipy_and_ignore_what_is_listed(planted):
    table = enrich(*planted, largest_p=1).table
    assert_allclose(table["p_value"], stats.binom.sf(table["overlap"] - 1, table["size"], 0.1))
    assert_allclose(table["q_value"], stats.false_discovery_control(table["p_value"]))
    short = enrich(*planted).table
    assert len(short.merge(table)) == len(short) < len(table)


def test_genes_that_move_as_one_count_once(planted):
    residuals = np.eye(1000)
    residuals[:, 30:50] = residuals[:, [30]]
    table = enrich(*planted, residuals=residuals, largest_p=1).table.query("gene_set == 'down'")
    assert_allclose(table["p_value"].min(), 0.1, rtol=1e-5)  # the chance that one gene is in a tenth of them


def test_sets_that_only_track_each_other_are_not_found():
    rng, genes = np.random.default_rng(0), np.array(GENES)
    X = rng.normal(size=(40, 1000)) + np.outer(rng.normal(size=40), np.arange(1000) < 50)
    X[:, 100:900] += 0.6 * np.repeat(rng.normal(size=(40, 40)), 20, axis=1)
    sets = {f"null {k}": genes[100 + 20 * k : 120 + 20 * k] for k in range(40)} | {"true": genes[np.r_[:15, 900:915]]}
    table = ls.analyze(pd.DataFrame(X, columns=GENES), 5, gene_sets=sets, n_splits=0).enrichment
    assert table.loc[table["q_value"] < 0.05, "gene_set"].tolist() == ["true"]


def test_probes_of_one_gene_count_once(planted):
    loadings, sets = planted
    probes = pd.concat([loadings, *[loadings[:5]] * 7, loadings[:3]])
    symbols = [*(name.lower() for name in probes.index[:-3]), None, "---", ""]
    annotations = pd.DataFrame({"chromosome": 1, "symbol": symbols})
    result = enrich(probes.set_axis([f"{j}_at" for j in range(len(probes))]), sets, annotations)
    assert result.id_column == "symbol"
    assert_frame_equal(result.table.iloc[:, :-1], enrich(loadings, sets).table.iloc[:, :-1])


@pytest.mark.parametrize(
    ("ids", "members"),
    [
        (["ENSG01.4", "ENSG02.10", "ENSG03", "ENSG04.1"], ["ensg01", "ENSG02.3", "ENSG03.1"]),
        ([7157.0, 672.0, 1.0, np.nan], ["7157", "672", "1"]),
        (["DDR1 /// MIR4640", " Tp53", "AC1.1", "AC1.2"], ["DDR1", "TP53", "AC1.1"]),
    ],
)
def test_spellings_of_an_id_match(ids, members):
    match = match_gene_sets(ids, {"set": members})
    assert match.n_matched == 3
    assert match.feature_genes[3] not in match.feature_genes[:3]


def test_exact_zeros_are_at_neither_end(planted):
    loadings, sets = planted
    table = enrich(loadings.where(loadings > 0.49, 0), sets, largest_p=1).table
    assert set(zip(table["factor"], table["end"], strict=True)) == {("F1", "positive")}
    assert_allclose(table["p_value"], stats.binom.sf(table["overlap"] - 1, table["size"], 0.03))


def test_no_factors_give_an_empty_table(planted):
    loadings, sets = planted
    table = enrich(loadings.iloc[:, :0], sets).table
    assert table.empty
    assert list(table) == list(enrich(loadings, sets).table)


def test_almost_no_overlap_shows_ids_from_both_sides():
    sets = {"set": ["TP53", "BRCA1", "MYC", *GENES[:4], *(f"X{j}" for j in range(500))]}
    with pytest.raises(InputError, match=r"Only 4 .*TP53, BRCA1, MYC.*G0, G1, G2"):
        match_gene_sets(GENES, sets)


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({}, "no genes"),
        ({"a": ["TP53"]}, "Only 0"),
        ({"a": "G1 G2 G3"}, "list of genes"),
    ],
)
def test_bad_input_is_refused(sets, message):
    with pytest.raises(InputError, match=message):
        match_gene_sets(GENES, sets)
