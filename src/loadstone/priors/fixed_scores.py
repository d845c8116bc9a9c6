"""The penalised loadings for scores that are held fixed."""

from typing import Any, cast

import numpy as np

from loadstone import notes
from loadstone.errors import InputError, counted, examples, require_strength
from loadstone.matrix import as_matrix
from loadstone.matrix.sources import is_array_like
from loadstone.model.validation import column_matrix, real_array
from loadstone.numerics.arrays import row_spans
from loadstone.priors import prior_named
from loadstone.priors.fixed_penalty import Penalty, sweep

_SETTLED = 1e-13  # a round's change in a feature's fitted values, relative to their size
_MAX_ROUNDS = 2_000


def penalized_loadings(
    X: Any, scores: Any, *, penalty: str, strength: float, l1_ratio: float = 0.5, concavity: float = 3
) -> np.ndarray:
    """Return the (p, q) loadings that minimise ‖xⱼ − Fλⱼ‖²/2n + penalty(λⱼ) for each feature j.

    With FᵀF/n = I this shrinks or thresholds b = XᵀF/n. Any other scores get the exact minimiser too, except
    that MCP ends in a local minimum if FᵀF/n has an eigenvalue below 1/`concavity`.

    Parameters
    ----------
    X : (n, p) array
        Without gaps. It is used as given: neither centred nor scaled.
    scores : (n, q) array
        F, or (n,) for one factor.
    penalty : str
        "ridge", "lasso", "elastic-net" or "mcp".
    strength, l1_ratio, concavity : float
        As in `PenalizedFactorAnalysis`.
    """
    chosen = cast(Penalty, prior_named(penalty, l1_ratio, concavity, among=Penalty)).at(require_strength(strength))
    F = column_matrix(scores, "scores")
    Z = as_matrix(real_array(X, "X") if is_array_like(X) and not hasattr(X, "toarray") else X)
    n, p = Z.shape
    if len(F) != n:
        raise InputError(f"X has {counted(n, 'row')} and scores has {len(F):,}. Both need one for each sample.")
    with np.errstate(invalid="ignore", over="ignore"):
        cross = Z.adjusted(dtype="float64").t_times(F / n).T
    if (bad := np.flatnonzero(~np.isfinite(cross).all(axis=0))).size:
        raise InputError(
            f"X holds NaN or infinity in {counted(bad.size, 'feature')} (column {examples(bad)}). "
            "PenalizedFactorAnalysis fits data with gaps."
        )
    loadings = np.zeros((F.shape[1], p))
    used = np.flatnonzero(F.any(axis=0))
    gram = F[:, used].T @ F[:, used] / n
    for block in row_spans(p if used.size else 0, used.size**2):
        loadings[used, block] = _minimize(chosen, cross[used, block], gram)
    return loadings.T.copy()


def _minimize(penalty: Penalty, cross: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Alternate coordinate descent, which finds each support, with a linear solve on it, which ends the crawl."""
    spread = np.sqrt(gram.diagonal() + penalty.ridge)[:, None]
    if not penalty.threshold:
        normal = (gram + penalty.ridge * np.eye(len(gram))) / (spread * spread.T)
        return np.linalg.lstsq(normal, cross / spread)[0] / spread
    loadings, moving = np.zeros_like(cross), np.arange(cross.shape[1])
    sweep(penalty, cross, gram, loadings)
    for _ in range(_MAX_ROUNDS):
        b, before = cross[:, moving], loadings[:, moving]
        after = before.copy()
        sweep(penalty, b, gram, after)
        size = (np.abs(b) / spread + np.abs(after) * spread).max(axis=0)
        unsettled = (np.abs(after - before) * spread).max(axis=0) > _SETTLED * size
        loadings[:, moving], moving = after, moving[unsettled]
        if not moving.size:
            return loadings
        shrinking = moving
        while shrinking.size:  # a step that stops short leaves a smaller support, so this ends within q rounds
            loadings[:, shrinking], short = _solve_on_support(
                penalty, cross[:, shrinking], gram, loadings[:, shrinking]
            )
            shrinking = shrinking[short]
    what = counted(moving.size, "feature")
    notes.warn("convergence", f"The loadings of {what} did not settle, since the scores are nearly collinear.")
    return loadings


def _solve_on_support(
    penalty: Penalty, cross: np.ndarray, gram: np.ndarray, loadings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move the nonzero loadings towards their optimum until one reaches zero. Also tell where that happened."""
    q, support = len(gram), loadings.T != 0
    normal = (gram + penalty.ridge * np.eye(q)) * support[:, :, None] * support[:, None, :]
    # With collinear scores, this addition gives a long step along which some loading reaches zero.
    normal[:, range(q), range(q)] += np.where(support, 1e-13 * gram.diagonal(), 1.0)
    downhill = (cross - gram @ loadings - penalty.slopes(loadings)).T * support
    step = np.linalg.solve(normal, downhill[:, :, None])[:, :, 0].T
    reach = np.divide(-loadings, step, out=np.full_like(step, np.inf), where=loadings * step < 0)
    length = np.minimum(reach.min(axis=0), 1.0)
    return np.where(reach <= length, 0.0, loadings + length * step), length < 1
