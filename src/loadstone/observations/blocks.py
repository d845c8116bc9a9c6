"""Blocks of gaps: sets of features that a group of samples lacks altogether, as a plex or a platform does."""

import numpy as np

FEWEST_SAMPLES = 2

_FEWEST_FEATURES = 8
_SHARP = 4.0  # features that the whole group lacks, over those that nearly all of it lack
_NEARLY = 0.25  # of the group may have such a feature, or else one sample
_MISSES = 2  # seeds that may lead to no block before the search ends


def groups_lacking_features(gaps: np.ndarray) -> list[np.ndarray]:
    """Return disjoint groups of rows of an (n, p) mask of `gaps`, each of which lacks some columns that others have.

    A limit of detection also hides a feature from a whole group, but then it hides many from nearly all of it. A block
    has a sharp edge.
    """
    n = len(gaps)
    rates = gaps.mean(axis=0, dtype=np.float32)
    gaps, rates = np.ascontiguousarray(gaps[:, used := (rates * n > FEWEST_SAMPLES - 0.5) & (rates < 1)]), rates[used]
    if gaps.shape[1] < _FEWEST_FEATURES:
        return []
    surprises, residuals = -np.log(rates), gaps - rates
    residuals /= np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-6)
    alike = residuals @ residuals.T
    # Samples with no gaps are alike too. So a seed must share surprising gaps with its neighbour.
    nearest = (alike - 2 * np.eye(n)).argmax(axis=1)
    promise = alike[range(n), nearest] * np.sqrt((gaps & gaps[nearest]) @ surprises)
    groups, free, tried, misses = [], np.ones(n, dtype=bool), np.zeros(n, dtype=bool), 0
    for seed in np.argsort(-promise, kind="stable"):
        if tried[seed]:
            continue
        order = np.flatnonzero(free)[np.argsort(-alike[seed, free], kind="stable")]
        own = np.flatnonzero(gaps[seed])
        # Add the samples from the most alike on, and stop where their common gaps are least likely to be chance.
        runs = np.vstack([gaps[order][:, own], np.zeros(len(own), dtype=bool)]).argmin(axis=0)
        evidence = np.cumsum(np.bincount(runs, surprises[own], len(order) + 1)[::-1])[::-1]
        group = order[: max(int((evidence * (np.arange(len(evidence)) - 1)).argmax()), FEWEST_SAMPLES)]
        tried[group] = True
        if FEWEST_SAMPLES <= len(group) < n and _is_sharp(gaps, group):
            groups.append(np.sort(group))
            free[group] = False
        elif (misses := misses + 1) > _MISSES:
            break
    return groups


def _is_sharp(gaps: np.ndarray, group: np.ndarray) -> bool:
    inside = gaps[group].sum(axis=0)
    common = 2 * (gaps.sum(axis=0) - inside) <= len(gaps) - len(group)  # seen in half of the other samples
    short = len(group) - inside[common]
    whole, nearly = (
        np.count_nonzero(short == 0),
        np.count_nonzero((short > 0) & (short <= max(_NEARLY * len(group), 1))),
    )
    return bool(whole >= _FEWEST_FEATURES + _SHARP * nearly)
