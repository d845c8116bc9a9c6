"""What the page says of a fit to several views."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from loadstone.checks.belonging import belongs
from loadstone.errors import counted
from loadstone.numerics.arrays import largest
from loadstone.report.labels import listed, percent
from loadstone.results import Results

_NAMED = 6  # features of each view, on a card


@dataclass(frozen=True, slots=True, kw_only=True)
class InView:
    """One factor in one view."""

    view: str
    share: float  # of the view's variance
    rising: list[str]  # the names of its top features with a positive loading
    falling: list[str]


def top_by_view(results: Results, factor: str, count: int, every: bool = False) -> dict[str, np.ndarray]:
    """Return the positions of a factor's `count` largest loadings in each of its views, or in `every` one."""
    assert results.views is not None
    shares, loadings = results.views[results.factors.index], results.loadings[factor].to_numpy()
    is_shown = shares[factor] > 0 if every else belongs(results.views)[:, shares.columns.get_loc(factor)]
    ends = results.views["n_features"].cumsum()
    starts = ends - results.views["n_features"]
    return {view: starts[view] + largest(loadings[starts[view] : ends[view]], count) for view in shares.index[is_shown]}


def in_views(results: Results, factor: str) -> list[InView]:
    """Describe a factor in each view that has it, if there are several views."""
    if results.views is None or not results.has_views:
        return []
    described = []
    for view, top in top_by_view(results, factor, _NAMED, every=True).items():
        names = results.features["name"].iloc[top].str.removeprefix(f"{view}:")
        is_rising = results.loadings[factor].to_numpy()[top] > 0
        rising, falling = (names[side].unique().tolist() for side in (is_rising, ~is_rising))
        described.append(InView(view=view, share=results.views.at[view, factor], rising=rising, falling=falling))
    return sorted(described, key=lambda each: -each.share)


def choice(results: Results) -> str:
    """Say how the number of factors came about."""
    assert results.views is not None
    own = listed([f"{count:,} in {view}" for view, count in results.views["n_factors_alone"].items()])
    count = counted(results.n_factors, "factor")
    if results.run["n_factors_rule"] == "given":
        return f"The balanced rule counts {own}. The model has {count}, as asked."
    return (
        f"The balanced rule counts {own}. A factor that several views show is one factor, and one that no view "
        f"supports in the joint fit is dropped. That leaves {count}."
    )


def sparsity(results: Results) -> str:
    """Say how sparse the fit is."""
    return (
        f"Each factor has a learned prior in each view, under which {percent(results.run['nonzero_share'])} of the "
        "loadings are likelier than not to differ from zero. The others are shrunk to near zero, and all are exactly "
        "zero in a view that does not have the factor."
    )


def model_sentences(results: Results) -> Iterator[str]:
    """Give the methods of the fit."""
    assert results.views is not None
    run, q = results.run, results.n_factors
    sizes = [
        f"{view.Index} ({counted(view.n_samples, 'sample')}, {counted(view.n_features, 'feature')})"
        for view in results.views.itertuples()
    ]
    yield f"The views {listed(sizes)} were joined by sample id, and a sample that a view lacked was missing there."
    yield (
        "Factors were counted in each view as the eigenvalues above the level that noise reaches (Johnstone 2001), and "
        "those of different views were merged where their canonical correlation passed chance."
    )
    if run["n_factors_rule"] == "given":
        yield f"The number of factors was set to {q}."
    yield f"A joint model with {counted(q, 'factor')} was fitted by {run['method']}." if q else "No factor was fitted."
    if not run["convergence"]["converged"]:
        yield f"The fit had not converged after {counted(run['convergence']['n_iter'], 'step')}."
