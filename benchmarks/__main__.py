"""Time Loadstone beside its peers, in one run and on two cores, and score it against what is known."""

import argparse
import os
import platform
import warnings
from importlib import import_module, metadata
from pathlib import Path

CORES = 2
SUITES = (
    "likelihood",
    "penalized",
    "gaps",
    "checks",
    "grades",
    "groups",
    "cells",
    "hidden",
    "views",
    "pipeline",
    "whole_run",
    "shapes",
    "scale",
    "truth",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all of them by default")
    parser.add_argument("--data", type=Path, help="folder of the real studies, beside cases/; else those are skipped")
    parser.add_argument(
        "--only", nargs="+", default=(), metavar="NAME", help="topics or studies of truth and whole_run"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")

    # Before NumPy loads, so that every library and child process sees the same two cores.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
        os.environ[name] = str(CORES)
    warnings.simplefilter("ignore")

    from benchmarks.data import Studies

    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("loadstone", "numpy", "scipy", "scikit-learn"))
    print(f"Python {platform.python_version()} on {platform.machine()}, {CORES} cores; {versions}")
    for suite in arguments.suites or SUITES:
        options = {"only": arguments.only} if suite in ("truth", "whole_run") else {}
        import_module(f"benchmarks.{suite}").run(Studies(arguments.data), **options)


if __name__ == "__main__":
    main()
