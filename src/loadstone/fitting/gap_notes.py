"""What a fit says of its gaps."""

import numpy as np

from loadstone import notes
from loadstone.dataset.standardization import Standardized
from loadstone.dataset.views import Dataset
from loadstone.errors import counted, examples
from loadstone.observations.observation import Observation

_OTHER_GAPS = 0.02  # of the cells, from which on gaps at high values are worth a word


def tell_of_gaps(observation: Observation, scaled: Standardized, dataset: Dataset, missing: str) -> None:
    """Say how the gaps were taken, and name the blocks."""
    if scaled.is_complete:
        return
    is_binary = dataset.view.is_binary and dataset.view.name
    notes.remark("preprocessing", "Gaps were taken to be at random." if is_binary else _how_taken(observation, missing))
    block_of = observation.block_of(scaled.raw)
    for is_absent in sorted(set(observation.absent)):
        blocks = np.flatnonzero(np.equal(observation.absent, is_absent))
        weights = observation.blocks[:, blocks].max(axis=1)
        features = dataset.features(np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)])
        groups = [dataset.samples(np.flatnonzero(block_of == block)) for block in blocks]
        samples, shown = [name for group in groups for name in group], [f"({examples(group, 2)})" for group in groups]
        where = "a group of samples" if len(groups) == 1 else f"one or more of {len(groups):,} groups of samples"
        text = f"{counted(len(features), 'feature')} ({examples(features, 3)}) have no value at all in {where}: "
        text += f"{examples(shown, 3)}. "
        text += (
            "They are taken to be below detection there, which can make a factor. If they were just not measured, "
            "use --missing random."
            if is_absent
            else "They are taken as not measured there, as in a plex or on another platform, so they make no factor."
        )
        notes.tell(
            notes.Note(
                "features below detection" if is_absent else "blocks of gaps",
                text,
                "finding",
                tuple(samples),
                tuple(features),
            )
        )


def _how_taken(observation: Observation, missing: str) -> str:
    curve, outside = observation.curve, " outside the blocks" * bool(observation.absent)
    if missing == "random":
        return "Gaps were taken to be at random, as asked."
    if curve is None or not curve.measured:
        return f"Gaps{outside} are no commoner at low values, so they were taken to be at random."
    low, high = curve.limit + np.hypot(curve.softness, curve.spread) * np.array([-1.28, 1.28])
    text = (
        f"Low values go missing more often: the chance of being seen rises from a tenth at {low:.3g} to nine tenths at "
        f"{high:.3g}. The fit, the scores and any filled values allow for that."
    )
    return text + f" Another {1 - curve.measured:.0%} of the cells are missing at any level." * (
        curve.measured < 1 - _OTHER_GAPS
    )
