"""Time Loadstone beside its peers, in one run and on two cores."""

import argparse
import os
import platform
import warnings
from importlib import import_module, metadata
from pathlib import Path

CORES = 2
SUITES = ("likelihood", "penalized", "checks", "pipeline", "shapes", "scale")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all of them by default")
    parser.add_argument(
        "--data", type=Path, help="folder with all.tsv.gz and hsmm.tsv.gz; else their cases are skipped"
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
        import_module(f"benchmarks.{suite}").run(Studies(arguments.data))


if __name__ == "__main__":
    main()
