"""Which new samples a model fits poorly, and what they have in common."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.checks.strangers import find_strangers
from loadstone.errors import counted, examples
from loadstone.fitting.scorer import Scorer
from loadstone.matrix import Matrix, products
from loadstone.numerics.arrays import largest
from loadstone.numerics.outliers import upper_fence
from loadstone.observations.working import Prediction
from loadstone.solvers.factors import Factors

_POOR_RATIO, _POOR_DEVIATIONS = 1.5, 3.5  # a poor fit passes both: times the expected misfit, and robust z
_BATCH = 20  # cells, from which their median misfit is that of their platform and depth
_SHARED = 4.0  # squared noise units, by which poorly fitted samples depart in a feature that they share
_NAMED, _SETS_TOLD = 10, 8


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Cells:
    """One view of new single cells: the fitted genes, and those that were all but silent in the reference."""

    values: Matrix  # (m, k) transformed
    names: np.ndarray  # (k,)
    columns: np.ndarray  # (k,) where each is among the new samples' fitted features, or −1
    rows: np.ndarray  # (m,) where each cell is among the new samples
    empty: np.ndarray  # where the view's empty droplets are among them


def usual_misfit(scorer: Scorer, counts: np.ndarray, training_misfit: np.ndarray) -> np.ndarray:
    """Return the (n,) misfits up to which new samples with so many observed cells are ordinary."""
    n, (p, q) = int((training_misfit > 0).sum()), scorer.factors.loadings.shape
    # The training misfits are relative to unique variances that divide by n, and a new sample's to unbiased ones.
    # Dividing by those, which are only estimates, adds a little.
    dof = max(n - q - scorer.scaling.coefficients.shape[1], 3)
    # Fewer features give a noisier mean square.
    extra = np.maximum(2 / np.maximum(counts - q, 1) - 2 / max(p - q, 1), 0.0)
    return (dof + 2) / max(n, 3) * upper_fence(training_misfit, _POOR_RATIO, _POOR_DEVIATIONS, extra)


def empty_droplets(views: list[Cells], ids: pd.Index) -> np.ndarray:
    """Return an (n,) mask of the barcodes that hold no cell, and tell of them."""
    is_empty = np.zeros(len(ids), dtype=bool)
    for cells in views:
        is_empty[cells.empty] = True
    if is_empty.any():
        text = (
            f"The matrix looks unfiltered: {is_empty.sum():,} of {counted(len(ids), 'barcode')} are empty droplets, "
            "whose scores mean nothing. With --misfit, poor_fit flags them."
        )
        notes.warn("empty droplets", text)
    return is_empty


def batch_allowance(misfits: np.ndarray, training_misfit: np.ndarray) -> float:
    """Return how many times worse the median new cell fits, and tell if that is much. Depth alone moves it."""
    if np.count_nonzero(misfits) < _BATCH:
        return 1.0
    ratio = float(np.median(misfits[misfits > 0]) / np.median(training_misfit))
    if ratio > _POOR_RATIO:
        text = (
            f"The median cell fits {ratio:.1f} times worse than those of the reference, as cells of another depth, "
            "platform or tissue do. So a cell's misfit is judged beside that of the others."
        )
        notes.warn("another batch", text)
    return max(ratio, 1.0)


def strangers_among(cells: Cells, expected: Prediction, embedding: np.ndarray, ids: pd.Index) -> np.ndarray:
    """Return the positions of the cells of types that the reference lacks, and name each type's genes."""
    rows, is_fitted = cells.rows, cells.columns >= 0
    right, variances = expected.right[cells.columns] * is_fitted[:, None], expected.variances[cells.columns] * is_fitted
    found = find_strangers(cells.values, Prediction(expected.left[rows], right, variances), embedding[rows])
    for each in found[:_SETS_TOLD]:
        genes, members = cells.names[each.features], ids[rows[each.samples]]
        text = (
            f"{len(members):,} of {counted(len(ids), 'cell')} look like a type or state that the reference lacks. They "
            f"share {examples(genes, _NAMED)}, far beyond what their scores predict. They are {examples(members, 3)}."
        )
        notes.warn("strangers", text, samples=members, features=genes)
    if rest := found[_SETS_TOLD:]:
        count = sum(len(each.samples) for each in rest)
        notes.warn("strangers", f"So do {count:,} more cells, in {counted(len(rest), 'set')}.")
    return np.concatenate([np.empty(0, np.intp), *(rows[each.samples] for each in found)])


def shared_departures(completed: Matrix, factors: Factors, poor: np.ndarray, names: np.ndarray) -> str:
    """Return a sentence on the features in which the `poor` ones of the standardised samples depart alike, if any."""
    if np.count_nonzero(poor) < 2:
        return ""
    residuals, shares = (
        completed.adjusted(left=completed.times(factors.score_map()), right=factors.loadings),
        poor / poor.sum(),
    )
    means, squares = residuals.compute(products.t_times(shares[:, None]), products.column_squares(shares))
    # Of the squared mean, this is what pairs of different samples give.
    shared = (np.square(means[:, 0]) - squares / poor.sum()) / (1 - 1 / poor.sum())
    sizes = shared / factors.unique_variances
    top = largest(sizes * ((sizes > max(_SHARED, sizes.max() / 10)) & (shared > 0.7 * squares)), _NAMED)
    ends = {"higher": names[top[means[top, 0] > 0]], "lower": names[top[means[top, 0] < 0]]}
    said = " and ".join(f"{word} in {examples(own, _NAMED)}" for word, own in ends.items() if len(own))
    return f" They are {said} than their scores predict." * bool(said)


def warn_of_poor(ids: pd.Index, misfits: np.ndarray, poor: np.ndarray, shared: str) -> None:
    """Name the `poor` samples, the worst first."""
    if poor.any():
        worst = ids[poor][np.argsort(-misfits[poor], kind="stable")]
        notes.warn(
            "poor fit",
            f"The model fits {int(poor.sum()):,} of {counted(len(ids), 'sample')} poorly: {examples(worst)}.{shared} "
            "A sample of another tissue, batch or platform fits poorly, and its scores may mislead.",
        )
