"""From stored values to the matrix that is fitted: learned once, and applied lazily to any samples."""

from dataclasses import dataclass, replace
from math import log

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.checks.strangers import SILENT
from loadstone.dataset.standardization import standardize
from loadstone.dataset.views import View
from loadstone.errors import InputError, counted
from loadstone.matrix import Matrix
from loadstone.matrix.products import COLUMNS
from loadstone.numerics.devices import Array, namespace
from loadstone.preprocessing.depth import DepthReference
from loadstone.preprocessing.feature_filter import excess_variation, usable_features
from loadstone.preprocessing.feature_keys import FeatureKeys
from loadstone.preprocessing.m_values import MARGIN, m_values, require_shares
from loadstone.preprocessing.normal_ranks import NormalRanks
from loadstone.preprocessing.placeholders import negatives_as_zeros, zeros_as_gaps
from loadstone.preprocessing.recognition import (
    FEWEST_FEATURES,
    Appearance,
    appearance,
    detection_floor,
    pseudocount,
    recognise,
    require_one_assay,
    zero_is_gap,
)
from loadstone.preprocessing.survey import Margin, Survey, survey

NORMALISED = ("intensities", "counts")
LOGGED = ("log", *NORMALISED)
TRANSFORMS = ("auto", "none", *LOGGED, "rank", "logit")

_MANY_VALUES = 2**19  # from which a sparse matrix is kept in the fits' own type, so that they all share one copy
_DETECTED_IN_CELLS = 0.5  # of the samples
_MANY_ZEROS = 0.1  # from this share of cells on, a zero or a gap is taken to mean that a feature went undetected


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Preprocessing:
    """What was learned about the m features that passed the filters. `analysed` marks those that are fitted."""

    transform: str  # any of `TRANSFORMS` but "auto"
    pseudocount: float
    zero_is_gap: bool
    allowance: float  # a raw value this far below zero is taken as zero
    had_negatives: bool
    keys: FeatureKeys
    analysed: np.ndarray  # (m,) bool
    reference: DepthReference | None  # in units of the pseudocount, if the transform is one of `NORMALISED`
    ranks: NormalRanks | None = None  # if the transform is "rank"
    silent: np.ndarray | None = None  # ids of the features that are not fitted and were next to never detected
    # What the stored values were like, to tell whether new ones are on the same scale.
    recognised: str
    whole: float  # the share of whole numbers
    peak: float  # about the largest value
    levels: np.ndarray  # (m,) mean absolute values
    level_range: tuple[float, float]  # the lowest and the highest sample's mean absolute value, over the average

    @property
    def analysed_keys(self) -> FeatureKeys:
        return self.keys.take(np.flatnonzero(self.analysed))

    @property
    def is_binary(self) -> bool:
        """Whether the values were zeros and ones."""
        return self.transform == "none" and self.whole == 1 and self.peak == 1 and not self.had_negatives

    def take(self, index: np.ndarray) -> "Preprocessing":
        """The preprocessing of data that hold the features at `index`, in that order."""
        keys, analysed, levels = self.keys.take(index), self.analysed[index], self.levels[index]
        reference, ranks = self.reference and self.reference.take(index), self.ranks and self.ranks.take(index)
        return replace(self, reference=reference, ranks=ranks, keys=keys, analysed=analysed, levels=levels)

    def apply(self, raw: Matrix) -> tuple[Matrix, np.ndarray | None]:
        """Return the analysed features of (n, m) `raw`, transformed, and the (n,) depths if there are any."""
        depths = None if self.reference is None else self.reference.depths(summable(raw, self.pseudocount))
        analysed = raw.take(np.flatnonzero(self.analysed), COLUMNS)
        if self.ranks is not None:
            return self.ranks.take(np.flatnonzero(self.analysed)).apply(analysed), None
        if self.transform == "logit":
            require_shares(raw, self.keys.ids)
            return m_values(analysed), None
        if self.transform == "none":
            return analysed, None
        return self.logged(analysed, depths), depths

    def logged(self, raw: Matrix, depths: np.ndarray | None) -> Matrix:
        """Return the logarithms of any features of the samples that have these (n,) `depths`."""
        return raw.mapped(_logarithm, self.pseudocount * (np.ones(raw.shape[0]) if depths is None else depths))


