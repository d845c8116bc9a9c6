"""Figures of several views: which samples each one has, and where each factor is."""

import numpy as np
import pandas as pd

from loadstone.checks.belonging import are_measured, belongs, views_of_modules
from loadstone.errors import InputError, counted, listed
from loadstone.report.figures.style import (
    COLOUR_BAR,
    INK,
    PALETTE,
    SEQUENTIAL,
    Figure,
    axis,
    column_axis,
    hover,
    no_factors,
    row_axis,
)
from loadstone.report.labels import COLUMN_WIDTH, categories, label
from loadstone.results import Results

_PRINTED = 0.001  # the least share that is written in its cell
_FULL_COLOUR = 0.2  # the share at which the colours end, so that one large factor does not wash out the rest


def held_samples(results: Results) -> pd.DataFrame:
    """Tell which views hold each sample."""
    names = results.view_names
    return results.samples[[f"{name}:weight" for name in names]].notna().set_axis(names, axis=1)


def measured_samples(results: Results) -> pd.DataFrame:
    """Tell which samples have any of the views of each factor and module. Only those are drawn."""
    names, ids = [*results.scores, *results.module_scores], results.scores.index
    if results.views is None or not results.has_views:
        return pd.DataFrame(True, ids, names)
    belonging = np.hstack([belongs(results.views), views_of_modules(results.modules, results.views)])
    return pd.DataFrame(are_measured(held_samples(results).to_numpy(), belonging), ids, names)


def chosen_view(results: Results, view: str | None) -> str:
    """Return the view of this name, or the first. With one view that is no name."""
    if view and view not in results.view_names:
        known = f"Choose from {listed(results.view_names)}." if results.has_views else "The analysis has one view."
        raise InputError(f"There is no view named {view!r}. {known}")
    return (view or results.view_names[0]) if results.has_views else ""


def samples_by_view(results: Results) -> Figure:
    """Which samples each view has."""
    title = "Which samples each view has"
    if not results.has_views:
        return Figure(title=title, caption="The analysis has one view.")
    sizes = held_samples(results).value_counts().sort_index(ascending=False)
    patterns, starts = np.array(sizes.index.tolist()), (sizes.cumsum() - sizes).to_numpy()
    names, data = categories(results.view_names), []
    told = np.array([label(listed(np.array(results.view_names)[each].tolist())) for each in patterns])
    for v, (name, own) in enumerate(zip(names, patterns.T, strict=True)):
        bars = {"x": sizes.to_numpy()[own], "base": starts[own], "y": [name] * own.sum(), "orientation": "h"}
        marker = {"color": PALETTE[v % len(PALETTE)], "line": {"width": 0}}
        told_of = [f"{counted(size, 'sample')} in {views}" for size, views in zip(sizes[own], told[own], strict=True)]
        data.append(
            {"type": "bar", **bars, "marker": marker, "customdata": told_of, "hovertemplate": hover("%{customdata}")}
        )
    n, complete = len(results.scores), int(sizes[patterns.all(axis=1)].sum())
    return Figure(
        title=title,
        caption=f"{complete:,} of {counted(n, 'sample')} are in every view. A blank is a sample that the view lacks.",
        data=data,
        layout={
            "xaxis": axis("Samples, sorted by their views", range=[0, n]),
            "yaxis": row_axis(names),
            "barmode": "overlay",
        },
        height=70 + 32 * len(names),
    )


def variance_by_view(results: Results) -> Figure:
    """Each factor's share of each view's variance."""
    title = "Variance by factor and view"
    if not results.n_factors or results.views is None:
        return no_factors(title)
    factors, names = results.factors.index.tolist(), categories(results.views.index, COLUMN_WIDTH)
    shares = results.views[factors].to_numpy().T
    trace = {
        "type": "heatmap",
        "z": shares,
        "x": names,
        "y": factors,
        "zmin": 0,
        "zmax": min(max(shares.max(), _PRINTED), _FULL_COLOUR),
        "xgap": 2,
        "ygap": 2,
        "text": [[f"{share:.1%}" * bool(share >= _PRINTED) for share in row] for row in shares],
        "texttemplate": "%{text}",
        "textfont": {"size": 11, "color": INK},
        "colorscale": SEQUENTIAL,
        "colorbar": {**COLOUR_BAR, "tickformat": ".0%"},
        "showscale": False,
        "hovertemplate": hover("%{y} carries %{z:.2%} of the variance of %{x}"),
    }
    return Figure(
        title=title,
        caption="Each cell is the share of that view's own variance. A factor belongs to the views in which it has "
        "1% or more, or a large part of its loadings. An empty cell has next to none of it.",
        data=[trace],
        layout={"xaxis": column_axis(names), "yaxis": row_axis(factors)},
        height=60 + 22 * len(factors),
    )
