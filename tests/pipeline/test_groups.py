"""Donors, replicates and survival, from the options to the verdict and the page."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from pipeline.studies import labelled, logged

import loadstone as ls
from loadstone import notes
from loadstone.analysis.grouping import with_named_groups
from loadstone.cli import main
from loadstone.dataset.design import Design, groups_of
from loadstone.dataset.views import Dataset

DONORS = np.repeat(np.arange(8), 5)
NAMES = np.array([f"D{k}" for k in DONORS], dtype=object)


def grouped(choice="auto", **columns):
    """Return the column that was taken, and what was suggested."""
    with notes.collected() as told:
        design = with_named_groups(Dataset((None,), Design.of(40), traits=pd.DataFrame(columns)), choice).design
    return design.group_name, [note.text for note in told if note.kind == "possible groups"]


def by_donor(seed=0):
    """Each donor has noise of its own, which makes factors that no other donor shares."""
    rng = np.random.default_rng(seed)
    return labelled(rng.normal(size=(8, 120))[DONORS] + 0.9 * rng.normal(size=(40, 120)))


def lanes(count):
    rng = np.random.default_rng(count)
    rates = rng.gamma(10, np.exp(rng.normal(4, 2, 800)) / 10, (6, 800))
    return labelled(rng.poisson(np.repeat(rates, count, axis=0)))


@pytest.mark.parametrize(
    "name",
    ["patient_id", "Donor", "SubjectID", "mouse", "individual", "Animal #", "USUBJID", "patient id:ch1", "donorid"],
)
@pytest.mark.parametrize(
    "labels", [NAMES, DONORS + 101, np.where(DONORS == 2, np.nan, DONORS)], ids=["text", "int", "gaps"]
)
def test_a_column_that_names_individuals_is_taken(name, labels):
    assert grouped(**{name: labels}) == (name, [])


def test_other_columns_are_not_taken():
    others = {"donor_age": DONORS + 50, "cells_per_donor": DONORS + 9, "batch": NAMES, "subject": range(40)}
    answers = {"patient": DONORS % 2, "is_donor": DONORS > 3, "animal": np.where(DONORS > 3, "mouse", "rat")}
    assert grouped(**others, **answers) == (None, [])
    assert grouped("none", donor=NAMES) == grouped(None, donor=NAMES) == (None, [])


def test_of_nested_columns_the_outermost_is_taken_and_a_wider_unit_is_suggested():
    assert grouped(mouse=np.arange(40) // 2, donor=DONORS // 2, sample_id=DONORS) == ("donor", [])
    name, (text,) = grouped(mouse=NAMES, litter=DONORS // 2)
    assert (name, "--groups litter" in text) == ("mouse", True)
    assert "--groups who" in grouped(who=NAMES)[1][0]
    assert grouped("litter", mouse=NAMES, litter=DONORS // 2) == ("litter", [])


@pytest.mark.parametrize(
    ("choice", "message"), [("dnor", "Cannot find"), ("a,b", "one column"), ("b", "no replicates"), ([1, 2], "2 rows")]
)
def test_bad_groups_are_refused(choice, message):
    with pytest.raises(ls.InputError, match=message):
        grouped(choice, a=NAMES, b="same")


def test_samples_without_a_label_stand_alone_only_beside_small_groups():
    assert groups_of(["a", "a", None, None], 4).tolist() == [0, 0, 1, 2]
    assert groups_of(["a", "a", "a", None, None], 5).tolist() == [0, 0, 0, 1, 1]


def test_donors_are_the_replicates_from_the_command_to_the_page(tmp_path, capsys):
    X, sheet = by_donor(), pd.DataFrame({"who": NAMES, "coin": np.where(DONORS % 2, "heads", "tails")})
    X.to_csv(tmp_path / "x.csv")
    sheet.set_axis(X.index).to_csv(tmp_path / "sheet.csv", index_label="sample")
    files = [str(tmp_path / "x.csv"), "--samples", str(tmp_path / "sheet.csv"), "--out", str(tmp_path / "out")]
    with pytest.raises(SystemExit, match="0"):
        main(["fit", *files, "--groups", "who", "--splits", "4", "--samples-in", "rows"])
    said = "The replicates are the 8 groups of who"
    assert said in capsys.readouterr().out
    assert said in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    saved, apart = ls.load(tmp_path / "out"), ls.analyze(X, samples=sheet.set_axis(X.index), n_splits=4)
    assert saved.run["groups"] == {"column": "who", "count": 8}
    assert saved.run["subspace_replication"] < 0.3 < 0.5 < apart.run["subspace_replication"]
    coins = [each.associations.query("trait == 'coin'")["p_value"].min() for each in (saved, apart)]
    assert coins[0] > 0.05 > 100 * coins[1]


def test_stability_takes_labels_by_position_or_by_id():
    fit = ls.FactorAnalysis(3).fit(X := by_donor())
    by_position = ls.stability(fit, X, 3, groups=NAMES).replication
    assert_allclose(ls.stability(fit, X, 3, groups=pd.Series(DONORS, X.index)[::-1]).replication, by_position)
    assert by_position.max() < 0.3 < ls.stability(fit, X, 3, groups="none").replication.max()
    with pytest.raises(ls.InputError, match="a label for each sample"):
        ls.stability(fit, X, groups="donor")


@pytest.mark.parametrize("sizes", [[25] * 3, [60] + [4] * 8], ids=["few", "one huge"])
def test_intervals_cover_the_loadings_of_other_donors(sizes):
    rng, donors, covered = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes), []
    for _ in range(3):
        own = 1 + 0.4 * rng.normal(size=(len(sizes), 100))  # each donor's loadings scatter about 1
        X = rng.normal(size=(len(donors), 1)) * own[donors] + rng.normal(size=(len(donors), 100))
        fit = ls.FactorAnalysis(1, standardize=False).fit(X)
        errors = ls.stability(fit, X, 10, groups=donors).standard_errors
        covered.append(np.mean(np.abs(fit.loadings_ - fit.loadings_.mean()) < 1.96 * errors))
    assert np.mean(covered) > 0.88  # with the samples as replicates, about 0.6


@pytest.mark.parametrize("count", [2, 3, 4])
def test_lanes_of_a_library_make_no_reproducible_factor(count):
    analysis = ls.analyze(X := lanes(count), n_splits=3)
    assert analysis.n_factors
    assert "reproducible" not in set(analysis.factors["grade"])
    assert analysis.notes.set_index("kind").loc["duplicated samples", "samples"] == tuple(X.index)
    assert analysis.run["groups"] == {"column": None, "count": 6}


def test_stability_keeps_lanes_together():
    fit = ls.FactorAnalysis(3).fit(X := np.log1p(lanes(4)))
    with pytest.warns(ls.LoadstoneWarning, match="technical replicates"):
        assert ls.stability(fit, X, 3).replication.max() < 0.3


def test_tight_replicates_of_a_condition_stay_independent():
    X, labels = lanes(3), np.repeat(list("abcdef"), 3)
    sheets = (
        {"strain": labels},
        {"strain": labels > "c", "diet": np.tile(np.repeat(list("xyz"), 3), 2)},
        {"lib": labels},
    )
    runs = [ls.analyze(X, 0, samples=pd.DataFrame(sheet, X.index)) for sheet in sheets]
    assert [each.run["groups"] for each in runs] == [None, None, {"column": "lib", "count": 6}]
    assert "--groups strain" in " ".join(runs[0].findings["text"])


def test_one_donor_is_named_and_a_real_effect_comes_before_the_donors():
    X, treated = logged(q=0)[0], np.arange(40) % 5 < 2
    X += np.column_stack([DONORS == 3, treated]) @ np.random.default_rng(0).normal(0, 0.4, (2, 240))
    analysis = ls.analyze(X, 2, samples=pd.DataFrame({"donor": NAMES, "treated": treated}, X.index), n_splits=0)
    assert analysis.associations.groupby("factor")["trait"].first().tolist() == ["treated", "donor"]
    assert "F2 (D3) is one donor." in analysis.verdict


def test_too_few_donors_are_said_to_be_so():
    X = logged(q=0)[0] + np.outer(DONORS > 3, np.resize([0.5, -0.5], 240))
    analysis = ls.analyze(X, 1, samples=pd.DataFrame({"donor": DONORS // 2, "ill": DONORS > 3}, X.index), n_splits=0)
    assert "too few to test ill (largest effect 0.8" in " ".join(analysis.verdict)
    assert ls.plot.scores_by_trait(analysis).layout.title.text.startswith("F1 scores by ill")


def test_links_among_cells_without_donors_hold_for_those_cells_only():
    rng = np.random.default_rng(0)
    X = labelled(rng.poisson(np.exp(rng.normal(size=(120, 1)) * rng.normal(0, 0.7, 220) - 1.5)))
    sheets = None, pd.DataFrame({"donor": np.arange(120) % 6}, X.index)
    verdicts = [" ".join(ls.analyze(X, 1, samples=sheet, n_splits=0).verdict) for sheet in sheets]
    assert ["these cells only" in verdict for verdict in verdicts] == [True, False]


def test_survival_is_linked_and_censoring_is_not(tmp_path):
    (X, scores), rng = logged(150, 60), np.random.default_rng(3)
    death, end = rng.exponential(np.exp(1.2 * scores.T))
    sheet = pd.DataFrame({"months": np.minimum(death, end), "status": np.where(death < end, "dead", "alive")}, X.index)
    analysis = ls.analyze(X, 2, samples=sheet, survival=[("months", "status")], n_splits=0)
    drives_death = np.abs(np.corrcoef(scores[:, 0], analysis.scores.T)[0, 1:]) > 0.9
    assert analysis.factors["best_trait"].tolist() == np.where(drives_death, "months", "").tolist()
    saved = ls.load(analysis.save(tmp_path))
    assert_frame_equal(saved.associations, analysis.associations)
    curves = ls.plot.scores_by_trait(saved, analysis.factors.index[drives_death][0]).data
    assert abs(np.diff([np.interp(1, curve.x, curve.y) for curve in curves])) > 0.3

    undeclared = ls.analyze(X, 2, samples=sheet, n_splits=0)
    assert "months" not in set(undeclared.associations["trait"])
    assert "--survival months,status" in " ".join(undeclared.findings["text"])
