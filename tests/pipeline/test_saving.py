import csv
import errno
import json
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import logged

import loadstone as ls
from loadstone.report.methods import paragraph
from loadstone.results import Results
from loadstone.saving.tsv import write_tsv

FIRST_FORMAT = Path(__file__).parent / "format_1"
SECOND_FORMAT = Path(__file__).parent / "format_2"
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =2", '=HYPERLINK("x","y")']


@pytest.fixture(scope="module")
def analysis():
    X, planted = logged(30, 60)
    X.iloc[:, 50:54] += np.random.default_rng(1).normal(size=(30, 1))  # a module
    X.index, X.columns = [*FORMULAS, *X.index[6:]], [*FORMULAS, "007", "NA", *X.columns[8:]]
    traits = {
        "=trait": np.where(planted[:, 0] > 0, "=a", "@b"),
        "batch": np.arange(30) % 3,
        "day": pd.date_range("2020-01-01", periods=30),
        "mixed": [1, "a", None] * 10,
    }
    options = {
        "samples": pd.DataFrame(traits, X.index),
        "categorical": "batch",
        "gene_sets": {"=set": list(X.columns[:9])},
    }
    return ls.analyze(X, 2, penalty="lasso", n_splits=2, **options)


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="\t"))


def test_every_table_survives_saving(analysis, tmp_path):
    loaded = ls.load(analysis.save(tmp_path, report=False))
    assert (loaded.run, loaded.verdict) == (analysis.run, analysis.verdict)
    for field in fields(Results):
        if isinstance(table := getattr(analysis, field.name), pd.DataFrame):
            pd.testing.assert_frame_equal(
                getattr(loaded, field.name),
                table,
                check_exact=True,
                check_dtype=False,
                check_column_type=False,
                obj=field.name,
            )
    with np.load(tmp_path / "model.npz", allow_pickle=False) as archive:
        assert dict(archive)["feature_ids"][:6].tolist() == FORMULAS


def test_no_cell_of_any_table_is_a_formula(analysis, tmp_path):
    for path in analysis.save(tmp_path, report=False).glob("*.tsv"):
        for cell in (cell for row in cells(path) for cell in row):
            if cell.lstrip().startswith(tuple("=+-@")):
                assert np.isfinite(float(cell))
    loadings = cells(tmp_path / "loadings.tsv")
    assert [row[0] for row in loadings[1:9]] == [*(f"'{name}" for name in FORMULAS), "007", "NA"]
    assert sum(row.count("0") for row in loadings) == (analysis.loadings == 0).sum().sum() > 0


def test_cells_are_written_as_worked_by_hand(tmp_path):
    columns = {"=x": [-0.0, 1 / 3, np.nan, -2.5e-200], "n": [1, -2, 3, 4], "text": ["a\tb", None, "-1", 'say "é"']}
    write_tsv(pd.DataFrame(columns, pd.Index(list("abcd"), name="id")), tmp_path / "t.tsv")
    expected = 'id\t\'=x\tn\ttext\na\t0\t1\t"a\tb"\nb\t0.3333333333\t-2\t\nc\t\t3\t-1\nd\t-2.5e-200\t4\t"say ""é"""\n'
    assert (tmp_path / "t.tsv").read_bytes() == expected.encode()


def test_stale_files_of_ours_go_and_all_others_stay(analysis, tmp_path):
    analysis.save(tmp_path, report=False)
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "report.html").write_text("mine too")
    replace(analysis, run=analysis.run | {"enrichment": None}).save(tmp_path, report=False)
    listed = json.loads((tmp_path / "run.json").read_text())["files"]
    assert "enrichment.tsv" not in listed
    assert set(contents(tmp_path)) == {*listed, "run.json", "notes.txt", "report.html"}


@pytest.mark.parametrize("name", ["samples.tsv", "run.json"])
@pytest.mark.parametrize("after_a_run", [False, True])
def test_a_file_that_only_has_our_name_is_not_overwritten(analysis, tmp_path, name, after_a_run):
    if after_a_run:
        analysis.save(tmp_path, report=False)
    (tmp_path / name).write_text('{"mine": 1}')
    before = contents(tmp_path)
    with pytest.raises(ls.InputError, match=r"would overwrite"):
        analysis.save(tmp_path, report=False)
    assert contents(tmp_path) == before


