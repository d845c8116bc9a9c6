"""Weights that keep noisy samples from becoming factors: inverse noise variances, with mean 1."""

from dataclasses import replace

import numpy as np

from loadstone.dataset.standardization import Standardized, standardize
from loadstone.matrix import products
from loadstone.matrix.subsets import subset_of
from loadstone.numerics.arrays import row_spans, row_squares
from loadstone.solvers.common_factors import fit_common_factors, rough_tol

_BALANCING_ROUNDS = 12  # two or three are usual; a gross outlier needs more, as it dominates the first scales
_BALANCED = 0.05  # the largest change of a log weight that is not worth another round
_TOLERANCES = (1.0, 0.001)  # of the two fits, over a resampled fit's; the last one's weights move the final loadings
_MOST_WEIGHT = 4.0  # times the median: a sample that a factor fits exactly must not take over the fit
_LOG_RANGE = 70.0  # of a weight: beyond this, a sample's noise would swamp the others' in float64
_AS_FAR_AS = 3.0  # deviations: scores beyond this count as equal, so that no lone sample is a kind of its own
NOISY_RATIO = 2.0  # times the usual noise, from which a sample may be called noisy
MOST_LEVERAGE = 0.9  # beyond this a sample's residuals say nothing about its noise


def balance(scaled: Standardized) -> Standardized:
    """Reweight the samples until they, like the features, have equal variance."""
    for _ in range(_BALANCING_ROUNDS):
        (squares,), counts = scaled.Z.compute(products.row_squares()), scaled.Z.row_counts()
        weights = _weights(scaled, squares / np.maximum(counts, 1), counts, scaled.weighted_design)
        if _is_balanced(np.log(weights / (1.0 if scaled.weights is None else scaled.weights)), scaled.Z.shape[1]):
            break
        scaled = scaled.reweighted(weights)
    return scaled


def _is_balanced(changes: np.ndarray, p: int) -> bool:
    """Tell whether these (n,) changes of the log weights are too small for another round.

    A cell that alone has some genes never settles, since their scales fall with its weight. But one sample shows in
    the spectrum only once its variance is √(n / p) above the others'. So half of that may stay, if the rest are still.
    """
    harmless = np.log1p(np.sqrt(len(changes) / p) / 2) if changes.std() < _BALANCED / 5 else 0.0
    return bool(np.abs(changes).max() < max(_BALANCED, harmless))


def refine(scaled: Standardized, q: int, seed: int = 0, done: int = 0, has_kinds: bool = False) -> Standardized:
    """Turn the weights of a balanced study, which reflect signal too, into weights for the noise alone.

    That takes two fits, less any that are `done`. For wide data that stay on disk they use some of the features.
    If the samples are cells, which `has_kinds`, no kind is left with the weight of a noisy sample.
    """
    n, p = scaled.Z.shape
    if not scaled.Z.in_memory and not (scaled := scaled.cached()).Z.is_cached and n < p:
        subset = subset_of((n, p), seed, density=scaled.Z.density)
        if len(subset.rows) == n and subset.announce("The estimate of each sample's noise"):
            columns = scaled.raw.take(scaled.scaling.active[subset.columns], products.COLUMNS).cached()
            part = _refined(standardize(columns, scaled.design, scaled.weights), q, seed, done, has_kinds)
            return scaled.reweighted(part.weights)
    return _refined(scaled, q, seed, done, has_kinds)


def _refined(scaled: Standardized, q: int, seed: int, done: int, has_kinds: bool) -> Standardized:
    # A fit with gaps does not go on from the one before, so there a rough one is no step on the way.
    rough, tight = _TOLERANCES
    if not done:
        scaled = weighted_by_noise(scaled, q, (rough if scaled.is_complete else tight) * rough_tol(scaled), seed)[0]
    return weighted_by_noise(scaled, q, tight * rough_tol(scaled), seed, has_kinds)[0]


