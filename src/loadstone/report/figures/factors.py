"""Figures of the model as a whole."""

import numpy as np
import pandas as pd

from loadstone.meaning.associations import is_significant
from loadstone.meaning.traits import SIGNIFICANT
from loadstone.report.figures.grades import GRADES
from loadstone.report.figures.style import (
    BLUE,
    COLOUR_BAR,
    DIVERGING,
    FAINT,
    INK,
    PALETTE,
    SEQUENTIAL,
    SYMBOLS,
    Figure,
    Spec,
    axis,
    category_axis,
    column_axis,
    guide,
    hover,
    no_factors,
    points,
    row_axis,
    size_axis,
)
from loadstone.report.figures.views import chosen_view
from loadstone.report.labels import COLUMN_WIDTH, categories, decimal, label, p_value
from loadstone.report.link_words import link_direction
from loadstone.results import Results

_MOST_TRAITS, _MOST_PRINTED = 24, 20
_CURVES = {
    "sparsity": "non-zero loadings",
    "held_out_error": "held-out error",
    "variance_explained": "variance explained",
}
_SCALING = (
    " The samples were first scaled towards equal variance, or both samples and features to their noise if strong "
    "factors hid others."
)


def spectrum(results: Results, view: str | None = None) -> Figure:
    """The leading eigenvalues against the line that noise would reach: in one `view`, by default the first."""
    view = chosen_view(results, view)
    table = results.spectrum[results.spectrum["view"] == view] if view else results.spectrum
    # Eigenvalues past the rank of the data are rounding error, and would stretch a logarithmic axis.
    table = table[table["eigenvalue"] > 1e-9 * table["eigenvalue"].max()]
    ranks, values, line = table.index.to_numpy(), table["eigenvalue"].to_numpy(), table["noise_line"].to_numpy()
    data = [guide("noise line", ranks, line)]
    for name, own, colour in (("above noise", values > line, BLUE), ("within noise", ~(values > line), FAINT)):
        trace = {"name": name, "x": ranks[own], "y": values[own], "hovertemplate": hover("rank %{x}: %{y:,.2f}")}
        data.append(points(len(ranks), color=colour, opacity=1) | trace)
    return Figure(
        title=f"The spectrum{f' of {view}' * bool(view)} against its noise line",
        caption="An eigenvalue is the size of one pattern of shared variation, and rank 1 is the largest. Features "
        "that were all independent would pass the line in about one study in a hundred."
        + ("" if results.run["protected"] else _SCALING),
        data=data,
        layout={
            "xaxis": axis("Rank", zeroline=False, showgrid=False, **({"dtick": 1} if len(ranks) <= 12 else {})),
            "yaxis": size_axis("Eigenvalue", values),
            "showlegend": True,
        },
    )


def variance_shares(results: Results) -> tuple[pd.Series, str]:
    """Return the shares that say how large the factors are, and the words that go after "variance"."""
    if "refit_variance_share" in results.factors:
        return results.factors["refit_variance_share"], ", unshrunk"
    return results.factors["variance_share"], ""


def variance(results: Results) -> Figure:
    """Each factor's share of the variance, coloured by grade."""
    title, table = "Variance by factor", results.factors
    if table.empty:
        return no_factors(title)
    data, (shares, qualifier) = [], variance_shares(results)
    for grade, (colour, _) in GRADES.items():
        if len(own := table[table["grade"] == grade]):
            data.append(
                {
                    "type": "bar",
                    "name": grade,
                    "x": own.index.tolist(),
                    "y": shares[own.index].to_numpy(),
                    "customdata": [decimal(value) for value in own["score_agreement"]],
                    "marker": {"color": colour},
                    "hovertemplate": hover(f"%{{x}}, {grade}", "%{y:.1%} of the variance", "agreement %{customdata}"),
                }
            )
    # Room for six bars at the least, so that a lone factor is not a slab.
    across = category_axis(table.index.tolist(), range=[-0.6, max(len(table), 6) - 0.4], autotickangles=[0, -90])
    return Figure(
        title=title,
        data=data,
        layout={
            "xaxis": across,
            "yaxis": axis(f"Share of variance{qualifier}", tickformat=".2~%"),
            "barmode": "overlay",
            "showlegend": True,
        },
        height=260,
    )


