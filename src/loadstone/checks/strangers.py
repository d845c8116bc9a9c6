"""New cells of a type that the reference lacks.

Counting noise hides such a cell's misfit. But it shares its residual with its neighbours, while noise averages out. So
the new cells are clustered, and a cluster is strange if it expresses several genes far beyond what the model expects.
Another batch departs from the model too, so the rest of the batch sets how far that is.
"""

from dataclasses import dataclass

import numpy as np

from loadstone.matrix import Matrix, products
from loadstone.matrix.products import COLUMNS
from loadstone.numerics.arrays import largest, row_squares
from loadstone.numerics.outliers import robust_deviation
from loadstone.observations.working import Prediction
from loadstone.solvers.spectrum import principal_axes

FEWEST_STRANGERS = 4
SILENT = 0.01  # a gene that was not fitted can mark strangers if under this share of the reference detected it

# Cells at large, and cells far out on the residuals' axes. Any others join the nearest cluster.
_CLUSTERED, _WORST = 3_000, 1_000
_GENES, _AXES, _LEAVES = 400, 12, 48  # of the residuals that are clustered
_TRACE = 0.05  # reads a cell, added to both sides of a ratio
_WELL_MEASURED = 500  # genes, which show how far the batch is from the reference
_FOLD = 1.6  # a marker is at least so many times as high as expected
_BATCH_DEVIATIONS = 3.5  # of the well-measured genes' log ratios: only what a marker has beyond that counts
_SURE = 4.0  # standard errors
_MOST_TELLING = 300  # cells; more would only show the reference's own errors
_STRANGE, _ONE_GENE = 5.0, 2.0  # squared distances in units of a cell's noise; it takes three genes, and not the sex
_RARE, _CROWDED = 25.0, 2.5  # a squared score that under 4% of the reference can have; times their greatest share
_IF_CROWDED = 0.4  # of that distance is enough where the reference has only a trace of the cells
_MEMBER = 0.5  # of the strange cluster's departure
_NAMED = 10


@dataclass(frozen=True, slots=True, eq=False)
class Strangers:
    """Samples that depart from the model in the same way."""

    samples: np.ndarray  # positions
    features: np.ndarray  # positions of those that depart most


