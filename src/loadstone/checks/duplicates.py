"""Samples that are copies or technical replicates of each other.

Independent samples keep a distance, however alike their scores are, since each has noise of its own. Replicates share
that too. So among a replicate's neighbours, nearest first, comes a step to a far greater distance.
"""

from collections.abc import Iterator

import numpy as np

from loadstone.dataset.design import connected
from loadstone.dataset.views import Dataset
from loadstone.errors import examples, listed
from loadstone.matrix import Matrix
from loadstone.matrix.products import COLUMNS
from loadstone.notes import Note

MOST_FEATURES = 2_000  # so many give a distance to within 3%

_FEWEST_VALUES = 32  # on fewer, such as a patient's handful of mutations, unrelated samples agree by chance
_TELLING = 0.3  # standard deviations from its mean at which a value counts towards those
_MOST_REPLICATES = 32
_CLOSE = 0.4  # squared distance within a set, as a share of that to other samples: most of the variance is shared
_BY_CHANCE = 1e-3  # of a study of independent samples showing such a step
_FIRST_STEPS = 5  # which show how steps are sized near a sample
_MOST_COMPARED = 40  # samples that show the size of the noise
_ROUNDING = 1e-4  # of a squared distance in float32
_FEWEST_SETS = 3  # two tight clusters are what any strong effect makes


def replicate_pairs(Z: Matrix) -> np.ndarray:
    """Return (k, 2) positions of standardised samples: the first of each set of replicates, with each of the others."""
    (n, p), none = Z.shape, np.empty((0, 2), dtype=np.intp)
    if p < _FEWEST_VALUES or n <= _FEWEST_SETS:
        return none
    Z = Z.take(np.arange(0, p, -(-p // MOST_FEATURES)), COLUMNS)
    distances, eligible = _distances(Z)
    pairs = _close_pairs(distances, eligible, Z.shape[1], _CLOSE, _BY_CHANCE)
    if len(np.unique(pairs)) >= n / 3:  # in a study of replicates, the other sets need less proof
        pairs = np.vstack([pairs, _close_pairs(distances, eligible, Z.shape[1], _CLOSE**0.5, 1.0)])
    _, firsts, sets, sizes = np.unique(connected(pairs, n), return_index=True, return_inverse=True, return_counts=True)
    # A few large clusters are kinds of sample, such as tissues, and not repeats of one.
    if len(sizes) < max(_FEWEST_SETS, sizes.max() / 2):
        return none
    return np.unique(np.column_stack([firsts[sets], np.arange(n)])[firsts[sets] != np.arange(n)], axis=0)


def replicate_finding(dataset: Dataset, pairs: np.ndarray) -> Iterator[Note]:
    """Name the replicates, if there are any."""
    if sets := [dataset.samples([first, *pairs[pairs[:, 0] == first, 1]]) for first in np.unique(pairs[:, 0])]:
        shown = examples([f"({listed(names)})" for names in sets], 4)
        text = f"Some samples look like copies or technical replicates of each other: {shown}."
        yield Note("duplicated samples", text, "finding", tuple(name for names in sets for name in names))


def _distances(Z: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, n) mean squared differences over shared cells, and which pairs may be replicates."""
    z = Z.to_numpy()
    gram = z @ z.T
    if Z.has_gaps:
        seen = (z != 0).astype(z.dtype)
        squares, shared = (z * z) @ seen.T, seen @ seen.T
        levels = z.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
        telling = (seen * (np.abs(z - levels) > _TELLING)) @ seen.T  # a few cells agree easily if each sample is flat
    else:
        squares, shared = gram.diagonal()[:, None], np.asarray(z.shape[1], z.dtype)
        telling = (np.abs(z) > _TELLING).sum(axis=1, keepdims=True)
    both = squares + squares.T
    distances = np.where(shared >= _FEWEST_VALUES, (both - 2 * gram) / np.maximum(shared, 1), np.inf)
    np.fill_diagonal(distances, np.inf)
    # Two samples with little noise are close too, but do not correlate.
    return np.maximum(distances, _ROUNDING), (4 * gram > both) & (np.minimum(telling, telling.T) >= _FEWEST_VALUES)


def _close_pairs(distances: np.ndarray, eligible: np.ndarray, p: int, share: float, chance: float) -> np.ndarray:
    """Return the (k, 2) positions of the pairs whose distance is under this `share` of that to other samples."""
    n, count = len(distances), min(_MOST_REPLICATES, len(distances) - 1)
    nearest = np.sort(np.partition(distances, count - 1, axis=1)[:, :count], axis=1)
    steps = np.diff(np.log(np.where(np.isinf(nearest), np.nan, nearest)), axis=1)
    if not (is_step := steps > -np.log(share)).any():
        return np.empty((0, 2), dtype=np.intp)
    # Among independent samples the k-th step, times k, is exponential, with a scale that falls with the dimension.
    scaled = steps * np.arange(1, count)
    is_step &= scaled > np.nanmedian(scaled[:, :_FIRST_STEPS]) * np.log2(n / chance)
    reach = np.where(is_step.any(axis=1), nearest[np.arange(n), is_step.argmax(axis=1)], 0.0)
    pairs = np.argwhere((distances <= reach[:, None]) & eligible)
    # A strong factor makes steps too, around samples with like scores. But it brings none closer than noise allows.
    noise = _noise_distance(distances, connected(pairs, n), p)
    return pairs[distances[*pairs.T] < max(share * noise, 2 * _ROUNDING)]


def _noise_distance(distances: np.ndarray, sets: np.ndarray, p: int) -> float:
    """Return the distance between samples of different `sets` that is left without their leading components."""
    firsts = np.unique(sets, return_index=True)[1]
    firsts = firsts[np.argsort(distances[firsts].min(axis=1), kind="stable")]
    chosen = firsts[:: -(-len(firsts) // min(_MOST_COMPARED, p // 4))]
    among = distances[np.ix_(chosen, chosen)]
    if len(chosen) < _FEWEST_SETS or np.isinf(among).all():
        return 0.0
    among = np.where(np.isinf(among), np.median(among[np.isfinite(among)]), among) * (1 - np.eye(len(among)))
    centring = np.eye(len(among)) - 1 / len(among)
    return float(np.linalg.eigvalsh(-centring @ among @ centring)[1 : -(len(among) // 3)].mean())
