"""The one, two or three samples that make a factor by themselves."""

import numpy as np

from loadstone.checks.residuals import ONE_SAMPLE
from loadstone.dataset.views import Dataset

_MOST_MAKERS = 3
_FEW = 5  # the makers are under one in so many samples: more are a group of the study
_APART = 3.0  # their distance from the median, on average, over that of the next sample


def makers(scores: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Return the positions of the samples that make a factor with these (n,) scores, or none.

    They hold over half of its variance. Two or three must also stand apart from all the others, since they would
    otherwise be the first of a rare kind, or the end of a long tail.
    """
    squares, distances = np.square(scores - scores.mean()), np.abs(scores - np.median(scores))
    most = min(_MOST_MAKERS, (len(scores) - 1) // _FEW)
    order = np.argpartition(-distances, np.arange(most + 1))[: most + 1]
    steps = distances[order[:-1]] / np.maximum(distances[order[1:]], 1e-12)
    top = order[: steps.argmax() + 1] if most else order[:0]
    if len(top) > 1 and squares[top].sum() > ONE_SAMPLE * squares.sum():
        is_apart = distances[top].mean() > _APART * distances[order[len(top)]]
        if is_apart and not _are_designed(top, dataset):
            return top
    return np.flatnonzero(squares > ONE_SAMPLE * squares.sum())


def _are_designed(samples: np.ndarray, dataset: Dataset) -> bool:
    """Tell whether these are the independent replicates of one condition: all the samples with some trait's value."""
    groups = dataset.design.groups
    if dataset.traits is None or (groups is not None and np.ptp(groups[samples]) == 0):
        return False
    columns = (column for _, column in dataset.traits.items() if column.iloc[samples].nunique(dropna=False) == 1)
    return any((column == column.iloc[samples[0]]).sum() == len(samples) for column in columns)
