"""Whether values are raw counts, raw intensities, or ready to be analysed as they are."""

from dataclasses import dataclass

import numpy as np

from loadstone.errors import InputError
from loadstone.preprocessing.survey import SMALL_COUNTS, Survey

MANY_FEATURES = 200  # from here on, the features are surely one assay's, and tell of each sample's noise
LARGEST_LOGARITHM = 30.0  # of counts or of FPKM, to base 2
MOSTLY_WHOLE = 0.25  # estimated counts are whole for each gene whose reads map uniquely

FEWEST_FEATURES = 20  # fewer are a table of different measurements, with no depth in common
_PERCENT = 100.0
_AT_CEILING = 0.002  # this share of values on the largest one shows a bounded scale: a count's largest is a rarity
_LONG_TAIL = 3.0  # the largest value over the median; and the skewness that no logarithm has
_SKEWED, _VERY_SKEWED = 0.4, 1.0
_ION_INTENSITY = 1_000.0  # where even the smallest values are above this, they do not count reads
_UNEQUAL_TOTALS = 2.0  # the 90% over the 10% point of the samples' totals; FPKM and TPM stay below it
_WIDE_RANGE = 10.0  # the 90% over the 10% point of the features' means, in a panel of counts
_SIGNED = 0.4  # subtracting a background leaves a smaller share of the values negative; centring leaves more
_AT_FLOOR = 0.02  # this share of the cells on the lowest value shows a limit of detection
_FAR_ABOVE_ZERO = 10.0  # the 1% point of raw values that do not reach down to zero, as FPKM do
_MOST_GAPS = 0.8  # more zeros than this are those of single cells
_TIED = 0.1  # among logged counts, a larger share of a sample's values are its count of 1
_FAR_WITHIN, _FAR_OVERALL = 5.0, 1.5  # standard deviations from zero: a feature's own, and that of all values


@dataclass(frozen=True, slots=True, kw_only=True)
class Appearance:
    """The shape of the values above zero."""

    whole: float  # the share that are whole numbers
    low: float  # the 1% point
    median: float
    high: float  # the 90% point
    peak: float
    usual_peak: float  # the median sample's largest
    at_peak: int  # how many of `size` equal the largest
    size: int
    skewness: float

    @property
    def allowance(self) -> float:
        """How far below zero a raw value may lie, and still be rounding or the noise of a background."""
        return max(self.high, 1.0) if self.whole >= MOSTLY_WHOLE else self.high


def appearance(found: Survey) -> Appearance:
    """Describe the glimpse of a survey.

    Only the whole matrix can show where a scale ends. Counts go on from 2 to 3, however seldom, and genotypes never do.
    """
    values = found.glimpse[found.glimpse > 0]
    values = values if values.size else np.zeros(1)
    low, median, high, peak = np.quantile(values, [0.01, 0.5, 0.9, 1.0]).tolist()
    whole, at_peak = float(np.mean(values == np.round(values))), int(np.count_nonzero(values == peak))
    for value, cells in zip(SMALL_COUNTS, found.small_counts.tolist(), strict=True):
        if whole == 1 and cells and value == peak + 1:
            peak, at_peak = float(value), round(cells * values.size / found.samples.nonzero.sum())
    return Appearance(
        whole=whole,
        low=low,
        median=median,
        high=high,
        peak=peak,
        usual_peak=float(np.median(np.nan_to_num(found.glimpse).max(axis=1))),
        at_peak=at_peak,
        size=values.size,
        skewness=float(_skewness(values[:, None])[0]),
    )


def recognise(found: Survey, look: Appearance) -> tuple[str, str]:
    """Return the transform that suits them ("counts", "intensities", "log" or "none"), and what the values are like."""
    transform, looks = _by_shape(found, look)
    if found.n_negative and (transform == "none" or _is_signed(found, look)):
        return "none", "include negative numbers"
    return transform, looks


