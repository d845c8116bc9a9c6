"""From stored values to the matrix that is fitted: learned once, and applied lazily to any samples."""

from dataclasses import dataclass, replace
from math import ceil, log

import numpy as np
import pandas as pd

from loadstone.errors import InputError, counted, examples
from loadstone.io.depth import DepthReference
from loadstone.io.feature_keys import FeatureKeys
from loadstone.io.profiles import doubt
from loadstone.io.recognition import appearance, pseudocount, recognise
from loadstone.io.survey import Survey, survey
from loadstone.matrix import Matrix
from loadstone.matrix.arrays import Array, namespace
from loadstone.matrix.products import COLUMNS
from loadstone.matrix.standardization import standardize

TRANSFORMS = ("auto", "none", "log", "counts")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Preprocessing:
    """What was learned about the m features that passed the filters. `analysed` marks those that are fitted."""

    transform: str  # "none", "log" or "counts"
    pseudocount: float
    keys: FeatureKeys
    analysed: np.ndarray  # (m,) bool
    reference: DepthReference | None  # for counts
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
        depths = None if self.reference is None else self.reference.depths(summable(raw, has_gaps))
        analysed = raw.take(np.flatnonzero(self.analysed), COLUMNS)
        if self.transform == "none":
            return analysed, None
        return analysed.mapped(
            _logarithm, np.full(raw.shape[0], self.pseudocount) if depths is None else depths
        ), depths


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Prepared:
    """The training data after preprocessing."""

    matrix: Matrix  # (n, p), with any gaps as NaN
    positions: np.ndarray  # (p,) of its features in the input
    preprocessing: Preprocessing
    share_zero: float  # of the input's cells, roughly
    blank: np.ndarray  # positions of the samples that have values, none of them detected
    depths: np.ndarray | None  # (n,)
    share_detected: np.ndarray  # (n,) of the input's features
    notes: tuple[str, ...]


def prepare(
    raw: Matrix,
    feature_ids: pd.Index,
    *,
    transform: str = "auto",
    min_detected: float | None = None,
    top: int | None = None,
) -> Prepared:
    """Learn the preprocessing of `raw` and apply it. That takes one pass, four more for counts, and one for `top`.

    Parameters
    ----------
    transform : "counts" is log2(1 + x / depth), "log" is log2(1 + x), and "auto" picks one of these or "none".
    min_detected : the share of samples in which a feature must be detected. None sets it by the number of samples
        if the values are transformed, and otherwise keeps every feature.
    top : keep only so many features, those that vary most after the transform.
    """
    found = survey(raw, feature_ids)
    recognised, looks = recognise(found)
    chosen = recognised if transform == "auto" else transform
    if chosen != "none" and found.n_negative:
        raise InputError(
            f"The transform {chosen!r} takes logarithms, but the data hold "
            f"{counted(found.n_negative, 'negative value')}. They may be logged already: use --transform none."
        )
    notes = [f"The values {looks}." if transform == "auto" else f"The transform is {chosen!r}, as asked."]
    if transform == "none" and recognised != "none":
        notes.append(doubt(f"The values {looks}, but are analysed as they are, so the largest may dominate."))
    unit = pseudocount(found) if chosen == "log" else 1.0
    by_sample, by_feature = (
        margin.clear if chosen != "none" and unit >= 1 else margin.nonzero for margin in (found.samples, found.features)
    )
    measured = _usable_features(found, by_feature, feature_ids, chosen, min_detected, notes)
    raw, has_gaps = raw.take(measured, COLUMNS), found.n_gaps > 0
    look, levels = appearance(found), found.samples.level[found.samples.level > 0]
    means = found.features.level[measured]
    preprocessing = Preprocessing(
        transform=chosen,
        pseudocount=unit,
        keys=FeatureKeys.of(feature_ids).take(measured),
        analysed=np.ones(len(measured), dtype=bool),
        reference=DepthReference.learn(summable(raw, has_gaps), means) if chosen == "counts" else None,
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
    matrix = matrix if chosen == "none" and len(measured) == len(feature_ids) else matrix.kept()
    return Prepared(
        matrix=matrix,
        positions=measured,
        preprocessing=preprocessing,
        share_zero=float(np.mean(found.glimpse == 0)),
        blank=np.flatnonzero((by_sample == 0) & (found.samples.observed > 0)),
        depths=depths,
        share_detected=by_sample / len(feature_ids),
        notes=tuple(notes),
    )


def _usable_features(
    found: Survey, detected: np.ndarray, ids: pd.Index, transform: str, min_detected: float | None, notes: list[str]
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
        least_detected = 0 if transform == "none" else max(min(3, ceil(n / 2)), min(ceil(n / 20), 50), n // 1000)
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
    if depths is not None:
        span = f"{depths.min():.3g} to {depths.max():.3g} times the average"
        return f"Divided each sample by its depth ({span}) and took log2(1 + x)."
    if preprocessing.transform == "none":
        return "No transform was applied."
    return f"Took log2(1 + x{'' if preprocessing.pseudocount == 1 else f' / {preprocessing.pseudocount:g}'})."


def summable(raw: Matrix, has_gaps: bool) -> Matrix:
    """Return `raw` in float64, so that a sample's sums are the same alone as in a batch, with its gaps masked."""
    exact = raw if raw.dtype == "float64" else raw.adjusted(dtype="float64")
    return exact.masked() if has_gaps else exact


def _logarithm(values: Array, units: Array) -> Array:
    return namespace(values).log1p(values / units) / log(2)
