"""run.json: how the results were made."""

import hashlib
import platform
from dataclasses import asdict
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
from loadstone.options import Options, declared
from loadstone.reading.profiles import Profiles
from loadstone.saving.folder import checksum

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas")
_NOTES = {"read_notes": ("reading",), "preprocessing_notes": PREPROCESSING, "subsample_notes": ("subsample",)}


def run_record(
    fit: Fit, diagnosis: Diagnosis, halves: Stability | None, profiles: Profiles, options: Options, told: list[Note]
) -> dict[str, Any]:
    """Return the record of an analysis, as plain JSON values."""
    return {
        "command": _python_call(options),
        "versions": {"loadstone": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES},
        "input": profiles.source and profiles.source.name,
        "input_checksum": _checksum(profiles),
        "n_samples": len(diagnosis.scores),
        "n_features": len(fit.loadings),
        "n_features_read": len(profiles.feature_ids),
        "scale": "standardised" if options.standardize else "centred",
        "covariates": fit.coding.names(),
        "sample_noise": fit.method.sample_noise,
        "n_factors": fit.n_factors,
        "n_factors_rule": fit.count.method if fit.count else "given",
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

    def shown(role: str) -> str:
        value = getattr(options, role)
        value = str(value) if isinstance(value, Path) else value.item() if isinstance(value, np.generic) else value
        listed = role != "data" and isinstance(value, list | tuple)
        return repr(value) if listed or isinstance(value, str | int | float | None) else role

    changed = [f"{name}={shown(name)}" for name in declared(Options) if shown(name) != repr(getattr(Options, name))]
    return f"loadstone.analyze({', '.join([shown('data'), *changed])})"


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
