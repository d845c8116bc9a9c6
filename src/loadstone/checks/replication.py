"""Whether factors come back when the samples are split into two disjoint halves."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from loadstone import progress
from loadstone.checks.artefacts import Artefacts
from loadstone.checks.grades import are_settled
from loadstone.dataset.standardization import NothingVariesError, Standardized, standardize, standardize_part
from loadstone.dataset.views import Dataset
from loadstone.errors import InputError
from loadstone.fitting import Fit, Method
from loadstone.matrix import Matrix
from loadstone.matrix.products import ROWS
from loadstone.matrix.sources import fetched
from loadstone.matrix.subsets import Subset, subset_of
from loadstone.matrix.tiles import by_tile
from loadstone.model.alignment import congruence, match_columns, principal_angles
from loadstone.model.rotation import ROUGH_TOL
from loadstone.numerics.arrays import largest
from loadstone.numerics.threads import in_threads
from loadstone.selection.n_factors import largest_possible
from loadstone.solvers.factors import Factors

USUAL_SPLITS = 25
NOTABLE_SHRINKAGE = 0.8  # held-out scores that spread less than this are worth a remark

_FEWEST_SPLITS = 10  # which bring the loadings' intervals within a tenth of their width at `USUAL_SPLITS`
_ALWAYS_INCLUDED = 50  # each factor's top features, when features are subsampled
_THREADED_CELLS = 400_000  # smaller fits spend their time in Python, where threads only wait for each other
_FEWEST_SAMPLES = 6
_NOISE_UNITS = 3.0  # a dense fit counts as selecting a loading this many null standard errors from zero


@dataclass(frozen=True, slots=True, eq=False)
class Stability:
    """What the halves agree on. Rows of the (p, q) arrays are NaN for features that a subsample left out.

    Attributes
    ----------
    replication : (q,) array
        The median congruence between the two halves' versions of each factor. Noise gives about 0.
    subspace_replication : float
        The median root mean square cosine of the angles between their subspaces. If it is high while a factor's
        replication is low, the signal is real but its division into factors is not settled.
    standard_errors : (p, q) array
        Of the unshrunk loadings, on the analysed scale.
    selection_frequency : (p, q) array
        The share of halves in which the loading is selected.
    score_agreement : (q,) array
        The median correlation of one half's scores with those that the other half's fit gives the same samples.
    score_shrinkage : (q,) array
        The spread of one half's scores on the other half, over that on itself. New samples shrink about so much, or
        less.
    n_splits : int
        The number that were made.
    note : str or None
        Says so if a subsample was used.
    """

    replication: np.ndarray
    subspace_replication: float
    standard_errors: np.ndarray
    selection_frequency: np.ndarray
    score_agreement: np.ndarray
    score_shrinkage: np.ndarray
    n_splits: int
    note: str | None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class _Half:
    """One half's fit, with a row for every feature and its factors matched to the full fit's."""

    coefficients: np.ndarray
    selected: np.ndarray
    dof: float  # effective
    matched: np.ndarray  # (q,) false where the half has too few samples for so many factors


@dataclass(frozen=True, slots=True, eq=False)
class _Scoring:
    """How one half's fit scores any half, with a row for every feature."""

    score_map: np.ndarray
    filler: Factors  # of gaps, so that nothing of the other half's fit gets into the scores

    def scores(self, scaled: Standardized) -> np.ndarray:
        """Return the scores, scaled so that lengths are deviations."""
        own = scaled.scaling.of_active
        Z = Factors(own(self.filler.loadings), own(self.filler.unique_variances)).completed(scaled.Z)
        return np.asarray(Z.times(own(self.score_map)) / np.sqrt(scaled.dof))


_Split = tuple[_Half, _Half, float, np.ndarray]  # also their subspaces' cosine, and (3, q) measures


def selected_loadings(fit: Fit, dof: int) -> np.ndarray:
    """Tell which (p, q) loadings count as selected: those that are not zero or, in a dense fit, beyond noise."""
    if fit.inclusion is not None:
        return fit.inclusion > 0.5
    if fit.method.is_sparse:
        return np.asarray(fit.loadings != 0)
    # Chance correlation with the other factors adds to a loading's error, but not that with an artefact set apart.
    variances = np.maximum(np.square(fit.scaling.deviations / fit.scale) - fit.artefact_variances, fit.unique_variances)
    bars = np.sqrt(variances) * (_NOISE_UNITS / np.sqrt(dof + _NOISE_UNITS**2))
    return np.asarray(np.abs(fit.unshrunk_loadings) > bars[:, None])