def _by_shape(found: Survey, look: Appearance) -> tuple[str, str]:
    p = len(found.features.observed)
    if _are_shares(found, look):
        return "intensities", "look like relative abundances"
    if _are_ratios(found, look):
        return "log", "look like ratios"
    if _is_bounded(look):
        return "none", f"lie on a scale that ends at {look.peak:.3g}"
    # One gross outlier is no tail. But among sparse counts, only a few samples have a large one.
    tail = look.peak if look.whole >= MOSTLY_WHOLE else look.usual_peak
    logged = tail <= (LARGEST_LOGARITHM if look.skewness > _LONG_TAIL else _PERCENT) and look.whole < 1
    if logged or tail < _LONG_TAIL * look.median or look.skewness < _SKEWED:
        return "none", "lack the long tail of raw counts or intensities"
    # A few measurements in different units have a long tail when they are pooled, but not one by one.
    own_tail = np.median(_skewness(found.glimpse)) if p < MANY_FEATURES else np.inf
    if p < FEWEST_FEATURES and own_tail > _VERY_SKEWED and tail > _PERCENT:
        return "log", "look like the raw values of a small panel, whose total is no measure of depth"
    if p < FEWEST_FEATURES or (own_tail < _SKEWED and not _vary_as_counts(found, look)):
        return "none", "do not look like the counts or intensities of one assay"
    if look.low < _ION_INTENSITY:
        if look.whole >= MOSTLY_WHOLE:
            return "counts", "look like raw counts"
        shallow, deep = np.quantile(found.samples.level, [0.1, 0.9])
        if p >= MANY_FEATURES and deep > _UNEQUAL_TOTALS * shallow:
            return "counts", "look like estimated counts, since the samples' totals differ widely"
    return "intensities", "look like raw intensities"


def require_one_assay(found: Survey) -> None:
    """Refuse raw values that are stacked on shares, such as methylation betas, which no depth may divide.

    The small features of one assay reach just over 1 as often as just under it. Shares never do. Only features that
    mostly have two decimals or more are judged, since a faint gene's estimated counts are 0, 0.5 and 1.
    """
    values = np.nan_to_num(found.glimpse)
    tops, is_whole = values.max(axis=0), (values == np.round(values)).all(axis=0)
    is_fine = ~np.isclose(values, np.round(values, 1), rtol=1e-6, atol=0)  # which allows for float32
    peaks = tops[2 * is_fine.sum(axis=0) > (~np.isnan(found.glimpse)).sum(axis=0)]
    under, over = np.count_nonzero((peaks > 0.8) & (peaks <= 1)), np.count_nonzero((peaks > 1) & (peaks <= 1.25))
    piled_up = under > 3 * over and under - over > 4 * np.sqrt(under + over)
    # Betas, percentages or M-values beside counts: no feature is in between, and none of them is large.
    beside_counts = len(peaks) >= 5 and peaks.max() <= _PERCENT and len(peaks) > 0.9 * np.count_nonzero(~is_whole)
    ceiling = peaks.max(initial=1) if beside_counts else 1
    if (piled_up or beside_counts) and np.mean(tops > 10 * ceiling) > 0.01:
        raise InputError(
            f"About {np.count_nonzero(peaks <= ceiling) / len(tops):.0%} of the features never pass {ceiling:.3g}, "
            "like methylation values, and others look like raw counts or intensities. No transform suits both. "
            "Split the table, and give the parts as two views: loadstone fit rna=A.tsv meth=B.tsv. If they are one "
            "assay, name its --transform."
        )


def _is_bounded(look: Appearance) -> bool:
    return look.peak <= 2 or (look.peak <= _PERCENT and look.at_peak >= max(3, _AT_CEILING * look.size))


def _are_shares(found: Survey, look: Appearance) -> bool:
    """Whether many skewed values add up to 1 or 100 in each sample, less any rare features that were removed."""
    totals = found.samples.total[found.samples.total > 0]
    if len(found.features.total) < FEWEST_FEATURES or look.whole == 1 or look.peak <= _LONG_TAIL * look.median:
        return False
    whole = 1.0 if look.peak <= 1 and totals.max() < 2 else _PERCENT
    is_exact = np.median(np.abs(totals / whole - 1)) < 1e-3
    # Methylation betas may add up to about 100 by chance, but none passes 1.
    is_near = look.skewness > _LONG_TAIL and look.peak > whole / _PERCENT and np.median(totals) > 0.8 * whole
    return bool(totals.max() < 1.02 * whole and (is_exact or is_near))


def _are_ratios(found: Survey, look: Appearance) -> bool:
    """Whether many values lie round 1, as SILAC's do: never at zero, and as often halved as doubled."""
    if len(found.features.total) < FEWEST_FEATURES or found.features.zeros.any() or look.whole >= MOSTLY_WHOLE:
        return False
    low, high = np.log2(np.nanquantile(np.abs(found.glimpse), [0.1, 0.9]))
    is_even = abs(np.log2(look.median)) < 0.25 and abs(low + high) < 0.25 * (high - low)
    return bool(is_even and look.peak > 2 and look.skewness > _SKEWED)


