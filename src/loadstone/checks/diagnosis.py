"""The warning signs of a fit, measured on its data and put in plain sentences."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from loadstone import memory
from loadstone.checks import findings as say
from loadstone.checks.findings import Finding
from loadstone.checks.fitted import training_data
from loadstone.checks.residuals import Residuals, examine_residuals, top_shares
from loadstone.estimators.base import FactorEstimator
from loadstone.estimators.inputs import Data, seed_of
from loadstone.estimators.maximum_likelihood import FactorAnalysis
from loadstone.fitting.scorer import Scorer
from loadstone.matrix import Matrix
from loadstone.matrix.products import COLUMNS
from loadstone.matrix.subsets import Subset, subset_of
from loadstone.model.posterior import factor_posterior
from loadstone.numerics.arrays import row_squares
from loadstone.selection.sample_noise import MOST_LEVERAGE, leverages
from loadstone.solvers.scoring import SampleFit

SCANNED = (2_000, 20_000)  # the most samples and features in the scan of pairs

_NOISY_RATIO, _NOISY_DEVIATIONS = 2.0, 3.0  # a noisy sample passes both: times the median, and robust z
_OUTLYING_CHANCE = 1e-3  # of a Gaussian study holding a sample with scores so far out
_DUPLICATE_CORRELATION, _DUPLICATE_DISTANCE = 0.8, 0.2  # the latter as a share of the usual nearest neighbour's
_REPLICATE_DISTANCE = 0.4  # as a share of the second nearest neighbour's
_FEATURES_TO_TELL_DUPLICATES = 50
_MODULE_BYTES_PER_SAMPLE = 64  # a module's scores and a copy of them, in a quarter of the free memory


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Diagnosis:
    """What `diagnose` found. Covariances are those of the standardised features."""

    findings: tuple[Finding, ...]
    rms_off_diagonal: float  # of observed minus implied correlation
    noise_level: float  # what sampling noise alone would make that
    pair_threshold: float  # the residual correlation that noise passes in 5% of studies of this size
    # Strongest first: feature_a, feature_b, residual_correlation, observed_correlation, implied_correlation,
    # observed_minus_implied, top_sample, top_sample_share, module, position_a, position_b.
    residual_pairs: pd.DataFrame
    modules: pd.DataFrame  # module, size, features, positions, strongest_correlation, top_sample, top_sample_share
    module_scores: np.ndarray  # (n, modules), with unit variance
    scores: np.ndarray  # (n, q), as `transform` gives them
    top_sample: np.ndarray  # (q,) position of the sample with most of each factor's score variance
    top_sample_share: np.ndarray  # (q,)
    carrying_features: np.ndarray  # (q,) how few features hold half of the information on each factor
    misfit: np.ndarray  # (n,) mean squared residual over the unique variances, allowing for leverage
    noisy_samples: np.ndarray  # positions
    outlying_samples: np.ndarray  # positions
    duplicated_samples: np.ndarray  # (k, 2) positions
    note: str | None  # says so if the scan used a subsample

    def __str__(self) -> str:
        return "\n".join([*map(str, self.findings), *filter(None, [self.note])])


def diagnose(fit: FactorEstimator, X: Any, *, covariates: Any = None, random_state: Any = 0) -> Diagnosis:
    """Look for what the model misses, and for the samples and features that it leans on.

    A penalised fit is judged by its unshrunk refit. The scan of feature pairs, and of duplicated samples, covers
    at most 2,000 samples and the 20,000 most variable features. All else covers everything.

    Parameters
    ----------
    fit : either estimator, fitted.
    X, covariates : the data that it was fitted to.
    """
    data, weights = training_data(fit, X)
    scorer, active = fit.scorer_, fit.scorer_.scaling.active
    design = scorer.design(data, covariates)
    Z, rows = _assessed(scorer, data, covariates)
    roots = np.ones(len(design)) if weights is None else np.sqrt(weights)
    misfit, factors = _misfit(rows, design, roots), rows.factors
    del rows
    subset = subset_of(
        Z.shape,
        seed_of(random_state),
        cells=SCANNED[0] * SCANNED[1],
        most=SCANNED,
        priority=scorer.scaling.deviations[active],
    )
    part = subset.take(Z.adjusted(dtype="float32")).dense().cached()
    residuals = _scan(part, subset, fit, factors, roots, design)
    duplicated = subset.rows[_duplicated(part.to_numpy())]
    del part

    completed = Z.filled(factors, scorer.loadings) if Z.has_gaps else Z
    module_scores = _module_scores(completed, subset.columns, residuals.module_weights, factors, scorer.loadings)
    noisy, outlying = _noisy(misfit), _outlying(factors)
    scores = _scores(fit, completed, factors)
    pairs, modules = _labelled(residuals, module_scores, data, subset.rows, active[subset.columns])
    top_sample, top_share = top_shares(scores)
    carriers = _carriers(fit)
    findings = (
        *say.convergence(fit),
        *say.one_sample_factors(data, top_sample, top_share),
        *say.few_feature_factors(data, carriers, len(active)),
        *say.noisy_samples(data, noisy, misfit / np.median(misfit[misfit > 0]) if noisy.size else misfit, weights),
        *say.outlying_samples(data, outlying),
        *say.duplicated_samples(data, duplicated),
        *say.duplicated_features(pairs, residuals.threshold),
        *say.small_unique_variances(data, active, scorer.unique_variances),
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
        carrying_features=np.array([len(features) for features in carriers], dtype=np.intp),
        misfit=misfit,
        noisy_samples=noisy,
        outlying_samples=outlying,
        duplicated_samples=duplicated,
        note=subset.note("The scan of pairs", "as the most variable"),
    )


def _assessed(scorer: Scorer, data: Data, covariates: Any) -> tuple[Matrix, SampleFit]:
    """Return the standardised view and how its rows stand. That is one pass, unless it meets a gap."""
    Z = scorer.scaling.apply(data.raw, scorer.design(data, covariates))
    with np.errstate(invalid="ignore", over="ignore"):
        if np.isfinite((rows := scorer.assess(Z)).distances).all():
            return Z, rows
    Z = scorer.view(data, covariates)
    return Z, scorer.assess(Z)


def _scores(fit: FactorEstimator, completed: Matrix, factors: np.ndarray) -> np.ndarray:
    """Return what `transform` would. Regression scores are the posterior means turned, and so need no pass."""
    scorer = fit.scorer_
    if not isinstance(fit, FactorAnalysis):
        return np.ascontiguousarray(completed.times(scorer.score_map))
    information = scorer.loadings.T @ (scorer.loadings / scorer.unique_variances[:, None])
    # Both maps, applied to the profiles that the loadings make.
    posterior = factor_posterior(information, information).means
    return np.asarray(factors @ np.linalg.lstsq(posterior, scorer.loadings.T @ scorer.score_map)[0])


def _module_scores(
    completed: Matrix, columns: np.ndarray, weights: np.ndarray, factors: np.ndarray, loadings: np.ndarray
) -> np.ndarray:
    """Return (n, modules) scores of unit variance, for `weights` of the residuals in `columns`."""
    if not (used := weights.any(axis=1)).any():
        return np.empty((len(factors), 0))
    members, weights = columns[used], weights[used]
    scores = completed.take(members, COLUMNS).times(weights)
    for column, explained in zip(scores.T, weights.T @ loadings[members], strict=True):
        column -= factors @ explained
        column /= column.std()
    return np.asarray(scores)


def _scan(
    part: Matrix, subset: Subset, fit: FactorEstimator, factors: np.ndarray, roots: np.ndarray, design: np.ndarray
) -> Residuals:
    loadings, unique = fit.scorer_.loadings[subset.columns], fit.scorer_.unique_variances[subset.columns]
    factors, roots = factors[subset.rows], roots[subset.rows]
    completed = part.filled(factors, loadings) if part.has_gaps else part
    residuals = part.adjusted(left=factors, right=loadings, rows=roots).to_numpy()
    n_modules = max(memory.budget() // (_MODULE_BYTES_PER_SAMPLE * len(design)), 1)
    values, dof = completed.adjusted(rows=roots).to_numpy(), len(subset.rows) - design.shape[1]
    return examine_residuals(values, residuals, loadings, unique, dof, n_modules)


def _labelled(
    residuals: Residuals, module_scores: np.ndarray, data: Data, samples: np.ndarray, features: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables of pairs and modules, with the names and positions that the caller knows."""
    found = residuals.pairs
    a, b = features[found["a"]], features[found["b"]]
    pairs = pd.DataFrame(
        {
            "feature_a": data.features(a),
            "feature_b": data.features(b),
            "residual_correlation": found["residual_correlation"],
            "observed_correlation": found["observed"],
            "implied_correlation": found["implied"],
            "observed_minus_implied": found["observed"] - found["implied"],
            "top_sample": data.samples(samples[found["top_sample"]]),
            "top_sample_share": found["top_sample_share"],
            "module": [f"M{k + 1}" if k >= 0 else "" for k in found["module"]],
            "position_a": a,
            "position_b": b,
        }
    )
    top_sample, top_share = top_shares(module_scores)
    names = [f"M{k + 1}" for k in range(len(residuals.modules))]
    modules = pd.DataFrame(
        {
            "module": names,
            "size": [len(members) for members in residuals.modules],
            "features": [tuple(data.features(features[members])) for members in residuals.modules],
            "positions": [tuple(features[members].tolist()) for members in residuals.modules],
            "strongest_correlation": pairs.groupby("module")["residual_correlation"].first()[names].to_numpy(),
            "top_sample": data.samples(top_sample),
            "top_sample_share": top_share,
        }
    )
    return pairs, modules


