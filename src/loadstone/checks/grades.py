"""Measures of each sample's quality, and one word for how far each factor can be trusted."""

import numpy as np
import pandas as pd

from loadstone.checks.residuals import ONE_SAMPLE
from loadstone.matrix import Matrix, products
from loadstone.model.alignment import congruence

REPRODUCIBLE = 0.5  # replication

# Rank correlations. Biology moves a sample's level and spread more readily than its depth, so those ask for more.
_TRACKS_COUNTING, _TRACKS_VALUES = 0.6, 0.7
_BY_CHANCE = 0.01  # a handful of samples reach any correlation, so it must be significant too
_STEADY = 1e-3  # a measure that varies by less than this share was equalised, and only rounding is left
_VARIES = 0.05  # the least coefficient of variation at which depth or detection can make a factor
_LIKE_A_SHIFT = 0.15  # three quarters of the loadings have one sign, and pass this share of their root mean square
_LIKE_A_STRETCH = 0.3  # correlation of the loadings with the features' means


def level_and_spread(values: Matrix) -> dict[str, np.ndarray]:
    """Return each sample's mean and standard deviation over its features, in one pass. Gaps must be masked."""
    ones = np.ones((values.shape[1], 1))
    requests = [products.times(ones), products.row_squares(), *([products.mask_times(ones)] * values.has_gaps)]
    sums, squares, *seen = (values if values.dtype == "float64" else values.adjusted(dtype="float64")).compute(
        *requests
    )
    counts = np.where(seen[0][:, 0] > 0, seen[0][:, 0], np.nan) if seen else len(ones)
    level = sums[:, 0] / counts
    spread = np.sqrt(np.maximum(squares / counts - level**2, 0.0))
    measures = {"mean_level": level, "spread": spread}
    return {name: each for name, each in measures.items() if np.nanstd(each) > _STEADY * np.nanmean(spread)}


def technical_links(
    associations: pd.DataFrame, quality: pd.DataFrame, loadings: pd.DataFrame, means: np.ndarray
) -> pd.DataFrame:
    """Return each factor's technical_measure and technical_correlation, and whether it `is_technical`.

    The measures are sums over the features, so a real factor moves them a little, and in clean data nothing else
    does. Correlation alone would then call that factor technical. So the measure must also be able to make the
    factor: a change of level loads on most features with one sign, a change of spread loads in step with their means,
    and depth or detection must differ between samples by more than a trace.

    Parameters
    ----------
    associations : of the factors with the columns of `quality`.
    loadings, means : (p, q) and (p,), on the input scale.
    """
    values = loadings.to_numpy()
    lower, upper = (np.partition(values, k, axis=0)[k] for k in (len(means) // 4, -1 - len(means) // 4))
    footprints = {
        "mean_level": np.maximum(lower, -upper) > _LIKE_A_SHIFT * np.sqrt(np.square(values).mean(axis=0)),
        "spread": np.abs(congruence((means - means.mean())[:, None], values)[0]) >= _LIKE_A_STRETCH,
    }
    varies = quality.std() >= _VARIES * quality.mean().abs()
    plausible = [
        footprints[row.trait][loadings.columns.get_loc(row.factor)] if row.trait in footprints else varies[row.trait]
        for row in associations.itertuples()
    ]
    bars = np.where(associations["trait"].isin(list(footprints)), _TRACKS_VALUES, _TRACKS_COUNTING)
    tracks = (associations["effect"] >= bars) & (associations["p_value"] < _BY_CHANCE)
    links = associations.assign(is_technical=tracks & np.array(plausible, dtype=bool))
    best = links.sort_values(["is_technical", "effect"], ascending=False).drop_duplicates("factor").set_index("factor")
    return pd.DataFrame(
        {
            "technical_measure": best["trait"].reindex(loadings.columns, fill_value=""),
            "technical_correlation": (best["effect"] * best["direction"] + 0.0).reindex(loadings.columns),
            "is_technical": best["is_technical"].reindex(loadings.columns, fill_value=False),
        }
    )


def grades(top_sample_share: np.ndarray, is_technical: np.ndarray, replication: np.ndarray) -> np.ndarray:
    """Return the (q,) grades. The first that applies wins. `replication` is NaN if it was not measured."""
    rules = {
        "one-sample": top_sample_share > ONE_SAMPLE,
        "technical": np.asarray(is_technical, dtype=bool),
        "reproducible": replication >= REPRODUCIBLE,
        "unchecked": np.isnan(replication),
    }
    return np.select(list(rules.values()), list(rules), default="weak").astype(object)
