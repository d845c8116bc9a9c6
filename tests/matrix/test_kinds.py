"""Every way of storing the data gives the answer of a NumPy array."""

import tracemalloc

import anndata
import array_api_strict
import dask.array as da
import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose
from planted import planted, with_gaps
from scipy import sparse

import loadstone as ls
from loadstone import memory
from loadstone.matrix import sources, view
from loadstone.numerics.devices import to_host

SHAPES = {"wide": (60, 1200), "both-long": (260, 400), "tall": (1500, 50)}


def hdf5(X, folder, **options):
    file = h5py.File(folder / "data.h5", "w")
    if sparse.issparse(X):
        anndata.io.write_elem(file, "X", X)
        return anndata.io.sparse_dataset(file["X"])
    return file.create_dataset("X", data=X, **options)


KINDS = {
    "csr": lambda X, _: sparse.csr_array(X),
    "csc": lambda X, _: sparse.csc_matrix(X),
    "hdf5": hdf5,
    "hdf5-rows": lambda X, folder: hdf5(X, folder, chunks=(1, X.shape[1]), compression="lzf"),
    "hdf5-csr": lambda X, folder: hdf5(sparse.csr_matrix(X), folder),
    "hdf5-csc": lambda X, folder: hdf5(sparse.csc_matrix(X), folder),
    "zarr": lambda X, _: zarr.array(X, chunks=(500, 500)),
    "dask-tiles": lambda X, _: da.from_array(X, chunks=(37, 301)),
    "dask-rows": lambda X, _: da.from_array(X, chunks=(-(-len(X) // 11), -1)),
    "dask-csr": lambda X, _: da.from_array(X, chunks=(len(X) // 2, -1)).map_blocks(sparse.csr_matrix),
    "strict": lambda X, _: array_api_strict.asarray(X, device=array_api_strict.Device("device1")),
    "torch": lambda X, _: pytest.importorskip("torch").asarray(X),
}


@pytest.fixture
def stored(kind, tmp_path, monkeypatch):
    """Store data as `kind`. A file is read in several strips, and never kept in memory."""
    if kind.startswith(("hdf5", "zarr")):
        monkeypatch.setattr(sources, "_DISK_STRIP_CELLS", 1)
        monkeypatch.setattr(view, "_SMALL_BYTES", 0)
        monkeypatch.setattr(memory, "budget", lambda: 0)
    return lambda X: KINDS[kind](X, tmp_path)


def mostly_zeros(shape):
    return np.maximum(planted(*shape, 3).X - 0.5, 0)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gives_the_same_fit(stored, shape):
    X, batch = mostly_zeros(shape), np.arange(shape[0]) % 2 == 0
    expected = ls.FactorAnalysis(sample_noise="estimate").fit(X, covariates=batch)
    fit = ls.FactorAnalysis(sample_noise="estimate").fit(data := stored(X), covariates=batch)

    assert_allclose(fit.loadings_, expected.loadings_, atol=1e-3)
    assert_allclose(to_host(fit.transform(data, batch)), expected.transform(X, batch), atol=5e-3)


@pytest.mark.parametrize("kind", ["csr", "hdf5", "hdf5-csc", "dask-tiles", "strict", "torch"])
def test_each_kind_gives_the_same_penalised_fit_and_checks(stored):
    X = mostly_zeros(SHAPES["both-long"])
    expected, data = ls.PenalizedFactorAnalysis(3).fit(X), stored(X)
    fit = ls.PenalizedFactorAnalysis(3).fit(data)

    assert_allclose(fit.loadings_, expected.loadings_, atol=1e-3)
    assert_allclose(ls.stability(fit, data, 1).replication, ls.stability(expected, X, 1).replication, atol=1e-2)
    assert ls.diagnose(fit, data).rms_off_diagonal == pytest.approx(ls.diagnose(expected, X).rms_off_diagonal, rel=1e-3)
    assert_allclose(ls.compare_with_pca(fit, data).eigenvalues, ls.compare_with_pca(expected, X).eigenvalues, rtol=1e-4)
    assert ls.choose_n_factors(data, "parallel").n_factors == 3


@pytest.mark.parametrize("kind", ["hdf5", "dask-tiles", "strict", "torch"])
def test_each_dense_kind_takes_gaps_and_constants(stored):
    X = with_gaps(planted(60, 1200, 3).X, 0.1)
    X[:, 5] = 1e8
    with pytest.warns(ls.LoadstoneWarning, match="column 5"):
        expected, fit = ls.FactorAnalysis(3).fit(X), ls.FactorAnalysis(3).fit(data := stored(X))
    assert_allclose(fit.loadings_, expected.loadings_, atol=1e-3)
    assert_allclose(fit.impute(data), expected.impute(X), atol=1e-2)


def test_scores_stay_on_the_datas_device():
    data = KINDS["strict"](planted(30, 50, 2).X, None)
    assert ls.FactorAnalysis(2).fit_transform(data).device == data.device


def test_sparse_data_are_never_made_dense():
    X = sparse.random(4000, 5000, density=0.01, format="csr", random_state=np.random.default_rng(0))
    tracemalloc.start()
    with pytest.warns(ls.ConvergenceWarning):
        ls.FactorAnalysis(2, max_iter=3).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 5000  # a quarter of a dense float32 copy


def test_unsorted_and_repeated_sparse_entries_add_up_and_are_left_alone():
    X = mostly_zeros((80, 40))
    half = sparse.csr_array(X / 2)
    indices = np.repeat(half.indices, 2)
    messy = sparse.csr_array((np.repeat(half.data, 2), indices.copy(), 2 * half.indptr), shape=X.shape)
    assert_allclose(ls.FactorAnalysis(2).fit(messy).loadings_, ls.FactorAnalysis(2).fit(X).loadings_, atol=1e-6)
    assert (messy.indices == indices).all()


def test_gaps_in_sparse_data_are_refused():
    with pytest.raises(ls.InputError, match="sparse matrix holds NaN"):
        ls.FactorAnalysis(2).fit(sparse.csr_array(with_gaps(mostly_zeros((80, 40)), 0.01)))