def stability(
    fit: Fit,
    dataset: Dataset,
    n_splits: int,
    seed: int,
    apart: Artefacts | None = None,
    lines: np.ndarray | None = None,
) -> Stability:
    """Fit both halves of `n_splits` random splits of the data that `fit` was fitted to, and compare them.

    Given the (q,) `lines` that the factors' agreement must reach, stop sooner if their grades are settled.
    If artefacts were set `apart` in the fit, each half seeks as many of its own.
    """
    design, weights, (p, q) = dataset.design, fit.sample_weights, fit.loadings.shape
    if q == 0:
        return Stability(np.empty(0), 0.0, np.empty((p, 0)), np.empty((p, 0)), np.empty(0), np.empty(0), 0, None)
    if (n := dataset.matrix.shape[0]) < _FEWEST_SAMPLES:
        raise InputError(f"Fitting two halves takes at least {_FEWEST_SAMPLES} samples, and there are {n}.")

    subset, is_random = _subset(fit, dataset, seed)
    # One float32 copy on the analysed scale serves all the halves.
    base = fetched(subset.take(fit.scorer.limited(dataset))).adjusted(
        right=fit.mean[subset.columns, None], columns=1 / fit.scale[subset.columns], dtype="float32"
    )
    whole = standardize(by_tile(base, Matrix.in_one_strip), None, None if weights is None else weights[subset.rows])
    whole = replace(whole, design=design.take(subset.rows))  # each half removes the covariates for itself
    reference = fit.unshrunk_loadings[subset.columns]
    method = fit.method.for_features(subset.columns)
    if apart:
        method, apart = method.unrotated(), apart.for_features(subset.columns, fit.scale)
    fit_half = partial(_fit_half, method, apart, whole, reference)
    jobs = (partial(_split, fit_half, reference, is_random, halves) for halves in whole.splits(2, n_splits, seed))
    # With many levels to remove, a half holds several times its data, and its products keep BLAS's threads busy.
    is_threaded = base.shape[0] * base.shape[1] > _THREADED_CELLS and 4 * design.columns.shape[1] < n
    subspace, by_factor = [], []
    squares, selections, counts = np.zeros(reference.shape), np.zeros(reference.shape), np.zeros(q)
    with progress.task("Fitting halves", n_splits) as advance, progress.reported_to(None):
        for a, b, cosine, measures in _until_settled(jobs, n_splits, lines, is_threaded):
            both = a.matched & b.matched
            # A half's variance is the whole's times the ratio of their degrees of freedom: about two.
            ratios = sum(design.effective_dof / max(half.dof, 0.5) for half in (a, b))
            squares += np.square(a.coefficients - b.coefficients) * (both / ratios)
            selections += a.selected
            selections += b.selected
            counts += both
            subspace.append(cosine)
            by_factor.append(measures)
            advance()

    del jobs, fit_half, whole  # and with them the copy of the data
    (errors, frequency), n_splits = np.full((2, p, q), np.nan), len(subspace)
    # Widened by Student's t over the normal, so that ±1.96 errors cover 95% however few the splits or groups.
    widening = stdtrit(min(n_splits, design.n_groups - 1), 0.975) / ndtri(0.975)
    variances = squares / np.where(counts, counts, np.nan) * widening**2
    replication, agreement, shrinkage = np.median(by_factor, axis=0)
    errors[subset.columns], frequency[subset.columns] = np.sqrt(variances), selections / (2 * n_splits)
    return Stability(
        replication=replication,
        subspace_replication=float(np.median(subspace)),
        standard_errors=errors,
        selection_frequency=frequency,
        score_agreement=agreement,
        score_shrinkage=shrinkage,
        n_splits=n_splits,
        note=subset.announce("The stability check", "at random beside each factor's top ones"),
    )


