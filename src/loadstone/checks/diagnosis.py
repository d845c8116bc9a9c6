"""The warning signs of a fit, measured on its data and put in plain sentences."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtri

from loadstone import memory
from loadstone.checks import findings as say
from loadstone.checks.duplicates import replicate_finding, replicate_pairs
from loadstone.checks.lumpiness import discounts
from loadstone.checks.makers import makers
from loadstone.checks.residuals import Residuals, examine_residuals, pair_threshold, top_shares
from loadstone.dataset.views import Dataset
from loadstone.fitting import Fit
from loadstone.matrix import Matrix
from loadstone.matrix.products import COLUMNS
from loadstone.matrix.subsets import Subset, subset_of
from loadstone.notes import Note
from loadstone.numerics.arrays import row_squares
from loadstone.numerics.outliers import upper_fence
from loadstone.selection.sample_noise import MOST_LEVERAGE, NOISY_RATIO, leverages, noise_of_kinds
from loadstone.solvers.factors import SampleFit

SCANNED = (2_000, 20_000)  # the most samples and features in the scan of pairs

_SCANNED_IF_SPARSE = 4_000  # features: where most are seldom detected, the pairs of the quieter ones are strays
_NOISY_DEVIATIONS = 3.0  # the robust z that a noisy sample passes, as well as `NOISY_RATIO`
_OUTLYING_CHANCE = 1e-3  # of a Gaussian study holding a sample with scores so far out
_MODULE_BYTES_PER_SAMPLE = 64  # a module's scores and a copy of them, in a quarter of the free memory


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Diagnosis:
    """What `diagnose` found. Covariances are those of the standardised features.

    Attributes
    ----------
    findings : tuple
        Sentences, each with its `kind`, `text`, `samples` and `features`.
    rms_off_diagonal, noise_level : float
        The root mean square of observed minus implied correlation, and what sampling noise alone would make it.
    pair_threshold : float
        The residual correlation that noise passes in 5% of studies of this size.
    residual_pairs : DataFrame
        The columns of residual_pairs.tsv, with `position_a` and `position_b`. Strongest first.
    modules : DataFrame
        The columns of modules.tsv, with the features' `positions`.
    module_scores : (n, modules) array
        With unit variance.
    scores : (n, q) array
        As `transform` gives them.
    top_sample, top_sample_share : (q,) array
        The position of the sample with most of each factor's score variance, and its share.
    making_samples : tuple of arrays
        For each factor, the positions of one to three samples that make it, or of none.
    carrying_features : (q,) array
        How few features hold half of the information on each factor.
    misfit : (n,) array
        The mean squared residual over the unique variances, allowing for leverage.
    noisy_samples, outlying_samples : array
        Positions.
    duplicated_samples : (k, 2) array
        Pairs of positions.
    note : str or None
        Says so if the scan used a subsample.
    """

    findings: tuple[Note, ...]
    rms_off_diagonal: float
    noise_level: float
    pair_threshold: float
    residual_pairs: pd.DataFrame
    modules: pd.DataFrame
    module_scores: np.ndarray
    scores: np.ndarray
    top_sample: np.ndarray
    top_sample_share: np.ndarray
    making_samples: tuple[np.ndarray, ...]
    carrying_features: np.ndarray
    misfit: np.ndarray
    noisy_samples: np.ndarray
    outlying_samples: np.ndarray
    duplicated_samples: np.ndarray
    note: str | None

    def __str__(self) -> str:
        return "\n".join([*map(str, self.findings), *filter(None, [self.note])])


def diagnose(fit: Fit, dataset: Dataset, seed: int) -> Diagnosis:
    """Look for what the model misses of the data that it was fitted to, and for what it leans on."""
    factors, active, weights, design = (
        fit.scorer.factors,
        fit.scaling.active,
        fit.sample_weights,
        dataset.design.columns,
    )
    Z, rows = fit.scorer.assessed(dataset)
    roots = np.ones(len(design)) if weights is None else np.sqrt(weights)
    misfit, means = _misfit(rows, design, roots), rows.means
    del rows
    is_sparse = dataset.is_seldom_detected(fit.scaling)
    most = SCANNED[0], _SCANNED_IF_SPARSE if is_sparse else SCANNED[1]
    subset = subset_of(
        Z.shape, seed, cells=most[0] * most[1], most=most, priority=dataset.in_turn(fit.scaling.deviations)[active]
    )
    part = subset.take(Z.adjusted(dtype="float32")).dense().cached()
    residuals = _scan(part, subset, fit, means, roots, design)
    duplicated = subset.rows[replicate_pairs(part)]
    del part

    completed = factors.completed(Z, means)
    module_scores = _module_scores(completed, subset.columns, residuals.module_weights, means, factors.loadings)
    own = misfit / np.maximum(noise_of_kinds(misfit, means), 1) if is_sparse else misfit
    noisy, outlying = _beyond(own, upper_fence(own, NOISY_RATIO, _NOISY_DEVIATIONS)), _outlying(means)
    scores = _scores(fit, completed, means)
    pairs, modules = _labelled(residuals, module_scores, dataset, subset.rows, active[subset.columns])
    top_sample, top_share = top_shares(scores)
    making, carriers = tuple(makers(column, dataset) for column in scores.T), _carriers(fit)
    findings = (
        *say.convergence(fit),
        *say.one_sample_factors(dataset, making, scores),
        *say.few_feature_factors(dataset, carriers, len(active)),
        *say.noisy_samples(dataset, noisy, own / np.median(own[own > 0]) if noisy.size else own, fit, is_sparse),
        *say.outlying_samples(dataset, outlying, is_sparse),
        *replicate_finding(dataset, duplicated),
        *say.duplicated_features(pairs, residuals.threshold),
        *say.small_unique_variances(dataset, active, factors.unique_variances),
        *say.residual_covariance(residuals, pairs),
        *say.residual_modules(modules),
    )
    return Diagnosis(
        findings=findings,
        rms_off_diagonal=residuals.rms,
        noise_level=residuals.noise_level,
        pair_threshold=residuals.threshold,
        residual_pairs=pairs,
        modules=modules,
        module_scores=module_scores,
        scores=scores,
        top_sample=top_sample,
        top_sample_share=top_share,
        making_samples=making,
        carrying_features=np.array([len(features) for features in carriers], dtype=np.intp),
        misfit=misfit,
        noisy_samples=noisy,
        outlying_samples=outlying,
        duplicated_samples=duplicated,
        note=subset.announce("The scan of pairs", "as the most variable"),
    )


def _scores(fit: Fit, completed: Matrix, means: np.ndarray) -> np.ndarray:
    """Return what `transform` would. Regression scores are the posterior means turned, and so need no pass."""
    if fit.method.shrinks or fit.observation.curve:
        return np.ascontiguousarray(completed.times(fit.score_map))
    factors = fit.scorer.factors
    # Both maps, applied to the profiles that the loadings make.
    return np.asarray(
        means @ np.linalg.lstsq(*(factors.loadings.T @ m for m in (factors.score_map(), fit.score_map)))[0]
    )


def _module_scores(
    completed: Matrix, columns: np.ndarray, weights: np.ndarray, means: np.ndarray, loadings: np.ndarray
) -> np.ndarray:
    """Return (n, modules) scores of unit variance, for `weights` of the residuals in `columns`."""
    if not (used := weights.any(axis=1)).any():
        return np.empty((len(means), 0))
    members, weights = columns[used], weights[used]
    scores = completed.take(members, COLUMNS).times(weights)
    for column, explained in zip(scores.T, weights.T @ loadings[members], strict=True):
        column -= means @ explained
        column /= column.std()
    return np.asarray(scores)


def _scan(
    part: Matrix, subset: Subset, fit: Fit, means: np.ndarray, roots: np.ndarray, design: np.ndarray
) -> Residuals:
    n_modules = max(memory.budget() // (_MODULE_BYTES_PER_SAMPLE * len(design)), 1)
    means, roots, design = means[subset.rows], roots[subset.rows], design[subset.rows]
    factors, columns = fit.scorer.factors.take(subset.columns), fit.scaling.active[subset.columns]
    left, deviations = max(len(design) - design.shape[1] - fit.n_factors, 2), fit.scaling.deviations[columns]
    # Removing covariates would hide which values were equal.
    effects = fit.scaling.coefficients[columns, 1:] / -deviations[:, None]
    measured = part.adjusted(left=design[:, 1:], right=effects) if effects.size else part
    sizes = factors.unique_variances * deviations**2
    believed = discounts(measured.to_numpy(), sizes, pair_threshold(len(columns), left))
    del effects, measured  # with many levels, as large as the data
    residuals = part.adjusted(left=means, right=factors.loadings, rows=roots).to_numpy()
    values = factors.completed(part, means).adjusted(rows=roots).to_numpy()
    return examine_residuals(values, residuals, factors, believed, left, n_modules)


def _labelled(
    residuals: Residuals, module_scores: np.ndarray, dataset: Dataset, samples: np.ndarray, features: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables of pairs and modules, with the names and positions that the caller knows."""
    found = residuals.pairs
    a, b = features[found["position_a"]], features[found["position_b"]]
    found = found.assign(position_a=a, position_b=b, top_sample=dataset.samples(samples[found["top_sample"]]))
    pairs = pd.DataFrame({"feature_a": dataset.features(a), "feature_b": dataset.features(b), **found})
    top_sample, top_share = top_shares(module_scores)
    names = [f"M{k + 1}" for k in range(len(residuals.modules))]
    modules = pd.DataFrame(
        {
            "module": names,
            "size": [len(members) for members in residuals.modules],
            "features": [tuple(dataset.features(features[members])) for members in residuals.modules],
            "positions": [tuple(features[members].tolist()) for members in residuals.modules],
            "strongest_correlation": pairs.groupby("module")["residual_correlation"].first()[names].to_numpy(),
            "top_sample": dataset.samples(top_sample),
            "top_sample_share": top_share,
        }
    )
    return pairs, modules


