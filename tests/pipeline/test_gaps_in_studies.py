"""Proteomics as it is saved: plexes, proteins that one group lacks, and the matrix that comes back filled."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import labelled
from planted import abundances, low_values_missing

import loadstone as ls
from loadstone.cli import main

QUICK = {"n_splits": 0}
LOGS = labelled(abundances(24, 300, 2))
GAPPED = labelled(low_values_missing(LOGS.to_numpy(), 0.4))
SHEET = pd.DataFrame({"batch": list("ab") * 12}, LOGS.index)


@pytest.fixture(scope="module")
def analysis():
    return ls.analyze(GAPPED, samples=SHEET, covariates="batch", **QUICK)


def kinds(analysis):
    return set(analysis.findings["kind"])


@pytest.mark.parametrize("lacking", [0.06, 0.2])
def test_gaps_by_plex_change_little(lacking):
    rng, plex = np.random.default_rng(0), np.repeat([0, 1, 2], 6)
    logs = abundances(18, 300, 1) + rng.normal(0, 0.7, (3, 300))[plex]
    absent = (rng.random((3, 300)) < lacking)[plex]
    sheet = pd.DataFrame({"plex": [f"p{k}" for k in plex]}, labelled(logs).index)
    complete, gapped = (ls.analyze(labelled(x), samples=sheet, **QUICK) for x in (logs, np.where(absent, np.nan, logs)))

    assert gapped.n_factors == complete.n_factors == 3
    assert np.cos(ls.align(gapped.scores.to_numpy(), complete.scores.to_numpy()).principal_angles).min() > 0.98
    assert gapped.loadings.abs().max(axis=None) <= 1
    assert {"blocks of gaps", "gaps follow a trait"} <= kinds(gapped)


@pytest.mark.parametrize("n", [12, 30])
def test_proteins_that_one_group_lacks_make_its_factor_however_the_gaps_are_written(n):
    treated, raw = np.arange(n) % 2 == 1, labelled(2 ** abundances(n, 300, 0))
    raw.iloc[~treated, :40] = np.nan
    results = [ls.analyze(x, n_splits=3) for x in (raw, raw.fillna(0), np.log2(raw))]
    for result in results:
        assert result.factors["grade"].tolist() == ["reproducible"]
        assert abs(np.corrcoef(result.scores["F1"], treated)[0, 1]) > 0.99
    assert_allclose(results[0].loadings, results[1].loadings)
    assert results[2].impute(np.log2(raw)).iloc[~treated, :40].max(axis=None) < np.log2(raw).min(axis=None) + 1
    assert ls.PenalizedFactorAnalysis().fit(np.log2(raw)).loadings_[:40].all()
    assert ls.analyze(raw, missing="random", **QUICK).n_factors == 0


def test_the_run_says_what_it_found_and_draws_it(analysis):
    assert any(text.startswith("Low values go missing") for text in analysis.run["preprocessing_notes"])
    assert analysis.run["gaps"]["curve"]["softness"] == pytest.approx(0.4, abs=0.15)
    assert analysis.detection["share_seen"].iloc[0] < 0.5 < analysis.detection["share_seen"].iloc[-1]
    assert [trace.name for trace in ls.plot.detection(analysis).data] == ["features", "curve of detection"]
    assert "gaps follow a trait" not in kinds(analysis)


def test_impute_keeps_what_was_seen_and_is_the_same_alone_and_after_saving(analysis, tmp_path):
    filled, seen = analysis.impute(GAPPED, SHEET), GAPPED[analysis.loadings.index]
    assert filled.where(seen.notna()).equals(seen.rename_axis(index="sample", columns="feature"))
    assert abs((filled - LOGS)[seen.isna()].stack().mean()) < 0.15
    again = ls.load(analysis.save(tmp_path, report=False))
    assert_allclose(again.impute(GAPPED.iloc[[5], ::-1], SHEET), filled.iloc[[5]], atol=1e-9)
    assert_allclose(again.project(GAPPED, samples=SHEET), analysis.scores, atol=1e-9)


def test_absent_features_are_predicted_and_not_taken_for_low(analysis):
    absent = LOGS.columns[GAPPED.notna().all()][::4]
    with pytest.warns(ls.LoadstoneWarning, match="lack"):
        filled = analysis.impute(GAPPED.drop(columns=absent), SHEET)
    assert (filled - LOGS)[absent].stack().std() < 0.8 * (LOGS - LOGS.mean())[absent].stack().std()


def test_a_model_of_the_first_format_imputes():
    folder = Path(__file__).parent / "format_1"
    data = pd.read_csv(folder / "gaps.tsv", sep="\t", index_col=0)
    more = data.mask(np.random.default_rng(0).random(data.shape) < 0.2)
    filled = ls.load(folder / "lasso.npz").impute(more)
    assert filled.notna().all(axis=None)
    assert np.nansum(np.square(filled - data)) < np.nansum(np.square(more.fillna(data.mean()) - data))


@pytest.mark.parametrize("features_in_rows", [True, False])
def test_the_command_writes_the_matrix_as_it_came_and_over_nothing_else(features_in_rows, tmp_path, monkeypatch):
    def run(command):
        with pytest.raises(SystemExit) as ended:
            main(command.split())
        return ended.value.code

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("loadstone.labelled_matrix._PART_CELLS", (1000, 1000))
    data = GAPPED.rename(index={"s0": "=1+1"})
    (analysis := ls.analyze(data, 2, **QUICK)).save("fit", report=False)
    (data.T if features_in_rows else data).to_csv("x.csv")
    Path("mine.tsv").write_text(mine := "feature\ts1\ng0\t1\n")

    assert [run(f"impute fit x.csv --out {out}") for out in ("y.tsv", "y.tsv", "mine.tsv", "x.csv")] == [0, 0, 2, 2]
    written = pd.read_csv("y.tsv", sep="\t", index_col=0)
    written = written.T if features_in_rows else written
    assert written.index[0] == "'=1+1"
    assert_allclose(written, analysis.impute(data), rtol=1e-9)
    assert Path("mine.tsv").read_text() == mine
