"""Arrays, DataFrames, AnnData and their files give the matrix that was stored."""

import gzip
import pickle

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite

from loadstone import InputError, LoadstoneWarning, read

X = np.random.default_rng(0).poisson(1.0, size=(7, 5)).astype(np.float32)
CELLS, GENES = [f"c{i}" for i in range(7)], ["NA", "007", "ACTB", "TP53", "nan"]


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


def annotated(kind=np.asarray):
    obs = pd.DataFrame({"site": pd.Categorical(list("abababa"))}, index=CELLS)
    return anndata.AnnData(kind(X), obs=obs, var=pd.DataFrame(index=GENES), layers={"twice": kind(2 * X)})


@pytest.fixture
def no_room(monkeypatch):
    monkeypatch.setattr("loadstone.memory.budget", lambda: 100)


@pytest.fixture(params=["h5ad", "zarr"])
def stored(request, tmp_path):
    def store(adata):
        getattr(adata, f"write_{request.param}")(path := tmp_path / f"cells.{request.param}")
        return path

    return store


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_stored_anndata_keeps_its_labels_and_its_sparsity(kind, stored):
    path = stored(annotated(kind))
    profiles = read(path, layer="twice")
    assert type(profiles.values) is type(kind(X))
    assert_array_equal(dense(profiles.values), 2 * X)
    assert (list(profiles.sample_ids), list(profiles.feature_ids)) == (CELLS, GENES)
    assert profiles.sample_annotations["site"].tolist() == list("abababa")
    with pytest.raises(InputError, match=r"no matrix 'counts'.*X, twice"):
        read(path, layer="counts")


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("samples_in", ["rows", "columns"])
def test_large_anndata_stays_on_disk(kind, samples_in, stored, no_room):
    handle = read(stored(annotated(kind)), samples_in=samples_in).values
    expected = X if samples_in == "rows" else X.T
    assert not isinstance(handle, np.ndarray)
    assert not sparse.issparse(handle)
    assert (handle.shape, handle.dtype) == (expected.shape, X.dtype)
    if getattr(handle, "format", "csr") == "csr":
        assert_array_equal(dense(handle[1:4]), expected[1:4])
    if getattr(handle, "format", "csc") == "csc":
        assert_array_equal(dense(handle[:, 1:4]), expected[:, 1:4])


def test_only_the_chosen_layer_is_touched(tmp_path):
    annotated().write_h5ad(path := tmp_path / "cells.h5ad")
    with h5py.File(path, "a") as file:
        del file["X"]
        file.create_group("X")  # any attempt to read this fails
    assert_array_equal(read(path, layer="twice").values, 2 * X)
    with pytest.raises(InputError, match="damaged"):
        read(path)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("backed", [None, "r"])
def test_anndata_objects_give_any_of_their_matrices(kind, backed, tmp_path):
    adata = annotated(kind)
    adata.raw = adata
    adata[:, :3].copy().write_h5ad(path := tmp_path / "cells.h5ad")
    for data in anndata.read_h5ad(path, backed=backed), path:
        for layer, expected in (None, X[:, :3]), ("twice", 2 * X[:, :3]), ("raw", X):
            profiles = read(data, layer=layer)
            assert_array_equal(dense(profiles.values), expected)
            assert list(profiles.feature_ids) == GENES[: expected.shape[1]]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("samples_in", ["rows", "columns"])
@pytest.mark.parametrize("dtype", ["<f4", ">i2"])
def test_npy_gives_the_same_slabs_loaded_or_from_disk(order, samples_in, dtype, tmp_path, monkeypatch):
    np.save(path := tmp_path / "x.npy", X.astype(dtype, order=order))
    expected = X if samples_in == "rows" else X.T
    assert_array_equal(read(path, samples_in=samples_in).values, expected)

    monkeypatch.setattr("loadstone.memory.budget", lambda: 100)
    handle = pickle.loads(pickle.dumps(read(path, samples_in=samples_in).values))
    assert not isinstance(handle, np.ndarray)
    assert handle.dtype.isnative
    for key in np.s_[2:4], np.s_[3:99], np.s_[:, 1:3], np.s_[1::2, 2:], np.s_[4:4]:
        assert_array_equal(handle[key], expected[key])


def test_a_plain_zarr_array_is_read(tmp_path):
    zarr.save_array(path := tmp_path / "x.zarr", X)
    assert_array_equal(read(path).values, X)


