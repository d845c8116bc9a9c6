"""The steps of every fit: standardise, weight the samples, settle the number of factors, solve, and voice doubts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from loadstone import memory, notes
from loadstone.dataset.standardization import Part, Standardized, side_by_side, standardize
from loadstone.dataset.views import Dataset
from loadstone.errors import InputError, counted, examples
from loadstone.fitting.gap_notes import tell_of_gaps
from loadstone.fitting.result import Fit, Method
from loadstone.matrix.sources import fetched
from loadstone.matrix.tiles import tiles_of
from loadstone.numerics.deferred import Deferred
from loadstone.observations.observation import Observation
from loadstone.selection import faint_factors, sample_noise
from loadstone.selection.gapped_count import default_count
from loadstone.selection.n_factors import FactorCount, largest_possible, unweighted
from loadstone.selection.observation import observed
from loadstone.solvers.factors import FLOOR
from loadstone.solvers.predictive import Training, is_small


def fit(dataset: Dataset, method: Method) -> Fit:
    """Fit `dataset`. What is told on the way stays in the fit's `notes` too."""
    with dataset.matrix.threading(), notes.collected(pass_on=True) as told:
        alone = [own if own is dataset else replace(own, design=own.design.of_full_rank()) for own in dataset.apart()]
        views, counts, evidence = zip(*(_ready(own, method.for_view(own.view)) for own in alone), strict=True)
        scaled = _together(dataset, views)
        method, q = method.having_counted(scaled, list(counts))
        found = method.solve(scaled, q)
        warn_of_doubts(found, dataset)
        for own, view, each in zip(alone, views, evidence, strict=True):
            with notes.about(own.view.name):
                tell_of_gaps(each["observation"], view, own, method.for_view(own.view).missing)
    found = replace(found, notes=tuple(told), observed=scaled.observed, seen_means=scaled.scaling.coefficients[:, 0])
    if not found.parts:
        return replace(found, predictive=Deferred(_training(found, scaled).predictive), **evidence[0])
    parts = tuple(replace(part, **each) for part, each in zip(found.parts, evidence, strict=True))
    return replace(found, parts=parts, sample_weights=scaled.weights)


def _ready(view: Dataset, method: Method) -> tuple[Standardized, int, dict[str, Any]]:
    """Return one view's data to solve for, its number of factors, and what a `Fit` keeps of how those came about."""
    with notes.about(view.view.name):
        scaled, observation, q, count = settled(view, method)
    if is_small(scaled.Z.shape):
        scaled = scaled.cached()  # one copy serves the solver and the predictive model
    if count and view.design.n_protected:
        count = faint_factors.extended(count, scaled, view.controls, method.seed)
        q = count.n_factors
    return scaled, q, {"sample_weights": scaled.weights, "count": count, "observation": observation}


def _together(dataset: Dataset, views: Sequence[Standardized]) -> Standardized:
    """Join the views. To the checks, a sample is as noisy as it is in its worst view."""
    if len(views) == 1:
        return views[0]
    parts = [Part(view, *tile[1:]) for view, tile in zip(views, tiles_of(dataset.matrix), strict=True)]
    weights = np.full(dataset.matrix.shape[0], np.nan)
    for view, rows, _ in parts:
        weights[rows] = np.fmin(weights[rows], np.nan if view.weights is None else view.weights)
    is_weighted, weights = not np.isnan(weights).all(), np.nan_to_num(weights, nan=1.0)
    return side_by_side(dataset.matrix, dataset.design, parts, weights / weights.mean() if is_weighted else None)


def _training(found: Fit, scaled: Standardized) -> Training:
    """Keep what the predictive model will need. It must not hang on the caller's array, file or cluster."""
    data = None
    if is_small(scaled.Z.shape):
        own = replace(scaled, Z=fetched(scaled.Z).cached())
        data = own.shifted(scaled.scaling.shift_to(found.scaling)).Z, scaled.weighted_design
    deviations, n = found.scaling.of_active(found.scaling.deviations), scaled.Z.shape[0]
    return Training(
        factors=found.scorer.factors, deviations=deviations, counts=scaled.counts, n=n, dof=scaled.dof, data=data
    )


def settled(dataset: Dataset, method: Method) -> tuple[Standardized, Observation, int, FactorCount | None]:
    """Return the data to solve for, how they are seen, the number of factors, and its evidence if it was chosen."""
    scaled, count = dataset.standardized(method.dtype(dataset.matrix.shape)), None
    if is_small(scaled.Z.shape) and not scaled.is_complete and (raw := fetched(scaled.raw)) is not scaled.raw:
        scaled = standardize(raw, scaled.design, dtype=scaled.Z.dtype)  # its many short passes would mostly wait
    observation = Observation()
    if method.missing == "auto":
        observation, scaled = observed(scaled, dataset.traits, method.seed)
    weighted, automatic = method.sample_noise == "estimate", method.n_factors == "auto"
    q = 0 if automatic else possible(int(method.n_factors), scaled.dof, scaled.Z.shape[1])
    if is_plain := not weighted and faint_factors.counts_noisy_samples(scaled):
        scaled = scaled.cached()
    even, refinements = sample_noise.balance(scaled) if weighted or (automatic and not is_plain) else scaled, 0
    if automatic:
        count, even, refinements = (unweighted if is_plain else default_count)(even, seed=method.seed)
        q, scaled = count.announced().n_factors, replace(scaled, guess=even.guess)
    memory.require_room_for_results(*dataset.matrix.shape, q, method.shrinks)
    if weighted:
        del scaled  # with a covariate of many levels, its coefficients are as large as the data
        scaled = sample_noise.refine(even, q, method.seed, refinements, dataset.is_seldom_detected(even.scaling))
    dataset.warn_of_constants(scaled.scaling.deviations)
    return scaled, observation, q, count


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


def warn_unless(converged: bool, n_iter: int) -> None:
    """Say if a solver ran out of steps."""
    if not converged:
        text = f"The fit stopped after {counted(n_iter, 'step')}, short of its tolerance."
        notes.warn("convergence", f"{text} Raise max_iter, or fit fewer factors.")
