"""What a figure is, and the look that all of them share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

Spec = dict[str, Any]

INK, MUTED, FAINT, GRID = "#1c2530", "#5b6673", "#b4bcc6", "#e9ecf0"
# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness. Their yellow is too
# pale on white. The last five are darker or lighter than their nearest hue, and each colour has its own symbol.
BLUE, ORANGE, GREEN, PURPLE, SKY, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED, INK, "#332288", "#999933", "#882255", "#ddcc77", "#88d8c8")
SYMBOLS = (
    *("circle", "diamond", "square", "triangle-up", "triangle-down", "cross", "x"),
    *("star", "triangle-left", "triangle-right", "pentagon", "hourglass"),
)
DIVERGING = [[0, "#08508a"], [0.25, "#6aaed6"], [0.5, "#f7f7f7"], [0.75, "#f0a06a"], [1, "#a83e00"]]
SEQUENTIAL = [[0, "#f6f8fa"], [0.25, "#e1edf6"], [0.6, "#86bce2"], [1, "#3a92cf"]]  # light enough for dark text
COLOUR_BAR = {"thickness": 10, "outlinewidth": 0, "xpad": 4}

_FONT = "-apple-system, BlinkMacSystemFont, 'Segoe UI', Helvetica, Arial, sans-serif"
_AXIS = {
    "automargin": True,
    "ticks": "",
    "gridcolor": GRID,
    "zerolinecolor": FAINT,
    "tickfont": {"color": MUTED, "size": 11},
    "title": {"font": {"size": 12, "color": MUTED}, "standoff": 8},
    "ticklabelstandoff": 4,
}
# Plotly would hide a label that reaches past the figure's edge, and not make room for it.
_NAMED = {"showgrid": False, "ticklabeloverflow": "allow"}
_TEMPLATE = {
    "layout": {
        "font": {"family": _FONT, "size": 12, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": FAINT, "font": {"color": INK}, "align": "left"},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "itemsizing": "constant"},
        "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}
_WIDE_RANGE = 4  # of the largest value over the smallest


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Figure:
    """Traces and layout hold escaped text, and the three strings hold plain text.

    A figure without traces has nothing to show, and its caption says why.
    """

    title: str
    caption: str = ""
    note: str = ""  # says so if points were left out
    data: list[Spec] = field(default_factory=list)
    layout: Spec = field(default_factory=dict)
    height: int = 320  # pixels

    def spec(self) -> Spec:
        """Return what Plotly takes."""
        layout = {"template": _TEMPLATE, "showlegend": False, "height": self.height, **self.layout}
        return {"data": self.data, "layout": layout}

    @property
    def n_columns(self) -> int:
        """How many named columns a heatmap has, each of which needs room. Any other figure has none."""
        is_table = self.data[0]["type"] == "heatmap" and self.layout.get("xaxis", {}).get("showticklabels", True)
        return len(self.data[0]["x"]) if is_table else 0


def no_factors(title: str) -> Figure:
    return Figure(title=title, caption="The model has no factors.")


def axis(title: str, **settings: Any) -> Spec:
    return {"title": {"text": title}, **settings}


def size_axis(title: str, values: np.ndarray) -> Spec:
    """Return an axis that is logarithmic if positive `values` span a wide range."""
    if not len(values) or not 0 < _WIDE_RANGE * values.min() < values.max():
        return axis(title)
    low, high = np.log10([values.min(), values.max()])
    steps = (1, 2, 3, 5, 7) if high - low < 1.2 else (1, 2, 5) if high - low < 3 else (1,)
    ticks = [step * 10.0**power for power in range(int(np.floor(low)), int(high) + 2) for step in steps]
    # Plotly's own labels would show 200 as a small 2.
    return axis(title, type="log", tickvals=ticks, ticktext=[f"{tick:,g}" for tick in ticks])


def category_axis(labels: list[str], **settings: Any) -> Spec:
    """Return an axis that keeps the labels' order, and never takes them for numbers or dates."""
    return {"type": "category", "categoryorder": "array", "categoryarray": labels, **_NAMED, **settings}


def row_axis(labels: list[str]) -> Spec:
    """Return a vertical axis with every label, the first at the top."""
    return category_axis(labels, range=[len(labels) - 0.5, -0.5], dtick=1, fixedrange=True)


def column_axis(labels: list[str]) -> Spec:
    """Return an axis along the top with every label, slanted if need be."""
    return category_axis(labels, side="top", dtick=1, autotickangles=[0, -45, -90], fixedrange=True)


def group_axis(labels: list[str], title: str, as_rows: bool) -> Spec:
    """Return an axis that names the places 0, 1, 2…, round which points may scatter."""
    ends = [-0.6, len(labels) - 0.4]
    ticks = {"tickvals": list(range(len(labels))), "ticktext": labels, "autotickangles": [0, -90]}
    return axis(title, range=ends[::-1] if as_rows else ends, zeroline=False, fixedrange=True, **_NAMED, **ticks)


def hover(*lines: str) -> str:
    return "<br>".join(lines) + "<extra></extra>"


def points(count: int, **marker: Any) -> Spec:
    """Return a scatter trace without its data. The more points a figure has, the lighter each is."""
    size, opacity = (8, 0.85) if count <= 150 else (6, 0.8) if count <= 800 else (4, 0.6)
    size += 2 * marker.get("symbol", "").startswith("triangle")  # at equal size, they have half the area
    return {"type": "scatter", "mode": "markers", "marker": {"size": size, "opacity": opacity, "color": BLUE, **marker}}


def guide(name: str, x: Any, y: Any, colour: str = RED) -> Spec:
    """Return a dashed line to read the data against."""
    line = {"color": colour, "dash": "dash", "width": 1.5}
    return {"type": "scatter", "mode": "lines", "name": name, "x": x, "y": y, "line": line, "hoverinfo": "skip"}
