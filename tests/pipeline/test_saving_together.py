"""Saves that overlap or are killed leave one whole result."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import loadstone as ls
from loadstone.saving.folder import checksum, replace_results


def whole_record(folder):
    record = json.loads((folder / "run.json").read_text())
    assert {path.name: checksum(path) for path in folder.iterdir() if path.name != "run.json"} == record["files"]
    return record


def test_simultaneous_saves_leave_one_whole_result(tmp_path):
    def save(folder, study):
        names = ["model.npz", "scores.tsv", f"{study}.tsv"]
        replace_results(folder, dict.fromkeys(names, lambda path: path.write_text(study)), {"study": study})

    folders = [tmp_path / str(k) for k in range(50)]
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(save, [folder for folder in folders for _ in "ab"], "ab" * 50))
    for folder in folders:
        assert (folder / "scores.tsv").read_text() == whole_record(folder)["study"]


def test_a_kill_at_any_move_leaves_one_whole_result_that_loads(tmp_path, monkeypatch):
    first, second = (ls.analyze(np.random.default_rng(n).normal(size=(n, 6)), 1, n_splits=0) for n in (10, 12))
    folder, move, killed = first.save(tmp_path / "out", report=False), Path.replace, []
    runs = [whole_record(folder)["files"]]

    def moved(source, target):  # a kill leaves the folder as it is at that moment
        move(source, target)
        killed.append(shutil.copytree(folder, tmp_path / str(len(killed))))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", moved)
        runs.append(whole_record(second.save(folder, report=False))["files"])
    assert len(killed) > 20
    for copy in killed:
        files = {path.name: checksum(path) for path in copy.glob("[!.]*") if path.name != "run.json"}
        assert "model.npz" in files
        assert any(files.items() <= run.items() for run in runs)
    for copy in killed[:: len(killed) // 4]:
        assert len(ls.load(copy).scores) == whole_record(copy)["n_samples"] == 12
    assert whole_record(first.save(killed[1], report=False))["n_samples"] == 10
