"""Which factors several views have in common, judged from each view's own.

Each view is first fitted alone, so that each has an equal say however many features it has. Directions of two views
that agree in the samples which both hold are one factor. What is left is turned to simple structure.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from loadstone.dataset.standardization import Standardized
from loadstone.matrix import Matrix
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.matrix.subsets import own_order
from loadstone.model.rotation import ROUGH_TOL, find_rotation
from loadstone.numerics.arrays import nonzero_roots, row_squares
from loadstone.solvers.common_factors import fit_common_factors, rough_tol
from loadstone.solvers.factors import Factors

_SAME = 0.6  # the least canonical correlation at which two views' directions are one factor
_MERGED = 0.5  # a direction that breaks so much of an agreement is no factor; a whole one counts 2
_RIDGE = 0.1  # of the prior, in the first scores: enough for a factor that none of a sample's views has
_CONTRIBUTES = 0.05  # of a factor, that one view's own directions must make up for it to be that view's untested
_SHOWS = 1 / 3  # and of what the best view makes up, for a view to show the factor by itself
_BY_CHANCE = 5.0  # standard deviations of the link between a view and a factor that is not its own
_TESTED = (1_000, 2_000)  # the most samples and features that show such a link


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Alone:
    """One view's rough fit by itself."""

    scaled: Standardized  # with the means and deviations that the fit found beside any gaps
    rows: np.ndarray  # its samples' positions among all
    factors: Factors
    scores: np.ndarray  # (its samples, its factors), as if the rows were not weighted

    @classmethod
    def of(cls, scaled: Standardized, rows: np.ndarray, q: int, seed: int) -> "Alone":
        """Fit `q` factors."""
        scaled = scaled.cached()
        fit = fit_common_factors(scaled, q, tol=rough_tol(scaled), seed=seed)
        scores = scaled.Z.times(fit.factors.score_map()) if fit.scores is None else fit.scores
        return cls(
            scaled=scaled.shifted(fit.shift).cached(), rows=rows, factors=fit.factors, scores=scores / scaled.roots
        )


@dataclass(frozen=True, slots=True, eq=False)
class Start:
    """What the joint fit starts from."""

    scores: np.ndarray  # (n, q)
    active: np.ndarray  # (views, q) where a factor may have loadings
    # (n, q) where a sample has a view that shows the factor by itself. In any other sample the factor is free, and a
    # fit would spend it on whatever else those samples have.
    anchored: np.ndarray


def first_factors(views: list[Alone], n: int, q: int | None = None) -> Start:
    """Merge the views' own factors, and turn them to simple structure.

    Without a `q`, there are as many factors as the views have between them once the shared ones are merged.
    """
    ends = np.cumsum([view.scores.shape[1] for view in views])
    own = [slice(end - view.scores.shape[1], end) for end, view in zip(ends, views, strict=True)]
    breaches, axes = np.linalg.eigh(_disagreement(views, own, strict=q is None))
    axes = axes[:, : np.count_nonzero(breaches < _MERGED) if q is None else q]
    if not axes.size:
        return Start(np.zeros((n, 0)), np.zeros((len(views), 0), dtype=bool), np.zeros((n, 0), dtype=bool))
    # Each view's own scores are the common ones times its map. A factor that several views have is spread over their
    # axes, so it is scaled back up to where each of them has the whole of it.
    parts = [axes[span].T @ axes[span] for span in own]
    sizes, turn = np.linalg.eigh(sum(part @ part for part in parts))
    maps = [axes[span] @ turn / np.sqrt(sizes) for span in own]
    loadings = [view.factors.loadings @ each for view, each in zip(views, maps, strict=True)]
    balanced = np.vstack([each / (np.square(row_squares(each)).sum() or 1.0) ** 0.25 for each in loadings])
    turn = find_rotation(balanced, "varimax", tol=ROUGH_TOL / 10).transform
    maps = [each @ turn for each in maps]
    shares, anchored = np.array([row_squares(each.T) for each in maps]), np.zeros((n, len(turn)), dtype=bool)
    for view, shows in zip(views, shares >= _SHOWS * shares.max(axis=0), strict=True):
        anchored[view.rows] |= shows
    scores, is_own = _least_squares(views, maps, n) * anchored, shares > _CONTRIBUTES * shares.sum(axis=0)
    return Start(scores, is_own | [_linked(view, scores[view.rows]) for view in views], anchored)


