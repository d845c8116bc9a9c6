"""Censored outcomes: R's score tests, and the codings and names that sheets have."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from loadstone import InputError, notes
from loadstone.analysis import survival
from loadstone.dataset.design import Design
from loadstone.meaning.associations import associate
from loadstone.meaning.outcomes import events_of, likely_outcomes

REFERENCE = Path(__file__).parents[1] / "reference"
STUDY, R = (pd.read_csv(REFERENCE / name, sep="\t") for name in ("survival.tsv", "survival_tests.tsv"))


def links(study, time, design):
    traits = survival.traits_to_test(study[[time, "event"]], {time: "event"}, design)[0]
    return associate(study[["F1", "F2"]], traits, design)


@pytest.mark.parametrize("time", ["time", "tied"])
@pytest.mark.parametrize("model", ["plain", "covariates", "litters"])
def test_p_values_match_r(model, time):
    design = Design.of(len(STUDY), STUDY[["age", "site"]] if model == "covariates" else None)
    table = links(STUDY, time, design.grouped(STUDY["litter"].to_numpy()) if model == "litters" else design)
    assert_allclose(table["p_unadjusted"], R.loc[(R["model"] == model) & (R["time"] == time), "p"], rtol=1e-5)
    assert table[["trait", "kind", "direction"]].iloc[0].tolist() == [time, "survival", -1]


def test_a_patient_counts_once_however_many_samples_there_are():
    patients = np.repeat(STUDY.index, STUDY["litter"] % 4 + 1).to_numpy()
    repeated = links(STUDY.loc[patients], "tied", Design.of(len(patients)).grouped(patients))
    assert_allclose(repeated["p_unadjusted"], links(STUDY, "tied", Design.of(len(STUDY)))["p_unadjusted"])
    assert repeated["n_groups"].tolist() == [89, 89]


@pytest.mark.parametrize(
    ("name", "event", "none"),
    [
        ("event", 1, 0),
        ("status", 2.0, 1.0),
        ("died", True, False),
        ("died", "TRUE", "FALSE"),
        ("relapse", "Yes", "no"),
        ("vital_status", "Dead", "Alive"),
        ("OS_STATUS", "1:DECEASED", "0:LIVING"),
        ("DFS_STATUS", "Recurred/Progressed", "DiseaseFree"),
        ("status", "relapse", "no relapse"),
        ("status", "transplant", "censored"),
        ("censored", 0, 1),
        ("alive", "no", "yes"),
    ],
)
def test_codings_of_the_event(name, event, none):
    column = pd.Series([event, none, None, none, "Not Reported"], name=name)
    assert_allclose(events_of(column), [1, 0, np.nan, 0, np.nan])


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("time", "TIME,EVENT"),
        ([("time", "time")], "TIME,EVENT"),
        ([("time", "dead")], "Cannot find"),
        ([("event", "time")], "Cannot tell whether"),
        ([("time", "site")], "Cannot tell whether"),
        ([("F1", "event")], "at least 0"),
        ([("site", "event")], "at least 0"),
        ([("time", "never")], "No sample"),
        (5, "list of pairs"),
    ],
)
def test_bad_outcomes_are_refused(choice, message):
    with pytest.raises(InputError, match=message):
        survival.outcomes_of(STUDY.assign(never=0), choice)


@pytest.mark.parametrize("choice", ["time,event", ["time,event"], ("time", "event"), [["time", "event"]]])
def test_forms_of_the_option(choice):
    with notes.collected() as told:
        assert survival.outcomes_of(STUDY, choice) == {"time": "event"}
    assert "('event' is 1)" in told[0].text


@pytest.mark.parametrize(
    ("times", "events", "pairs"),
    [
        ("TTT TTD", "IGHV died treatedAfter", "TTT treatedAfter TTD died"),
        ("OS_MONTHS DFS_MONTHS age", "DFS_STATUS OS_STATUS", "OS_MONTHS OS_STATUS DFS_MONTHS DFS_STATUS"),
        ("OS.time", "PFI OS", "OS.time OS"),
        ("time", "sex status", "time status"),
        ("days_to_birth days_to_death", "vital_status", "days_to_death vital_status"),
        ("followup_days", "smoker dead", "followup_days dead"),
        ("time Pseudotime age", "treated HER2_status", ""),
        ("age ischemic_time", "died", ""),
    ],
)
def test_pairs_that_look_like_outcomes(times, events, pairs):
    sheet = pd.DataFrame(dict.fromkeys(times.split(), STUDY["time"]) | dict.fromkeys(events.split(), STUDY["event"]))
    assert " ".join(name for pair in likely_outcomes(sheet) for name in pair) == pairs


def test_a_time_course_is_no_outcome():
    assert not list(likely_outcomes(pd.DataFrame({"time": [0, 6, 24] * 8, "status": [0, 1] * 12})))
