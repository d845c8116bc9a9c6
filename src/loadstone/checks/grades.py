"""Measures of each sample's quality, and one word for how far each factor can be trusted."""

import numpy as np
import pandas as pd

from loadstone.checks.residuals import ONE_SAMPLE
from loadstone.model.alignment import congruence

REPRODUCIBLE = 0.5  # replication
# A factor on a few genes can be certain while the noise of all the others dilutes its replication.
SCORES_AGREE = 0.95

# Correlations. Biology moves a sample's level and spread more readily than its depth, so those ask for more.
_TRACKS_COUNTING, _TRACKS_VALUES = 0.6, 0.7
_FAIR = 0.5
_BY_CHANCE = 0.01  # a handful of samples reach any correlation, so it must be significant too
_VARIES = 0.05  # the least coefficient of variation at which depth or detection can make a factor
_LIKE_A_SHIFT = 0.15  # three quarters of the loadings have one sign, and pass this share of their root mean square
_LIKE_A_STRETCH = 0.3  # correlation of the loadings with the features' means


def technical_links(
    associations: pd.DataFrame,
    quality: pd.DataFrame,
    scores: pd.DataFrame,
    loadings: pd.DataFrame,
    means: np.ndarray,
    scales: np.ndarray,
) -> pd.DataFrame:
    """Return each factor's technical_measure and technical_correlation, and whether it `is_technical`.

    The measures are sums over the features, so a real factor moves them a little, and in clean data nothing else
    does. Correlation alone would then call that factor technical. So the measure must also be able to make the
    factor: a change of level loads on most features with one sign, a change of spread loads in step with their means,
    and depth or detection must differ between samples by more than a trace.

    Parameters
    ----------
    associations : of the `scores` with the columns of `quality`.
    loadings : (p, q) on the analysed scale.
    means, scales : (p,) as in a fit.
    """
    footprints = {name: _footprints(column.to_numpy() * scales, means) for name, column in loadings.items()}
    varies = quality.std() >= _VARIES * quality.mean().abs()
    plausible = [footprints[row.factor].get(row.trait, varies[row.trait]) for row in associations.itertuples()]
    bars = np.where(associations["trait"].isin(["mean_level", "spread"]), _TRACKS_VALUES, _TRACKS_COUNTING)
    # Ranks weigh the flat bulk of the cells that are outside a cell type, and values weigh a few far ones. So both
    # correlations must be fair, and one of them must pass the bar.
    measures = quality.assign(depth=np.log(quality["depth"])) if "depth" in quality else quality
    ranks = np.where(associations["p_value"] < _BY_CHANCE, associations["effect"], 0.0)
    values = [
        abs(scores[row.factor].corr(measures[row.trait])) if rank >= _FAIR else 0.0
        for rank, row in zip(ranks, associations.itertuples(), strict=True)
    ]
    tracks = (np.array(values) >= _FAIR) & (np.maximum(ranks, values) >= bars)
    links = associations.assign(is_technical=tracks & np.array(plausible, dtype=bool))
    best = links.sort_values(["is_technical", "effect"], ascending=False).drop_duplicates("factor").set_index("factor")
    return pd.DataFrame(
        {
            "technical_measure": best["trait"].reindex(loadings.columns, fill_value=""),
            "technical_correlation": (best["effect"] * best["direction"] + 0.0).reindex(loadings.columns),
            "is_technical": best["is_technical"].reindex(loadings.columns, fill_value=False),
        }
    )


def _footprints(loadings: np.ndarray, means: np.ndarray) -> dict[str, bool]:
    """Tell whether one factor's (p,) loadings, on the input scale, look like a change of each measure."""
    quartiles = [len(means) // 4, -1 - len(means) // 4]
    lower, upper = np.partition(loadings, quartiles)[quartiles]
    return {
        "mean_level": max(lower, -upper) > _LIKE_A_SHIFT * np.sqrt(np.square(loadings).mean()),
        "spread": abs(congruence((means - means.mean())[:, None], loadings[:, None])[0, 0]) >= _LIKE_A_STRETCH,
    }


def grades(
    top_sample_share: np.ndarray, is_technical: np.ndarray, replication: np.ndarray, score_agreement: np.ndarray
) -> np.ndarray:
    """Return the (q,) grades. The first that applies wins. `replication` is NaN if it was not measured."""
    rules = {
        "one-sample": top_sample_share > ONE_SAMPLE,
        "technical": np.asarray(is_technical, dtype=bool),
        # To the two decimals that are shown, so that no factor reads "0.50, weak".
        "reproducible": (replication.round(2) >= REPRODUCIBLE) | (score_agreement.round(2) >= SCORES_AGREE),
        "unchecked": np.isnan(replication),
    }
    return np.select(list(rules.values()), list(rules), default="weak").astype(object)