def _until_settled(
    jobs: Iterator[Callable[[], _Split]], most: int, lines: np.ndarray | None, is_threaded: bool
) -> Iterator[_Split]:
    """Yield the splits in order, so that where they end does not depend on the threads."""
    agreements: list[np.ndarray] = []
    # Threads work ahead, so the splits that are often enough go first, by themselves.
    for batch in (jobs,) if lines is None else (islice(jobs, _FEWEST_SPLITS), jobs):
        with closing(in_threads(batch) if is_threaded else (job() for job in batch)) as splits:
            for split in splits:
                agreements.append(split[-1][1])
                yield split
                may_stop = len(agreements) >= _FEWEST_SPLITS
                if may_stop and lines is not None and are_settled(np.array(agreements), lines, most):
                    return


def _subset(fit: Fit, dataset: Dataset, seed: int) -> tuple[Subset, np.ndarray | slice]:
    """Return the subsample, and which of its features were not picked for their loadings."""
    raw = dataset.matrix
    turns = dataset.in_turn(np.random.default_rng(seed).random(raw.shape[1])) if fit.parts else None
    subset = subset_of(raw.shape, seed, density=raw.density, priority=turns)
    if len(subset.columns) == raw.shape[1]:
        return subset, slice(None)
    top = [largest(loadings, _ALWAYS_INCLUDED) for loadings in fit.loadings.T]
    columns = np.union1d(subset.columns, np.concatenate(top))
    return Subset(rows=subset.rows, columns=columns, of=subset.of), np.isin(columns, subset.columns)


def _split(fit_half: Any, reference: np.ndarray, is_random: np.ndarray | slice, parts: list[np.ndarray]) -> _Split:
    """Return both halves, their subspaces' cosine, and (3, q) congruences, score agreements and shrinkages."""
    halves = map(fit_half, parts)
    try:
        a, scaled, scoring = next(halves)
        own = scoring.scores(scaled)
        del scaled  # only one half's data are held at a time
        b, scaled, other = next(halves)
    except NothingVariesError:
        q = reference.shape[1]
        empty = _Half(coefficients=0 * reference, selected=0 * reference != 0, dof=0, matched=np.zeros(q, dtype=bool))
        return empty, empty, 0.0, np.zeros((3, q))
    held_out, theirs = scoring.scores(scaled), other.scores(scaled)
    first, second = a.coefficients[is_random], b.coefficients[is_random]
    cosines = np.cos(principal_angles(first, second))
    subspace = float(np.sqrt(np.square(cosines).sum() / max(reference.any(axis=0).sum(), 1)))
    spread = np.linalg.norm(own, axis=0)
    shrinkage = np.linalg.norm(held_out, axis=0) / np.where(spread > 0, spread, np.inf)
    measures = [congruence(first, second).diagonal(), congruence(held_out, theirs).diagonal(), shrinkage]
    return a, b, subspace, np.array(measures)


def _fit_half(
    method: Method, apart: Artefacts | None, whole: Standardized, reference: np.ndarray, rows: np.ndarray
) -> tuple[_Half, Standardized, _Scoring]:
    """Return the fit to `rows`, their data, and how it scores data that are standardised as those are."""
    weights, q = None if whole.weights is None else whole.weights[rows], reference.shape[1]
    scaled = standardize_part(whole.raw.take(rows, ROWS).cached(), whole.design.take(rows), weights).cached()
    fit = method.refit(scaled, min(q, largest_possible(scaled.usual_dof, scaled.Z.shape[1])))
    fit = apart.set_apart(fit, tol=ROUGH_TOL) if apart else fit
    order, signs = match_columns(congruence(fit.unshrunk_loadings, reference))
    matching = np.zeros((fit.n_factors, q))
    matching[order[order >= 0], order >= 0] = signs[order >= 0]
    selected = np.pad(selected_loadings(fit, scaled.dof), ((0, 0), (0, 1)))[:, order]  # −1 takes the padding
    half = _Half(
        coefficients=fit.unshrunk_loadings @ matching,
        selected=selected,
        dof=scaled.design.effective_dof,
        matched=order >= 0,
    )
    expanded, factors = fit.scaling.expanded, fit.scorer.factors
    filler = Factors(expanded(factors.loadings), expanded(factors.unique_variances, 1.0))
    return (
        half,
        scaled.shifted(scaled.scaling.shift_to(fit.scaling)),
        _Scoring(expanded(fit.score_map @ matching), filler),
    )
