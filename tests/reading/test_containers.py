"""Cell Ranger's files, old h5ad files, archives, other libraries' frames, and stores that have lost a part."""

import gzip
import zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite

from loadstone import InputError, LoadstoneWarning, read
from loadstone.reading.read import read_gene_sets

X = np.random.default_rng(0).poisson(1.0, size=(7, 5))
CELLS, GENES = [f"c{i}" for i in range(7)], [f"g{j}" for j in range(5)]


def write_counts(group, **texts):
    stored = sparse.csc_matrix(X.T)
    for name in "data", "indices", "indptr", "shape":
        group[name] = getattr(stored, name)
    for name, cells in (texts | {"barcodes": CELLS}).items():
        group[name] = np.array(cells, dtype="S")


def test_cell_rangers_third_hdf5_gives_one_type_of_feature(tmp_path):
    types = ["Gene Expression"] * 4 + ["Antibody Capture"]
    with h5py.File(path := tmp_path / "counts.H5", "w") as file:
        write_counts(
            file.create_group("matrix"),
            **{"features/id": GENES, "features/name": [*"ABCDE"], "features/feature_type": types},
        )
    profiles = read(path)
    assert_array_equal(profiles.values.toarray(), X[:, :4])
    assert (list(profiles.sample_ids), list(profiles.feature_annotations["symbol"])) == (CELLS, [*"ABCD"])
    assert list(read(path, layer="Antibody Capture").feature_ids) == ["g4"]


def test_cell_rangers_second_hdf5_has_a_group_for_each_genome(tmp_path):
    with h5py.File(path := tmp_path / "counts.h5", "w") as file:
        write_counts(file.create_group("hg19"), genes=GENES, gene_names=GENES)
    assert_array_equal(read(path).values.toarray(), X)
    with h5py.File(path, "a") as file:
        write_counts(file.create_group("mm10"), genes=[*"abcde"], gene_names=GENES)
    with pytest.raises(InputError, match="each of hg19, mm10"):
        read(path)
    assert list(read(path, layer="mm10").feature_ids) == [*"abcde"]


def test_a_10x_folder_may_lie_a_level_down_in_capitals_among_macos_files(tmp_path):
    (folder := tmp_path / "hg19").mkdir()
    with gzip.open(folder / "MATRIX.MTX.GZ", "wb") as file:
        mmwrite(file, sparse.coo_matrix(X.T))
    (folder / "BARCODES.TSV").write_text("\n".join(CELLS))
    (folder / "GENES.TSV").write_text("\n".join(GENES))
    (folder / "._MATRIX.MTX.GZ").write_bytes(b"\0\5\26\7")
    assert_array_equal(read(tmp_path).values.toarray(), X)


@pytest.mark.parametrize("room", [10**9, 100])
@pytest.mark.filterwarnings("error")
def test_an_h5ad_from_before_version_0_7_is_read(room, tmp_path, monkeypatch):
    monkeypatch.setattr("loadstone.memory.budget", lambda: room)
    with h5py.File(path := tmp_path / "old.h5ad", "w") as file:
        stored, group = sparse.csr_matrix(X.astype("f4")), file.create_group("X")
        group.attrs.update(h5sparse_format="csr", h5sparse_shape=X.shape)
        group.update(data=stored.data, indices=stored.indices, indptr=stored.indptr)
        file["obs"] = np.array([(name, i % 2) for i, name in enumerate(CELLS)], [("index", "S2"), ("site", "i1")])
        file["var"] = np.array([(name,) for name in GENES], [("index", "S2")])
        file["uns/site_categories"] = np.array(["a", "b"], dtype="S")
    profiles = read(path)
    assert_array_equal(profiles.values[:7].toarray(), X)
    assert profiles.sample_annotations["site"].to_dict() == dict(zip(CELLS, "abababa", strict=True))


def test_an_error_of_our_own_is_not_called_damage(tmp_path, monkeypatch):
    anndata.AnnData(X).write_h5ad(path := tmp_path / "x.h5ad")
    monkeypatch.setattr("loadstone.reading.array_formats.labelled", None)
    with pytest.raises(TypeError):
        read(path)


def test_a_zip_archive_gives_its_one_file(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "x.ZIP", "w") as archive:
        archive.writestr("__MACOSX/._x.csv", b"\0\5")
        archive.writestr("x.csv", pd.DataFrame(X, CELLS, GENES).to_csv(index_label="sample"))
    assert_array_equal(read(path).values, X)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("y.csv", "")
    with pytest.raises(InputError, match=r"holds x.csv, y.csv. Unpack"):
        read(path)


@pytest.mark.parametrize("library", ["polars", "lazy polars", "Arrow"])
def test_other_libraries_frames_are_read_as_pandas(library):
    make = (
        pa.table
        if library == "Arrow"
        else getattr(pytest.importorskip("polars"), "LazyFrame" if "lazy" in library else "DataFrame")
    )
    data, sheet = {"sample": CELLS} | dict(zip(GENES, X.T, strict=True)), {"sample": CELLS[::-1], "age": [*range(7)]}
    profiles = read(make(data), samples=make(sheet))
    assert_array_equal(profiles.values, X)
    assert profiles.sample_annotations["age"].tolist() == [*range(7)][::-1]


@pytest.mark.parametrize("options", [{"zarr_format": 2}, {}, {"shards": (4, 5)}])
def test_a_lost_chunk_is_refused_where_it_cannot_have_been_zeros(options, tmp_path):
    for name, values in ("levels", X + 0.5), ("counts", X):
        zarr.create_array(tmp_path / name, data=values, chunks=(2, 5), **options)
        assert_array_equal(read(tmp_path / name).values, values)
        next(file for file in (tmp_path / name).rglob("*0") if file.is_file()).unlink()
    with pytest.raises(InputError, match=r"levels lacks 1 of its \d chunks"):
        read(tmp_path / "levels")
    with pytest.warns(LoadstoneWarning, match="right unless they were lost"):
        read(tmp_path / "counts")


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
def test_a_sparse_matrix_that_lost_its_values_is_refused(tmp_path):
    anndata.AnnData(sparse.csr_matrix(X)).write_zarr(path := tmp_path / "x.zarr")
    next(file for file in (path / "X" / "data").rglob("0") if file.is_file()).unlink()
    with pytest.raises(InputError, match="data lacks 1 of its 1 chunk"):
        read(path)


def test_a_gene_set_may_start_with_a_hash(tmp_path):
    (path := tmp_path / "sets.gmt").write_text("# made today\t\t\n#1 hits\t\tTP53\tMYC\n")
    assert read_gene_sets(path) == {"#1 hits": ["TP53", "MYC"]}
