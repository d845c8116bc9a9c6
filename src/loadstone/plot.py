"""The report's figures, for notebooks and export. Each function takes an analysis and returns a Plotly figure.

Where there is nothing to draw, as for a model with no factors, the figure says so.
"""

import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

import plotly.graph_objects as go

from loadstone.errors import InputError, examples, require_count
from loadstone.report.explorer import drawn_samples, first_view
from loadstone.report.figures import factors as _factors
from loadstone.report.figures import features as _features
from loadstone.report.figures import gaps as _gaps
from loadstone.report.figures import protection as _protection
from loadstone.report.figures import samples as _samples
from loadstone.report.figures import views as _views
from loadstone.report.figures.style import MUTED, Figure, no_factors
from loadstone.report.figures.survival import scores_against
from loadstone.report.figures.traits import trait_column
from loadstone.report.labels import label
from loadstone.report.links import significant_links, telling_trait
from loadstone.results import Results

__all__ = [
    "associations",
    "detection",
    "factor_correlations",
    "feature_heatmap",
    "p_values",
    "pca_contrast",
    "sample_misfit",
    "samples_by_view",
    "scores",
    "scores_by_trait",
    "sparsity_path",
    "spectrum",
    "top_features",
    "unique_variances",
    "variance",
    "variance_by_view",
]

_TITLE_ROOM, _NOTE_ROOM, _LABEL_ROOM = 56, 24, 100  # pixels
_LINE = 80  # characters
_Options = ParamSpec("_Options")


def _as_plotly(
    build: Callable[Concatenate[Results, _Options], Figure],
) -> Callable[Concatenate[Results, _Options], go.Figure]:
    @wraps(build)
    def draw(analysis: Results, *args: _Options.args, **kwargs: _Options.kwargs) -> go.Figure:
        if not isinstance(analysis, Results):
            raise InputError(f"The plots take the result of ls.analyze or ls.load, not a {type(analysis).__name__}.")
        return _titled(build(analysis, *args, **kwargs))

    return draw


def _of_the_page(build: Callable[[Results], Figure]) -> Callable[[Results], go.Figure]:
    """Return one of the page's figures that has no options, as a function of this module."""

    def draw(analysis: Results) -> Figure:
        return build(analysis)

    draw.__name__ = draw.__qualname__ = build.__name__
    draw.__doc__ = f"{build.__doc__}\n\nParameters\n----------\nanalysis : Analysis\n    From `analyze` or `load`.\n"
    return _as_plotly(draw)


variance = _of_the_page(_factors.variance)
associations = _of_the_page(_factors.associations)
factor_correlations = _of_the_page(_factors.factor_correlations)
sparsity_path = _of_the_page(_factors.sparsity_path)
unique_variances = _of_the_page(_features.unique_variances)
sample_misfit = _of_the_page(_samples.sample_misfit)
pca_contrast = _of_the_page(_features.pca_contrast)
samples_by_view = _of_the_page(_views.samples_by_view)
variance_by_view = _of_the_page(_views.variance_by_view)


@_as_plotly
def spectrum(analysis: Results, view: str | None = None) -> Figure:
    """The leading eigenvalues against the line that noise would reach.

    Parameters
    ----------
    analysis : Analysis
        From `analyze` or `load`.
    view : str, optional
        One of several views. By default the first.
    """
    return _factors.spectrum(analysis, view)


@_as_plotly
def detection(analysis: Results, view: str | None = None) -> Figure:
    """The share of values that are seen at each level, and the curve that the fit used.

    Parameters
    ----------
    analysis : Analysis
        From `analyze` or `load`.
    view : str, optional
        One of several views. By default the first.
    """
    return _gaps.detection(analysis, view)


@_as_plotly
def scores(analysis: Results, x: str | None = None, y: str | None = None, color: str | None = "auto") -> Figure:
    """The samples on two factors.

    Parameters
    ----------
    analysis : Analysis
        From `analyze` or `load`.
    x, y : str, optional
        Factors, such as ``"F3"``. By default the first two; a lone factor is drawn against sample order.
    color : str or None
        A trait or quality measure, or ``"auto"`` for the trait that the two axes show best.
    """
    if not analysis.n_factors and x is None and y is None:
        return no_factors("Scores of the samples")
    x, y, best = first_view(analysis, *(None if name is None else _factor(analysis, name) for name in (x, y)))
    trait = None if color is None else best if color == "auto" else trait_column(analysis, color)
    return _samples.score_plot(analysis, x, y, trait, drawn_samples(analysis))


