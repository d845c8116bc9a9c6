"""What goes into model.npz, and how it comes back. docs/outputs.md describes the format."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from loadstone.analysis.projection import Projector
from loadstone.dataset.covariates import Coding, Covariate
from loadstone.dataset.standardization import Scaling
from loadstone.estimators.base import factor_names
from loadstone.fitting.scorer import Scorer
from loadstone.preprocessing.depth import DepthReference
from loadstone.preprocessing.feature_keys import FeatureKeys
from loadstone.preprocessing.steps import NORMALISED, Preprocessing
from loadstone.results import Results
from loadstone.saving.model_file import opened_model, write_model

_TABLES = [field.name for field in fields(Results) if field.name not in ("verdict", "run")]
_OPTIONAL = ("standard_errors", "selection_frequency", "inclusion", "path")
# The ids are stored once. Tables with a column for each factor are plain arrays.
_BY_FACTOR = ("loadings", "scores", "standard_errors", "selection_frequency", "inclusion")
_BY_SAMPLE = ("scores", "samples", "traits", "quality", "module_scores")
_BY_FEATURE = ("features", "feature_annotations", "pca", *(name for name in _BY_FACTOR if name != "scores"))
_PARTS = ("keys", "depth", "scaling", "preprocessing", "scorer")
_SETTINGS: tuple[str, ...] = ("transform", "pseudocount", "zero_is_gap", "allowance", "had_negatives")
_SETTINGS += ("recognised", "whole", "peak", "level_range")


def store(results: Results, projector: Projector, path: Path) -> None:
    """Write all that `restore` needs."""
    preprocessing, scorer = projector.preprocessing, projector.scorer
    entries: dict[str, Any] = {
        "sample_ids": results.scores.index.to_numpy(dtype=object),
        "feature_ids": results.loadings.index.to_numpy(dtype=object),
    }
    parts = preprocessing.keys, preprocessing.reference, scorer.scaling, preprocessing, scorer
    for prefix, part in zip(_PARTS, parts, strict=True):
        arrays = {field.name: getattr(part, field.name) for field in fields(part)} if part else {}
        entries |= {f"{prefix}_{name}": array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    for name in _TABLES:
        if (table := getattr(results, name)) is not None:
            if name in _BY_FACTOR:
                table = table.to_numpy()
            elif name in _BY_SAMPLE or name in _BY_FEATURE:
                table = _indexed(table, pd.RangeIndex(len(table)))
            entries[name] = table
    header = {
        "run": results.run,
        "verdict": results.verdict,
        "preprocessing": {name: getattr(preprocessing, name) for name in _SETTINGS},
        "covariates": [asdict(covariate) for covariate in scorer.coding.covariates],
    }
    write_model(path, header, entries)


def restore(path: Path) -> dict[str, Any]:
    """Return the fields of the `Analysis` that was stored."""
    with opened_model(path) as (header, entries):
        samples, features = (pd.Index(entries[f"{noun}_ids"].tolist(), name=noun) for noun in ("sample", "feature"))
        tables: dict[str, Any] = {name: entries.get(name) if name in _OPTIONAL else entries[name] for name in _TABLES}
        for name in (*_BY_SAMPLE, *_BY_FEATURE):
            ids, table = samples if name in _BY_SAMPLE else features, tables[name]
            if isinstance(table, np.ndarray):
                tables[name] = pd.DataFrame(table, ids, factor_names(len(tables["factors"])), copy=False)
            elif table is not None:
                tables[name] = _indexed(table, ids) if table.shape[1] else pd.DataFrame(index=ids)
        for name in ("features", "positions"):
            tables["modules"][name] = [tuple(members.tolist()) for members in tables["modules"][name]]
        projector = _projector(header, entries)
        _require_consistent(projector, *tables["loadings"].shape)
        return {**tables, "run": header["run"], "verdict": tuple(header["verdict"]), "projector": projector}


def restore_projector(path: Path) -> tuple[Projector, pd.DataFrame, pd.DataFrame]:
    """Return the projector and the tables of samples and of factors, which is all that a projection needs."""
    with opened_model(path, (*_PARTS, "samples", "factors")) as (header, entries):
        projector, factors = _projector(header, entries), entries["factors"]
        _require_consistent(projector, len(projector.scorer.scaling.deviations), len(factors))
        return projector, entries["samples"][["weight", "misfit"]], factors


def _indexed(table: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """Return the table under another index. Before pandas 3, `set_axis` would copy the values."""
    table = table.copy(deep=False)
    table.index = index
    return table


def _projector(header: dict[str, Any], entries: dict[str, Any]) -> Projector:
    def arrays(prefix: str) -> dict[str, Any]:
        return {
            name.removeprefix(f"{prefix}_"): entry for name, entry in entries.items() if name.startswith(f"{prefix}_")
        }

    def with_tuples(values: dict[str, Any]) -> dict[str, Any]:
        return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}

    settings = with_tuples(header["preprocessing"])
    reference = DepthReference(**arrays("depth")) if settings["transform"] in NORMALISED else None
    coding = Coding(tuple(Covariate(**with_tuples(covariate)) for covariate in header["covariates"]))
    return Projector(
        preprocessing=Preprocessing(
            keys=FeatureKeys(**arrays("keys")), reference=reference, **settings, **arrays("preprocessing")
        ),
        scorer=Scorer(scaling=Scaling(**arrays("scaling")), coding=coding, **arrays("scorer")),
    )


def _require_consistent(projector: Projector, p: int, q: int) -> None:
    """Find out now, and not in the middle of a projection, if the arrays do not belong together."""
    preprocessing, scorer = projector.preprocessing, projector.scorer
    preprocessing.take(np.arange(len(preprocessing.keys.ids)))
    active, k = len(scorer.scaling.active), 1 + sum(len(each.centre) for each in scorer.coding.covariates)
    found = [int(preprocessing.analysed.sum()), scorer.scaling.coefficients.shape, scorer.scaling.deviations.shape]
    found += [scorer.score_map.shape, scorer.loadings.shape, scorer.unique_variances.shape]
    if found != [p, (p, k), (p,), (active, q), (active, q), (active,)]:
        raise ValueError("its arrays differ in size")