def _vary_as_counts(found: Survey, look: Appearance) -> bool:
    """Whether whole numbers differ widely between features, and hardly any feature is steadier than counting allows."""
    means, deviations = _moments(found.glimpse)
    low, high = np.quantile(means, [0.1, 0.9])
    return bool(look.whole == 1 and high > _WIDE_RANGE * low and np.mean(deviations**2 < means / 2) < 0.15)


def _is_signed(found: Survey, look: Appearance) -> bool:
    """Whether the negative numbers among values with a long tail are measurements in their own right."""
    negative = found.glimpse[found.glimpse < 0]
    if np.unique(negative).size < 3:  # strays, or codes for a gap
        return False
    if (
        negative.size > _SIGNED * (negative.size + look.size)
        or np.unique(negative[negative < -look.allowance]).size > 2
    ):
        return True
    # The noise of an intensity grows with its size.
    means, deviations = _moments(found.glimpse)
    ordered = deviations[np.argsort(means)]
    return bool(np.median(ordered[-len(means) // 20 :]) < _LONG_TAIL * np.median(ordered[: len(means) // 2]))


def detection_floor(found: Survey, look: Appearance) -> float | None:
    """Return the value that stands for "not detected" among logarithms, if many cells have it."""
    values = found.glimpse[~np.isnan(found.glimpse)]
    if len(found.features.total) < FEWEST_FEATURES or look.peak <= 2 or not values.size:
        return None
    above = values[values > values.min()]
    # Genotypes and scores are whole numbers, and their lowest is a value like any other.
    is_floor = 0 < above.size <= (1 - _AT_FLOOR) * values.size and np.mean(above == np.round(above)) < 0.9
    return float(values.min()) if is_floor and not (look.peak == _PERCENT and _is_bounded(look)) else None


def zero_is_gap(found: Survey, look: Appearance, transform: str) -> bool:
    """Whether the values lie so far above zero that a zero among them can only stand for a missing one."""
    positive = found.glimpse > 0
    if positive.mean() < 1 - _MOST_GAPS or len(found.features.total) < FEWEST_FEATURES:
        return False
    if transform != "none":  # a count of zero is a count
        return transform == "intensities" and look.low >= _FAR_ABOVE_ZERO
    values = np.where(positive, found.glimpse, np.nan)
    least = np.where(positive, values, np.inf).min(axis=1, keepdims=True)
    tied = np.count_nonzero(values == least) - len(values)
    deviations = _moments(values)[1]
    if found.n_negative or look.whole >= MOSTLY_WHOLE or tied > _TIED * look.size or not deviations.any():
        return False
    is_far = least.min() > _FAR_WITHIN * np.median(deviations[deviations > 0])
    return bool(is_far and look.low > _FAR_OVERALL * _moments(values[positive][:, None])[1][0])


def pseudocount(found: Survey, look: Appearance) -> float:
    """Return c for log2(1 + x/c): 1, unless that is far from the smallest values that the assay reports.

    Ion intensities start in the thousands. With c = 1, whether a cell is zero would outweigh all else.
    """
    if _are_ratios(found, look):
        return float(10 ** np.floor(np.log10(look.low) - 1))
    far = look.peak <= 1 or _are_shares(found, look) or (look.low >= _FAR_ABOVE_ZERO and found.features.zeros.any())
    return float(10 ** np.floor(np.log10(look.low))) if far and look.low > 0 else 1.0


def _moments(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation over its observed cells, or 0 if it has none."""
    observed = ~np.isnan(columns)
    counts = np.maximum(observed.sum(axis=0), 1)
    columns = np.where(observed, columns, 0.0)
    sizes = np.abs(columns).max(axis=0) + 1e-300  # so that no square overflows
    means = (columns / sizes).sum(axis=0) / counts
    return sizes * means, sizes * np.sqrt(np.square((columns / sizes - means) * observed).sum(axis=0) / counts)


def _skewness(columns: np.ndarray) -> np.ndarray:
    """Return each column's skewness over its observed cells, or 0 if they do not vary."""
    means, deviations = _moments(columns)
    z = np.nan_to_num((columns - means) / np.where(deviations > 1e-15 * np.abs(means), deviations, np.inf))
    return np.asarray((z * z * z).sum(axis=0) / np.maximum((~np.isnan(columns)).sum(axis=0), 1))
