"""Tests within each type of cell, and covariates that still separate cells."""

import numpy as np
import pandas as pd
import pytest
from pipeline import studies
from scipy import stats

import loadstone as ls


def donors(seed=0, effect=6.0):
    """Return cells of 12 donors. Disease raises 20 genes in t1 alone, and makes t2 rarer."""
    rng, (X, types) = np.random.default_rng(seed), studies.cells((400, 400, 300, 8), p=250, seed=seed)
    weights = np.where((types == "t2").to_numpy()[:, None] & (np.arange(12) < 6), 0.4, 1).cumsum(axis=1)
    donor = (weights < rng.random((len(X), 1)) * weights[:, -1:]).sum(axis=1)
    levels = rng.lognormal(0, 0.2, 12)[donor] * np.where((donor < 6) & (types == "t1"), effect, 1)
    X.iloc[:, -20:] = rng.poisson(0.5 * levels[:, None], (len(X), 20))
    return X, pd.DataFrame({"cell_type": types, "donor": donor, "status": np.where(donor < 6, "ill", "well")})


@pytest.fixture(scope="module")
def study():
    X, sheet = donors()
    return X, sheet, ls.analyze(X, samples=sheet.assign(n_counts=X.sum(axis=1), leiden=sheet["cell_type"]), n_splits=0)


def test_an_effect_in_one_type_is_found_there_by_the_t_test_of_donor_means(study, tmp_path):
    _, sheet, analysis = study
    links, best = analysis.cell_type_associations, analysis.cell_type_associations.iloc[0]
    assert set(links["trait"]) == {"status"}
    assert set(links.query("p_adjusted < 0.05")["cell_type"]) == {"t1"}
    means = analysis.scores[best["factor"]][sheet["cell_type"] == "t1"].groupby(sheet["donor"]).mean()
    assert (best["highest_level"], best["n_groups"]) == ("ill" if means[:6].sum() > means[6:].sum() else "well", 12)
    assert best["p_unadjusted"] == pytest.approx(stats.ttest_ind(means[:6], means[6:]).pvalue)
    assert best["p_adjusted"] == pytest.approx(3 * analysis.n_factors * best["p_unadjusted"], rel=1e-3)
    assert analysis.run["cell_types"] == {"column": "cell_type", "fewest_cells": 5, "untested": ["t3"]}
    assert any(f"status in t1 ({best['factor']}" in sentence for sentence in analysis.verdict)

    folder = analysis.save(tmp_path)
    assert len(pd.read_csv(folder / "cell_type_associations.tsv", sep="\t")) == len(links)
    assert "Within each cell_type</h3>" in (folder / "report.html").read_text(encoding="utf-8")
    pd.testing.assert_frame_equal(ls.load(folder).cell_type_associations, links)


def test_coins_tossed_for_donors_are_significant_no_more_often_than_they_should_be():
    (X, sheet), rng = donors(1, effect=1), np.random.default_rng(0)
    coins = {f"coin{k}": rng.permutation(["a", "b"] * 6)[sheet["donor"]] for k in range(40)}
    links = ls.analyze(X, 4, samples=sheet.assign(**coins), n_splits=0).cell_type_associations
    assert 0.015 < (links["p_unadjusted"] < 0.05).mean() < 0.09
    assert (links["p_adjusted"] > 0.05).all()


def test_the_column_may_be_named_and_needs_donors(study):
    X, sheet = study[0][::2], study[1][::2].rename(columns={"cell_type": "kind"})
    options = {"n_factors": 3, "n_splits": 0}
    assert ls.analyze(X, samples=sheet, **options).cell_type_associations is None
    assert len(ls.analyze(X, samples=sheet, cell_types="kind", **options).cell_type_associations) == 9
    with pytest.raises(ls.InputError, match="--groups"):
        ls.analyze(X, samples=sheet.drop(columns="donor"), cell_types="kind")


@pytest.mark.parametrize("is_specific", [True, False])
def test_a_removed_covariate_is_told_of_only_if_it_still_separates_the_cells(is_specific):
    rng, (X, types) = np.random.default_rng(0), studies.cells((260, 260), p=250)
    treated, which = rng.random(520) < 0.5, (types == "t1").to_numpy()[:, None] == (np.arange(30) < 15)
    X.iloc[:, -30:] = rng.poisson(
        0.5 + 3 * (treated[:, None] * which if is_specific else treated[:, None] == (np.arange(30) < 15))
    )
    analysis = ls.analyze(X, samples=pd.DataFrame({"treated": treated}, X.index), covariates="treated", n_splits=0)
    assert ("unmixed covariate" in set(analysis.findings["kind"])) == is_specific
    assert any("treated still separates the cells" in sentence for sentence in analysis.verdict) == is_specific
    assert analysis.run["mixing"]["treated"] < 0.2 if is_specific else analysis.run["mixing"]["treated"] > 0.8
