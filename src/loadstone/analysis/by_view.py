"""The tables that are made for each view and then put together, and the table of the views themselves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.analysis.context import context_tables
from loadstone.dataset.views import Dataset, qualified
from loadstone.fitting import Fit, Method
from loadstone.fitting.bridges import Bridges
from loadstone.matrix.subsets import subset_of
from loadstone.model.orientation import factor_names
from loadstone.preprocessing.steps import Preprocessing

_CARD_SAMPLES = 300


def context_of_views(fit: Fit, dataset: Dataset, method: Method, record: dict[str, Any]) -> dict[str, Any]:
    """Return the `context_tables` of all the views. Each of several keeps its own figures in ``record["views"]``."""
    shown = subset_of(dataset.matrix.shape, method.seed, most=(_CARD_SAMPLES, 1)).rows
    if not fit.parts:
        return context_tables(fit, dataset, method, shown, record)
    tables, start = {}, 0
    for view, own_fit, own in zip(dataset.views, fit.apart(), dataset.apart(), strict=True):
        rows = np.asarray(view.rows)
        with notes.about(view.name):
            found = context_tables(
                own_fit.without_emptied(), own, method, np.flatnonzero(np.isin(rows, shown)), record["views"][view.name]
            )
        found["quality"].columns = qualified(view.name, found["quality"].columns)
        profiles = found["top_profiles"]
        profiles.index, profiles.columns = rows[profiles.index], profiles.columns + start
        tables[view.name], start = found, start + view.matrix.shape[1]

    def stacked(name: str) -> pd.DataFrame | None:
        parts = [each[name].assign(view=view) for view, each in tables.items() if each[name] is not None]
        return pd.concat(parts) if parts else None

    def side_by_side(name: str) -> pd.DataFrame:
        return pd.concat([each[name] for each in tables.values()], axis=1)

    record |= {"gaps": None, "noise_strength": None, "pca": None}
    return {
        **{name: stacked(name) for name in ("spectrum", "rules", "detection")},
        "pca": pd.concat([each["pca"] for each in tables.values()]).set_axis(dataset.view.feature_ids),
        "quality": side_by_side("quality").reindex(dataset.sample_ids),
        "top_profiles": side_by_side("top_profiles").sort_index(),
    }


def view_table(fit: Fit, dataset: Dataset, steps: Mapping[str, Preprocessing], bridges: Bridges | None) -> pd.DataFrame:
    """Return `Results.views`."""
    fits = fit.apart()
    shares = np.reshape([own.variance_shares() for own in fits], (len(fits), fit.n_factors))
    columns = {
        "n_samples": [view.matrix.shape[0] for view in dataset.views],
        "n_features": [view.matrix.shape[1] for view in dataset.views],
        "transform": [each.transform for each in steps.values()],
        "binary": [each.is_binary for each in steps.values()],
        "n_factors_alone": [own.count.n_factors if own.count else own.n_factors for own in fits],
        "variance_explained": shares.sum(axis=1),
        "held_out_error": [bridges.held_out_error(v) if bridges else np.nan for v in range(len(fits))],
        **dict(zip(factor_names(fit.n_factors), shares.T, strict=True)),
    }
    return pd.DataFrame(columns, pd.Index(list(map(str, steps)), name="view"))
