"""Hidden covariates, against planted truth and least squares."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import labelled
from scipy import sparse, stats

import loadstone as ls

QUICK = {"n_splits": 0}


def study(seed=0, n=60, p=500, pull=0.7, share=0.1):
    """Two factors, of which the first goes with the group. Also return them, and the group's direct effects."""
    rng = np.random.default_rng(seed)
    group, factors = np.resize([-1.0, 1.0], n), rng.normal(size=(n, 2))
    factors[:, 0] = pull * group + np.sqrt(1 - pull**2) * factors[:, 0]
    direct = (np.arange(p) < share * p) * rng.choice([-0.8, 0.8], p)
    X = labelled(factors @ rng.normal(0, 0.8, (2, p)) + np.outer(group, direct) + rng.normal(size=(n, p)))
    sheet = {"group": np.where(group > 0, "treated", "control"), "batch": np.resize(list("abc"), n)}
    return X, pd.DataFrame(sheet, X.index), factors, direct


def p_values(X, sheet, *others):
    """Of the group in each feature's linear model."""
    terms = np.column_stack([sheet["group"] == "treated", np.ones(len(X)), *others])
    slopes, left, rank, _ = np.linalg.lstsq(terms, X)
    errors = np.sqrt(left / (len(X) - rank) * np.linalg.inv(terms.T @ terms)[0, 0])
    return 2 * stats.t.sf(np.abs(slopes[0] / errors), len(X) - rank)


def assert_calibrated(p, direct):
    assert np.mean(p[direct == 0] < 0.05) < 0.09  # 5%, and four standard errors
    assert np.mean(p[direct != 0] < 0.05) > 0.85


def said(analysis, kind):
    return " ".join(analysis.notes.loc[analysis.notes["kind"] == kind, "text"])


@pytest.fixture(scope="module")
def protected():
    X, sheet, factors, direct = study()
    return ls.analyze(X, samples=sheet, protect="group"), X, sheet, factors, direct


def test_scores_are_the_planted_factors_and_give_calibrated_tests(protected):
    analysis, X, sheet, factors, direct = protected
    assert np.cos(ls.align(analysis.scores.to_numpy(), factors - factors.mean(axis=0)).principal_angles).min() > 0.99
    assert np.mean(p_values(X, sheet)[direct == 0] < 0.05) > 0.4
    assert_calibrated(p_values(X, sheet, analysis.scores), direct)


def test_the_run_says_how_far_the_factors_go_with_the_trait(protected):
    analysis, _, sheet, factors, _ = protected
    planted = np.corrcoef(factors[:, 0], sheet["group"] == "treated")[0, 1] ** 2
    assert analysis.run["protected"]["group"]["share_in_scores"] == pytest.approx(planted, abs=0.06)
    assert "group" in set(analysis.factors["best_trait"])
    assert "hidden covariates" in " ".join(analysis.verdict)
    assert analysis.run["covariates"] == []
    assert not said(analysis, "inseparable trait") + said(analysis, "most features affected")


def test_histograms_count_the_p_values_of_least_squares(protected):
    analysis, X, sheet, *_ = protected
    for stage, others in {"before": [], "after": [analysis.scores]}.items():
        p, counts = p_values(X, sheet, *others), analysis.p_values.loc[analysis.p_values["stage"] == stage, "count"]
        assert counts.tolist() == np.histogram(p, 20, (0, 1))[0].tolist()
        assert analysis.run["protected"]["group"][f"hits_{stage}"] == np.sum(stats.false_discovery_control(p) < 0.05)


def test_projection_needs_no_trait_and_ignores_its_effects(protected, tmp_path):
    analysis, X, _, _, direct = protected
    loaded = ls.load(analysis.save(tmp_path, report=False))
    assert_allclose(loaded.project(X), analysis.scores, atol=1e-9)
    assert_allclose(loaded.project(X.iloc[[3]]), analysis.scores.iloc[[3]], atol=1e-9)
    assert np.abs(loaded.project(X.iloc[::2] + 2 * direct) - analysis.scores.iloc[::2]).max(axis=None) < 0.1


def test_the_quick_route_spans_the_same_scores_whatever_the_storage(protected):
    analysis, X, sheet, *_ = protected
    for data in (X, sparse.csr_array(X.to_numpy())):
        scores = ls.hidden_covariates(data, sheet["group"]).to_numpy()
        assert ls.align(scores, analysis.scores.to_numpy()).principal_angles.max() < 0.02


