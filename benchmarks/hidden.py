"""Hidden covariates beside Debian's sva: false discoveries, power and time."""

import runpy
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from scipy import stats

import loadstone as ls
from benchmarks.data import Studies
from benchmarks.harness import Table, duration, summary, timed

DRAWS = 20
SETTINGS = list(product((20, 40, 60), (0.0, 0.7)))  # samples, and confounding
Draw = tuple[pd.DataFrame, np.ndarray, np.ndarray]  # the data, the groups, and which features have an effect


def run(studies: Studies) -> None:
    if studies.folder is None or not shutil.which("Rscript"):
        print("\nThe hidden suite needs --data, and R with sva.")
        return
    _planted(studies)
    _gender(studies)
    least, q = variance_left(ls.analyze(path := studies.folder / "geuvadis_chr22.bed.gz", transform="rank"), path)
    print(
        f"\ngeuvadis_chr22: covariates.tsv has {q} factors, and leaves each gene {least:.0%} of its variance or more."
    )


def draws(studies: Studies, name: str, n: int, confounding: float) -> Iterator[Draw]:
    """Plant effects in a study. Counts are logged, and keep the genes that half of the samples detect."""
    scene = runpy.run_path(str(studies.folder.parent / "cases" / "scenes.py"))["hidden_confounding"]
    values = studies.matrix(name)
    if name == "pickrell":
        values = np.log2(1 + values[:, (values > 0).mean(axis=0) >= 0.5])
    return (scene(values, seed, n, confounding) for seed in range(DRAWS))


def tests(X: pd.DataFrame, group: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's t and p for the group, by least squares beside the scores."""
    terms = np.column_stack([group, np.ones(len(X)), scores])
    slopes, left, rank, _ = np.linalg.lstsq(terms, X)
    t = slopes[0] / np.sqrt(left / (len(X) - rank) * np.linalg.inv(terms.T @ terms)[0, 0])
    return t, 2 * stats.t.sf(np.abs(t), len(X) - rank)


def outcome(draw: Draw, scores: np.ndarray) -> tuple[float, float]:
    """Return the false share and the power at a false discovery rate of 5%."""
    X, group, changed = draw
    hits = stats.false_discovery_control(tests(X, group, scores)[1]) < 0.05
    return (hits & ~changed).sum() / max(hits.sum(), 1), hits[changed].mean()


def null_share(draw: Draw, adjust: Callable[[pd.DataFrame, np.ndarray], np.ndarray]) -> float:
    """Return the share of p-values under 0.05 in a study of the unaffected features alone."""
    X, group = draw[0].loc[:, ~draw[2]], draw[1]
    return np.mean(tests(X, group, adjust(X, group))[1] < 0.05)


def spread(X: pd.DataFrame, group: np.ndarray, scores: np.ndarray) -> float:
    """Return the robust standard deviation of the t statistics."""
    return stats.median_abs_deviation(tests(X, group, scores)[0], scale="normal")


def variance_left(analysis: ls.Analysis, path: Path) -> tuple[float, int]:
    """Return the least share of a feature's variance that the table of covariates leaves, and its factors."""
    values, table = analysis.correct(path, "none"), analysis.covariates
    left = np.linalg.lstsq(np.column_stack([np.ones(len(table)), table]), values)[1]
    return (left / len(values) / values.var(ddof=0)).min(), table.shape[1]


def whole_run(X: pd.DataFrame, group: np.ndarray) -> np.ndarray:
    """Return the scores that `loadstone fit --protect` writes."""
    return ls.analyze(X, samples=pd.DataFrame({"group": group}, X.index), protect="group", n_splits=0).scores


def _sva(studies: list[tuple[pd.DataFrame, np.ndarray]]) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each study's surrogate variables, and the seconds that R spent in `sva`."""
    with tempfile.TemporaryDirectory() as folder:
        stems = [Path(folder) / str(k) for k in range(len(studies))]
        for stem, (X, group) in zip(stems, studies, strict=True):
            X.to_numpy(np.float64).tofile(stem.with_suffix(".x"))
            np.savetxt(stem.with_suffix(".group"), group)
        subprocess.run(["Rscript", Path(__file__).parent / "scripts" / "sva.R", *stems], check=True)
        for stem, (X, _) in zip(stems, studies, strict=True):
            yield np.fromfile(stem.with_suffix(".sv")).reshape(len(X), -1), np.loadtxt(stem.with_suffix(".seconds"))[0]


def _planted(studies: Studies) -> None:
    ways = ("`--protect`", "`hidden_covariates`", "sva", "No adjustment")
    title = f"False share and power at an FDR of 5%, over {DRAWS} draws"
    table = Table(title, "Study", "n", "Confounding", *ways, "Null p < 0.05", "Time", "sva's time", "Ratio")
    ratios = []
    for name, (n, confounding) in product(("all", "pickrell"), SETTINGS):
        drawn = list(draws(studies, name, n, confounding))
        theirs, their_times = zip(*_sva([draw[:2] for draw in drawn]), strict=True)
        times, ours = zip(*(timed(partial(ls.hidden_covariates, *draw[:2]), most=3) for draw in drawn), strict=True)
        scores = [whole_run(*draw[:2]) for draw in drawn], ours, theirs, [np.empty((n, 0))] * DRAWS
        outcomes = ["{:.3f}, {:.3f}".format(*np.mean(list(map(outcome, drawn, each)), axis=0)) for each in scores]
        null = np.mean([null_share(draw, whole_run) for draw in drawn])
        ratios.append(median(their_times) / median(times))
        clocks = duration(median(times)), duration(median(their_times)), f"{ratios[-1]:.0f}x"
        table.row(name, n, confounding, *outcomes, f"{null:.1%}", *clocks)
    summary("`hidden_covariates` against sva", ratios)


def _gender(studies: Studies) -> None:
    X = pd.read_csv(studies.path("gender"), sep="\t", index_col=0).T
    sex = pd.factorize(pd.read_csv(studies.folder / "gender.samples.tsv", sep="\t", index_col=0).loc[X.index, "sex"])[0]
    ((theirs, _),) = _sva([(X, sex)])
    ways = {"`--protect`": whole_run(X, sex), "`hidden_covariates`": ls.hidden_covariates(X, sex), "sva": theirs}
    ways["No adjustment"] = np.empty((len(X), 0))
    Table("Robust spread of t for sex, on gender", *ways).row(
        *(f"{spread(X, sex, each):.2f}" for each in ways.values())
    )
