"""Whether values are raw counts, raw intensities, or ready to be analysed as they are."""

from dataclasses import dataclass

import numpy as np

from loadstone.io.survey import Survey

MANY_FEATURES = 200  # from here on, the features are taken to be one assay's, and to tell of each sample's quality
LARGEST_LOGARITHM = 30.0  # of counts or of FPKM, to base 2
MOSTLY_WHOLE = 0.25  # estimated counts are whole for each gene whose reads map uniquely

_FEWEST_FEATURES = 20  # fewer are a table of different measurements, with no depth in common
_PERCENT = 100.0
_AT_CEILING = 0.002  # this share of values on the largest one shows a bounded scale: a count's largest is a rarity
_LONG_TAIL = 3.0  # the largest value over the median; and the skewness that no logarithm has
_SKEWED = 0.4
_ION_INTENSITY = 1_000.0  # where even the smallest values are above this, they do not count reads
_UNEQUAL_TOTALS = 2.0  # the 90% over the 10% point of the samples' totals; FPKM and TPM stay below it


@dataclass(frozen=True, slots=True, kw_only=True)
class Appearance:
    """The shape of the values that are neither zero nor missing."""

    whole: float  # the share that are whole numbers
    low: float  # the 1% point
    median: float
    peak: float
    usual_peak: float  # the median sample's largest
    at_peak: int  # how many equal the largest
    size: int
    skewness: float


def appearance(found: Survey) -> Appearance:
    """Describe the glimpse of a survey."""
    values = found.glimpse[np.abs(found.glimpse) > 0]
    values = values if values.size else np.zeros(1)
    low, median, peak = np.quantile(values, [0.01, 0.5, 1.0]).tolist()
    return Appearance(
        whole=float(np.mean(values == np.round(values))),
        low=low,
        median=median,
        peak=peak,
        usual_peak=float(np.median(np.nan_to_num(found.glimpse).max(axis=1))),
        at_peak=int(np.count_nonzero(values == peak)),
        size=values.size,
        skewness=float(_skewness(values[:, None])[0]),
    )


def recognise(found: Survey) -> tuple[str, str]:
    """Return the transform that suits the values ("counts", "log" or "none"), and what they look like."""
    look, p = appearance(found), len(found.features.observed)
    if found.n_negative:
        return "none", "include negative numbers"
    if look.peak <= 2 or (look.peak <= _PERCENT and look.at_peak >= max(3, _AT_CEILING * look.size)):
        return "none", f"lie on a scale that ends at {look.peak:.3g}"
    # One gross outlier is no tail. But among sparse counts, only a few samples have a large one.
    tail = look.peak if look.whole >= MOSTLY_WHOLE else look.usual_peak
    logged = tail <= (LARGEST_LOGARITHM if look.skewness > _LONG_TAIL else _PERCENT) and look.whole < 1
    if logged or tail < _LONG_TAIL * look.median or look.skewness < _SKEWED:
        return "none", "lack the long tail of raw counts or intensities"
    # A few measurements in different units have a long tail when they are pooled, but not one by one.
    if p < _FEWEST_FEATURES or (p < MANY_FEATURES and np.median(_skewness(found.glimpse)) < _SKEWED):
        return "none", "do not look like the counts or intensities of one assay"
    if look.low < _ION_INTENSITY:
        if look.whole >= MOSTLY_WHOLE:
            return "counts", "look like raw counts"
        shallow, deep = np.quantile(found.samples.level, [0.1, 0.9])
        if p >= MANY_FEATURES and deep > _UNEQUAL_TOTALS * shallow:
            return "counts", "look like estimated counts, since the samples' totals differ widely"
    return "log", "look like raw intensities"


def pseudocount(found: Survey) -> float:
    """Return c for log2(1 + x/c): 1, unless that is far from the smallest values that the assay reports.

    Ion intensities start in the thousands. With c = 1, whether a cell is zero would outweigh all else.
    """
    look = appearance(found)
    has_zeros = found.features.nonzero.sum() < found.features.observed.sum()
    far = look.peak <= 1 or (look.low >= 10 and has_zeros)
    return float(10 ** np.floor(np.log10(look.low))) if far and look.low > 0 else 1.0


def _skewness(columns: np.ndarray) -> np.ndarray:
    """Return each column's skewness over its observed cells, or 0 if they do not vary."""
    observed = ~np.isnan(columns)
    counts = np.maximum(observed.sum(axis=0), 1)
    columns = np.where(observed, columns, 0.0)
    columns /= np.abs(columns).max(axis=0) + 1e-300  # so that no cube overflows
    centred = (columns - columns.sum(axis=0) / counts) * observed
    squares = centred * centred
    return np.asarray((squares * centred).sum(axis=0) / counts / np.maximum(squares.sum(axis=0) / counts, 1e-30) ** 1.5)
