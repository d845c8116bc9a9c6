"""Several views, beside mofapy2: planted factors, known traits, the prediction of a hidden view, time and memory."""

import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd

import loadstone as ls
from benchmarks import peers
from benchmarks.data import Studies
from benchmarks.harness import Table, duration, summary, timed
from benchmarks.view_measures import best_aucs, hidden_error, hide, read_views, recovery, right_entries

DRAWS = (
    (0, {"absent": 0}),
    (1, {"absent": 0.25}),
    (2, {"absent": 0.25}),
    (3, {"n": 80, "sizes": (2000, 500, 60)}),
    (4, {"n": 300, "sizes": (1000, 3000, 150)}),
)
SMALL = ({"n": 60, "sizes": (1500, 400, 50)}, {"n": 100, "sizes": (300, 300, 40)})
_SMALL_SEEDS = range(300, 310)
_KNOWN = {"breast_tcga": "subtype", "cll": "IGHV", "nutrimouse": "genotype", "scmt": "culture"}
_HIDINGS = 2


def run(studies: Studies) -> None:
    if studies.folder is None:
        return
    fits, runs = _planted(scenes := runpy.run_path(str(studies.folder.parent / "cases" / "scenes.py")))
    _small(scenes)
    summary("The fit against MOFA", fits + _real(studies.folder))
    summary("analyze without splits against MOFA, on planted factors", runs)
    _hidden(studies.folder)
    _memory()


def _fit_seconds(views: dict[str, pd.DataFrame]) -> float:
    return timed(partial(ls.MultiViewFactorAnalysis().fit, views))[0]


def _count(shares: np.ndarray) -> int:
    """MOFA keeps all the factors that it starts with, so count those with 1% of some view."""
    return int((shares > 0.01).any(axis=0).sum())


def _figures(ours: ls.Analysis, peer: peers.MofaViews, truth: pd.DataFrame, scenes: dict) -> np.ndarray:
    """Return the recovery, the count and the right entries, in a row for Loadstone and one for MOFA."""
    both = (ours.scores, ours.views[ours.factors.index].to_numpy()), (peer.scores, peer.shares)
    active = scenes["ACTIVE"]
    return np.array(
        [(recovery(x, truth), _count(shares), right_entries(x, shares, truth, active)) for x, shares in both]
    )


def _cells(figures: np.ndarray, digits: int) -> list[str]:
    return [f"{a:.{k}f} ({b:.{k}f})" for (a, b), k in zip(figures.T, (3, digits, digits), strict=True)]


def _small(scenes: dict) -> None:
    title = f"Small studies, mean of {len(_SMALL_SEEDS)} draws (MOFA's figure)"
    table = Table(title, "Draw", "Recovery", "Factors", "Right of 27", "Within 0.01 of MOFA")
    for sizes in SMALL:
        draws = (scenes["three_views"](seed, **sizes) for seed in _SMALL_SEEDS)
        found = np.array(
            [_figures(ls.analyze(x, n_splits=0), peers.mofa_views(x), truth, scenes) for x, truth in draws]
        )
        draw = f"{sizes['n']} x {' + '.join(f'{p:,}' for p in sizes['sizes'])}"
        table.row(draw, *_cells(found.mean(axis=0), 1), str((found[:, 0, 0] >= found[:, 1, 0] - 0.01).sum()))


def _planted(scenes: dict) -> tuple[list[float], list[float]]:
    columns = "Recovery", "Factors", "Right of 27", "Fit", "analyze", "MOFA", "Fit, times faster"
    table, fits, runs = Table("Nine planted factors in three views (MOFA's figure)", "Draw", *columns), [], []
    for seed, sizes in DRAWS:
        views, truth = scenes["three_views"](seed, **sizes)
        peer, fit = peers.mofa_views(views), _fit_seconds(views)
        whole, ours = timed(partial(ls.analyze, views, n_splits=0))
        fits.append(peer.seconds / fit)
        runs.append(peer.seconds / whole)
        absent = f"{sizes.get('absent', 0.25):.0%} absent"
        draw = f"{len(truth)} x {' + '.join(f'{view.shape[1]:,}' for view in views.values())}, {absent}"
        times = map(duration, (fit, whole, peer.seconds))
        table.row(draw, *_cells(_figures(ours, peer, truth, scenes), 0), *times, f"{fits[-1]:.0f}")
    return fits, runs


def _real(folder: Path) -> list[float]:
    columns = "Trait", "Mean best AUC", "Fit", "MOFA", "Times faster"
    table, ratios = Table("Real studies (MOFA's figure)", "Study", *columns), []
    for name, trait in _KNOWN.items():
        views, known = read_views(folder / name), pd.read_csv(folder / name / "samples.tsv", sep="\t", index_col=0)
        peer, fit, ours = peers.mofa_views(views), _fit_seconds(views), ls.analyze(views, n_splits=0)
        aucs = [best_aucs(each, known[trait].reindex(each.index)).mean() for each in (ours.scores, peer.scores)]
        ratios.append(peer.seconds / fit)
        times = duration(fit), duration(peer.seconds)
        table.row(name, trait, f"{aucs[0]:.3f} ({aucs[1]:.3f})", *times, f"{ratios[-1]:.0f}")
    return ratios


def _hidden(folder: Path) -> None:
    title = f"One view hidden in 30% of its samples, {_HIDINGS} times: squared error / the mean's"
    table, ratios = Table(title, "Study", "View", "Loadstone", "As it foretold", "Its worst", "MOFA"), []
    for name in ("breast_tcga", "nutrimouse"):
        for view in (views := read_views(folder / name)):
            errors = []
            for seed in range(_HIDINGS):
                left, hidden = hide(views, view, seed)
                ours = ls.analyze(left, transform="none", n_splits=0)  # so that both predict the values as given
                guesses = ours.impute(left)[view], peers.mofa_views(left).predictions[view]
                foretold = ours.views.at[view, "held_out_error"]
                errors.append([foretold, *(hidden_error(guess, hidden, left[view]) for guess in guesses)])
            foretold, own, peer = np.transpose(errors)
            ratios.append(own.mean() / peer.mean())
            table.row(name, view, *(f"{x:.2f}" for x in (own.mean(), foretold.mean(), own.max(), peer.mean())))
    print(f"\nLoadstone's error / MOFA's: mean {mean(ratios):.2f}, largest {max(ratios):.2f}")


def _memory() -> None:
    print("\n## Memory\n", flush=True)
    subprocess.run([sys.executable, Path(__file__).parent / "scripts" / "large_views.py"], check=True)
