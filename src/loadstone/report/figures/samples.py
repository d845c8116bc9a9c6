"""Figures with a point for each sample."""

import math

import numpy as np
import pandas as pd

from loadstone.report.figures.factors import variance_shares
from loadstone.report.figures.style import (
    BLUE,
    COLOUR_BAR,
    GRID,
    MUTED,
    RED,
    Figure,
    Spec,
    axis,
    group_axis,
    guide,
    hover,
    points,
    size_axis,
)
from loadstone.report.figures.thinning import thinned, thinning_note
from loadstone.report.figures.traits import Level, levels_of, missing_level, numbers
from loadstone.report.figures.views import measured_samples
from loadstone.report.labels import AXIS_WIDTH, COLUMN_WIDTH, SAMPLE_WIDTH, label, percent
from loadstone.results import Results

MOST_POINTS = 5000  # SVG stays responsive up to about here
_FEWEST_FOR_A_BOX, _MOST_BOXES = 5, 30
_HEIGHT, _LINE_HEIGHT = 380, 15  # pixels
_ORDER = "Sample order"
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
    is_measured = measured_samples(results).to_numpy()[rows, : results.n_factors]
    values = np.where(is_measured, results.scores.to_numpy()[rows], np.nan)
    scores = dict(zip(results.scores.columns, values.T, strict=True))
    return scores if len(scores) > 1 else {_ORDER: rows + 1, **scores}


def axis_titles(results: Results) -> dict[str, str]:
    shares, qualifier = variance_shares(results)
    sized = {name: label(f"{name} ({percent(share)} of variance{qualifier})") for name, share in shares.items()}
    return {_ORDER: _ORDER, **sized}


def legend_of(trait: pd.Series | None) -> Spec:
    """Return a legend that names its trait. A scale of colours has its own title."""
    if trait is None or numbers(trait) is not None:
        return {}
    return {"title": {"text": label(trait.name, COLUMN_WIDTH), "side": "top"}}


def score_plot(results: Results, x: str, y: str, trait: pd.Series | None, rows: np.ndarray) -> Figure:
    axes, names, titles = score_axes(results, rows), sample_labels(results.scores.index, rows), axis_titles(results)
    traces = colouring(trait, results.scores.to_numpy(), rows)
    for trace in traces:
        own = trace.pop("rows")
        trace.update(x=axes[x][own], y=axes[y][own], text=names[own])
    return Figure(
        title="Scores of the samples" + ("" if trait is None else f", coloured by {trait.name}"),
        caption="A sample is drawn only if it has a view of both factors." * bool(np.isnan([*axes.values()]).any()),
        note=thinning_note(len(rows), len(results.scores)),
        data=traces,
        layout={"xaxis": axis(titles[x]), "yaxis": axis(titles[y]), "showlegend": True, "legend": legend_of(trait)},
        height=460,
    )


def scores_by_trait(scores: pd.Series, trait: pd.Series | None, most: int = MOST_POINTS) -> Figure:
    """Draw one factor's or module's scores against a trait, or in rank order if there is none."""
    values = scores.to_numpy()
    rows = thinned(values[:, None], most)
    if trait is None:
        x, lines = np.searchsorted(np.sort(values), values) + 1, []
        across = axis("Samples, lowest score first", zeroline=False, showgrid=False)
    elif (x := numbers(trait)) is not None:
        lines, across = [f"{label(trait.name)}: %{{x}}"], axis(label(trait.name, COLUMN_WIDTH), zeroline=False)
    else:
        return _box_plot(scores, trait, rows)
    trace = {"x": x[rows], "y": values[rows], "text": sample_labels(scores.index, rows)}
    absent = int(np.isnan(x).sum())
    return Figure(
        title=f"{scores.name} scores in rank order" if trait is None else f"{scores.name} scores by {trait.name}",
        caption=f"Leaves out {absent:,} without a value." * bool(absent),
        note=thinning_note(len(rows), len(values)),
        data=[{**points(len(rows)), **trace, "hovertemplate": hover("%{text}", "score %{y:.2f}", *lines)}],
        layout={"xaxis": across, "yaxis": axis(f"{scores.name} score")},
        height=_HEIGHT,
    )


def _box_plot(scores: pd.Series, trait: pd.Series, rows: np.ndarray) -> Figure:
    """Draw the samples at `rows` by level. Levels whose names do not fit side by side get a row each."""
    values, names = scores.to_numpy(), sample_labels(scores.index, rows)
    found = levels_of(trait, values[:, None], _MOST_BOXES)
    longest = max(len(level.name) for level in found)
    as_rows = (longest + 1) * len(found) > COLUMN_WIDTH
    group, score = "yx" if as_rows else "xy"
    boxed = [k for k, level in enumerate(found) if level.members.sum() >= _FEWEST_FOR_A_BOX]
    data = [_boxes([values[found[k].members] for k in boxed]) | {group: boxed, "orientation": "h" if as_rows else "v"}]
    for k, level in enumerate(found):
        own = np.flatnonzero(level.members[rows])
        data.append(
            {
                **points(2 * len(rows), color=level.colour),
                "name": level.name,
                group: np.round(k + 2 * _JITTER * ((0.5 + _GOLDEN * np.arange(len(own))) % 1 - 0.5), 2),
                score: values[rows[own]],
                "text": names[own],
                **level.hover(rows[own], "%{text}", f"score %{{{score}:.2f}}"),
            }
        )
    groups = group_axis([level.name for level in found], label(trait.name, COLUMN_WIDTH) * (not as_rows), as_rows)
    # Words do not fill their lines, so a name gets one to spare.
    row_height = _LINE_HEIGHT * (math.ceil(longest / AXIS_WIDTH) + 1)
    return Figure(
        title=f"{scores.name} scores by {trait.name}",
        caption="A box spans the middle half of its samples, with a line at the median." * bool(boxed),
        note=thinning_note(len(rows), len(values)),
        data=data,
        layout={f"{group}axis": groups, f"{score}axis": axis(f"{scores.name} score")},
        height=max(_HEIGHT, as_rows * (60 + row_height * len(found))),
    )


def _boxes(groups: list[np.ndarray]) -> Spec:
    """Return the quartiles of each group, from all of its samples whether or not they are drawn."""
    quartiles = np.reshape([np.percentile(values, [25, 50, 75]) for values in groups], (-1, 3))
    return {
        "type": "box",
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
                "hovertemplate": hover("%{text}", "misfit %{y:.2f}, weight %{customdata:.2r}"),
            }
        )
    return Figure(
        title="How well each sample fits",
        note=thinning_note(len(rows), len(misfit)),
        data=data,
        layout={
            "xaxis": axis(_ORDER, zeroline=False, showgrid=False),
            "yaxis": size_axis("Misfit", misfit) | {"rangemode": "tozero"},
            "showlegend": True,
        },
    )
