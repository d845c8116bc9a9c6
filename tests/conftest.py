"""Settings for the whole suite."""

import os


def pytest_configure(config):
    # Workers inherit this. With one on each core, more threads would only spin in each other's way.
    if config.getoption("numprocesses", None):
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
