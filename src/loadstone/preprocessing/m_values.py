"""Shares from 0 to 1, such as methylation betas, as M-values."""

from math import log2

import numpy as np

from loadstone.errors import InputError, counted, examples
from loadstone.matrix import Matrix
from loadstone.numerics.devices import Array, like, namespace

MARGIN = 0.001  # a share nearer to 0 or 1 counts as this near; no array or usual depth of reads resolves less
_LOWEST = log2(MARGIN / (1 - MARGIN))


def m_values(shares: Matrix) -> Matrix:
    """Return log2(x / (1 − x))."""
    n, p = shares.shape
    return shares.mapped(_above_lowest, np.full(n, MARGIN)).adjusted(right=np.full((p, 1), -_LOWEST))


def require_shares(raw: Matrix, feature_ids: np.ndarray) -> None:
    """Refuse values that lie outside 0 to 1 by more than the margin."""
    n = raw.shape[0]
    counts = raw.mapped(_is_outside, np.full(n, MARGIN)).t_times(np.ones((n, 1)))[:, 0]
    if counts.any():
        raise InputError(
            f"The transform 'logit' takes shares from 0 to 1, but the data hold {counted(int(counts.sum()), 'value')} "
            f"outside that range, in {examples(feature_ids[counts > 0], 3)}. Divide percentages by 100. "
            "M-values need no transform."
        )


def _above_lowest(shares: Array, margin: Array) -> Array:
    """Zero stays zero, so that sparse values stay sparse."""
    xp = namespace(shares)
    shares = xp.minimum(xp.maximum(shares, margin), 1 - margin)
    return xp.log2(shares / (1 - shares)) - _LOWEST


def _is_outside(shares: Array, margin: Array) -> Array:
    return like(abs(shares - 0.5) > 0.5 + margin, shares)
