"""Text tables and workbooks read as their clean twins, or are refused with the cause."""

import bz2
import csv
import gzip
import lzma
from datetime import datetime
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from openpyxl import Workbook

from loadstone import InputError, LoadstoneWarning, read

FORMATS = Path(__file__).parent / "formats"
FILES = sorted(FORMATS.iterdir())


def rows_of(name):
    with (FORMATS / name).open(encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="\t"))


CLEAN, COUNTS = rows_of("clean.tsv"), rows_of("counts_clean.tsv")
SAMPLES = CLEAN[0][1:]


def assert_twin(profiles, twin):
    assert list(profiles.sample_ids) == twin[0][1:]
    assert list(profiles.feature_ids) == [row[0] for row in twin[1:]]
    assert_array_equal(profiles.values.T, [[float(cell) for cell in row[1:]] for row in twin[1:]])


def text(rows, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in rows)


def led_by(names, cells, twin=CLEAN):
    """Replace the id column by others; `cells` makes them from the id and the row's number."""
    return [names.split("|") + twin[0][1:], *(cells(row[0], i) + row[1:] for i, row in enumerate(twin[1:], 1))]


def changed(rows, i, j, cell):
    return [[cell if (a, b) == (i, j) else old for b, old in enumerate(row)] for a, row in enumerate(rows)]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.txt"):
        content = text(content) if isinstance(content, list) else content
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
@pytest.mark.parametrize("twist", ["as it is", "gzip", "CRLF", "padded", "turned into UTF-16"])
def test_every_layout_reads_as_its_clean_twin(path, twist, saved):
    raw = path.read_bytes()
    lines = raw.decode("utf-16" if path.name == "excel_unicode.txt" else "utf-8-sig").splitlines()
    separator = next(mark for mark in "\t;, " if mark in lines[3])
    width = max(line.count(separator) for line in lines) + 2
    content = {
        "as it is": raw,
        "gzip": gzip.compress(raw),
        "CRLF": "\r\n".join(lines),
        "padded": "\n".join(line + separator * (width - line.count(separator)) for line in [*lines, "", ""]),
        "turned into UTF-16": "\n".join(lines).encode("utf-16"),
    }[twist]
    profiles = read(saved(content, path.name.upper() + ".GZ" * (twist == "gzip")))
    assert_twin(profiles, COUNTS if path.name.startswith("counts") else CLEAN)


