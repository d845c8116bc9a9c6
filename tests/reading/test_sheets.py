"""Sheets join by id, and gene sets are read."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from loadstone import InputError, LoadstoneWarning, read
from loadstone.reading.read import read_gene_sets

DATA = pd.DataFrame(np.eye(3), index=["S-1", "007", "NA"], columns=["g", "h", "g"])


@pytest.fixture
def sheet(tmp_path):
    def save(content):
        (tmp_path / "sheet.csv").write_text(content, encoding="utf-8")
        return tmp_path / "sheet.csv"

    return save


@pytest.mark.parametrize(
    "content",
    [
        "sample,dose,arm\nNA,3,None\nS-1,1.5,NA\n007,,b\n",
        "arm;dose;who\nNone;3;NA\n;1,5;S-1\nb;n/a;007\n",
        '"dose" "arm"\n"NA" 3 "None"\n"S-1" 1.5 NA\n"007" NA "b"\n',
        '"","id","dose","arm"\n"1","NA",3,"None"\n"2","S-1",1.5,NA\n"3","007",NA,"b"\n',
        "Our cohort,,,\n,,,\nsample,dose,arm,\n,mg,,\nNA,3,None,\nS-1,1.5,,\n007,,b,\n,,,\n",
        "#Sample Identifier\tDose\tArm\n#STRING\tNUMBER\tSTRING\nSAMPLE_ID\tdose\tarm\n"
        "NA\t3\tNone\nS-1\t1.5\t\n007\t\tb\n",
        "#SampleID\tdose\tarm\n#q2:types\tnumeric\tcategorical\nNA\t3\tNone\nS-1\t1.5\t\n007\t\tb\n",
    ],
    ids=["plain", "id last", "write.table", "row numbers", "Excel", "cBioPortal", "QIIME"],
)
@pytest.mark.filterwarnings("error")
def test_traits_follow_their_ids_and_take_their_types(content, sheet):
    traits = read(DATA, samples=sheet(content)).sample_annotations
    assert sorted(traits) == ["arm", "dose"]
    assert_array_equal(traits["dose"], [1.5, np.nan, 3])
    assert traits["arm"].fillna("?").tolist() == ["?", "b", "None"]


def test_a_dataframe_joins_by_its_index_or_a_column_but_never_by_position():
    traits = pd.DataFrame({"age": [3, 1, 2]}, index=["NA", "S-1", "007"])
    for given in traits, traits.reset_index(), traits["age"]:
        assert read(DATA, samples=given).sample_annotations.to_dict("list") == {"age": [1, 2, 3]}
    with pytest.raises(InputError, match="never by position"):
        read(DATA.reset_index(drop=True), samples=traits.reset_index(drop=True))


def test_row_numbers_do_not_stand_in_for_numeric_ids(sheet):
    profiles = read(DATA.set_axis([1, 2, 3]), samples=sheet(",sample,arm\n1,3,c\n2,1,a\n3,2,b\n"))
    assert profiles.sample_annotations["arm"].tolist() == ["a", "b", "c"]


def test_the_sheet_settles_which_way_round(tmp_path, sheet):
    (path := tmp_path / "x.csv").write_text("gene,x,y\na,1.5,2\nb,3,4\n")
    assert list(read(path, samples=sheet("who,arm\nb,1\na,2\n")).sample_ids) == ["a", "b"]


def test_unmatched_and_repeated_ids_are_reported(sheet):
    with pytest.warns(LoadstoneWarning) as caught:
        profiles = read(DATA, samples=sheet("sample,age\ns_1,1\n007,2\nNA,3\nNA,3\n"))
    repeated, lacking, unused = (str(warning.message) for warning in caught)
    assert "lists NA more than once" in repeated
    assert "'S-1' and 's_1' may be the same" in lacking
    assert "the data lack: s_1" in unused
    assert {repeated, lacking, unused} <= set(profiles.notes)
    assert_array_equal(profiles.sample_annotations["age"], [np.nan, 2, 3])


def test_repeated_features_share_what_their_rows_agree_on(sheet):
    with pytest.warns(LoadstoneWarning, match="more than once"):
        profiles = read(DATA, features=sheet("gene,symbol,probe\nh,H,1\ng,G,2\ng,G,3\nz,Z,4\n"))
    assert profiles.feature_annotations["symbol"].tolist() == ["G", "H", "G"]
    assert_array_equal(profiles.feature_annotations["probe"], [np.nan, 1, np.nan])


def test_one_word_among_numbers_is_pointed_out(sheet):
    content = "sample,age\n" + "".join(f"sample_{i},{30 + i if i < 8 else '>89 y'}\n" for i in range(1, 9))
    with pytest.warns(LoadstoneWarning, match="'age' is taken as text: it holds >89 y"):
        read(np.eye(8), samples=sheet(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sample,age\nS-1,1\n007,2\nNA,3\nNA,4\n", "lists NA more than once, with different values of age"),
        ("sample,age\ns_1,1\n7,2\nN,3\n", "None .* S-1, 007, NA; the sheet has s_1.*'S-1' and 's_1' may be the same"),
        ("S-1,a\n007,b\nNA,c\n", "has no header"),
        ("sample,age,arm\nS-1,1,a\n007,2", "Line 3 .* cut off"),
    ],
)
def test_a_sheet_that_cannot_be_joined_is_refused(content, message, sheet):
    with pytest.raises(InputError, match=message):
        read(DATA, samples=sheet(content))


def test_gene_sets_are_read_without_padding_or_repeats(tmp_path):
    content = b'one\thttp://x\tTP53\tNA\tTP53\t\t\r\n\r\n"two, too"\t\t007\r\nnone\tempty\r\n'
    (path := tmp_path / "sets.gmt.gz").write_bytes(gzip.compress(content))
    assert read_gene_sets(path) == {"one": ["TP53", "NA"], "two, too": ["007"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [("a,na,X,Y\n", "Line 1 .* tabs"), ("a\t\tX\na\t\tY\n", "Line 2 .* other genes"), ("\n", "no gene sets")],
)
def test_faulty_gene_sets_are_refused(content, message, sheet):
    with pytest.raises(InputError, match=message):
        read_gene_sets(sheet(content))
