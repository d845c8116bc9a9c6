"""Tests of the traits within each type of cell, with the donors as the replicates.

Among all cells a trait's effect on one type is diluted by the others, and is confused with how many there are of each.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.analysis.annotations import chosen_columns, with_categories
from loadstone.analysis.survival import traits_to_test
from loadstone.checks.belonging import belongs, own_samples
from loadstone.dataset.design import is_off
from loadstone.dataset.views import Dataset
from loadstone.errors import InputError, counted, examples, listed
from loadstone.meaning.associations import associate
from loadstone.meaning.strata import TOO_FEW
from loadstone.meaning.traits import SIGNIFICANT, words_of
from loadstone.results import Results

# These match the `words_of` a column. The first that any column matches is taken.
_NAMES_TYPES = (
    re.compile(r"\bcell ?(?:types?|ontology|class|identity|label)|\bsub ?(?:pop|class)|\bcell ?sub ?type"),
    re.compile(r"\bannotations?\b|\bcell ?state|\b(?:population|lineage)$"),
    re.compile(r"\b(?:leiden|louvain|clusters?|snn res)\b"),
)
_FEWEST_CELLS = 5  # of one type from one donor, whose mean is otherwise mostly noise
_FEWEST_DONORS = 3
_MOST_TYPES = 200
_VALUES_PER_DONOR = 10  # a number with more was measured on each cell, as its depth was
_NAMED_TYPES, _NAMED_TRAITS = 6, 4


def cell_type_column(dataset: Dataset, choice: Any) -> str | None:
    """Return the column that the option names, or else the coarsest whose name says that it holds the cells' types."""
    if is_off(choice):
        return None
    if choice != "auto":
        if len(names := chosen_columns(dataset.traits, choice, "cell types")) != 1:
            raise InputError(f"cell_types must be auto, none or one column, not {choice!r}.")
        if dataset.design.groups is None:
            raise InputError(
                f"Tests within each {names[0]} take the donors as replicates, but no column is known to name them. "
                "Give it as --groups (groups= in Python)."
            )
        if (count := dataset.traits[names[0]].nunique()) > _MOST_TYPES:
            raise InputError(f"{names[0]!r} has {count:,} values, and cell types may have {_MOST_TYPES} at most.")
        return names[0]
    return None if dataset.design.groups is None else next(iter(_columns_of_types(dataset)), None)


def _columns_of_types(dataset: Dataset) -> list[str]:
    found = []
    for name, column in dataset.traits.items():
        ranks = [rank for rank, pattern in enumerate(_NAMES_TYPES) if pattern.search(words_of(name))]
        is_label = (
            ranks and name != dataset.design.group_name and not (column.dtype.kind == "f" and any(column % 1 > 0))
        )
        if is_label and 1 < (count := column.nunique()) <= _MOST_TYPES:
            found.append((ranks[0], count, name))
    return [name for *_, name in sorted(found)]


def tests_within_types(
    dataset: Dataset, column: str | None, tables: dict[str, Any], outcomes: dict[str, str], record: dict[str, Any]
) -> pd.DataFrame | None:
    """Return `Results.cell_type_associations`. `record` must know the tests among all the samples already."""
    design, record["cell_types"] = dataset.design.unprotected(), None
    if column is None or design.groups is None or (scores := tables["scores"]).empty:
        return None
    untested = {*record["untested_traits"], *_columns_of_types(dataset), column, design.group_name}
    sheet = dataset.traits.drop(columns=[*untested - set(outcomes.values())], errors="ignore")
    most = _VALUES_PER_DONOR * design.n_groups
    sheet = sheet[[name for name, each in sheet.items() if each.dtype.kind not in "iuf" or each.nunique() <= most]]
    outcomes = {time: event for time, event in outcomes.items() if time in sheet}
    labels = with_categories(dataset.traits[[column]], [column])[column]
    fewest, parts, few = _FEWEST_CELLS if record["single_cells"] else 1, [], []
    factor_sets = list(own_samples(dataset, belongs(tables["views"])))
    for label, of_type in labels.groupby(labels, observed=True).indices.items() if sheet.shape[1] else ():
        is_few = True
        for columns, measured in factor_sets:
            rows = of_type if measured is None else np.intersect1d(of_type, measured)
            sizes = np.bincount(design.groups[rows])
            if np.count_nonzero(sizes >= fewest) < _FEWEST_DONORS:
                continue
            own, is_few = design.take(rows := rows[sizes[design.groups[rows]] >= fewest]), False
            with notes.collected():
                traits = traits_to_test(sheet.iloc[rows], outcomes, own)[0]
            if traits:
                others = scores.shape[1] - len(columns)
                parts.append(associate(scores.iloc[rows, columns], traits, own, others).assign(cell_type=label))
        few += [str(label)] * is_few
    if not parts:
        return None
    record["cell_types"] = {"column": column, "fewest_cells": fewest, "untested": few}
    table = pd.concat(parts, ignore_index=True)
    is_tested = table["comparison"] != TOO_FEW
    tests = len(table[is_tested].drop_duplicates(["cell_type", "trait"]))
    table["p_adjusted"] = (table["p_value"] * tests).clip(upper=1).where(is_tested, 1.0)
    table.insert(0, "cell_type", table.pop("cell_type"))
    return table.sort_values(["p_adjusted", "p_unadjusted"], kind="stable", ignore_index=True)


def cell_type_sentences(results: Results) -> Iterator[str]:
    """Say in which types of cell a trait goes with a factor."""
    if (links := results.cell_type_associations) is None:
        return
    column, unit = results.run["cell_types"]["column"], results.run["groups"]["column"] or "group"
    tested = links[links["comparison"] != TOO_FEW]
    opening = f"Within each {column}, with each {unit} as one replicate,"
    parts = []
    for trait, own in links[links["p_adjusted"] < SIGNIFICANT].groupby("trait", sort=False):
        by_type = own.groupby("cell_type", sort=False)["factor"]
        named = [f"{label} ({examples(factors.tolist(), 2)})" for label, factors in by_type]
        parts.append(f"{trait} in {listed(named, _NAMED_TYPES)}")
    if parts:
        more = f"; and {len(parts) - _NAMED_TRAITS} more" * (len(parts) > _NAMED_TRAITS)
        yield f"{opening} the scores go with {'; with '.join(parts[:_NAMED_TRAITS])}{more}."
    elif len(tested):
        types = counted(tested["cell_type"].nunique(), "type")
        yield f"{opening} no factor goes significantly with {examples(tested['trait'].unique(), 3)} ({types} tested)."
    else:
        yield f"{opening} the replicates are too few to test any trait."
