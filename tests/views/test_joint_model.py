import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import ACTIVE, counts, labelled, logged, views
from planted import best_correlations, with_gaps

import loadstone as ls
from loadstone.fitting.joint import Joint
from loadstone.report.page import render as page_html


def matched(scores, truth):
    """Name the factor that follows each planted one."""
    return [scores.corrwith(column).abs().idxmax() for _, column in truth.items()]


def test_each_planted_factor_is_found_in_its_own_views(study, joint):
    truth, found = study[1], matched(joint.scores, study[1])
    assert joint.n_factors == 4
    complete = study[0]["protein"].index
    assert best_correlations(joint.scores.loc[complete].to_numpy(), truth.loc[complete].to_numpy()).min() > 0.93
    assert ((joint.views[found] > 0.01).to_numpy() == ACTIVE.to_numpy()).all()
    assert joint.factors.loc[found, "views"].tolist() == ["rna, meth, protein", "rna, meth", "rna", "protein"]
    assert (joint.factors["grade"] == "reproducible").all()
    assert joint.views["n_samples"].tolist() == [len(view) for view in study[0].values()]
    assert joint.loadings.index[[0, 240, 360]].tolist() == ["rna:g0", "meth:g0", "protein:g0"]


def test_scores_are_the_dense_posterior_means_given_the_views_that_a_sample_has(study):
    fit = ls.MultiViewFactorAnalysis().fit(study[0])
    X = pd.concat(study[0], axis=1)
    Z = ((X - fit.mean_) / fit.scale_).to_numpy()
    expected = []
    for row, seen in zip(Z, ~np.isnan(Z), strict=True):
        loadings = fit.loadings_[seen]
        covariance = loadings @ loadings.T + np.diag(fit.unique_variances_[seen])
        expected.append(loadings.T @ np.linalg.solve(covariance, row[seen]))
    assert_allclose(fit.transform(study[0]).loc[X.index], expected, atol=1e-8)


def test_the_order_of_views_rows_and_columns_changes_nothing(study, joint):
    shuffled = {name: X.sample(frac=1, random_state=1).sample(frac=1, axis=1) for name, X in reversed(study[0].items())}
    other = ls.analyze(shuffled, n_splits=2)
    assert_allclose(other.scores.loc[joint.scores.index], joint.scores, atol=2e-3)  # float32, and the tolerance
    assert_allclose(other.loadings.loc[joint.loadings.index], joint.loadings, atol=2e-3)
    assert_allclose(other.factors["score_agreement"], joint.factors["score_agreement"], atol=0.01)
    assert_allclose(other.views.loc[joint.views.index, "held_out_error"], joint.views["held_out_error"], atol=1e-3)


def test_unrelated_views_share_nothing_and_noise_has_nothing():
    apart = ls.MultiViewFactorAnalysis().fit({"a": logged(60, 300, 3, seed=1)[0], "b": logged(60, 60, 2, seed=2)[0]})
    assert (apart.view_variance_ > 0).sum(axis=1).tolist() == [3, 2]
    assert apart.n_factors_ == 5
    rng = np.random.default_rng(0)
    noise = {"a": labelled(rng.normal(size=(50, 200))), "b": labelled(rng.normal(size=(40, 30)))}
    none = ls.analyze(noise)
    assert none.n_factors == 0
    assert none.project({"b": noise["b"]}).shape == (40, 0)
    assert none.impute(noise)["b"].notna().all(axis=None)
    assert "Which samples each view has" in page_html(none)


def test_a_small_view_keeps_its_factor_beside_a_huge_one():
    tables, truth = views(60, (20_000, 100, 30), absent=0)
    fit = ls.MultiViewFactorAnalysis().fit(tables)
    assert fit.n_factors_ == 4
    assert best_correlations(fit.transform(tables).to_numpy(), truth.to_numpy()).min() > 0.9


@pytest.mark.parametrize("q", [0, 1, 6])
def test_a_given_number_of_factors_is_kept(study, q):
    found = ls.analyze(study[0], n_factors=q, n_splits=0)
    assert found.scores.shape == (90, q)
    assert_allclose(found.project(study[0]), found.scores, atol=1e-6)


