"""The barcodes of an unfiltered droplet experiment that hold no cell, but only the RNA that floats between cells."""

import re

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.errors import counted
from loadstone.matrix import Matrix, products
from loadstone.preprocessing.survey import Margin, Survey

BARCODE = re.compile(r"[ACGT]{12}")

_FEWEST_BARCODES, _FEWEST_GENES = 200, 200
_AMBIENT = 100  # counts; no cell caller passes a barcode with so few
_MOST_AMBIENT = 2_000  # counts; the droplets of the dirtiest sample have fewer
_UNFILTERED = 0.05  # of the barcodes have `_AMBIENT` counts at most
_RICHER = 10  # times as many counts has a cell as those
_READS_PER_GENE = 1.3  # a cell's at least, while a tumour has one mutation in most of its mutated genes
_STEP = 0.1  # of the histogram, in log10 counts
_RARE_GENE = 2e-3  # share of the ambient RNA, below which a gene gains no more weight
_UNLIKE = 8.0  # standard errors; the statistic has a long tail


def droplets_with_cells(raw: Matrix, found: Survey, ids: pd.Index, min_counts: float | None) -> np.ndarray:
    """Return an (n,) mask of the samples to keep, and set aside the others. Only unfiltered data cost passes."""
    totals = found.samples.total
    if min_counts is not None:
        kept, reason = totals >= min_counts, f"under {min_counts:,.0f} counts"
        text = f"Set aside {counted(int((~kept).sum()), 'sample')} with {reason}, as asked."
    else:
        (kept, knee), reason = called_cells(raw, found, ids), "an empty droplet"
        small = kept & (totals < knee)
        others = f", and {small.sum():,} with fewer that are unlike the ambient RNA" * bool(small.any())
        text = (
            f"Set aside {(~kept).sum():,} of {counted(len(ids), 'barcode')} as empty droplets, since the matrix looks "
            f"unfiltered. Kept {(totals >= knee).sum():,} with {knee:,.0f} counts or more{others}. "
            "--min-counts sets a line of your own, and 0 keeps all."
        )
    if not kept.all():
        notes.tell(notes.Note("step", text, "warning" if min_counts is None else "remark"))
        notes.set_aside(reason, samples=ids[~kept])
    return np.asarray(kept)


def called_cells(raw: Matrix, found: Survey, ids: pd.Index) -> tuple[np.ndarray, float]:
    """Return an (n,) mask of the cells, and the total from which all are. Filtered data are all cells, from 0."""
    if (knee := _knee(found, ids)) is None:
        return np.ones(len(ids), dtype=bool), 0.0
    totals = found.samples.total
    return (totals >= knee) | ((totals > _AMBIENT) & _unlike_ambient(raw, totals)), knee


def _knee(found: Survey, ids: pd.Index) -> float | None:
    """Return the total from which a barcode is surely a cell, or None unless these are unfiltered counts."""
    samples, are_barcodes = found.samples, bool(BARCODE.search(str(ids[0])))
    totals, is_low = samples.total, (samples.total > 0) & (samples.total <= _AMBIENT)
    is_counted = not (found.n_negative or found.n_gaps or (totals % 1).any())
    if not is_counted or len(ids) < _FEWEST_BARCODES or len(found.features.total) < _FEWEST_GENES:
        return None
    if is_low.mean() < _UNFILTERED * np.mean(totals > 0) or not is_low.any() or totals.max() <= _AMBIENT:
        return None
    typical, reads_per_gene = _typical_cell(samples)
    if typical < _RICHER * np.median(totals[is_low]) or not (are_barcodes or reads_per_gene > _READS_PER_GENE):
        return None
    # With much debris the totals have no valley.
    is_plain = are_barcodes and np.mean(totals <= _AMBIENT) > 0.5
    return _valley(totals[totals > 0]) or (float(round(max(typical / 3, _AMBIENT))) if is_plain else None)


def _typical_cell(samples: Margin) -> tuple[float, float]:
    """Return the total of the barcode that holds the median read of those that may be cells, and its reads a gene."""
    rich = np.flatnonzero(samples.total > _AMBIENT)
    typical = float(np.quantile(samples.total[rich], 0.5, weights=samples.total[rich], method="inverted_cdf"))
    return typical, float(samples.total[rich].sum() / samples.nonzero[rich].sum())


def _valley(totals: np.ndarray) -> float | None:
    """Return the bottom of the valley between the droplets' totals and the cells', if there is one.

    Of several it is the last whose lower hill outnumbers all above it, since small cells make a hill too.
    """
    counts = np.bincount((np.log10(totals) / _STEP).astype(np.intp))
    heights, above = np.convolve(counts, [0.25, 0.5, 0.25])[1:-1], np.cumsum(counts[::-1])[::-1]
    found, start = None, 0
    for k in range(round(np.log10(_AMBIENT / 3) / _STEP), min(len(counts), int(np.log10(_MOST_AMBIENT) / _STEP))):
        rims = min(heights[start:k].max(initial=0), heights[k:].max())
        # The roots of counts have a standard deviation of a half.
        is_deep = rims > 2 * heights[k] and np.sqrt(rims) - np.sqrt(heights[k]) > 1.5
        if is_deep and heights[k] <= heights[k : k + 3].min():
            is_ambient = 2 * np.count_nonzero(totals <= _AMBIENT) > len(totals) - above[k] and found is None
            if is_ambient or above[start] > 2 * above[k]:
                found = float(round(10 ** (_STEP * (k + 0.5))))
            start = k
    return found


def _unlike_ambient(raw: Matrix, totals: np.ndarray) -> np.ndarray:
    """Tell which barcodes are no sample of the poorest ones' pooled RNA, as a platelet or a neutrophil is not.

    Pairs of a barcode's reads give an unbiased estimate of its squared distance from that pool, however few they are.
    """
    is_low, raw = totals <= _AMBIENT, raw.adjusted(dtype="float64")
    pool = raw.t_times(is_low[:, None] * 1.0)[:, 0] / totals[is_low].sum()
    weights = 1 / (pool + _RARE_GENE)
    squares, sums = raw.compute(
        products.row_squares(weights), products.times(np.column_stack([weights, weights * pool]))
    )
    pairs = totals * (totals - 1)
    distances = squares - sums[:, 0] - 2 * (totals - 1) * sums[:, 1] + pairs * (weights @ pool**2)  # times `pairs`
    among_droplets = max(distances[is_low].sum() / max(pairs[is_low].sum(), 1), 0)
    errors = np.sqrt(2 * pairs * np.square(weights * pool).sum())
    return np.asarray(distances > 2 * among_droplets * pairs + _UNLIKE * errors)
