"""New cells of a type that the reference lacks."""

import numpy as np
import pandas as pd
import pytest
from pipeline import studies
from scipy import sparse

import loadstone as ls
from loadstone import notes
from loadstone.checks import strangers
from loadstone.cli import main

NEW_MARKERS = {f"g{j}" for j in range(45, 60)}


@pytest.fixture(scope="module")
def reference():
    return ls.analyze(studies.cells((250, 200, 100, 0))[0], n_splits=0)


def flags(analysis, X):
    with notes.collected() as told:
        found = analysis.project(X, misfit=True)
    return found, [note for note in told if note.kind == "strangers"]


def of_another_batch(X, seed=0):
    """Thin each gene by a share of its own, which also halves the depth."""
    rng = np.random.default_rng(seed)
    return X * 0 + rng.binomial(X.astype(int), np.minimum(rng.lognormal(-0.8, 0.4, X.shape[1]), 1))


@pytest.mark.parametrize("batch", [pd.DataFrame.copy, of_another_batch])
@pytest.mark.parametrize("sizes", [(150, 100, 50, 40), (150, 100, 50, 8), (20, 10, 0, 200), (0, 0, 0, 60)])
def test_strangers_are_flagged_and_their_markers_named(reference, sizes, batch):
    X, types = studies.cells(sizes, seed=1)
    found, (told,) = flags(reference, batch(X))
    assert found["poor_fit"][types == "t3"].all()
    assert found["poor_fit"][types != "t3"].sum() <= 0.03 * sum(sizes[:3])
    assert set(told.features) <= NEW_MARKERS
    assert set(told.samples) == set(types.index[types == "t3"])


@pytest.mark.parametrize("depth", [0.3, 1, 4])
@pytest.mark.parametrize("sizes", [(150, 100, 50, 0), (0, 0, 80, 0)])
def test_known_types_of_another_batch_and_depth_are_no_strangers(reference, sizes, depth):
    found, told = flags(reference, of_another_batch(studies.cells(sizes, seed=2, depth=2 * depth)[0]))
    assert not told
    assert found["poor_fit"].mean() <= 0.05


@pytest.mark.parametrize("n", [1, 2, 4, 5, 9])
def test_a_handful_of_known_cells_is_not_flagged(reference, n):
    assert not flags(reference, studies.cells((n, 0, 0, 0), seed=3)[0])[0]["poor_fit"].any()


def test_copies_of_one_cell_and_empty_cells_are_scored(reference):
    X = studies.cells((1, 0, 0, 0), seed=3)[0]
    for batch in (X.iloc[[0] * 12], X.iloc[[0] * 12] * 0):
        assert np.isfinite(flags(reference, batch.set_axis(list("abcdefghijkl")))[0]["misfit"]).all()


def test_scores_stand_alone_and_flags_ignore_order_and_storage(reference):
    X = studies.cells((60, 40, 20, 20), seed=4)[0]
    found = flags(reference, X)[0]
    pd.testing.assert_frame_equal(found.iloc[-1:, :-1], flags(reference, X[-1:])[0].iloc[:, :-1])
    turned = X.iloc[::-1, ::-1]
    stored = pd.DataFrame.sparse.from_spmatrix(sparse.csr_matrix(turned), turned.index, turned.columns)
    assert flags(reference, stored.astype(pd.SparseDtype(float, 0)))[0]["poor_fit"][::-1].equals(found["poor_fit"])


def test_a_rare_type_is_found_among_more_cells_than_are_clustered(reference, monkeypatch):
    monkeypatch.setattr(strangers, "_CLUSTERED", 150)
    monkeypatch.setattr(strangers, "_WORST", 50)
    X, types = studies.cells((700, 500, 300, 12), seed=5)
    assert set(flags(reference, X)[1][0].samples) == set(types.index[types == "t3"])


@pytest.mark.parametrize("options", [{"top": 60}, {}], ids=["top", "logged"])
def test_markers_that_were_not_fitted_still_tell(options, tmp_path, capsys):
    (X, _), (new, types) = studies.cells((250, 200, 100, 0)), studies.cells((60, 40, 20, 20), seed=1)
    if not options:
        X, new = (np.log1p(each.div(each.sum(axis=1), axis=0) * 1e4) for each in (X, new))
    analysis = ls.analyze(X, 2, n_splits=0, **options)
    assert len(NEW_MARKERS - set(analysis.loadings.index)) > 5
    new.T.to_csv(path := tmp_path / "new.tsv", sep="\t")
    words = ["project", analysis.save(tmp_path / "fit", report=False), path, "--misfit", "--out", tmp_path / "s.tsv"]
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, words)))
    assert "20 of 140 cells look like a type" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "s.tsv", sep="\t", index_col=0)["poor_fit"][types == "t3"].all()


def test_bulk_samples_that_fit_poorly_have_their_shared_features_named():
    X = studies.logged(n=70)[0]
    new = X[50:].copy()
    new.iloc[:3, :4] += 5
    with notes.collected() as told:
        found = ls.analyze(X[:50], n_splits=0).project(new, misfit=True)
    assert found["poor_fit"].tolist() == [True] * 3 + [False] * 17
    assert set(told[-1].text.partition("higher in ")[2].partition(" than")[0].split(", ")) == {"g0", "g1", "g2", "g3"}


def test_a_type_that_is_rare_in_the_reference_is_no_stranger_in_a_batch_full_of_it():
    def with_faint_markers(sizes, seed):
        """Add genes that only the last type expresses, and too seldom to be fitted while it is rare."""
        X, types = studies.cells(sizes, seed=seed)
        faint = np.random.default_rng(seed).poisson(0.3 * (types == "t2").to_numpy()[:, None], (len(X), 40))
        return X.join(pd.DataFrame(faint, X.index).add_prefix("faint")), types

    analysis = ls.analyze(with_faint_markers((350, 240, 10), 0)[0], n_splits=0)
    assert not flags(analysis, with_faint_markers((60, 40, 300), 1)[0])[1]