def test_the_input_is_not_overwritten_though_we_wrote_it(tmp_path):
    ls.analyze(logged(30, 20)[0], 3, n_splits=0).save(tmp_path, report=False)
    with pytest.raises(ls.InputError, match=r"holds scores\.tsv"):
        ls.analyze(tmp_path / "scores.tsv", 0).save(tmp_path, report=False)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
@pytest.mark.parametrize(("step", "call"), [("os.fsync", 3), ("pathlib.Path.replace", 2), ("pathlib.Path.replace", 17)])
def test_a_failure_at_any_step_leaves_the_earlier_results_whole(analysis, tmp_path, monkeypatch, failure, step, call):
    before, calls, move = contents(analysis.save(tmp_path, report=False)), [], Path.replace

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == call:
            raise failure
        return move(*arguments) if len(arguments) == 2 else None

    monkeypatch.setattr(step, failing)
    with pytest.raises(type(failure)):
        replace(analysis, scores=-analysis.scores, loadings=-analysis.loadings).save(tmp_path, report=False)
    assert contents(tmp_path) == before


def test_a_model_of_the_first_format_gives_its_scores():
    scores = ls.load(FIRST_FORMAT).project(FIRST_FORMAT / "counts.tsv", samples=FIRST_FORMAT / "sheet.tsv")
    assert_allclose(scores, pd.read_csv(FIRST_FORMAT / "scores.tsv", sep="\t", index_col=0), atol=1e-8)


@pytest.mark.parametrize("name", ["oblique", "lasso", "adaptive"])
def test_other_models_of_the_first_format_save_again_and_give_their_scores(name, tmp_path):
    first = ls.load(FIRST_FORMAT / f"{name}.npz")
    again = ls.load(first.save(tmp_path))
    assert again.findings.equals(first.findings)
    assert "Gaps are 88 cells" in paragraph(again)
    expected = pd.read_csv(FIRST_FORMAT / "gaps.scores.tsv", sep="\t", index_col=[0, 1]).loc[name]
    assert_allclose(again.project(FIRST_FORMAT / "gaps.tsv"), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "data"),
    [("views", {view: SECOND_FORMAT / f"{view}.tsv" for view in "ab"}), ("protected", SECOND_FORMAT / "b.tsv")],
)
def test_models_of_the_second_format_save_again_and_give_their_scores(name, data, tmp_path):
    again = ls.load(ls.load(SECOND_FORMAT / f"{name}.npz").save(tmp_path))
    expected = pd.read_csv(SECOND_FORMAT / "scores.tsv", sep="\t", index_col=[0, 1]).loc[name]
    assert_allclose(again.project(data, samples_in="rows"), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": np.array(3)}, "version 3, from a newer Loadstone"),
        ({"scorer_score_map": np.zeros((3, 2))}, "damaged"),
        ({"header": np.array([print], dtype=object)}, "damaged"),
    ],
)
def test_a_newer_or_inconsistent_model_is_refused(tmp_path, change, message):
    with np.load(FIRST_FORMAT / "model.npz") as archive:
        np.savez(tmp_path / "model.npz", **{**archive, **change})
    with pytest.raises(ls.InputError, match=message):
        ls.load(tmp_path)


def test_a_damaged_model_is_refused_or_else_unharmed(tmp_path):
    rng, whole = np.random.default_rng(0), np.fromfile(FIRST_FORMAT / "model.npz", dtype=np.uint8)
    expected, refused = ls.load(FIRST_FORMAT), 0
    for trial in range(150):
        damaged = whole[: rng.integers(len(whole))] if trial % 3 == 0 else whole.copy()
        if trial % 3:  # the zip's directory is at the end
            damaged[-1 - rng.integers(len(whole) if trial % 3 == 1 else 3000)] ^= rng.integers(1, 256, dtype=np.uint8)
        damaged.tofile(tmp_path / "model.npz")
        try:
            loaded = ls.load(tmp_path)
        except ls.InputError:
            refused += 1
        else:
            assert loaded.scores.equals(expected.scores)
            assert loaded.standard_errors.equals(expected.standard_errors)
    assert refused > 100
