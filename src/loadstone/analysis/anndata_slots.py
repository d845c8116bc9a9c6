"""Results in the slots of an AnnData where scanpy looks for them."""

from typing import Any

import numpy as np

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.preprocessing.feature_keys import FeatureKeys
from loadstone.results import Results

_PARAMETERS = ("method", "scale", "transform", "rotation", "penalty", "strength", "sample_noise", "seed", "command")


def annotate(results: Results, keys: FeatureKeys, weights: np.ndarray, adata: Any, key: str) -> None:
    """Fill `adata`. `keys` are those of the fitted features, and `weights` turn the scores into the embedding."""
    if not hasattr(adata, "obsm"):
        raise InputError(f"Results can be written into an AnnData, but not into a {type(adata).__name__}.")
    rows = results.scores.index.get_indexer(adata.obs_names)
    columns = FeatureKeys.of(adata.var_names).positions_in(keys)
    for noun, positions, ours, theirs in (
        ("sample", rows, results.scores.index, adata.obs_names),
        ("feature", columns, keys.ids, adata.var_names),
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
    adata.obsm[f"X_{key}_embedding"] = adata.obsm[f"X_{key}"] * weights
    adata.varm[f"{key}_loadings"] = np.where(columns[:, None] < 0, 0.0, results.loadings.to_numpy()[columns])
    for name in ("unique_variance", "communality"):
        adata.var[f"{key}_{name}"] = np.where(columns < 0, np.nan, results.features[name].to_numpy()[columns])
    # Only arrays, numbers and text, since an h5ad file cannot hold much else.
    adata.uns[key] = {
        "params": {name: results.run[name] for name in _PARAMETERS if results.run[name] is not None},
        "variance_ratio": results.factors["variance_share"].to_numpy(copy=True),
        "factor_covariance": results.factor_covariance.to_numpy(copy=True),
        "factors": {
            name: column.to_numpy(dtype=object if column.dtype.kind == "O" else None, copy=True)
            for name, column in results.factors.reset_index().items()
        },
        "verdict": " ".join(results.verdict),
    }
