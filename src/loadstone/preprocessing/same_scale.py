"""The refusal of new data that are on another scale than the training data, such as counts against logarithms."""

import numpy as np
import pandas as pd

from loadstone.errors import InputError
from loadstone.matrix import Matrix, products
from loadstone.preprocessing.placeholders import negatives_as_zeros, zeros_as_gaps
from loadstone.preprocessing.recognition import LARGEST_LOGARITHM, MOSTLY_WHOLE, appearance, recognise
from loadstone.preprocessing.steps import LOGGED, Preprocessing, summable
from loadstone.preprocessing.survey import Survey, survey

_BEYOND_RANGE = 3.0  # how far the median new sample's level may lie outside the training samples' range
_ENOUGH_VALUES = 20  # to judge by; fewer may all be small, or all be whole, by chance
_FEW_NEGATIVE = 0.05  # of the values, where training had none


def on_same_scale(stored: Preprocessing, raw: Matrix, sample_ids: pd.Index) -> tuple[Matrix, Survey]:
    """Return `raw` with its negatives and zeros read as in training, and its survey. Refuse another scale.

    `raw` holds the features of `stored`. The tests ignore which feature has which value. So an odd sample on the
    right scale is left to be flagged.
    """
    ids = stored.keys.ids
    found = survey(raw, ids)
    if not (difference := _other_kind(stored, found)):
        if stored.transform in LOGGED and found.n_negative:
            raw = negatives_as_zeros(raw, found, stored.allowance, (sample_ids, ids), expected=stored.had_negatives)
            found = survey(raw, ids)
        if stored.zero_is_gap and found.features.zeros[stored.levels > 0].any():
            raw = zeros_as_gaps(raw, found)
            found = survey(raw, ids)
    if difference := difference or _other_size(stored, raw, found):
        raise InputError(
            f"These data are not on the scale of the training data: {difference}. Give them as the training file had "
            "them, before Loadstone's own transform, or fit a model to data of this kind."
        )
    return raw, found


def _other_kind(stored: Preprocessing, found: Survey) -> str | None:
    look, were_whole = appearance(found), stored.whole >= MOSTLY_WHOLE
    many_negative = found.n_negative > _FEW_NEGATIVE * found.samples.nonzero.sum()
    if stored.transform in LOGGED and many_negative and not stored.had_negatives:
        return "those were raw values, and these include negative ones"
    if look.size < _ENOUGH_VALUES:
        return None
    if stored.recognised != "none":
        # The training features' means, or their being whole numbers, show that logarithms would look otherwise.
        differ = stored.levels.max() > 2 * LARGEST_LOGARITHM or (stored.whole == 1 and look.whole < 1)
        looks_logged = (
            look.peak <= LARGEST_LOGARITHM and look.whole < 1 and (were_whole or look.peak < 10 * look.median)
        )
        return "those were raw values, and these look like logarithms" if differ and looks_logged else None
    recognised, looks = recognise(found, look)
    if recognised != "none" and (look.peak > _BEYOND_RANGE * stored.peak or (look.whole == 1 and stored.whole < 0.9)):
        return f"those were not raw values, and these {looks}"
    return None


def _other_size(stored: Preprocessing, raw: Matrix, found: Survey) -> str | None:
    has_values = found.samples.total > 0
    if stored.transform == "counts" or found.samples.nonzero.sum() < _ENOUGH_VALUES:  # any depth is allowed
        return None
    expected = np.full(raw.shape[0], stored.levels.sum())
    if found.n_gaps:
        expected = summable(raw).compute(products.mask_times(stored.levels[:, None]))[0][:, 0]
    ratio = float(np.median(found.samples.total[has_values] / np.maximum(expected[has_values], 1e-150)))
    lowest, highest = stored.level_range
    if lowest / _BEYOND_RANGE <= ratio <= highest * _BEYOND_RANGE:
        return None
    return f"the values are typically {ratio:.2g} times as large"
