"""From stored values to the matrix that is fitted: learned once, and applied lazily to any samples."""

from dataclasses import dataclass, replace
from math import ceil, log

import numpy as np
import pandas as pd

from loadstone.dataset.standardization import standardize
from loadstone.errors import InputError, counted, examples
from loadstone.matrix import Matrix
from loadstone.matrix.products import COLUMNS
from loadstone.numerics.devices import Array, namespace
from loadstone.preprocessing.depth import DepthReference
from loadstone.preprocessing.feature_keys import FeatureKeys
from loadstone.preprocessing.placeholders import negatives_as_zeros, zeros_as_gaps
from loadstone.preprocessing.recognition import appearance, detection_floor, pseudocount, recognise, zero_is_gap
from loadstone.preprocessing.survey import Margin, Survey, survey
from loadstone.reading.profiles import doubt

TRANSFORMS = ("auto", "none", "log", "intensities", "counts")
NORMALISED = ("intensities", "counts")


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
    # What the stored values were like, to tell whether new ones are on the same scale.
    recognised: str
    whole: float  # the share of whole numbers
    peak: float  # about the largest value
    levels: np.ndarray  # (m,) mean absolute values
    level_range: tuple[float, float]  # the lowest and the highest sample's mean absolute value, over the average

    @property
    def analysed_keys(self) -> FeatureKeys:
        return self.keys.take(np.flatnonzero(self.analysed))

    def take(self, index: np.ndarray) -> "Preprocessing":
        """The preprocessing of data that hold the features at `index`, in that order."""
        keys, analysed, levels = self.keys.take(index), self.analysed[index], self.levels[index]
        reference = self.reference and self.reference.take(index)
        return replace(self, reference=reference, keys=keys, analysed=analysed, levels=levels)

    def apply(self, raw: Matrix, has_gaps: bool) -> tuple[Matrix, np.ndarray | None]:
        """Return the analysed features of (n, m) `raw`, transformed, and the (n,) depths if there are any."""
        depths = None if self.reference is None else self.reference.depths(summable(raw, has_gaps, self.pseudocount))
        analysed = raw.take(np.flatnonzero(self.analysed), COLUMNS)
        if self.transform == "none":
            return analysed, None
        units = self.pseudocount * (np.ones(raw.shape[0]) if depths is None else depths)
        return analysed.mapped(_logarithm, units), depths


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Prepared:
    """The training data after preprocessing."""

    matrix: Matrix  # (n, p), with any gaps as NaN
    positions: np.ndarray  # (p,) of its features in the input
    preprocessing: Preprocessing
    share_undetected: float  # of the input's cells: those at zero, or at the floor of logged values
    blank: np.ndarray  # positions of the samples that have values, none of them detected
    depths: np.ndarray | None  # (n,)
    share_detected: np.ndarray  # (n,) of the input's features
    notes: tuple[str, ...]


def prepare(
    raw: Matrix,
    sample_ids: pd.Index,
    feature_ids: pd.Index,
    *,
    transform: str = "auto",
    min_detected: float | None = None,
    top: int | None = None,
) -> Prepared:
    """Learn the preprocessing of `raw` and apply it. That takes one pass, four more for depths, and one for `top`.

    Parameters
    ----------
    transform : "counts" is log2(1 + x / depth), "intensities" is log2(1 + x / (c depth)), "log" is log2(1 + x / c),
        and "auto" picks one of the first two or "none".
    min_detected : the share of samples in which a feature must be detected. None sets it by the number of samples
        if the values are transformed or "auto" finds a floor in them, and otherwise keeps every feature.
    top : keep only so many features, those that vary most after the transform.
    """
    found = survey(raw, feature_ids)
    look = appearance(found)  # of the values above zero, which no step below changes
    recognised, looks = recognise(found, look)
    chosen = recognised if transform == "auto" else transform
    if chosen != "none" and recognised == "none" and found.n_negative:
        raise InputError(
            f"The transform {chosen!r} takes logarithms, but the data hold "
            f"{counted(found.n_negative, 'negative value')}. They may be logged already: use --transform none."
        )
    notes = [f"The values {looks}." if transform == "auto" else f"The transform is {chosen!r}, as asked."]
    if transform == "none" and recognised != "none":
        notes.append(doubt(f"The values {looks}, but are analysed as they are, so the largest may dominate."))
    had_negatives = found.n_negative > 0
    is_gap = transform == "auto" and chosen == "none" and zero_is_gap(found, look)
    if had_negatives and chosen != "none":
        raw, note = negatives_as_zeros(raw, found, look.allowance, (sample_ids, feature_ids))
        found, notes = survey(raw, feature_ids), [*notes, note]
    elif is_gap and found.features.zeros[found.features.nonzero > 0].any():
        raw, note = zeros_as_gaps(raw, found)
        found, notes = survey(raw, feature_ids), [*notes, note]

    unit = pseudocount(found, look) if chosen in ("log", "intensities") else 1.0
    floor = detection_floor(found, look) if chosen == "none" and not is_gap else None
    by_sample, by_feature = (
        margin.clear if chosen != "none" and unit >= 1 else margin.nonzero for margin in _above(floor, raw, found)
    )
    if min_detected is None and chosen == "none" and (floor is None or transform == "none"):
        min_detected = 0
    measured = _usable_features(found, by_feature, feature_ids, min_detected, notes)
    raw, has_gaps = raw.take(measured, COLUMNS), found.n_gaps > 0
    levels = found.samples.level[found.samples.level > 0]
    means = found.features.level[measured]
    preprocessing = Preprocessing(
        transform=chosen,
        pseudocount=unit,
        zero_is_gap=is_gap,
        allowance=look.allowance,
        had_negatives=had_negatives,
        keys=FeatureKeys.of(feature_ids).take(measured),
        analysed=np.ones(len(measured), dtype=bool),
        reference=DepthReference.learn(summable(raw, has_gaps, unit), means / unit) if chosen in NORMALISED else None,
        recognised=recognised,
        whole=look.whole,
        peak=look.peak,
        levels=means,
        level_range=(float(levels.min() / levels.mean()), float(levels.max() / levels.mean())),
    )
    matrix, depths = preprocessing.apply(raw, has_gaps)
    notes.append(_what_was_done(preprocessing, depths))
    if top is not None and top < len(measured):
        deviations = standardize(matrix, feature_names=preprocessing.keys.ids).scaling.deviations
        best = np.sort(np.argsort(-deviations, kind="stable")[:top])
        preprocessing = replace(preprocessing, analysed=np.isin(np.arange(len(measured)), best))
        notes.append(f"Kept the {top:,} most variable of {counted(len(measured), 'feature')}.")
        matrix, measured = matrix.take(best, COLUMNS), measured[best]
    if gaps := int((raw.shape[0] - found.features.observed[measured]).sum()):
        share = gaps / (matrix.shape[0] * matrix.shape[1])
        notes.append(f"Gaps are {counted(gaps, 'cell')} ({share:.1%}). The model is fitted to the observed cells.")
    # Values that were only read can be read again as cheaply as a copy can.
    matrix = matrix if chosen == "none" and len(measured) == len(feature_ids) else matrix.cached()
    return Prepared(
        matrix=matrix,
        positions=measured,
        preprocessing=preprocessing,
        share_undetected=float(1 - by_sample.sum() / found.samples.observed.sum()),
        blank=np.flatnonzero((by_sample == 0) & (found.samples.observed > 0)),
        depths=depths,
        share_detected=by_sample / len(feature_ids),
        notes=tuple(notes),
    )


