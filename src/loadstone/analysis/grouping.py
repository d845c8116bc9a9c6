"""Which samples are not independent: by the sheet's own word, or because the data show them to be replicates."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.analysis.annotations import chosen_columns, with_categories
from loadstone.dataset.design import connected, groups_of, is_off, numbered
from loadstone.dataset.views import Dataset
from loadstone.errors import InputError, counted
from loadstone.meaning.traits import words_of
from loadstone.preprocessing.droplets import BARCODE


def _naming(nouns: str) -> re.Pattern[str]:
    """Match the `words_of` a column that labels these: "donor id", but not "donor age" or "cells per donor"."""
    suffix = "id|ids|no|nr|num|number|code|name|label|tag|barcode|identifier|uuid|ch"
    return re.compile(rf"(?!.*\b(?:per|of|on|to|at|in|is|has|since|n|num)\b.)(?:.* )?(?:{nouns})(?: ?(?:{suffix}))*")


_NAMES_INDIVIDUALS = _naming(
    "patients?|pat|pt|pid|donors?|subjects?|u?subj|individuals?|indiv|ind|participants?|person|volunteer|child|infant"
    "|case(?= ?(?:submitter )?id)(?: submitter)?|animals?|mouse|mice|rat|pig|monkey|macaque|dog|cow|sheep|horse|rabbit"
    "|ferret|hamster|bird|fish"
)
_NAMES_UNITS = _naming(
    "(?:bio)?sample|library|lib|specimen|biopsy|extract|prep|aliquot|source|embryo|plant|organoid|clone|line|litter|cage"
    "|tank|family|household|twin|pair|orig ident|.*id|.*uid"
)
_NAMES_EFFECTS = re.compile(
    r"batch|plate|lane|run|well|chip|plex|pool|site|cent|clust|leiden|louvain|type|time|day|week|hour|visit|dose|stage"
    r"|group|condition|treat|rep|date"
)
# A column named "patient" or "animal" that holds one of these says what a sample is, and not whose.
_KINDS = re.compile(r"true|false|yes|no|y|n|case|control|ctrl|healthy|patient|mouse|rat|human|wt|ko|male|female")
_NAMES_CELL_TYPES = re.compile(r"cell ?(?:type|ontology|state)|leiden|louvain|seurat|n (?:count|feature) rna|n genes")
_FEWEST_LABELS = 5  # of a column that only its labels show to be a unit
_FEWEST_CELLS = 50
_DETECTED_IN_CELLS, _IN_MANY_CELLS = 0.35, 0.7  # share of the features; the latter among more than `_MANY_CELLS`
_MANY_CELLS = 500


def with_named_groups(dataset: Dataset, choice: Any) -> Dataset:
    """Group the samples as the option says: by a column, by labels, not at all, or by the column that names people."""
    if is_off(choice):
        return dataset
    traits, design = dataset.traits, dataset.design
    if isinstance(choice, list | tuple) and len(choice) == 1:  # as covariates are given
        (choice,) = choice
    if not isinstance(choice, str | int):
        return replace(dataset, design=design.grouped(groups_of(choice, len(traits), dataset.sample_ids)))
    name = _column_of_individuals(traits) if choice == "auto" else _one_column(traits, choice)
    if name is not None:
        design = design.grouped(groups_of(traits[name], len(traits)), name)
        traits = with_categories(traits, [name]) if traits[name].dtype.kind in "iuf" else traits
        _tell_of_column(traits[name], design.groups)
    if choice == "auto":
        _suggest_units(traits.drop(columns=[name] * (name is not None)), design.groups)
    return replace(dataset, design=design, traits=traits)


def with_replicates(dataset: Dataset, pairs: np.ndarray, choice: Any) -> Dataset:
    """Group the (k, 2) `pairs` of replicates too. The dataset itself comes back if that changes nothing."""
    if is_off(choice) or not len(pairs):
        return dataset
    sets = connected(pairs, len(dataset.traits))
    matching = _columns_like(sets, dataset.traits)
    named = next((name for name in matching if _names_unit(name)), None)
    if matching and named is None:
        text = (
            f"Samples of one {' and '.join(matching)} are as alike as technical replicates, but were taken as "
            f"independent replicates of a condition. If they are one sample measured again, add --groups {matching[0]}."
        )
        notes.tell(notes.Note("possible groups", text, "finding"))
        return dataset
    design = dataset.design.grouped(sets, named)
    if design.n_groups == dataset.design.n_groups:
        return dataset
    text = f"Technical replicates were joined, into {design.n_groups:,} groups. --groups none keeps them apart."
    notes.tell(notes.Note("groups", text, "finding"))
    return replace(dataset, design=design)


def are_single_cells(dataset: Dataset) -> bool:
    """Tell whether the samples look like cells, by their ids, their sheet or how few features each one shows."""
    if len(dataset.views) > 1:
        return any(map(are_single_cells, dataset.apart()))
    n, detected = len(dataset.traits), dataset.view.quality.get("share_detected")
    is_sparse = detected is not None and np.median(detected) < (
        _IN_MANY_CELLS if n > _MANY_CELLS else _DETECTED_IN_CELLS
    )
    is_typed = detected is not None and any(_NAMES_CELL_TYPES.search(words_of(name)) for name in dataset.traits)
    is_stored_so = dataset.matrix.density is not None and not (dataset.view.name and dataset.view.is_binary)
    return n >= _FEWEST_CELLS and bool(is_sparse or is_typed or is_stored_so or BARCODE.search(dataset.samples([0])[0]))


def _one_column(traits: pd.DataFrame, choice: object) -> str:
    names = chosen_columns(traits, str(choice), "groups")
    if len(names) != 1:
        raise InputError(
            f"groups must be auto, none or one column, not {choice!r}. Of nested ones, give the outermost."
        )
    return names[0]


def _column_of_individuals(traits: pd.DataFrame) -> str | None:
    """Of the columns that name people or animals and have repeats, return the one with the fewest groups."""
    counts = {
        name: numbered(column).max()
        for name, column in traits.items()
        if _NAMES_INDIVIDUALS.fullmatch(words_of(name)) and _repeats_labels(column)
    }
    return min(counts, key=counts.__getitem__, default=None)


def _repeats_labels(column: pd.Series) -> bool:
    """Tell whether a column holds labels, some of them twice, and not a quantity or the answer to a question."""
    labels = column.dropna().unique()
    if not 1 < len(labels) < column.count() or column.dtype.kind in "bmM":
        return False
    if column.dtype.kind in "iuf":
        return bool((labels == np.round(labels)).all()) and set(labels) != {0, 1}
    said = {str(label).strip().lower() for label in labels}
    return said != {"0", "1"} and not (len(said) < _FEWEST_LABELS and any(map(_KINDS.fullmatch, said)))


def _tell_of_column(column: pd.Series, groups: np.ndarray | None) -> None:
    if groups is None:
        notes.remark("reading", f"No two samples share a value of {column.name!r}, so they are taken as independent.")
        return
    text = f"Took the {groups.max() + 1:,} groups of {column.name!r} as the replicates."
    notes.remark("groups", text)
    if missing := int(column.isna().sum()):
        how = "Each is a group of its own" if np.unique(groups[column.isna()]).size == missing else "They are one group"
        text = f"{column.name!r} is missing for {counted(missing, 'sample')}. {how}."
        notes.tell(notes.Note("groups", text, "finding", tuple(map(str, column.index[column.isna()]))))


def _suggest_units(traits: pd.DataFrame, groups: np.ndarray | None) -> None:
    """Point out the first column that looks like a unit, and joins samples that the `groups` keep apart."""
    measured = [column for _, column in traits.items() if column.dtype.kind in "iuf"]
    for name, column in traits.items():
        if not (_names_unit(name) or column.dtype.kind == "O") or not _repeats_labels(column):
            continue
        if groups is not None and _is_constant_within(pd.Series(groups, column.index), column):
            continue
        if _names_unit(name) or _looks_like_ids(column, measured):
            text = (
                f"Samples share their {name!r} ({column.nunique():,} values). If those that share one are not "
                f"independent, as from one person, animal or library, add --groups {name} (groups= in Python)."
            )
            notes.tell(notes.Note("possible groups", text, "finding"))
            return


def _names_unit(name: str) -> bool:
    said = words_of(name)
    return bool(
        _NAMES_INDIVIDUALS.fullmatch(said) or (_NAMES_UNITS.fullmatch(said) and not _NAMES_EFFECTS.search(said))
    )


def _looks_like_ids(column: pd.Series, measured: list[pd.Series]) -> bool:
    """Tell whether the labels are one stem with numbers, or each has its own value of a quantity such as an age."""
    labels = column.dropna().unique()
    if len(labels) < _FEWEST_LABELS or _NAMES_EFFECTS.search(words_of(column.name)):
        return False
    return len({re.sub(r"\d+", "0", str(label)) for label in labels}) == 1 or any(
        2 * each.nunique() > len(labels) and _is_constant_within(each, column) for each in measured
    )


def _is_constant_within(values: pd.Series, labels: Any) -> bool:
    return bool(values.groupby(np.asarray(labels, dtype=object)).nunique().max() <= 1)


def _columns_like(sets: np.ndarray, traits: pd.DataFrame) -> list[str]:
    """Return the columns of labels whose levels are the sets of replicates, each alone or all crossed."""
    replicated = np.bincount(sets)[sets] > 1
    steady = [name for name, each in traits.items() if each.dtype.kind in "Ob" and _is_constant_within(each, sets)]

    def are_the_sets(names: list[str]) -> bool:
        cells = traits.groupby(names, observed=True, dropna=False).ngroup().to_numpy()
        return bool((np.bincount(cells)[cells] == np.bincount(sets)[sets])[replicated].all())

    if alone := [name for name in steady if are_the_sets([name])]:
        return alone
    steady = [name for name in steady if traits[name].nunique() > 1]
    is_crossed = steady and math.prod(traits[steady].nunique().tolist()) <= sets.max() + 1
    return steady if is_crossed and are_the_sets(steady) else []
