"""Which features are fitted: those that are detected often enough, the markers of rare cells, and the most variable."""

from math import ceil

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.preprocessing.survey import Margin

_FEWEST_CELLS = 3  # that show a marker
_DETECTED_IN_CELLS = 0.5  # of the common features' values; in bulk samples it is 0.7 or more
# Each feature that is added raises the noise that a factor must pass. So many raise it by a sixth at most.
_MARKER_SHARE, _MARKERS = 0.25, 1_000
_LEVELS, _AT_EACH_LEVEL = 20, 20  # the most points of the trend, and the fewest features behind each


def usable_features(detections: Margin, n: int, ids: pd.Index, min_detected: float | None) -> np.ndarray:
    """Return the positions of the features that are observed and detected often enough, and note the others.

    `detections` are the features' margins over `n` samples, in which a value that is not detected is zero.
    """
    # 5% of a study, so that one group's features stay; but in an atlas, a cell type may be far rarer than that.
    usual = max(min(_FEWEST_CELLS, ceil(n / 2)), min(ceil(n / 20), 50), n // 1000)
    least_observed = min(usual, int(detections.observed.max()))
    least_detected = usual if min_detected is None else ceil(round(min_detected * n, 6))
    gappy = detections.observed < least_observed
    rare = (detections.nonzero < least_detected) & ~gappy
    markers = _markers(detections, rare, ~(gappy | rare)) if min_detected is None else np.empty(0, dtype=np.intp)
    rare[markers] = False
    for left, verb, least in ((gappy, "observed", least_observed), (rare, "detected", least_detected)):
        notes.set_aside(f"{verb} in fewer than {counted(least, 'sample')}", features=ids[left])
    if gappy.any():
        what = f"{counted(int(gappy.sum()), 'feature')} observed in fewer than {counted(least_observed, 'sample')}"
        notes.warn("step", f"Set aside {what}: {examples(ids[gappy])}.")
    if rare.any():
        what = f"{int(rare.sum()):,} of {counted(len(ids), 'feature')}"
        but = f", but kept {len(markers):,} as rare that may mark rare cells" * (len(markers) > 0)
        notes.remark("step", f"Dropped {what}, detected in fewer than {counted(least_detected, 'sample')}{but}.")
    if (gappy | rare).all():
        raise InputError(f"No feature is detected in {counted(least_detected, 'sample')}. Lower --min-detected.")
    return np.flatnonzero(~(gappy | rare))


def _markers(detections: Margin, rare: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Return the positions of the `rare` features that stand highest where they are detected, if most values are not.

    A stray read comes alone, while the few cells that express a marker have several reads of it. That needs molecules
    to be counted. Where one is amplified to any height, as in FPKM, the highest rare features are the worst strays.
    """
    counts = detections.nonzero
    candidates = np.flatnonzero(rare & (counts >= _FEWEST_CELLS))
    if not candidates.size or counts[common].sum() > _DETECTED_IN_CELLS * detections.observed[common].sum():
        return candidates[:0]
    heights = np.log(detections.total[candidates] / counts[candidates])
    evidence = ((heights - np.median(heights)) * np.sqrt(counts[candidates])).round(9)
    room = max(int(_MARKER_SHARE * common.sum()), _MARKERS)
    if len(candidates) <= room:
        return candidates
    if np.ptp(np.quantile(heights, [0.25, 0.75])) > np.log(2):  # the usual ones differ more than one read and two do
        return candidates[:0]
    # Ties go together, so that the order of the features decides nothing.
    return candidates[evidence > np.sort(evidence)[-room - 1]]


def excess_variation(levels: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return how far each of (p,) `variances` is above that of the quiet features of its mean level.

    `levels` are above the value that stands for "not detected". The excess is in units of the quiet features' standard
    deviation: its plain size would favour noisy features, and a ratio those that are seen too rarely to be measured.
    """
    varying = np.flatnonzero((levels > 0) & (variances > 0))
    if len(varying) < 2 * _AT_EACH_LEVEL:
        return variances
    order = varying[np.argsort(levels[varying], kind="stable")]
    x, y = np.log(levels[order]), np.log(variances[order])
    cuts = np.searchsorted(x, np.linspace(x[0], x[-1], _LEVELS + 1)[1:-1])
    cuts = np.unique(np.clip(cuts // _AT_EACH_LEVEL, 1, len(x) // _AT_EACH_LEVEL - 1)) * _AT_EACH_LEVEL
    knots = [np.median(part) for part in np.split(x, cuts)]
    middle = np.interp(x, knots, [np.median(part) for part in np.split(y, cuts)])
    quiet = np.exp(middle + np.interp(x, knots, [np.quantile(part, 0.25) for part in np.split(y - middle, cuts)]))
    excess = np.full(len(levels), -np.inf)
    excess[order] = (variances[order] - quiet) / np.sqrt(quiet)
    return excess