def weighted_by_noise(
    scaled: Standardized, q: int, tol: float, seed: int, lifts_kinds: bool = False
) -> tuple[Standardized, np.ndarray]:
    """Fit `q` factors, and weight the samples by the noise that those leave. The next fit starts from this one.

    Also return the features' (active,) unique variances, on the scale of the weighted study.
    """
    scaled = scaled.cached()
    fit = fit_common_factors(scaled, q, tol=tol, seed=seed)
    rows = fit.factors.assess(scaled.shifted(fit.shift).Z)
    misfit, dof, fitted = rows.misfit, rows.counts - q, np.hstack([scaled.weighted_design, rows.means])
    noise = scaled.scaling.expanded(fit.factors.unique_variances) * scaled.scaling.shifted(fit.shift).deviations ** 2
    guess = scaled.guess_of(fit.directions, fit.factors.unique_variances)
    del fit, rows  # with a million samples or features, each is large
    weights = _weights(scaled, misfit, dof, fitted)
    if lifts_kinds and scaled.weights is not None:
        scores = fitted[:, fitted.shape[1] - q :] / np.sqrt(scaled.weights)[:, None]
        weights = weights * np.maximum(noise_of_kinds(1 / weights, scores) / NOISY_RATIO, 1)
        weights /= weights.mean()
    scaled = scaled.reweighted(weights)
    unique_variances = scaled.scaling.of_active(noise) / scaled.scaling.of_active(scaled.scaling.deviations) ** 2
    guess = guess._replace(unique_variances=scaled.scaling.expanded(unique_variances, 1.0))
    return replace(scaled, guess=guess), unique_variances


def noise_of_kinds(variances: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the (n,) noise that is usual at each sample's `scores`, over that at the median sample's.

    A type's markers vary in its own cells alone, which makes all of those look noisy. Less weight cannot even that out,
    since the markers' scales fall with it. It would only take the type's say in the other genes.
    """
    is_known, limits = variances > 0, _AS_FAR_AS * scores.std(axis=0)
    logs, middle = np.log(np.where(is_known, variances, 1.0)), scores.mean(axis=0)
    spans = list(row_spans(*scores.shape))

    def terms(span: slice) -> np.ndarray:
        return np.insert((scores[span] - middle).clip(-limits, limits), 0, 1.0, axis=1).astype(np.float64)

    known = ((terms(span) * is_known[span, None], logs[span]) for span in spans)
    sums = np.sum([part.T @ np.column_stack([part, own]) for part, own in known], axis=0)
    slopes = np.linalg.lstsq(sums[:, :-1], sums[:, -1])[0]
    usual = np.concatenate([terms(span) @ slopes for span in spans])
    return np.asarray(np.exp(usual - np.median(usual)))


def leverages(fitted: np.ndarray) -> np.ndarray:
    """Return the (n,) share of each sample's noise that a regression on the columns of `fitted` absorbs."""
    # A block at a time, since a decomposition of all the rows would hold four copies of them.
    spans = list(row_spans(len(fitted), fitted.shape[1], cells=2**16 + 8 * fitted.shape[1] ** 2))
    inverse = np.linalg.pinv(np.linalg.qr(np.vstack([np.linalg.qr(fitted[span], "r") for span in spans]), "r"))
    return np.concatenate([row_squares(fitted[span] @ inverse) for span in spans])


def _weights(scaled: Standardized, mean_squares: np.ndarray, dof: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return new weights from the rows' residual mean squares, left after a regression on `fitted`."""
    leverage = leverages(fitted)
    known = (leverage < MOST_LEVERAGE) & (dof >= 2) & (mean_squares > 0)
    current = np.ones(len(dof)) if scaled.weights is None else scaled.weights
    if known.sum() < 2:
        return current
    log_variances = np.log(mean_squares[known] / (1 - leverage[known]) / current[known])
    # With few features the estimates scatter by themselves. Shrink that part of their spread away.
    scatter = 2 / (dof[known] - 1)
    spread = max(log_variances.var(ddof=1) - scatter.mean(), 0.0)
    centre = np.median(log_variances)
    weights = np.ones(len(dof))
    weights[known] = np.exp(np.clip((centre - log_variances) * spread / (spread + scatter), -_LOG_RANGE, _LOG_RANGE))
    # A sample that a factor fits by itself is an outlier, and must not regain the weight that it has lost.
    weights[~known] = np.minimum(current[~known] / np.median(current), 1.0)
    weights = np.minimum(weights, _MOST_WEIGHT)
    return np.asarray(weights / weights.mean())