def _misfit(rows: SampleFit, design: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """A training sample pulls the fit towards itself. Undo that, so that it compares with a new sample."""
    fitted = np.hstack([design, rows.factors])
    fitted *= roots[:, None]
    return np.asarray(rows.misfit / (1 - np.minimum(leverages(fitted), MOST_LEVERAGE)))


def _noisy(misfit: np.ndarray) -> np.ndarray:
    """Return the samples with far more noise than the rest, noisiest first."""
    if not (misfit > 0).any():
        return np.empty(0, dtype=np.intp)
    logs = np.log(misfit[misfit > 0])
    centre = np.median(logs)
    bar = centre + max(np.log(_NOISY_RATIO), _NOISY_DEVIATIONS * 1.4826 * np.median(np.abs(logs - centre)))
    return _beyond(misfit, np.exp(bar))


def _outlying(factors: np.ndarray) -> np.ndarray:
    """Return the samples whose scores lie far from the rest, farthest first."""
    n, q = factors.shape
    return _beyond(row_squares(factors), chdtri(max(q, 1), _OUTLYING_CHANCE / n))


def _beyond(values: np.ndarray, bar: float) -> np.ndarray:
    beyond = np.flatnonzero(values > bar)
    return beyond[np.argsort(-values[beyond], kind="stable")]


def _duplicated(Z: np.ndarray) -> np.ndarray:
    """Return (k, 2) pairs of rows that are far closer than nearest neighbours usually are."""
    if Z.shape[1] < _FEATURES_TO_TELL_DUPLICATES or len(Z) < 4:
        return np.empty((0, 2), dtype=np.intp)
    gram = Z @ Z.T
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-30))
    distances = 1 - gram / np.outer(lengths, lengths)
    np.fill_diagonal(distances, np.inf)
    nearest, (closest, second) = distances.argmin(axis=1), np.partition(distances, 1, axis=1)[:, :2].T
    # The last test is for a study in which most samples have a replicate.
    apart = (closest < _REPLICATE_DISTANCE * second) & (nearest[nearest] == np.arange(len(Z)))
    close = (closest < min(1 - _DUPLICATE_CORRELATION, _DUPLICATE_DISTANCE * np.median(closest))) | (closest < 1e-5)
    close |= apart & (apart.mean() > 0.5)
    return np.unique(np.sort(np.column_stack([np.flatnonzero(close), nearest[close]]), axis=1), axis=0)


def _carriers(fit: FactorEstimator) -> list[np.ndarray]:
    """Return, for each factor, the fewest features that hold half of the information λ²/ψ on it."""
    active = fit.scorer_.scaling.active
    carriers = []
    for loadings in fit.loadings_.T:
        information = np.square(loadings[active]) / fit.unique_variances_[active]
        order = np.argsort(-information)
        running = np.cumsum(information[order])
        carriers.append(active[order[: np.searchsorted(running, running[-1] / 2) + (running[-1] > 0)]])
    return carriers