@pytest.mark.parametrize(
    "options", [{"penalty": "lasso"}, {"rotation": "promax"}, {"covariates": "batch"}, {"protect": "batch,group"}]
)
def test_other_fits_protect_as_well(options):
    X, sheet, _, direct = study(1)
    analysis = ls.analyze(X, samples=sheet, **QUICK | {"protect": "group"} | options)
    assert_calibrated(p_values(X, sheet, analysis.scores, pd.get_dummies(sheet["batch"]).iloc[:, 1:]), direct)
    assert_allclose(analysis.project(X, samples=sheet[["batch"]]), analysis.scores, atol=1e-9)


def test_gaps_and_missing_traits_leave_every_sample_scored():
    X, sheet, factors, _ = study(2)
    gapped = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    analysis = ls.analyze(gapped, samples=sheet.assign(group=sheet["group"].iloc[15:]), protect="group", **QUICK)
    assert analysis.n_factors == 2
    assert np.cos(ls.align(analysis.scores.to_numpy(), factors - factors.mean(axis=0)).principal_angles).min() > 0.99
    assert "15 samples" in said(analysis, "unknown protected trait")


def test_a_whole_batch_may_lack_the_trait():
    X, sheet, factors, _ = study(2)
    partly = sheet.assign(group=sheet["group"].mask(sheet["batch"] == "c"))
    analysis = ls.analyze(X, samples=partly, protect="group", covariates="batch", **QUICK)
    assert np.cos(ls.align(analysis.scores.to_numpy(), factors - factors.mean(axis=0)).principal_angles).min() > 0.95


def test_a_factor_that_is_nearly_the_trait_is_called_inseparable():
    X, sheet, *_ = study(3, pull=0.96)
    analysis = ls.analyze(X, samples=sheet, protect="group", **QUICK)
    assert "cannot be told apart" in said(analysis, "inseparable trait")
    assert "cannot be told apart" in " ".join(analysis.verdict)


def test_a_trait_that_acts_through_a_factor_is_said_to_lose_its_discoveries():
    X, sheet, *_ = study(3, share=0.0)
    assert "discoveries fall" in said(ls.analyze(X, samples=sheet, protect="group", **QUICK), "trait along factors")
    X, sheet, *_ = study(3, pull=0.0)
    kinds = set(ls.analyze(X, samples=sheet, protect="group", **QUICK).findings["kind"])
    assert not kinds & {"warning", "trait along factors"}


def varying_response():
    """Treated samples respond more or less, which makes a factor of the effects themselves."""
    X, sheet, *_ = study(3, pull=0.0, share=0.0)
    rng, direct = np.random.default_rng(0), np.repeat([2.0, -2.0, 0.0], [40, 40, 420])
    return X + np.outer((sheet["group"] == "treated") * rng.normal(1, 0.4, 60), direct), sheet, direct


def test_the_run_names_the_factors_to_leave_out_where_a_response_varies():
    X, sheet, direct = varying_response()
    analysis = ls.analyze(X, samples=sheet, protect="group", **QUICK)
    figures = analysis.run["protected"]["group"]
    assert figures["linked_factors"] == ["F3"]
    p = p_values(X, sheet, analysis.scores[["F1", "F2"]])
    assert_calibrated(p, direct)
    assert figures["hits_without_linked"] == np.sum(stats.false_discovery_control(p) < 0.05)
    assert f"without F3, its test finds {figures['hits_without_linked']} " in said(analysis, "trait along factors")
    assert_calibrated(p_values(X, sheet, ls.hidden_covariates(X, sheet["group"], controls=X.columns[300:])), direct)

    with pytest.warns(ls.LoadstoneWarning, match="goes with F3, and is removed too.* --remove F1,F2 "):
        analysis.correct(X)
    means = analysis.correct(X, "F1,F2").groupby(sheet["group"]).mean()
    assert np.corrcoef(means.loc["treated"] - means.loc["control"], direct)[0, 1] > 0.9


def test_faint_factors_are_not_counted_to_wear_down_widespread_effects():
    rng, group = np.random.default_rng(0), np.resize([-1.0, 1.0], 16)
    X = rng.normal(size=(16, 12)) @ (loadings := rng.normal(0, 0.25, (12, 8000))) + rng.normal(size=(16, 8000))
    effects = np.outer(group, 0.2 * loadings.sum(axis=0) + rng.normal(0, 0.3, 8000))
    assert ls.hidden_covariates(X + effects, group).shape == ls.hidden_covariates(X, group).shape


def test_a_factor_that_the_trait_hides_under_the_noise_line_is_counted():
    X, sheet, _, direct = study(10, n=24, p=3000)
    rng, group = np.random.default_rng(0), np.where(sheet["group"] == "treated", 1, -1)
    X += np.outer(group + 0.25 * rng.normal(size=24), rng.normal(0, 0.45, 3000))
    two, more = (ls.hidden_covariates(X, sheet["group"], q) for q in (2, "auto"))
    assert more.shape[1] > 2
    assert np.mean(p_values(X, sheet, two)[direct == 0] < 0.05) > 0.15
    assert np.mean(p_values(X, sheet, more)[direct == 0] < 0.05) < 0.08


