"""What keeps a large run within its memory, and to few passes over its file."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import logged

import loadstone as ls
from loadstone.dataset.design import Design
from loadstone.errors import InputError
from loadstone.meaning.associations import associate, encode_sheet
from loadstone.reading.on_disk import NpyFile


@pytest.fixture
def cells_read(monkeypatch):
    """Leave npy files on disk, and list the sizes of the slabs that are read."""
    sizes, read = [], NpyFile.__getitem__

    def counting(self, key):
        sizes.append((slab := read(self, key)).size)
        return slab

    monkeypatch.setattr("loadstone.reading.array_formats.fits_in_memory", lambda n_bytes: False)
    monkeypatch.setattr(NpyFile, "__getitem__", counting)
    return sizes


def test_a_tall_file_takes_the_documented_passes(cells_read, tmp_path):
    np.save(path := tmp_path / "x.npy", X := logged(3000, 120)[0].to_numpy())
    analysis = ls.analyze(path, 2, n_splits=1)
    assert analysis.modules.empty
    assert sum(cells_read) <= (1 + 1 + 1 + 4) * X.size  # preprocessing, variances, the fit and the checks

    cells_read.clear()
    assert_allclose(analysis.project(path), analysis.scores, atol=1e-9)
    assert sum(cells_read) == 4 * X.size


def test_results_that_cannot_fit_are_refused_before_any_pass(cells_read, tmp_path, monkeypatch):
    np.save(path := tmp_path / "x.npy", np.zeros((30, 100_000), np.int8))
    monkeypatch.setattr("loadstone.memory.budget", lambda: 10**8)
    with pytest.raises(InputError, match=r"20 factors to 30 samples × 100,000 features needs about 0.11 GB.*--top"):
        ls.analyze(path, 20)
    assert not cells_read


@pytest.mark.parametrize("rotation", ["varimax", "promax"])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("share_missing", [0, 0.1])
def test_the_scores_of_a_diagnosis_are_those_of_transform(rotation, standardize, share_missing):
    X = logged(60, 40)[0].mask(np.random.default_rng(0).random((60, 40)) < share_missing)
    fit = ls.FactorAnalysis(3, rotation=rotation, standardize=standardize).fit(X)
    assert_allclose(ls.diagnose(fit, X).scores, fit.transform(X), atol=1e-9)


def test_traits_test_the_same_a_few_factors_at_a_time(monkeypatch):
    rng = np.random.default_rng(0)
    scores = pd.DataFrame(rng.normal(size=(300_000, 4)), columns=["F1", "F2", "F3", "F4"])
    traits = pd.DataFrame({"age": scores["F4"] + 100 * rng.normal(size=len(scores))})
    traits = encode_sheet(traits, design := Design.of(len(scores)))[0]
    at_once = associate(scores, traits, design)
    monkeypatch.setattr("loadstone.memory.budget", lambda: 0)
    pd.testing.assert_frame_equal(associate(scores, traits, design), at_once)
