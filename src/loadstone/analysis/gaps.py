"""What a run shows of its gaps: how often each level is seen, and whether the gaps follow a trait."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.dataset.views import Dataset
from loadstone.errors import counted, examples
from loadstone.fitting import Fit
from loadstone.matrix import as_matrix
from loadstone.matrix.subsets import Subset
from loadstone.meaning.associations import associate, encode_sheet
from loadstone.meaning.traits import Trait
from loadstone.solvers.spectrum import principal_axes

_MOST_BINS, _FEATURES_PER_BIN = 40, 8
_PATTERNS = 3  # the leading components of the mask, which are tested against the traits
_BY_CHANCE = 0.01  # that gaps at random seem to follow any of the traits
_FEWEST_IN_A_LEVEL = 3


def describe_gaps(
    fit: Fit, dataset: Dataset, values: np.ndarray, subset: Subset, record: dict[str, Any]
) -> pd.DataFrame | None:
    """Return `Results.detection`, and add the curve to `record`. `values` are those of the `subset`."""
    n, observation, active = dataset.matrix.shape[0], fit.observation, fit.scaling.active
    record["gaps"] = None
    if fit.observed[active].min() == n:
        return None
    curve = observation.curve if observation.curve and observation.curve.measured else None
    record["gaps"] = {
        "missing": fit.method.missing,
        "share": float(1 - fit.observed[active].mean() / n),
        "curve": curve and asdict(curve),
        "absent_blocks": sum(observation.absent),
        "unmeasured_blocks": observation.absent.count(False),
    }
    _tell_of_traits(np.isnan(values), dataset, subset)
    cells = np.maximum(n - observation.unmeasured(dataset.matrix), fit.observed)
    order = active[np.argsort(fit.mean[active], kind="stable")]
    bins = np.array_split(
        order, np.clip(len(order) // _FEATURES_PER_BIN, min(len(order), _FEATURES_PER_BIN), _MOST_BINS)
    )
    rows = [(fit.mean[each].mean(), fit.observed[each].sum() / cells[each].sum(), len(each)) for each in bins]
    return pd.DataFrame(rows, columns=["level", "share_seen", "n_features"])


def _tell_of_traits(gaps: np.ndarray, dataset: Dataset, subset: Subset) -> None:
    """Name the traits that go with the main patterns of the (n, p) `gaps`. A covariate may be one of them."""
    design = dataset.design.take(subset.rows)
    design = replace(design, columns=design.columns[:, :1], groups=None)
    traits = encode_sheet(dataset.traits.iloc[subset.rows], design)[0]
    shares = gaps.mean(axis=0)
    if not (traits and (varying := (shares > 0) & (shares < 1)).any()):
        return
    mask = as_matrix((gaps[:, varying] - shares[varying]).astype(np.float32)).cached()
    sizes, axes = principal_axes(mask, len(gaps), min(_PATTERNS, len(gaps) - 1, mask.shape[1]), tol=1e-3)
    # Rounded, so that samples with the same gaps tie.
    patterns = (mask.times(axes) / sizes.max())[:, sizes > 1e-4 * sizes.max()].round(3)
    links = associate(pd.DataFrame(patterns.astype(np.float64)), traits, design).sort_values("p_value", kind="stable")
    if not (names := list(links.loc[links["p_value"] * len(traits) < _BY_CHANCE, "trait"].unique())):
        return
    text = f"The gaps follow {examples([repr(name) for name in names], 3)}"
    if features := dataset.features(subset.columns[_lacked_by_a_level(gaps, traits[names[0]])]):
        what = f"{counted(len(features), 'feature')} ({examples(features, 3)})"
        text += f". Some level of {names[0]!r} has no value at all of {what}"
    advice = "Any difference in filled values between those samples rests on why the values are missing."
    notes.tell(notes.Note("gaps follow a trait", f"{text}. {advice}", "finding", features=tuple(features)))


def _lacked_by_a_level(gaps: np.ndarray, trait: Trait) -> np.ndarray:
    """Return the positions of the features that some level never has and another always has, or nearly so."""
    levels = (trait.observed & (trait.values == level) for level in range(trait.levels.size))
    shares = [gaps[members].mean(axis=0) for members in levels if members.sum() >= _FEWEST_IN_A_LEVEL]
    return (
        np.flatnonzero((np.max(shares, axis=0) == 1) & (np.min(shares, axis=0) < 0.2))
        if shares
        else np.empty(0, np.intp)
    )
