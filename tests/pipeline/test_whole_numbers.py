"""R has no integers unless asked, so every option that takes a whole number takes 5.0."""

import pandas as pd
import pytest
from pipeline.studies import logged

import loadstone as ls
from loadstone.cli import main


def test_the_command_and_analyze_take_them(tmp_path):
    X, _ = logged()
    X.to_csv(tmp_path / "x.tsv", sep="\t")
    words = f"fit {tmp_path}/x.tsv --out {tmp_path}/fit --no-report --factors 2.0 --top 1e+02 --splits 2.0 --seed 3.0"
    with pytest.raises(SystemExit, match="0"):
        main([*words.split(), "--min-counts", "0.0"])
    expected = ls.analyze(X, 2, top=100, n_splits=2, random_state=3).factors
    pd.testing.assert_frame_equal(ls.load(tmp_path / "fit").factors, expected, atol=1e-4)
    with pytest.raises(ls.InputError, match="whole number"):
        ls.analyze(X, 2.5)


def test_the_estimators_and_their_functions_take_them():
    X, _ = logged(p=40)
    fitted = ls.FactorAnalysis(2.0, max_iter=50.0, random_state=1.0).fit(X)
    assert fitted.model_.sample(5.0, 1.0).shape == (5, 40)
    assert ls.stability(fitted, X, n_splits=2.0).n_splits == 2
    assert ls.PenalizedFactorAnalysis(2.0, n_init=2.0).fit(X).transform(X).shape == (40, 2)
    assert len(ls.penalty_path(X, 2.0, n_strengths=3.0).strengths) == 3
    assert ls.choose_n_factors(X, max_factors=1.0).n_factors == 1
