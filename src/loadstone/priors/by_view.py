"""The fit of several views, with a learned prior for each factor in each view, by variational empirical Bayes.

Sample i's profile in view v is Λᵥfᵢ plus noise of the variances Ψᵥ / wᵢᵥ. The factors are independent and normal. Each
loading, over its standard error, has the spike-and-slab prior of its factor in its view. A view takes part only
through the samples that it holds, so an absent one costs nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from loadstone import progress
from loadstone.dataset.standardization import Shift, Standardized
from loadstone.matrix import products
from loadstone.model.posterior import pair_index, pair_products
from loadstone.numerics.arrays import nonzero_roots, row_spans, row_squares
from loadstone.observations.working import Prediction, working_matrix, working_squares
from loadstone.priors.slab import Slabs, interpolate
from loadstone.solvers.factors import FLOOR

_SETTLING_STEPS = 4  # before any factor is judged in a view
LEAST_EVIDENCE = 3.0  # nats, for a factor's loadings in a view over their all being zero
_LENT_CELLS = 2.5  # with the typical unique variance, that a feature would be lent if it had no cell of its own
_NEARLY_APART = 1.7  # factors whose correlations have no larger eigenvalue are updated at once; at 2 that would diverge
_CACHED_CELLS = 2**16
_WEIGHT_STEP = 1.2  # samples whose weights are this close share a posterior covariance


@dataclass(frozen=True, slots=True, eq=False)
class Posterior:
    """The factors' distribution in each sample. Samples of one kind have the same views, gaps and rounded weights."""

    scores: np.ndarray  # (n, q) means
    covariances: np.ndarray  # (kinds, q, q)
    kinds: np.ndarray  # (n,)

    def summed(self, rows: np.ndarray | slice = slice(None), weights: np.ndarray | None = None) -> np.ndarray:
        """Return the (q, q) weighted sum of some samples' covariances."""
        shares = np.bincount(self.kinds[rows], weights, len(self.covariances))
        return np.asarray((shares @ self.covariances.reshape(len(shares), -1)).reshape(self.covariances.shape[1:]))


