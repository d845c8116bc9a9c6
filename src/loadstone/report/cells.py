"""What the page says of gradients, and of the tests within each type of cell."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from loadstone.errors import counted
from loadstone.matrix.subsets import subset_of
from loadstone.meaning.traits import SIGNIFICANT
from loadstone.report.figures.samples import score_plot
from loadstone.report.figures.style import Figure
from loadstone.results import Results

_CURVES, _POINTS = 3, 1_500
_FACTORS_PER_TEST, _UNLINKED = 3, 8


def gradient_plots(results: Results) -> list[Figure]:
    """Draw the first few gradients' two largest factors against each other."""
    if results.gradients is None or results.gradient_scores is None:
        return []
    rows, figures = subset_of((len(results.scores), 1), 0, most=(_POINTS, 1)).rows, []
    for name, factors in results.gradients["factors"].head(_CURVES).items():
        x, y, *_ = factors.split(", ")
        figure = score_plot(results, x, y, results.gradient_scores[name], rows)
        figures.append(replace(figure, title=f"{name}: {y} against {x}", height=300))
    return figures


def links_within_types(results: Results) -> list[Any]:
    """Return the strongest significant rows for each type and trait, and the best row of a few that have none."""
    if (links := results.cell_type_associations) is None:
        return []
    rank, is_linked = links.groupby(["cell_type", "trait"]).cumcount(), links["p_adjusted"] < SIGNIFICANT
    unlinked = (rank == 0) & ~is_linked
    shown = links[(is_linked & (rank < _FACTORS_PER_TEST)) | (unlinked & (unlinked.cumsum() <= _UNLINKED))]
    order = np.lexsort((shown.groupby(["trait", "cell_type"], sort=False).ngroup(), shown["p_adjusted"] >= SIGNIFICANT))
    return list(shown.iloc[order].itertuples())


def method_sentences(results: Results) -> Iterator[str]:
    """Continue the methods paragraph."""
    if types := results.run.get("cell_types"):
        least = f", from the groups with {counted(types['fewest_cells'], 'cell')} of it" * (types["fewest_cells"] > 1)
        yield (
            f"The same tests were made within each value of “{types['column']}”{least}, with Bonferroni's correction "
            "for all those tests."
        )
    if results.gradients is not None:
        yield (
            f"Factors whose scores lay on one smooth curve without gaps were counted as one gradient, which gave "
            f"{counted(len(results.gradients), 'gradient')}."
        )
