"""The figure of how often values are seen."""

import numpy as np

from loadstone.observations.curve import Curve
from loadstone.report.figures.style import Figure, axis, guide, hover, points
from loadstone.report.figures.views import chosen_view
from loadstone.results import Results

_TITLE = "The chance that a value is seen"


def detection(results: Results, view: str | None = None) -> Figure:
    """The share of values that are seen at each level, and the fit's curve: in one `view`, by default the first."""
    view, table = chosen_view(results, view), results.detection
    title, gaps = _TITLE + f" in {view}" * bool(view), (results.run["views"][view] if view else results.run).get("gaps")
    if table is None or gaps is None:
        return Figure(title=title, caption="The run recorded no gaps.")
    table = table[table["view"] == view] if view else table
    levels = table["level"].to_numpy()
    caption = "Each point is a set of features with about the same mean" + ", where measured" * bool(
        gaps["unmeasured_blocks"]
    )
    if gaps["curve"]:
        curve = Curve(**gaps["curve"])
        reach = 3 * np.hypot(curve.softness, curve.spread)
        x = np.linspace(min(levels[0], max(curve.limit - reach, levels[0] - np.ptp(levels))), levels[-1], 200)
        line = guide("curve of detection", x, curve.chance(x))
        caption += ". The dashed curve is that of single values, and is steeper, since a feature's values vary."
    else:
        line = guide("at random", levels[[0, -1]], [np.average(table["share_seen"], weights=table["n_features"])] * 2)
        caption += ". The fit took the gaps to be at random, which is the dashed line."
    trace = {
        **points(len(table)),
        "name": "features",
        "x": levels,
        "y": table["share_seen"].to_numpy(),
        "customdata": table["n_features"].to_numpy(),
        "hovertemplate": hover("%{customdata:,} features near %{x:.3g}", "%{y:.0%} of their values are seen"),
    }
    layout = {"xaxis": axis("Level, after preprocessing"), "yaxis": axis("Seen", tickformat=".0%", range=[-0.03, 1.03])}
    return Figure(title=title, caption=caption, data=[trace, line], layout=layout, height=280)
