"""One row of a table of associations, in words."""

from typing import Any

from loadstone.meaning.strata import TOO_FEW
from loadstone.report.labels import decimal, p_value, shortened

_WHEN = {"boolean": "when true", "numeric": "as it rises", "survival": "with a longer time to the event"}


def link_direction(link: Any) -> str:
    """Return how the scores go with a trait, such as ``highest in AML``."""
    if link.kind == "categorical":
        said = f"{'highest' if link.marked_level == link.highest_level else 'lowest'} in {shortened(link.marked_level)}"
    else:
        said = f"{'higher' if link.direction > 0 else 'lower'} {_WHEN[link.kind]}"
    return said + ", in too few groups to test" * (link.comparison == TOO_FEW)


def link_details(link: Any) -> str:
    said = f"{link_direction(link)}; effect {decimal(link.effect)}"
    if link.comparison == TOO_FEW:
        return said
    over = f" over {link.n_groups:,} groups" * (link.comparison != "samples")
    return f"{said}, {p_value(link.p_value)}{over}"
