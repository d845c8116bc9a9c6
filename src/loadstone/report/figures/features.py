"""Figures of the features: those that define a factor, and what the factors leave of them all."""

import numpy as np

from loadstone.numerics.arrays import largest
from loadstone.reading.feature_names import descriptions, is_made_of
from loadstone.report.figures.style import (
    BLUE,
    COLOUR_BAR,
    DIVERGING,
    FAINT,
    MUTED,
    RED,
    Figure,
    Spec,
    axis,
    category_axis,
    guide,
    hover,
    no_factors,
    points,
    row_axis,
)
from loadstone.report.figures.thinning import thinned, thinning_note
from loadstone.report.labels import AXIS_WIDTH, SAMPLE_WIDTH, categories, label
from loadstone.report.view_words import top_by_view
from loadstone.results import Results

TOP_FEATURES = 20
_Z_95 = 1.96
_STANDARD_RANGE = 2.5  # standard deviations at which the heatmap's colours end
_MOST_POINTS = 2000
_BINS = 40


def strongest(results: Results, factor: str, count: int = TOP_FEATURES) -> np.ndarray:
    """Return the positions of a factor's largest non-zero loadings, from most positive to most negative.

    Several views share the `count`, and come one after another.
    """
    loadings = results.loadings[factor].to_numpy()
    tops = list(top_by_view(results, factor, count).values()) if results.has_views else [largest(loadings, count)]
    tops = [np.sort(top[: max(count // len(tops), 1)]) for top in tops]
    return np.concatenate([np.empty(0, np.intp), *(top[np.argsort(-loadings[top], kind="stable")] for top in tops)])


def feature_labels(results: Results, rows: np.ndarray) -> list[str]:
    """Return hover text: each feature's name, id and description, as far as they differ."""
    names, described = _whole_names(results, rows)
    lines = zip(names, results.features.index[rows].tolist(), described, strict=True)
    return ["<br>".join(label(line) for line in dict.fromkeys(own) if line) for own in lines]


def _whole_names(results: Results, rows: np.ndarray) -> tuple[list[str], list[str]]:
    """Return names and descriptions. A name that is made of the description gives way to all of it."""
    names, described = results.features["name"].to_numpy()[rows], descriptions(results.feature_annotations.iloc[rows])
    pairs = zip(map(str, names), described, strict=True)
    return [text if is_made_of(name, text) else name for name, text in pairs], described


def top_features(results: Results, factor: str, rows: np.ndarray) -> Figure:
    title = f"Top features of {factor}"
    if not rows.size:
        return _emptied(title, factor)
    loadings, names = results.loadings[factor].to_numpy()[rows], categories(_whole_names(results, rows)[0])
    trace: Spec = {
        **points(0, color=np.where(loadings > 0, RED, BLUE).tolist(), opacity=1),
        "x": loadings,
        "y": names,
        "text": feature_labels(results, rows),
        "hovertemplate": hover("%{text}", "loading %{x:.3f}"),
    }
    layout = {"xaxis": axis(f"Loading on {factor}", rangemode="tozero"), "yaxis": row_axis(names) | {"showgrid": True}}
    data, caption = [trace], ""
    if results.standard_errors is not None:
        errors = _Z_95 * results.standard_errors[factor].to_numpy()[rows]
        trace["error_x"] = {"array": errors, "color": MUTED, "thickness": 1.2, "width": 0}
        caption = "Lines are 95% intervals, from halves of the samples."
    elif (shares := _shares(results, factor, rows)) is not None:
        heading, caption, values = shares
        ticks = [f"{share:.0%}" if np.isfinite(share) else "" for share in values]
        layout["yaxis2"] = row_axis(names) | axis(heading, overlaying="y", side="right", tickmode="array")
        layout["yaxis2"] |= {"tickvals": names, "ticktext": ticks}
        # Plotly draws only the axes that a trace uses.
        data.append({**points(0, opacity=0), "x": loadings, "y": names, "yaxis": "y2", "hoverinfo": "skip"})
    return Figure(title=title, caption=caption, data=data, layout=layout, height=_tall(names))


def _shares(results: Results, factor: str, rows: np.ndarray) -> tuple[str, str, np.ndarray] | None:
    """Return what stands in for an interval, which would mislead round a shrunk loading."""
    for table, heading, caption in (
        (results.selection_frequency, "Selected in halves", "On the right, the share of halves that select each."),
        (results.inclusion, "Inclusion probability", "On the right, the probability that a loading is not zero."),
    ):
        if table is not None:
            return heading, caption, table[factor].to_numpy()[rows]
    return None


def feature_heatmap(results: Results, factor: str, rows: np.ndarray) -> Figure:
    title, profiles = f"Top features of {factor} in each sample", results.top_profiles
    rows = rows[np.isin(rows, profiles.columns)]
    if not rows.size:
        return _emptied(title, factor)
    order = np.argsort(results.scores[factor].to_numpy()[profiles.index], kind="stable")
    values = profiles.to_numpy()[np.ix_(order, profiles.columns.get_indexer(rows))]
    names = categories(_whole_names(results, rows)[0])
    samples = categories(results.scores.index[profiles.index[order]], SAMPLE_WIDTH)
    trace = {
        "type": "heatmap",
        "z": np.round(values.T.astype(np.float64), 1),
        "x": samples,
        "y": names,
        "zmin": -_STANDARD_RANGE,
        "zmax": _STANDARD_RANGE,
        "colorscale": DIVERGING,
        "colorbar": {**COLOUR_BAR, "len": 0.5, "tickvals": [-2, 0, 2], "title": {"text": "SD"}},
        "hoverongaps": False,
        "hovertemplate": hover("%{y}", "%{x}", "%{z:.1f} SD from the mean"),
    }
    across = category_axis(samples, showticklabels=False) | axis(f"Samples by {factor} score →")
    n = len(results.scores)
    return Figure(
        title=title,
        caption="Orange is above the feature's mean and blue below it, in standard deviations (SD)."
        + " Grey marks a missing value." * bool(np.isnan(values).any()),
        note=f"Shows {len(samples):,} of {n:,} samples." * (len(samples) < n),
        data=[trace],
        layout={"xaxis": across, "yaxis": row_axis(names), "plot_bgcolor": FAINT},
        height=_tall(names),
    )


def _tall(names: list[str]) -> int:
    """Return a height at which long names get two lines."""
    row = 34 if np.median([len(name) for name in names]) > AXIS_WIDTH else 16
    return 60 + max(row * len(names), min(32 * len(names), 320))


def _emptied(title: str, factor: str) -> Figure:
    return Figure(title=title, caption=f"Every loading of {factor} is zero.")


def unique_variances(results: Results) -> Figure:
    """A histogram of the share of each feature's variance that the factors leave."""
    title = "What is unique to each feature"
    if not results.n_factors:
        return Figure(title=title, caption="With no factors, all of each feature's variance is unique to it.")
    features = results.features
    shares = np.clip(1 - features["communality"].to_numpy()[features["unique_variance"].to_numpy() > 0], 0, 1)
    counts, edges = np.histogram(shares, _BINS if len(shares) > 5 * _BINS else _BINS // 2, (0, 1))
    hint = "A pile at zero would be a sign of too many factors or of duplicated features."
    if results.run["penalty"]:
        hint = "That includes what the penalty shrinks away."
    trace = {
        "type": "bar",
        "x": (edges[1:] + edges[:-1]) / 2,
        "y": counts,
        "marker": {"color": BLUE},
        "hovertemplate": hover("%{y:,} features near %{x:.0%}"),
    }
    return Figure(
        title=title,
        caption=f"The factors leave {np.median(shares):.0%} of the median feature's variance. {hint}",
        data=[trace],
        layout={
            "xaxis": axis("Unique variance, as a share of the feature's variance", tickformat=".0%", range=[0, 1.02]),
            "yaxis": axis("Features"),
            "bargap": 0.08,
        },
    )


def pca_contrast(results: Results) -> Figure:
    """What PCA leaves of each feature's variance, against what the factors leave."""
    title = "The contrast with PCA"
    if not results.n_factors:
        return no_factors(title)
    left = results.pca[["factor_diagonal", "pca_diagonal"]].to_numpy()
    compared = np.flatnonzero(np.isfinite(left).all(axis=1))
    rows = compared[thinned(np.diff(left[compared]), _MOST_POINTS)]
    trace = {
        **points(len(rows)),
        "name": "feature",
        "x": left[rows, 0],
        "y": left[rows, 1],
        "text": feature_labels(results, rows),
        "hovertemplate": hover("%{text}", "factors leave %{x:.3f}, PCA leaves %{y:.3f}"),
    }
    ends = np.array([min(left[rows].min(), 0), left[rows].max()])
    return Figure(
        title=title,
        caption="Each point is a feature. Below the line, principal component analysis (PCA) takes up variance "
        "that the factor model counts as the feature's own.",
        note=thinning_note(len(rows), len(left), "feature"),
        data=[trace, guide("equal", ends, ends, MUTED)],
        layout={"xaxis": axis("Variance left by the factors"), "yaxis": axis("Variance left by PCA")},
    )
