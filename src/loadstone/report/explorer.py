"""The score plot whose axes and colouring the reader picks."""

from typing import Any

import numpy as np
import pandas as pd

from loadstone.meaning.associations import is_significant
from loadstone.report.figures.factors import tested_columns
from loadstone.report.figures.samples import (
    MOST_POINTS,
    axis_titles,
    colouring,
    legend_of,
    sample_labels,
    score_axes,
    score_plot,
)
from loadstone.report.figures.style import Figure
from loadstone.report.figures.thinning import thinned
from loadstone.report.figures.traits import trait_column
from loadstone.results import Results

_MOST_SCORES = 250_000  # samples × factors
_MOST_COLOURINGS = 40


def drawn_samples(results: Results) -> np.ndarray:
    """Return the positions of the samples in the score plot."""
    return thinned(results.scores.to_numpy(), min(MOST_POINTS, _MOST_SCORES // results.n_factors))


def first_view(results: Results, x: str | None = None, y: str | None = None) -> tuple[str, str, pd.Series | None]:
    """Return two axes, the first ones unless they are given, and the trait that they show best."""
    free = (name for name in score_axes(results, np.arange(0)) if name not in (x, y))
    x, y = x or next(free), y or next(free)
    links = results.associations[results.associations["source"] == "trait"]
    best = tested_columns(links[links["factor"].isin([x, y])])
    return x, y, trait_column(results, best[0][1], "trait") if best else None


def explorer(results: Results) -> tuple[Figure, dict[str, Any]]:
    """Return the plot that the page opens with, and every axis and colouring on offer.

    It opens on the factor with the clearest link to a trait, a reproducible one if there is any.
    """
    rows, scores, links = drawn_samples(results), results.scores.to_numpy(), results.associations
    links = links[is_significant(links) & (links["source"] == "trait")]
    is_doubtful = links["factor"].map(results.factors["grade"]) != "reproducible"
    clearest = links.assign(is_doubtful=is_doubtful).sort_values(["is_doubtful", "p_value"])
    x, y, trait = first_view(results, y=next(iter(clearest["factor"]), None))
    figure = score_plot(results, x, y, trait, rows)
    columns = [("trait", name) for name in results.traits] + [("quality", name) for name in results.quality]
    offered = set(list(dict.fromkeys([*tested_columns(results.associations), *columns]))[:_MOST_COLOURINGS])
    if trait is not None:
        offered.add(("trait", trait.name))
    choices = [("", "nothing", None)] + [
        (source, name, trait_column(results, name, source)) for source, name in columns if (source, name) in offered
    ]
    colourings = [
        {"source": source, "name": str(name), "traces": colouring(column, scores, rows), "legend": legend_of(column)}
        for source, name, column in choices
    ]
    return figure, {
        "layout": figure.spec()["layout"],
        "axes": score_axes(results, rows),
        "axisTitles": axis_titles(results),
        "samples": sample_labels(results.scores.index, rows),
        "colourings": colourings,
        "left_out": len(columns) + 1 - len(colourings),
        "start": {"x": x, "y": y, "colour": ["", "nothing"] if trait is None else ["trait", str(trait.name)]},
    }
