"""The figure of a protected trait's tests."""

import numpy as np

from loadstone.errors import counted
from loadstone.report.figures.style import BLUE, FAINT, Figure, axis, guide, hover
from loadstone.results import Results

_STAGES = {"before": ("Before", FAINT), "after": ("After adjustment", BLUE)}


def p_values(results: Results, trait: str | None) -> Figure:
    """The histograms of the features' p-values for a protected trait, without the scores in the model and with them."""
    if results.p_values is None or trait is None:
        return Figure(title="P-values", caption="No trait was protected.")
    title, table = f"P-values for {trait}", results.p_values[results.p_values["trait"] == trait]
    if not (total := int(table.groupby("stage")["count"].sum().min())):
        return Figure(title=title, caption="No feature has enough values for a test.")
    data = []
    for stage, (name, colour) in _STAGES.items():
        ends, counts = (table.loc[table["stage"] == stage, column].to_numpy() for column in ("up_to", "count"))
        bars = {"type": "bar", "name": name, "x": ends - ends[0] / 2, "y": counts, "marker": {"color": colour}}
        spans = [f"{end - ends[0]:.2f} to {end:.2f}" for end in ends]
        data.append(bars | {"customdata": spans, "hovertemplate": hover(name, "%{y:,} features from %{customdata}")})
    data.append(guide("No effect", np.array([0.0, 1.0]), np.full(2, total / len(ends))))
    figures = results.run["protected"][trait]
    caption = (
        f"At a false discovery rate of 5%, {figures['hits_before']:,} of {counted(total, 'feature')} "
        f"{'differs' if figures['hits_before'] == 1 else 'differ'} before adjustment, and {figures['hits_after']:,} "
        f"after. The factors account for {figures['share_in_scores']:.0%} of the trait."
    )
    layout = {
        "xaxis": axis("p", range=[0, 1], showgrid=False, zeroline=False),
        "yaxis": axis("Features", rangemode="tozero"),
        "showlegend": True,
        "bargap": 0.15,
    }
    return Figure(title=title, caption=caption, data=data, layout=layout, height=300)
