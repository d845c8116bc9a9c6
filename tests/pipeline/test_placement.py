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


def cluster_of(workers):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(n_workers=workers, threads_per_worker=1, processes=False, **options)


@pytest.fixture(scope="module")
def scheduler():
    with cluster_of(1) as cluster:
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
    monkeypatch.setattr("loadstone.analysis.placement._with_cupy", lambda number: (xp.zeros(1), lambda: 10**9))
    assert_same(ls.analyze(X, device="cuda", **OPTIONS), expected)
    with pytest.raises(ls.InputError, match="sparse matrix"):
        ls.analyze(sparse.csr_array(X.to_numpy()), device="cuda")


def test_a_device_needs_room_for_the_work_and_not_only_for_the_values(X, monkeypatch):
    monkeypatch.setattr("loadstone.analysis.placement.find_spec", lambda name: True)
    monkeypatch.setattr("loadstone.analysis.placement._with_cupy", lambda number: (None, lambda: 16 * X.size))
    with pytest.raises(ls.InputError, match="do not fit on the GPU"):
        ls.analyze(X, device="cuda:1", **OPTIONS)


def test_an_adaptive_cluster_is_given_time_to_start_a_worker(X, expected):
    with cluster_of(0) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="20ms", wait_count=1000)
        assert_same(ls.analyze(X, scheduler=cluster.scheduler_address, **OPTIONS), expected)


def test_a_cluster_that_stays_empty_is_refused(X, monkeypatch):
    for name in ("_SCALING_SECONDS", "_CONNECT_SECONDS"):
        monkeypatch.setattr(f"loadstone.analysis.placement.{name}", 0.5)
    with cluster_of(0) as cluster, pytest.raises(ls.InputError, match="has no workers"):
        ls.analyze(X, scheduler=cluster.scheduler_address)
