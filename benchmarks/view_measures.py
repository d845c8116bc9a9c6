"""How well a fit of several views found what is known."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score


def view_files(folder: Path) -> dict[str, Path]:
    """Return a study's matrices by name."""
    return {path.name.removesuffix(".tsv.gz"): path for path in sorted(folder.glob("*.tsv.gz"))}


def read_views(folder: Path) -> dict[str, pd.DataFrame]:
    """Return a study's views, with samples in rows."""
    return {name: pd.read_csv(path, sep="\t", index_col=0).T for name, path in view_files(folder).items()}


def _matched(scores: pd.DataFrame, truth: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pair planted and found factors one to one. Return the positions of both, and their absolute correlations."""
    q, scores = truth.shape[1], scores / scores.abs().max()  # the squares of a factor that MOFA shuts off underflow
    found = np.nan_to_num(np.abs(np.corrcoef(truth.T, scores.loc[truth.index].T)[:q, q:]))
    planted, fitted = linear_sum_assignment(found, maximize=True)
    return planted, fitted, found[planted, fitted]


def recovery(scores: pd.DataFrame, truth: pd.DataFrame) -> float:
    """Return the mean correlation of the planted factors with their matches. One without a match counts 0."""
    return float(_matched(scores, truth)[2].sum() / truth.shape[1])


def right_entries(scores: pd.DataFrame, shares: np.ndarray, truth: pd.DataFrame, active: np.ndarray) -> int:
    """Count the entries of the (planted, views) mask `active` that the (views, q) `shares` get right at 1%."""
    planted, fitted, _ = _matched(scores, truth)
    found = np.zeros_like(active)
    found[planted] = shares.T[fitted] > 0.01
    return int((found == active).sum())


def best_aucs(scores: pd.DataFrame, labels: pd.Series) -> pd.Series:
    """Return, for each label, the AUC of the factor that best tells it from the rest, in either direction."""
    labels = labels.dropna()
    aucs = {x: [roc_auc_score(labels == x, scores.loc[labels.index, k]) for k in scores] for x in labels.unique()}
    return 0.5 + (pd.DataFrame(aucs) - 0.5).abs().max()


def hide(views: dict[str, pd.DataFrame], name: str, seed: int) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """Take 30% of the samples out of one view. Return what is left, and what was taken."""
    hidden = views[name].sample(frac=0.3, random_state=seed)
    return views | {name: views[name].drop(hidden.index)}, hidden


def hidden_error(guess: pd.DataFrame, hidden: pd.DataFrame, seen: pd.DataFrame) -> float:
    """Return the squared error of a `guess` over that of the means of what was `seen`, on the scale of the values."""
    return float(np.nanmean((guess - hidden) ** 2) / np.nanmean((seen.mean() - hidden) ** 2))