@pytest.mark.parametrize("kind", ["number", "levels"])
def test_numbers_and_levels_are_protected(kind):
    X, _, factors, direct = study(11, n=90, share=0.0)
    rng, direct = np.random.default_rng(0), np.arange(500) < 50
    dose = pd.Series(factors[:, 1] + rng.normal(size=90), X.index, name="dose")
    dose = dose if kind == "number" else pd.qcut(dose, 3, labels=["low", "middle", "high"])
    columns = pd.get_dummies(dose.to_frame(), drop_first=True).to_numpy(float)
    X += columns @ (rng.choice([-1.5, 1.5], (columns.shape[1], 500)) * direct)
    scores = ls.analyze(X, samples=dose.to_frame(), protect="dose", **QUICK).scores
    smaller, m = np.column_stack([np.ones(90), scores]), columns.shape[1]
    without, left = (np.linalg.lstsq(terms, X)[1] for terms in (smaller, np.hstack([smaller, columns])))
    dof = 90 - smaller.shape[1] - m
    assert_calibrated(stats.f.sf((without - left) / m / (left / dof), m, dof), direct)


def test_the_page_and_the_plot_show_the_histograms(protected, tmp_path):
    analysis = protected[0]
    before, after, level = ls.plot.p_values(analysis).data
    assert [*before.y, *after.y] == analysis.p_values["count"].tolist()
    assert list(level.y) == [25, 25]
    page = (analysis.save(tmp_path) / "report.html").read_text("utf-8")
    assert "P-values for group" in page
    assert "Annals of Statistics 45" in page
    with pytest.raises(ls.InputError, match="not a protected trait"):
        ls.plot.p_values(analysis, "batch")


def test_controls_stand_in_where_most_features_are_affected(tmp_path):
    X, sheet, _, _ = study(4, share=0.0, p=800)
    direct = (np.arange(800) < 600) * np.sign(np.cov(X.T)[0]) * 0.9  # along a factor, so that they pass for its work
    X += np.outer(np.where(sheet["group"] == "treated", 1, -1), direct)
    assert "--controls" in said(ls.analyze(X, samples=sheet, protect="group", **QUICK), "most features affected")
    (tmp_path / "controls.txt").write_text("\n".join(X.columns[-150:]))
    analysis = ls.analyze(X, samples=sheet, protect="group", controls=tmp_path / "controls.txt", **QUICK)
    assert_calibrated(p_values(X, sheet, analysis.scores), direct)
    assert not said(analysis, "most features affected")


@pytest.mark.parametrize("form", ["lines", "row", "r.csv", "semicolons.csv", "book.xlsx"])
def test_controls_are_read_as_people_save_them(form, tmp_path):
    X, sheet, *_ = study(4, p=100)
    X.columns = [f"{j},2-diol {j}" if form == "lines" else f"g{j}" for j in range(100)]
    table, path = pd.DataFrame({"kind": "spike", "gene": X.columns[60:]}), tmp_path / form
    {
        "lines": lambda: path.write_text("\r\n".join(table["gene"])),
        "row": lambda: path.write_text(", ".join(table["gene"])),
        "r.csv": lambda: table.to_csv(path, quoting=2),
        "semicolons.csv": lambda: table.to_csv(path, sep=";", index=False, header=False),
        "book.xlsx": lambda: table.to_excel(path),
    }[form]()
    analysis = ls.analyze(X, 2, samples=sheet, protect="group", controls=str(path), **QUICK)
    assert analysis.run["n_controls"] == 40
    assert path in analysis.inputs