def prepare(
    raw: Matrix,
    sample_ids: pd.Index,
    features: pd.DataFrame,
    found: Survey | None = None,
    *,
    transform: str = "auto",
    min_detected: float | None = None,
    top: int | None = None,
) -> tuple[View, Preprocessing]:
    """Learn the preprocessing of `raw` and apply it. That takes one pass, four more for depths, and one for `top`.

    Parameters
    ----------
    features : annotations of the columns of `raw`, indexed by id.
    found : the survey of `raw`, if there is one already.
    transform : "counts" is log2(1 + x / depth), "intensities" is log2(1 + x / (c depth)), "log" is log2(1 + x / c),
        and "auto" picks one of the first two or "none". "rank" is inverse normal ranks, and "logit" is M-values.
    min_detected : the share of samples in which a feature must be detected. None sets it by the number of samples
        if the values are transformed or "auto" finds a floor in them, and otherwise keeps every feature.
    top : keep only so many features, those that vary most after the transform, beyond what their mean explains.
    """
    ids = features.index
    stored = found = found or survey(raw, ids)
    look = appearance(found)  # of the values above zero, which no step below changes
    chosen, recognised = _chosen_transform(transform, found, look)
    is_raw, is_gap = chosen in LOGGED, transform == "auto" and zero_is_gap(found, look, chosen)
    if is_raw and found.n_negative:
        found = survey(raw := negatives_as_zeros(raw, found, look.allowance, (sample_ids, ids)), ids)
    if is_gap and found.features.zeros[is_raw | (found.features.nonzero > 0)].any():
        found = survey(raw := zeros_as_gaps(raw, found), ids)

    unit = pseudocount(found, look) if chosen in ("log", "intensities") else 1.0
    floor = None if is_raw or is_gap else detection_floor(found, look)
    by_sample, by_feature = _detections(raw, found, floor, has_traces=is_raw and unit >= 1)
    has_floor = is_raw or (transform != "none" and (floor is not None or recognised != "none"))
    if min_detected is None and not has_floor:
        min_detected = 0
    if not found.features.nonzero.any():
        raise InputError("Every value is zero or missing, so there is nothing to fit. Check the file and its layer.")
    measured = usable_features(by_feature, len(sample_ids), ids, min_detected)
    raw = raw.take(measured, COLUMNS)
    levels, means = found.samples.level[found.samples.level > 0], found.features.level[measured]
    preprocessing = Preprocessing(
        transform=chosen,
        pseudocount=unit,
        zero_is_gap=is_gap,
        allowance=look.allowance,
        had_negatives=stored.n_negative > 0,
        keys=FeatureKeys.of(ids).take(measured),
        analysed=np.ones(len(measured), dtype=bool),
        reference=DepthReference.learn(summable(raw, unit), means / unit) if chosen in NORMALISED else None,
        ranks=NormalRanks.learn(raw) if chosen == "rank" else None,
        recognised=recognised,
        whole=look.whole,
        peak=look.peak,
        levels=means,
        level_range=(float(levels.min() / levels.mean()), float(levels.max() / levels.mean())),
    )
    matrix, depths = preprocessing.apply(raw)
    _tell_transform(preprocessing, depths)
    # Ranks all vary alike, so there the choice goes by the values.
    preprocessing = _most_variable(raw if chosen == "rank" else matrix, preprocessing, top, 0.0 if is_raw else floor)
    matrix = matrix.take(np.flatnonzero(preprocessing.analysed), COLUMNS)
    fitted = measured[preprocessing.analysed]
    _tell_gaps(found, fitted)
    is_large = (matrix.density or 0.0) * matrix.shape[0] * matrix.shape[1] > _MANY_VALUES
    if is_shared := is_large and (chosen != "none" or matrix.dtype == "float32"):
        matrix = matrix.adjusted(dtype="float32")
    if not found.n_gaps and by_feature.nonzero[fitted].mean() < _DETECTED_IN_CELLS * len(sample_ids):
        is_silent = np.delete(by_feature.nonzero, fitted) < max(SILENT * len(sample_ids), 3)
        preprocessing = replace(preprocessing, silent=np.delete(ids.astype(str).to_numpy(object), fitted)[is_silent])
    # Values that were only read can be read again as cheaply as a copy can.
    view = View(
        matrix.cached() if is_shared or chosen != "none" or len(fitted) < len(ids) else matrix,
        ids[fitted],
        None,
        features.iloc[fitted],
    )
    return _with_measures(view, preprocessing, found, by_sample.nonzero, depths), preprocessing


def _chosen_transform(asked: str, found: Survey, look: Appearance) -> tuple[str, str]:
    """Return the transform to apply, and the one that the values look as if they need."""
    recognised, looks = recognise(found, look)
    if asked in LOGGED and recognised == "none" and found.n_negative:
        raise InputError(
            f"The transform {asked!r} takes logarithms, but the data hold "
            f"{counted(found.n_negative, 'negative value')}. They may be logged already: use --transform none."
        )
    if asked == "auto" and recognised != "none":
        require_one_assay(found)
    notes.remark("appearance", f"The values {looks}." if asked == "auto" else f"The transform is {asked!r}, as asked.")
    if asked == "none" and recognised != "none":
        notes.warn("appearance", f"The values {looks}, but are analysed as they are, so the largest may dominate.")
    if asked == "rank" and recognised == "counts":
        text = "so each sample's depth stays in them, and will make a factor. Ranks are usually of normalised values."
        notes.warn("appearance", f"The values {looks}. Ranks are taken of them as they are, {text}")
    return recognised if asked == "auto" else asked, recognised


