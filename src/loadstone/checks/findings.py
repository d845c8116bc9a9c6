"""The sentences of a diagnosis. Each function yields none where there is nothing to say."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from loadstone.checks.residuals import ONE_SAMPLE, Residuals
from loadstone.dataset.views import Dataset
from loadstone.errors import counted, examples, listed
from loadstone.fitting import Fit
from loadstone.notes import Note
from loadstone.selection.sample_noise import NOISY_RATIO
from loadstone.solvers.factors import FLOOR

_NEAR_FLOOR = 2 * FLOOR
_FEW_FEATURES = 3
_SAME_FEATURE = 0.9999  # correlation
_WELL_ABOVE_NOISE = 1.5
_MODULES_TOLD = 5


def _finding(kind: str, text: str, samples: tuple[str, ...] = (), features: tuple[str, ...] = ()) -> Note:
    return Note(kind, text, "finding", samples, features)


def convergence(fit: Fit) -> Iterator[Note]:
    if not fit.converged:
        yield _finding("convergence", f"The fit had not converged when it stopped after {counted(fit.n_iter, 'step')}.")


def one_sample_factors(dataset: Dataset, makers: Sequence[np.ndarray], scores: np.ndarray) -> Iterator[Note]:
    for k, (samples, column) in enumerate(zip(makers, scores.T, strict=True)):
        if names := dataset.samples(samples):
            share = np.square(column[samples] - column.mean()).sum() / (len(column) * column.var())
            few, hold = ("one sample", "holds") if len(names) == 1 else (f"{len(names)} samples", "hold")
            text = f"F{k + 1} rests on {few}: {listed(names)} {hold} {share:.0%} of its score variance."
            yield _finding("one-sample factor", text, samples=tuple(names))


def few_feature_factors(dataset: Dataset, carriers: Sequence[np.ndarray], p: int) -> Iterator[Note]:
    # Among a few dozen features, it is ordinary for two or three to define a factor.
    few = min(_FEW_FEATURES, max(p // 50, 1))
    for k, features in enumerate(carriers):
        if 0 < len(features) <= few and p > 2 * _FEW_FEATURES * len(carriers):
            names = tuple(dataset.features(features))
            text = f"F{k + 1} rests on few features: half of the information on it comes from {examples(names)}."
            yield _finding("few-feature factor", text, features=names)


def noisy_samples(dataset: Dataset, noisy: np.ndarray, ratios: np.ndarray, fit: Fit, has_kinds: bool) -> Iterator[Note]:
    names = tuple(dataset.samples(noisy))
    if names:
        where = _noisiest_views(dataset, fit, noisy)
        shown = examples([f"{x} ({ratio:.1f}×{at})" for x, ratio, at in zip(names, ratios[noisy], where, strict=True)])
        outcome = "" if fit.sample_weights is None else ", and so less weight in the fit"
        usual = "others with like scores" if has_kinds else "the median sample"
        text = f"{_have(len(names), 'sample')} far more noise than {usual}{outcome}: {shown}."
        yield _finding("noisy samples", text, samples=names)


def _noisiest_views(dataset: Dataset, fit: Fit, rows: np.ndarray) -> list[str]:
    """Name the view in which each of these samples has least weight, of those in which it is noisy."""
    least, where = np.ones(len(dataset.design.columns)), np.full(len(dataset.design.columns), "", dtype=object)
    for view, part in zip(dataset.views, fit.parts, strict=False):
        if view.rows is not None and part.sample_weights is not None:
            own = part.sample_weights / np.median(part.sample_weights)
            is_less = own < np.minimum(least[view.rows], 1 / NOISY_RATIO)
            least[view.rows[is_less]], where[view.rows[is_less]] = own[is_less], f", most in {view.name}"
    return list(where[rows])


def outlying_samples(dataset: Dataset, outlying: np.ndarray, has_kinds: bool) -> Iterator[Note]:
    if names := tuple(dataset.samples(outlying)):
        harmless = ", as cells of a rare type do" * has_kinds
        text = f"{_have(len(names), 'sample')} scores far outside those of the rest{harmless}: {examples(names)}."
        yield _finding("outlying samples", text, samples=names)


def duplicated_features(pairs: pd.DataFrame, by_chance: float) -> Iterator[Note]:
    is_copy = pairs["observed_correlation"].abs() > max(_SAME_FEATURE, by_chance)  # the latter, with a few samples
    copies = pairs.loc[is_copy, ["feature_a", "feature_b"]].to_numpy()
    if len(copies):
        text = f"Some features are copies of each other, up to scale: {examples([' and '.join(c) for c in copies], 3)}."
        yield _finding("duplicated features", text, features=tuple(pd.unique(copies.ravel())))


def small_unique_variances(dataset: Dataset, active: np.ndarray, shares: np.ndarray) -> Iterator[Note]:
    if names := tuple(dataset.features(active[shares <= _NEAR_FLOOR])):
        text = (
            f"{_have(len(names), 'feature')} a unique variance at or near the floor (under {_NEAR_FLOOR:.0%} of the "
            f"variance), a sign of too many factors, a duplicate or an outlier: {examples(names)}."
        )
        yield _finding("unique variance floor", text, features=names)


def residual_covariance(residuals: Residuals, pairs: pd.DataFrame) -> Iterator[Note]:
    if residuals.rms > _WELL_ABOVE_NOISE * residuals.noise_level > 0:
        yield _finding(
            "residual covariance",
            f"Observed and implied correlations differ by {residuals.rms:.3f} (RMS), where sampling noise would give "
            f"{residuals.noise_level:.3f}, so the factors leave shared variation unexplained.",
        )
    strong = pairs[pairs["residual_correlation"].abs() > residuals.threshold]
    if len(strong):
        top = strong.iloc[0]
        yield _finding(
            "residual pairs",
            f"{'At least ' if len(strong) == len(pairs) else ''}{_have(len(strong), 'pair')} more residual correlation "
            f"than noise explains, most of all {top.feature_a} and {top.feature_b} ({top.residual_correlation:+.2f}).",
            features=(top.feature_a, top.feature_b),
        )


def residual_modules(modules: pd.DataFrame) -> Iterator[Note]:
    for module in modules.head(_MODULES_TOLD).itertuples():
        alone = module.top_sample_share > ONE_SAMPLE
        how = f"only because of sample {module.top_sample}" if alone else "beyond what the factors explain"
        text = f"Module {module.module}: {module.size} features vary together {how} ({examples(module.features)})."
        yield _finding("residual module", text, samples=(module.top_sample,) * alone, features=module.features)


def _have(count: int, noun: str) -> str:
    return f"{counted(count, noun)} {'has' if count == 1 else 'have'}"
