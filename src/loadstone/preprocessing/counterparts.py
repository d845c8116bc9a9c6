"""Which of a model's views a table belongs to: by its name, or else by its features."""

from collections.abc import Mapping

import numpy as np

from loadstone.errors import InputError, examples, listed
from loadstone.options import Unnamed
from loadstone.preprocessing.feature_keys import FeatureKeys

LEAST_OVERLAP = 0.2  # of the features that the model uses


def counterparts(tables: Mapping[str, FeatureKeys], views: Mapping[str, FeatureKeys]) -> dict[str, str]:
    """Return the name of the table for each of the `views` that has one, in the views' order.

    A table that the user named must be a view of that name. Any other may be left over, if some table is matched.
    """
    if len(tables) == len(views) == 1:
        return dict(zip(views, tables, strict=True))
    found = {name: name for name in views if name in tables}
    if len(views) > 1 and (unknown := [repr(x) for x in tables if x not in views and not isinstance(x, Unnamed)]):
        raise InputError(f"The model has no view {listed(unknown)}. Its views are {listed(list(views))}.")
    others = [name for name in tables if name not in found]
    pairs = [
        (_likeness(views[view], tables[name]), view, name) for view in views if view not in found for name in others
    ]
    while pairs := sorted(pair for pair in pairs if pair[0] > 0):
        likeness, view, name = pairs.pop()
        if any(other[0] == likeness and (other[1] == view or other[2] == name) for other in pairs):
            raise InputError(
                f"Several views have the same features as {name}, so they do not show which it is. Name it, as "
                f"{view}=FILE or in Python {{{view!r}: table}}. The model's views are {listed(list(views))}."
            )
        found[view], pairs = name, [pair for pair in pairs if pair[1] != view and pair[2] != name]
    if not found:
        ours = "; ".join(f"{view}: {examples(keys.ids[:3])}" for view, keys in views.items())
        raise InputError(
            f"The data have the features of none of the model's views ({ours}), but ids like "
            f"{examples(next(iter(tables.values())).ids[:3])}. Use the same kind of id."
        )
    return {view: found[view] for view in views if view in found}


def _likeness(view: FeatureKeys, table: FeatureKeys) -> float:
    """Return the share of all the features of the two that both have, or 0 if the table has too few of the view's."""
    shared = np.count_nonzero(view.positions_in(table) >= 0)
    return float(shared / (len(view.ids) + len(table.ids) - shared)) if shared >= LEAST_OVERLAP * len(view.ids) else 0.0