class ViewLoadings:
    """One view's part of the posterior. Arrays by feature are (q, p), and zero for a factor that is not `active`."""

    def __init__(self, scaled: Standardized, rows: np.ndarray, noise: np.ndarray, active: np.ndarray) -> None:
        self.scaled, self.rows, self.active = scaled, rows, active.copy()
        (n, p), q, dtype = scaled.Z.shape, len(active), scaled.Z.dtype
        self.noise = noise.astype(dtype)
        self.means, self.observed = np.zeros((2, q, p), dtype)  # the latter in standard errors, given the others
        self.spreads = np.zeros((q, p), dtype)  # posterior variances over the noise's
        self.evidence = np.zeros(q)
        self.offsets = np.zeros((scaled.design.columns.shape[1], q))  # the scores' regression on this view's design
        self._slabs, self._weights = Slabs(float(np.sqrt(n / FLOOR))), np.empty((q, 0))
        self._regressors = np.linalg.pinv(scaled.weighted_design)
        self._working = scaled.Z
        self._squares = scaled.Z.compute(products.column_squares())[0]
        levels = np.round(2 * np.log(scaled.roots[:, 0]) / np.log(_WEIGHT_STEP))
        self._rounded = scaled.roots[:, 0] ** 2 if scaled.Z.has_gaps else _WEIGHT_STEP**levels
        self.kinds = np.arange(n) if scaled.Z.has_gaps else levels  # (its samples,) equal where they say as much

    def keep(self, kept: np.ndarray) -> None:
        """Give up the factors outside this (q,) mask."""
        for name in ("active", "means", "observed", "spreads", "evidence", "_weights"):
            setattr(self, name, getattr(self, name)[kept])
        self.offsets = self.offsets[:, kept]

    def leave(self, lost: np.ndarray) -> None:
        """Let the factors in this (q,) mask be no part of this view."""
        self.active &= ~lost
        self.means[lost] = self.observed[lost] = self.spreads[lost] = 0

    def fit(self, posterior: Posterior) -> None:
        """Update the loadings, their priors and the noise."""
        on, scaled, slabs = np.flatnonzero(self.active), self.scaled, self._slabs
        cross, grams, squares = self._moments(posterior, on)
        precisions = np.maximum(grams[range(len(on)), range(len(on))], 1e-6)
        errors = np.sqrt(self.noise / precisions)
        if not self._weights.size:
            self.means[on] = _solved(grams, cross)
            self._weights = np.tile(slabs.learned(np.zeros((1, slabs.points)), None), (len(self.active), 1))
            self._learn(on, slabs.histogram(*slabs.locate(self.means[on] / errors)), None)
        means, tables, histograms = self.means[on], slabs.tables(self._weights[on]), np.empty((len(on), slabs.points))
        for some in _together(grams, precisions, len(squares)):
            z = (means[some] + (cross[some] - _times(grams[some], means)) / precisions[some]) / errors[some]
            self.observed[on[some]], located = z, slabs.locate(z)
            means[some] = (z - interpolate(tables.shrinkage[some], *located)) * errors[some]
            self.spreads[on[some]] = interpolate(tables.variance[some], *located) / precisions[some]
            histograms[some] = slabs.histogram(*located)
        self.means[on] = means
        self._learn(on, histograms, self._weights[on])
        fitted = np.einsum("kj,kj->j", means, _times(grams, means) - 2 * cross)
        left = squares + fitted + (self.spreads[on] * precisions).sum(axis=0) * self.noise
        cells, lent = np.maximum(scaled.counts - len(self.offsets), 1), 0.0
        if not scaled.is_complete:
            lent = _LENT_CELLS * (1 - scaled.counts / len(self.rows))
            left += lent * np.median(self.noise)
        self.noise = np.maximum(left / (cells + lent), FLOOR).astype(self.noise.dtype)

    def say(self, judged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return its samples' (samples, q) projections on the factors, and the information in the `judged` ones."""
        q, on, roots = len(self.active), np.flatnonzero(self.active), self.scaled.roots
        whitened, spreads = self.means[on] / np.sqrt(self.noise), self.spreads[on]
        request = products.times((self.means[on] / self.noise).T)
        if self._working.has_gaps:
            pairs = pair_products(whitened.T)
            pairs[:, pair_index(len(on)).diagonal()] += spreads.T
            own, packed = self._working.compute(request, products.mask_times(pairs))
            gram = packed[:, pair_index(len(on))]
        else:
            (own,), gram = self._working.compute(request), (whitened @ whitened.T + np.diag(spreads.sum(axis=1)))[None]
        explained = self.scaled.weighted_design @ self.offsets[:, on]
        projections, information = np.zeros((len(roots), q)), np.zeros((len(judged) if len(gram) > 1 else 1, q, q))
        information[:, on[:, None], on] = gram[judged] if len(gram) > 1 else gram
        projections[:, on] = own + (np.einsum("ikl,il->ik", gram, explained) if len(gram) > 1 else explained @ gram[0])
        return projections * (self._rounded[:, None] / roots), information * self._rounded[judged, None, None]

    def inclusion(self) -> np.ndarray:
        """Return the (q, p) probabilities that the loadings are not zero."""
        on, inclusion = self.active, np.zeros(self.means.shape)
        inclusion[on] = interpolate(
            self._slabs.tables(self._weights[on]).inclusion, *self._slabs.locate(self.observed[on])
        )
        return inclusion.clip(0, 1)

    def unshrunk(self, posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
        """Return the (q, p) loadings of a regression on the active factors, and the (p,) variances that it leaves."""
        on, loadings = np.flatnonzero(self.active), np.zeros(self.means.shape)
        cross, grams, squares = self._moments(posterior, on)
        loadings[on] = _solved(grams, cross)
        left = (squares - (loadings[on] * cross).sum(axis=0)) / np.maximum(self.scaled.counts, 1)
        return loadings, np.maximum(left, FLOOR) if self.scaled.is_complete else self.noise.astype(np.float64)

    def shift(self) -> Shift:
        """Return what moves the features' means from those of this view's samples to those of all."""
        return Shift(-(self.offsets @ self.means).T, np.ones(self.means.shape[1]))

    def _moments(self, posterior: Posterior, on: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the expected FᵀZ, FᵀF and ZᵀZ of the factors `on`. FᵀF is (k, k, p), or (k, k, 1) without gaps."""
        scaled, Z, roots = self.scaled, self.scaled.Z, self.scaled.roots
        own = posterior.scores[self.rows] * roots
        self.offsets = self._regressors @ own
        own = (own - scaled.weighted_design @ self.offsets)[:, on]
        if not Z.has_gaps:
            gram = own.T @ own + posterior.summed(self.rows, roots[:, 0] ** 2)[on[:, None], on]
            return np.ascontiguousarray(Z.t_times(own).T), gram[:, :, None].astype(Z.dtype), self._squares
        self._working = working_matrix(Z, Prediction(own, self.means[on].T, self.noise))
        first, second = (on[each] for each in np.triu_indices(len(on)))
        pairs = pair_products(own) + posterior.covariances[posterior.kinds[self.rows, None], first, second] * roots**2
        cross, packed, squares = self._working.compute(
            products.t_times(own), products.mask_t_times(pairs), working_squares()
        )
        return np.ascontiguousarray(cross.T), packed.T[pair_index(len(on))], squares

    def _learn(self, on: np.ndarray, histograms: np.ndarray, weights: np.ndarray | None) -> None:
        self._weights[on] = self._slabs.learned(histograms, weights)
        self.evidence[on] = self._slabs.evidence(histograms, self._weights[on])


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Settled:
    """Where the iteration ended."""

    posterior: Posterior
    anchored: np.ndarray  # (n, q), for the factors that are left
    n_iter: int
    converged: bool

    def pays(self, views: list[ViewLoadings]) -> np.ndarray:
        """Tell which factors' loadings have evidence beyond the cost of their scores, which were fitted too."""
        spreads = self.posterior.covariances.diagonal(axis1=1, axis2=2)[self.posterior.kinds]
        costs = -np.log(spreads, where=self.anchored, out=np.zeros(spreads.shape)).sum(axis=0) / 2
        return np.asarray(sum(view.evidence * view.active for view in views) - costs >= LEAST_EVIDENCE)


def settle(
    views: list[ViewLoadings],
    scores: np.ndarray,
    anchored: np.ndarray,
    *,
    design: np.ndarray,
    tol: float,
    max_iter: int,
) -> Settled:
    """Update the `views` and the (n, q) scores in turn, until no factor's scores move by `tol` standard deviations.

    A view leaves a factor that it does not support, and a factor that no view supports is given up. Only the priors
    turn the factors, and slowly, so the scores get Nesterov's momentum for as long as their steps agree with it.
    A sample counts for a factor only where the (n, q) mask `anchored` says so.
    """
    (n, q), regressors, (kinds, examples) = scores.shape, np.linalg.pinv(design), _kinds(views, len(scores))
    ahead = found = Posterior(scores, np.zeros((kinds.max() + 1, q, q)), kinds)
    converged, n_iter, run = False, 0, 0
    with progress.task("Fitting the views together") as advance:
        while not converged and n_iter < max_iter:
            advance()
            for view in views:
                view.fit(ahead)
            is_judged = (n_iter := n_iter + 1) >= _SETTLING_STEPS
            kept = _pruned(views) if is_judged else slice(None)
            last, anchored = found.scores[:, kept], anchored[:, kept]
            found = _centred(_posterior(views, kinds, examples, anchored), views, anchored, design, regressors)
            step, move = found.scores - ahead.scores[:, kept], found.scores - last
            converged = is_judged and row_squares(step.T).max(initial=0.0) <= n * tol**2
            run = run + 1 if is_judged and np.vdot(step, move) > 0 else 0
            ahead = replace(found, scores=found.scores + run / (run + 3) * move)
    for view in views:
        view.fit(found)
    return Settled(posterior=found, anchored=anchored, n_iter=n_iter, converged=converged)


def _kinds(views: list[ViewLoadings], n: int) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """Return the (n,) kinds of the samples. For each view, also the kinds that it holds and its row for one of each."""
    keys, rows = np.full((n, len(views)), np.inf), np.full((len(views), n), -1)
    for v, view in enumerate(views):
        keys[view.rows, v], rows[v, view.rows] = view.kinds, np.arange(len(view.rows))
    _, firsts, kinds = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return kinds, [(np.flatnonzero(own >= 0), own[own >= 0]) for own in rows[:, firsts]]


def _centred(
    found: Posterior, views: list[ViewLoadings], anchored: np.ndarray, design: np.ndarray, regressors: np.ndarray
) -> Posterior:
    """Centre and scale the factors, which spares the many steps that the two halves would take to agree on it."""
    scores = (found.scores - design @ (regressors @ found.scores)) * anchored
    sizes = nonzero_roots((row_squares(scores.T) + found.summed().diagonal()) / anchored.sum(axis=0))
    for view in views:
        view.means *= sizes[:, None].astype(view.means.dtype)
    return Posterior(scores / sizes, found.covariances / np.outer(sizes, sizes), found.kinds)


def _pruned(views: list[ViewLoadings]) -> np.ndarray:
    """Take each factor out of the views that do not support it. Return the (q,) mask of those that are left."""
    for view in views:
        view.leave(view.evidence < LEAST_EVIDENCE)
    if not (kept := np.any([view.active for view in views], axis=0)).all():
        for view in views:
            view.keep(kept)
    return np.asarray(kept)


def _posterior(
    views: list[ViewLoadings], kinds: np.ndarray, examples: list[tuple[np.ndarray, np.ndarray]], anchored: np.ndarray
) -> Posterior:
    n, q = len(kinds), len(views[0].active)
    scores, precisions = np.zeros((n, q)), np.zeros((kinds.max() + 1, q, q))
    for view, (held, rows) in zip(views, examples, strict=True):
        if view.active.any():
            projections, information = view.say(rows)
            scores[view.rows] += projections
            precisions[held] += information
    counted = np.zeros((len(precisions), q))
    counted[kinds] = anchored
    both = counted[:, :, None] * counted[:, None, :]
    covariances = np.linalg.inv(np.eye(q) + both * precisions) * both
    for span in row_spans(n, q * q, _CACHED_CELLS):
        scores[span] = (covariances[kinds[span]] @ scores[span, :, None])[:, :, 0]
    return Posterior(scores, covariances, kinds)


def _together(grams: np.ndarray, precisions: np.ndarray, p: int) -> Iterator[slice]:
    """Cut the factors into those that are updated at once. With gaps, a feature's few cells can confuse any two."""
    roots = np.sqrt(precisions)
    are_apart = grams.shape[2] == 1 and (np.linalg.eigvalsh(grams[:, :, 0] / roots / roots.T) < _NEARLY_APART).all()
    return row_spans(len(grams), p, _CACHED_CELLS if are_apart else 1)


def _times(grams: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Multiply each feature's (k, p) `means` by some rows of its Gram matrix, which all of them may share."""
    return np.asarray(grams[:, :, 0] @ means if grams.shape[2] == 1 else np.einsum("ikj,kj->ij", grams, means))


def _solved(grams: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """Return the (k, p) coefficients of each feature's regression. One imagined sample keeps few cells from failing."""
    if grams.shape[2] == 1:
        return np.asarray(np.linalg.pinv(grams[:, :, 0], hermitian=True) @ cross)
    return np.linalg.solve(grams.T + np.eye(len(cross), dtype=grams.dtype), cross.T[:, :, None])[:, :, 0].T
