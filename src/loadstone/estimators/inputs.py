"""What the estimators and the functions beside them accept as data."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from loadstone.dataset.covariates import Coding
from loadstone.dataset.standardization import Standardized, standardize
from loadstone.errors import InputError, LoadstoneWarning, counted, examples
from loadstone.matrix import Matrix, as_matrix
from loadstone.matrix.sources import is_array_like


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Data:
    """A matrix with whatever names came with it. It can stand for X in any estimator or check."""

    raw: Matrix
    sample_ids: Any = None  # a pandas Index, or None
    feature_ids: Any = None

    def samples(self, index: Any) -> list[str]:
        """Name the samples at these positions."""
        return [f"row {i}" if self.sample_ids is None else str(self.sample_ids[i]) for i in index]

    def features(self, index: Any) -> list[str]:
        """Name the features at these positions."""
        return [f"column {j}" if self.feature_ids is None else str(self.feature_ids[j]) for j in index]

    def standardized(self, covariates: Any, dtype: str = "float32") -> tuple[Standardized, Coding]:
        """Learn the covariates' coding and the features' scales. Warn of samples that are all gaps."""
        n = self.raw.shape[0]
        if n < 2:
            raise InputError("The data hold 1 sample, which has no covariance. Samples must be the rows.")
        coding = Coding.learn(covariates, n, self.sample_ids)
        study = standardize(self.raw, coding.design(covariates, n, self.sample_ids), None, dtype, self.feature_ids)
        if (empty := np.flatnonzero(study.Z.row_counts() == 0)).size:
            names = examples(self.samples(empty))
            warn(f"No value is observed in {counted(empty.size, 'sample')} ({names}), so the scores there are 0.")
        return study, coding

    def warn_of_constants(self, deviations: np.ndarray) -> None:
        """Name the features that do not vary."""
        if (constant := np.flatnonzero(deviations == 0)).size:
            warn(
                f"Left out of the fit as constant or too rarely observed: {counted(constant.size, 'feature')} "
                f"({examples(self.features(constant))}). Each keeps its row, with zero loadings."
            )


def accept(X: Any, estimator: Any = None, *, reset: bool = False) -> Data:
    """Check `X`, and that its features are those of a fitted `estimator`, or record them there if `reset`."""
    if not isinstance(X, Data) and is_array_like(X):
        return _accept_array_like(X, estimator, reset)
    data = X if isinstance(X, Data) else Data(raw=as_matrix(X))
    p = data.raw.shape[1]
    if estimator is not None and reset:
        estimator.n_features_in_ = p
    elif estimator is not None and p != estimator.n_features_in_:
        raise InputError(f"X has {p} features, but the model was fitted to {estimator.n_features_in_}.")
    return data


def _accept_array_like(X: Any, estimator: Any, reset: bool) -> Data:
    sample_ids = feature_ids = None
    if hasattr(X, "columns") and hasattr(X, "index"):
        sample_ids, feature_ids = X.index, X.columns
        # scikit-learn guards the order of text names only, and Entrez ids are numbers.
        if feature_ids.inferred_type != "string" and type(feature_ids).__name__ != "RangeIndex":
            X = X.rename(columns=str)
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    options = {"accept_sparse": ("csr", "csc"), "ensure_all_finite": False}
    try:
        values = check_array(X, **options) if estimator is None else validate_data(estimator, X, reset=reset, **options)
    except ValueError as error:
        raise InputError(f"{error}\nX must be a numeric matrix, with a row for each sample.") from None
    if feature_ids is None and not reset:
        feature_ids = getattr(estimator, "feature_names_in_", None)
    return Data(raw=as_matrix(values), sample_ids=sample_ids, feature_ids=feature_ids)


def require_count(name: str, value: Any, least: int, alternative: str = "") -> int:
    """Refuse an option unless it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be {alternative}a whole number of at least {least}, not {value!r}.")
    return int(value)


def require_flag(name: str, value: Any) -> None:
    """Refuse an option unless it is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def seed_of(random_state: Any) -> int:
    """Return one integer seed from what scikit-learn accepts as a `random_state`."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return require_count("random_state", random_state, 0)


def warn(message: str, category: type[Warning] = LoadstoneWarning) -> None:
    """Warn of a usable but doubtful result."""
    warnings.warn(message, category, stacklevel=3)