def test_a_view_with_gaps_and_one_of_zeros_and_ones(study):
    tables, truth = study
    ones = (tables["meth"] > 0.5).astype(float)
    given = {
        "rna": labelled(with_gaps(tables["rna"].to_numpy(), 0.3)),
        "ones": ones.mask(np.isnan(with_gaps(ones, 0.3))),
    }
    found = ls.analyze(given, n_splits=0)
    assert found.views["binary"].tolist() == [False, True]
    assert best_correlations(found.scores.to_numpy(), truth.to_numpy()[:, :3]).min() > 0.93
    filled = found.impute(given)["ones"]
    is_gap = given["ones"].reindex(filled.index).isna()
    assert filled.mask(is_gap).loc[ones.index].equals(given["ones"].rename_axis("sample"))
    assert filled.to_numpy()[is_gap].min() >= 0
    assert filled.to_numpy()[is_gap].max() <= 1
    known = truth.loc[ones.index, ["g0", "g1"]].assign(one=1.0)
    oracle = known @ np.linalg.lstsq(known, ones)[0]  # which has the true scores, and has seen the gaps
    guesses = filled, oracle.set_axis(ones.columns, axis=1), ones.mean()
    ours, best, mean = (np.nanmean(np.square(guess - ones).where(is_gap)) for guess in guesses)
    assert mean - ours > 0.6 * (mean - best)


def test_an_offset_is_technical_in_one_assay_and_not_if_two_share_it():
    rng = np.random.default_rng(0)
    (first, _), (second, _), offset = logged(60, 300, 1, seed=1), logged(60, 300, 1, seed=2), rng.normal(size=(60, 1))
    for share, grade in ((0, "technical"), (1, "reproducible")):
        found = ls.analyze({"a": first + 0.4 * offset, "b": second + 0.4 * share * offset}, n_splits=2)
        (name,) = matched(found.scores, labelled(offset))
        assert found.factors.at[name, "grade"] == grade
        assert found.factors["grade"].drop(name).tolist() == ["reproducible"] * 2


def test_each_view_has_its_own_transform_filter_and_feature_sheet():
    tables = {"rna": counts(40, 300)[0], "array": logged(40, 100)[0]}
    sheet = pd.DataFrame({"symbol": [f"S{j}" for j in range(100)]}, tables["array"].columns)
    found = ls.analyze(tables, top={"array": 50}, features={"array": sheet}, n_splits=0)
    assert found.views["transform"].tolist() == ["counts", "none"]
    assert found.views.at["array", "n_features"] == 50 < found.views.at["rna", "n_features"]
    assert found.features["name"].str.match("rna:g|array:S").all()
    assert found.set_aside["id"].str.startswith("array:").sum() == 50
    with pytest.raises(ls.InputError, match=r"top is given for 'dna'.*rna and array"):
        ls.analyze(tables, top={"dna": 50})


