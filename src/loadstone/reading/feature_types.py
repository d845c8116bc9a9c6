"""One matrix that holds several types of feature, as those of 10x Genomics do. Each type has a scale of its own."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from loadstone import notes
from loadstone.errors import InputError, counted, examples, listed
from loadstone.matrix import as_matrix
from loadstone.matrix.products import COLUMNS
from loadstone.reading.profiles import Profiles, set_aside

EXPRESSION = "Gene Expression"
# The types that measure a cell, with their views' names. Guides, hashtags and controls only label it.
ASSAYS = {
    **dict.fromkeys([EXPRESSION, "GEX"], "rna"),
    **dict.fromkeys(["Antibody Capture", "Protein Expression", "ADT"], "protein"),
    **dict.fromkeys(["Peaks", "ATAC"], "atac"),
}
_HEADINGS = ("feature_types", "feature_type")  # scanpy's and Cell Ranger's; CELLxGENE's holds biotypes, and no assay


def one_type(profiles: Profiles, kind: str | None, source: object) -> Profiles:
    """Keep the features of one type: that which is named, or else the genes."""
    types = _types(profiles.feature_annotations)
    known = list(types.unique())
    chosen = kind or (EXPRESSION if EXPRESSION in known else known[0])
    if chosen not in known:
        raise InputError(f"{source} has no features of type {chosen!r}. Choose from {examples(known, 20)}.")
    _set_aside_others(types, [chosen])
    return _with_features(profiles, (types == chosen).to_numpy())


def assay_masks(annotations: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the (p,) mask of each assay's features, by the name of its view. With one type of feature, none."""
    types = _types(annotations)
    kinds = types.unique()
    return {ASSAYS[kind]: (types == kind).to_numpy() for kind in kinds if kind in ASSAYS and len(kinds) > 1}


def by_type(profiles: Profiles, wanted: str) -> dict[str, Profiles]:
    """Return a view for each of the `assay_masks`, or only for the one whose name is `wanted`."""
    if not (masks := assay_masks(profiles.feature_annotations)):
        return {}
    masks, types = {wanted: masks[wanted]} if wanted in masks else masks, _types(profiles.feature_annotations)
    kinds = {name: types[mask].iloc[0] for name, mask in masks.items()}
    _set_aside_others(types, kinds.values())
    if len(masks) > 1:
        views = listed([f"{name} ({mask.sum():,} of {kinds[name]!r})" for name, mask in masks.items()])
        notes.remark("reading", f"Took each type of feature as a view: {views}. --layer chooses one type alone.")
    return {name: _with_features(profiles, mask) for name, mask in masks.items()}


def _types(annotations: pd.DataFrame) -> pd.Series:
    headings = [heading for heading in _HEADINGS if heading in annotations]
    return annotations[headings[0]].astype(str) if headings else pd.Series(EXPRESSION, annotations.index)


def _set_aside_others(types: pd.Series, chosen: Collection[str]) -> None:
    if len(others := types[~types.isin(chosen)]):
        which = f"the type{'s' * (len(chosen) > 1)} {listed([repr(kind) for kind in chosen])}"
        left = f"{counted(len(others), 'feature')} of {examples(others.unique())}"
        text = f"Took {which}, and set aside {left}; --layer chooses another."
        set_aside("feature", others.index, f"not of {which}", text)


def _with_features(profiles: Profiles, wanted: np.ndarray) -> Profiles:
    if wanted.all():
        return profiles
    values, annotations = profiles.values, profiles.feature_annotations[wanted]
    is_loaded = sparse.issparse(values) or isinstance(values, np.ndarray)
    values = values[:, wanted] if is_loaded else as_matrix(values).take(np.flatnonzero(wanted), COLUMNS)
    return replace(profiles, values=values, feature_ids=profiles.feature_ids[wanted], feature_annotations=annotations)
