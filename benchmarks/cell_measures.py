"""How well an analysis of single cells agrees with their labels."""

from typing import Any

import numpy as np
import pandas as pd

import loadstone as ls
from loadstone import fitting, notes
from loadstone.analysis import inputs
from loadstone.matrix import as_matrix
from loadstone.options import Options

TYPES = {"kang_ifnb": "celltype", "pbmc_facs": "subpop"}
LEFT_OUT = ("B cell", "NK cell", "CD14+")
DETECTED = (0.005, 0.02, 0.05, 0.2)

_FEWEST_CELLS, _NEIGHBOURS = 4, 15


def precisions(scores: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    """Return the factor that ranks each type's cells best, at either end, and its average precision."""
    from sklearn.metrics import average_precision_score

    rows, sizes = {}, labels.value_counts()
    for label in sizes.index[sizes >= _FEWEST_CELLS]:
        ends = ((average_precision_score(labels == label, sign * scores[k]), k) for k in scores for sign in (1, -1))
        rows[label] = max(ends)
    return pd.DataFrame.from_dict(rows, orient="index", columns=["precision", "factor"])


def neighbours(places: Any) -> np.ndarray:
    """Return the positions of each cell's nearest others."""
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(np.asarray(places)).kneighbors(return_distance=False)


def accuracy(places: Any, labels: pd.Series) -> float:
    """Return the share of a type's cells whose neighbours vote for it, averaged over the types."""
    codes = pd.factorize(labels, sort=True)[0]
    votes = np.eye(codes.max() + 1)[codes[neighbours(places)]].sum(axis=1).argmax(axis=1)
    return float(pd.Series(votes == codes).groupby(codes).mean().mean())


def strangers(cells: Any, label: str, seed: int = 0) -> tuple[float, float, tuple[str, ...]]:
    """Fit the other types of a random half of the cells, and project the other half.

    Return the shares of the strangers and of the others that are flagged, and the genes of the largest set.
    """
    is_stranger = (cells.obs["subpop"] == label).to_numpy()
    is_new = np.random.default_rng(seed).random(len(cells)) < 0.5
    with notes.collected() as told:
        flags = ls.analyze(cells[~is_new & ~is_stranger].copy(), n_splits=0).project(cells[is_new].copy(), misfit=True)[
            "poor_fit"
        ]
    sets = sorted((note for note in told if note.kind == "strangers"), key=lambda note: len(note.samples))
    genes = sets[-1].features if sets else ()
    return flags[is_stranger[is_new]].mean(), flags[~is_stranger[is_new]].mean(), genes


def fit_alone(cells: Any, q: int) -> np.ndarray:
    """Preprocess, fit and score as `analyze` does, without its checks."""
    options = Options(cells, q)
    with notes.collected():
        dataset, steps = inputs.dataset_of(inputs.read_study(options), as_matrix, lambda matrix: matrix, options)
        return fitting.fit(dataset, inputs.method_for(dataset, steps, options)).scorer.scores(dataset)