def _detections(raw: Matrix, found: Survey, floor: float | None, has_traces: bool) -> list[Margin]:
    """Return the samples' and the features' margins of the values above `floor`. That takes a pass unless it is 0."""
    if floor:
        found = survey(raw.dense().adjusted(right=np.full((raw.shape[1], 1), floor), dtype="float64"), None)
    return [replace(each, nonzero=each.clear) if has_traces else each for each in (found.samples, found.features)]


def _most_variable(matrix: Matrix, preprocessing: Preprocessing, top: int | None, floor: float | None) -> Preprocessing:
    """Keep the `top` features. Above a `floor` of detection, much of a feature's variance follows from its mean."""
    if top is None or top >= (p := matrix.shape[1]):
        return preprocessing
    scaling = standardize(matrix, feature_names=preprocessing.keys.ids).scaling
    variation = scaling.deviations**2
    if floor is not None:
        variation = excess_variation(scaling.coefficients[:, 0] - floor, variation)
    best, how = np.sort(np.argsort(-variation, kind="stable")[:top]), ", for their mean" * (floor is not None)
    notes.remark("step", f"Kept the {top:,} most variable of {counted(p, 'feature')}{how}.")
    notes.set_aside(f"not among the {top:,} most variable", features=np.delete(preprocessing.keys.ids, best))
    return replace(preprocessing, analysed=np.isin(np.arange(p), best))


def _with_measures(
    view: View, steps: Preprocessing, found: Survey, detected: np.ndarray, depths: np.ndarray | None
) -> View:
    """Say which measures of a sample's quality apply to these data. `detected` counts each sample's features."""
    is_raw, is_assay = steps.transform in LOGGED, view.matrix.shape[1] >= FEWEST_FEATURES
    summaries: tuple[str, ...] = ("mean_level", "spread") if is_raw or is_assay or steps.recognised != "none" else ()
    quality = {}
    # The divisor of intensities is no such measure: in TPM and other shares, biology alone moves it.
    if depths is not None and steps.transform == "counts":
        quality["depth"], summaries = depths, ("spread",)  # the mean level would only repeat the share detected
    shares = detected / len(found.features.observed)
    if is_raw or (is_assay and 1 - shares.mean() > _MANY_ZEROS):
        quality["share_detected"] = shares
    return replace(view, quality=quality, summaries=summaries)


def _tell_transform(preprocessing: Preprocessing, depths: np.ndarray | None) -> None:
    logarithm = f"log2(1 + x{'' if preprocessing.pseudocount == 1 else f' / {preprocessing.pseudocount:g}'})"
    if preprocessing.transform == "none":
        notes.remark("preprocessing", "No transform was applied.")
    elif preprocessing.transform == "rank":
        notes.remark("step", "Replaced each feature's values by the normal quantiles of their ranks.")
    elif preprocessing.transform == "logit":
        notes.remark("step", f"Took M-values, log2(x / (1 − x)), with x kept from {MARGIN} to {1 - MARGIN}.")
    elif depths is None:
        notes.remark("step", f"Took {logarithm}.")
    else:
        size = "depth" if preprocessing.transform == "counts" else "overall level"
        span = f"{depths.min():.3g} to {depths.max():.3g} times the average"
        notes.remark("step", f"Divided each sample by its {size} ({span}) and took {logarithm}.")


def _tell_gaps(found: Survey, fitted: np.ndarray) -> None:
    cells = len(found.samples.observed) * len(fitted)
    if gaps := int(cells - found.features.observed[fitted].sum()):
        share = f"{counted(gaps, 'cell')} ({gaps / cells:.1%})"
        notes.remark("preprocessing", f"Gaps are {share}.")


def summable(raw: Matrix, unit: float = 1.0) -> Matrix:
    """Return `raw` / `unit` in float64, so that a sample's sums are the same alone as in a batch, with gaps masked."""
    rows = None if unit == 1 else np.full(raw.shape[0], 1 / unit)
    exact = raw if raw.dtype == "float64" and rows is None else raw.adjusted(rows=rows, dtype="float64")
    return exact.masked()


def _logarithm(values: Array, units: Array) -> Array:
    return namespace(values).log1p(values / units) / log(2)
