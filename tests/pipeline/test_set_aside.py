"""Whatever a run leaves out is listed with its reason, and what is left is analysed as if it had come alone."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import loadstone as ls

RNG = np.random.default_rng(0)
SAMPLES, GENES = [f"s{i}" for i in range(20)], [f"ENSG{j:011}" for j in range(80)]
LOGS = pd.DataFrame(RNG.normal(size=(20, 2)) @ RNG.normal(0, 0.5, (2, 80)) + RNG.normal(5, 1, 80), SAMPLES, GENES)
LOGS += RNG.normal(0, 0.2, LOGS.shape)
COUNTS = np.exp(LOGS).round()
QUICK = {"n_factors": 2, "n_splits": 0}


def listed(analysis):
    return analysis.set_aside.groupby(["kind", "reason"])["id"].agg(list).to_dict()


@pytest.mark.parametrize(
    ("data", "failed", "reason"),
    [
        (COUNTS, 0.0, "nothing is detected"),
        (COUNTS, np.nan, "no value is observed"),
        (1e6 * COUNTS, 3.0, "the values add up to less than a thousandth of the median sample's"),
        (LOGS, 0.0, "nothing is detected"),
        (LOGS.clip(lower=4), 4.0, "nothing is detected"),
    ],
)
def test_empty_samples_change_nothing_for_the_others(data, failed, reason):
    sheet = pd.DataFrame({"batch": [*"ab"] * 10}, SAMPLES)
    options = QUICK | {"samples": sheet, "covariates": "batch"}
    data = data.copy()
    data.loc[["s3", "s11"]] = failed
    analysis, alone = ls.analyze(data, **options), ls.analyze(data.drop(["s3", "s11"]), **options)
    assert listed(analysis) == listed(alone) | {("sample", reason): ["s3", "s11"]}
    pd.testing.assert_frame_equal(analysis.scores, alone.scores)
    assert list(analysis.traits.index) == list(alone.scores.index)


@pytest.mark.parametrize("storage", ["sparse", "disk", "dask"])
@pytest.mark.filterwarnings("ignore::loadstone.LoadstoneWarning")
def test_an_empty_sample_goes_from_any_storage_and_can_still_be_annotated(storage, tmp_path, monkeypatch):
    X = COUNTS.mul([0] + [1] * 19, axis=0)
    data = adata = anndata.AnnData(X)
    if storage == "disk":
        adata.write_h5ad(data := tmp_path / "x.h5ad")
        monkeypatch.setattr("loadstone.reading.array_formats.fits_in_memory", lambda n_bytes: False)
    elif storage == "dask":
        adata.X = None
        adata.X = pytest.importorskip("dask.array").from_array(X.to_numpy(), chunks=(1, 80))
    else:
        adata.X = None
        adata.X = sparse.csr_matrix(X)
    analysis = ls.analyze(data, **QUICK)
    assert_allclose(analysis.scores, ls.analyze(X[1:], **QUICK).scores, atol=1e-3)
    assert_allclose(analysis.project(data)[1:], analysis.scores, atol=1e-4)
    analysis.annotate(adata)
    assert np.isnan(adata.obsm["X_loadstone"]).all(axis=1).tolist() == [True] + [False] * 19


def test_a_sample_without_mutations_is_kept():
    mutations = pd.DataFrame(RNG.random((20, 80)) < 0.4, SAMPLES, GENES).mul([0] + [1] * 19, axis=0)
    assert len(ls.analyze(mutations, **QUICK).scores) == 20


def test_every_step_lists_what_it_left_out(tmp_path):
    X = LOGS.assign(CON__P1=1.5, **dict.fromkeys(GENES[:40], np.nan))
    X.T.to_csv(path := tmp_path / "x.csv")
    expected = {
        ("feature", "a contaminant of the protein search"): ["CON__P1"],
        ("feature", "observed in fewer than 5 samples"): GENES[:40],
        ("feature", "not among the 30 most variable"): sorted(X[GENES[40:]].std().nsmallest(10).index),
    }
    analysis = ls.analyze(ls.read(path), top=30, **QUICK)
    assert listed(analysis) == expected
    analysis.save(tmp_path / "out", report=False)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/set_aside.tsv", sep="\t"), analysis.set_aside)
    pd.testing.assert_frame_equal(ls.load(tmp_path / "out").set_aside, analysis.set_aside)
    constant = ls.analyze(LOGS.assign(flat=1.5), features=pd.DataFrame({"symbol": ["F"]}, ["flat"]), **QUICK)
    assert listed(constant) == {("feature", "constant, or too rarely observed"): ["flat"]}


@pytest.mark.parametrize("raw", [COUNTS, np.exp(LOGS)], ids=["counts", "TPM"])
def test_raw_values_stacked_on_betas_are_refused(raw):
    betas = pd.DataFrame(RNG.beta(8, 2, (20, 30)), SAMPLES).add_prefix("cg")
    with pytest.raises(ls.InputError, match=r"two views: loadstone fit rna=A\.tsv meth=B\.tsv"):
        ls.analyze(raw.join(betas), **QUICK)


def test_faint_genes_are_not_taken_for_betas():
    assert ls.analyze(np.exp(3 * (LOGS - 5)), **QUICK).run["transform"] == "intensities"


def test_a_small_panel_of_raw_counts_is_logged():
    assert ls.analyze(pd.DataFrame(np.exp(RNG.normal(4, 1.5, (100, 8))).round()), **QUICK).run["transform"] == "log"


def test_ratios_are_logged_so_that_half_mirrors_double():
    logs = RNG.normal(0, 0.7, (20, 80))
    analysis = ls.analyze(2**logs, **QUICK)
    assert_allclose(analysis.features["scale"], logs.std(axis=0), rtol=0.05)