def associations(results: Results) -> Figure:
    """The effect of each trait and quality measure on each factor, printed where it is significant."""
    title, table = "Factors against traits", results.associations
    if not results.n_factors:
        return no_factors(title)
    if table.empty:
        return Figure(title=title, caption="No trait or quality measure could be tested.")
    columns = tested_columns(table)
    shown = sorted(columns[:_MOST_TRAITS], key=lambda column: column[0] == "quality")
    factors, names = results.factors.index.tolist(), categories((name for _, name in shown), COLUMN_WIDTH)
    row_of, column_of = ({key: k for k, key in enumerate(keys)} for keys in (factors, shown))
    effects = np.full((len(factors), len(shown)), np.nan)
    printed, told = np.full((2, *effects.shape), "", dtype=object)
    for link in table.assign(significant=is_significant(table)).itertuples():
        if (link.source, link.trait) in column_of:
            cell = row_of[link.factor], column_of[link.source, link.trait]
            effect = decimal(link.effect * (link.direction or 1), signed=link.direction != 0)
            highest = f"<br>{label(link_direction(link))}" if link.highest_level or link.direction else ""
            effects[cell], printed[cell] = link.effect, effect if link.significant else ""
            told[cell] = f"{label(link.trait)}<br>effect {effect}, {label(p_value(link.p_value))}{highest}"
    trace = {
        **_cells(effects, names, factors, printed),
        "zmin": 0,
        "textfont": {"size": 11, "color": INK},
        "colorscale": SEQUENTIAL,
        "colorbar": {**COLOUR_BAR, "len": 140, "lenmode": "pixels", "y": 1, "yanchor": "top", "dtick": 0.5, "ypad": 0},
        "customdata": told,
        "hovertemplate": hover("%{y}", "%{customdata}"),
        "meta": [[source, str(name)] for source, name in shown],
        "showscale": len(factors) > 3,
    }
    layout = {
        "xaxis": column_axis(names),
        "yaxis": row_axis(factors),
    }
    if 0 < (n_traits := sum(source == "trait" for source, _ in shown)) < len(shown):
        ends = {"x0": n_traits - 0.5, "x1": n_traits - 0.5, "y0": 0, "y1": 1, "yref": "paper"}
        layout["shapes"] = [{"type": "line", **ends, "line": {"color": INK, "width": 1}}]  # type: ignore[assignment]
    return Figure(
        title=title,
        caption=f"Darker is a stronger effect. It is printed where p < {SIGNIFICANT} after allowing "
        "for the numbers of factors and traits, and has a sign for a numeric or yes/no trait."
        + " Right of the line are quality measures computed from the matrix." * ("shapes" in layout)
        + " The columns are quality measures computed from the matrix." * (n_traits == 0),
        note=f"Shows the {len(shown)} most associated of {len(columns):,} traits." * (len(shown) < len(columns)),
        data=[trace],
        layout=layout,
        height=30 + 5 * min(max(map(len, names)), COLUMN_WIDTH) + _rows_height(len(factors)),
    )


def _rows_height(count: int) -> int:
    return count * (36 if count <= 10 else 22)


def tested_columns(table: pd.DataFrame) -> list[tuple[str, object]]:
    """Return the source and name of each trait in a table of associations, strongest evidence first."""
    best = table.sort_values("p_value", kind="stable").drop_duplicates(["source", "trait"])
    return list(zip(best["source"], best["trait"], strict=True))


def _cells(values: np.ndarray, x: list[str], y: list[str], printed: np.ndarray) -> Spec:
    grid = {"type": "heatmap", "z": values, "x": x, "y": y, "zmax": 1, "xgap": 2, "ygap": 2, "hoverongaps": False}
    return {**grid, "text": printed, "texttemplate": "%{text}", "textfont": {"size": 11}}


def factor_correlations(results: Results) -> Figure:
    """The correlations between the factors of an oblique or correlated fit."""
    title, phi = "Correlations between the factors", results.factor_covariance.to_numpy()
    if not results.is_oblique:
        return Figure(title=title, caption="The factors are uncorrelated.")
    names, between = results.factors.index.tolist(), np.where(np.eye(len(phi), dtype=bool), np.nan, phi)
    is_printed = np.isfinite(between) & (len(names) <= _MOST_PRINTED)
    printed = np.where(is_printed, np.vectorize(decimal, otypes=[object])(phi), "")
    trace = {
        **_cells(between, names, names, printed),
        "zmin": -1,
        "colorscale": DIVERGING,
        "colorbar": {**COLOUR_BAR, "dtick": 0.5},
        "hovertemplate": hover("%{y} and %{x}: %{z:.2f}"),
    }
    layout = {"xaxis": column_axis(names), "yaxis": row_axis(names)}
    caption = "This fit lets the factors go together. Near 1 or −1, two factors describe much the same variation."
    return Figure(title=title, caption=caption, data=[trace], layout=layout, height=40 + _rows_height(len(names)))


def sparsity_path(results: Results) -> Figure:
    """Sparsity and variance explained against the penalty's strength, with the noise level."""
    title, path = "Sparsity against strength", results.path
    if path is None:
        return Figure(title=title, caption="This fit has no path of penalty strengths.")
    data = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": name,
            "x": path["strength"].to_numpy(),
            "y": path[column].to_numpy(),
            "line": {"color": colour},
            "marker": {"size": 6, "symbol": symbol},
            "hovertemplate": hover("strength %{x:.3~g}", f"{name} %{{y:.1%}}"),
        }
        for (column, name), colour, symbol in zip(_CURVES.items(), PALETTE, SYMBOLS, strict=False)
    ]
    used, noise = results.run["strength"], results.run["noise_strength"]
    data.append(guide("this fit", [used, used], [0, 1]) | {"line": {"color": FAINT, "width": 6}})
    data.append(guide("noise level", [noise, noise], [0, 1]))
    return Figure(
        title=title,
        caption="Held-out error is a share of the error of predicting the mean. At the noise level, a feature with no "
        "link to a factor keeps its loading about 3 times in 1,000.",
        data=data,
        layout={
            "xaxis": axis("Penalty strength", showgrid=False, zeroline=False),
            "yaxis": axis("Share", tickformat=".0%", rangemode="tozero"),
            "showlegend": True,
        },
        height=380,
    )
