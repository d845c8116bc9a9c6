import anndata
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import counts
from scipy import sparse

import loadstone as ls

OPTIONS = {"n_factors": 2, "n_splits": 0, "sample_noise": "equal"}


@pytest.fixture(scope="module")
def X():
    return counts(120, 60, level=1.0)[0]


@pytest.fixture(scope="module")
def expected(X):
    return ls.analyze(X, **OPTIONS)


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["dense", "sparse"])
def on_disk(request, X, tmp_path, monkeypatch):
    adata = anndata.AnnData(X.astype(np.float32))
    adata.X = adata.X if request.param == "dense" else sparse.csr_matrix(adata.X)
    with anndata.settings.override(allow_write_nullable_strings=True):  # for pandas 3
        adata.write_h5ad(tmp_path / "counts.h5ad")
    monkeypatch.setattr("loadstone.reading.array_formats.fits_in_memory", lambda n_bytes: False)
    return tmp_path / "counts.h5ad"


def assert_same(analysis, expected):
    assert analysis.run["transform"] == "counts"
    assert_allclose(analysis.loadings, expected.loadings, atol=1e-3)
    assert_allclose(analysis.quality, expected.quality, rtol=1e-6)


def test_data_on_disk_give_the_answer_in_memory(on_disk, expected):
    analysis = ls.analyze(on_disk, **OPTIONS)
    assert "stays on disk" in " ".join(analysis.run["read_notes"])
    assert_same(analysis, expected)
    assert_allclose(analysis.project(on_disk), analysis.scores, atol=1e-9)


def test_workers_read_their_own_strips(on_disk, expected, scheduler):
    assert_same(ls.analyze(on_disk, scheduler=scheduler, **OPTIONS), expected)


def test_halves_of_data_on_workers_are_those_of_data_in_memory(on_disk, X, scheduler):
    options = OPTIONS | {"n_splits": 2}
    analysis, expected = ls.analyze(on_disk, scheduler=scheduler, **options), ls.analyze(X, **options)
    assert_allclose(analysis.factors["replication"], expected.factors["replication"], atol=1e-2)  # rough fits


def test_data_in_memory_are_sent_to_the_workers(X, expected, scheduler):
    assert_same(ls.analyze(X, scheduler=scheduler, **OPTIONS), expected)


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
def test_data_on_a_device_give_the_answer_in_memory(X, expected, monkeypatch, library):
    xp = pytest.importorskip(library)
    assert_same(ls.analyze(xp.asarray(X.to_numpy(copy=True)), **OPTIONS), expected)
    # The library, on the processor, stands in for one on a GPU.
    monkeypatch.setattr("loadstone.analysis.placement.find_spec", lambda name: True)
    monkeypatch.setattr("loadstone.analysis.placement._with_cupy", lambda values, number: xp.asarray(values.copy()))
    assert_same(ls.analyze(X, device="cuda", **OPTIONS), expected)
    with pytest.raises(ls.InputError, match="sparse matrix"):
        ls.analyze(sparse.csr_array(X.to_numpy()), device="cuda")
