"""Several matrices of the same samples: each is read in its own way, and their samples are joined by id."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from loadstone import notes
from loadstone.errors import InputError, listed
from loadstone.numerics.frames import are_views
from loadstone.options import Unnamed, for_view, require_views
from loadstone.reading.direction import Hints
from loadstone.reading.feature_types import ASSAYS, by_type, one_type
from loadstone.reading.modalities import modalities
from loadstone.reading.overlap import spelled_as
from loadstone.reading.profiles import Profiles, numbered_ids
from loadstone.reading.read import hints_of, matrix_profiles, sheets_of
from loadstone.reading.sheet_keys import Sheet
from loadstone.reading.sheets import join

_NOT_IN_A_NAME = frozenset(":/\\=,")


@dataclass(frozen=True, slots=True, eq=False)
class Study:
    """Named views, and the annotations of every sample that any of them holds."""

    views: dict[str, Profiles]
    samples: pd.DataFrame

    def label(self, view: str) -> str:
        """What a view is called in messages and ids: nothing, if it is the only one."""
        return view if len(self.views) > 1 else ""


def read_views(
    data: Any,
    *,
    samples: Any = None,
    features: Any = None,
    samples_in: Any = None,
    layer: Any = None,
    sample_id_column: str | None = None,
    feature_id_column: Any = None,
    known_features: Iterable[str] = (),
    splits: bool = True,
) -> Study:
    """Read one matrix, a dict of them or a MuData. The options are as in `read`, or else dicts of those by view.

    A matrix with several types of feature gives a view for each, if it `splits`.
    """
    sources, shared = _sources(data)
    with notes.collected() as about_sheets:
        sample_sheets = sheets_of(samples, "sample")
    known = list(map(str, known_features))
    found: dict[str, dict[str, Profiles]] = {}

    def read_one(name: str) -> dict[str, Profiles]:
        sheets = {"sample": sample_sheets, "feature": notes.collected()(sheets_of)(for_view(features, name), "feature")}
        hints = hints_of(for_view(samples_in, name), sheets, known)
        others = [profiles.sample_ids for each in found.values() for profiles in each.values()]
        hints = replace(hints, others=others, every_type=splits)
        with notes.about(name * (len(sources) > 1)):
            parts = _of_source(name, sources[name], hints, for_view(layer, name))
            for own in parts if len(sources) == 1 and isinstance(layer, Mapping) else ():
                if own != name and own in layer:  # a type of feature with a layer of its own
                    again = notes.collected()(_of_source)(name, sources[name], hints, layer[own])
                    parts[own] = again[own]
        return parts if len(sources) == 1 or len(parts) == 1 else {Unnamed(f"{name}.{x}"): parts[x] for x in parts}

    for name in list(sources)[:-1]:
        with suppress(InputError):  # it is read again below, when the others' ids may show which way round it is
            found[name] = read_one(name)
    for name in reversed(sources):
        found[name] = found.get(name) or read_one(name)
    views = {view: profiles for name in sources for view, profiles in found[name].items()}
    require_views({"features": features, "feature_id_column": feature_id_column}, views)
    require_views({"samples_in": samples_in}, sources)
    require_views({"layer": layer}, sources if len(sources) > 1 else sources | views)

    for note in about_sheets:
        notes.tell(note)
    views = _spelled_alike(views)
    study = Study(views, _annotations(views, shared))
    if sample_sheets or sample_id_column:
        study = replace(study, samples=join(study.samples, sample_sheets, "sample", sample_id_column))
    return replace(study, views=_with_feature_sheets(study, features, feature_id_column))


def _sources(data: Any) -> tuple[dict[str, Any], list[pd.DataFrame]]:
    """Return what each view is read from, and any tables of annotations that belong to all the views."""
    given = data if are_views(data) else {Unnamed.of(data): data}
    if not given:
        raise InputError("The dict of views is empty. Give each table under its name, such as {'rna': counts}.")
    sources, shared = {}, []
    for name, source in given.items():
        if (found := modalities(source)) is not None:
            shared.append(found[1])
        parts = {Unnamed(own): each for own, each in found[0].items()} if found else {name: source}
        for own, each in ({name: parts[name]} if name in parts else parts).items():
            if own in sources:
                raise InputError(f"Two views are called {own!r}. Give each a name of its own, as NAME=FILE.")
            sources[own] = each
    for name in sources if len(sources) > 1 else ():
        if not (isinstance(name, str) and name.isprintable() and name.strip() and _NOT_IN_A_NAME.isdisjoint(name)):
            raise InputError(f"A view's name must be text without : / \\ = or a comma, such as 'rna', not {name!r}.")
    return sources, shared


def _of_source(name: str, source: Any, hints: Hints, layer: str | None) -> dict[str, Profiles]:
    if isinstance(source, Profiles):  # they were read before
        for text in source.notes:
            notes.remark("reading", text)
        for note in source.set_aside:
            notes.tell(note)
    if layer in ASSAYS:
        profiles = matrix_profiles(source, replace(hints, every_type=True), None)
        return {name: one_type(profiles, layer, profiles.source or "The data")}
    profiles = matrix_profiles(source, hints, layer)
    types = by_type(profiles, "" if isinstance(name, Unnamed) else name) if hints.every_type else {}
    if len(types) > 1:
        return {Unnamed(own): each for own, each in types.items()}
    return {name: next(iter(types.values()), profiles)}


def _spelled_alike(views: dict[str, Profiles]) -> dict[str, Profiles]:
    """Give each sample the id that it has in the first view that holds it."""
    (first, *others), alike = views, dict(views)
    known = views[first].sample_ids
    for name in others:
        with notes.about(name):
            alike[name] = replace(views[name], sample_ids=spelled_as(known, views[name].sample_ids))
        known = known.union(alike[name].sample_ids, sort=False)
    return alike


def _annotations(views: dict[str, Profiles], shared: list[pd.DataFrame]) -> pd.DataFrame:
    """Return a row for each sample, in the order in which they first come.

    A column on which some views disagree, such as each one's total count, is kept for each under ``view:column``.
    """
    tables = {name: each.sample_annotations.set_axis(each.sample_ids) for name, each in views.items()}
    first, *others = tables.values()
    if not (others or shared):
        return first
    _require_ids(views)
    ids = first.index.append([table.index for table in others]).unique()
    columns = {name: column[~column.index.duplicated()] for table in shared for name, column in table.items()}
    for name in dict.fromkeys(name for table in tables.values() for name in table if name not in columns):
        columns |= _reconciled(name, {view: table[name] for view, table in tables.items() if name in table})
    return pd.DataFrame({name: column.reindex(ids) for name, column in columns.items()}, index=ids)


def _reconciled(name: Any, versions: dict[str, pd.Series]) -> Iterator[tuple[Any, pd.Series]]:
    known = pd.concat([each.dropna() for each in versions.values() if each.count()] or versions.values())
    merged = known[~known.index.duplicated()]
    if (known.astype(str).to_numpy() == merged.astype(str).reindex(known.index).to_numpy()).all():
        yield name, merged
    else:
        yield from ((f"{view}:{name}", each) for view, each in versions.items())


def _require_ids(views: dict[str, Profiles]) -> None:
    """Refuse arrays of different lengths, whose rows were only numbered."""
    sizes = {name: len(each.sample_ids) for name, each in views.items() if _are_numbered(each)}
    if len(set(sizes.values())) > 1:
        raise InputError(
            f"The views {listed(list(sizes))} have no sample ids, and {listed([f'{n:,}' for n in sizes.values()])} "
            "rows. Nothing tells which rows are one sample. Give DataFrames or AnnData, whose rows have ids."
        )


def _are_numbered(profiles: Profiles) -> bool:
    """Whether neither side had ids, so that the reader made them up."""
    sides = ("sample", profiles.sample_ids), ("feature", profiles.feature_ids)
    return all(ids[0] == f"{noun}_1" and ids.equals(numbered_ids(noun, len(ids))) for noun, ids in sides)


def _with_feature_sheets(study: Study, features: Any, heading: Any) -> dict[str, Profiles]:
    """Join each view's own sheet. One that was given for all the views need not match every one of them."""
    views, refusals = dict(study.views), []
    for name, profiles in study.views.items():
        try:
            with notes.about(study.label(name)):
                sheets: Collection[Sheet] = sheets_of(for_view(features, name), "feature")
                if sheets or for_view(heading, name):
                    joined = join(profiles.feature_annotations, list(sheets), "feature", for_view(heading, name))
                    views[name] = replace(profiles, feature_annotations=joined)
        except InputError as error:
            refusals.append(error)
            if isinstance(features, Mapping) and name in features:
                raise
    if refusals and views == study.views:
        raise refusals[0]
    return views


def source_paths(data: Any) -> list[Path]:
    """Return the files among some data or sheets, each of which may be a dict by view."""
    sources = data.values() if are_views(data) else [data]
    found = (source.source if isinstance(source, Profiles) else source for source in sources)
    return [Path(each).expanduser().absolute() for each in found if isinstance(each, str | os.PathLike)]
