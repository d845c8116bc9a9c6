"""run.json: how the results were made."""

import hashlib
import inspect
import os
import platform
from collections.abc import Callable, Mapping
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from loadstone import __version__
from loadstone.analysis.evidence import Evidence
from loadstone.analysis.options import Options
from loadstone.analysis.study import Study
from loadstone.estimators.base import FactorEstimator
from loadstone.reading.profiles import Profiles
from loadstone.saving.folder import checksum

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas")


def run_record(
    fit: FactorEstimator, profiles: Profiles, study: Study, evidence: Evidence, options: Options
) -> dict[str, Any]:
    """Return the record of an analysis, but for its command, as plain JSON values."""
    diagnosis, halves, pca = evidence.diagnosis, evidence.stability, evidence.pca
    method = _method(fit)
    test = getattr(fit, "fit_test_", None)
    return {
        "versions": {"loadstone": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES},
        "input": profiles.source and profiles.source.name,
        "input_checksum": _checksum(profiles),
        "n_samples": study.data.raw.shape[0],
        "n_features": study.data.raw.shape[1],
        "n_features_read": len(profiles.feature_ids),
        "transform": study.prepared.preprocessing.transform,
        "scale": "standardised" if options.standardize else "centred",
        "covariates": [] if study.covariates is None else list(study.covariates.columns),
        "sample_noise": fit.sample_noise,
        "n_factors": fit.n_factors_,
        "n_factors_rule": "balanced" if options.n_factors == "auto" else "given",
        "seed": int(options.random_state),
        "convergence": {"converged": bool(fit.converged_), "n_iter": int(fit.n_iter_)},
        **{name: value for name, value in method.items() if name not in ("converged", "n_iter")},
        "noise_strength": evidence.path and evidence.path.noise_strength,
        "fit_test": test and asdict(test),
        "n_splits": halves.n_splits if halves else 0,
        "subspace_replication": halves.subspace_replication if halves and halves.n_splits else None,
        "rms_off_diagonal": diagnosis.rms_off_diagonal,
        "noise_level": diagnosis.noise_level,
        "pair_threshold": diagnosis.pair_threshold,
        "pca": {
            "pca_off_diagonal_rms": pca.pca_off_diagonal_rms,
            "factor_off_diagonal_rms": pca.factor_off_diagonal_rms,
            "principal_angles": pca.principal_angles.tolist(),
        },
        "read_notes": list(profiles.notes),
        "preprocessing_notes": list(study.prepared.notes),
        "subsample_notes": evidence.subsample_notes,
    }


def python_call(function: Callable[..., Any], data: Any, keywords: Mapping[str, Any]) -> str:
    """Return the call as text, without the keywords that have their defaults. An object is named by its role."""

    def shown(value: Any, role: str) -> str:
        value = (
            os.fspath(value) if isinstance(value, Path) else value.item() if isinstance(value, np.generic) else value
        )
        listed = role != "data" and isinstance(value, list | tuple)
        return repr(value) if listed or isinstance(value, str | int | float | None) else role

    defaults = inspect.signature(function).parameters
    changed = [name for name, value in keywords.items() if shown(value, name) != repr(defaults[name].default)]
    arguments = [shown(data, "data"), *(f"{name}={shown(keywords[name], name)}" for name in changed)]
    return f"loadstone.{function.__name__}({', '.join(arguments)})"


def _method(fit: FactorEstimator) -> dict[str, Any]:
    if hasattr(fit, "record_"):
        return {"method": "penalised", **fit.record_}
    rotation = fit.rotation or "none"
    is_oblique = not np.allclose(fit.factor_covariance_, np.eye(fit.n_factors_))
    return {
        "method": "maximum likelihood",
        "normalisation": f"factors of unit variance, {'correlated' if is_oblique else 'uncorrelated'}",
        "rotation": rotation,
        "penalty": None,
        "strength": None,
        "start": "principal components",
        "log_likelihood": float(fit.log_likelihood_),
    }


def _checksum(profiles: Profiles) -> str | None:
    """Return the SHA-256 of the file, or else of the values if they are in this machine's memory."""
    values = profiles.values
    if profiles.source is not None and (profiles.source.is_file() or profiles.source.is_dir()):
        return checksum(profiles.source)
    if not (sparse.issparse(values) or isinstance(values, np.ndarray)):
        return None
    digest = hashlib.sha256()
    for array in (values.indptr, values.indices, values.data) if sparse.issparse(values) else (values,):
        for part in np.array_split(array, array.nbytes // 2**24 + 1):  # so that any copy is small
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()
