"""Factors that are curves of each other."""

import numpy as np
import pandas as pd
import pytest
from pipeline import studies

import loadstone as ls
from loadstone.checks.gradients import find_gradients


def as_fitted(signals, seed=0):
    """Return noisy scores that are uncorrelated, as a fit's are, in units of their noise."""
    signals = (signals - signals.mean(axis=0)) / signals.std(axis=0)
    values, vectors = np.linalg.eigh(np.corrcoef(signals.T))
    return 4 * signals @ (vectors / np.sqrt(values)) @ vectors.T + np.random.default_rng(seed).normal(
        size=signals.shape
    )


def test_two_gradients_count_as_two_processes_everywhere(tmp_path):
    rng = np.random.default_rng(0)
    positions, slopes = rng.normal(size=(2500, 2)), np.kron(np.eye(2, 6), np.repeat([1.0, -1.0], 20))
    analysis = ls.analyze(studies.labelled(rng.poisson(np.exp(positions @ slopes - 1.2))), n_splits=0)
    assert analysis.n_factors >= 4
    assert analysis.verdict[0].startswith("2 processes carry")
    assert set(analysis.factors["gradient"]) == {"G1", "G2"}
    assert (np.abs(np.corrcoef(positions.T, analysis.gradient_scores.T)[:2, 2:]).max(axis=1) > 0.85).all()
    for row in analysis.gradients.itertuples():  # each end is one block of 20 genes, and the two are neighbours
        (high,), (low,) = ({int(name[1:]) // 20 for name in end.split(", ")} for end in (row.high_end, row.low_end))
        assert {high, low} in ({0, 1}, {2, 3})

    folder = analysis.save(tmp_path)
    assert set(pd.read_csv(folder / "factors.tsv", sep="\t")["gradient"]) == {"G1", "G2"}
    assert "which are 2 processes" in (folder / "report.html").read_text(encoding="utf-8")
    pd.testing.assert_frame_equal(ls.load(folder).gradients, analysis.gradients)


def test_a_square_and_a_product_follow_their_gradients_in_any_order_of_rows():
    a, b, c = np.random.default_rng(1).normal(size=(3, 9000))
    scores = as_fitted(np.column_stack([np.exp(0.7 * a), np.exp(-0.7 * a), b, c, b**2, a * b]))
    for rows in (slice(None), slice(None, None, -1)):
        assert [each.factors for each in find_gradients(scores[rows])] in ([[0, 1, 5], [2, 4]], [[0, 1], [2, 4, 5]])


@pytest.mark.parametrize("shares", [(1, 1, 1), (8, 1, 1), (50, 1, 1), (5, 4, 1), (3, 3, 2, 1, 1, 0.2)], ids=str)
@pytest.mark.parametrize("n", [400, 5000])
def test_types_that_exclude_each_other_are_no_gradient(shares, n):
    rng = np.random.default_rng(2)
    types = rng.choice(len(shares), n, p=np.divide(shares, sum(shares)))
    assert not find_gradients(as_fitted(np.eye(len(shares))[types, 1:] * rng.lognormal(0, 0.25, (n, 1))))


@pytest.mark.parametrize("draw", ["normal", "exponential", "lognormal", "uniform"])
def test_independent_factors_are_no_gradient_however_skewed(draw):
    assert not find_gradients(as_fitted(getattr(np.random.default_rng(3), draw)(size=(3000, 6))))


def test_gradients_that_all_move_every_gene_are_counted_once():
    rng = np.random.default_rng(0)
    positions, slopes = rng.normal(size=(4000, 8)), rng.normal(0, 0.4, (8, 300))
    counts = rng.poisson(np.exp(positions @ slopes - np.square(slopes).sum(axis=0) / 2 - 0.5))
    analysis = ls.analyze(counts, n_splits=0)
    assert analysis.n_factors > 24
    assert analysis.n_processes in (8, 9)  # the share of genes detected may be one more
    fitted = np.column_stack([analysis.gradient_scores, analysis.scores.loc[:, analysis.factors["gradient"] == ""]])
    assert (np.linalg.lstsq(fitted, positions)[1] < 0.2 * len(positions)).all()


def test_types_and_a_programme_whose_markers_have_one_mean_are_neither_technical_nor_part_of_a_gradient():
    rng = np.random.default_rng(0)
    types, position, is_ill = rng.integers(3, size=1800), rng.normal(size=1800), np.arange(1800) % 10 < 5
    programme = 1.6 * (is_ill & (types == 1))
    logs = np.column_stack([position, -position, 2.5 * np.eye(3)[types], programme]).repeat([20] * 5 + [30], axis=1)
    analysis = ls.analyze(rng.poisson(np.exp(np.pad(logs, ((0, 0), (0, 170))) - 1.2)), n_splits=0)
    assert "technical" not in set(analysis.factors["grade"])
    assert analysis.n_processes == 4
    assert analysis.factors["gradient"].iloc[np.argmax(programme @ analysis.scores.to_numpy())] == ""
