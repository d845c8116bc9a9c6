"""Factors that are a curve of another: one gradient, which a linear model needs several factors to follow.

Counts bend a gradient, since its genes cannot fall below zero. Varimax then gives each end a factor. Two types of cell
that exclude each other bend the scores too, but they leave a gap between them, or no bend among the ordinary cells.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

_FEWEST, _MOST = 200, 8_000  # samples: in which a curve can be told from chance, and that are looked at
_BINS, _ANGLES = 20, 8
_DEPENDENT = 0.02  # of one factor's ranks that the tenths of another explain, beyond chance; less is not looked into
_ON_CURVE = 0.35  # of the scatter that independent factors would leave, which the curve removes
_BENT = 0.25  # how far the middle samples lie from the chord of those beside them, over the scatter
_GAP, _GAP_ERRORS = 1.1, 3.0  # how much thinner the samples may lie than on both sides, and so many standard errors
_GAP_BINS = (8, 24)
_FOLLOWS = 0.3  # of a further factor's signal, that products of the larger ones explain
_KURTOSIS = 6.0  # beyond which a factor marks a few samples, and is no gradient by itself
_SOURCES = 30
_SAMPLES_PER_TERM = 10


@dataclass(frozen=True, slots=True, eq=False)
class Gradient:
    """Some factors that are one process."""

    factors: list[int]  # the largest first
    direction: np.ndarray  # (q,) weights of the scores that give a sample's position along it


def find_gradients(scores: np.ndarray) -> list[Gradient]:
    """Return the gradients among (n, q) `scores` in units of their noise, whose columns are in order of size."""
    varying = np.flatnonzero(np.ptp(scores, axis=0) > 0)
    if len(scores) < _FEWEST or len(varying) < 2:
        return []
    # Evenly along the first factor, so that the order of the samples decides nothing.
    rows = np.argsort(scores[:, varying[0]])[:: -(-len(scores) // _MOST)]
    F = np.asfortranarray(scores[rows], dtype=np.float64)
    deviations = np.maximum(F.std(axis=0), 1e-300)
    F = (F - F.mean(axis=0)) / deviations
    processes = {k: Gradient([k], np.eye(F.shape[1])[k]) for k in varying.tolist()}
    for a, b in varying[_dependent_pairs(F[:, varying])].tolist():
        are_free = all(k in processes and len(processes[k].factors) == 1 for k in (a, b))
        if are_free and (along := _curve_direction(F[:, a], F[:, b])) is not None:
            processes[a] = Gradient([a, b], along[0] * processes[a].direction + along[1] * processes.pop(b).direction)
    found = _with_followers(F, list(processes.values()), 1 - 1 / np.maximum(deviations**2, 1.5))
    return [Gradient(each.factors, each.direction / deviations) for each in found if len(each.factors) > 1]


def _ranks(F: np.ndarray) -> np.ndarray:
    ranks = np.empty(F.shape, dtype=np.intp, order="F")
    np.put_along_axis(ranks, np.argsort(F, axis=0), np.arange(len(F))[:, None], axis=0)
    return ranks


def _dependent_pairs(F: np.ndarray) -> np.ndarray:
    """Return the (k, 2) pairs of columns of which one's ranks depend on the other's, most dependent first."""
    (n, q), ranks = F.shape, _ranks(F)
    bins = (10 * np.arange(q) + 10 * ranks // n).ravel()
    tenths = sparse.csc_array((np.full(n * q, 10 / n), bins, q * np.arange(n + 1)), (10 * q, n))
    shares = 12 * np.square(tenths @ (ranks / n - 0.5)).reshape(q, 10, q).mean(axis=1) - 20 / n
    shares = np.triu(np.maximum(shares, shares.T), 1)
    pairs = np.argwhere(shares > _DEPENDENT)
    return pairs[np.argsort(-shares[tuple(pairs.T)], kind="stable")[: 2 * q]]


def _curve_direction(x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Return the (2,) direction along which two columns of scores are one smooth curve, if there is one."""
    turns = [np.array([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]]) for a in np.pi * np.arange(_ANGLES) / _ANGLES]
    few = np.array([x, y])[:, :: -(-len(x) // 2_000)]
    turn = min(turns, key=lambda each: _curve(*each @ few)[0])
    along, across = turn @ [x, y]
    left, positions, heights = _curve(along, across)
    # Two skewed factors that are independent lie along their axes, and so make a corner too.
    by_chance = _curve(*turn @ [x, np.random.default_rng(0).permutation(y)])[0]
    x0, y0 = (np.array([each[span].mean() for span in np.s_[3:6, 8:12, 14:17]]) for each in (positions, heights))
    bend = abs(np.interp(x0[1], x0[::2], y0[::2]) - y0[1]) / np.sqrt(left * across.var())
    is_bent = bend > _BENT + 6 / np.sqrt(len(x))  # two standard errors
    is_curve = is_bent and left < (1 - _ON_CURVE) * by_chance and not any(map(_has_gap, (along, x, y)))
    return turn[0] * np.sign(turn[0, np.abs(turn[0]).round(9).argmax()]) if is_curve else None


def _curve(along: np.ndarray, across: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Fit a line in each of `_BINS` equal parts. Return the share of the variance that is left, and their centres."""
    order = np.argsort(along)[len(along) % _BINS // 2 :][: len(along) // _BINS * _BINS]
    parts = along[order].reshape(_BINS, -1), across[order].reshape(_BINS, -1)
    x, y = (each - each.mean(axis=1, keepdims=True) for each in parts)
    explained = np.square((x * y).sum(axis=1)) / np.maximum(np.square(x).sum(axis=1), 1e-300)
    left = (np.square(y).sum() - explained.sum()) / (y.size - 2 * _BINS) / max(parts[1].var(), 1e-300)
    return max(float(left), 1e-12), parts[0].mean(axis=1), parts[1].mean(axis=1)


def _has_gap(positions: np.ndarray) -> bool:
    """Tell whether the samples thin out somewhere and then gather again, as they do between types."""
    for count in _GAP_BINS:
        widths = np.diff(np.quantile(positions, np.linspace(0.01, 0.99, count + 1)))
        beside = np.maximum(np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1])
        if (widths > _GAP * np.exp(_GAP_ERRORS * np.sqrt(count / len(positions))) * beside).any():
            return True
    return False


def _with_followers(F: np.ndarray, processes: list[Gradient], signals: np.ndarray) -> list[Gradient]:
    """Give each single factor that is made of the powers and products of larger processes to the one it follows most.

    Where two gradients move the same genes, their product is such a factor. `signals` are (q,) shares of variance.
    """
    positions = F @ np.array([each.direction for each in processes]).T
    normal = ndtri((np.arange(len(F)) + 0.5) / len(F)).astype(np.float32)[_ranks(positions)]
    is_single = np.array([len(each.factors) == 1 for each in processes])
    is_smooth = ~np.array([_has_gap(column) for column in positions.T])
    sources = np.flatnonzero(~is_single | (is_smooth & (np.square(np.square(positions)).mean(axis=0) < _KURTOSIS)))
    sources = sources[: min(int(np.sqrt(2 * len(F) / _SAMPLES_PER_TERM)) - 1, _SOURCES)]
    terms = sources[np.column_stack(np.triu_indices(len(sources)))]
    cubes = normal[:, sources] * (np.square(normal[:, sources]) - 3)
    products = np.hstack([normal[:, terms[:, 0]] * normal[:, terms[:, 1]], cubes])
    terms, products = np.vstack([terms, np.column_stack([sources, sources])]), products - products.mean(axis=0)
    gram, cross = products.T @ products / len(F) + 1e-4 * np.eye(len(terms)), products.T @ normal / len(F)
    is_kept = np.ones(len(processes), dtype=bool)
    for k in np.flatnonzero(is_single & is_smooth):
        used, (factor,) = np.flatnonzero((terms[:, 1] < k) & is_kept[terms].all(axis=1)), processes[k].factors
        parts = cross[used, k] * np.linalg.solve(gram[np.ix_(used, used)], cross[used, k])
        if parts.sum() - (2 * len(used) + 10) / len(F) > _FOLLOWS * signals[factor]:
            processes[np.bincount(terms[used].ravel(), parts.repeat(2)).argmax()].factors.append(factor)
            is_kept[k] = False
    return [each for each, kept in zip(processes, is_kept, strict=True) if kept]
