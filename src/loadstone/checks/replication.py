"""Whether factors come back when the samples are split into two disjoint halves."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from loadstone import progress
from loadstone.checks.fitted import training_data
from loadstone.checks.ranking import largest
from loadstone.dataset.standardization import NothingVariesError, Standardized, standardize_part
from loadstone.errors import InputError
from loadstone.estimators.base import FactorEstimator
from loadstone.estimators.inputs import require_count, seed_of
from loadstone.matrix import Matrix, as_matrix
from loadstone.matrix.blocks import SparseBlock
from loadstone.matrix.products import ROWS, Request
from loadstone.matrix.subsets import Subset, subset_of
from loadstone.model.alignment import congruence, match_columns, principal_angles
from loadstone.numerics.threads import in_threads
from loadstone.selection.n_factors import largest_possible

_ALWAYS_INCLUDED = 50  # each factor's top features, when features are subsampled
_THREADED_CELLS = 400_000  # smaller fits spend their time in Python, where threads only wait for each other
_FEWEST_SAMPLES = 6
_SMALL_LEVELS = 4  # samples in a covariate's level, on average, up to which a split keeps the level whole
_NOISE_UNITS = 3.0  # a dense fit counts as selecting a loading this many null standard errors from zero


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Stability:
    """What the halves agree on. Rows of the (p, q) arrays are NaN for features that a subsample left out."""

    replication: np.ndarray  # (q,) median congruence between the two halves' versions of each factor
    subspace_replication: float  # median root mean square cosine of the angles between their subspaces
    standard_errors: np.ndarray  # (p, q) of the unshrunk loadings, on the analysed scale
    selection_frequency: np.ndarray  # (p, q) share of halves in which the loading is selected
    score_agreement: np.ndarray  # (q,) median correlation of one half's scores with those that the other gives it
    score_shrinkage: np.ndarray  # (q,) spread of one half's scores on the other half, over that on itself
    n_splits: int
    note: str | None  # says so if a subsample was used


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class _Half:
    """One half's fit, with a row for every feature and its factors matched to the full fit's."""

    coefficients: np.ndarray
    selected: np.ndarray
    dof: int
    matched: np.ndarray  # (q,) false where the half has too few samples for so many factors


def beyond_noise(loadings: np.ndarray, deviations: np.ndarray, dof: int) -> np.ndarray:
    """Tell which loadings of a dense fit count as selected, given the features' standard deviations."""
    return np.asarray(np.abs(loadings) > deviations * (_NOISE_UNITS / np.sqrt(dof + _NOISE_UNITS**2)))


def stability(
    fit: FactorEstimator, X: Any, n_splits: int = 25, *, covariates: Any = None, random_state: Any = 0
) -> Stability:
    """Fit both halves of `n_splits` random splits afresh, and compare them.

    Halves share no sample, so noise cannot replicate. Each is centred, scaled, cleared of the covariates and
    rotated by itself. A sparse fit selects its non-zero loadings, and a dense fit those beyond 3 null standard
    errors. Beyond 20 million stored values, a subsample stands in for the data.

    Parameters
    ----------
    fit : either estimator, fitted.
    X, covariates : the data that it was fitted to.
    """
    n_splits, seed = require_count("n_splits", n_splits, 1), seed_of(random_state)
    data, weights = training_data(fit, X)
    design, (p, q) = fit.scorer_.design(data, covariates), fit.loadings_.shape
    if q == 0:
        nothing = np.empty((p, 0))
        return Stability(
            replication=np.empty(0),
            subspace_replication=0.0,
            standard_errors=nothing,
            selection_frequency=nothing,
            score_agreement=np.empty(0),
            score_shrinkage=np.empty(0),
            n_splits=0,
            note=None,
        )
    if len(design) < _FEWEST_SAMPLES:
        raise InputError(f"Fitting two halves takes at least {_FEWEST_SAMPLES} samples, and there are {len(design)}.")

    subset, is_random = _subset(fit, data.raw, seed)
    # One float32 copy on the analysed scale serves all the halves.
    base = _fetched(subset.take(data.raw)).adjusted(
        right=fit.mean_[subset.columns, None], columns=1 / fit.scale_[subset.columns], dtype="float32"
    )
    reference = fit.unshrunk_loadings_[subset.columns]
    halves = partial(
        _fit_half,
        fit.for_features(subset.columns),
        base.cached(),
        design[subset.rows],
        None if weights is None else weights[subset.rows],
    )
    groups = _groups(fit, design[subset.rows])
    jobs = (
        partial(
            _split, halves, reference, is_random, np.argsort(rng.permutation(groups.max() + 1)[groups], kind="stable")
        )
        for rng in np.random.default_rng(seed).spawn(n_splits)
    )
    results = in_threads(jobs) if base.shape[0] * base.shape[1] > _THREADED_CELLS else (job() for job in jobs)
    subspace, by_factor = [], []
    squares, selections, counts = np.zeros(reference.shape), np.zeros(reference.shape), np.zeros(q)
    with progress.task("Fitting halves", n_splits) as advance, progress.reported_to(None):
        for a, b, cosine, measures in results:
            both = a.matched & b.matched
            # A half's variance is the whole's times the ratio of their degrees of freedom: about two.
            ratios = sum((len(design) - design.shape[1]) / max(half.dof, 1) for half in (a, b))
            squares += np.square(a.coefficients - b.coefficients) * (both / ratios)
            selections += a.selected
            selections += b.selected
            counts += both
            subspace.append(cosine)
            by_factor.append(measures)
            advance()

    del jobs, halves  # and with them the copy of the data
    errors, frequency = np.full((2, p, q), np.nan)
    # Widened by Student's t over the normal, so that ±1.96 errors cover 95% however few the splits.
    variances = squares / np.where(counts, counts, np.nan) * (stdtrit(n_splits, 0.975) / ndtri(0.975)) ** 2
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
        note=subset.note("The stability check", "at random beside each factor's top ones"),
    )


