"""Factors that are a curve of another: one gradient, which a linear model needs several factors to follow.

Counts bend a gradient, since its genes cannot fall below zero. Varimax then gives each end a factor. Two types of cell
that exclude each other bend the scores too, but they leave a gap between them, or no bend among the ordinary cells.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse
from scipy.linalg import qr
from scipy.special import ndtri

_FEWEST, _MOST = 200, 8_000  # samples: in which a curve can be told from chance, and that are looked at
_BINS, _ANGLES = 20, 8
_DEPENDENT = 0.02  # of one factor's ranks that the tenths of another explain, beyond chance; less is not looked into
_ON_CURVE = 0.35  # of the scatter that independent factors would leave, which the curve removes
_BENT = 0.25  # how far the middle samples lie from the chord of those beside them, over the scatter
_GAP, _GAP_ERRORS = 1.1, 3.0  # how much thinner the samples may lie than on both sides, and so many standard errors
_GAP_BINS = (8, 24)
_FOLLOWS, _AT_LEAST = 0.75, 0.1  # of a direction's signal and of its variance, that products of larger ones explain
_BELL_SHAPED = 0.99  # an axis's correlation with its normal quantiles: a blend of gradients has it, one of types not
_NOISE_SEEN = 2.0  # times the model's, since a count is noisier in the cells in which a gradient raises it
_IN_TRIPLES = 8  # the first gradients, whose products of three are looked at too; more leave no factors for those
_SAMPLES_PER_TERM = 10


@dataclass(frozen=True, slots=True, eq=False)
class Gradient:
    """Some factors that are one process."""

    factors: list[int]  # the largest first
    direction: np.ndarray  # (q,) weights of the scores that give a sample's position along it


def find_gradients(scores: np.ndarray, noise: np.ndarray | None = None) -> list[Gradient]:
    """Return the gradients among (n, q) `scores` in units of their noise, whose columns are in order of size.

    `noise` is its (q, q) correlation, if it has any.
    """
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
    noise = (np.eye(F.shape[1]) if noise is None else noise) / np.outer(deviations, deviations)
    found = _with_followers(F, list(processes.values()), noise)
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


def _with_followers(F: np.ndarray, processes: list[Gradient], noise: np.ndarray) -> list[Gradient]:
    """Keep as many processes as there are directions that no larger ones make, and give the others to those.

    Where many gradients move the same genes, varimax mixes their squares and products into every factor. So those are
    sought among all the directions of the smooth processes' positions. `noise` is the (q, q) covariance of that of `F`.
    """
    is_smooth = [len(each.factors) > 1 or not _has_gap(F @ each.direction) for each in processes]
    smooth = [each for each, is_so in zip(processes, is_smooth, strict=True) if is_so]
    if len(smooth) < 2:
        return processes
    directions = np.array([each.direction for each in smooth]).T
    sizes, axes = np.linalg.eigh(np.cov((F @ directions).T))
    roots = np.sqrt(np.maximum(sizes, 1e-6))
    white = directions @ (axes / roots) @ axes.T
    places = (axes * roots) @ axes.T / (F @ directions).std(axis=0)  # of the processes, as unit vectors
    is_pair = [len(each.factors) > 1 for each in smooth]
    own = _own_directions(F @ white, white.T @ noise @ white, places.T[is_pair])
    if own.shape[1] == len(smooth):
        return processes
    parts = own.T @ places
    kept = np.sort(qr(parts, mode="r", pivoting=True)[1][: own.shape[1]])
    cleaned = white @ own @ parts[:, kept]
    found = [Gradient(smooth[k].factors, direction) for k, direction in zip(kept, cleaned.T, strict=True)]
    x, y = _normal(F @ np.delete(directions, kept, axis=1)), _normal(F @ cleaned)
    ties = sum(np.square(a.T @ b) for a in (x, (x * x - 1) / np.sqrt(2)) for b in (y, (y * y - 1) / np.sqrt(2)))
    for k, leader in zip(np.delete(np.arange(len(smooth)), kept), np.argmax(ties, axis=1), strict=True):
        found[leader].factors.extend(smooth[k].factors)
    return sorted((Gradient(sorted(each.factors), each.direction) for each in found), key=lambda each: each.factors)


def _own_directions(F: np.ndarray, noise: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return orthonormal directions of uncorrelated `F`: all but those that powers and products of larger ones make.

    `noise` is the (m, m) covariance of that of `F`, and `known` are (k, m) unit directions that are gradients.
    """
    (n, m), waiting = F.shape, iter(known)
    rest, own, sources = np.eye(m), [], []
    terms, explained = np.empty((0, n), np.float32), np.zeros((m, m))
    shares, axes = np.linalg.eigh(noise)
    needed = (axes * np.maximum(_FOLLOWS * (1 - _NOISE_SEEN * shares), _AT_LEAST)) @ axes.T
    while rest.size and len(terms) * _SAMPLES_PER_TERM < n:
        # First a known gradient that is mostly still among the rest, and then the largest axis of the rest.
        first = next((part for each in waiting if (part := each @ rest) @ part > 0.5), None)
        rest = rest @ np.linalg.eigh(rest.T @ noise @ rest if first is None else -np.outer(first, first)).eigenvectors
        own.append(rest[:, 0])
        position, rest = F @ rest[:, 0], rest[:, 1:]
        x = _normal(position[:, None])[:, 0]
        if first is None and x @ position < _BELL_SHAPED * np.linalg.norm(x) * np.linalg.norm(position):
            continue
        sources.append(x)
        pairs = combinations_with_replacement(sources if len(sources) <= _IN_TRIPLES else [x], 2)
        new = x * np.vstack([np.ones_like(x), *sources, *(a * b for a, b in pairs)])
        new -= new.mean(axis=1, keepdims=True) + new @ terms.T @ terms
        new = np.linalg.inv(np.linalg.cholesky(new @ new.T + np.eye(len(new), dtype=np.float32))) @ new
        terms, cross = np.vstack([terms, new]), new @ F
        explained += cross.T @ cross / n
        by_chance = (np.sqrt(len(terms)) + np.sqrt(rest.shape[1]) + 1) ** 2 / n
        beyond, turn = np.linalg.eigh(rest.T @ (explained - needed) @ rest)
        rest = rest @ turn[:, beyond < by_chance]
    return np.column_stack([*own, rest])


def _normal(F: np.ndarray) -> np.ndarray:
    """Return the normal quantiles of each column's ranks."""
    return np.asarray(ndtri((np.arange(len(F)) + 0.5) / len(F)).astype(np.float32)[_ranks(F)])
