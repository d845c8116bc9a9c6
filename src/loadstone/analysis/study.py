"""The data of one analysis: read, annotated and preprocessed, with all that can be refused before the fit."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from loadstone.analysis.annotations import chosen_columns, display_names, plain, with_categories
from loadstone.analysis.options import Options
from loadstone.errors import InputError, counted, examples
from loadstone.estimators.inputs import Data, warn
from loadstone.matrix import Matrix
from loadstone.meaning.gene_matching import match_gene_sets
from loadstone.preprocessing.recognition import MANY_FEATURES
from loadstone.preprocessing.steps import Prepared, prepare
from loadstone.reading.profiles import Profiles
from loadstone.reading.read import read, read_gene_sets

GeneSets = Mapping[str, Sequence[str]]
FEWEST_SAMPLES = 3  # any two samples lie on one line
# Matches a trait's name in lower case, with spaces between its words. "donor age" and "cells per well" do not match.
_NAMES_GROUPS = re.compile(
    r"(?!.*\b(?:per|of|on|to|at|in|since|n|num)\b.)(?:.* |seq|lib)?(?:batch|plate|lane|run|site|cent(?:er|re)|lab|donor"
    r"|patient|subject|individual|participant|animal|mouse|litter|cage|family|cohort|chip|slide|flow ?cell|pool|plex"
    r"|well|block|operator|technician|instrument|machine|kit|lot|cluster|replicate) ?(?:id|no|nr|num|number|code)?"
)
_MOST_GROUPS = 2 / 3  # of the samples; patients seen twice make a half
_FEW_LEVELS = 12


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Study:
    """The n samples and the p features that are fitted."""

    data: Data
    prepared: Prepared
    traits: pd.DataFrame
    feature_annotations: pd.DataFrame
    feature_names: np.ndarray  # for people to read
    covariates: pd.DataFrame | None
    gene_sets: GeneSets | None

    @property
    def is_wide(self) -> bool:
        """Whether there are features enough to measure each sample's noise and quality."""
        return self.data.raw.shape[1] >= MANY_FEATURES


def input_paths(*sources: Any) -> tuple[Path, ...]:
    """Return the files among the things that an analysis reads."""
    found = (source.source if isinstance(source, Profiles) else source for source in sources)
    return tuple(Path(each).expanduser().absolute() for each in found if isinstance(each, str | os.PathLike))


def gene_sets_of(source: Any) -> GeneSets | None:
    """Return the sets in a GMT file, or those that were given as a mapping."""
    if isinstance(source, str | os.PathLike):
        return read_gene_sets(source)
    if source is not None and not isinstance(source, Mapping):
        raise InputError(f"gene_sets must be a GMT file or a dict of lists of genes, not a {type(source).__name__}.")
    return source


def read_profiles(data: Any, options: Options) -> Profiles:
    """Read the matrix and its sheets, and settle the annotations' types."""
    profiles = read(
        data, samples=options.samples, features=options.features, samples_in=options.samples_in, layer=options.layer
    )
    n, p = profiles.values.shape
    if n < FEWEST_SAMPLES or p < 2:
        raise InputError(
            f"The data hold {counted(n, 'sample')} and {counted(p, 'feature')}, but factors need at least "
            f"{FEWEST_SAMPLES} samples and 2 features. If the table was read the wrong way round, set --samples-in."
        )
    traits = with_categories(plain(profiles.sample_annotations), options.categorical)
    traits, notes = _with_coded_groups(traits, chosen_columns(traits, options.covariates, "covariates"))
    annotations = plain(profiles.feature_annotations)
    return replace(profiles, sample_annotations=traits, feature_annotations=annotations, notes=profiles.notes + notes)


def _with_coded_groups(traits: pd.DataFrame, covariates: list[str]) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Make categories of the whole numbers whose names say that they label groups. Also return notes."""
    groups, notes = [], []
    for name, column in traits.items():
        words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
        is_named = _NAMES_GROUPS.fullmatch(words)
        if column.dtype.kind not in "iuf" or not (is_named or name in covariates):
            continue
        levels = column.dropna().unique()
        if not 1 < len(levels) <= _MOST_GROUPS * column.count() or (levels != np.round(levels)).any():
            continue
        if is_named:
            groups.append(name)
            notes.append(f"Took {name!r} as {len(levels):,} groups, by its name. Rename it if it is a quantity.")
        elif 2 < len(levels) <= _FEW_LEVELS:
            notes.append(
                f"Took the covariate {name!r} as a number, so only a slope is removed. If its {len(levels)} values "
                f"label groups, add --categorical {name} (categorical= in Python)."
            )
    return with_categories(traits, groups), tuple(notes)


def prepare_study(
    raw: Matrix, move: Callable[[Matrix], Matrix], profiles: Profiles, gene_sets: GeneSets | None, options: Options
) -> Study:
    """Preprocess `raw`, which holds the values of `profiles`, label what is left and `move` it to its device."""
    prepared = prepare(
        raw,
        profiles.sample_ids,
        profiles.feature_ids,
        transform=options.transform,
        min_detected=options.min_detected,
        top=options.top,
    )
    sample_ids = profiles.sample_ids.rename("sample")
    if prepared.preprocessing.transform != "none" and (blank := prepared.blank).size:
        warn(
            f"Nothing is detected in {counted(blank.size, 'sample')}: {examples(sample_ids[blank])}. "
            "Such a sample has failed, and its scores mean nothing. Leave it out."
        )
    feature_ids = profiles.feature_ids[prepared.positions].rename("feature")
    traits = profiles.sample_annotations.set_axis(sample_ids)
    annotations = profiles.feature_annotations.iloc[prepared.positions].set_axis(feature_ids)
    if gene_sets is not None:
        match_gene_sets(feature_ids, gene_sets, annotations)  # refuses sets that name other genes
    covariates = chosen_columns(traits, options.covariates, "covariates")
    return Study(
        data=Data(raw=move(prepared.matrix), sample_ids=sample_ids, feature_ids=feature_ids),
        prepared=prepared,
        traits=traits,
        feature_annotations=annotations,
        feature_names=display_names(annotations),
        covariates=traits[covariates] if covariates else None,
        gene_sets=gene_sets,
    )
