"""The checks that need the data again. Each runs on all of them, on a stated subsample, or is skipped with a note."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from loadstone import progress
from loadstone.analysis.options import Options
from loadstone.analysis.study import Study
from loadstone.checks.diagnosis import Diagnosis, diagnose
from loadstone.checks.grades import level_and_spread, sample_sums
from loadstone.checks.pca import PcaComparison, compare_with_pca
from loadstone.checks.ranking import largest
from loadstone.checks.replication import Stability, stability
from loadstone.dataset.standardization import part_of_design
from loadstone.errors import InputError, LoadstoneWarning
from loadstone.estimators.base import FactorEstimator
from loadstone.estimators.inputs import Data
from loadstone.estimators.n_factors import METHODS, choose_n_factors, subset_for_rules
from loadstone.estimators.path import PenaltyPath, penalty_path
from loadstone.matrix import Matrix, as_matrix
from loadstone.matrix.products import ROWS
from loadstone.matrix.subsets import Subset
from loadstone.model.factor_model import FactorModel
from loadstone.preprocessing.survey import cells
from loadstone.selection.n_factors import FactorCount

_CONTEXT_SHARE = 0.25  # on more, the other rules would take longer than all the rest of the run
_CARD_SAMPLES, _CARD_FEATURES = 300, 20
_MANY_ZEROS = 0.1  # from this share of cells on, a zero is taken to mean that a feature went undetected


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Evidence:
    """What the checks found. A check that was skipped is None."""

    diagnosis: Diagnosis
    stability: Stability | None
    spectrum: FactorCount
    other_counts: dict[str, FactorCount]  # by rule
    pca: PcaComparison
    pca_features: np.ndarray  # positions of the features that `pca` covers
    path: PenaltyPath | None
    quality: pd.DataFrame
    top_profiles: pd.DataFrame
    subsample_notes: list[str]
    skipped: list[str]


def examine(fit: FactorEstimator, study: Study, options: Options) -> Evidence:
    """Run every check on a fit."""
    data, seed, skipped = study.data, options.random_state, []

    def attempt(step: str, check: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        try:
            with progress.task(step):
                return check(*arguments, random_state=seed, **keywords)
        except InputError as error:
            skipped.append(f"{step} was skipped. {error}")
            return None

    with progress.task("Checking the residuals"):
        named = replace(data, feature_ids=study.feature_names)
        diagnosis = diagnose(fit, named, covariates=study.covariates, random_state=seed)
        spectrum = fit.n_factors_choice_
        # Beside a given number of factors the default rule is context too, and not worth many passes over a file.
        if spectrum is None and data.raw.place == "memory":
            spectrum = choose_n_factors(data, covariates=study.covariates, random_state=seed)
    halves = path = None

    # The other rules and PCA are context, and decide nothing. So on large data they share one subsample.
    subset, shown = subset_for_rules(data.raw.shape, seed, _CONTEXT_SHARE), _shown_cells(fit, data.raw.shape, seed)
    with progress.task("Measuring the samples"):
        sums, values, top_values = _last_pass(data.raw, subset, shown)
    part = Data(raw=as_matrix(values))
    design = part_of_design(fit.scorer_.design(data, study.covariates)[subset.rows])
    covariates = design[:, 1:] if design.shape[1] > 1 else None
    with warnings.catch_warnings():  # they would be about fits that the user did not ask for
        warnings.simplefilter("ignore", LoadstoneWarning)
        rules = "The other rules" if spectrum else "The spectrum, the rules"
        spectrum = spectrum or choose_n_factors(part, covariates=covariates, random_state=seed)
        counts = {
            rule: attempt(f"The {rule} rule", choose_n_factors, part, rule, covariates=covariates)
            for rule in METHODS[1:]
        }
        if fit.is_sparse and options.penalty != "adaptive" and fit.n_factors_:
            alike = {name: getattr(fit, name) for name in ("penalty", "standardize", "sample_noise")}
            path = attempt("The path of strengths", penalty_path, part, fit.n_factors_, covariates=covariates, **alike)
    with progress.task("Comparing with PCA"):
        pca, pca_features = _contrast_with_pca(fit, study, subset, part)
    del part, values
    if options.n_splits:  # last, since its two (p, q) results leave less memory for other work
        halves = attempt("Resampling", stability, fit, data, options.n_splits, covariates=study.covariates)

    steps = f"{rules} for the number of factors{', the path' if path else ''} and the contrast with PCA"
    return Evidence(
        diagnosis=diagnosis,
        stability=halves,
        spectrum=spectrum,
        other_counts={rule: count for rule, count in counts.items() if count},
        pca=pca,
        pca_features=pca_features,
        path=path,
        quality=_quality(study, sums),
        top_profiles=_top_profiles(fit, study, shown, top_values),
        subsample_notes=[
            note
            for note in (fit.sample_weights_note_, diagnosis.note, halves and halves.note, subset.note(steps))
            if note
        ],
        skipped=skipped,
    )


def _contrast_with_pca(
    fit: FactorEstimator, study: Study, subset: Subset, part: Data
) -> tuple[PcaComparison, np.ndarray]:
    """Compare on `part`, which holds the `subset`. Also return the positions of the features that are covered."""
    covariates = None if study.covariates is None else study.covariates.iloc[subset.rows]
    if part.raw.shape == subset.of:
        return compare_with_pca(fit, part, covariates=covariates), subset.columns
    scorer = fit.scorer_.restricted(subset.columns)
    positions = subset.columns[scorer.scaling.active]
    units = scorer.scaling.deviations[scorer.scaling.active] / fit.scale_[positions]
    model = FactorModel(scorer.loadings * units[:, None], scorer.unique_variances * units**2)
    Z = scorer.completed(scorer.view(part, covariates))
    analysed = Z.adjusted(rows=np.sqrt(fit.sample_weights_[subset.rows]), columns=units).cached()
    return compare_with_pca(model, replace(part, raw=analysed)), positions


def _last_pass(raw: Matrix, *subsets: Subset) -> list[np.ndarray]:
    """Return the `sample_sums`, and then the dense values of each subset."""
    requests = []
    for subset in subsets:
        rows, columns = np.zeros(raw.shape[0], dtype=bool), np.zeros(raw.shape[1], dtype=bool)
        rows[subset.rows] = columns[subset.columns] = True
        requests.append(cells(rows, columns, raw.axis))
    sums, *parts = raw.compute(sample_sums(), *requests)
    return [sums, *(part if raw.axis == ROWS else part.T for part in parts)]


def _quality(study: Study, sums: np.ndarray) -> pd.DataFrame:
    """Return the measures of each sample that apply to these data."""
    prepared, steps = study.prepared, study.prepared.preprocessing
    is_raw = steps.transform != "none"
    measures = level_and_spread(sums) if study.is_wide or is_raw or steps.recognised != "none" else {}
    # The divisor of intensities is no such measure: in TPM and other shares, biology alone moves it.
    if prepared.depths is not None and steps.transform == "counts":
        measures.pop("mean_level", None)  # once depth is divided out, it only repeats the share detected
        measures["depth"] = prepared.depths
    if is_raw or (study.is_wide and prepared.share_undetected > _MANY_ZEROS):
        measures["share_detected"] = prepared.share_detected
    varying = {name: values for name, values in measures.items() if np.nanmin(values) < np.nanmax(values)}
    return pd.DataFrame(varying, index=study.data.sample_ids)


def _shown_cells(fit: FactorEstimator, shape: tuple[int, int], seed: int) -> Subset:
    """Choose some samples, and each factor's top features."""
    columns = np.unique([j for loadings in fit.loadings_.T for j in largest(loadings, _CARD_FEATURES)]).astype(np.intp)
    rows = np.sort(np.random.default_rng(seed).permutation(shape[0])[:_CARD_SAMPLES])
    return Subset(rows=rows, columns=columns, of=shape)


def _top_profiles(fit: FactorEstimator, study: Study, shown: Subset, stored: np.ndarray) -> pd.DataFrame:
    """Return the `stored` values of the `shown` cells, standardised and labelled by position."""
    scaling, rows, columns = fit.scorer_.scaling, shown.rows, shown.columns
    expected = fit.scorer_.design(study.data, study.covariates)[rows] @ scaling.coefficients[columns].T
    return pd.DataFrame((stored - expected) / scaling.deviations[columns], index=rows, columns=columns)