@pytest.mark.parametrize("indexed", [True, False])
def test_parquet_goes_by_the_same_rules_as_text(indexed, tmp_path):
    frame = pd.DataFrame(X.T, index=pd.Index(GENES, name="gene"), columns=CELLS).assign(Length=900)
    (frame if indexed else frame.reset_index()).to_parquet(path := tmp_path / "x.parquet")
    profiles = read(path)
    assert_array_equal(profiles.values, X)
    assert (list(profiles.sample_ids), list(profiles.feature_ids)) == (CELLS, GENES)


@pytest.mark.parametrize("version", [2, 3])
def test_10x_folders_are_sparse_with_cells_in_rows(version, tmp_path):
    kinds = ["\tGene Expression"] * 4 + ["\tAntibody Capture"] if version == 3 else [""] * 5
    mmwrite(tmp_path / "GSM1_matrix.mtx", sparse.coo_matrix(X.T.astype(int)))
    (tmp_path / "GSM1_barcodes.tsv").write_text("\n".join(CELLS))
    names = "".join(f"e{j}\t{gene}{kinds[j]}\n" for j, gene in enumerate(GENES))
    (tmp_path / f"GSM1_{'features' if version == 3 else 'genes'}.tsv").write_text(names)
    for file in list(tmp_path.iterdir()) if version == 3 else []:
        file.with_name(file.name + ".gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()

    profiles, p = read(tmp_path), 4 if version == 3 else 5
    assert profiles.values.format == "csr"
    assert_array_equal(profiles.values.toarray(), X[:, :p])
    assert list(profiles.sample_ids) == CELLS
    assert profiles.feature_annotations["symbol"].tolist() == GENES[:p]
    next(tmp_path.glob("*barcodes*")).unlink()
    with pytest.raises(InputError, match="lacks gsm1_barcodes"):
        read(tmp_path)


def test_a_dataframe_has_samples_in_rows_and_is_not_changed():
    frame = pd.DataFrame(X, index=range(10, 17), columns=GENES).assign(site=pd.Categorical([1, 2] * 3 + [1]))
    before = frame.copy()
    profiles = read(frame)
    assert_array_equal(profiles.values, X)
    assert list(profiles.sample_ids) == [str(i) for i in range(10, 17)]
    assert profiles.sample_annotations["site"].dtype == "category"
    pd.testing.assert_frame_equal(frame, before)
    assert read(profiles) is profiles
    with pytest.warns(LoadstoneWarning, match="Samples are in columns.*samples_in='rows'"):
        read(frame[GENES].T)
    assert_array_equal(read(frame[GENES].T, samples_in="columns").values, X)


@pytest.mark.parametrize("columns", [None, ["V1", "V2", "V3", "V4", "V5"], list("xyzuv")])
def test_a_dataframe_without_ids_keeps_every_column(columns):
    counts = np.arange(35)[::-1].reshape(7, 5)
    assert_array_equal(read(pd.DataFrame(counts, columns=columns)).values, counts)


def test_a_sparse_dataframe_stays_sparse():
    values = read(pd.DataFrame(X).astype(pd.SparseDtype(float, 0))).values
    assert_array_equal(values.toarray(), X)


def test_a_dataframe_may_hold_its_ids_in_a_column_and_gaps_of_any_type():
    frame = pd.DataFrame({"name": ["a", "b"], "x": pd.array([1, None], "Int64"), "y": ["2.5", "NA"]})
    profiles = read(frame)
    assert list(profiles.sample_ids) == ["a", "b"]
    assert_array_equal(profiles.values, [[1, 2.5], [np.nan, np.nan]])


@pytest.mark.parametrize("values", [X, sparse.csc_array(X)], ids=["dense", "sparse"])
def test_a_bare_array_is_left_as_it_is(values):
    profiles = read(values)
    assert profiles.values is values
    assert (profiles.sample_ids[-1], profiles.feature_ids[0]) == ("sample_7", "feature_1")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros(3), r"shape \(3,\)"),
        (np.zeros((0, 3)), r"shape \(0, 3\)"),
        (np.array([["a"]]), "not real numbers"),
        ({"a": 1}, "not a matrix of numbers"),
        (pd.DataFrame(), "no rows"),
        ("nowhere.tsv", "does not exist"),
        ("nowhere.h5ad", "does not exist"),
    ],
)
def test_what_is_no_matrix_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        read(data)


@pytest.mark.parametrize("suffix", ["npy", "h5ad", "parquet", "xlsx"])
def test_a_binary_file_that_is_cut_off_is_refused(suffix, tmp_path):
    path, frame = tmp_path / f"x.{suffix}", pd.DataFrame(X, index=CELLS, columns=GENES)
    writers = {"npy": lambda to: np.save(to, X), "h5ad": annotated().write_h5ad}
    (writers | {"parquet": frame.to_parquet, "xlsx": frame.to_excel})[suffix](path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut off"):
        read(path)
