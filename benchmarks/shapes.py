"""Every public function on a small, a usual and a ten-times input, and on odd shapes."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import loadstone as ls
from benchmarks.data import Studies, planted
from benchmarks.harness import Table, duration, timed

# Samples, features, factors, and how the array is stored.
SHAPES: dict[str, tuple[int, int, int, Callable[[np.ndarray], np.ndarray]]] = {
    "30 x 1,000, q = 3": (30, 1_000, 3, np.asarray),
    "150 x 15,000, q = 12": (150, 15_000, 12, np.asarray),
    "The same, float32 in Fortran order": (150, 15_000, 12, partial(np.asfortranarray, dtype=np.float32)),
    "150 x 150,000": (150, 150_000, 12, np.asarray),
    "1,500 x 15,000": (1_500, 15_000, 12, np.asarray),
    "6 x 10,000, q = 1": (6, 10_000, 1, np.asarray),
    "10,000 x 5, q = 1": (10_000, 5, 1, np.asarray),
    "1,000 x 1,000, q = 8": (1_000, 1_000, 8, np.asarray),
    "600 x 5,000, q = 100": (600, 5_000, 100, np.asarray),
}


def run(studies: Studies) -> None:
    table = None
    for label, (n, p, q, stored) in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            jobs = _jobs(stored(planted(n, p, q, seed=7)), q, folder)
            table = table or Table("Each function on data that nothing was tuned to", "Input", *jobs)
            table.row(label, *(duration(timed(job, seconds=0.3, most=5)[0]) for job in jobs.values()))


def _jobs(X: np.ndarray, q: int, folder: str) -> dict[str, Callable[[], Any]]:
    fit, frame, made = ls.FactorAnalysis(q).fit(X), pd.DataFrame(X).add_prefix("g"), {}
    return {
        "fit": partial(ls.FactorAnalysis(q).fit, X),
        "transform": partial(fit.transform, X),
        "lasso": partial(ls.PenalizedFactorAnalysis(q).fit, X),
        "adaptive": partial(ls.PenalizedFactorAnalysis(q, penalty="adaptive").fit, X),
        "choose q": partial(ls.choose_n_factors, X),
        "stability": partial(ls.stability, fit, X),
        "diagnose": partial(ls.diagnose, fit, X),
        "PCA": partial(ls.compare_with_pca, fit, X),
        "analyze": lambda: made.update(analysis=ls.analyze(frame, q)),
        "save": lambda: made["analysis"].save(folder),
        "load, project": lambda: ls.load(folder).project(frame),
    }
