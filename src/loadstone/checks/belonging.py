"""Which views a factor belongs to, and so in which samples it is measured."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from loadstone.checks.grades import agreement_lines
from loadstone.dataset.views import Dataset

_OF_THE_VIEW = 0.01  # of a view's variance
_OF_THE_BEST = 0.25  # of its squared loadings in the view that has most; among 10,000 genes a clear factor has 0.2%


def belongs(views: pd.DataFrame) -> np.ndarray:
    """Tell, from `Results.views`, where each factor matters: to the view, or to the factor. The mask is (views, q)."""
    shares = views.filter(regex=r"^F\d+$").to_numpy(dtype=float)
    squares = shares * views[["n_features"]].to_numpy()
    return np.asarray((shares >= _OF_THE_VIEW) | (squares > _OF_THE_BEST * squares.max(axis=0)))


def views_of_modules(modules: pd.DataFrame, views: pd.DataFrame) -> np.ndarray:
    """Return the (views, modules) mask of where the modules have features."""
    belonging, ends = np.zeros((len(views), len(modules)), dtype=bool), views["n_features"].cumsum()
    for k, positions in enumerate(modules["positions"]):
        belonging[np.searchsorted(ends, positions, side="right"), k] = True
    return belonging


def are_measured(held: np.ndarray, belonging: np.ndarray) -> np.ndarray:
    """Tell, from (n, views) and (views, k) masks, which samples have any of the views of each factor or module.

    The others' scores are near 0 for want of a measurement, and are no evidence of anything.
    """
    return np.asarray(held @ belonging | ~belonging.any(axis=0))


def own_samples(dataset: Dataset, belonging: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Gather the columns of a (views, k) mask by the samples that `are_measured`. Those are None if all are."""
    held = dataset.held()
    if held.all() or not belonging.size:
        yield np.arange(belonging.shape[1]), None
        return
    measured = are_measured(held, belonging).T
    for rows in {each.tobytes(): each for each in measured}.values():
        yield np.flatnonzero((measured == rows).all(axis=1)), None if rows.all() else np.flatnonzero(rows)


def own_agreement_lines(scores: np.ndarray, dataset: Dataset, belonging: np.ndarray) -> np.ndarray:
    """Return the (q,) `agreement_lines`, each for the samples in which its factor is measured."""
    lines, design = np.empty(scores.shape[1]), dataset.design
    for columns, rows in own_samples(dataset, belonging):
        own = (scores, design) if rows is None else (scores[rows], design.take(rows))
        lines[columns] = agreement_lines(*own)[columns]
    return lines
