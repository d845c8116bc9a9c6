"""Tests of traits against scores and against each other."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from loadstone.dataset.covariates import Coding
from loadstone.dataset.design import Design
from loadstone.meaning import associations
from loadstone.meaning.confounding import confounded_traits
from loadstone.meaning.traits import encode


def associate(scores, traits, covariates=None):
    columns = np.column_stack([np.ones(len(scores)), *([] if covariates is None else [covariates])])
    design = Design(columns, Coding()).of_full_rank()
    return associations.associate(scores, associations.encode_sheet(traits, design)[0], design)


def named(scores):
    return pd.DataFrame(scores, columns=[f"F{k + 1}" for k in range(scores.shape[1])])


def blom(values):
    return stats.norm.ppf((stats.rankdata(values) - 0.375) / (len(values) + 0.25))


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    group, age, treated = rng.choice(list("abc"), 90), rng.normal(50, 9, 90), rng.random(90) < 0.4
    scores = rng.normal(size=(90, 3)) + np.column_stack([3 * (group == "b"), -age / 5, 2 * treated])
    return named(scores), pd.DataFrame({"group": group, "age": age, "treated": treated})


def test_each_factor_finds_its_planted_trait(study):
    best = associate(*study).groupby("factor").head(1)
    assert best[["factor", "trait", "kind", "direction", "highest_level"]].to_numpy().tolist() == [
        ["F1", "group", "categorical", 0, "b"],
        ["F2", "age", "numeric", -1, ""],
        ["F3", "treated", "boolean", 1, "True"],
    ]
    assert best["effect"].between(0.6, 0.95).all()


@pytest.mark.parametrize("missing", [0, 20, 60])
def test_p_values_match_scipy_on_normal_scores(study, missing):
    scores, traits = study
    table = associate(scores, traits[missing:].reindex(traits.index)).set_index(["factor", "trait"])
    y, seen = blom(scores["F3"])[missing:], traits[missing:]
    expected = [
        stats.f_oneway(*(y[seen["group"] == level] for level in "abc")).pvalue,
        stats.pearsonr(y, blom(seen["age"])).pvalue,
        stats.ttest_ind(y[seen["treated"]], y[~seen["treated"]]).pvalue,
    ]
    rows = table.loc["F3"].loc[["group", "age", "treated"]]
    assert_allclose(rows["p_unadjusted"], expected, rtol=1e-8)
    assert_allclose(rows["p_value"], 1 - (1 - np.array(expected)) ** 3, atol=1e-12)
    assert (rows["n"] == 90 - missing).all()


def test_covariates_match_a_nested_regression(study):
    scores, traits = study
    covariates = np.column_stack([traits["age"], traits["group"] == "a", 2 * traits["age"], np.full(90, 0.1)])
    table = associate(scores, traits, covariates=covariates).set_index(["factor", "trait"])
    small = np.column_stack([np.ones(90), covariates[:, :2]])
    large = np.column_stack([small, traits["group"] == "b"])
    before, after = (np.linalg.lstsq(design, blom(scores["F2"]))[1][0] for design in (small, large))
    assert_allclose(table.loc[("F2", "group"), "p_unadjusted"], stats.f.sf((before / after - 1) * 86, 1, 86))
    assert "age" not in table.index.get_level_values("trait")


@pytest.mark.parametrize("kind", ["skewed", "rare level", "many levels", "gaps", "batches removed"])
def test_permuted_traits_are_significant_about_one_time_in_twenty(kind):
    rng = np.random.default_rng(1)
    n, repeats = 100, 3000
    scores, covariates = rng.standard_t(1.5, size=(n, 8)), None
    trait = {
        "skewed": rng.lognormal(0, 3, n),
        "rare level": np.arange(n) < 4,
        "many levels": np.repeat(list("abcdefgh"), [60, 20, 8, 4, 3, 2, 2, 1]),
        "gaps": np.where(np.arange(n) < 60, np.nan, rng.poisson(1, n)),
        "batches removed": rng.normal(size=n),
    }[kind]
    if kind == "batches removed":
        covariates = np.eye(25)[np.arange(n) % 25]
        scores -= covariates @ np.linalg.lstsq(covariates, scores)[0]
    traits = pd.DataFrame({f"t{j}": rng.permutation(trait) for j in range(repeats)})
    best = associate(named(scores), traits, covariates=covariates).groupby("trait")["p_value"].min()
    # A binomial standard error is 0.004, and rare levels make the test a little conservative.
    assert 0.03 <= (best < 0.05).mean() <= 0.07


def test_the_level_that_is_named_is_the_one_that_stands_out():
    kinds = np.repeat(["flat", "other", "marked"], 30)
    scores = np.r_[np.full(30, 0.2), np.zeros(30), np.full(20, -0.1), np.full(10, 5.0)]  # by ranks, "flat" is highest
    table = associate(named(np.column_stack([scores, -scores, -3.0 * (kinds == "marked")])), pd.DataFrame({"t": kinds}))
    assert table["highest_level"].tolist() == ["marked", "other", "flat"]
    assert table["marked_level"].tolist() == ["marked"] * 3


def test_six_samples_cannot_beat_the_exact_rank_test():
    table = associate(named(np.arange(6.0)[:, None]), pd.DataFrame({"arm": list("aaabbb"), "day": range(6)}))
    assert_allclose(table["p_value"], [2 / 720, 2 / 20])


def test_untestable_traits_are_skipped_with_a_reason():
    traits = pd.DataFrame(
        {
            "id": list("abcdefgh"),
            "site": "x",
            "sparse": [1, 2, *[None] * 6],
            "lone": list("aaaaaaab"),
            "date": pd.to_datetime([*(f"2020-01-0{day}" for day in range(1, 8)), None]),
            "count": pd.array([1, 2, 3, None, 5, 6, 7, 8], dtype="Int64"),
            "flag": pd.array([True, True, True, None, False, False, False, False], dtype="boolean"),
            "dose": pd.Categorical([1, 1, 2, 2, 3, 3, 4, None], categories=[0, 1, 2, 3, 4]),
        }
    )
    reasons = {name: reason for name, column in traits.items() if isinstance(reason := encode(column), str)}
    assert list(reasons) == ["id", "site", "sparse", "lone"]
    assert "like an id" in reasons["id"]
    table = associate(named(np.arange(8.0)[:, None]), traits).set_index("trait")
    assert table[["kind", "n", "direction", "highest_level"]].T.to_dict("list") == {
        "date": ["numeric", 7, 1, ""],
        "count": ["numeric", 7, 1, ""],
        "flag": ["boolean", 7, -1, "False"],
        "dose": ["categorical", 6, 0, "3"],
    }


def test_no_factors_no_traits_and_an_emptied_factor(study):
    scores, traits = study
    full = associate(scores, traits)
    for table in (associate(scores.iloc[:, :0], traits), associate(scores, traits.iloc[:, :0])):
        assert table.empty
        assert list(table) == list(full)
    table = associate(scores.assign(F4=0.0), traits)
    assert_allclose(table["p_value"], [*full["p_value"], 1, 1, 1])
    assert not table["effect"][9:].any()


def test_unrelated_or_disjoint_traits_are_not_confounded():
    rng = np.random.default_rng(2)
    traits = pd.DataFrame(rng.choice(list("abcde"), size=(30, 20), p=[0.6, 0.2, 0.1, 0.05, 0.05]))
    traits["early"], traits["late"] = pd.Series(range(15)), pd.Series(range(15), index=range(15, 30))
    assert confounded_traits(traits).empty
    assert confounded_traits(traits.iloc[:, :0]).empty