@dataclass(frozen=True, slots=True, eq=False)
class _Clusters:
    """The sums over each of k clusters' cells. Values are in reads."""

    sizes: np.ndarray  # (k,)
    seen: np.ndarray  # (k, p)
    squares: np.ndarray  # (k, p)
    expected: np.ndarray  # (k, p)

    def means(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (p,) seen and expected means of the `chosen` clusters' cells, each with a trace added."""
        shares = chosen / max(self.sizes @ chosen, 1)
        return shares @ self.seen + _TRACE, np.maximum(shares @ self.expected, 0) + _TRACE

    def markers(self, chosen: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Return (p,) how far the `chosen` cells are above `allowed` times the model, in units of a cell's noise.

        That is 0 unless it is both sure and manifold.
        """
        (seen, expected), size = self.means(chosen), self.sizes @ chosen
        variances = np.maximum(chosen @ self.squares / size - (seen - _TRACE) ** 2, np.minimum(allowed * expected, 1))
        is_marker = (seen > _FOLD * expected) & (
            seen - allowed * expected > _SURE * np.sqrt(variances / min(size, _MOST_TELLING))
        )
        # Twice the root of a count has a standard deviation of 1.
        return np.asarray(2 * (np.sqrt(seen) - np.sqrt(allowed * expected)) * is_marker)


def find_strangers(values: Matrix, expected: Prediction, embedding: np.ndarray) -> list[Strangers]:
    """Return the sets of strangers among n cells, the most distinct first.

    Parameters
    ----------
    values : (n, p) Matrix
        Logged counts, with no gaps. Zero stands for no read.
    expected : Prediction
        What the cells' own scores predict of those.
    embedding : (n, q) array
    """
    if len(embedding) < FEWEST_STRANGERS:
        return []
    values = values.adjusted(dtype="float32").cached()
    read = _single_read(values)
    along = _residual_axes(values, expected, _TRACE * read**2)
    # Evenly, so that the cells' order decides nothing; and the farthest, so that a rare type is there.
    order = np.argsort(-row_squares(along), kind="stable")
    rows = np.union1d(order[:_WORST], order[np.linspace(0, len(order) - 1, _CLUSTERED).astype(np.intp)])
    labels, branches = _clustered(np.hstack([embedding, along]), rows)

    members = (labels[:, None] == np.arange(branches.shape[1])).astype(np.float32)
    squares = values.mapped(_squared, np.full(len(labels), read)).t_times(members).T
    means = members.T @ expected.left @ expected.right.T / read
    clusters = _Clusters(members.sum(axis=0), values.t_times(members).T / read, squares, means)
    centres = members.T @ embedding / np.maximum(clusters.sizes, 1)[:, None]
    scores = members.T @ expected.left[:, : embedding.shape[1]]
    return [
        Strangers(np.flatnonzero(leaves[labels]), largest(markers, _NAMED))
        for leaves, markers in _strange_branches(clusters, branches, centres, scores)
    ]


def _single_read(values: Matrix) -> float:
    """Return the value that one read has: the usual one of the genes that are seldom detected."""
    ones = np.ones((values.shape[0], 1))
    sums, squares = values.compute(products.t_times(ones), products.column_squares())
    sums, squares = sums[sums[:, 0] > 0, 0], squares[sums[:, 0] > 0]
    return float(np.median((squares / sums)[sums <= np.median(sums)])) if len(sums) else 1.0


def _squared(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    return np.square(values / units)


def _residual_axes(values: Matrix, expected: Prediction, trace: float) -> np.ndarray:
    """Return the cells' places on the leading axes of the residuals, in the genes in which those vary most."""
    n, scales = values.shape[0], 1 / np.sqrt(expected.variances + trace)
    residuals = values.adjusted(left=expected.left, right=expected.right, columns=scales)
    sums, squares = residuals.compute(products.t_times(np.ones((n, 1))), products.column_squares())
    genes = np.sort(largest(squares / n - np.square(sums[:, 0] / n), _GENES))
    residuals = residuals.take(genes, COLUMNS).adjusted(right=sums[genes] / n).cached()
    variances, axes = principal_axes(residuals, n, min(_AXES, n - 1, len(genes)), tol=0.01)
    return np.asarray(residuals.times(axes / np.sqrt(np.maximum(variances, 1e-30))))


def _clustered(places: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n,) leaves of a tree of the `rows` of `places`, and the (2k − 1, k) leaves on each branch."""
    from scipy.cluster.hierarchy import ward
    from scipy.cluster.vq import vq

    count = int(np.clip(np.sqrt(len(rows)), 1, _LEAVES))
    joins = ward(places[rows])[:, :2].astype(np.intp)
    # The last joins are the branches, and all that they join is a branch or a leaf.
    first = 2 * len(rows) - count
    leaves = (
        np.setdiff1d(joins[len(joins) - count + 1 :], np.arange(first, 2 * len(rows))) if count > 1 else [first - 1]
    )
    leaf_of = np.zeros(first, dtype=np.intp)
    leaf_of[leaves] = np.arange(count)
    for node in range(first - 1, len(rows) - 1, -1):
        leaf_of[joins[node - len(rows)]] = leaf_of[node]
    branches = dict(zip(leaves, np.eye(count, dtype=bool), strict=True))
    for node, (a, b) in enumerate(joins[len(joins) - count + 1 :], first):
        branches[node] = branches[a] | branches[b]
    centres = np.array([places[rows[leaf_of[: len(rows)] == k]].mean(axis=0) for k in range(count)])
    return vq(places, centres)[0], np.array(list(branches.values()))


def _strange_branches(
    clusters: _Clusters, branches: np.ndarray, centres: np.ndarray, scores: np.ndarray
) -> list[tuple]:
    """Return the (k,) leaves and the (p,) markers of each set of strangers.

    `centres` are the leaves' (k, q) mean places in the embedding, and `scores` their sums of scores of unit variance.
    """
    sizes = clusters.sizes
    seen, expected = clusters.means(sizes > 0)
    well = largest(expected, min(_WELL_MEASURED, len(expected) // 2))
    noise = np.median(1 / (sizes.sum() * expected[well]))
    spread = np.sqrt(max(robust_deviation(np.log(seen / expected)[well]) ** 2 - noise, 0))
    fold = np.exp(max(np.median(np.log(seen / expected)[well]), 0) + _BATCH_DEVIATIONS * spread)
    branches = branches[branches @ sizes >= FEWEST_STRANGERS]
    middles = branches * sizes @ centres / (branches @ sizes)[:, None]
    # A gene that is too high in cells which are unlike a branch's is too high in the whole batch.
    unlike = (row_squares(centres - middle) > middle @ middle for middle in middles)
    allowed = [fold * np.maximum(np.divide(*clusters.means(others)), 1) for others in unlike]
    # Scores have unit variance, so at most a share 1 / z² of the reference can lie as far out as z.
    far = row_squares(branches @ scores / (branches @ sizes)[:, None])
    # So few cells may all have had a read of a gene that was silent in the reference as a whole.
    unseen = SILENT / _TRACE * ~clusters.expected.any(axis=0)
    markers = [clusters.markers(k, each + z * unseen) for k, each, z in zip(branches, allowed, far, strict=True)]
    distances = np.minimum(np.square(markers), _ONE_GENE).sum(axis=1)
    is_crowded = (far > _RARE) & (far * (branches @ sizes) > _CROWDED * sizes.sum())
    is_strange = distances > _STRANGE * (1 + spread) * np.where(is_crowded, _IF_CROWDED, 1)
    found, is_free = [], sizes > 0
    for k in largest(distances * is_strange, len(distances)):
        if 2 * sizes @ (branches[k] & is_free) <= sizes @ branches[k]:
            continue
        weights = markers[k] / np.sqrt(sum(clusters.means(branches[k])))
        levels = clusters.seen @ weights
        departures = levels - np.maximum(clusters.expected, 0) @ (weights * allowed[k])
        is_like = [
            each >= _MEMBER * sizes * (branches[k] @ each) / (branches[k] @ sizes) for each in (levels, departures)
        ]
        # A faint departure tells leaves apart less well than their far scores do.
        middle = branches[k] @ scores / (branches[k] @ sizes)
        is_beside = is_crowded[k] & (scores @ middle > _MEMBER * sizes * far[k])
        if sizes @ (leaves := ((is_like[0] & is_like[1]) | is_beside) & is_free) >= FEWEST_STRANGERS:
            found.append((leaves, markers[k]))
            is_free = is_free & ~leaves
    return found
