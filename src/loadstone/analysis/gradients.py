"""The tables and sentences that present the factors of one gradient as one process."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from loadstone.checks.gradients import find_gradients
from loadstone.errors import counted, listed
from loadstone.numerics.arrays import largest
from loadstone.results import Results

_NAMED_FEATURES, _NAMED_GRADIENTS = 5, 4


def gradient_tables(
    tables: dict[str, pd.DataFrame], embedding: np.ndarray, noise: np.ndarray
) -> dict[str, pd.DataFrame]:
    """Return `Results.factors` with its column ``gradient`` and, if there are any, the two tables of gradients."""
    factors, found = tables["factors"], find_gradients(embedding, noise)
    index = pd.Index([f"G{k + 1}" for k in range(len(found))], name="gradient")
    labels = np.full(len(factors), "", dtype=object)
    for name, gradient in zip(index, found, strict=True):
        labels[gradient.factors] = name
    if not found:
        return {"factors": factors.assign(gradient=labels)}
    directions, names = np.array([each.direction for each in found]).T, tables["features"]["name"].to_numpy()
    positions = embedding @ directions
    positions = (positions - positions.mean(axis=0)) / positions.std(axis=0)
    slopes = tables["loadings"].to_numpy() @ (tables["scores"].to_numpy().T @ positions)

    def ends(sign: int) -> list[str]:
        return [", ".join(names[largest(np.maximum(sign * column, 0), _NAMED_FEATURES)]) for column in slopes.T]

    columns = {
        "factors": [", ".join(factors.index[each.factors]) for each in found],
        "variance_share": [factors["variance_share"].iloc[each.factors].sum() for each in found],
        "high_end": ends(1),
        "low_end": ends(-1),
    }
    return {
        "factors": factors.assign(gradient=labels),
        "gradients": pd.DataFrame(columns, index),
        "gradient_scores": pd.DataFrame(positions, tables["scores"].index, index.tolist()),
    }


def gradient_sentences(results: Results) -> Iterator[str]:
    """Say which factors are one process."""
    if (gradients := results.gradients) is None:
        return
    named = [f"{name} ({listed(factors.split(', '))})" for name, factors in gradients["factors"].items()]
    yield (
        f"The model takes {counted(results.n_factors, 'factor')} for that, since the factors of a gradient are "
        f"curves of each other, and not separate processes: {listed(named, _NAMED_GRADIENTS)}."
    )