def _subset(fit: FactorEstimator, raw: Matrix, seed: int) -> tuple[Subset, np.ndarray | slice]:
    """Return the subsample, and which of its features were not picked for their loadings."""
    subset = subset_of(raw.shape, seed, density=raw.density)
    if len(subset.columns) == raw.shape[1]:
        return subset, slice(None)
    top = [largest(loadings, _ALWAYS_INCLUDED) for loadings in fit.loadings_.T]
    columns = np.union1d(subset.columns, np.concatenate(top))
    return Subset(rows=subset.rows, columns=columns, of=subset.of), np.isin(columns, subset.columns)


def _fetched(part: Matrix) -> Matrix:
    """Bring stored values from a cluster to this process. Many small fits there would mostly wait for the scheduler."""
    if part.place != "cluster":
        return part
    if part.density is None:
        return as_matrix(part.to_numpy())
    positions = tuple((np.arange(length, dtype=np.int32), axis) for axis, length in enumerate(part.shape))
    values, rows, columns = part.compute(Request(_entries, positions, (part.axis,) * 3))
    return as_matrix(sparse.csr_array((values, (rows, columns)), shape=part.shape))


def _entries(block: SparseBlock, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    entries = block.values.tocoo()
    return entries.data, rows[entries.row], columns[entries.col]


def _groups(fit: FactorEstimator, design: np.ndarray) -> np.ndarray:
    """Number the samples so that those which a split must not part, such as a patient's pair, share a number."""
    start = 1
    for covariate in fit.scorer_.coding.covariates:
        columns, start = design[:, start : start + len(covariate.centre)], start + len(covariate.centre)
        if len(covariate.levels) * _SMALL_LEVELS >= len(design) and len(covariate.levels) > _SMALL_LEVELS:
            return np.unique(columns, axis=0, return_inverse=True)[1].ravel()
    return np.arange(len(design))


def _split(
    fit_half: Any, reference: np.ndarray, is_random: np.ndarray | slice, order: np.ndarray
) -> tuple[_Half, _Half, float, np.ndarray]:
    """Return both halves, their subspaces' cosine, and (3, q) congruences, score agreements and shrinkages."""
    halves = (fit_half(np.sort(rows), reference) for rows in np.array_split(order, 2))
    try:
        a, study, score_map = next(halves)
        own = _scores(study, score_map)
        del study  # only one half's data are held at a time
        b, study, other_map = next(halves)
    except NothingVariesError:
        q = reference.shape[1]
        empty = _Half(coefficients=0 * reference, selected=0 * reference != 0, dof=0, matched=np.zeros(q, dtype=bool))
        return empty, empty, 0.0, np.zeros((3, q))
    held_out, theirs = np.hsplit(_scores(study, np.hstack([score_map, other_map])), 2)
    first, second = a.coefficients[is_random], b.coefficients[is_random]
    cosines = np.cos(principal_angles(first, second))
    subspace = float(np.sqrt(np.square(cosines).sum() / max(reference.any(axis=0).sum(), 1)))
    spread = np.linalg.norm(own, axis=0)
    shrinkage = np.linalg.norm(held_out, axis=0) / np.where(spread > 0, spread, np.inf)
    return (
        a,
        b,
        subspace,
        np.array([congruence(first, second).diagonal(), congruence(held_out, theirs).diagonal(), shrinkage]),
    )


def _scores(study: Standardized, score_map: np.ndarray) -> np.ndarray:
    """Return a half's scores under a map with a row for every feature, scaled so that lengths are deviations."""
    return np.asarray(study.Z.times(score_map[study.scaling.active]) / np.sqrt(study.dof))


def _fit_half(
    fit: FactorEstimator,
    base: Matrix,
    design: np.ndarray,
    weights: np.ndarray | None,
    rows: np.ndarray,
    reference: np.ndarray,
) -> tuple[_Half, Standardized, np.ndarray]:
    """Return the fit to `rows`, their data, and the score map on the scale of those."""
    study = standardize_part(base.take(rows, ROWS), design[rows], None if weights is None else weights[rows])
    study = study.supporting(fit.n_factors_).cached()
    scaling = study.scaling
    solution = fit.resample(study, min(fit.n_factors_, largest_possible(study.dof, study.Z.shape[1])))
    units = fit.analysed_deviations(scaling)[:, None]
    order, signs = match_columns(congruence(scaling.spread(solution.unshrunk), reference))
    matching = np.zeros((solution.unshrunk.shape[1], len(order)))
    matching[order[order >= 0], order >= 0] = signs[order >= 0]
    coefficients = solution.unshrunk @ matching
    selected = solution.loadings @ matching != 0 if fit.is_sparse else beyond_noise(coefficients, units, study.dof)
    half = _Half(
        coefficients=scaling.spread(coefficients), selected=scaling.spread(selected), dof=study.dof, matched=order >= 0
    )
    return half, study, scaling.spread(solution.score_map @ matching * units)
