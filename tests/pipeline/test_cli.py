import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import counts, logged

import loadstone as ls
from loadstone.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command):
        with pytest.raises(SystemExit) as exit:
            main(command.split())
        return exit.value.code, "".join(capsys.readouterr())

    return run


def write(X, name="X.tsv"):
    X.T.rename_axis("gene").to_csv(name, sep="\t")


def table(path):
    return pd.read_csv(path, sep="\t", index_col=0)


def test_the_demo_finds_the_diagnosis_and_ends_with_the_report(run):
    status, text = run("demo")
    assert status == 0
    assert text.endswith(f"{Path('loadstone-demo', 'report.html')}\n")
    assert "S21" in text
    assert "Golub et al." in text
    factors = table("loadstone-demo/factors.tsv")
    assert "reproducible" in factors.loc[factors["best_trait"] == "leukemia", "grade"].tolist()
    assert json.loads(Path("loadstone-demo/run.json").read_text())["command"] == "loadstone demo"
    assert "leukemia" in ls.load("loadstone-demo")._repr_html_()


def test_fit_project_and_compare(run):
    write(counts(30, 220)[0])
    assert run("fit X.tsv --out a --splits 0 --no-report")[0] == 0
    assert run("fit X.tsv --out b --factors 2 --penalty mcp --strength 0.3 --splits 0 --no-report")[0] == 0
    assert table("a/loadings.tsv").columns.tolist() == ["F1", "F2"]
    for _ in range(2):  # its own earlier output is replaced
        assert run("project a X.tsv --out new.tsv")[0] == 0
    assert_allclose(table("new.tsv"), table("a/scores.tsv"), atol=1e-8)
    for taken in ("X.tsv", "a/scores.tsv", "a/factors.tsv", "a"):
        assert run(f"project a X.tsv --out {taken}")[0] == 2
    assert "and 2 reach 0.6" in run("compare a b")[1]


@pytest.mark.parametrize(("name", "separator"), [("p.tsv", "\t"), ("p.csv", ","), ("p.tsv.gz", "\t")])
def test_scores_are_what_their_name_says_and_never_replace_other_scores(run, name, separator):
    X = logged(12, 30)[0].rename(index={"s0": "a,b"})
    for matrix, values in {"X.tsv": X, "fewer.tsv": X[1:], "same_ids.tsv": X + 0.1}.items():
        write(values, matrix)
    run("fit X.tsv --out a --factors 2 --splits 0 --no-report")
    for extra in ("", "--misfit", ""):
        assert run(f"project a X.tsv --out {name} {extra}")[0] == 0
    for other in ("fewer.tsv", "same_ids.tsv"):
        assert "holds other scores" in run(f"project a {other} --out {name}")[1]
    pd.testing.assert_frame_equal(pd.read_csv(name, sep=separator, index_col=0), table("a/scores.tsv"))
    assert "written as text" in run("project a X.tsv --out p.xlsx")[1]


def test_a_failed_write_names_the_place_and_a_remedy(run, monkeypatch, tmp_path):
    def fail(descriptor):
        raise OSError(errno.EFBIG, "File too large")

    write(logged(12, 30)[0])
    monkeypatch.setattr(os, "fsync", fail)
    assert f"File too large ({tmp_path / 'a'}). Free some" in run("fit X.tsv --out a --splits 0 --no-report")[1]


@pytest.mark.parametrize(("n", "p", "q"), [(6, 5, "auto"), (6, 5, 1), (3, 2, 1), (30, 40, 0)])
def test_tiny_and_empty_models_are_ordinary(run, n, p, q):
    write(logged(n, p)[0])
    assert run(f"fit X.tsv --out a --factors {q}")[0] == 0
    assert run("project a X.tsv --out new.tsv")[0] == run("compare a a")[0] == 0
    assert_allclose(table("new.tsv").to_numpy(float), table("a/scores.tsv").to_numpy(float), atol=1e-8)


def test_gaps_and_empty_rows_are_told_and_leave_no_nan(run):
    X = logged(30, 50)[0].assign(g0=2.0, g1=np.nan)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    X.loc["s3"] = np.nan
    write(X)
    status, text = run("fit X.tsv --out a --splits 2 --no-report")
    assert status == 0
    assert all(words in text for words in ("Set aside 1 feature", "observed: s3", "constant", "Gaps are"))
    for name in ("scores", "loadings", "features"):
        assert table(f"a/{name}.tsv").notna().all(axis=None)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.tsv --out a", "does not exist"),
        ("fit two.tsv --out a", "at least 3 samples"),
        ("fit X.tsv --out a --factors 2.5", "whole number"),
        ("fit X.tsv --out a --factors 50", "largest possible number is 8"),
        ("fit absent.tsv --out X.tsv/a", "is not a folder"),
        ("project . X.tsv --out s.tsv", "holds no model.npz"),
    ],
)
def test_bad_input_gets_a_message_and_status_2(run, command, message):
    write(logged(10, 20)[0])
    write(logged(2, 20)[0], "two.tsv")
    status, text = run(command)
    assert (status, sorted(path.name for path in Path().iterdir())) == (2, ["X.tsv", "two.tsv"])
    assert message in text


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 2)])
def test_an_interruption_or_a_full_disk_ends_in_one_line(run, monkeypatch, failure, status):
    def fail(*arguments, **options):
        raise failure

    monkeypatch.setattr("loadstone.cli.actions.run", fail)
    found, text = run("demo")
    assert (found, text.count("\n")) == (status, 1)


def test_ids_are_neither_markup_nor_escapes_nor_too_much_for_ascii(tmp_path):
    write(logged(12, 3, q=1)[0].set_axis(["[/red]", "\x1b[2Jx", "β:smile:"], axis=1), tmp_path / "X.tsv")
    command = [sys.executable, "-m", "loadstone", "fit", "X.tsv", "--out", "a", "--factors", "1", "--no-report"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert all(name in done.stdout for name in (b"[/red]", rb"\x1b[2Jx", rb"\u03b2:smile:"))


def test_help_imports_nothing_heavy(run):
    command = [sys.executable, "-X", "importtime", "-m", "loadstone", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--sample-noise" in done.stdout
    assert "numpy" not in done.stderr
    assert run("--version") == (0, f"loadstone {ls.__version__}\n")
