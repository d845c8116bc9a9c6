"""What each factor or module goes with, picked from the tables of tests."""

from typing import Any

import pandas as pd

from loadstone.meaning.associations import is_significant
from loadstone.meaning.strata import TOO_FEW
from loadstone.report.figures.traits import trait_column
from loadstone.report.labels import shortened
from loadstone.results import Results

_PLAIN = 0.5  # the effect from which a link that the groups are too few to test is shown


def significant_links(associations: pd.DataFrame) -> dict[str, list[Any]]:
    """Return each factor's significant rows, and the plain ones that could not be tested, in the table's order."""
    found: dict[str, list[Any]] = {}
    is_plain = (associations["comparison"] == TOO_FEW) & (associations["effect"] >= _PLAIN)
    for link in associations[is_significant(associations) | is_plain].itertuples():
        found.setdefault(link.factor, []).append(link)
    return found


def telling_trait(results: Results, factor: str, links: list[Any]) -> pd.Series | None:
    """Return the trait to draw a factor or module against: what made it technical, or else its best link."""
    if factor in results.factors.index and results.factors.loc[factor, "grade"] == "technical":
        return trait_column(results, results.factors.loc[factor, "technical_measure"], "quality")
    best = min(links, key=lambda link: link.source == "quality", default=None)
    return None if best is None else trait_column(results, best.trait, best.source)


def untested_traits(results: Results) -> list[str]:
    """Name each trait that the factors were not tested against, with the reason."""
    return [f"{shortened(name)} ({reason})" for name, reason in results.run["untested_traits"].items()]
