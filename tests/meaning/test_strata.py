"""Tests of traits over groups, against classical tests and under planted nulls."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from loadstone.dataset.design import Design
from loadstone.meaning.associations import associate, encode_sheet

UNEQUAL = np.repeat(np.arange(10), [2, 2, 3, 4, 6, 10, 15, 25, 40, 100])


def links(scores, trait, groups, covariates=None):
    design = Design.of(len(groups), covariates).grouped(groups)
    scores = scores - design.columns @ np.linalg.lstsq(design.columns, scores)[0]
    return associate(pd.DataFrame(scores), encode_sheet(pd.DataFrame({"t": trait}), design)[0], design)


def bounded(groups, q=3, seed=0):
    """Scores with no far value, so that nothing is pulled in."""
    rng = np.random.default_rng(seed)
    return rng.uniform(-2, 2, (groups.max() + 1, q))[groups] + rng.uniform(-1, 1, (len(groups), q))


def test_a_trait_of_the_groups_is_tested_on_their_means():
    scores, arms, ages = bounded(UNEQUAL), np.resize(list("abc"), 10), np.arange(10.0)
    means = pd.DataFrame(scores).groupby(UNEQUAL).mean()
    table = links(scores, arms[UNEQUAL], UNEQUAL)
    assert_allclose(table["p_unadjusted"], stats.f_oneway(*(means[arms == arm] for arm in "abc")).pvalue)
    assert table[["n", "n_groups", "comparison"]].iloc[0].tolist() == [207, 10, "between groups"]
    table, expected = links(scores, ages[UNEQUAL], UNEQUAL), stats.pearsonr(means, ages[:, None])
    assert_allclose(table["p_unadjusted"], expected.pvalue)
    assert_allclose(table["direction"], np.sign(expected.statistic))


@pytest.mark.parametrize("covariates", [False, True])
def test_a_trait_within_groups_is_tested_on_their_differences(covariates):
    groups, treated = np.repeat(np.arange(9), 6), np.arange(54) % 2 == 0
    scores = bounded(groups) + 0.3 * treated[:, None]
    differences = (scores[treated] - scores[~treated]).reshape(9, 3, -1).mean(axis=1)
    table = links(scores, treated, groups, {"donor": groups.astype(str)} if covariates else None)
    assert_allclose(table["p_unadjusted"], stats.ttest_1samp(differences, 0).pvalue)
    assert table[["direction", "comparison"]].drop_duplicates().to_numpy().tolist() == [[1, "within groups"]]


def test_missing_values_leave_out_their_samples():
    scores, ages = bounded(UNEQUAL), np.where((UNEQUAL == 3) | (np.arange(207) % 5 == 0), np.nan, UNEQUAL % 7)
    known = ~np.isnan(ages)
    expected = links(scores[known], ages[known], UNEQUAL[known])["p_unadjusted"]
    assert_allclose(links(scores, ages, UNEQUAL)["p_unadjusted"], expected)


@pytest.mark.parametrize("kind", ["coin", "levels", "age", "within", "rare", "many levels", "mixed", "covariates"])
@pytest.mark.parametrize("groups", [UNEQUAL, np.repeat(np.arange(8), 4), np.r_[:30, :6, :6]], ids=len)
def test_random_traits_are_significant_about_one_time_in_twenty(groups, kind):
    rng, (count, n), rates = np.random.default_rng(1), (groups.max() + 1, len(groups)), []
    for _ in range(3):
        trait = {
            "coin": rng.permutation(np.resize(["a", "b"], count))[groups],
            "levels": rng.permutation(np.resize(list("abcd"), count))[groups],
            "age": rng.lognormal(size=count)[groups],
            "within": rng.random(n) < 0.5,
            "rare": rng.random(n) < 0.2,
            "many levels": rng.choice(list("abcdefgh"), n),
        }.get(kind, rng.normal(size=count)[groups] + 0.5 * rng.normal(size=n))
        covariates = {"a": trait + rng.normal(size=n), "b": groups % 3} if kind == "covariates" else None
        scores = rng.standard_t(2, (count, 400))[groups] + rng.standard_t(2, (n, 400))
        rates.append(np.mean(links(scores, trait, groups, covariates)["p_unadjusted"] < 0.05))
    assert 0.01 < np.mean(rates) < 0.075  # a standard error is 0.006, and many levels in few groups are timid


def test_a_mixed_trait_is_found_by_either_comparison():
    rng, groups = np.random.default_rng(2), np.repeat(np.arange(20), 3)
    between, within = rng.normal(size=20)[groups], np.resize([-1, 0, 1], 60)
    table = links(np.column_stack([3 * between, -within]) + bounded(groups, 2), between + within, groups)
    assert (table["p_value"] < 1e-3).all()
    assert table["direction"].tolist() == [1, -1]
    assert set(table["comparison"]) == {"between and within groups"}


@pytest.mark.parametrize(
    ("arms", "least"), [("ab", 1), ("aaab", 1), ("aabb", 1 / 3), ("aabbb", 0.1), ("aaabbb", 0.1), ("aaaaaaab", 1)]
)
def test_too_few_groups_give_the_effect_and_no_small_p_value(arms, least):
    groups = np.repeat(np.arange(len(arms)), 50)
    trait = np.array(list(arms))[groups]
    (row,) = links(bounded(groups, 1) + 50 * (trait == "b")[:, None], trait, groups).itertuples()
    assert (row.comparison, row.highest_level) == ("too few groups", "b")
    assert row.effect > 0.5
    assert row.p_value == pytest.approx(least)


@pytest.mark.parametrize("count", [2, 3])
def test_an_effect_within_too_few_groups_has_no_small_p_value(count):
    groups, treated = np.repeat(np.arange(count), 50), np.arange(50 * count) % 2 == 0
    (row,) = links(bounded(groups, 1) + 5 * treated[:, None], treated, groups).itertuples()
    assert (row.comparison, row.direction, row.p_value) == ("too few groups", 1, pytest.approx(2 ** (1 - count)))


def test_scores_that_do_not_vary_have_no_link():
    for trait in (UNEQUAL % 2 == 0, np.arange(207) % 2 == 0, np.resize(list("abc"), 207), np.arange(207.0)):
        assert links(np.zeros((207, 1)), trait, UNEQUAL)["p_value"].tolist() == [1]
