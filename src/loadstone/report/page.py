"""The report: one HTML file that holds its own data, style and scripts."""

from dataclasses import dataclass, field
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from loadstone.checks.residuals import ONE_SAMPLE
from loadstone.report import methods
from loadstone.report.anchors import anchors
from loadstone.report.cards import cards, leads
from loadstone.report.cells import gradient_plots, links_within_types
from loadstone.report.explorer import explorer
from loadstone.report.figures import factors, features, gaps, protection, samples, views
from loadstone.report.figures.style import Figure, Spec
from loadstone.report.figures.survival import scores_against
from loadstone.report.labels import decimal
from loadstone.report.links import significant_links, telling_trait, untested_traits
from loadstone.report.packing import pack_json
from loadstone.report.search import search_index
from loadstone.report.templating import fill
from loadstone.results import Results

LARGEST = 14_900_000  # bytes; the search data get what the rest of the page leaves

_SCRIPTS = ("packing.js", "fitting.js", "heatmaps.js", "plots.js", "explorer.js", "search.js", "controls.js")
_SEARCH_SLOT, _PLOTLY_SLOT = b"<!--search-->", b"<!--plotly-->"  # escaped text cannot hold them
_SEARCH_MARKUP = 2000  # bytes
_URGENCY = {"warning": 0, "convergence": 0, "residual module": 2}
_MOST_UNFOLDED = 10
_MODULES_LISTED, _MODULE_PLOTS, _MODULE_POINTS = 8, 3, 2000


@dataclass(slots=True)
class _Plots:
    """The figures that the templates have placed, for the browser to draw as they come into view."""

    picker: dict[str, Any] | None
    specs: list[Spec] = field(default_factory=list)

    def add(self, figure: Figure) -> int:
        self.specs.append({"title": figure.title, **figure.spec()})
        return len(self.specs) - 1

    def packed(self) -> str:
        return pack_json({"figures": self.specs, "explorer": self.picker})


def render(results: Results) -> str:
    """Return the whole page."""
    scores, picker = None, None
    if results.n_factors:
        scores, picker = explorer(results)
    assets = files("loadstone.report") / "assets"
    page = fill(
        "page.html",
        results=results,
        title=methods.title(results),
        plots=_Plots(picker),
        scores=scores,
        style=(assets / "report.css").read_text(encoding="utf-8"),
        script="\n".join((assets / name).read_text(encoding="utf-8") for name in _SCRIPTS),
        **_overview(results),
        **_leftovers(results),
    ).encode(errors="replace")  # a file's name need not be valid Unicode
    plotly = _plotly_script()
    index = search_index(results, LARGEST - _SEARCH_MARKUP - len(page) - len(plotly))
    best = int(results.features["communality"].argmax())
    example = min(results.features["name"].iloc[best], results.features.index[best], key=len)  # not a description
    search = fill("search.html", results=results, search=index, example=example)
    return page.replace(_SEARCH_SLOT, search.encode(errors="replace"), 1).replace(_PLOTLY_SLOT, plotly, 1).decode()


def _plotly_script() -> bytes:
    """Return plotly.js from Plotly's own package, without the time that importing it takes."""
    package = find_spec("plotly")
    assert package is not None
    return (Path(str(package.origin)).parent / "package_data" / "plotly.min.js").read_bytes()


def summary_html(results: Results) -> str:
    """Return how an analysis shows itself in a notebook: the verdict, the factors and the warnings, with no script."""
    shares, qualifier = factors.variance_shares(results)
    return fill("notebook.html", results=results, shares=shares, qualifier=qualifier, most_factors=25, most_findings=10)


def _overview(results: Results) -> dict[str, Any]:
    made = cards(results)
    # What went wrong in the run comes first, and last come the modules, which have a table of their own.
    urgency = np.array([_URGENCY.get(kind, 1) for kind in results.findings["kind"]])
    return {
        "warnings": results.findings["text"].iloc[np.argsort(urgency, kind="stable")].tolist(),
        "n_pressing": min(int((urgency <= 1).sum()), _MOST_UNFOLDED),
        "cards": made,
        "anchors": anchors(results, [card.factor.Index for card in made]),
        "leads": leads(made),
        "variance": factors.variance(results),
        "samples_by_view": results.has_views and views.samples_by_view(results),
        "variance_by_view": results.has_views and views.variance_by_view(results),
        "spectra": [factors.spectrum(results, view) for view in results.view_names or [""]],
        "correlations": factors.factor_correlations(results),
        "associations": factors.associations(results),
        "confounded": [
            f"{pair.trait_a} and {pair.trait_b} (strength {decimal(pair.strength)})"
            for pair in results.confounded_traits.itertuples()
        ],
        "gradient_plots": gradient_plots(results),
        "type_links": links_within_types(results),
        "untested": untested_traits(results),
        "path": factors.sparsity_path(results),
        "detections": [gaps.detection(results, view) for view in results.view_names or [""]],
        "histograms": [protection.p_values(results, trait) for trait in results.run["protected"]],
        "methods": methods,
    }


def _leftovers(results: Results) -> dict[str, Any]:
    modules, links = results.modules, significant_links(results.module_associations)
    for name in modules.loc[modules["top_sample_share"] > ONE_SAMPLE, "module"]:
        links.pop(name, None)  # the ranks that were tested are then those of noise
    linked = [name for name, own in links.items() if any(link.source == "trait" for link in own)][:_MODULE_PLOTS]
    traits = {name: telling_trait(results, name, links[name]) for name in linked}
    return {
        "ONE_SAMPLE": ONE_SAMPLE,
        "modules": modules[(np.arange(len(modules)) < _MODULES_LISTED) | modules["module"].isin(links)],
        "module_links": links,
        "module_plots": [scores_against(results, results.module_scores[m], traits[m], _MODULE_POINTS) for m in linked],
        "misfit": samples.sample_misfit(results),
        "flagged": results.samples[results.samples["flag"] != ""].sort_values("misfit", ascending=False),
        "unique_variances": features.unique_variances(results),
        "pca": features.pca_contrast(results),
        "angles": np.degrees(results.run["pca"]["principal_angles"] if results.run["pca"] else []),
    }
