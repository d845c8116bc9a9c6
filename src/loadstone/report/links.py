"""What each factor or module goes with, picked from the tables of tests."""

from typing import Any

import pandas as pd

from loadstone.meaning.associations import is_significant
from loadstone.meaning.traits import encode
from loadstone.report.figures.traits import trait_column
from loadstone.report.labels import decimal, probability, shortened
from loadstone.results import Results


def significant_links(associations: pd.DataFrame) -> dict[str, list[Any]]:
    """Return each factor's significant rows, strongest evidence first."""
    found: dict[str, list[Any]] = {}
    for link in associations[is_significant(associations)].itertuples():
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
    tested = results.associations.loc[results.associations["source"] == "trait", "trait"]
    others = results.traits.drop(columns=tested.unique())
    reasons = {name: reason for name, column in others.items() if isinstance(reason := encode(column), str)}
    return [f"{shortened(name)} ({reasons.get(name, 'ruled out by the covariates')})" for name in others]


def link_direction(link: Any) -> str:
    """Return how the scores go with a trait, such as ``highest in AML``."""
    if link.kind == "categorical":
        return f"highest in {shortened(link.highest_level)}"
    return f"{'higher' if link.direction > 0 else 'lower'} {'when true' if link.kind == 'boolean' else 'as it rises'}"


def link_details(link: Any) -> str:
    return f"{link_direction(link)}; effect {decimal(link.effect)}, p\u00a0=\u00a0{probability(link.p_value)}"
