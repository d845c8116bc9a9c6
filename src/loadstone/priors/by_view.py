"""The fit of several views, with a learned prior for each factor in each view, by variational empirical Bayes.

Sample i's profile in view v is Λᵥfᵢ plus noise of the variances Ψᵥ / wᵢᵥ. The factors are independent and normal. Each
loading, over its standard error, has the spike-and-slab prior of its factor in its view. A view takes part only
through the samples that it holds, so an absent one costs nothing.
"""

from dataclasses import dataclass

import numpy as np

from loadstone import progress
from loadstone.dataset.standardization import Shift, Standardized
from loadstone.matrix import products
from loadstone.model.posterior import pair_index, pair_products
from loadstone.numerics.arrays import nonzero_roots, row_squares
from loadstone.observations.working import Prediction, working_matrix, working_squares
from loadstone.priors.slab import Slabs, interpolate
from loadstone.solvers.factors import FLOOR

_SETTLING_STEPS = 4  # before any factor is judged in a view
_LEAST_EVIDENCE = 3.0  # nats, for a factor's loadings in a view over their all being zero
_LENT_CELLS = 2.5  # with the typical unique variance, that a feature would be lent if it had no cell of its own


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

    def keep(self, kept: np.ndarray) -> None:
        """Give up the factors outside this (q,) mask."""
        for name in ("active", "means", "observed", "spreads", "evidence", "_weights"):
            setattr(self, name, getattr(self, name)[kept])
        self.offsets = self.offsets[:, kept]

    def leave(self, lost: np.ndarray) -> None:
        """Let the factors in this (q,) mask be no part of this view."""
        self.active &= ~lost
        self.means[lost] = self.observed[lost] = self.spreads[lost] = 0

    def fit(self, scores: np.ndarray, covariances: np.ndarray) -> None:
        """Update each factor's loadings in turn, and then the noise, given all samples' posteriors of the factors."""
        on, scaled = np.flatnonzero(self.active), self.scaled
        cross, grams, squares = self._moments(scores, covariances, on)
        if not self._weights.size:
            self.means[on] = _solved(grams, cross)
        precisions, means = np.maximum(grams[range(len(on)), range(len(on))], 1e-6), self.means[on]
        errors, slabs = np.sqrt(self.noise / precisions), self._slabs
        if not self._weights.size:
            self._weights = np.tile(slabs.learned(np.zeros((1, slabs.points)), None), (len(self.active), 1))
            self._learn(on, [slabs.histogram(*slabs.locate(z)) for z in means / errors], None)
        tables, histograms = slabs.tables(self._weights[on]), []
        for i, k in enumerate(on):
            self.observed[k] = z = (means[i] + (cross[i] - _times(grams[i], means)) / precisions[i]) / errors[i]
            located = slabs.locate(z)
            means[i] = (z - interpolate(tables.shrinkage[i], *located)) * errors[i]
            self.spreads[k] = interpolate(tables.variance[i], *located) / precisions[i]
            histograms.append(slabs.histogram(*located))
        self.means[on] = means
        self._learn(on, histograms, self._weights[on])
        fitted = sum(means[i] * (_times(grams[i], means) - 2 * cross[i]) for i in range(len(on)))
        left = squares + fitted + (self.spreads[on] * precisions).sum(axis=0) * self.noise
        cells, lent = np.maximum(scaled.counts - len(self.offsets), 1), 0.0
        if not scaled.is_complete:
            lent = _LENT_CELLS * (1 - scaled.counts / len(self.rows))
            left += lent * np.median(self.noise)
        self.noise = np.maximum(left / (cells + lent), FLOOR).astype(self.noise.dtype)

    def say(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what the view says of its samples' factors: (samples, q) projections, and their information."""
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
        projections, information = np.zeros((len(roots), q)), np.zeros((len(gram), q, q))
        information[:, on[:, None], on] = gram
        projections[:, on] = own + (gram @ (self.scaled.weighted_design @ self.offsets[:, on])[:, :, None])[:, :, 0]
        return projections * roots, information * (1 if self.scaled.weights is None else roots[:, :, None] ** 2)

    def inclusion(self) -> np.ndarray:
        """Return the (q, p) probabilities that the loadings are not zero."""
        inclusion = np.zeros(self.means.shape)
        for k in np.flatnonzero(self.active):
            table = self._slabs.tables(self._weights[k : k + 1]).inclusion[0]
            inclusion[k] = interpolate(table, *self._slabs.locate(self.observed[k])).clip(0, 1)
        return inclusion

    def unshrunk(self, scores: np.ndarray, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (q, p) loadings of a regression on the active factors, and the (p,) variances that it leaves."""
        on, loadings = np.flatnonzero(self.active), np.zeros(self.means.shape)
        cross, grams, squares = self._moments(scores, covariances, on)
        loadings[on] = _solved(grams, cross)
        left = (squares - (loadings[on] * cross).sum(axis=0)) / np.maximum(self.scaled.counts, 1)
        return loadings, np.maximum(left, FLOOR) if self.scaled.is_complete else self.noise.astype(np.float64)

    def shift(self) -> Shift:
        """Return what moves the features' means from those of this view's samples to those of all."""
        return Shift(-(self.offsets @ self.means).T, np.ones(self.means.shape[1]))

    def _moments(self, scores: np.ndarray, covariances: np.ndarray, on: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the expected FᵀZ, FᵀF and ZᵀZ of the factors `on`. FᵀF is (k, k, p), or (k, k, 1) without gaps."""
        scaled, Z, roots = self.scaled, self.scaled.Z, self.scaled.roots
        own = scores[self.rows] * roots
        self.offsets = self._regressors @ own
        own = (own - scaled.weighted_design @ self.offsets)[:, on]
        if not Z.has_gaps:
            weights = np.zeros(len(scores))
            weights[self.rows] = roots[:, 0] ** 2
            gram = own.T @ own + np.tensordot(weights, covariances, 1)[np.ix_(on, on)]
            return np.ascontiguousarray(Z.t_times(own).T), gram[:, :, None].astype(Z.dtype), self._squares
        self._working = working_matrix(Z, Prediction(own, self.means[on].T, self.noise))
        first, second = (on[each] for each in np.triu_indices(len(on)))
        pairs = pair_products(own) + covariances[self.rows[:, None], first, second] * roots**2
        cross, packed, squares = self._working.compute(
            products.t_times(own), products.mask_t_times(pairs), working_squares()
        )
        return np.ascontiguousarray(cross.T), packed.T[pair_index(len(on))], squares

    def _learn(self, on: np.ndarray, counts: list[np.ndarray], weights: np.ndarray | None) -> None:
        histograms = np.reshape(counts, (len(on), self._slabs.points))
        self._weights[on] = self._slabs.learned(histograms, weights)
        self.evidence[on] = self._slabs.evidence(histograms, self._weights[on])


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Settled:
    """The factors' posteriors where the iteration ended."""

    scores: np.ndarray  # (n, q)
    covariances: np.ndarray  # (n, q, q)
    n_iter: int
    converged: bool


def settle(views: list[ViewLoadings], scores: np.ndarray, design: np.ndarray, *, tol: float, max_iter: int) -> Settled:
    """Update the `views` and the (n, q) scores in turn, until no factor's scores move by `tol` standard deviations.

    A view leaves a factor that it does not support, and a factor that no view supports is given up.
    """
    (n, q), regressors = scores.shape, np.linalg.pinv(design)
    covariances, converged, n_iter = np.zeros((n, q, q)), False, 0
    with progress.task("Fitting the views together") as advance:
        while not converged and n_iter < max_iter:
            advance()
            for view in views:
                view.fit(scores, covariances)
            is_judged = (n_iter := n_iter + 1) >= _SETTLING_STEPS
            if is_judged:
                scores = scores[:, _pruned(views)]
            last, (scores, covariances) = scores, _posteriors(views, n)
            # Centring and scaling the factors now spares the many steps that the two halves would take to agree on it.
            scores -= design @ (regressors @ scores)
            sizes = nonzero_roots(row_squares(scores.T) / n + np.einsum("ikk->k", covariances) / n)
            scores, covariances = scores / sizes, covariances / np.outer(sizes, sizes)
            for view in views:
                view.means *= sizes[:, None].astype(view.means.dtype)
            converged = is_judged and row_squares((scores - last).T).max(initial=0.0) <= n * tol**2
    for view in views:
        view.fit(scores, covariances)
    return Settled(scores=scores, covariances=covariances, n_iter=n_iter, converged=converged)


def _pruned(views: list[ViewLoadings]) -> np.ndarray:
    """Take each factor out of the views that do not support it. Return the (q,) mask of those that are left."""
    for view in views:
        view.leave(view.evidence < _LEAST_EVIDENCE)
    if not (kept := np.any([view.active for view in views], axis=0)).all():
        for view in views:
            view.keep(kept)
    return np.asarray(kept)


def _posteriors(views: list[ViewLoadings], n: int) -> tuple[np.ndarray, np.ndarray]:
    q = len(views[0].active)
    projections, precisions = np.zeros((n, q)), np.tile(np.eye(q), (n, 1, 1))
    for view in (view for view in views if view.active.any()):
        own, information = view.say()
        projections[view.rows] += own
        precisions[view.rows] += information
    covariances = np.linalg.inv(precisions)
    return (covariances @ projections[:, :, None])[:, :, 0], covariances


def _times(row: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Multiply each feature's (k, p) `means` by one `row` of its Gram matrix, which all of them may share."""
    return np.asarray(row[:, 0] @ means if row.shape[1] == 1 else np.einsum("kj,kj->j", row, means))


def _solved(grams: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """Return the (k, p) coefficients of each feature's regression. One imagined sample keeps few cells from failing."""
    if grams.shape[2] == 1:
        return np.asarray(np.linalg.pinv(grams[:, :, 0], hermitian=True) @ cross)
    return np.linalg.solve(grams.T + np.eye(len(cross), dtype=grams.dtype), cross.T[:, :, None])[:, :, 0].T
