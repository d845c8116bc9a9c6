"""Every public function on a small, a usual and a ten-times input, and on odd shapes."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import loadstone as ls
from benchmarks.data import Studies, planted
from benchmarks.harness import Table, duration, timed

Jobs = dict[str, Callable[[], Any]]

USUAL, WIDER, TALLER = "150 x 15,000, q = 12", "150 x 150,000", "1,500 x 15,000"
# Samples, features, factors, and how the array is stored.
SHAPES: dict[str, tuple[int, int, int, Callable[[np.ndarray], np.ndarray]]] = {
    "30 x 1,000, q = 3": (30, 1_000, 3, np.asarray),
    USUAL: (150, 15_000, 12, np.asarray),
    "The same, float32 in Fortran order": (150, 15_000, 12, partial(np.asfortranarray, dtype=np.float32)),
    WIDER: (150, 150_000, 12, np.asarray),
    TALLER: (1_500, 15_000, 12, np.asarray),
    "6 x 10,000, q = 1": (6, 10_000, 1, np.asarray),
    "10,000 x 5, q = 1": (10_000, 5, 1, np.asarray),
    "1,000 x 1,000, q = 8": (1_000, 1_000, 8, np.asarray),
    "600 x 5,000, q = 100": (600, 5_000, 100, np.asarray),
}


def run(studies: Studies) -> None:
    _table("Each function on data that nothing was tuned to", _functions, list(SHAPES))
    _table("Each kind of study, by `analyze`", _studies, ["30 x 1,000, q = 3", USUAL, WIDER, TALLER])


def _table(title: str, jobs_of: Callable[[np.ndarray, int, str], Jobs], labels: Sequence[str]) -> None:
    table, times = None, {}
    for label in labels:
        n, p, q, stored = SHAPES[label]
        with tempfile.TemporaryDirectory() as folder:
            jobs = jobs_of(stored(planted(n, p, q, seed=7)), q, folder)
            table = table or Table(title, "Input", *jobs)
            times[label] = np.array([timed(job, seconds=0.3, most=5)[0] for job in jobs.values()])
            table.row(label, *map(duration, times[label]))
    for label, side in ((WIDER, "features"), (TALLER, "samples")):
        table.row(f"Growth with ten times the {side}", *(f"{x:.1f}" for x in times[label] / times[USUAL]))


def _functions(X: np.ndarray, q: int, folder: str) -> Jobs:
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


def _studies(X: np.ndarray, q: int, folder: str) -> Jobs:
    (n, p), rng, made = X.shape, np.random.default_rng(7), {}
    frame = pd.DataFrame(X).add_prefix("g").add_prefix("s", axis=0)
    sheet = pd.DataFrame({"arm": np.arange(n) % 2 == 0, "donor": np.arange(n) // 3}, frame.index)
    views = {"large": frame.iloc[n // 10 :, p // 10 :], "small": frame.iloc[: -n // 10, : p // 10]}
    logged = 0.5 * (frame - frame.mean()) / frame.std() + rng.normal(22, 2, p)
    gapped = logged.mask(logged + rng.normal(0, 0.5, X.shape) < 20.2)  # a fifth of the cells
    return {
        "views": partial(ls.analyze, views, q),
        "groups": partial(ls.analyze, frame, q, samples=sheet, groups="donor"),
        "protect": lambda: made.update(protected=ls.analyze(frame, q, samples=sheet[["arm"]], protect="arm")),
        "correct": lambda: made["protected"].correct(frame),
        "low-value gaps": lambda: made.update(gapped=ls.analyze(gapped, q)),
        "impute": lambda: made["gapped"].impute(gapped),
    }
