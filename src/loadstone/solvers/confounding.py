"""How much of a trait's effects on the features is the work of factors that go with the trait.

If the factors move by A for a unit of the trait, its effects are B = ΛA + D. Most features have no direct effect D,
so A is a robust regression of B on Λ (Wang, Zhao, Hastie and Owen 2017).
"""

import numpy as np

from loadstone.numerics.arrays import row_squares

_BEYOND = 2.8e-6  # the chance that noise passes the bisquare's end: for one column, the usual 4.685 deviations
_MOST_STEPS, _SETTLED = 50, 1e-3  # the change in A, in units of the trait's own standard error


def carried(loadings: np.ndarray, effects: np.ndarray, n: int) -> np.ndarray:
    """Return the (q, m) part A of each factor that goes with each of a trait's columns.

    Parameters
    ----------
    loadings : (p, q) array
        In units of each feature's noise, from a regression on `n` samples' orthogonal scores of variance 1.
    effects : (p, m) array
        In the same units, with independent errors of variance 1.
    """
    from scipy.special import chdtri

    (p, m), moved = effects.shape, np.zeros((loadings.shape[1], effects.shape[1]))
    (end, middle), reached = chdtri(m, [_BEYOND, 0.5]), np.zeros(p)
    for _ in range(_MOST_STEPS):
        weighted = loadings.T * np.square(1 - reached)
        # A loading's error moves its feature's weight too, so it counts by the slope of the bisquare (Stein's lemma).
        error = max((1 - reached) @ (1 - (1 + 4 / m) * reached), 0.0) / n
        before, moved = moved, without_error(weighted @ loadings, error) @ (weighted @ effects)
        if np.abs(moved - before).max(initial=0.0) < _SETTLED:
            break
        misses = row_squares(effects - loadings @ moved)
        reached = np.minimum(misses / (end * max(np.median(misses) / middle, 1e-12)), 1)
    return moved


def without_error(gram: np.ndarray, error: float) -> np.ndarray:
    """Return the inverse of the loadings' Gram matrix, less the `error` that their estimation adds to its diagonal.

    A regression on loadings with their error would find too little of each factor. But no factor counts as weaker
    than the strongest that noise alone makes, whose size is (1 + √error)².
    """
    sizes, axes = np.linalg.eigh(gram)
    return np.asarray(axes / np.maximum(sizes - error, 1 + 2 * np.sqrt(error)) @ axes.T)


def blind_to(score_map: np.ndarray, direct: np.ndarray, loadings: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Change a (p, q) `score_map` so that the (p, m) `direct` effects score 0, and the `loadings` score as they did.

    Of all such changes this one adds the least of the (p,) `noise` deviations to the scores.
    """
    whitened, own = direct / noise[:, None], loadings / noise[:, None]
    apart = whitened - own @ np.linalg.lstsq(own.T @ own, own.T @ whitened)[0]
    return np.asarray(score_map - apart / noise[:, None] @ np.linalg.lstsq(apart.T @ apart, direct.T @ score_map)[0])
