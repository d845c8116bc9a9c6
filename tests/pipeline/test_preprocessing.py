from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pipeline.studies import counts, labelled, logged
from scipy import sparse

import loadstone as ls
from loadstone import InputError, LoadstoneWarning, notes
from loadstone.matrix import as_matrix
from loadstone.preprocessing.steps import prepare

TESTS = Path(__file__).parents[1]


def prepared(values, **options):
    values = values.to_numpy() if isinstance(values, pd.DataFrame) else values
    samples, features = (
        pd.Index([f"{letter}{k}" for k in range(size)]) for letter, size in zip("sg", values.shape, strict=True)
    )
    with notes.collected(pass_on=True) as told:
        view, preprocessing = prepare(as_matrix(values), samples, pd.DataFrame(index=features), **options)
    return SimpleNamespace(
        matrix=view.matrix,
        preprocessing=preprocessing,
        positions=features.get_indexer(view.feature_ids),
        depths=view.quality.get("depth"),
        notes=[note.text for note in told],
    )


def per_million(X):
    return X.div(X.sum(axis=1), axis=0) * 1e6


def single_cells():
    return counts(400, 1000, level=-4.0)[0]


def with_cell(X, value):
    X = X.copy()
    X.iloc[3, 7] = value
    return X


def background_subtracted(rng):
    return labelled(2 ** (rng.normal(7, 2, 600) + rng.normal(0, 0.3, (40, 600))) + rng.normal(0, 15, (40, 600)))


def panel(rng):
    """Return 100 deep counts with little noise, and nothing in common but the depth."""
    return rng.poisson(rng.gamma(100, np.exp(rng.normal(5, 1.5, 100) + rng.normal(0, 0.15, (48, 1))) / 100)) * 1.0


def proteins(rng):
    X, scores = logged(p=400)
    return (X + 17).mask(rng.random(X.shape) < 0.1), scores


def recovery(analysis, scores):
    q = scores.shape[1]
    return np.abs(np.corrcoef(scores.T, analysis.scores.T)[:q, q:]).max(axis=1).min()


