"""Whatever a run leaves out is listed with its reason, and what is left is analysed as if it had come alone."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import loadstone as ls
from loadstone import notes
from loadstone.matrix import as_matrix
from loadstone.preprocessing.empty_samples import without_empty_samples
from loadstone.preprocessing.steps import prepare
from loadstone.preprocessing.survey import survey

RNG = np.random.default_rng(0)
SAMPLES, GENES = [f"s{i}" for i in range(20)], [f"ENSG{j:011}" for j in range(80)]
LOGS = pd.DataFrame(RNG.normal(size=(20, 2)) @ RNG.normal(0, 0.5, (2, 80)) + RNG.normal(5, 1, 80), SAMPLES, GENES)
LOGS += RNG.normal(0, 0.2, LOGS.shape)
COUNTS = np.exp(LOGS).round()
QUICK = {"n_factors": 2, "n_splits": 0}


def listed(analysis):
    return analysis.set_aside.groupby(["kind", "reason"])["id"].agg(list).to_dict()


def transform_of(X):
    samples, features = (pd.RangeIndex(size).astype(str) for size in X.shape)
    return prepare(as_matrix(np.asarray(X)), samples, pd.DataFrame(index=features))[1].transform


@pytest.mark.parametrize(
    ("data", "failed", "reason"),
    [
        (COUNTS, 0.0, "nothing is detected"),
        (COUNTS, np.nan, "no value is observed"),
        (1e6 * COUNTS, 3.0, "the values add up to less than a thousandth of the median sample's"),
        (LOGS.assign(low=-3.0), -3.0, "nothing is detected"),
        (pd.concat([COUNTS] * 4, axis=1), [9e3] * 2 + [0] * 318, "under a hundredth as many features are detected"),
        (LOGS, 0.0, "nothing is detected"),
        (LOGS.clip(lower=4), 4.0, "nothing is detected"),
    ],
)
def test_a_failed_sample_is_told_by_its_values(data, failed, reason):
    X = data.to_numpy(copy=True)
    X[[3, 11]] = failed
    with notes.collected() as told:
        without_empty_samples(raw := as_matrix(X), data.index, data.columns, survey(raw, None))
    (note,) = (note for note in told if note.kind == notes.SET_ASIDE)
    assert note.samples == ("s3", "s11")
    assert note.text.startswith(reason)


@pytest.mark.filterwarnings("ignore::loadstone.LoadstoneWarning")
def test_an_empty_sample_changes_nothing_for_the_others():
    options = QUICK | {"samples": pd.DataFrame({"batch": [*"ab"] * 10}, SAMPLES), "covariates": "batch"}
    analysis, alone = ls.analyze(COUNTS.mul([0] + [1] * 19, axis=0), **options), ls.analyze(COUNTS[1:], **options)
    assert listed(analysis) == listed(alone) | {("sample", "nothing is detected"): ["s0"]}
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
    raw = as_matrix(mutations.to_numpy())
    assert len(without_empty_samples(raw, mutations.index, mutations.columns, survey(raw, None))[1]) == 20


def test_every_step_lists_what_it_left_out(tmp_path):
    X = LOGS.assign(CON__P1=1.5, **dict.fromkeys(GENES[:40], np.nan))
    X.T.to_csv(path := tmp_path / "x.csv")
    expected = {
        ("feature", "a contaminant of the protein search"): ["CON__P1"],
        ("feature", "observed in fewer than 3 samples"): GENES[:40],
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


def test_counts_stacked_on_percentages_are_refused():
    with pytest.raises(ls.InputError, match="two views"):
        ls.analyze((10 * COUNTS).join(pd.DataFrame(RNG.uniform(0, 100, (20, 30)), SAMPLES)), **QUICK)


def test_faint_genes_are_not_taken_for_betas():
    estimated = COUNTS.join(pd.DataFrame(RNG.choice([0, 0.5, 1], (20, 40)), SAMPLES))
    assert transform_of(estimated) == "counts"
    assert transform_of(np.exp(3 * (LOGS - 5))) == "intensities"


def test_a_small_panel_of_raw_counts_is_logged():
    assert transform_of(np.exp(RNG.normal(4, 1.5, (100, 8))).round()) == "log"


def test_ratios_are_logged_so_that_half_mirrors_double():
    logs = RNG.normal(0, 0.7, (20, 80))
    analysis = ls.analyze(2**logs, **QUICK)
    assert_allclose(analysis.features["scale"], logs.std(axis=0), rtol=0.05)
