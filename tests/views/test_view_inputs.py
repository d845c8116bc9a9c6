from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import counts, logged, views
from scipy import sparse

import loadstone as ls
from loadstone.cli import main
from loadstone.cli.view_arguments import by_view, matrices


def annotated(X, storage=np.array):
    return anndata.AnnData(storage(X.to_numpy()), pd.DataFrame(index=X.index), pd.DataFrame(index=X.columns))


def run(command):
    with pytest.raises(SystemExit) as exit:
        main(command.split())
    return exit.value.code


def table(path):
    return pd.read_csv(path, sep="\t", index_col=0)


def test_one_view_in_a_dict_is_the_plain_analysis():
    X = logged()[0]
    plain, named = ls.analyze(X, n_splits=0), ls.analyze({"rna": X}, n_splits=0)
    assert named.scores.equals(plain.scores)
    assert named.loadings.equals(plain.loadings)
    assert_allclose(named.views.loc["rna", plain.factors.index].astype(float), plain.factors["variance_share"])


def test_files_either_way_round_sparse_data_and_rows_of_nan_give_the_same(study, joint, tmp_path):
    rna, meth, protein = study[0].values()
    rna.T.to_csv(tmp_path / "rna.csv")
    given = {
        "rna": tmp_path / "rna.csv",
        "meth": annotated(meth, sparse.csr_matrix),
        "protein": protein.reindex(rna.index),
    }
    found = ls.analyze(given, n_splits=0)
    assert_allclose(found.scores, joint.scores, atol=2e-3)  # float32, and the tolerance
    assert found.views["n_samples"].equals(joint.views["n_samples"])
    assert found.set_aside.empty


@pytest.mark.filterwarnings("ignore::UserWarning:mudata")  # of feature ids that the views share
def test_mudata_and_its_file_are_read_and_annotated(study, joint, tmp_path):
    mudata = pytest.importorskip("mudata")
    with mudata.set_options(pull_on_update=False):
        data = mudata.MuData({name: annotated(X) for name, X in study[0].items()})
        data.obs["dose"] = study[1]["g0"]
        data.write(tmp_path / "x.h5mu")
    found = ls.analyze(tmp_path / "x.h5mu", n_splits=0)
    assert_allclose(found.scores, joint.scores, atol=1e-6)
    assert "dose" in found.factors["best_trait"].tolist()
    assert_allclose(joint.project(data), joint.scores, atol=1e-6)
    joint.annotate(data)
    assert_allclose(data.obsm["X_loadstone"], joint.scores.loc[data.obs_names])
    assert_allclose(data.varm["loadstone_loadings"], joint.loadings)
    assert_allclose(data["meth"].varm["loadstone_loadings"], joint.loadings[joint.features["view"] == "meth"])


def test_each_type_of_feature_is_a_view_and_guides_are_not():
    data = annotated(counts(50, 300)[0], sparse.csr_matrix)
    data.var["feature_types"] = np.repeat(["Gene Expression", "Antibody Capture", "CRISPR Guide Capture"], [250, 45, 5])
    found = ls.analyze(data, n_splits=0)
    assert found.view_names == ["rna", "protein"]
    assert found.set_aside["id"].str.contains("g29[5-9]").sum() == 5
    assert_allclose(found.project(data), found.scores, atol=1e-6)
    found.annotate(data)
    assert_allclose(data.varm["loadstone_loadings"][250], found.loadings.loc["protein:g250"])
    assert ls.analyze(data, layer="Gene Expression", n_splits=0).loadings.index.isin(data.var_names[:250]).all()


def test_too_little_overlap_is_refused_with_ids_from_each_side(study):
    renamed = study[0]["meth"].rename(index=lambda name: name if int(name[1:]) < 4 else f"patient-{name[1:]}")
    with pytest.raises(ls.InputError, match=r"rna and meth share only \d samples.*rna has ids like s\d.*like patient-"):
        ls.analyze({"rna": study[0]["rna"], "meth": renamed})


def test_arguments_name_views_and_a_file_that_exists_is_never_cut(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k=3.tsv").touch()
    assert matrices(["k=3.tsv"]) == Path("k=3.tsv")
    assert matrices(["a=k=3.tsv", "run=1/meth.tsv.gz"]) == {"a": Path("k=3.tsv"), "run": Path("1/meth.tsv.gz")}
    assert list(matrices(["k=3.tsv", "data/run=1/meth.tsv.gz"])) == ["k_3", "meth"]
    assert by_view(["7", "rna=5,meth=6"], int) == {None: 7, "rna": 5, "meth": 6}


def test_the_commands_take_views(study, joint, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, X in study[0].items():
        (X if name == "meth" else X.T).to_csv(f"{name}.tsv", sep="\t")
    assert run("fit rna.tsv meth=meth.tsv protein.tsv --transform rna=none --splits 0 --out out") == 0
    assert "shared between views" in capsys.readouterr().out
    factors = joint.factors.index
    assert_allclose(table("out/views.tsv")[factors], joint.views[factors], atol=1e-4)
    assert run("project out protein=protein.tsv --out scores.tsv") == 0
    assert_allclose(table("scores.tsv"), joint.project({"protein": study[0]["protein"]}), atol=1e-3)
    assert run("impute out rna.tsv meth=meth.tsv --out filled.tsv") == 0
    assert "Predicted protein in" in capsys.readouterr().out
    assert [table(f"filled.{name}.tsv").shape for name in study[0]] == [(240, 90), (90, 120), (40, 90)]
    assert run("project out dna=rna.tsv --out other.tsv") == 2
    assert "no view 'dna'" in capsys.readouterr().err


def test_ids_that_r_changed_are_joined_and_other_near_misses_are_named(study, joint):
    def renamed(view, pattern):
        return study[0][view].rename(index=lambda name: pattern.format(name[1:]) if int(name[1:]) < 30 else name)

    given = {"rna": renamed("rna", "{}-a"), "meth": renamed("meth", "X{}.a"), "protein": renamed("protein", "{}-a")}
    assert_allclose(joint.project(given), joint.scores, atol=1e-6)
    with pytest.warns(ls.LoadstoneWarning, match=r"protein: .*'\d+-A' and '\d+-a' may be the same"):
        joint.project(given | {"protein": renamed("protein", "{}-A")})


def test_each_type_of_feature_may_have_a_layer_of_its_own():
    raw = counts(50, 300)[0]
    data = anndata.AnnData(np.log1p(raw), layers={"counts": raw.to_numpy()})
    data.var["feature_types"] = ["Gene Expression"] * 270 + ["Antibody Capture"] * 30
    found = ls.analyze(data, layer={"rna": "counts"}, n_splits=0)
    assert found.views["transform"].to_dict() == {"rna": "counts", "protein": "none"}
    assert np.allclose(found.project(data, layer={"rna": "counts"}), found.scores, atol=1e-6)


def test_a_sparse_view_of_mutations_does_not_make_the_samples_cells():
    tables, _ = views(120, absent=0)
    ones = (tables["meth"] > 2).astype(float)
    mutations = anndata.AnnData(sparse.csr_matrix(ones), ones[[]], ones.T[[]])
    assert not ls.analyze({"rna": tables["rna"], "mutations": mutations}, n_splits=0).run["single_cells"]
