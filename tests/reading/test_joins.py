"""A sheet's rows go to the right samples, or the sheet is refused; and its traits are read as they were meant."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from loadstone import InputError, LoadstoneWarning, read

SHUFFLED, SERIAL = [5, 3, 8, 1, 7, 2, 6, 4], list(range(1, 9))
NAMES = [f"{i}-lung" for i in SERIAL]


@pytest.fixture
def joined(tmp_path):
    def join(ids, sheet, encoding="utf-8", **options):
        pd.DataFrame(sheet).to_csv(tmp_path / "sheet.csv", index=False, encoding=encoding)
        data = pd.DataFrame(np.eye(len(ids)), [str(name) for name in ids])
        return read(data, samples=tmp_path / "sheet.csv", samples_in="rows", **options).sample_annotations

    return join


@pytest.mark.parametrize(
    ("right", "others"),
    [
        ("mouse", {"": SERIAL}),
        ("tag", {"Unnamed: 0": SERIAL}),
        ("sample_id", {"run_order": SERIAL}),
        ("mouse_id", {"run_id": SERIAL, "": SERIAL}),
        ("sample", {"subject": [1, 1, 2, 2, 3, 3, 4, 4]}),
    ],
)
def test_the_plain_id_wins_over_other_numbers(right, others, joined):
    assert joined(SERIAL, others | {right: SHUFFLED, "truth": SHUFFLED})["truth"].tolist() == SERIAL


@pytest.mark.filterwarnings("ignore::loadstone.LoadstoneWarning")
def test_row_numbers_lose_to_ids_that_match_less_well(joined):
    sheet = {"": SERIAL, "mouse": [f"M{i}" for i in SHUFFLED], "truth": [10 * i for i in SHUFFLED]}
    assert joined(SERIAL, sheet)["truth"].tolist() == [10 * i for i in SERIAL]
    traits = joined(SERIAL, sheet | {"mouse": [15, *SHUFFLED[1:]]})
    assert_array_equal(traits["truth"], [10, 20, 30, 40, np.nan, 60, 70, 80])


@pytest.mark.parametrize(
    ("first", "second"),
    [("run_order", "mouse"), ("sample_id", "patient_id"), ("", "run_order"), ("cage", "tag"), ("ID", "mouse")],
)
def test_two_columns_that_pair_the_rows_differently_are_refused_until_one_is_named(first, second, joined):
    sheet = {first: SERIAL, second: SHUFFLED, "truth": [f"t{i}" for i in SHUFFLED]}
    with pytest.raises(InputError, match=rf"columns {repr(first) if first else 1}, '{second}'.*--sample-id-column"):
        joined(SERIAL, sheet)
    assert joined(SERIAL, sheet, sample_id_column=second)["truth"].tolist() == [f"t{i}" for i in SERIAL]
    with pytest.raises(InputError, match=f"no column 'who'. It has .*{second}"):
        joined(SERIAL, sheet, sample_id_column="who")


def test_row_numbers_are_not_joined_beside_ids_that_do_not_match(joined):
    with pytest.raises(InputError, match="columns 1, 'sample'"):
        joined(SERIAL, {"": SERIAL, "sample": [*"abcdefgh"]})
    assert joined(SERIAL, {"": SERIAL, "arm": [*"aaaabbbb"]})["arm"].tolist() == [*"aaaabbbb"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("X{}.lung", "{}-lung"),
        ("{}-lung", "X{}.lung"),
        ("X{}", "{}"),
        ("/data/WT_{}.sorted.bam", "WT_{}"),
        ("WT_{}Aligned.out.bam", "WT_{}"),
        ("WT_{}", "LFQ intensity WT_{}"),
        (r"D:\plate{0}\WT_{0}.raw", "WT_{}.mzML"),
        ("D..runs.WT.{}.raw", "WT-{}"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_ids_join_once_a_decoration_is_removed(ours, theirs, joined):
    sheet = {"who": map(theirs.format, SHUFFLED), "truth": [10 * i for i in SHUFFLED]}
    assert joined(list(map(ours.format, SERIAL)), sheet)["truth"].tolist() == [10 * i for i in SERIAL]


@pytest.mark.parametrize(
    ("ours", "theirs"), [("ctrl_{}", "drug_{}"), ("S{}_CD4+", "S{}_CD4-"), ("10{}", "{}"), ("sample_{}", "{}")]
)
def test_ids_that_only_look_alike_do_not_join(ours, theirs, joined):
    with pytest.raises(InputError, match="None of the sample ids"):
        joined(list(map(ours.format, SERIAL)), {"replicate": map(theirs.format, SERIAL), "arm": [*"abababab"]})


def test_numbers_inside_ids_join_only_where_the_heading_agrees(joined):
    ids = [f"S{i}" for i in SERIAL]
    assert joined(ids, {"sample": SHUFFLED, "truth": SHUFFLED})["truth"].tolist() == SERIAL
    with pytest.raises(InputError, match="numbers in 'patient' match"):
        joined(ids, {"patient": SHUFFLED, "arm": [*"abababab"]})
    with pytest.raises(InputError, match="columns 'run_order', 'label'"):
        joined(SERIAL, {"run_order": SERIAL, "label": [f"m{i}" for i in SHUFFLED]})


def test_ids_in_another_spelling_show_the_way_round(tmp_path):
    pd.DataFrame(np.eye(3, 8), [*"abc"], [f"X{i}.lung" for i in SERIAL]).to_csv(path := tmp_path / "x.csv")
    assert read(path, samples=pd.DataFrame({"dose": SERIAL}, NAMES)).sample_annotations["dose"].tolist() == SERIAL


def test_a_sheet_with_samples_in_columns_is_turned(joined):
    traits = joined(NAMES, {"ID": ["PC1", "sex"]} | {f"{i}-lung": [i / 2, "fm"[i % 2]] for i in SHUFFLED})
    assert traits.to_dict("list") == {"PC1": [i / 2 for i in SERIAL], "sex": [*"mfmfmfmf"]}


@pytest.mark.parametrize("again", [NAMES, NAMES[:1]])
@pytest.mark.filterwarnings("error")
def test_a_row_for_each_lane_gives_the_traits_that_the_lanes_share(again, joined):
    rows = [(name, name[0], f"{name}_L{lane}.fq") for lane, names in enumerate([NAMES, again]) for name in names]
    assert joined(NAMES, pd.DataFrame(rows, columns=["sample", "arm", "fastq_1"])).to_dict("list") == {"arm": SERIAL}


@pytest.mark.parametrize(
    "cells", [["1,200.5", "2,400", "7"], ["1.200,5", "2.400", "7"], ["1\xa0200,5", "2\xa0400", "7"]]
)
def test_thousands_are_read_where_a_cell_shows_their_mark(cells, joined):
    assert joined("abc", {"sample": [*"abc"], "dose": cells})["dose"].tolist() == [1200.5, 2400, 7]


def test_a_sheet_from_windows_keeps_its_letters(joined):
    sites = ["Zürich", "Genève – 5 €"] * 4
    assert joined(NAMES, {"sample": NAMES, "site": sites}, encoding="cp1252")["site"].tolist() == sites


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        ("CTR,CTR,ctr,day 1,day 1,Day1,day  1,CTR", {"CTR", "day 1"}),
        ("AA,Aa,aa,AA,Aa,aa,AA,Bb", {"AA", "Aa", "aa", "Bb"}),
        ("CD4+,cd4+,CD4+,cd4-,1 11,11 1,1 11,cd4-", {"CD4+", "cd4-", "1 11", "11 1"}),
    ],
)
def test_levels_that_differ_in_case_or_spaces_are_one_unless_they_are_genotypes(cells, levels, joined):
    assert set(joined(NAMES, {"sample": NAMES, "arm": cells.split(",")})["arm"]) == levels


def test_the_case_of_an_allele_counts(joined):
    sheet = {"allele": [*"aAaAbBbB"], "genotype": ["phyB", "PHYB", "WT", "wt"] * 2, "sex": [*"mMMMfFFF"]}
    assert joined(NAMES, {"sample": NAMES} | sheet).nunique().to_dict() == {"allele": 4, "genotype": 3, "sex": 2}


def test_a_value_that_may_be_a_code_is_kept_and_pointed_out(joined):
    sheet = {"day": [-9, 0, 7, 14] * 2, "purity": [99, 70, 72, 75, 71, 74, 73, 70]}
    with pytest.warns(LoadstoneWarning, match="Kept (-9 in 'day'|99 in 'purity')"):
        assert joined(NAMES, {"sample": NAMES} | sheet).to_dict("list") == sheet


def test_a_code_is_missing_in_the_sheet_of_one_sample(joined):
    with pytest.warns(LoadstoneWarning, match="Took -999 in 'age'"):
        assert joined("a", {"sample": ["a"], "age": [-999]})["age"].isna().all()


def test_a_code_for_a_gap_is_missing_only_where_it_cannot_be_a_value(joined):
    sheet = {
        "age": [-999, 20, 30, 40, 50, 60, 70, 99],
        "days": [999, 5, 80, 400, 700, 90, 60, 30],
        "stage": [99] + [1, 2] * 3 + [3],
    }
    with pytest.warns(LoadstoneWarning, match=r"Took (-999 in 'age'|99 in 'stage') as missing \(1-lung\)"):
        traits = joined(NAMES, {"sample": NAMES} | sheet)
    assert traits.isna().sum().to_dict() == {"age": 1, "days": 0, "stage": 1}


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%b %d %Y",
        "%Y_%m_%d",
        "%Y-%m-%d %H:%M:%S",
    ],
)
def test_dates_are_dates(spelling, joined):
    dates = pd.date_range("2021-01-05", periods=8, freq="40D")
    assert joined(NAMES, {"sample": NAMES, "drawn": dates.strftime(spelling)})["drawn"].tolist() == list(dates)


def test_dates_stay_text_if_they_are_batches_or_could_be_read_two_ways(joined):
    sheet = {"sample": NAMES, "run": ["2021-01-05", "2021-03-01"] * 4, "drawn": [f"0{i}/02/2021" for i in SERIAL]}
    with pytest.warns(LoadstoneWarning, match="'drawn' is taken as text.*day or the month"):
        assert joined(NAMES, sheet).to_dict("list") == {"run": sheet["run"], "drawn": sheet["drawn"]}


@pytest.mark.filterwarnings("error")
def test_the_null_of_gct_is_missing(tmp_path):
    rows = [
        "#1.3",
        "2 3 1 2",
        "id gene a b c",
        "dose -666 -666 -1000 500",
        "site -666 x -666 y",
        "p -666 1 2 3",
        "q Q 4 5 -666",
    ]
    (path := tmp_path / "x.gct").write_text("\n".join(rows).replace(" ", "\t"))
    profiles = read(path)
    assert profiles.sample_annotations.isna().to_dict("list") == {"dose": [1, 0, 0], "site": [0, 1, 0]}
    assert profiles.feature_annotations["gene"].isna().tolist() == [True, False]
    assert_array_equal(profiles.values, [[1, 4], [2, 5], [3, np.nan]])
