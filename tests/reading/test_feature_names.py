"""Features are called by what a person can read, whichever tool wrote the sheet."""

import pandas as pd
import pytest

from loadstone.reading.feature_names import descriptions, display_names

CODES = ["ENSG00000141510", "1007_s_at", "P04637"]
CLASS_II = "Major histocompatibility complex class II antigen"


@pytest.mark.parametrize(
    ("ids", "columns", "expected"),
    [
        (CODES, {"Gene Symbol": ["TP53", "---", None]}, ["TP53", *CODES[1:]]),
        (CODES, {"symbol": ["TP53", "", None], "Gene Title": ["p53", "a kinase", ""]}, ["TP53", "a kinase", "P04637"]),
        (CODES, {"Name": CODES, "Description": ["A", "B", "C"]}, ["A", "B", "C"]),
        (CODES, {"UCSC_RefGene_Name": ["TP53;TP53;WRAP53", "A /// A", "B"]}, ["TP53;WRAP53", "A", "B"]),
        (
            CODES,
            {"description": ["tumor protein p53 [Source:HGNC]", "DEF = Globin, beta", "Albumin OS=Homo sapiens"]},
            ["tumor protein p53", "Globin beta", "Albumin"],
        ),
        (
            CODES,
            {"Protein names": [f"{CLASS_II} DR", f"{CLASS_II} DQ", "Electron transfer flavoprotein subunit alpha"]},
            [f"{CLASS_II} DR", f"{CLASS_II} DQ", "Electron transfer flavoprotein subunit…"],
        ),
        (["TP53", "ALB", "CD3D"], {"description": ["p53", "albumin", "CD3 delta"]}, ["TP53", "ALB", "CD3D"]),
        (["TP53", "ALB"], {"symbol": ["TP53", "ALB"], "name": ["p53", "albumin"]}, ["TP53", "ALB"]),
    ],
    ids=["symbols", "both", "gct", "repeats", "boilerplate", "long", "ids are symbols", "symbols come first"],
)
def test_names(ids, columns, expected):
    assert display_names(pd.DataFrame(columns, ids)).tolist() == expected


def test_a_description_that_many_share_is_no_name():
    ids = [f"LOC{k:05d}" for k in range(20)]
    sheet = pd.DataFrame({"product": ["catalase", *["hypothetical protein"] * 19]}, ids)
    assert display_names(sheet).tolist() == ["catalase", *ids[1:]]
    assert descriptions(sheet)[1] == "hypothetical protein"
