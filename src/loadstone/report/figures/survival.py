"""Scores against a censored time, which a scatter plot would misrepresent."""

from dataclasses import replace

import numpy as np
import pandas as pd

from loadstone.errors import counted
from loadstone.meaning.outcomes import events_of, times_of
from loadstone.report.figures.samples import MOST_POINTS, scores_by_trait
from loadstone.report.figures.style import BLUE, RED, Figure, Spec, axis, hover
from loadstone.report.figures.views import measured_samples
from loadstone.report.labels import COLUMN_WIDTH, label
from loadstone.results import Results

_MOST_STEPS = 300


def scores_against(results: Results, scores: pd.Series, trait: pd.Series | None, most: int = MOST_POINTS) -> Figure:
    """Draw one factor's or module's scores against a trait: as survival curves, if that is the time of an outcome."""
    own = measured_samples(results)[scores.name].to_numpy()
    scores, trait = scores[own], None if trait is None else trait[own]
    if trait is None or trait.name not in results.run["survival"]:
        figure = scores_by_trait(scores, trait, most)
    else:
        figure = _survival_curves(scores, trait, results.traits[results.run["survival"][trait.name]][own])
    lacking = f" Leaves out {counted(int((~own).sum()), 'sample')} with none of the views of {scores.name}."
    return figure if own.all() else replace(figure, caption=(figure.caption + lacking).strip())


def _survival_curves(scores: pd.Series, trait: pd.Series, event: pd.Series) -> Figure:
    times, events = times_of(trait).to_numpy(), events_of(event).to_numpy()
    known = ~np.isnan(times + events)
    is_high = scores.to_numpy() > np.median(scores.to_numpy()[known])
    halves = ("Low scores", known & ~is_high, BLUE), ("High scores", known & is_high, RED)
    return Figure(
        title=f"{trait.name} by {scores.name} scores",
        caption="The share of samples that have not yet had the event, among those below and above the median score "
        "(Kaplan–Meier curves).",
        data=[_curve(name, times[rows], events[rows], colour) for name, rows, colour in halves if rows.any()],
        layout={
            "xaxis": axis(label(trait.name, COLUMN_WIDTH), rangemode="tozero"),
            "yaxis": axis("Share without the event", range=[0, 1.02]),
            "showlegend": True,
        },
        height=380,
    )


def _curve(name: str, times: np.ndarray, events: np.ndarray, colour: str) -> Spec:
    distinct, which, leaving = np.unique(times, return_inverse=True, return_counts=True)
    shares = np.cumprod(1 - np.bincount(which, events) / np.cumsum(leaving[::-1])[::-1])
    drawn = np.unique(np.linspace(0, len(distinct) - 1, _MOST_STEPS).round().astype(int))
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": np.r_[0.0, distinct[drawn]],
        "y": np.r_[1.0, shares[drawn]],
        "line": {"color": colour, "shape": "hv"},
        "hovertemplate": hover(name, "%{y:.0%} at %{x}"),
    }
