"""Results in the slots of an AnnData where scanpy looks for them."""

from typing import Any

import numpy as np

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.options import Unnamed
from loadstone.preprocessing.counterparts import counterparts
from loadstone.preprocessing.feature_keys import FeatureKeys
from loadstone.projection import Projector
from loadstone.reading.feature_types import assay_masks
from loadstone.results import Results

_PARAMETERS = ("method", "scale", "transform", "rotation", "penalty", "strength", "sample_noise", "seed", "command")


def annotate(results: Results, projector: Projector, data: Any, key: str) -> None:
    """Fill an AnnData; or a MuData and its modalities, or a dict of AnnData, each with its own view."""
    parts = dict(data.mod) if hasattr(data, "obsmap") else data if isinstance(data, dict) else None
    if parts is None:
        _require_slots(data)
        _fill(results, projector, data, _positions(projector, data), key)
        return
    tables = {name if parts is data else Unnamed(name): _keys(_require_slots(part)) for name, part in parts.items()}
    columns = {name: np.full(len(keys.ids), -1) for name, keys in tables.items()}
    for view, name in counterparts(tables, projector.fitted_keys).items():
        columns[name] = _within(projector, view, tables[name])
        _fill(results, projector, parts[name], columns[name], key)
    if parts is not data:
        whole = np.full(data.n_vars, -1)
        for name, own in columns.items():
            places = np.ravel(data.varmap[name]).astype(np.intp)  # from 1, and 0 for the other modalities' features
            whole[places > 0] = own[places[places > 0] - 1]
        _fill(results, projector, data, whole, key)


def _require_slots(adata: Any) -> Any:
    if not hasattr(adata, "obsm"):
        raise InputError(f"Results can be written into an AnnData, but not into a {type(adata).__name__}.")
    return adata


def _keys(adata: Any, wanted: np.ndarray | slice = slice(None)) -> FeatureKeys:
    return FeatureKeys.of(adata.var_names[wanted])


def _positions(projector: Projector, adata: Any) -> np.ndarray:
    """Return where each feature of an AnnData is among the fitted ones, or −1. Each type of feature is one view's."""
    masks = assay_masks(adata.var) if len(projector.views) > 1 else {}
    masks = masks or {"the AnnData": np.ones(adata.n_vars, dtype=bool)}
    tables: dict[str, FeatureKeys] = {Unnamed(name): _keys(adata, mask) for name, mask in masks.items()}
    columns = np.full(adata.n_vars, -1)
    for view, name in counterparts(tables, projector.fitted_keys).items():
        columns[masks[name]] = _within(projector, view, tables[name])
    return columns


def _within(projector: Projector, view: str, keys: FeatureKeys) -> np.ndarray:
    own = keys.positions_in(projector.fitted_keys[view])
    return np.where(own < 0, -1, own + projector.span(view).start)


def _fill(results: Results, projector: Projector, adata: Any, columns: np.ndarray, key: str) -> None:
    """Write the slots. `columns` are the positions of its features among the fitted ones."""
    rows = results.scores.index.get_indexer(adata.obs_names)
    for noun, positions, ours, theirs in (
        ("sample", rows, results.scores.index, adata.obs_names),
        ("feature", columns, results.loadings.index, adata.var_names),
    ):
        if (positions < 0).all():
            raise InputError(
                f"The AnnData has none of the fitted {noun}s. Its names are like {examples(theirs[:3])}, and the "
                f"results' are like {examples(ours[:3])}. Annotate the data that were fitted; project() scores others."
            )
    if len(unscored := adata.obs_names[rows < 0]):
        text = f"The fit lacks {counted(len(unscored), 'sample')} of the AnnData, given NaN: {examples(unscored)}."
        notes.warn("unfitted samples", text)

    adata.obsm[f"X_{key}"] = np.where(rows[:, None] < 0, np.nan, results.scores.to_numpy()[rows])
    adata.obsm[f"X_{key}_embedding"] = adata.obsm[f"X_{key}"] * projector.embedding_weights
    adata.varm[f"{key}_loadings"] = np.where(columns[:, None] < 0, 0.0, results.loadings.to_numpy()[columns])
    for name in ("unique_variance", "communality"):
        adata.var[f"{key}_{name}"] = np.where(columns < 0, np.nan, results.features[name].to_numpy()[columns])
    # Only arrays, numbers and text, since an h5ad file cannot hold much else.
    adata.uns[key] = {
        "params": {name: results.run[name] for name in _PARAMETERS if results.run[name] is not None},
        "variance_ratio": results.factors["variance_share"].to_numpy(copy=True),
        "factor_covariance": results.factor_covariance.to_numpy(copy=True),
        "factors": _as_arrays(results.factors),
        **({"views": _as_arrays(results.views)} if results.has_views else {}),
        "verdict": " ".join(results.verdict),
    }


def _as_arrays(table: Any) -> dict[str, np.ndarray]:
    columns = table.reset_index().items()
    return {name: each.to_numpy(dtype=object if each.dtype.kind == "O" else None, copy=True) for name, each in columns}
