"""What docs/architecture.md says about adding things is all that it takes."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import logged

import loadstone as ls
from loadstone.cli.commands import app
from loadstone.priors import PRIORS, Penalty
from loadstone.results import Table
from loadstone.saving.storage import restore


@pytest.fixture
def hard_threshold():
    class Hard(Penalty):
        name, description = "hard", "least squares with a hard threshold"

        def costs(self, loadings):
            return (loadings != 0) * self.threshold**2 / 2

        def slopes(self, loadings):
            return 0 * loadings

        def update(self, b, g=1.0):
            return np.where(b * b > g * self.threshold**2, b / g, 0)

    yield
    del PRIORS["hard"]


def test_a_penalty_is_one_class(hard_threshold, tmp_path):
    X = logged(40, 60)[0]
    analysis = ls.analyze(X, 2, penalty="hard", strength=0.4, n_splits=2)
    coefficients = ((X - X.mean()) / X.std(ddof=0)).T @ analysis.scores / len(X)
    assert_allclose(analysis.loadings, coefficients.where(coefficients.abs() > 0.4, 0), atol=1e-8)
    loaded = ls.load(analysis.save(tmp_path))
    assert_allclose(loaded.project(X), analysis.scores, atol=1e-8)
    assert "least squares with a hard threshold" in (tmp_path / "report.html").read_text("utf-8")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WithRanks(ls.Analysis):
    ranks: Annotated[pd.DataFrame | None, Table("sample", by_factor=True, file=True, since=2)] = None


def test_a_table_is_one_declaration_and_older_models_lack_it(tmp_path):
    analysis = ls.analyze(logged(20, 30)[0], 2, n_splits=0)
    WithRanks(**vars(analysis), ranks=analysis.scores.rank()).save(tmp_path, report=False)
    pd.testing.assert_frame_equal(restore(tmp_path / "model.npz", WithRanks)["ranks"], analysis.scores.rank())
    assert_allclose(pd.read_csv(tmp_path / "ranks.tsv", sep="\t", index_col=0), analysis.scores.rank())
    assert WithRanks(**restore(Path(__file__).parent / "format_1/model.npz", WithRanks)).ranks is None


def test_every_keyword_is_an_option_of_the_command_with_the_same_default():
    options = app.commands["fit"].make_context("fit", ["x.tsv", "--out", "results"]).params
    _, *keywords = inspect.signature(ls.analyze).parameters.values()
    assert {each.name: each.default for each in keywords}.items() <= options.items()
