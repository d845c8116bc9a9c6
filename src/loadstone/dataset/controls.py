"""The control features: those that the user knows the protected traits not to affect."""

from typing import Any

import numpy as np

from loadstone import notes
from loadstone.dataset.covariates import level_labels
from loadstone.dataset.views import View
from loadstone.errors import InputError, counted, examples


def known_as(view: View) -> tuple[Any, Any]:
    """Return the features' ids and names, as indexes of text. Those of a bare matrix are their positions."""
    import pandas as pd

    ids = pd.Index(range(view.matrix.shape[1]) if view.feature_ids is None else view.feature_ids).astype(str)
    return ids, ids if view.feature_names is None else pd.Index(view.feature_names).astype(str)


def controls_among(view: View, controls: Any) -> np.ndarray | None:
    """Return the (p,) mask of the features that `controls` lists by id or name, or marks with True."""
    import pandas as pd

    if controls is None:
        return None
    p = view.matrix.shape[1]
    table = pd.DataFrame(
        list(controls) if isinstance(controls, set | frozenset) else [controls] if np.isscalar(controls) else controls
    )
    if table.shape[1] != 1 or table.empty:
        raise InputError(f"controls must be one list of features, not a table of {len(table):,} × {table.shape[1]:,}.")
    given = table.iloc[:, 0]
    if given.dtype.kind == "b" and not isinstance(given.index, pd.RangeIndex):
        given = given.index[given].to_series()
    elif given.dtype.kind == "b":
        if len(given) != p:
            raise InputError(f"controls marks {len(given):,} features, but {p:,} are fitted. Give their ids instead.")
        return np.asarray(given)
    (ids, names), wanted = known_as(view), pd.Series(level_labels(given))
    absent = wanted[~wanted.isin(ids.append(names))].unique()
    if len(absent) == wanted.nunique():
        raise InputError(
            f"None of the controls ({examples(absent, 3)}) is among the features ({examples(ids, 3)}). "
            "Give ids or names, or a file with one on each line."
        )
    if len(absent):
        notes.remark("reading", f"Did without {counted(len(absent), 'control')} not in the fit: {examples(absent)}.")
    return np.asarray(ids.isin(wanted) | names.isin(wanted))
