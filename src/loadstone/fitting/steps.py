"""The steps of every fit: standardise, weight the samples, settle the number of factors, solve, and voice doubts."""

from dataclasses import replace

import numpy as np

from loadstone import memory, notes
from loadstone.dataset.standardization import Standardized
from loadstone.dataset.views import Dataset
from loadstone.errors import InputError, counted, examples
from loadstone.fitting.result import Fit, Method
from loadstone.selection import sample_noise
from loadstone.selection.gapped_count import default_count
from loadstone.selection.n_factors import FactorCount, largest_possible
from loadstone.solvers.factors import FLOOR

_EXTRAPOLATED = 2.0  # a feature's common variance, over the whole variance of its observed cells


def fit(dataset: Dataset, method: Method) -> Fit:
    """Fit `dataset`. What is told on the way stays in the fit's `notes` too."""
    with dataset.matrix.threading(), notes.collected(pass_on=True) as told:
        scaled, q, count = settled(dataset, method)
        found = method.solve(scaled, q)
        warn_of_doubts(found, dataset)
    return replace(found, notes=tuple(told), sample_weights=scaled.weights, count=count, observed=scaled.observed)


def settled(dataset: Dataset, method: Method) -> tuple[Standardized, int, FactorCount | None]:
    """Return the data to solve for, the number of factors, and the evidence for it if it was chosen."""
    scaled, count = dataset.standardized(method.dtype(dataset.matrix.shape)), None
    weighted, automatic = method.sample_noise == "estimate", method.n_factors == "auto"
    q = 0 if automatic else possible(int(method.n_factors), scaled.dof, scaled.Z.shape[1])
    scaled = scaled.supporting(q)
    even = sample_noise.balance(scaled) if weighted or automatic else scaled
    if automatic:
        count = default_count(even, seed=method.seed).announced()
        q = count.n_factors
    memory.require_room_for_results(*dataset.matrix.shape, q, method.shrinks)
    scaled = (even if weighted else scaled).supporting(q)
    sizes = scaled.dof, scaled.Z.shape[1]
    q = min(q, largest_possible(*sizes)) if automatic else possible(q, *sizes)
    scaled = sample_noise.refine(scaled, q, method.seed) if weighted else scaled
    dataset.warn_of_constants(scaled.scaling.deviations)
    return scaled, q, count


def possible(q: int, dof: int, p: int) -> int:
    """Return the number of factors that was asked for, if the data can bear it."""
    if q > (largest := largest_possible(dof, p)):
        why = f"the {p} feature(s) that vary" if largest == p - 1 else f"the samples' {dof} degree(s) of freedom"
        raise InputError(
            f"Cannot fit {counted(q, 'factor')}: the largest possible number is {largest}, one fewer than {why}."
        )
    return q


def warn_of_doubts(found: Fit, dataset: Dataset) -> None:
    """Name the features whose part of the model cannot be trusted."""
    if names := dataset.features(found.floor_features):
        text = (
            f"The unique variance of {counted(len(names), 'feature')} ended on its floor of {FLOOR:.1%} "
            f"({examples(names)}). Too many factors, a duplicated feature or an outlier is the usual cause."
        )
        notes.warn("unique variance floor", text, features=names)
    # Only a fit with gaps can give a feature more variance than it shows.
    common = np.einsum("jk,jk->j", *[found.scorer.factors.loadings] * 2)
    if names := dataset.features(found.scaling.active[common > _EXTRAPOLATED]):
        text = (
            f"The loadings and filled values of {counted(len(names), 'feature')} are extrapolated and may be far off "
            f"({examples(names)}): their gaps fall in the few samples that make some factor. Fit fewer factors, or use "
            'sample_noise="estimate".'
        )
        notes.warn("extrapolation", text, features=names)


def warn_unless(converged: bool, n_iter: int) -> None:
    """Say if a solver ran out of steps."""
    if not converged:
        text = f"The fit stopped after {counted(n_iter, 'step')}, short of its tolerance."
        notes.warn("convergence", f"{text} Raise max_iter, or fit fewer factors.")
