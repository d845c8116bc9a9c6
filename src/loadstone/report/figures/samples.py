"""Figures with a point for each sample."""

import numpy as np
import pandas as pd

from loadstone.report.figures.style import (
    BLUE,
    COLOUR_BAR,
    GRID,
    MUTED,
    RED,
    Figure,
    Spec,
    axis,
    guide,
    hover,
    points,
)
from loadstone.report.figures.thinning import thinned, thinning_note
from loadstone.report.figures.traits import Level, levels_of, missing_level, numbers
from loadstone.report.labels import AXIS_WIDTH, SAMPLE_WIDTH, label
from loadstone.results import Results

MOST_POINTS = 5000  # SVG stays responsive up to about here
_FEWEST_FOR_A_BOX = 5
_COLOUR_RANGE = (2, 98)  # percentiles, so that one extreme value cannot flatten the scale
_JITTER = 0.24  # of the distance between groups, each way
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, so that jitter needs no random numbers


def sample_labels(ids: pd.Index, rows: np.ndarray) -> np.ndarray:
    return np.array([label(name, SAMPLE_WIDTH) for name in ids[rows]], dtype=object)


def colouring(trait: pd.Series | None, scores: np.ndarray, rows: np.ndarray) -> list[Spec]:
    """Return the traces of a score plot without their coordinates. Each lists its own `rows`, counted among `rows`.

    The page joins these to the axes that the reader picks, as `score_plot` does.
    """
    position = ("%{text}", "(%{x:.2f}, %{y:.2f})")

    def trace(level: Level) -> Spec:
        own = np.flatnonzero(level.members[rows])
        marks = points(len(rows), color=level.colour, symbol=level.symbol)
        return {**marks, **level.hover(rows[own], *position), "name": level.name, "rows": own}

    if trait is None:
        plain = {"rows": np.arange(len(rows)), "hovertemplate": hover(*position), "showlegend": False}
        return [{**points(len(rows)), **plain}]
    if (values := numbers(trait)) is None:
        # Earlier traces lie underneath, and the legend keeps the levels' own order.
        ranked = sorted(enumerate(levels_of(trait, scores), 1), key=lambda pair: not pair[1].is_background)
        return [trace(level) | {"legendrank": rank} for rank, level in ranked]
    known = np.flatnonzero(~np.isnan(values[rows]))
    low, high = np.nanpercentile(values, _COLOUR_RANGE).tolist()
    bar = {**COLOUR_BAR, "len": 0.7, "title": {"text": label(trait.name, 30), "side": "right"}}
    limits = {"cmin": low, "cmax": high} if low < high else {}
    scaled = {
        **points(len(rows), color=values[rows][known], colorscale="Viridis", colorbar=bar, **limits),
        "hovertemplate": hover(*position, f"{label(trait.name)}: %{{marker.color}}"),
        "showlegend": False,
        "rows": known,
    }
    return [scaled] if len(known) == len(rows) else [trace(missing_level(np.isnan(values))), scaled]