STAR = [[name] + ["900"] * 8 for name in ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")]
DIA_NN = "Protein.Group|Protein.Names|Genes|First.Protein.Description|N.Sequences|N.Proteotypic.Sequences"
TWISTS = {
    "STAR": (COUNTS, [COUNTS[0], *STAR, *COUNTS[1:]]),
    "featureCounts with exons": (
        COUNTS,
        text(
            led_by("Geneid|Chr|Start|End|Strand|Length", lambda g, i: [g, "1;1", f"{i};9", "5;12", "+;+", "9"], COUNTS),
            ",",
        ),
    ),
    "edgeR's lengths": (COUNTS, led_by("|Length", lambda g, i: [g, str(900 + i)], COUNTS)),
    "DIA-NN": (CLEAN, led_by(DIA_NN, lambda g, i: [g, f"{g}_HUMAN", "A;B", 'The 5" end, long', str(i), "1"])),
    "QTLtools": (
        CLEAN,
        led_by("#Chr|start|end|pid|gid|strand", lambda g, i: ["X" if i > 38 else "1", "5", "6", g, str(i), "+"]),
    ),
    "standard BED": (
        CLEAN,
        led_by("#chrom|chromStart|chromEnd|name|score|strand", lambda g, i: ["1", "5", "6", g, "0", "."]),
    ),
    "positions after the id": (CLEAN, led_by("probe|end|start|chr", lambda g, i: [g, str(i), "1", str(i % 22)])),
    "gaps in Entrez ids": (CLEAN, led_by("Hugo_Symbol|Entrez_Gene_Id", lambda g, i: [g, ["", "7 /// 8", "9"][i % 3]])),
    "pandas' row numbers": (CLEAN, led_by("|gene", lambda g, i: [str(i - 1), g])),
    "filtered row numbers": (CLEAN, led_by("|what", lambda g, i: [str(900 - 7 * i), g])),
    "write.table with row numbers": (CLEAN, [CLEAN[0], *([str(i), *row] for i, row in enumerate(CLEAN[1:], 1))]),
    "write.table without quotes": (CLEAN, [SAMPLES, *CLEAN[1:]]),
    "commented header": (CLEAN, [["# made by biom"], ["#OTU ID", *SAMPLES], *CLEAN[1:]]),
    "titles and footnotes": (CLEAN, [["Table 2, in part; draft"], ["Made", "today"], [], *CLEAN, [], ["n = 8"]]),
    "groups above the header": (CLEAN, [["", *"aaaabbbb"], *CLEAN]),
    "titles above the header": (CLEAN, [["", *"abcdefgh"], *CLEAN]),
    "units below the header": (CLEAN, [CLEAN[0], ["", *["log2"] * 8], *CLEAN[1:]]),
    "Perseus' types": (CLEAN, [CLEAN[0], ["#!{Type}T", *"EEEEEEEE"], *CLEAN[1:]]),
    "totals": (CLEAN, [[*row, "1" if i else "Total"] for i, row in enumerate([*CLEAN, ["Total", *"12345678"]])]),
    "a few remarks": (CLEAN, [[*row, {0: "Remarks", 7: "check"}.get(i, "")] for i, row in enumerate(CLEAN)]),
    "moved down and right": (CLEAN, [[""] * 10, *(["", *row] for row in CLEAN)]),
    "separator after the rows only": (CLEAN, [CLEAN[0], *([*row, ""] for row in CLEAN[1:])]),
    "ids last": (CLEAN, [[*row[1:], row[0]] for row in CLEAN]),
    "unnamed ids last": (CLEAN, [[*SAMPLES, ""], *([*row[1:], row[0]] for row in CLEAN[1:])]),
    "row numbers last": (CLEAN, [[*row, str(i or "")] for i, row in enumerate(CLEAN)]),
    "spaces after commas": (CLEAN, text(CLEAN, ", ")),
    "a hint for Excel": (CLEAN, "sep=;\n" + text(CLEAN, ";")),
    "tabs and decimal commas": (CLEAN, text(CLEAN).replace(".", ",")),
    "everything quoted": (CLEAN, text([[f'"{cell}"'.replace(".", ",") for cell in row] for row in CLEAN], ",")),
    "aligned with spaces": (CLEAN, text([[f'"{cell}"'.rjust(14) for cell in row] for row in CLEAN], " ")),
    "old Mac line ends": (CLEAN, text(CLEAN).replace("\n", "\r")),
    "saved on Windows": (CLEAN, text(CLEAN).encode("cp1252")),
    "bzip2": (CLEAN, bz2.compress(text(CLEAN).encode())),
    "xz": (CLEAN, lzma.compress(text(CLEAN).encode())),
    "accents apart": (CLEAN, text(CLEAN).replace("ü", "u\u0308")),
}


@pytest.mark.parametrize("name", TWISTS)
def test_other_twists_read_as_their_clean_twins(name, saved):
    twin, content = TWISTS[name]
    assert_twin(read(saved(content)), twin)


@pytest.mark.parametrize("corner", ["gene", "", "Entrez_Gene_Id", "thing"])
def test_numeric_ids_stay_text_on_both_axes(corner, saved):
    twin = [[corner, *(f"0{j}" for j in range(8))], *([str(7 * i), *row[1:]] for i, row in enumerate(CLEAN[1:]))]
    assert_twin(read(saved(twin), samples_in="columns"), twin)


@pytest.mark.parametrize("width", [1, 8])
def test_htseq_without_a_header_keeps_its_first_gene(width, saved):
    rows = [row[: width + 1] for row in rows_of("counts_htseq.tsv")[1:]]
    numbered = ["gene", *(f"sample_{j + 1}" for j in range(width))]
    assert_twin(read(saved(rows)), [numbered, *rows[:40]])


def test_one_sample_reads_either_way_round(saved):
    twin = [row[:2] for row in CLEAN]
    assert_twin(read(saved(twin)), twin)
    assert_twin(read(saved([twin[0][1:], *twin[1:]])), twin)
    assert_twin(read(saved([list(column) for column in zip(*twin, strict=True)])), twin)


def test_samples_may_have_the_names_of_other_things(saved):
    twin = [["gene", "Total", "GC", "Start", "End", *SAMPLES[4:]], *CLEAN[1:]]
    assert_twin(read(saved(twin)), twin)


def test_dia_nn_precursors_go_by_their_own_ids(saved):
    names = (
        "Protein.Group|Protein.Ids|Protein.Names|Genes|First.Protein.Description|Proteotypic|Stripped.Sequence|"
        "Modified.Sequence|Precursor.Charge|Precursor.Id"
    )
    assert_twin(read(saved(led_by(names, lambda g, i: [*"PPNGD", "1", "AK", "AK", "2", g]))), CLEAN)


def test_maxquant_gives_its_lfq_columns(saved):
    header = ["Protein IDs", "Peptides", "Intensity a", *(f"LFQ intensity {name}" for name in SAMPLES), "id"]
    assert_twin(read(saved([header, *([row[0], "3", "9", *row[1:], "0"] for row in CLEAN[1:])])), CLEAN)


def test_geo_traits_follow_their_keys_when_they_shift(saved):
    geo = [
        ["!Sample_title", '"one"', '"two"', '"three"'],
        ["!Sample_characteristics_ch1", '"age: 30"', '"time: 10:30"', '"age: 41.5"'],
        ["!Sample_characteristics_ch1", '"time: 9:00"', '""', '"time: NA"'],
        ["!series_matrix_table_begin"],
        ["ID_REF", "GSM1", "GSM2", "GSM3"],
        ["1", "0.5", "null", ""],
        ["2", "1.5", "2", "3"],
        ["!series_matrix_table_end"],
    ]
    profiles = read(saved(geo))
    traits = profiles.sample_annotations
    assert_array_equal(profiles.values, [[0.5, 1.5], [np.nan, 2], [np.nan, 3]])
    assert_array_equal(traits["age"], [30, np.nan, 41.5])
    assert traits["time"].fillna("?").tolist() == ["9:00", "10:30", "?"]
    assert traits["title"].tolist() == ["one", "two", "three"]


def test_gct_metadata_become_annotations(saved):
    header, *body = led_by("id|entrez|weight", lambda gene, i: [gene, str(i), "0.5"])
    traits = [["dose", "na", "na", *"12345678"], ["site", "na", "na", *"aabbaabb"]]
    profiles = read(saved([["#1.3"], ["40", "8", "2", "2"], header, *traits, *body]))
    assert_twin(profiles, CLEAN)
    assert profiles.sample_annotations.to_dict("list") == {"dose": [*range(1, 9)], "site": [*"aabbaabb"]}
    assert profiles.feature_annotations["entrez"].tolist() == list(range(1, 41))


def test_a_declared_sample_is_a_sample_whatever_its_name(saved):
    assert read(saved(GCT.replace("S8", "Length"))).sample_ids[-1] == "Length"


def test_traits_beside_samples_in_rows_are_not_features(saved):
    rows = [["sample", "site", "age", "g1", "g2"], ["a", "x", "30", "1", "2"], ["b", "y", "40", "3", "4"]]
    profiles = read(saved(rows))
    assert_array_equal(profiles.values, [[1, 2], [3, 4]])
    assert profiles.sample_annotations.to_dict("list") == {"site": ["x", "y"], "age": [30, 40]}


@pytest.mark.parametrize("word", ["", "NA", "NaN", "n/a", "#N/A", "null", " NA ", "nUll"])
@pytest.mark.parametrize("place", [(1, 1), (40, 8)])
def test_missing_words_in_data_cells_are_nan(word, place, saved):
    assert_twin(read(saved(changed(CLEAN, *place, word))), changed(CLEAN, *place, "nan"))


def test_mostly_empty_rows_and_columns_are_kept(saved):
    gaps = [
        [cell if i * j == 0 or (j < 8 and i > 2 and i % 3) else "" for j, cell in enumerate(row)]
        for i, row in enumerate(CLEAN)
    ]
    assert_twin(read(saved(gaps)), [[cell or "nan" for cell in row] for row in gaps])


def test_repeated_features_are_kept_and_dates_are_only_pointed_out(saved):
    twin = changed(changed(CLEAN, 2, 0, "ACTB"), 8, 0, "1-Mar")
    with pytest.warns(LoadstoneWarning, match="look like dates: 1-Mar"):
        assert_twin(read(saved(twin)), twin)


@pytest.mark.parametrize("last", ["2.5", "1e+05", " 7", "1.017", "oops"])
def test_a_late_cell_is_read_or_named_after_many_blocks_of_whole_numbers(last, saved, monkeypatch):
    monkeypatch.setattr("loadstone.reading.cells._BLOCK_BYTES", 200)
    rows = changed([["gene", "a", "b"], *([f"g.{i}", "3", "4"] for i in range(200))], 200, 2, last)
    if last in ("1.017", "oops"):
        with pytest.raises(InputError, match=f"Line 201 .*'{last}'"):
            read(saved(rows))
    else:
        assert_twin(read(saved(rows)), rows)


@pytest.mark.parametrize(("name", "encoding"), [("TNFα", "utf-8"), ("µ", "utf-8"), ("µ", "cp1252"), ("α", "utf-16")])
def test_one_letter_beyond_ascii_keeps_its_meaning(name, encoding, saved):
    assert read(saved(f"gene,a,b\n{name},1,2\n".encode(encoding))).feature_ids[0] == name


def test_quoted_ids_keep_separators_quotes_and_line_breaks(saved):
    content = 'gene,a,b\n"x,1",1,2\n"say ""y""",3,4\n"two\nlines",5,6\n"R \\"z\\"",7,8\n'
    assert list(read(saved(content)).feature_ids) == ["x,1", 'say "y"', "two\nlines", 'R "z"']


GCT, GEO = ((FORMATS / name).read_text("utf-8") for name in ("v12.gct", "geo_series_matrix.txt"))
REFUSED = {
    "is empty": "",
    "is empty. Export": "\n\t\t\n",
    "binary data": bytes(range(128)),
    "UTF-16 with a byte-order mark": text(CLEAN).encode("utf-16-le"),
    "cut off, damaged": gzip.compress(text(CLEAN).encode())[:-200],
    "Line 41 .* 7 cells where 9": text(CLEAN)[:-12],
    "Line 41 .* 1 cell where 9": [*CLEAN[:-1], ["ZNF2"]],
    "Line 6 .* 10 cells where 9": changed(CLEAN, 5, 3, "1\t2"),
    r"Line 6 .* column 4 \(003\), holds 'oops'": changed(CLEAN, 5, 3, "oops"),
    "Line 2 .* '#DIV/0!'": changed(CLEAN, 1, 1, "#DIV/0!"),
    "Line 2 .* '<0.5'": [CLEAN[0], *([*row[:8], "<0.5"] for row in CLEAN[1:])],
    "Line 4 .* '7,5'": changed(CLEAN, 3, 1, "7,5"),
    "'1,017'.* decimals or thousands": text(COUNTS).replace("1017", "1,017"),
    "'1.017'.* decimals or thousands": text(COUNTS, ";").replace("1017", "1.017").replace("1435", "1.435"),
    "Line 4 .* quote": changed(CLEAN, 3, 0, '"oops'),
    "no rows of data": CLEAN[:1],
    "no table of two or more columns": [row[:1] for row in CLEAN],
    "Sample ids are repeated: S7": changed(CLEAN, 0, 8, "S7"),
    "declares 40 features and 8 samples but holds 39": GCT[: GCT.index("ZNF229")],
    "series_matrix_table_end, so it is cut off": GEO[: GEO.index('"ZNF229')],
    "holds no values": GEO[: GEO.index('"ACTB')] + "!series_matrix_table_end\n",
    "STAR and holds several measures of one sample": [row[:4] for row in [*STAR, *COUNTS[1:]]],
    "salmon and holds several": "Name\tLength\tEffectiveLength\tTPM\tNumReads\nt1\t9\t8\t1.5\t3\n",
    "could be a header or a row of values": "alpha\t9\t3\t5\nbeta\t1\t2\t3\ngamma\t4\t4\t1\n",
    "Add --samples-in": "\ta\tb\nx\t1.5\t2\ny\t3\t4\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_faulty_tables_are_refused_with_the_cause(message, saved):
    with pytest.raises(InputError, match=message):
        read(saved(REFUSED[message]))


@pytest.mark.parametrize(
    ("corner", "rows", "columns", "options", "samples_in"),
    [
        ("gene", ["a", "b"], ["x", "y"], {}, "columns"),
        ("Sample ID", ["a", "b"], ["x", "y"], {}, "rows"),
        ("sample", ["ENSG00000000003.10", "ENSG00000000005"], ["x", "y"], {}, "columns"),
        ("", ["a", "b"], ["cg00000029", "cg00000108"], {}, "rows"),
        ("sample", ["a", "b"], ["TCGA-02-0047-01", "TCGA-02-0055-01"], {}, "columns"),
        ("", ["AAACCTGAGAAGGCCT-1", "AAACCTGAGACAGACC-1"], ["x", "y"], {}, "rows"),
        ("", [f"m{i}" for i in range(5001)], ["x", "y"], {}, "columns"),
        ("gene", ["a", "b"], ["x", "y"], {"known_features": ["y", "z"]}, "rows"),
        ("gene", ["TP53", "ACTB"], ["x", "y"], {"samples_in": "rows"}, "rows"),
    ],
)
def test_the_strongest_clue_says_which_way_round(corner, rows, columns, options, samples_in, saved):
    profiles = read(saved([[corner, *columns], *([name, "1.5", "2"] for name in rows)]), **options)
    assert list(profiles.sample_ids) == (rows if samples_in == "rows" else columns)
    assert profiles.notes[1].startswith(f"Samples are in {samples_in}, ")


def test_a_workbook_gives_its_table_and_its_sheet(tmp_path):
    book = Workbook()
    book.active.append(["Read me first"])
    values, traits = book.create_sheet("values"), book.create_sheet("traits")
    for row in [["Table S2"], [], CLEAN[0], *([row[0], *map(float, row[1:])] for row in CLEAN[1:])]:
        values.append(row)
    values["A11"] = datetime(2024, 3, 1)
    for row in [["sample", "length"], *([name, len(name)] for name in sorted(SAMPLES))]:
        traits.append(row)
    book.save(path := tmp_path / "study.XLSX")

    with pytest.warns(LoadstoneWarning, match="look like dates"):
        profiles = read(path, samples=path)
    assert_twin(profiles, changed(CLEAN, 8, 0, "2024-03-01 00:00:00"))
    assert profiles.sample_annotations["length"].tolist() == [len(name) for name in SAMPLES]
    assert read(path, layer="traits").values.shape == (8, 1)
    with pytest.raises(InputError, match=r"no worksheet 'other'.*values, traits"):
        read(path, layer="other")


def test_a_table_too_large_for_memory_is_refused_from_its_first_part(saved, monkeypatch):
    monkeypatch.setattr("loadstone.memory.budget", lambda: 10**7)
    member = gzip.compress(text([["g", *map(str, range(1000))]] * 300).encode())
    with pytest.raises(InputError, match=r"GB of memory.*\.h5ad"):
        read(saved(member * 200 + b"never reached"))


def test_the_bundled_study_reads_with_its_sheets():
    data = files("loadstone.data")
    profiles = read(data / "golub.tsv.gz", samples=data / "golub.samples.tsv", features=data / "golub.features.tsv.gz")
    assert profiles.values.shape == (38, 3051)
    assert profiles.values[0, 0] == -1.45769
    assert profiles.sample_annotations["leukemia"].value_counts().to_dict() == {"ALL": 27, "AML": 11}


def test_counts_beside_fpkm_are_refused_and_not_read_as_further_samples(saved):
    rows = [["gene", "a_count", "b_count", "a_FPKM", "b_FPKM"], ["ACTB", "5", "7", "0.5", "0.8"]]
    with pytest.raises(InputError, match=r"several measures of each sample \(count, fpkm\)"):
        read(saved(text(rows)))
