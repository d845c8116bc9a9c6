"""A fit and its checks as labelled tables."""

from typing import Any

import numpy as np
import pandas as pd

from loadstone.analysis.evidence import Evidence
from loadstone.analysis.study import Study
from loadstone.estimators.base import FactorEstimator, factor_names
from loadstone.model.factor_model import FactorModel

_AT_LIMIT = "It stopped at its limit, and there may be more."


def fit_tables(fit: FactorEstimator, study: Study, evidence: Evidence) -> dict[str, Any]:
    """Return the fields of `Results` that only label what was computed."""
    diagnosis, halves, path = evidence.diagnosis, evidence.stability, evidence.path
    names, sample_ids, feature_ids = factor_names(fit.n_factors_), study.data.sample_ids, study.data.feature_ids

    pairs, modules = diagnosis.residual_pairs, diagnosis.modules

    def by_feature(values: np.ndarray | None) -> pd.DataFrame | None:
        return None if values is None else pd.DataFrame(values, feature_ids, names, copy=False)

    pca = np.full((len(feature_ids), 2), np.nan)
    pca[evidence.pca_features] = np.column_stack([evidence.pca.pca_diagonal, evidence.pca.factor_diagonal])
    spectrum, shrunk = evidence.spectrum, hasattr(fit, "refit_variance_shares_")
    return {
        "loadings": by_feature(fit.loadings_),
        "scores": pd.DataFrame(diagnosis.scores, sample_ids, names, copy=False),
        "factor_covariance": pd.DataFrame(fit.factor_covariance_, pd.Index(names, name="factor"), names),
        "features": _features(fit, study),
        "samples": _samples(fit, study, evidence),
        "traits": study.traits,
        "quality": evidence.quality,
        "feature_annotations": study.feature_annotations,
        "standard_errors": by_feature(halves.standard_errors if halves and not shrunk else None),
        "selection_frequency": by_feature(halves.selection_frequency if halves else None),
        "inclusion": by_feature(getattr(fit, "inclusion_", None)),
        # The diagnosis speaks of features by name. Tables are joined by id.
        "residual_pairs": pairs.assign(
            **{f"feature_{side}": feature_ids[pairs[f"position_{side}"]].to_numpy() for side in "ab"}
        ),
        "modules": modules.assign(features=[tuple(feature_ids[list(members)]) for members in modules["positions"]]),
        "module_scores": pd.DataFrame(diagnosis.module_scores, sample_ids, modules["module"].tolist(), copy=False),
        "spectrum": pd.DataFrame(
            {"eigenvalue": spectrum.eigenvalues, "noise_line": spectrum.noise_line},
            pd.RangeIndex(1, len(spectrum.eigenvalues) + 1, name="rank"),
        ),
        "rules": _rules(evidence),
        "path": path
        and pd.DataFrame(
            {"strength": path.strengths}
            | {name: getattr(path, name) for name in ("sparsity", "variance_explained", "held_out_error")}
        ),
        "pca": pd.DataFrame(pca, feature_ids, ["pca_diagonal", "factor_diagonal"]),
        "top_profiles": evidence.top_profiles,
    }


def _features(fit: FactorEstimator, study: Study) -> pd.DataFrame:
    columns = {
        "name": study.feature_names,
        "unique_variance": fit.unique_variances_,
        "communality": FactorModel(fit.loadings_, fit.unique_variances_, fit.factor_covariance_).communalities,
        "mean": fit.mean_,
        "scale": fit.scale_,
    }
    return pd.DataFrame(columns, study.data.feature_ids)


def _samples(fit: FactorEstimator, study: Study, evidence: Evidence) -> pd.DataFrame:
    diagnosis = evidence.diagnosis
    flags = np.full(len(diagnosis.misfit), "", dtype=object)
    for flag in ("noisy", "outlying", "duplicated"):
        for position in np.unique(getattr(diagnosis, f"{flag}_samples")):
            flags[position] += f", {flag}" if flags[position] else flag
    return pd.DataFrame(
        {"weight": fit.sample_weights_, "misfit": diagnosis.misfit, "flag": flags}, study.data.sample_ids
    )


def _rules(evidence: Evidence) -> pd.DataFrame:
    counts = {"balanced": evidence.spectrum, **evidence.other_counts}
    columns = {
        "n_factors": [count.n_factors for count in counts.values()],
        "note": [_AT_LIMIT if count.at_limit else count.note or "" for count in counts.values()],
    }
    return pd.DataFrame(columns, pd.Index(list(counts), name="method"))
