"""The corrected matrix, against its formula."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import counts, logged
from scipy import sparse

import loadstone as ls
from loadstone.cli import main


def common_part(analysis, names):
    return analysis.scores[names] @ analysis.loadings[names].T * analysis.features["scale"]


def command(*words):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, words)))
    return stop.value.code


@pytest.mark.parametrize("rotation", ["auto", "promax"])
def test_named_factors_come_off_the_values(rotation):
    X, _ = logged(q=3)
    analysis = ls.analyze(X, rotation=rotation, n_splits=0)
    for remove, names in [("all", ["F1", "F2", "F3"]), ("F3, f1", ["F1", "F3"]), (["F2"], ["F2"]), ("technical", [])]:
        assert_allclose(analysis.correct(X, remove), X - common_part(analysis, names).astype(float), atol=1e-6)
    with pytest.raises(ls.InputError, match=r"Cannot remove 'F4'.*F1, F2, F3"):
        analysis.correct(X, "F1,F4")


def test_an_offset_is_the_technical_factor():
    X, _ = logged()
    offsets = np.random.default_rng(1).normal(0, 0.5, (len(X), 1))
    corrected = ls.analyze(X + offsets, n_splits=0).correct(X + offsets, "technical")
    assert corrected.mean(axis=1).std() < 0.1
    assert np.corrcoef((corrected - X.mean()).to_numpy().ravel(), (X - X.mean()).to_numpy().ravel())[0, 1] > 0.95


def test_new_samples_lose_covariates_and_factors_but_keep_a_protected_effect():
    X, scores = logged(n=240, p=300)
    rng = np.random.default_rng(2)
    sheet = pd.DataFrame({"dose": scores[:, 0] + rng.normal(size=240), "batch": rng.choice(["a", "b"], 240)}, X.index)
    direct = 0.5 * (np.arange(300) < 30)
    X += np.outer(sheet["dose"], direct) + np.outer(sheet["batch"] == "b", rng.normal(size=300))
    analysis = ls.analyze(X[:120], samples=sheet[:120], protect="dose", covariates="batch", n_splits=0)
    corrected = analysis.correct(X[120:], samples=sheet[["batch"]][120:])
    terms = np.column_stack([sheet["dose"], sheet["batch"] == "b", scores, np.ones(240)])[120:]
    errors = np.linalg.lstsq(terms, corrected)[0][:4] - np.outer([1, 0, 0, 0], direct)
    assert np.sqrt(np.mean(errors**2, axis=1)).max() < 0.13  # the batch's own standard error is 0.1


def test_sparse_counts_on_disk_give_what_a_frame_does(tmp_path):
    X, *_ = counts(level=0.0)
    analysis = ls.analyze(X, n_splits=0)
    cells = anndata.AnnData(X.iloc[:, ::-1])
    cells.X = sparse.csr_array(cells.X)
    cells.write_h5ad(tmp_path / "x.h5ad")
    pd.testing.assert_frame_equal(analysis.correct(tmp_path / "x.h5ad"), analysis.correct(X), atol=1e-6)


@pytest.mark.parametrize("samples_in", ["rows", "columns"])
def test_the_command_keeps_the_direction_and_the_gaps_and_loses_no_file(samples_in, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, _ = logged()
    X = X.mask(np.random.default_rng(3).random(X.shape) < 0.05)
    (X if samples_in == "rows" else X.T).to_csv("x.tsv", sep="\t")
    expected = ls.load(ls.analyze(X, n_splits=0).save("fit", report=False)).correct(X)
    assert (expected.isna() == X.isna()).all(axis=None)

    assert [command("correct", "fit", "x.tsv", "--out", "clean.tsv") for _ in range(2)] == [0, 0]
    assert command("correct", "fit", "x.tsv", "--out", "clean.tsv", "--remove", "F1") == 2
    assert [command("correct", "fit", "x.tsv", "--out", name) for name in ("x.tsv", "fit/scores.tsv")] == [2, 2]
    written = pd.read_csv("clean.tsv", sep="\t", index_col=0)
    assert_allclose(written if samples_in == "rows" else written.T, expected, atol=1e-7)