KINDS = {
    "a panel of counts": ("counts", panel),
    "shares": ("intensities", lambda rng: per_million(counts(p=150)[0]) / 1e6),
    "shares in percent": ("intensities", lambda rng: per_million(counts()[0]) / 1e4),
    "shares, less the rarest": ("intensities", lambda rng: per_million(counts()[0]).iloc[:, 20:] / 1e6),
    "betas that add up to about 100": ("none", lambda rng: rng.beta(0.3, 0.9, 400) * rng.uniform(0.99, 1, (30, 400))),
    "Gaussian, of many sizes": ("none", lambda rng: rng.normal(1, 1, (30, 300)) * np.geomspace(0.1, 1e4, 300)),
    "Gaussian, of many means": ("none", lambda rng: rng.normal(np.exp(rng.normal(1, 2, 300)), 1, (30, 300))),
    "Gaussian, far from zero": ("none", lambda rng: rng.normal(500, 50, (30, 300))),
    "heavy tails": ("none", lambda rng: 50 * rng.standard_t(2, (30, 300)) + 30),
    "scaled counts": ("none", lambda rng: (X := counts()[0]).sub(X.mean()).div(X.std()) * 30),
    "bulk counts": ("counts", lambda rng: counts()[0]),
    "few counts": (
        "counts",
        lambda rng: pd.read_csv(TESTS / "reading/formats/counts_clean.tsv", sep="\t", index_col=0).T,
    ),
    "estimated counts": ("counts", lambda rng: counts()[0] * np.where(rng.random(600) < 0.5, 1, 0.937)),
    "counts with no whole number": ("counts", lambda rng: counts()[0] * rng.uniform(0.8, 1.0, (60, 600))),
    "single cells": ("counts", lambda rng: single_cells()),
    "single cells with no large count": ("counts", lambda rng: rng.poisson(rng.gamma(1, 0.05, 900), (300, 900)) * 1.0),
    "TPM": ("intensities", lambda rng: per_million(counts()[0])),
    "ion intensities": ("intensities", lambda rng: np.round(2 ** (3 * logged()[0]))),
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
    X.iloc[2:, 1], X.iloc[:, 2], X.iloc[:5, 3] = np.nan, np.nan, np.nan
    with pytest.warns(LoadstoneWarning, match="Set aside 2 features observed in fewer than 3 samples: g1, g2"):
        assert prepared(X).positions[:3].tolist() == [0, 3, 4]


@pytest.mark.parametrize(
    ("make", "transform"),
    [
        (lambda rng: with_cell(counts()[0], -1), "counts"),
        (lambda rng: sparse.csr_array(with_cell(single_cells(), -1).to_numpy()), "counts"),
        (lambda rng: with_cell(per_million(counts()[0]), -1e-12), "intensities"),
        (background_subtracted, "intensities"),
    ],
)
def test_small_negatives_among_raw_values_are_zeros(make, transform):
    X = make(np.random.default_rng(0))
    with pytest.warns(LoadstoneWarning, match="negative values? as zero"):
        result = prepared(X)
    assert result.preprocessing.transform == transform
    assert (result.matrix.density is not None) == sparse.issparse(X)
    assert_allclose(result.matrix.to_numpy(), prepared(X * (X > 0)).matrix.to_numpy())


@pytest.mark.parametrize("value", [-9, -12345.6])
def test_a_large_negative_or_a_code_among_counts_is_refused_by_name(value):
    with pytest.raises(InputError, match=f"lowest is {value}, for g7 in s3"):
        prepared(with_cell(counts()[0], value))


@pytest.mark.filterwarnings("ignore::loadstone.LoadstoneWarning")
@pytest.mark.parametrize(
    "make",
    [
        background_subtracted,
        lambda rng: with_cell(counts()[0], -1),
        lambda rng: proteins(rng)[0].fillna(0),
        lambda rng: per_million(counts()[0]) / 1e6,
        lambda rng: np.log2(per_million(counts(level=0.0)[0]) + 0.001),
    ],
)
def test_a_saved_model_reads_its_training_samples_as_the_fit_did(make, tmp_path):
    X = make(np.random.default_rng(0))
    analysis = ls.load(ls.analyze(X, 2, n_splits=0).save(tmp_path, report=False))
    for rows in (slice(None, None, -1), slice(3, 4)):
        assert_allclose(analysis.project(X.iloc[rows, ::-1]), analysis.scores.iloc[rows], atol=1e-6)


def test_the_depth_of_a_small_panel_makes_no_factor_or_a_technical_one():
    X = panel(np.random.default_rng(0))
    assert ls.analyze(X, n_splits=0).n_factors == 0
    for transform in ("log", "none"):
        assert ls.analyze(X, transform=transform, n_splits=0).factors["grade"].tolist() == ["technical"]


def test_the_loading_of_intensities_makes_no_factor():
    X, scores = logged(p=400)
    X = 2 ** (X + 14).add(np.random.default_rng(1).normal(0, 0.7, 40), axis=0)
    analysis = ls.analyze(X, n_splits=0)
    assert analysis.n_factors == 2
    assert recovery(analysis, scores) > 0.95
    assert_allclose(prepared(X, transform="log").matrix.to_numpy(), np.log2(1 + X))


def test_zeros_far_below_logged_values_are_gaps():
    X = proteins(np.random.default_rng(0))[0]
    with pytest.warns(LoadstoneWarning, match="zeros as missing"):
        assert_array_equal(prepared(X.fillna(0)).matrix.to_numpy(), X)
    assert_array_equal(prepared(X.fillna(0), transform="none").matrix.to_numpy(), X.fillna(0))
    complete = ls.analyze(X.fillna(X.mean()), 2, n_splits=0)
    with pytest.warns(LoadstoneWarning, match="zeros as missing"):
        assert_allclose(complete.project(X.fillna(0)), complete.project(X))


@pytest.mark.parametrize(("offset", "level"), [(1, -4.0), (1, -1.0), (0.001, -4.0), (0.001, -1.0)])
def test_logged_features_that_rarely_leave_the_floor_are_dropped(offset, level):
    raw = counts(200, 600, level=level)[0]
    X = np.log2(per_million(raw) + offset).to_numpy()
    result = prepared(sparse.csr_array(X) if offset == 1 else X)
    assert_array_equal(result.positions, np.flatnonzero((raw > 0).sum() >= 3))  # as in single cells
    assert_array_equal(result.matrix.to_numpy(), X[:, result.positions])
    assert (result.matrix.density is not None) == (offset == 1)
    assert len(prepared(X, transform="none").positions) == 600


@pytest.mark.parametrize("kind", [kind for kind in KINDS if KINDS[kind][0] == "none" and "logged" not in kind])
def test_other_values_lose_no_feature_and_no_zero(kind):
    X = KINDS[kind][1](np.random.default_rng(0))
    assert_array_equal(prepared(X).matrix.to_numpy(), X)


def test_infinite_values_are_refused_by_name():
    with pytest.raises(InputError, match=r"infinite.*g5"):
        prepared(logged()[0].assign(g5=-np.inf))
