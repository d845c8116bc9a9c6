from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pipeline.studies import counts, labelled, logged
from scipy import sparse

import loadstone as ls
from loadstone import InputError, LoadstoneWarning
from loadstone.io.preprocessing import prepare
from loadstone.matrix import as_matrix

TESTS = Path(__file__).parents[1]


def prepared(values, **options):
    values = values.to_numpy() if isinstance(values, pd.DataFrame) else values
    return prepare(as_matrix(values), pd.Index([f"g{j}" for j in range(values.shape[1])]), **options)


def per_million(X):
    return X.div(X.sum(axis=1), axis=0) * 1e6


def single_cells():
    return counts(400, 1000, level=-4.0)[0]


KINDS = {
    "bulk counts": ("counts", lambda rng: counts()[0]),
    "few counts": ("counts", lambda rng: pd.read_csv(TESTS / "io/formats/counts_clean.tsv", sep="\t", index_col=0).T),
    "estimated counts": ("counts", lambda rng: counts()[0] * np.where(rng.random(600) < 0.5, 1, 0.937)),
    "counts with no whole number": ("counts", lambda rng: counts()[0] * rng.uniform(0.8, 1.0, (60, 600))),
    "single cells": ("counts", lambda rng: single_cells()),
    "single cells with no large count": ("counts", lambda rng: rng.poisson(rng.gamma(1, 0.05, 900), (300, 900)) * 1.0),
    "TPM": ("log", lambda rng: per_million(counts()[0])),
    "ion intensities": ("log", lambda rng: np.round(2 ** (3 * logged()[0]))),
    "logged arrays": ("none", lambda rng: logged()[0]),
    "logged arrays, one in other units": ("none", lambda rng: logged()[0].mul([1000] + [1] * 39, axis=0)),
    "logged counts": ("none", lambda rng: np.log2(1 + counts()[0])),
    "logged single cells": ("none", lambda rng: np.log2(1 + single_cells())),
    "logged ion intensities": ("none", lambda rng: 3 * logged()[0]),
    "centred": ("none", lambda rng: rng.normal(size=(30, 300))),
    "betas": ("none", lambda rng: rng.beta(0.3, 0.9, (30, 300))),
    "betas in percent": ("none", lambda rng: 100 * rng.beta(0.3, 0.9, (30, 300))),
    "genotypes": ("none", lambda rng: rng.binomial(2, rng.uniform(0.01, 0.3, 300), (50, 300)) * 1.0),
    "rare symptoms": ("none", lambda rng: rng.choice(5, (200, 30), p=[0.6, 0.28, 0.07, 0.03, 0.02]) * 1.0),
    "bfi": ("none", lambda rng: pd.read_csv(TESTS / "reference/bfi.tsv.gz", sep="\t", index_col=0)),
    "test scores": ("none", lambda rng: np.round(rng.normal(1, 0.2, (150, 24)) * np.geomspace(5, 200, 24)).clip(0)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_auto_recognises_the_kind_of_values(kind):
    expected, make = KINDS[kind]
    assert prepared(make(np.random.default_rng(0))).preprocessing.transform == expected


def test_logged_values_are_left_as_they_are():
    X = logged()[0].assign(g0=0.0)
    assert_array_equal(prepared(X).matrix.to_numpy(), X)


def test_counts_are_filtered_divided_by_depth_and_logged():
    X = counts()[0]
    X.iloc[2:, 7] = 1e-40  # as quantifiers leave for a gene with no reads
    result = prepared(X)
    assert 7 not in result.positions
    assert_allclose(result.matrix.to_numpy(), np.log2(1 + X.iloc[:, result.positions] / result.depths[:, None]))
    assert "Dropped 1 of 600 features" in " ".join(result.notes)


def depth_error(found, depths):
    return np.std(np.log(found / depths))


def test_a_few_huge_genes_do_not_skew_depth():
    X, _, depths = counts()
    X.iloc[::2, :3] = np.round(X.sum(axis=1).to_numpy()[::2, None] * [1, 2, 3])
    assert depth_error(X.sum(axis=1), depths) > 0.9
    assert depth_error(prepared(X).depths, depths) < 0.03


def test_a_gene_that_is_huge_in_one_new_sample_does_not_skew_its_depth():
    X = counts()[0].to_numpy()
    result = prepared(X)
    new = X[:1, result.positions].copy()
    new[0, np.argmax(new)] *= 1000
    assert_allclose(result.preprocessing.reference.depths(as_matrix(new)), result.depths[:1], rtol=0.03)


def test_depth_is_found_in_very_sparse_counts_which_stay_sparse():
    X, _, depths = counts(400, 3000, level=-4.5)
    assert np.mean(X > 0) < 0.05
    result = prepared(sparse.csr_array(X.to_numpy()))
    assert result.matrix.density is not None
    # With no huge gene, the total is the usual estimate for single cells.
    assert depth_error(result.depths, depths) < depth_error(X.sum(axis=1), depths)
    assert_allclose(result.matrix.to_numpy(), prepared(X).matrix.to_numpy(), atol=1e-12)


def test_depth_is_comparable_when_features_are_absent_or_missing():
    X = counts()[0].to_numpy()
    result = prepared(X)
    reference, X = result.preprocessing.reference, X[:, result.positions]
    weak = np.flatnonzero(reference.means < np.median(reference.means))
    absent = reference.take(weak).depths(as_matrix(X[:, weak]))
    assert_allclose(absent, result.depths, rtol=0.08)
    gapped = np.where(np.isin(np.arange(X.shape[1]), weak), X, np.nan)
    assert_allclose(reference.depths(as_matrix(gapped).masked()), absent)


def test_zeros_among_ion_intensities_sit_at_the_limit_of_detection():
    X = 2 ** (12 + logged()[0])
    result = prepared(X.where(X > 2e5, 0.0), transform="log")
    assert result.preprocessing.pseudocount == 1e5


def test_each_choice_can_be_set_by_hand():
    X = labelled(np.array([[0, 1, 3, 7.0], [0, 1, 0, 63], [1, 1, 15, 0], [0, 3, 1, 1]]))
    assert_allclose(prepared(X, transform="log", min_detected=0).matrix.to_numpy()[:, 3], [3, 6, 0, 1])
    assert prepared(X, transform="none", min_detected=0.75).positions.tolist() == [1, 2, 3]
    assert prepared(X, transform="log", min_detected=0, top=2).positions.tolist() == [2, 3]
    with pytest.raises(InputError, match="logged already"):
        prepared(X - 1, transform="counts")


def test_features_with_too_few_observations_are_set_aside():
    X = logged()[0]
    X.iloc[3:, 1], X.iloc[:, 2], X.iloc[:5, 3] = np.nan, np.nan, np.nan
    with pytest.warns(LoadstoneWarning, match="Set aside 2 features observed in fewer than 10 samples: g1, g2"):
        assert prepared(X).positions[:3].tolist() == [0, 3, 4]


def test_a_sample_with_no_counts_is_named():
    X = counts()[0].mul([0] + [1] * 59, axis=0)
    assert ls.analyze(X, 0).findings["text"].str.contains("Nothing is detected in 1 sample: s0").any()


def test_infinite_values_are_refused_by_name():
    with pytest.raises(InputError, match=r"infinite.*g5"):
        prepared(logged()[0].assign(g5=-np.inf))
