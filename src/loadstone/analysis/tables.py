"""A fit and its checks as labelled tables."""

from typing import Any

import numpy as np
import pandas as pd

from loadstone.checks.diagnosis import Diagnosis
from loadstone.checks.replication import Stability
from loadstone.dataset.views import Dataset
from loadstone.fitting import Fit
from loadstone.model.factor_model import FactorModel
from loadstone.model.orientation import factor_names


def fit_tables(fit: Fit, dataset: Dataset, diagnosis: Diagnosis, halves: Stability | None) -> dict[str, Any]:
    """Return the fields of `Results` that only label what was computed."""
    names, sample_ids, feature_ids = factor_names(fit.n_factors), dataset.sample_ids, dataset.view.feature_ids
    # The diagnosis speaks of features by name. Tables are joined by id.
    pairs, modules = diagnosis.residual_pairs, diagnosis.modules
    ids = {f"feature_{side}": feature_ids[pairs[f"position_{side}"]].to_numpy() for side in "ab"}

    def by_feature(values: np.ndarray | None) -> pd.DataFrame | None:
        return None if values is None else pd.DataFrame(values, feature_ids, names, copy=False)

    return {
        "loadings": by_feature(fit.loadings),
        "scores": pd.DataFrame(diagnosis.scores, sample_ids, names, copy=False),
        "factor_covariance": pd.DataFrame(fit.factor_covariance, pd.Index(names, name="factor"), names),
        "features": _features(fit, dataset),
        "samples": _samples(fit, dataset, diagnosis),
        "traits": dataset.traits,
        "feature_annotations": dataset.view.annotations,
        "standard_errors": by_feature(halves.standard_errors if halves and not fit.method.shrinks else None),
        "selection_frequency": by_feature(halves.selection_frequency if halves else None),
        "inclusion": by_feature(fit.inclusion),
        "residual_pairs": pairs.assign(**ids),
        "modules": modules.assign(features=[tuple(feature_ids[list(members)]) for members in modules["positions"]]),
        "module_scores": pd.DataFrame(diagnosis.module_scores, sample_ids, modules["module"].tolist(), copy=False),
    }


def _features(fit: Fit, dataset: Dataset) -> pd.DataFrame:
    names = np.array([view.name for view in dataset.views], dtype=object)
    columns = {
        "name": dataset.view.feature_names,
        **({"view": np.repeat(names, [view.matrix.shape[1] for view in dataset.views])} if fit.parts else {}),
        "unique_variance": fit.unique_variances,
        "communality": FactorModel(fit.loadings, fit.unique_variances, fit.factor_covariance).communalities,
        "mean": fit.mean,
        "scale": fit.scale,
    }
    return pd.DataFrame(columns, dataset.view.feature_ids)


def _samples(fit: Fit, dataset: Dataset, diagnosis: Diagnosis) -> pd.DataFrame:
    flags = np.full(len(diagnosis.misfit), "", dtype=object)
    for flag in ("noisy", "outlying", "duplicated"):
        for position in np.unique(getattr(diagnosis, f"{flag}_samples")):
            flags[position] += f", {flag}" if flags[position] else flag
    weights = 1.0 if fit.sample_weights is None else fit.sample_weights
    table = pd.DataFrame({"weight": weights, "misfit": diagnosis.misfit, "flag": flags}, dataset.sample_ids)
    for view, part in zip(dataset.views, fit.parts, strict=False):  # NaN where the view lacks the sample
        own = 1.0 if part.sample_weights is None else part.sample_weights
        table[f"{view.name}:weight"] = pd.Series(own, dataset.sample_ids[view.rows])
    return table
