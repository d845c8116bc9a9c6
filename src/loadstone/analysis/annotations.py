"""The user's own columns about samples and features: their types, and the covariates among them."""

import re
from typing import Any

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.dataset.covariates import level_labels
from loadstone.errors import InputError, examples
from loadstone.meaning.traits import words_of

# Matches a trait's name in lower case, with spaces between its words. "donor age" and "cells per well" do not match.
_NAMES_GROUPS = re.compile(
    r"(?!.*\b(?:per|of|on|to|at|in|since|n|num)\b.)(?:.* |seq|lib)?(?:batch|plate|lane|run|site|cent(?:er|re)|lab|donor"
    r"|patient|subject|individual|participant|animal|mouse|litter|cage|family|cohort|chip|slide|flow ?cell|pool|plex"
    r"|well|block|operator|technician|instrument|machine|kit|lot|cluster|replicate) ?(?:id|no|nr|num|number|code)?"
)
_MOST_GROUPS = 2 / 3  # of the samples; patients seen twice make a half
_FEW_LEVELS = 12


def plain(annotations: pd.DataFrame) -> pd.DataFrame:
    """Return a copy whose columns have distinct text names, and hold numbers, dates, truth values or text."""
    columns: dict[str, pd.Series] = {}
    for label, column in annotations.reset_index(drop=True).infer_objects().items():
        name = str(label)
        while name in columns:
            name += "_"
        if isinstance(column.dtype, pd.SparseDtype):
            column = column.sparse.to_dense()
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels = level_labels(column.cat.categories)
            column = column.cat.rename_categories(levels) if len(set(levels)) == len(levels) else _as_text(column)
        elif column.dtype.kind not in "biufmM" and pd.api.types.infer_dtype(column) not in ("string", "boolean"):
            column = _as_text(column)
        columns[name] = column
    return pd.DataFrame(columns, index=range(len(annotations))).set_axis(annotations.index)


def with_categories(traits: pd.DataFrame, names: Any) -> pd.DataFrame:
    """Return the traits with the named ones as categories, such as a batch that is coded 1, 2, 3."""
    traits = traits.copy()
    for name in chosen_columns(traits, names, "categorical"):
        traits[name] = _as_text(traits[name]).astype("category")
    return traits


def with_coded_groups(traits: pd.DataFrame, covariates: list[str]) -> pd.DataFrame:
    """Make categories of the whole numbers whose names say that they label groups."""
    groups = []
    for name, column in traits.items():
        is_named = _NAMES_GROUPS.fullmatch(words_of(name))
        if column.dtype.kind not in "iuf" or not (is_named or name in covariates):
            continue
        levels = column.dropna().unique()
        if not 1 < len(levels) <= _MOST_GROUPS * column.count() or (levels != np.round(levels)).any():
            continue
        if is_named:
            groups.append(name)
            notes.remark(
                "reading", f"Took {name!r} as {len(levels):,} groups, by its name. Rename it if it is a quantity."
            )
        elif 2 < len(levels) <= _FEW_LEVELS:
            notes.remark(
                "reading",
                f"Took {name!r} as a number, so its effect is only a slope. If its {len(levels)} values "
                f"label groups, add --categorical {name} (categorical= in Python).",
            )
    return with_categories(traits, groups)


def chosen_columns(traits: pd.DataFrame, names: Any, option: str) -> list[str]:
    """Return the columns that an option names, as a list or as ``"A,B"``. Each must exist."""
    if isinstance(names, str):
        names = [names] if names in traits else [name.strip() for name in names.split(",") if name.strip()]
    elif names is not None and not isinstance(names, list | tuple | pd.Index):
        raise InputError(f"{option} must name columns of the sample sheet, and cannot be a {type(names).__name__}.")
    names = [] if names is None else list(dict.fromkeys(map(str, names)))
    if absent := [name for name in names if name not in traits]:
        known = (
            f"The samples have {examples(traits.columns, 20)}." if traits.shape[1] else "The samples have no traits."
        )
        raise InputError(
            f"Cannot find the {option} {examples([repr(name) for name in absent])}. {known} "
            "Give a sheet with that column (--samples, or samples= in Python)."
        )
    return names


def _as_text(column: pd.Series) -> pd.Series:
    return pd.Series(level_labels(column), index=column.index, dtype=object).where(column.notna())
