"""The prediction of a view that a sample lacks from the views that it has.

The factors are a poor guide to that: a view's private factors are part of its best prediction wherever they go with
another view's, and so are directions too weak to count. So each view is reduced to its leading principal components,
and those of the absent view are regressed on the others', with a ridge that cross-validation sets.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from loadstone.dataset.views import Dataset, View
from loadstone.fitting.result import Fit
from loadstone.fitting.scorer import Scorer
from loadstone.matrix import products
from loadstone.matrix.products import ROWS
from loadstone.matrix.subsets import own_order
from loadstone.matrix.tiles import Tile, tiles_of
from loadstone.numerics.arrays import row_squares
from loadstone.solvers.predictive import is_small
from loadstone.solvers.spectrum import principal_axes

_MOST_SAMPLES, _MOST_AXES = 2_000, 64  # that are kept in the model
_FOLDS, _FEWEST_SAMPLES = 10, 6
_RIDGES = np.append(np.geomspace(1e-2, 1e2, 17), np.inf)  # in units of the predictors' mean square in one sample


class Ridge(NamedTuple):
    """A fitted regression of one view's coordinates on others'."""

    coefficients: np.ndarray
    intercept: np.ndarray
    error: float  # the view's squared error in held-out samples, over that of its mean


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Bridges:
    """Each view's leading directions, and where some training samples lie along them."""

    axes: tuple[np.ndarray, ...]  # for each view, orthonormal (active, r) on the standardised scale
    coordinates: tuple[np.ndarray, ...]  # for each view, (m, r), with NaN for a sample that it lacks
    leftovers: np.ndarray  # (views,) a sample's mean sum of squares in all other directions
    folds: np.ndarray  # (m,) which keep groups whole

    @classmethod
    def of(cls, fit: Fit, dataset: Dataset) -> "Bridges":
        """Learn them from the data that `fit` was fitted to."""
        n, seed = dataset.matrix.shape[0], fit.method.seed
        order = own_order(fit.scorer.standardized(dataset).limited(None), ROWS)
        chosen = np.sort(order[np.linspace(0, n - 1, min(n, _MOST_SAMPLES)).astype(int)]) if n > _MOST_SAMPLES else None
        chosen = np.arange(n) if chosen is None else _with_every_view(chosen, dataset)
        tiles = enumerate(tiles_of(dataset.matrix))
        found = [_reduced(fit.scorer.of_view(v), tile, dataset, chosen, seed) for v, tile in tiles]
        axes, coordinates, leftovers = zip(*found, strict=True)
        folds, order = np.empty(len(chosen), np.intp), np.argsort(np.argsort(order)[chosen])
        for k, rows in enumerate(next(dataset.design.take(chosen).splits(_FOLDS, 1, seed, order))):
            folds[rows] = k
        return cls(axes=axes, coordinates=coordinates, leftovers=np.array(leftovers), folds=folds)

    def predictions(
        self, target: int, known: dict[int, np.ndarray]
    ) -> Iterator[tuple[list[int], np.ndarray, np.ndarray, float]]:
        """Predict some samples' coordinates in one view from those in the `known` others, which are NaN where absent.

        For each set of views that some of the samples have, yield that set, a mask of those samples, their
        coordinates and the held-out error.
        """
        if not known:
            return
        held = np.column_stack([~np.isnan(each[:, 0]) for each in known.values()])
        patterns, which = np.unique(held, axis=0, return_inverse=True)
        for k, pattern in enumerate(patterns):
            if sources := list(compress(known, pattern)):
                ridge, rows = self._ridge(target, sources), which == k
                predictors = self._predictors({v: known[v][rows] for v in sources})
                yield sources, rows, predictors @ ridge.coefficients + ridge.intercept, ridge.error

    def held_out_error(self, target: int) -> float:
        """Return `Ridge.error` of a view's prediction from all the others."""
        return self._ridge(target, [v for v in range(len(self.axes)) if v != target]).error

    def _predictors(self, coordinates: dict[int, np.ndarray]) -> np.ndarray:
        """Put views side by side, each with the same say."""
        sizes = {v: np.nanmean(row_squares(self.coordinates[v])) or 1.0 for v in coordinates}
        return np.hstack([each / np.sqrt(sizes[v] * len(sizes)) for v, each in coordinates.items()])

    def _ridge(self, target: int, sources: list[int]) -> Ridge:
        X, Y = self._predictors({v: self.coordinates[v] for v in sources}), self.coordinates[target]
        is_whole, has_target = ~np.isnan(X).any(axis=1), ~np.isnan(Y).any(axis=1)
        rows = has_target & ~np.isnan(X).all(axis=1)
        X, Y, folds, is_whole = np.nan_to_num(X[rows]), Y[rows], self.folds[rows], is_whole[rows]
        if len(X) < _FEWEST_SAMPLES or np.ptp(folds) == 0:
            return Ridge(np.zeros((X.shape[1], Y.shape[1])), np.zeros(Y.shape[1]), 1.0)
        # Samples that lack some of the sources help to fit it, but it is judged on those that are like the new ones.
        judged = is_whole if is_whole.sum() >= _FEWEST_SAMPLES else np.ones(len(X), dtype=bool)
        errors = np.zeros(len(_RIDGES))
        for fold in np.unique(folds[judged]):
            path, held = _Path(X[folds != fold], Y[folds != fold]), (folds == fold) & judged
            errors += path.errors(X[held], Y[held])
        path, best = _Path(X, Y), errors.argmin()
        coefficients = path.axes @ (path.cross / (path.sizes + _RIDGES[best])[:, None])
        whole = errors[-1] + judged.sum() * self.leftovers[target]
        return Ridge(coefficients, path.y - path.x @ coefficients, float(1 - (errors[-1] - errors[best]) / whole))