def _above(floor: float | None, raw: Matrix, found: Survey) -> tuple[Margin, Margin]:
    """Return the margins of the samples and the features, counted from `floor`. That takes a pass unless it is 0."""
    if floor:
        found = survey(raw.dense().adjusted(right=np.full((raw.shape[1], 1), floor), dtype="float64"), None)
    return found.samples, found.features


def _usable_features(
    found: Survey, detected: np.ndarray, ids: pd.Index, min_detected: float | None, notes: list[str]
) -> np.ndarray:
    """Return the positions of the features that are observed and detected often enough, and note the others."""
    n = len(found.samples.observed)
    if not found.features.nonzero.any():
        raise InputError("Every value is zero or missing, so there is nothing to fit. Check the file and its layer.")
    # A feature seen in a handful of samples is fitted exactly, and then has far too much weight.
    least_observed = min(max(4, min(ceil(n / 4), 30)), int(found.features.observed.max()))
    if min_detected is not None:
        least_detected = ceil(round(min_detected * n, 6))
    else:  # 5% of a study; but in an atlas, a cell type may be far rarer than that
        least_detected = max(min(3, ceil(n / 2)), min(ceil(n / 20), 50), n // 1000)
    gappy = found.features.observed < least_observed
    rare = (detected < least_detected) & ~gappy
    if gappy.any():
        what = f"{counted(int(gappy.sum()), 'feature')} observed in fewer than {counted(least_observed, 'sample')}"
        notes.append(doubt(f"Set aside {what}: {examples(ids[gappy])}."))
    if rare.any():
        what = f"{int(rare.sum()):,} of {counted(len(ids), 'feature')}"
        notes.append(f"Dropped {what}, detected in fewer than {counted(least_detected, 'sample')}.")
    if (gappy | rare).all():
        raise InputError(f"No feature is detected in {counted(least_detected, 'sample')}. Lower --min-detected.")
    return np.flatnonzero(~(gappy | rare))


def _what_was_done(preprocessing: Preprocessing, depths: np.ndarray | None) -> str:
    if preprocessing.transform == "none":
        return "No transform was applied."
    logarithm = f"log2(1 + x{'' if preprocessing.pseudocount == 1 else f' / {preprocessing.pseudocount:g}'})"
    if depths is None:
        return f"Took {logarithm}."
    size = "depth" if preprocessing.transform == "counts" else "overall level"
    span = f"{depths.min():.3g} to {depths.max():.3g} times the average"
    return f"Divided each sample by its {size} ({span}) and took {logarithm}."


def summable(raw: Matrix, has_gaps: bool, unit: float = 1.0) -> Matrix:
    """Return `raw` / `unit` in float64, so that a sample's sums are the same alone as in a batch, with gaps masked."""
    rows = None if unit == 1 else np.full(raw.shape[0], 1 / unit)
    exact = raw if raw.dtype == "float64" and rows is None else raw.adjusted(rows=rows, dtype="float64")
    return exact.masked() if has_gaps else exact


def _logarithm(values: Array, units: Array) -> Array:
    return namespace(values).log1p(values / units) / log(2)
