"""Which factors are technical: their loadings are those of an artefact, and their scores track a measure of quality."""

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.checks.artefacts import Artefacts, own_purities
from loadstone.errors import listed
from loadstone.fitting import Fit
from loadstone.model.orientation import factor_names

TRACKS = 0.5  # the correlation from which scores are said to track a measure

_MOSTLY, _PARTLY = 0.5, 0.2  # of a factor is artefact
_COUNTING, _CLOSELY = ("depth", "share_detected"), 0.7


def hold_artefacts(
    artefacts: Artefacts, fit: Fit, scores: np.ndarray, design: np.ndarray, quality: pd.DataFrame
) -> np.ndarray:
    """Tell which (q,) factors are mostly artefact, provided that they track a measure of quality between them.

    Where a rotation has spread an artefact so thinly that none is, the one that has most of it stands for it.
    """
    shares = artefacts.shares(fit)
    if len(mixed := np.flatnonzero(shares > _PARTLY)) > len(artefacts.purities):
        names = listed([factor_names(fit.n_factors)[k] for k in mixed])
        text = f"A difference of measurement is spread over {names}. The default fit gives it a factor of its own."
        notes.tell(notes.Note("spread artefact", text, "finding"))
    chosen = shares >= min(_MOSTLY, shares.max())
    # The measures are sums over the features, so real factors move them too, and could drown a small artefact.
    given, measures = np.hstack([design, scores[:, ~chosen]]), quality.to_numpy(dtype=float).T
    both = np.hstack([given, scores[:, chosen]])
    return chosen & any(_left(each, both) < (1 - TRACKS**2) * _left(each, given) for each in measures)


def follow_counting(links: pd.DataFrame, fit: Fit, prefix: str = "") -> np.ndarray:
    """Tell which (q,) factors follow depth or detection closely in `links`, and have most of their loadings on a curve.

    Shallow samples are noisy too, which keeps a slight effect of depth from being pure. But where a sample's level and
    spread only repeat what the loadings show, these two measures are evidence of their own. Their names
    have the `prefix` of their view.
    """
    close = links[links["trait"].isin([prefix + name for name in _COUNTING]) & (links["effect"] >= _CLOSELY)]
    follow = np.isin(factor_names(fit.n_factors), close["factor"])
    return follow & (own_purities(fit) > _MOSTLY) if follow.any() else follow


def _left(measure: np.ndarray, terms: np.ndarray) -> float:
    """Return the sum of squares that a regression on `terms` leaves of a measure's known values."""
    measure, terms = measure[np.isfinite(measure)], terms[np.isfinite(measure)]
    return float(np.square(measure - terms @ np.linalg.lstsq(terms, measure)[0]).sum())
