"""What goes into model.npz, and how it comes back. docs/internals/saving.md describes the format."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from loadstone.dataset.covariates import Coding, Covariate
from loadstone.dataset.standardization import Scaling
from loadstone.fitting.bridges import Bridges
from loadstone.fitting.scorer import Scorer
from loadstone.matrix.view import strips_of
from loadstone.meaning.traits import encode
from loadstone.model.orientation import factor_names
from loadstone.notes import Note
from loadstone.numerics.deferred import Deferred
from loadstone.observations.curve import Curve
from loadstone.observations.observation import Observation
from loadstone.options import declared
from loadstone.preprocessing.depth import DepthReference
from loadstone.preprocessing.feature_keys import FeatureKeys
from loadstone.preprocessing.normal_ranks import NormalRanks
from loadstone.preprocessing.steps import NORMALISED, Preprocessing
from loadstone.projection import Projector
from loadstone.results import Results, notes_table
from loadstone.saving.model_file import opened_model, write_model
from loadstone.solvers.factors import Factors
from loadstone.solvers.predictive import Training

# How the names of the projector's arrays begin.
_PARTS = ("keys", "depth", "ranks", "scaling", "preprocessing", "scorer", "predictive", "gaps", "view", "bridge")


def store(results: Results, projector: Projector, path: Path) -> None:
    """Write all that `restore` needs."""
    scorer, views = projector.scorer, []
    entries: dict[str, Any] = {
        "sample_ids": results.scores.index.to_numpy(dtype=object),
        "feature_ids": results.loadings.index.to_numpy(dtype=object),
    }
    parts: list[tuple[str, Any]] = [("scaling", scorer.scaling), ("predictive", scorer.predictive())]
    parts += [("bridges", bridges := projector.bridges), ("scorer", scorer), ("scorer", scorer.factors)]
    for v, ((name, steps), seen) in enumerate(zip(projector.views.items(), scorer.observations, strict=True)):
        own = {"keys": steps.keys, "depth": steps.reference, "ranks": steps.ranks, "preprocessing": steps, "gaps": seen}
        parts += [(_view_prefix(v) + prefix, part) for prefix, part in own.items()]
        gaps = {"curve": seen.curve and asdict(seen.curve), "absent": seen.absent}
        views.append({"name": name, "preprocessing": _fields_of(steps, str | int | float | tuple), "gaps": gaps})
        if bridges:
            entries |= {f"bridge{v}_axes": bridges.axes[v], f"bridge{v}_coordinates": bridges.coordinates[v]}
    for prefix, part in parts:
        entries |= {f"{prefix}_{name}": array for name, array in _fields_of(part, np.ndarray).items()}
    for name, kind in declared(type(results)).items():
        if (table := getattr(results, name)) is not None:
            stored = _indexed(table, pd.RangeIndex(len(table))) if kind.axis else table
            entries[name] = table.to_numpy() if kind.by_factor else stored
    header = {
        "run": results.run,
        "verdict": results.verdict,
        "views": views,
        "covariates": [asdict(covariate) for covariate in scorer.coding.covariates],
    }
    write_model(path, header, entries)


def restore(path: Path, cls: type[Results]) -> dict[str, Any]:
    """Return the fields of `cls` that were stored, and the projector."""
    with opened_model(path) as (version, header, entries):
        if version == 1:
            entries["notes"] = _notes_of_version_1(header["run"], entries["findings"])
            _link_as_version_2(header["run"], entries)
            entries["factors"] = entries["factors"].assign(agreement_line=np.nan, made_by="", reason="", gradient="")
        ids = {axis: pd.Index(entries[f"{axis}_ids"].tolist(), name=axis) for axis in ("sample", "feature")}
        tables, names = {}, factor_names(len(entries["factors"]))
        for name, kind in declared(cls).items():
            if name not in entries and (version < kind.since or getattr(cls, name, ...) is None):
                continue
            tables[name] = table = entries[name]
            if kind.by_factor:
                tables[name] = pd.DataFrame(table, ids[kind.axis], names, copy=False)
            elif kind.axis:
                tables[name] = _indexed(table, ids[kind.axis]) if table.shape[1] else pd.DataFrame(index=ids[kind.axis])
        projector = _projector(header, entries)
        _require_consistent(projector, *tables["loadings"].shape)
        return {**tables, "run": header["run"], "verdict": tuple(header["verdict"]), "projector": projector}


def restore_projector(path: Path) -> tuple[Projector, pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """Return the projector and the tables of samples, factors and views, which is all that a projection needs."""
    with opened_model(path, (*_PARTS, "samples", "factors", "views")) as (_, header, entries):
        projector, factors = _projector(header, entries), entries["factors"]
        _require_consistent(projector, len(projector.scorer.scaling.deviations), len(factors))
        return projector, entries["samples"][["weight", "misfit"]], factors, entries.get("views")


def _notes_of_version_1(run: dict[str, Any], findings: pd.DataFrame) -> pd.DataFrame:
    """Version 1 has a table of findings and warnings, and lists of the other sentences in its record."""
    lists = {"reading": "read_notes", "preprocessing": "preprocessing_notes", "subsample": "subsample_notes"}
    remarks = [Note(kind, text) for kind, key in lists.items() for text in run[key]]
    found = [Note(kind, text, "warning" if kind == "warning" else "finding") for kind, text in findings.to_numpy()]
    return notes_table([*remarks, *found])


def _link_as_version_2(run: dict[str, Any], entries: dict[str, Any]) -> None:
    """Version 1 took every sample as independent, and knew no survival times."""
    for name in ("associations", "module_associations"):
        links = entries[name]
        entries[name] = links.assign(marked_level=links["highest_level"], comparison="samples", n_groups=links["n"])
    tested = entries["associations"].query("source == 'trait'")["trait"].unique()
    untested = {name: encode(column) for name, column in entries["traits"].drop(columns=tested).items()}
    reasons = {
        name: each if isinstance(each, str) else "ruled out by the covariates" for name, each in untested.items()
    }
    run |= {"groups": None, "survival": {}, "one_group_factors": {}, "protected": {}, "untested_traits": reasons}


def _fields_of(part: Any, kind: Any) -> dict[str, Any]:
    values = {field.name: getattr(part, field.name) for field in fields(part)} if part else {}
    return {name: value for name, value in values.items() if isinstance(value, kind)}


def _indexed(table: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """Return the table under another index. Before pandas 3, `set_axis` would copy the values."""
    table = table.copy(deep=False)
    table.index = index
    return table


def _view_prefix(view: int) -> str:
    return f"view{view}_" if view else ""


def _projector(header: dict[str, Any], entries: dict[str, Any]) -> Projector:
    def arrays(prefix: str) -> dict[str, Any]:
        return {name.removeprefix(prefix): entry for name, entry in entries.items() if name.startswith(prefix)}

    def with_tuples(values: dict[str, Any]) -> dict[str, Any]:
        return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}

    views, observations, model = {}, [], arrays("scorer_")
    coding = Coding(tuple(Covariate(**with_tuples(covariate)) for covariate in header["covariates"]))
    scaling, score_map, factors = Scaling(**arrays("scaling_")), model.pop("score_map"), Factors(**model)
    if "views" in header:
        stored, predictive = header["views"], Deferred.ready(Factors(**arrays("predictive_")))
    else:  # version 1 had one view, took gaps to be at random, and kept nothing of the data but its factors
        stored = [{"name": "data", "preprocessing": header["preprocessing"], "gaps": {"curve": None, "absent": ()}}]
        predictive = Deferred(Training.without_data(factors, scaling, len(entries["samples"])).predictive)
    for v, view in enumerate(stored):
        own, gaps = _view_prefix(v), view["gaps"]
        settings = with_tuples(view["preprocessing"]) | arrays(f"{own}preprocessing_")
        reference = DepthReference(**arrays(f"{own}depth_")) if settings["transform"] in NORMALISED else None
        settings["ranks"] = NormalRanks(**arrays(f"{own}ranks_")) if settings["transform"] == "rank" else None
        views[view["name"]] = Preprocessing(keys=FeatureKeys(**arrays(f"{own}keys_")), reference=reference, **settings)
        curve = gaps["curve"] and Curve(**gaps["curve"])
        observations.append(Observation(curve=curve, absent=tuple(gaps["absent"]), **arrays(f"{own}gaps_")))
    scorer = Scorer(
        scaling=scaling,
        coding=coding,
        score_map=score_map,
        factors=factors,
        predictive=predictive,
        observations=tuple(observations),
        starts=tuple(span.start for span in strips_of([int(steps.analysed.sum()) for steps in views.values()])),
    )
    if len(views) == 1:
        return Projector(views=views, scorer=scorer)
    axes, places = (tuple(entries[f"bridge{v}_{x}"] for v in range(len(views))) for x in ("axes", "coordinates"))
    return Projector(views=views, scorer=scorer, bridges=Bridges(axes=axes, coordinates=places, **arrays("bridges_")))


def _require_consistent(projector: Projector, p: int, q: int) -> None:
    """Find out now, and not in the middle of a projection, if the arrays do not belong together."""
    scorer, sizes = projector.scorer, [int(steps.analysed.sum()) for steps in projector.views.values()]
    active, k = len(scorer.scaling.active), 1 + sum(len(each.centre) for each in scorer.coding.covariates)
    found = [sum(sizes), scorer.scaling.coefficients.shape, scorer.scaling.deviations.shape]
    found += [scorer.score_map.shape, len(scorer.factors.loadings), scorer.factors.unique_variances.shape]
    found += [len(scorer.predictive().loadings)]
    expected = [p, (p, k), (p,), (active, q), active, (active,), active]
    for steps, seen, size in zip(projector.views.values(), scorer.observations, sizes, strict=True):
        steps.take(np.arange(len(steps.keys.ids)))
        found.append(seen.take(np.arange(size)).blocks.shape[1])
        expected.append(len(seen.absent))
    if found != expected:
        raise ValueError("its arrays differ in size")