class _Path:
    """The regressions of Y on X at every ridge."""

    def __init__(self, X: np.ndarray, Y: np.ndarray) -> None:
        self.x, self.y = X.mean(axis=0), Y.mean(axis=0)
        self.sizes, self.axes = np.linalg.eigh((X - self.x).T @ (X - self.x))
        self.cross = self.axes.T @ ((X - self.x).T @ Y)

    def errors(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Return each ridge's sum of squared errors in other samples."""
        predicted = (X - self.x) @ self.axes / (self.sizes + _RIDGES[:, None, None]) @ self.cross
        return np.asarray(np.square(predicted + self.y - Y).sum(axis=(1, 2)))


def _with_every_view(chosen: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Add the samples of any view that would otherwise have few."""
    held = (tile.rows for tile in tiles_of(dataset.matrix))
    few = (rows for rows in held if np.isin(rows, chosen).sum() < _MOST_SAMPLES / 4)
    return np.unique(np.concatenate([chosen, *(rows[: _MOST_SAMPLES // 4] for rows in few)]))


def _reduced(
    scorer: Scorer, tile: Tile, dataset: Dataset, chosen: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a view's axes, the coordinates of the `chosen` samples, and their mean square beside those."""
    own = np.flatnonzero(np.isin(tile.rows, chosen))
    rows = tile.rows[own]
    part = Dataset((View(tile.matrix.take(own, ROWS)),), dataset.design.take(rows))
    Z = scorer.factors.completed(seen := scorer.standardized(part)).adjusted(dtype="float32")
    n, p = Z.shape
    if is_small((min(n, 500), p)):
        Z = Z.cached()
        spanning = principal_axes(Z, n, min(_MOST_AXES, n, p), tol=1e-3, seed=seed)[1]
    else:  # so many axes would be a large part of the model, and would take many passes
        spanning = scorer.factors.loadings if scorer.factors.loadings.size else np.zeros((p, 1))
    sizes, turn = np.linalg.eigh(spanning.T @ spanning)
    kept = sizes >= 1e-6 * sizes[-1]
    axes = spanning @ (turn[:, kept] / np.sqrt(np.maximum(sizes[kept], 1e-30)))
    found, squares = Z.compute(products.times(axes), products.row_squares())
    coordinates = np.full((len(chosen), axes.shape[1]), np.nan)
    coordinates[np.searchsorted(chosen, rows)] = found
    # A filled gap lacks its noise, which a prediction would not take away either.
    lacking = (p - seen.row_counts()) * scorer.factors.unique_variances.mean()
    return axes, coordinates, float((squares + lacking - row_squares(found)).mean())
