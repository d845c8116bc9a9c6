"""How a view's cells are seen: its blocks of gaps, and whether its other gaps fall on low values."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from loadstone.dataset.standardization import NothingVariesError, Standardized, standardize
from loadstone.matrix import as_matrix, products
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.matrix.subsets import own_order
from loadstone.observations.blocks import groups_lacking_features
from loadstone.observations.curve import Curve
from loadstone.observations.observation import Observation
from loadstone.selection.gapped_count import without_gaps
from loadstone.selection.n_factors import above_noise
from loadstone.solvers.detection import Departures, Panel, sample_limits

MISSING = ("auto", "random")

_BATCH = re.compile(r"plex|batch|tmt|itraq|plate|platform|cohort|study|mixture|(?<![a-z])(run|set|site|lab)s?(?![a-z])")
_SWITCHED = 0.25  # biology turns a smaller share of the features on and off than this
_ABUNDANCES = 2.0  # the spread of the features' levels over that of one feature, from which on they are abundances
_RAGGED, _MOSTLY_HIGHER = 0.1, 0.8  # shares of the features that faint samples keep, and of those that they lack
_MASK_SHAPE = (1_000, 3_000)  # the most samples and features in which blocks are sought
_PANEL_ROWS, _PANEL_FEATURES = 200, 200  # the most samples and the fewest features to which the curve is fitted
_PANEL_CELLS, _PANEL_SHARE = (16_000, 400_000), 1 / 16  # the fewest and the most cells, and else this share of all
_PANEL_FACTORS, _SAMPLES_PER_FACTOR = 10, 8


def observed(scaled: Standardized, traits: Any, seed: int) -> tuple[Observation, Standardized]:
    """Learn how the cells are seen. Return that, and the study whose matrix knows its limits of detection."""
    if scaled.is_complete:
        return Observation(), scaled
    scaled = scaled.cached()
    # Parts are spread evenly along these orders, so they follow the samples and features when those are shuffled.
    rows, columns = own_order(scaled.Z, ROWS), np.flatnonzero(scaled.observed)
    columns = columns[np.lexsort((scaled.scaling.deviations[columns], scaled.scaling.coefficients[columns, 0]))]
    blocks = _blocks(scaled, rows, columns, traits)

    cells = np.clip(_PANEL_SHARE * len(rows) * len(columns), *_PANEL_CELLS)
    rows = _evenly(rows, max(_PANEL_ROWS, 4 * scaled.design.columns.shape[1]))
    columns = _evenly(columns, max(int(cells / len(rows)), _PANEL_FEATURES))
    try:
        panel = _panel(scaled, rows, columns, blocks.take(columns), seed)
    except NothingVariesError:
        return replace(blocks, absent=(False,) * len(blocks.absent)), scaled
    departures: Departures = ()
    if curve := panel.first_curve():
        curve, scaling, factors = panel.fitted(curve)
        narrow = replace(panel.blocks, curve=curve), scaled.raw.take(columns, COLUMNS)
        departures = sample_limits(*narrow, scaled.design, scaling, factors)
    elif any(blocks.absent):  # nothing shows where the limit is, but that it is below all that was seen
        spread = float(np.median(scaled.scaling.of_active(scaled.scaling.deviations)))
        curve = Curve(limit=float(np.nanmin(panel.values)) - spread, softness=spread, measured=0.0)
    else:
        return blocks, scaled
    observation = replace(blocks, curve=curve)
    raw = observation.applied(scaled.raw, *departures)
    return observation, standardize(raw, scaled.design, scaled.weights, scaled.Z.dtype).cached()


def _evenly(order: np.ndarray, most: int) -> np.ndarray:
    """Return at most so many positions, increasing, that are spread evenly along `order`."""
    count = min(most, len(order))
    return np.sort(order[((np.arange(count) + 0.5) * len(order) / count).astype(np.intp)])


def _panel(whole: Standardized, rows: np.ndarray, columns: np.ndarray, blocks: Observation, seed: int) -> Panel:
    values = whole.raw.take(columns, COLUMNS).take(rows, ROWS).masked().with_nan().astype(np.float64)
    scaled = standardize(as_matrix(values), whole.design.take(rows)).cached()
    most = min(_PANEL_FACTORS, scaled.dof // _SAMPLES_PER_FACTOR)
    q = above_noise(without_gaps(scaled.Z), len(rows), scaled.dof, most, seed).n_factors
    return Panel(values=values, scaled=scaled, blocks=blocks, q=q, seed=seed)


def _blocks(scaled: Standardized, rows: np.ndarray, columns: np.ndarray, traits: Any) -> Observation:
    """Find the blocks, and tell those that were not measured from those whose features are absent.

    The data cannot prove either. Absence is taken only where it is plausible: the values are abundances, it concerns a
    minority of the features, and the samples are not named as a batch.
    """
    active = scaled.scaling.active
    rows = _evenly(rows, _MASK_SHAPE[0])
    columns = np.searchsorted(active, _evenly(columns[scaled.scaling.deviations[columns] > 0], _MASK_SHAPE[1]))
    if not (groups := groups_lacking_features(~scaled.Z.take(rows, ROWS).take(columns, COLUMNS).seen())):
        return Observation()
    members = np.zeros((scaled.raw.shape[0], len(groups) + 1))
    for k, group in enumerate([*groups, np.arange(len(rows))]):
        members[rows[group], k] = 1
    inside, seen = np.hsplit(scaled.raw.masked().compute(products.mask_t_times(members))[0], [-1])
    weights = (inside == 0) * seen / (len(rows) - members[:, :-1].sum(axis=0))
    # Rarely seen features fall into blocks by chance, so each counts by how often it is seen outside them.
    involved = weights.max(axis=1).sum() / np.maximum(weights.max(axis=1), seen[:, 0] / len(rows)).sum()
    levels, deviations = scaled.scaling.coefficients[active, 0], scaled.scaling.deviations[active]
    plausible = involved < _SWITCHED and levels.min() > 0 and levels.std() > _ABUNDANCES * np.median(deviations)
    verdicts = {}
    for k, group in enumerate(groups):
        if _is_batch(traits, rows, group):
            verdicts[k] = False
        elif plausible or not _are_faint(inside[active, k] / len(group), weights[active, k], levels):
            verdicts[k] = bool(plausible)
    return Observation(blocks=weights[:, list(verdicts)].astype(np.float32), absent=tuple(verdicts.values()))


def _are_faint(shares: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> bool:
    """Tell whether samples that have these (p,) `shares` of each feature lack a block only because they are faint.

    They then keep the highest features, and those at the edge are seen in some of them and not in others.
    """
    kept, lacked = levels[shares > 0], levels[weights > 0.5]
    is_ragged = np.mean(shares[shares > 0] < 1) > _RAGGED if kept.size and lacked.size else False
    return bool(is_ragged and np.searchsorted(np.sort(lacked), kept).mean() > _MOSTLY_HIGHER * lacked.size)


def _is_batch(traits: Any, rows: np.ndarray, group: np.ndarray) -> bool:
    """Tell whether the `group` among `rows` is made of whole levels of a trait that is named like a batch."""
    inside = np.isin(np.arange(len(rows)), group)
    named = [traits[name].iloc[rows] for name in (() if traits is None else traits) if _BATCH.search(str(name).lower())]
    return any(not levels.is_unique and not levels[~inside].isin(levels[inside]).any() for levels in named)