def _misfit(rows: SampleFit, design: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """A training sample pulls the fit towards itself. Undo that, so that it compares with a new sample."""
    fitted = np.hstack([design, rows.means])
    fitted *= roots[:, None]
    return np.asarray(rows.misfit / (1 - np.minimum(leverages(fitted), MOST_LEVERAGE)))


def _outlying(means: np.ndarray) -> np.ndarray:
    """Return the samples whose scores lie far from the rest, farthest first."""
    n, q = means.shape
    return _beyond(row_squares(means), chdtri(max(q, 1), _OUTLYING_CHANCE / n))


def _beyond(values: np.ndarray, bar: np.ndarray) -> np.ndarray:
    beyond = np.flatnonzero(values > bar)
    return beyond[np.argsort(-values[beyond], kind="stable")]


def _carriers(fit: Fit) -> list[np.ndarray]:
    """Return, for each factor, the fewest features that hold half of the information in its scores.

    That is λ²/ψ, less what another factor takes up: a pair of duplicates with a factor of their own carry no other.
    """
    active, carriers = fit.scaling.active, []
    units = fit.method.units(fit.scaling)
    for loadings, weights in zip(fit.loadings.T, fit.score_map.T, strict=True):
        information = np.maximum(loadings[active] / units * weights, 0)
        order = np.argsort(-information)
        running = np.cumsum(information[order])
        carriers.append(active[order[: np.searchsorted(running, running[-1] / 2) + (running[-1] > 0)]])
    return carriers