def _disagreement(views: list[Alone], own: list[slice], strict: bool) -> np.ndarray:
    """Return the matrix whose quadratic form says how far weights of all the views' directions break their agreements.

    Where the number of factors is known, even an agreement that chance could make counts a little.
    """
    total = np.zeros((own[-1].stop, own[-1].stop))
    for a, b in combinations(range(len(views)), 2):
        _, in_a, in_b = np.intersect1d(views[a].rows, views[b].rows, assume_unique=True, return_indices=True)
        first, second = views[a].scores[in_a], views[b].scores[in_b]
        if not (first.size and second.size and len(first) > 2):
            continue
        (U, to_a), (V, to_b) = _whitened(first), _whitened(second)
        left, correlations, right = np.linalg.svd(U.T @ V, full_matrices=False)
        is_same = correlations > np.maximum(_SAME, _chance_correlations(len(U) - 1, U.shape[1], V.shape[1]))
        weights = np.where(np.logical_and.accumulate(is_same), 1.0, 0.0 if strict else _MERGED * correlations**4)
        differences = np.zeros((len(total), len(weights)))
        for span, directions, sign in ((own[a], to_a @ left, 1), (own[b], to_b @ right.T, -1)):
            differences[span] = sign * directions / nonzero_roots(row_squares(directions.T))
        total += differences * weights @ differences.T
    return total


def _whitened(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an orthonormal basis of the centred scores, and the matrix that takes them to it."""
    basis, sizes, axes = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)
    kept = sizes > 1e-6 * sizes[0]
    return basis[:, kept], axes[kept].T / sizes[kept]


def _chance_correlations(dof: int, a: int, b: int) -> np.ndarray:
    """Return what each canonical correlation of `a` and `b` unrelated directions passes about 1 time in 100.

    That is Johnstone's (2008) approximation for the largest root, with the earlier pairs taken out.
    """
    taken = np.arange(min(a, b))
    room = np.maximum(dof - taken - 1, 1)
    gamma, phi = (2 * np.arcsin(np.sqrt(np.minimum((x - taken - 0.5) / room, 1))) for x in sorted((a, b)))
    is_possible = gamma + phi < 0.99 * np.pi
    gamma, phi = (np.where(is_possible, x, 1.0) for x in (gamma, phi))
    spread = np.cbrt(16 / room**2 / (np.sin(phi + gamma) ** 2 * np.sin(phi) * np.sin(gamma)))
    logits = 2 * np.log(np.tan((phi + gamma) / 2)) + 2.02 * spread
    return np.where(is_possible, np.sqrt(1 / (1 + np.exp(-logits))), 1.0)


def _least_squares(views: list[Alone], maps: list[np.ndarray], n: int) -> np.ndarray:
    """Return the (n, q) scores that best give each sample's own scores in the views that hold it."""
    q = maps[0].shape[1]
    scores, held = np.zeros((n, q)), np.zeros((n, len(views)), dtype=bool)
    for v, (view, each) in enumerate(zip(views, maps, strict=True)):
        scores[view.rows] += view.scores @ each
        held[view.rows, v] = True
    grams, (patterns, which) = np.array([each.T @ each for each in maps]), np.unique(held, axis=0, return_inverse=True)
    for k, pattern in enumerate(patterns):
        scores[which == k] = scores[which == k] @ np.linalg.inv(grams[pattern].sum(axis=0) + _RIDGE * np.eye(q))
    return scores


def tested_part(Z: Matrix) -> tuple[np.ndarray, np.ndarray, Matrix]:
    """Return as many rows and columns as a test of one view needs, whatever their order, and their dense values."""
    rows, columns = (
        np.arange(size) if size <= most else np.sort(own_order(Z, axis)[np.linspace(0, size - 1, most).astype(int)])
        for axis, size, most in zip((ROWS, COLUMNS), Z.shape, _TESTED, strict=True)
    )
    return rows, columns, Z.take(rows, ROWS).take(columns, COLUMNS).dense()


def _linked(view: Alone, scores: np.ndarray) -> np.ndarray:
    """Tell which of the (its samples, q) `scores` a view follows more than it would follow them with random signs.

    The samples are the replicates. A test by features would be fooled by any structure among those.
    """
    rows, columns, part = tested_part(view.scaled.Z)
    factors, roots = view.factors.take(columns), view.scaled.roots[rows]
    own, scores = view.scores[rows] * roots, (scores[rows] - scores[rows].mean(axis=0)) * roots
    residuals = part.adjusted(left=own, right=factors.loadings, columns=factors.unique_variances**-0.5).to_numpy()
    kernel = np.zeros((len(rows), len(rows)))
    for each in (own, residuals):
        likeness = each @ each.T
        np.fill_diagonal(likeness, 0.0)
        kernel += likeness / (np.linalg.norm(likeness) or 1.0)
    variances = 2 * (scores**2 * (kernel**2 @ scores**2)).sum(axis=0)
    return np.asarray((scores * (kernel @ scores)).sum(axis=0) > _BY_CHANCE * np.sqrt(variances))