def score_axes(results: Results, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return what a score plot's axes can show. A lone factor is drawn against the order of the samples."""
    scores = dict(zip(results.scores.columns, results.scores.to_numpy()[rows].T, strict=True))
    return scores if len(scores) > 1 else {"Sample order": rows + 1, **scores}


def score_plot(results: Results, x: str, y: str, trait: pd.Series | None, rows: np.ndarray) -> Figure:
    axes, names = score_axes(results, rows), sample_labels(results.scores.index, rows)
    traces = colouring(trait, results.scores.to_numpy(), rows)
    for trace in traces:
        own = trace.pop("rows")
        trace.update(x=axes[x][own], y=axes[y][own], text=names[own])
    return Figure(
        title="Scores of the samples" + ("" if trait is None else f", coloured by {trait.name}"),
        note=thinning_note(len(rows), len(results.scores)),
        data=traces,
        layout={"xaxis": axis(x), "yaxis": axis(y), "showlegend": True},
        height=460,
    )


def scores_by_trait(scores: pd.Series, trait: pd.Series | None, most: int = MOST_POINTS) -> Figure:
    """Draw one factor's or module's scores against a trait, or in rank order if there is none."""
    values = scores.to_numpy()
    rows = thinned(values[:, None], most)
    note, caption = thinning_note(len(rows), len(values)), ""
    names, told = sample_labels(scores.index, rows), ("%{text}", "score %{y:.2f}")
    if trait is None:
        ranks = np.searchsorted(np.sort(values), values[rows]) + 1
        data = [{**points(len(rows)), "x": ranks, "y": values[rows], "text": names, "hovertemplate": hover(*told)}]
        across = axis("Samples, lowest score first", zeroline=False, showgrid=False)
    elif (x := numbers(trait)) is not None:
        template = hover(*told, f"{label(trait.name)}: %{{x}}")
        data = [{**points(len(rows)), "x": x[rows], "y": values[rows], "text": names, "hovertemplate": template}]
        across = axis(label(trait.name, 2 * AXIS_WIDTH), zeroline=False)
        if absent := int(np.isnan(x).sum()):
            caption = f"Leaves out {absent:,} without a value."
    else:
        found = levels_of(trait, values[:, None])
        data = [_boxes(values, found)]
        for k, level in enumerate(found):
            own = np.flatnonzero(level.members[rows])
            data.append(
                {
                    **points(2 * len(rows), color=level.colour),
                    "name": level.name,
                    "x": np.round(k + 2 * _JITTER * ((0.5 + _GOLDEN * np.arange(len(own))) % 1 - 0.5), 2),
                    "y": values[rows[own]],
                    "text": names[own],
                    **level.hover(rows[own], *told),
                }
            )
        ticks = {"tickvals": list(range(len(found))), "ticktext": [level.name for level in found]}
        span = {"range": [-0.6, len(found) - 0.4], "autotickangles": [0, -45, -90]}
        across = axis(label(trait.name, 2 * AXIS_WIDTH), zeroline=False, showgrid=False, **ticks, **span)
    return Figure(
        title=f"{scores.name} scores in rank order" if trait is None else f"{scores.name} scores by {trait.name}",
        caption=caption,
        note=note,
        data=data,
        layout={"xaxis": across, "yaxis": axis(f"{scores.name} score")},
        height=380,
    )


def _boxes(values: np.ndarray, found: list[Level]) -> Spec:
    """Return the quartiles of each group, from all of its samples whether or not they are drawn."""
    boxed = [k for k, level in enumerate(found) if level.members.sum() >= _FEWEST_FOR_A_BOX]
    quartiles = np.reshape([np.percentile(values[found[k].members], [25, 50, 75]) for k in boxed], (-1, 3))
    return {
        "type": "box",
        "x": boxed,
        **dict(zip(("q1", "median", "q3"), quartiles.T, strict=True)),
        "width": 0.66,
        "whiskerwidth": 0,
        "line": {"color": MUTED, "width": 1},
        "fillcolor": GRID,
        "hoverinfo": "skip",
    }


def sample_misfit(results: Results) -> Figure:
    """How well the model fits each sample, with the flagged ones marked."""
    misfit, flags = results.samples["misfit"].to_numpy(), results.samples["flag"].to_numpy(dtype=object)
    weights, flagged = results.samples["weight"].to_numpy(), flags != ""
    rows = thinned(np.column_stack([misfit, flagged * misfit]), MOST_POINTS // 2)
    data = [guide("median", [1, len(misfit)], np.full(2, np.median(misfit)), MUTED)]
    for name, own, look in (
        ("sample", rows[~flagged[rows]], {"color": BLUE}),
        ("flagged", rows[flagged[rows]], {"color": RED, "symbol": "diamond", "size": 9}),
    ):
        data.append(
            {
                **points(len(rows), **look),
                "name": name,
                "x": own + 1,
                "y": misfit[own],
                "text": sample_labels(results.samples.index, own) + np.where(flagged[own], ": " + flags[own], ""),
                "customdata": weights[own],
                "hovertemplate": hover("%{text}", "misfit %{y:.2f}, weight %{customdata:.2f}"),
            }
        )
    return Figure(
        title="How well each sample fits",
        caption="Misfit is a sample's mean squared residual, in units of the unique variances.",
        note=thinning_note(len(rows), len(misfit)),
        data=data,
        layout={
            "xaxis": axis("Sample order", zeroline=False, showgrid=False),
            "yaxis": axis("Misfit", rangemode="tozero"),
            "showlegend": True,
        },
    )
