"""Traits that are coded as numbers, and what the verdict says of traits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import logged

import loadstone as ls

CODES = np.arange(40) % 4 + 1


@pytest.mark.parametrize("name", ["batch", "SeqBatch", "Plate_ID", "patient"])
def test_numbered_batches_are_groups(name):
    X = logged()[0]
    shifted = X + np.random.default_rng(1).normal(size=(5, 240))[CODES]
    sheet = pd.DataFrame({name: CODES}, X.index)
    plain, batched = (ls.analyze(each, 2, samples=sheet, covariates=name, n_splits=0) for each in (X, shifted))
    assert_allclose(batched.scores, plain.scores, atol=1e-3)
    assert f"Took '{name}' as 4 groups" in batched.run["read_notes"][-1]
    assert_allclose(batched.project(shifted, samples=sheet), batched.scores, atol=1e-9)


def test_other_whole_numbers_stay_numbers_and_the_notes_say_so():
    X = logged()[0]
    sheet = pd.DataFrame({"dose": CODES, "donor_age": CODES**2, "cells_per_well": CODES, "run": range(40)}, X.index)
    analysis = ls.analyze(X, 1, samples=sheet, covariates="dose", n_splits=0)
    assert all(dtype.kind == "i" for dtype in analysis.traits.dtypes)
    assert "--categorical dose" in analysis.run["read_notes"][-1]


def test_three_against_three_are_said_to_separate():
    X, groups = logged(6, q=0)[0], np.arange(6) % 2
    sheet = pd.DataFrame({"genotype": np.where(groups, "KO", "WT"), "sex": list("ffmmfm")}, X.index)
    analysis = ls.analyze(X + np.outer(groups, np.resize([1, -1, 0], 240)), 1, samples=sheet, n_splits=0)
    assert "F1 separates the groups of genotype fully, but the samples are too few to test that." in analysis.verdict


def test_two_pairs_of_small_groups_are_said_to_separate():
    X, baits = logged(12, q=0)[0], np.repeat(list("abcd"), 3)
    sheet = pd.DataFrame({"bait": baits, "day": list("xyz") * 4}, X.index)
    effect = np.outer(np.isin(baits, ["a", "c"]), np.resize([2, 2, -2, 0], 240))
    effect = effect + np.outer(np.tile([-0.1, 0, 0.1], 4), np.resize([2, 2, -2, 0], 240))  # the pairs overlap
    analysis = ls.analyze(X + effect, 4, samples=sheet, n_splits=0, rotation="none")
    said = "F1 separates the groups of bait (a and c from b and d) fully, but the samples are too few to test that."
    assert said in analysis.verdict


def test_the_trait_of_a_technical_factor_is_named():
    X = logged(q=0)[0].add(CODES, axis=0)
    analysis = ls.analyze(X, 1, samples=pd.DataFrame({"site": CODES}, X.index), n_splits=0)
    assert analysis.factors["grade"].tolist() == ["technical"]
    assert "also go with site (F1)" in " ".join(analysis.verdict)


def test_every_strong_link_is_named():
    X, scores = logged(q=1)
    sheet = pd.DataFrame({"best": scores[:, 0], "second": scores[:, 0] > 0, "unrelated": CODES}, X.index)
    assert "The scores go with best (F1) and second (F1)." in ls.analyze(X, 1, samples=sheet, n_splits=0).verdict


def test_a_trait_that_goes_with_a_covariate_is_said_to_be_removed():
    X, nearly = logged()[0], (CODES > 2) ^ (np.arange(40) < 2)
    sheet = pd.DataFrame({"batch": CODES, "arm": CODES > 2, "nearly": nearly, "sex": np.arange(40) < 20}, X.index)
    analysis = ls.analyze(X, 0, samples=sheet, covariates="batch")
    assert analysis.run["removed_traits"] == {"arm": 1, "nearly": 0.8}  # R² is 0.82, less its chance value
    assert "Removing batch removed arm and 80% of nearly too" in analysis.verdict[-1]
    assert "removed trait" in set(analysis.findings["kind"])


def test_a_paired_design_takes_memory_in_proportion_to_the_data():
    X, estimator = logged(160, 1500)[0], ls.FactorAnalysis(2)
    sheet = pd.DataFrame({"patient": np.arange(160) // 2}, X.index)
    tracemalloc.start()
    try:
        estimator.fit(X, covariates=sheet.astype(str))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6 * X.to_numpy().nbytes  # a product for each pair of levels would take 20 times as much
