"""Tools' exports give their samples and nothing else. All are made up, with the headings that the tools document."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from loadstone import InputError, LoadstoneWarning, read

RNG = np.random.default_rng(0)
P, NAMES = 60, [f"S{i:02}" for i in range(1, 7)]
LEVEL = np.exp(RNG.normal(15, 2, (P, 1)))
VALUES = (LEVEL * np.exp(RNG.normal(0, 0.3, (P, 6)))).round(1)
OTHER, PEPTIDES = (1.3 * VALUES).round(1), np.ceil(VALUES**0.3 / 20).astype(int)
IDS, SERIAL = [f"Q{i % 10}A{i:03}" for i in range(P)], np.arange(1, P + 1)
SCORE, MZ, RT = (LEVEL[:, 0] ** 0.3).round(2), RNG.uniform(100, 900, P).round(4), RNG.uniform(1, 20, P).round(2)


def each(heading, values=VALUES, names=NAMES):
    return {heading.format(name): values[:, j] for j, name in enumerate(names)}


def as_in_r(heading):
    return re.sub(r"^(?![A-Za-z])", "X", heading).translate({ord(mark): "." for mark in " /[]():,#%-\\"})


@pytest.fixture
def saved(tmp_path):
    def save(columns, **options):
        pd.DataFrame(columns).to_csv(tmp_path / "x.txt", **{"sep": "\t", "index": False} | options)
        return tmp_path / "x.txt"

    return save


MAXQUANT = {
    "Protein IDs": IDS,
    "Peptide counts (all)": ["3;2", "7"] * 30,
    **each("Peptides {}", PEPTIDES),
    "Mol. weight [kDa]": MZ,
    "Score": SCORE,
    "Intensity": OTHER.sum(axis=1),
}
CHANNELS, PLEXES = [*"123456"], [f"{channel} {plex}" for plex in "AB" for channel in "123"]
FRAGPIPE = {"Protein": IDS, "Protein ID": IDS, "Protein Length": SERIAL, "Combined Spectral Count": PEPTIDES[:, 0]}
FILES, RUNS = [f"{name}.mzML" for name in NAMES], [f"F{i}: Sample" for i in range(1, 7)]
EXPORTS = {
    "MaxQuant LFQ": (MAXQUANT | each("Intensity {}", OTHER) | each("LFQ intensity {}") | {"id": SERIAL}, NAMES),
    "MaxQuant without LFQ": (MAXQUANT | each("Intensity {}") | each("iBAQ {}", OTHER), NAMES),
    "MaxQuant with letters for names": (MAXQUANT | each("Intensity {}", VALUES, "HIJKLM"), "HIJKLM"),
    "MaxQuant iBAQ": (MAXQUANT | {"iBAQ": SCORE, "iBAQ peptides": SERIAL} | each("iBAQ {}"), NAMES),
    "MaxQuant TMT": (
        MAXQUANT
        | each("Reporter intensity corrected {}", VALUES, CHANNELS)
        | each("Reporter intensity {}", OTHER, CHANNELS)
        | each("Reporter intensity count {}", PEPTIDES, CHANNELS),
        CHANNELS,
    ),
    "MaxQuant TMT in two plexes": (
        MAXQUANT
        | each("Reporter intensity corrected {}", OTHER, "123")
        | each("Reporter intensity corrected {}", VALUES, PLEXES)
        | each("Intensity {}", OTHER, "AB"),
        PLEXES,
    ),
    "MaxQuant SILAC": (
        MAXQUANT
        | {"Ratio H/L": RT, "Ratio H/L normalized": RT, "Intensity L": SCORE}
        | each("Ratio H/L {}", OTHER)
        | each("Ratio H/L normalized {}")
        | each("Ratio H/L count {}", PEPTIDES)
        | each("Intensity L {}", OTHER),
        NAMES,
    ),
    "MaxQuant sites": (
        {"Proteins": IDS, "Leading proteins": IDS, "Position": SERIAL, "Intensity___1": SCORE}
        | each("Intensity {}")
        | each("Intensity {}___1", OTHER),
        NAMES,
    ),
    "FragPipe": (
        FRAGPIPE | each("{} Spectral Count", PEPTIDES) | each("{} Intensity", OTHER) | each("{} MaxLFQ Intensity"),
        NAMES,
    ),
    "FragPipe with MaxLFQ off": (FRAGPIPE | each("{} Intensity") | each("{} MaxLFQ Intensity", 0 * VALUES), NAMES),
    "TMT-Integrator": (
        {"Index": IDS, "NumberPSM": SERIAL, "MaxPepProb": RT, "ReferenceIntensity": LEVEL[:, 0]} | each("{}"),
        NAMES,
    ),
    "DIA-NN": ({"Protein.Group": IDS, "Genes": IDS, "N.Sequences": SERIAL} | each("{}", VALUES, FILES), FILES),
    "Spectronaut": (
        {"PG.ProteinGroups": IDS, "PG.Qvalue": RT}
        | each("[1] {}.PG.NrOfPrecursorsIdentified", PEPTIDES, FILES)
        | each("[1] {}.PG.Quantity", VALUES, FILES),
        FILES,
    ),
    "Proteome Discoverer": (
        {"Checked": False, "Master": "Master Protein", "Accession": IDS, "# PSMs": SERIAL, "calc. pI": RT}
        | {"Abundance Ratio: (a) / (b)": RT, "Abundances (Grouped): a": SCORE}
        | each("Abundances (Normalized): {}", VALUES, RUNS)
        | each("Abundance: {}", OTHER, RUNS),
        RUNS,
    ),
    "Proteome Discoverer with groups alone": (
        {"Accession": IDS, "Sum PEP Score": SCORE}
        | each("Abundances (Grouped): {}")
        | each("Abundances (Grouped) CV [%]: {}", PEPTIDES),
        NAMES,
    ),
    "GenomeStudio": ({"TargetID": IDS} | each("{}.AVG_Beta") | each("{}.Intensity", OTHER), NAMES),
    "Compound Discoverer": (
        {"Name": IDS, "Calc. MW": MZ, "Area (Max.)": SCORE, "Group Area: a": OTHER[:, 0]} | each("Area: {}"),
        NAMES,
    ),
    "MZmine 2": (
        {"row ID": IDS, "row m/z": MZ, "row retention time": RT}
        | each("{} Peak height", OTHER, FILES)
        | each("{} Peak area", VALUES, FILES),
        FILES,
    ),
    "MZmine 3": (
        {"id": IDS, "area": SCORE, "rt": RT, "mz_range:min": MZ}
        | each("datafile:{}:height", OTHER, FILES)
        | each("datafile:{}:area", VALUES, FILES),
        FILES,
    ),
}


@pytest.mark.parametrize("spell", [str, as_in_r])
@pytest.mark.parametrize("tool", EXPORTS)
@pytest.mark.filterwarnings("error")
def test_a_known_export_gives_its_samples(tool, spell, saved):
    columns, names = EXPORTS[tool]
    profiles = read(saved({spell(heading): cells for heading, cells in columns.items()}))
    assert_array_equal(profiles.values, VALUES.T)
    assert list(profiles.sample_ids) == [spell(f"_{name}").removeprefix("X")[1:] for name in names]
    assert list(profiles.feature_ids) == IDS


def test_another_measure_is_chosen_by_layer_or_by_the_sheet(saved):
    path = saved(EXPORTS["MaxQuant without LFQ"][0])
    assert_array_equal(read(path, layer="ibaq").values, OTHER.T)
    profiles = read(path, samples=pd.DataFrame({"dose": range(6)}, list(each("iBAQ {}"))))
    assert_array_equal(profiles.values, OTHER.T)
    assert profiles.sample_annotations["dose"].to_dict() == dict(zip(NAMES, range(6), strict=True))
    with pytest.raises(InputError, match=r"no measure 'LFQ'. Choose from Intensity, iBAQ"):
        read(path, layer="LFQ")


def test_three_labels_give_two_ratios_of_each_experiment(saved):
    ratios = each("Ratio {} normalized a", VALUES, ["M/L", "H/L", "H/M"])
    assert list(read(saved(MAXQUANT | ratios)).sample_ids) == ["M/L a", "H/L a"]


def test_decoys_and_contaminants_are_set_aside_unless_a_model_needs_them(saved):
    ids = ["REV__Q1", "Q2;CON__P1", "contam_sp|P2|K1", *IDS[3:]]
    marks = {"Reverse": ["+"] + [""] * 59, "Potential contaminant": ["", "+"] + [""] * 58}
    path = saved({"Protein IDs": ids} | each("LFQ intensity {}") | marks)
    assert_array_equal(read(path).values, VALUES[3:].T)
    assert list(read(path, known_features=ids[1:]).feature_ids) == ids[1:]


@pytest.mark.parametrize("tool", ["MaxQuant LFQ", "DIA-NN"])
def test_trailing_tabs_may_be_trimmed(tool, saved):
    table = pd.DataFrame(EXPORTS[tool][0])
    table.iloc[::3, -1], table.iloc[::4, -2] = np.nan, np.nan
    whole = read(path := saved(table)).values
    path.write_text(re.sub("\t+\n", "\n", path.read_text()))
    assert_array_equal(read(path).values, whole)


def test_rows_that_lost_their_gaps_are_not_taken_for_trimmed_ones(saved):
    path = saved({"gene": IDS} | each("{}", np.where(np.eye(P, 6) == 1, np.nan, VALUES)))
    path.write_text(re.sub("\t\t", "\t", path.read_text()).replace("\t\n", "\n"))
    with pytest.raises(InputError, match=r"Line 2 .* 6 cells where 7"):
        read(path)


def test_ms_dial_gives_its_samples_with_their_classes(saved):
    described = ["Alignment ID", "Average Rt(min)", "Average Mz", "Fill %", "MS/MS spectrum"]
    above = {"Class": "aaabbb", "File type": ["Sample"] * 6, "Injection order": "315246", "Batch ID": "111222"}
    rows = [[""] * 4 + [name, *cells, "NA", "NA"] for name, cells in above.items()]
    rows[-1][-2:] = "Average", "Stdev"
    rows += [[*described, *NAMES, "a", "a"], *([i, RT[i], MZ[i], 1, "50:1", *VALUES[i], 9, 1] for i in range(P))]
    profiles = read(saved(rows, header=False))
    assert_array_equal(profiles.values, VALUES.T)
    assert profiles.sample_annotations["Injection order"].tolist() == [3, 1, 5, 2, 4, 6]


def test_olink_gives_its_samples_without_the_limits_and_controls(saved):
    assays = [f"IL{j}" for j in range(P)]
    rows = [
        ["study", "Olink NPX Manager"],
        ["NPX data"],
        ["Panel", *["Olink Target 96"] * (P + 3)],
        ["Assay", *assays, "Plate ID", "QC Warning", "QC Deviation from median"],
        ["Uniprot ID", *IDS, "", "", "Inc Ctrl"],
        ["OlinkID", *(f"OID{j:05}" for j in range(P))],
        [],
        *([name, *VALUES[:, i], "1", "Pass", 0.01 * i] for i, name in enumerate(NAMES)),
        [],
        ["LOD", *RT],
        ["Missing Data freq.", *["5%"] * P],
        ["Normalization", *["Intensity"] * P],
    ]
    profiles = read(saved(rows, header=False))
    assert_array_equal(profiles.values, VALUES.T)
    assert (list(profiles.sample_ids), list(profiles.feature_ids)) == (NAMES, assays)


@pytest.mark.parametrize("limit", ["LOD", "LOD (calc.) 1043 [µM]", "ULOQ", "Limit of detection"])
def test_limits_of_detection_are_no_samples(limit, saved):
    table = pd.DataFrame([RT, *VALUES.T], [limit, "LOD_1", *NAMES[1:]], IDS)
    for either in table, table.T:
        assert list(read(saved(either, index=True)).sample_ids) == ["LOD_1", *NAMES[1:]]


UNKNOWN = {
    "XCMS": {"mzmed": MZ, "rtmed": 60 * RT, "npeaks": PEPTIDES[:, 0], "KO": PEPTIDES[:, 1] % 3} | each("{}"),
    "peptide counts after the channels": each("{}") | each("plex{} peptides", PEPTIDES, "12"),
    "three measures": each("Coverage (%) {}", OTHER**0.2) | each("Area {}") | each("#Spec {}", PEPTIDES),
    "words that we do not know": {"hydropathy": RT, "-10lgP": SCORE, "evidence": PEPTIDES[:, 0]} | each("Area {}"),
    "raw beside normalised": each("raw_abundance_{}", OTHER) | each("normalized_abundance_{}"),
    "row numbers and a flag": {"Nummer": SERIAL} | each("{}") | {"hit": SERIAL % 2},
    "a mean": each("{}") | {"Average intensity": VALUES.mean(axis=1)},
    "groups' means": each("{}") | each("Mean_{}", OTHER, ["WT", "KO"]) | each("SD_{}", OTHER / 3, ["WT", "KO"]),
    "a total": {"Intensity": VALUES.sum(axis=1)} | each("LFQ intensity {}"),
    "an empty column of notes": each("{}") | {"Modifications": ""},
    "short names that do describe": {"RT": RT, "FC": RT / 9} | each("{}"),
}


@pytest.mark.parametrize("kind", UNKNOWN)
@pytest.mark.filterwarnings("ignore::loadstone.LoadstoneWarning")
def test_an_unknown_export_gives_its_samples(kind, saved):
    assert_array_equal(read(saved({"feature": IDS} | UNKNOWN[kind])).values, VALUES.T)


def test_the_guard_works_on_logarithms(saved):
    logs = np.log2(VALUES).round(3)
    columns = {"feature": IDS, "elution": RT} | each("{}", logs) | each("{} score", OTHER**0.3)
    with pytest.warns(LoadstoneWarning, match="Left out 7 columns .* unlike the samples': elution, S01 score"):
        assert_array_equal(read(saved(columns)).values, logs.T)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (each("Area {}") | each("Height {}", OTHER), r"several measures of each sample \(area, height\)"),
        (each("{}.a") | each("{}.b", VALUES / 1e5), "S01.a.* and another .S01.b.* cannot hold one measure"),
        ({"R.FileName": "a", "PG.Quantity": RT}, "Spectronaut and has rows for each run"),
        ({"Peptides": SERIAL, "Score": SCORE}, "no measurements"),
    ],
)
def test_a_table_without_one_plain_measure_is_refused(columns, message, saved):
    with pytest.raises(InputError, match=message):
        read(saved({"feature": IDS} | columns))


TRUE_SAMPLES = {
    "a shallow one": {"S07": VALUES[:, 0] / 50},
    "another tissue": {"S07": RNG.permutation(VALUES[:, 0])},
    "one without a number": {"reference": OTHER[:, 0]},
    "a blank": {"Blank": RT},
    "names that could describe": {"RT": OTHER[:, 0], "S01_RT": OTHER[:, 1], "S02 peptide": OTHER[:, 2]},
    "a shallow one without a number": {"blood": VALUES[:, 0] / 50},
    "another tissue without a number": {"blood": RNG.permutation(VALUES[:, 0])},
    "a pool": {"QC": RNG.permutation(VALUES[:, 0]) / 50},
    "names of statistics": dict(zip(["SD", "FC", "Flag", "stat", "FDR_1", "SD_ctrl"], OTHER.T, strict=True)),
    "pairs": each("{}_total", OTHER),
}


@pytest.mark.parametrize("kind", TRUE_SAMPLES)
@pytest.mark.filterwarnings("error")
def test_an_odd_sample_is_kept(kind, saved):
    assert list(read(saved({"feature": IDS} | each("{}") | TRUE_SAMPLES[kind])).sample_ids) == [
        *NAMES,
        *TRUE_SAMPLES[kind],
    ]


@pytest.mark.filterwarnings("ignore::loadstone.LoadstoneWarning")
@pytest.mark.parametrize(("numbers", "flag"), [("Idx", "QC"), ("Nr", "pooled")])
def test_row_numbers_and_flags_are_no_features(numbers, flag, saved):
    features = {f"M{j}": VALUES[j] for j in range(P)}
    path = saved({numbers: range(1, 7), "SampleID": NAMES, flag: [1, 0, 0, 1, 0, 0]} | features)
    profiles = read(path)
    assert_array_equal(profiles.values, VALUES.T)
    assert profiles.sample_annotations[flag].tolist() == [1, 0, 0, 1, 0, 0]
    assert read(path, known_features=[flag, *features]).feature_ids[0] == flag


@pytest.mark.filterwarnings("error")
def test_zeros_and_ones_are_features_among_counts_or_mutations():
    for rate in 0.1, 1.0:
        counts = RNG.poisson(rate * RNG.random(P), (8, P))
        counts[:, 0] = [0, 1] * 4
        table = pd.DataFrame(counts, columns=["first", *IDS[1:]]).rename(index="s{}".format)
        assert_array_equal(read(table).values, counts)


@pytest.mark.filterwarnings("error")
def test_a_genotype_without_homozygotes_is_no_flag():
    genotypes = pd.DataFrame(RNG.binomial(2, 0.5, (40, 12)), columns=[*"abcdefghijkl"]).assign(a=[0, 1] * 20)
    assert_array_equal(read(genotypes).values, genotypes)


def test_rows_that_describe_the_features_are_no_samples(saved):
    table = pd.DataFrame([MZ, *VALUES.T, *OTHER.T[:3], RT], ["m/z", *NAMES, "Mean", "SD", "Max", "MDL"], IDS)
    with pytest.warns(LoadstoneWarning, match="unlike the samples': MDL"):
        assert_array_equal(read(path := saved(table, index=True)).values, VALUES.T)
    for kept in read(table), read(path, known_features=IDS):  # by name alone
        assert list(kept.sample_ids) == [*NAMES, "MDL"]


def test_ids_further_on_beat_the_row_numbers_of_r(saved):
    table = pd.DataFrame({"Master": "yes", "Accession": IDS} | each("{}"), SERIAL)
    assert list(read(saved(table, index=True)).feature_ids) == IDS


def test_a_last_column_that_is_always_empty_may_be_trimmed(saved):
    path = saved(EXPORTS["FragPipe"][0] | {"Indistinguishable Proteins": ""})
    path.write_text(path.read_text().replace("\t\n", "\n"))
    assert_array_equal(read(path).values, VALUES.T)


def test_a_numeric_trait_under_the_header_is_no_feature(saved):
    profiles = read(saved({"feature": ["Label", *IDS]} | each("{}", np.vstack([[0, 0, 0, 1, 1, 1], VALUES]))))
    assert_array_equal(profiles.values, VALUES.T)
    assert profiles.sample_annotations["Label"].tolist() == [0, 0, 0, 1, 1, 1]