@pytest.mark.parametrize(
    ("donor", "is_repeated"), [(np.arange(60) % 12, True), (np.arange(60) // 12, True), (np.arange(60) // 2, False)]
)
def test_a_donors_repeats_are_not_to_be_tested_as_replicates(donor, is_repeated):
    X, sheet, *_ = study(5)
    analysis = ls.analyze(X, samples=sheet.assign(donor=donor), protect="group", **QUICK)
    assert ("within each donor" in said(analysis, "trait of groups")) == is_repeated


def test_no_factor_is_an_ordinary_case(tmp_path):
    X, sheet, *_ = study(6)
    analysis = ls.load(ls.analyze(X, 0, samples=sheet, protect="group").save(tmp_path))
    assert analysis.project(X).shape == (60, 0)
    assert_allclose(analysis.correct(X), X)
    assert pd.read_csv(tmp_path / "covariates.tsv", sep="\t", index_col=0).T.shape == (60, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protect": "absent"}, "Cannot find the protected traits"),
        ({"protect": "group", "covariates": "group"}, "both removed"),
        ({"protect": "group", "covariates": "site"}, "protected trait 'group' is confounded with 'site'"),
        ({"protect": "group", "controls": ["x"]}, "None of the controls"),
        ({"protect": "group", "controls": "g1,g2"}, "2 control features"),
        ({"protect": "rare"}, "a value in only 2 of 60"),
        ({"controls": ["g1"]}, "--protect"),
        ({"protect": "group", "controls": []}, "one list of features"),
        ({"protect": "group", "controls": pd.DataFrame({"id": ["g1"], "kind": ["spike"]})}, "one list of features"),
    ],
)
def test_what_cannot_be_protected_is_refused(options, message):
    X, sheet, *_ = study(7)
    sheet["rare"] = [1.5, 2.5, *[np.nan] * 58]
    with pytest.raises(ls.InputError, match=message):
        ls.analyze(X, samples=sheet.assign(site=sheet["group"] + sheet["batch"]), **options, **QUICK)


def test_the_quick_route_takes_what_has_no_names():
    X, sheet, *_ = study()
    sheet["age"] = np.arange(60.0)
    named = ls.hidden_covariates(X, sheet["group"], covariates=sheet["age"], controls=X.columns[50:].to_frame())
    group, age = sheet["group"].tolist(), sheet["age"].to_numpy()
    assert_allclose(ls.hidden_covariates(X.to_numpy(), group, covariates=age, controls=np.arange(50.0, 500)), named)


def test_the_quick_route_takes_values_and_not_a_name():
    with pytest.raises(ls.InputError, match="a value for each sample"):
        ls.hidden_covariates(study()[0], "group")


def test_the_file_of_covariates_is_safe_for_a_removed_trait(tmp_path):
    X, sheet, _, direct = study(8)
    analysis = ls.analyze(X, samples=sheet, covariates="group,batch", **QUICK)
    table = pd.read_csv(analysis.save(tmp_path, report=False) / "covariates.tsv", sep="\t", index_col=0).T
    assert table.index.tolist() == X.index.tolist()
    assert table.columns.tolist() == ["group_treated", "batch_b", "batch_c", "F1", "F2"]
    assert table["batch_c"].tolist() == (sheet["batch"] == "c").tolist()
    assert np.mean(p_values(X, sheet, analysis.scores)[direct == 0] < 0.05) > 0.4
    assert_calibrated(p_values(X, sheet, table.iloc[:, 1:]), direct)


def test_the_file_of_covariates_is_safe_under_sample_weights():
    X, sheet, factors, direct = study(8)
    is_noisy = factors[:, 1] * np.where(sheet["group"] == "treated", 1, -1) > 0  # so the weights move the groups' means
    X += is_noisy[:, None] * np.random.default_rng(0).normal(0, 1.5, X.shape)
    table = ls.analyze(X, 2, samples=sheet, covariates="group", sample_noise="estimate", **QUICK).covariates
    assert np.mean(p_values(X, sheet, table.iloc[:, 1:])[direct == 0] < 0.05) < 0.09


def test_the_file_of_covariates_keeps_the_broad_factors_of_a_small_panel():
    X, sheet, _, direct = study(8, p=40)
    table = ls.analyze(X, samples=sheet, covariates="group", **QUICK).covariates
    assert table.columns.tolist() == ["group_treated", "F1", "F2"]
    assert np.mean(p_values(X, sheet, table.iloc[:, 1:])[direct == 0] < 0.05) < 0.2


@pytest.mark.parametrize(("p", "size"), [(100, 6), (3000, 20)])
def test_the_file_of_covariates_leaves_out_a_cluster_of_genes(p, size):
    X, *_ = study(9, n=200, p=p, share=0.0)
    rng = np.random.default_rng(0)
    X.iloc[:, :size] = rng.binomial(2, 0.4, (200, 1)) + rng.normal(0, 0.2, (200, size))  # one variant moves them all
    analysis = ls.analyze(X, **QUICK)
    assert (analysis.n_factors, analysis.covariates.columns.tolist()) == (3, ["F1", "F2"])
    assert "leaves out F3" in " ".join(analysis.covariate_notes)


def test_a_factor_that_a_penalty_empties_is_no_covariate():
    rng = np.random.default_rng(0)
    X = np.outer(rng.normal(size=40), rng.normal(size=300)) + rng.normal(size=(40, 300))
    analysis = ls.analyze(X, 2, penalty="lasso", strength=0.6, n_splits=0)
    assert not analysis.loadings["F2"].any()
    assert list(analysis.covariates) == ["F1"]
