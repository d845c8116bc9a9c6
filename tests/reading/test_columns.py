"""Which way round a plain table is, and which of its columns are samples."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from loadstone import InputError, LoadstoneWarning, read

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(np.exp(RNG.normal(4, 2, 200)), (8, 200))


def frame(sample="S{}", feature="ENSG{:011d}"):
    return pd.DataFrame(COUNTS, [sample.format(i) for i in range(8)], [feature.format(j) for j in range(200)])


@pytest.fixture
def saved(tmp_path):
    def saved(table, **options):
        table.to_csv(tmp_path / "x.csv", **options)
        return tmp_path / "x.csv"

    return saved


@pytest.mark.parametrize(
    "stems", [("sample_{}", "x{}"), ("s{}", "g{}"), ("a{}", "Gene{}"), ("{}", "OTU_{}"), ("a{}", "prot_{}")]
)
def test_the_stems_of_ids_show_the_way_round(saved, stems):
    for table in (frame(*stems), frame(*stems).T):
        assert_array_equal(read(saved(table)).values, COUNTS)


def test_a_dataframe_is_turned_only_on_clear_evidence():
    with pytest.warns(LoadstoneWarning, match="Samples are in columns"):
        assert_array_equal(read(frame().T).values, COUNTS)
    assert_array_equal(read(frame().T, samples_in="rows").values, COUNTS.T)
    assert_array_equal(read(frame("G{}", "Q{}")).values, COUNTS)
    assert_array_equal(read(frame("x{}", "S{}")).values, COUNTS)


@pytest.mark.parametrize(
    "names",
    [
        "gene_start gene_end gene_chr",
        "logFC PValue",
        "baseMean log2FoldChange lfcSE stat pvalue padj",
        "logFC AveExpr t P.Value adj.P.Val B",
        "KO_vs_WT.log2FC KO_vs_WT.FDR start_position",
    ],
)
def test_positions_and_test_results_are_not_samples(saved, names):
    profiles = read(saved(frame().T.assign(**dict.fromkeys(names.split(), np.arange(200.0)))))
    assert_array_equal(profiles.values, COUNTS)
    assert list(profiles.feature_annotations) == names.split()


def test_a_table_of_ratios_alone_is_a_matrix(saved):
    assert_array_equal(read(saved(frame("T{} Log Ratio").T)).values, COUNTS)


def test_a_column_that_the_sheet_lacks_is_left_out_if_it_is_unlike_the_samples(saved):
    table = frame().T.assign(place=RNG.integers(1e5, 1e8, 200), luck=RNG.permutation(200) * 4)
    with pytest.warns(LoadstoneWarning) as caught:
        profiles = read(saved(table), samples=pd.DataFrame({"dose": range(7)}, table.columns[:7]))
    assert str(caught[0].message).endswith("unlike the samples': place, luck.")
    assert_array_equal(profiles.values, COUNTS)


@pytest.mark.parametrize("heading", ["index", "gene"])
def test_a_long_table_is_refused_with_the_way_out(saved, heading):
    long = frame().T.reset_index(names=heading).melt(id_vars=heading, var_name="sample")
    for table in (long, long.iloc[:, ::-1], long.assign(tpm=1.5, group="a")):
        for source in (table, saved(table, index=False)):
            with pytest.raises(InputError, match=r"long table.*Pivot"):
                read(source)
