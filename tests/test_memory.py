"""The budget heeds the limit of the job that the process runs in."""

import sys

import pytest

from loadstone import memory


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/slurm/job_7/step_0", {"slurm/job_7/memory.max": "3000000", "slurm/job_7/step_0/memory.max": "max"}),
        ("0::/user.slice/run.scope", {"user.slice/run.scope/memory.high": "3000000", "other/memory.max": "5"}),
        ("5:cpu:/\n4:memory:/slurm/job_7\n0::/", {"memory/slurm/job_7/memory.limit_in_bytes": "3000000"}),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "3000000"}),
    ],
)
def test_the_limit_of_a_control_group_or_its_parent_counts(groups, limits, tmp_path, monkeypatch):
    for name, text in (limits | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert list(memory._cgroup_limits()) == [3_000_000]
    assert memory.budget() == 0  # this process holds more already
