"""Factors that a small view shows only beside the joint fit, judged by their evidence under a sparse prior.

An eigenvalue misses them for two reasons. Several factors of about equal size in few features look like a long tail.
And a factor that touches a few features clearly can still be under the line for all of them together.
"""

import numpy as np
from scipy.special import ndtri

from loadstone.numerics.arrays import nonzero_roots, row_squares
from loadstone.priors.by_view import LEAST_EVIDENCE, ViewLoadings
from loadstone.priors.slab import Slabs, interpolate
from loadstone.selection.shared import tested_part
from loadstone.solvers.factors import FLOOR

_LONG_TAIL = 4  # further factors in a row; a real assay has small effects without end, which are not counted
_STEPS = 30


def further_factors(view: ViewLoadings, scores: np.ndarray) -> int:
    """Count the factors in what the joint (n, q) `scores` leave of a view, if that soon ends in noise."""
    rows, _, part = tested_part(view.scaled.Z)
    known = (scores[view.rows] * view.scaled.roots)[rows][:, view.active]
    values = part.to_numpy().astype(np.float64) - (known @ view.means[view.active])
    seen = part.seen()
    basis = np.linalg.qr(np.hstack([view.scaled.weighted_design[rows], known]))[0]
    for count in range(min(_LONG_TAIL, len(rows) - basis.shape[1] - 2)):
        values *= seen
        values = (values - basis @ (basis.T @ values)) * seen
        cells = seen * (1 - basis.shape[1] / len(rows))  # what each is still worth
        if (found := _factor_of(_evened(values, cells), cells)) is None:
            return count
        basis = np.linalg.qr(np.column_stack([basis, found]))[0]
    return 0


def _evened(residuals: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Give each feature the variance 1, with the noisy samples quietened so that none is a factor by itself."""
    residuals = residuals / nonzero_roots(row_squares(residuals.T) / np.maximum(cells.sum(axis=0), 1e-9))
    residuals /= np.sqrt(np.maximum(row_squares(residuals) / np.maximum(cells.sum(axis=1), 1e-9), 1))[:, None]
    return np.asarray(residuals / nonzero_roots(row_squares(residuals.T) / np.maximum(cells.sum(axis=0), 1e-9)))


def _factor_of(R: np.ndarray, cells: np.ndarray) -> np.ndarray | None:
    """Return the scores of one factor, once its bound on the evidence beats that of noise alone.

    This is the joint fit's model with one factor. The bound is what the loadings gain, less what the scores cost.
    """
    (n, p), counts = R.shape, np.maximum(cells.sum(axis=0), 1e-9)
    worth, slabs, weights = cells.max(axis=1), Slabs(float(np.sqrt(n / FLOOR))), None
    scores = np.linalg.eigh(R @ R.T)[1][:, -1] if n <= p else R @ np.linalg.eigh(R.T @ R)[1][:, -1]
    spreads, noise, last = np.zeros(n), np.ones(p), -np.inf
    for step in range(_STEPS):
        scores = _normal(scores, np.sqrt(1 - spreads + 1e-9))
        size = (scores @ scores + spreads @ worth) / worth.sum()
        scores, spreads = scores / np.sqrt(size), spreads / size
        precisions, cross = (scores**2 / worth.max() + spreads) @ cells + 1e-9, scores @ R
        errors = np.sqrt(noise / precisions)
        located = slabs.locate(z := (cross / precisions / errors)[None])
        weights = slabs.learned(histogram := slabs.histogram(*located), weights)
        if step:  # the first scores have no spread yet
            price = counts @ (np.log(noise) + 1 / noise - 1) - worth @ np.log(spreads)
            bound = slabs.evidence(histogram, weights)[0] - price / 2
            if bound > LEAST_EVIDENCE:
                return np.asarray(scores)
            if step > 2 and bound + (bound - last) * (_STEPS - step) < LEAST_EVIDENCE:  # out of reach at this pace
                break
            last = bound
        tables = slabs.tables(weights)
        means = (z - interpolate(tables.shrinkage, *located))[0] * errors
        squares = means**2 + interpolate(tables.variance, *located)[0] * errors**2
        noise = np.maximum(1 + (squares * precisions - 2 * means * cross) / counts, FLOOR)
        spreads = 1 / (1 + cells @ (squares / noise) / worth.max())
        scores = R @ (means / noise) * spreads
    return None


def _normal(scores: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Make the scores as normal as their prior, by rank. Otherwise a few samples' coincidence would be a factor."""
    normal = ndtri((np.argsort(np.argsort(even := scores / widths)) + 0.5) / len(scores))
    return np.asarray(normal * widths * (np.linalg.norm(even) / np.linalg.norm(normal)))