def test_covariates_groups_traits_survival_and_gene_sets(study):
    tables, truth = study
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame({"batch": rng.choice(["x", "y"], 90), "donor": np.arange(90) // 2}, truth.index)
    sheet = sheet.assign(dose=truth["g3"], days=np.exp(truth["g0"]) * rng.exponential(size=90), died=1)
    shifted = {
        name: X + np.outer(sheet["batch"][X.index] == "x", rng.normal(size=X.shape[1])) for name, X in tables.items()
    }
    members = tables["rna"].corrwith(truth["g2"]).loc["g120":].nlargest(15).index
    sets = {"planted": list(members), "other": [f"g{j}" for j in range(200, 230)]}
    options = {"covariates": ["batch"], "groups": "donor", "survival": [("days", "died")], "gene_sets": sets}
    found = ls.analyze(shifted, samples=sheet, n_splits=2, **options)
    shared, _, own, protein = matched(found.scores, truth)
    assert found.n_factors == 4
    assert found.factors.loc[[shared, protein], "best_trait"].tolist() == ["days", "dose"]
    best = found.enrichment.nsmallest(1, "p_value").iloc[0]
    assert (best["factor"], best["gene_set"], best["view"]) == (own, "planted", "rna")
    assert_allclose(found.project(shifted, samples=sheet), found.scores, atol=1e-6)


@pytest.mark.parametrize("options", [{"penalty": "lasso"}, {"rotation": "promax"}])
def test_other_penalties_and_rotations_are_refused(study, options):
    with pytest.raises(ls.InputError, match="Several views cannot be fitted with"):
        ls.analyze(study[0], **options)


def test_more_factors_than_the_samples_can_bear_are_refused(study):
    with pytest.raises(ls.InputError, match="largest possible number is 88"):
        ls.analyze(study[0], n_factors=200)


def test_a_factor_is_not_spent_on_the_samples_that_lack_its_view():
    tables, truth = views(150, absent=0)
    chain = {"rna": tables["rna"][40:110], "meth": tables["meth"][:75], "protein": tables["protein"][75:]}
    fit = ls.MultiViewFactorAnalysis().fit(chain)
    shares = fit.view_variance_[matched(fit.transform(chain), truth)]
    assert ((shares > 0.01).to_numpy() == ACTIVE.to_numpy()).all()
    assert np.square(fit.loadings_).sum(axis=1).max() < 1.2  # features have variance 1 in their own samples


def test_the_bare_fit_takes_the_checks(study):
    fit, reordered = ls.MultiViewFactorAnalysis().fit(study[0]), dict(reversed(study[0].items()))
    assert ls.stability(fit, reordered, 2).score_agreement.min() > 0.9
    assert_allclose(np.median(ls.diagnose(fit, reordered).misfit), 1, atol=0.1)


def test_a_factor_is_tested_only_in_the_samples_that_have_its_view():
    tables, truth = views(200, absent=0)
    assayed, rng = truth.index[:24], np.random.default_rng(0)
    skewed = pd.Series(rng.exponential(size=24) ** 2, assayed)  # so that most of its scores lie below 0
    protein = labelled(np.outer(skewed / skewed.std(), rng.normal(size=60)) + rng.normal(size=(24, 60)))
    sheet = pd.DataFrame({"site": np.where(truth.index.isin(assayed), "a", "b"), "dose": skewed}, truth.index)
    found = ls.analyze({"rna": tables["rna"], "protein": protein}, samples=sheet.fillna(0.5), n_splits=1)
    (own,) = found.factors.index[found.factors["views"] == "protein"]
    links = found.associations.query("source == 'trait'").groupby("factor")["n"].agg(list)
    assert links.pop(own) == [24]  # of dose: the site is the same in all of them
    assert links.tolist() == [[200, 200]] * 3
    assert found.factors.at[own, "agreement_line"] >= found.factors["agreement_line"].max()


def test_a_small_view_shows_its_own_factors_once_the_shared_ones_are_known():
    rng = np.random.default_rng(5)
    truth = rng.normal(size=(50, 5))
    large = truth[:, :3] @ rng.normal(size=(3, 300)) + rng.normal(size=(50, 300))
    small = np.repeat(truth, 6, axis=1) + 0.9 * rng.normal(size=(50, 30))
    fit = ls.MultiViewFactorAnalysis().fit({"large": large, "small": small})
    assert fit.n_factors_ == 5
    assert best_correlations(fit.transform({"large": large, "small": small}).to_numpy(), truth).min() > 0.8


def test_a_factor_of_few_features_is_found_under_the_noise_line():
    rng = np.random.default_rng(1)
    truth = rng.normal(size=(60, 3))
    large = truth[:, :2] @ rng.normal(size=(2, 200)) + rng.normal(size=(60, 200))
    small = rng.normal(size=(60, 80)) + np.outer(truth[:, 2], np.arange(80) < 5) * 1.0
    fit = ls.MultiViewFactorAnalysis().fit({"large": large, "small": small})
    assert ls.FactorAnalysis().fit(small).n_factors_ == 0
    assert fit.n_factors_ == 3
    assert best_correlations(fit.transform({"large": large, "small": small}).to_numpy(), truth).min() > 0.8


@pytest.mark.parametrize("kind", ["rare", "skewed", "blocks"])
def test_noise_that_is_not_normal_gives_a_small_view_no_factor(kind):
    for rng in map(np.random.default_rng, range(4)):
        noise = rng.normal(size=(60, 50))
        blocks = np.where(np.outer(np.arange(60) < 30, np.arange(50) < 25), np.nan, noise)
        small = {"rare": (noise > 1.6) * 1.0, "skewed": np.exp(noise), "blocks": blocks}[kind]
        assert ls.MultiViewFactorAnalysis().fit({"a": rng.normal(size=(60, 40)), "b": small}).n_factors_ == 0


def test_a_factor_that_a_count_took_by_chance_is_dropped(monkeypatch):
    counted = Joint.having_counted
    monkeypatch.setattr(
        Joint, "having_counted", lambda self, scaled, own: counted(self, scaled, [own[0] + 1, *own[1:]])
    )
    assert ls.MultiViewFactorAnalysis().fit(views(90, (2000, 120, 40))[0]).n_factors_ == 4


def test_many_samples_do_not_make_a_factor_of_few_features_too_costly():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(5000, 2))
    given = {name: truth[:, [k]] + 0.5 * rng.normal(size=(5000, 8)) for k, name in enumerate("ab")}
    assert ls.MultiViewFactorAnalysis().fit(given).n_factors_ == 2


def test_the_bare_fit_fills_zeros_and_ones_with_probabilities(study):
    given = {"rna": study[0]["rna"], "ones": (study[0]["meth"] > 1).astype(int)}
    filled = ls.MultiViewFactorAnalysis().fit(given).impute(given)
    assert (filled["ones"].min(axis=None), filled["ones"].max(axis=None)) == (0, 1)
    assert_allclose(filled["rna"], given["rna"])


def test_a_protected_trait_keeps_its_effects_in_every_view():
    (tables, truth), rng = views(120, (600, 300, 40)), np.random.default_rng(0)
    arm = truth["g0"] + rng.normal(size=120) > 0
    effects = {name: (rng.random(X.shape[1]) < 0.1) * 2.0 for name, X in tables.items()}
    given = {name: X + np.outer(arm[X.index], effects[name]) for name, X in tables.items()}
    found = ls.analyze(given, samples=arm.to_frame("arm"), protect=["arm"], n_splits=0)
    assert best_correlations(found.scores.to_numpy(), truth.to_numpy()[:, :1]) > 0.99  # with its part in the arm
    for name, X in found.correct(given).items():
        left = X[arm[X.index]].mean() - X[~arm[X.index]].mean()
        assert np.sqrt(np.square(left - effects[name]).mean()) < 0.22  # noise alone gives 0.15


def test_a_sample_without_a_factors_views_is_not_drawn_or_tested_within_types(tmp_path):
    tables, truth = views(120, absent=0)
    donor = np.arange(120) // 10
    sheet = pd.DataFrame({"donor": donor, "cell_type": ["T", "B"] * 60, "ill": donor % 2 == 0}, truth.index)
    given = {"rna": tables["rna"], "protein": tables["protein"][:80]}
    ls.analyze(given, samples=sheet, groups="donor", n_splits=0).save(tmp_path, report=False)
    found = ls.load(tmp_path)
    (own,) = found.factors.index[found.factors["views"] == "protein"]
    sizes = found.cell_type_associations.groupby("factor")["n"].agg(set)
    assert sizes.pop(own) == {40}
    assert sizes.tolist() == [{60}] * 3
    drawn = {name: ls.plot.scores_by_trait(found, name, "donor").data for name in (own, sizes.index[0])}
    assert [sum(len(trace.text) for trace in data if trace.type != "box") for data in drawn.values()] == [80, 120]
    (points,) = ls.plot.scores(found, sizes.index[0], own, None).data
    assert np.isfinite(np.asarray(points.y, dtype=float)).sum() == 80
    assert f"40 samples with none of the views of {own}" in page_html(found)
    with pytest.warns(ls.LoadstoneWarning, match=f"no measurement: {own} in 40 samples with only rna"):
        found.project(given)


def test_a_noisy_sample_is_named_with_the_view_that_failed():
    tables, _ = views(60, (240, 240, 40), absent=0)
    tables["meth"].iloc[3] += 4 * np.random.default_rng(0).normal(size=240)
    (text,) = ls.analyze(tables, n_splits=0).findings.query("kind == 'noisy samples'")["text"]
    assert f"{tables['meth'].index[3]} (" in text
    assert "most in meth" in text


def test_duplicates_with_a_factor_of_their_own_carry_no_other():
    rng = np.random.default_rng(0)
    broad, local = rng.normal(size=(2, 100, 1))
    first, second = (broad * rng.normal(size=150) + rng.normal(size=(100, 150)) for _ in range(2))
    second[:, :3] = broad + 0.7 * local + 0.03 * rng.normal(size=(100, 3))
    fit = ls.MultiViewFactorAnalysis(n_factors=2).fit({"a": first, "b": second})
    many, few = ls.diagnose(fit, {"a": first, "b": second}).carrying_features
    assert (many > 20, few <= 3) == (True, True)
