"""run.json: how the results were made."""

import hashlib
import platform
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from loadstone import __version__
from loadstone.checks.diagnosis import Diagnosis
from loadstone.checks.replication import Stability
from loadstone.fitting import Fit
from loadstone.notes import PREPROCESSING, Note
from loadstone.numerics.frames import are_views
from loadstone.options import BY_VIEW, Options, declared
from loadstone.preprocessing.steps import Preprocessing
from loadstone.reading.profiles import Profiles
from loadstone.reading.views import Study
from loadstone.saving.folder import checksum

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas")
_NOTES = {"read_notes": ("reading",), "preprocessing_notes": PREPROCESSING, "subsample_notes": ("subsample",)}


def input_record(study: Study, steps: Mapping[str, Preprocessing]) -> dict[str, Any]:
    """Return the part of the record that says what was read. Several views each have their own, under "views"."""
    of_file = cache(checksum)
    views: dict[str, Any] = {
        str(name): {
            "input": profiles.source and profiles.source.name,
            "input_checksum": _checksum(profiles, of_file),
            "n_features_read": len(profiles.feature_ids),
            "transform": steps[name].transform,
        }
        for name, profiles in study.views.items()
    }
    if len(views) == 1:
        return views.popitem()[1]
    files, sums = ([*dict.fromkeys(each[key] for each in views.values())] for key in ("input", "input_checksum"))
    return {
        "input": ", ".join(files if all(files) else views),
        "input_checksum": hashlib.sha256("".join(sums).encode()).hexdigest() if all(sums) else None,
        "n_features_read": sum(len(profiles.feature_ids) for profiles in study.views.values()),
        "transform": "by view",
        "views": views,
    }


def run_record(
    fit: Fit, diagnosis: Diagnosis, halves: Stability | None, options: Options, told: list[Note]
) -> dict[str, Any]:
    """Return the record of an analysis, as plain JSON values."""
    return {
        "command": _python_call(options),
        "versions": {"loadstone": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES},
        "n_samples": len(diagnosis.scores),
        "n_features": len(fit.loadings),
        "scale": "standardised" if options.standardize else "centred",
        "covariates": fit.coding.names(),
        "sample_noise": fit.method.sample_noise,
        "n_factors": fit.n_factors,
        "n_factors_rule": "balanced" if fit.method.n_factors == "auto" else "given",
        "seed": fit.method.seed,
        "convergence": {"converged": bool(fit.converged), "n_iter": int(fit.n_iter)},
        **fit.record,
        "fit_test": fit.test and asdict(fit.test),
        "n_splits": halves.n_splits if halves else 0,
        "subspace_replication": halves.subspace_replication if halves and halves.n_splits else None,
        "rms_off_diagonal": diagnosis.rms_off_diagonal,
        "noise_level": diagnosis.noise_level,
        "pair_threshold": diagnosis.pair_threshold,
        **{key: [note.text for note in told if note.kind in kinds] for key, kinds in _NOTES.items()},
    }


def _python_call(options: Options) -> str:
    """Return the call as text, without the keywords that have their defaults. An object is named by its role."""

    def shown(role: str, value: Any = ...) -> str:
        value = getattr(options, role) if value is ... else value
        if are_views(value) and role in ("data", *BY_VIEW):
            return "{" + ", ".join(f"{view!r}: {shown(role, each)}" for view, each in value.items()) + "}"
        value = str(value) if isinstance(value, Path) else value.item() if isinstance(value, np.generic) else value
        listed = role != "data" and isinstance(value, list | tuple)
        return repr(value) if listed or isinstance(value, str | int | float | None) else role

    changed = [f"{name}={shown(name)}" for name in declared(Options) if shown(name) != repr(getattr(Options, name))]
    return f"loadstone.analyze({', '.join([shown('data'), *changed])})"


def _checksum(profiles: Profiles, of_file: Callable[[Path], str | None]) -> str | None:
    """Return the SHA-256 of the file, or else of the values if they are in this machine's memory."""
    values = profiles.values
    if profiles.source is not None and (profiles.source.is_file() or profiles.source.is_dir()):
        return of_file(profiles.source)
    if not (sparse.issparse(values) or isinstance(values, np.ndarray)):
        return None
    digest = hashlib.sha256()
    for array in (values.indptr, values.indices, values.data) if sparse.issparse(values) else (values,):
        for part in np.array_split(array, array.nbytes // 2**24 + 1):  # so that any copy is small
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()