@_as_plotly
def scores_by_trait(analysis: Results, factor: str | None = None, trait: str | None = None) -> Figure:
    """The scores of a factor or a module against a trait.

    Parameters
    ----------
    analysis : Analysis
        From `analyze` or `load`.
    factor : str, optional
        A factor, or a residual module such as ``"M1"``. F1 by default.
    trait : str, optional
        By default that on the factor's card. If none goes with it, the scores are drawn in rank order.
    """
    if factor in analysis.module_scores.columns:
        name, table, links = str(factor), analysis.module_scores, analysis.module_associations
    elif analysis.n_factors or factor is not None:
        name, table, links = _factor(analysis, factor), analysis.scores, analysis.associations
    else:
        return no_factors("Scores by trait")
    if trait is None:
        column = telling_trait(analysis, name, significant_links(links).get(name, []))
    else:
        column = trait_column(analysis, trait)
    return scores_against(analysis, table[name], column)


@_as_plotly
def top_features(analysis: Results, factor: str | None = None, n: int = _features.TOP_FEATURES) -> Figure:
    """A factor's largest loadings, with intervals or selection frequencies.

    Parameters
    ----------
    analysis : Analysis
        From `analyze` or `load`.
    factor : str, optional
        Such as ``"F3"``. F1 by default.
    n : int
        The number of features.
    """
    n = require_count("n", n, 1)
    if not analysis.n_factors and factor is None:
        return no_factors("Top features")
    name = _factor(analysis, factor)
    return _features.top_features(analysis, name, _features.strongest(analysis, name, n))


@_as_plotly
def feature_heatmap(analysis: Results, factor: str | None = None) -> Figure:
    """The standardised values of a factor's top 20 features, with samples in order of score.

    Parameters
    ----------
    analysis : Analysis
        From `analyze` or `load`.
    factor : str, optional
        Such as ``"F3"``. F1 by default.
    """
    if not analysis.n_factors and factor is None:
        return no_factors("Top features in each sample")
    name = _factor(analysis, factor)
    return _features.feature_heatmap(analysis, name, _features.strongest(analysis, name))


@_as_plotly
def p_values(analysis: Results, trait: str | None = None) -> Figure:
    """The histograms of the features' p-values for a protected trait, before and after adjustment.

    Parameters
    ----------
    analysis : Analysis
        From `analyze` with ``protect``, or from `load`.
    trait : str, optional
        One of the protected traits. By default the first.
    """
    names = list(analysis.run["protected"])
    if trait is not None and trait not in names:
        raise InputError(f"{trait!r} is not a protected trait. The run protected {examples(names) or 'none'}.")
    return _protection.p_values(analysis, trait or next(iter(names), None))


def _factor(analysis: Results, name: str | None) -> str:
    names = analysis.factors.index.tolist()
    if name is not None and name not in names:
        known = f"Choose from {examples(names)}." if names else "The model has no factors."
        raise InputError(f"There is no factor named {name!r}. {known}")
    return names[0] if name is None else name


def _titled(figure: Figure) -> go.Figure:
    """Add what the page puts around a figure: its title, and any note."""
    spec = figure.spec()
    title = {"text": label(figure.title), "x": 0, "xref": "paper", "y": 1, "yanchor": "top", "pad": {"t": 22}}
    top = _TITLE_ROOM + _NOTE_ROOM * bool(figure.note)
    if figure.layout.get("xaxis", {}).get("side") == "top":
        top += _LABEL_ROOM
    if figure.note:
        title["subtitle"] = {"text": figure.note, "font": {"size": 11, "color": MUTED}}
    spec["layout"] |= {"title": title, "height": figure.height + top, "margin": {"t": top}}
    # Above the plot, where the page has it, a legend of several rows would run into the title.
    beside = {"orientation": "v", "x": 1.02, "y": 1, "yanchor": "top"}
    spec["layout"]["legend"] = figure.layout.get("legend", {}) | beside
    if not figure.data:
        message = {"text": "<br>".join(textwrap.wrap(figure.caption, _LINE)), "showarrow": False}
        hidden = {"visible": False}
        spec["layout"] |= {"annotations": [message], "xaxis": hidden, "yaxis": hidden, "height": 2 * top}
    return go.Figure(spec)
