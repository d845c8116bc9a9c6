"""What the report shows beside a fit: the other rules, a penalty's path, PCA, and measures of the samples."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from loadstone import notes, progress
from loadstone.analysis.gaps import describe_gaps
from loadstone.checks.pca import PcaComparison, contrast, contrast_with_pca
from loadstone.checks.quality import level_and_spread, sample_sums
from loadstone.dataset.views import Dataset, View
from loadstone.errors import InputError
from loadstone.fitting import Fit, Method
from loadstone.fitting.path import path_of
from loadstone.fitting.penalized import Penalized
from loadstone.matrix import as_matrix
from loadstone.matrix.products import ROWS
from loadstone.matrix.subsets import Subset
from loadstone.numerics.arrays import largest
from loadstone.selection.n_factors import MOST_FACTORS, FactorCount
from loadstone.selection.other_rules import OtherRules
from loadstone.selection.rules import RULES, count_factors, subset_for_rules

_CONTEXT_SHARE = 0.25  # on more, the other rules would take longer than all the rest of the run
_CARD_FEATURES = 20
_AT_LIMIT = "It stopped at its limit, and there may be more."
T = TypeVar("T")


def context_tables(
    fit: Fit, dataset: Dataset, method: Method, rows: np.ndarray, record: dict[str, Any]
) -> dict[str, Any]:
    """Return those tables of `Results` for one view of a fit that `method` made, and add their figures to `record`.

    The cards show the samples at these `rows`.
    """
    matrix, seed = dataset.matrix, method.seed
    # Beside a given number of factors the default rule is context too, and not worth many passes over a file.
    count = fit.count or (count_factors(dataset, seed=seed, missing=method.missing) if matrix.in_memory else None)
    # The other rules, the path and PCA decide nothing. So on large data they share one subsample.
    subset = subset_for_rules(matrix.shape, dataset.design, seed, _CONTEXT_SHARE)
    top = Subset(rows=rows, columns=_shown_features(fit), of=matrix.shape)
    with progress.task("Measuring the samples"):
        sums, *parts = matrix.compute(sample_sums(), subset.cells(matrix.axis), top.cells(matrix.axis))
        values, shown = (cells if matrix.axis == ROWS else cells.T for cells in parts)
    part = Dataset((View(as_matrix(values)),), dataset.design.take(subset.rows))
    alone = replace(part, design=part.design.of_full_rank())
    others = () if dataset.view.name else RULES[1:]  # the page has no place for them beside several views
    tables = _counts(alone, count, method, others) | {"path": _path(alone, method, fit.n_factors, record)}
    with progress.task("Comparing with PCA"):
        pca, covered = _contrast_with_pca(fit, subset, part)
    rules, path = "The other rules" if count else "The spectrum, the rules", ", the path" * (tables["path"] is not None)
    subset.announce(
        f"{rules} for the number of factors{path} and the contrast with PCA" if others else "The contrast with PCA"
    )

    record["pca"] = {name: getattr(pca, name) for name in ("pca_off_diagonal_rms", "factor_off_diagonal_rms")}
    record["pca"]["principal_angles"] = pca.principal_angles.tolist()
    diagonals = pd.DataFrame({name: getattr(pca, name) for name in ("pca_diagonal", "factor_diagonal")}, covered)
    measures = {name: x for name, x in level_and_spread(sums).items() if name in dataset.view.summaries}
    varying = {name: x for name, x in {**measures, **dataset.view.quality}.items() if np.nanmin(x) < np.nanmax(x)}
    shown = shown - dataset.design.columns[top.rows] @ fit.scaling.coefficients[top.columns].T
    return tables | {
        "detection": describe_gaps(fit, dataset, values, subset, record),
        "pca": diagonals.reindex(range(matrix.shape[1])).set_axis(dataset.view.feature_ids),
        "quality": pd.DataFrame(varying, dataset.sample_ids),
        "top_profiles": pd.DataFrame(shown / fit.scaling.deviations[top.columns], top.rows, top.columns),
    }


def attempt(step: str, check: Callable[[], T]) -> T | None:
    """Run a check, or say that the data are not fit for it."""
    try:
        with progress.task(step):
            return check()
    except InputError as error:
        notes.tell(notes.Note("skipped", f"{step} was skipped. {error}", "finding"))
        return None


def _counts(part: Dataset, count: FactorCount | None, method: Method, names: Sequence[str]) -> dict[str, Any]:
    """Return the spectrum and each rule's count. Their notes would be of fits that the user did not ask for."""
    unheard = notes.collected()
    count = count or unheard(count_factors)(part, seed=method.seed, missing=method.missing)
    others = OtherRules(part.standardized().cached(), MOST_FACTORS, method.seed, count.n_factors)
    counts = [count, *filter(None, (attempt(f"The {x} rule", partial(unheard(others.count), x)) for x in names))]
    rules = [(each.method, each.n_factors, _AT_LIMIT if each.at_limit else each.note or "") for each in counts]
    ranks = pd.RangeIndex(1, len(count.eigenvalues) + 1, name="rank")
    return {
        "spectrum": pd.DataFrame({"eigenvalue": count.eigenvalues, "noise_line": count.noise_line}, ranks),
        "rules": pd.DataFrame(rules, columns=["method", "n_factors", "note"]).set_index("method"),
    }


def _path(part: Dataset, method: Method, q: int, record: dict[str, Any]) -> pd.DataFrame | None:
    path = None
    if isinstance(method, Penalized) and method.is_sparse and not method.learns and q:
        path = attempt("The path of strengths", partial(notes.collected()(path_of), part, replace(method, n_factors=q)))
    record["noise_strength"] = path and path.noise_strength
    curves = ("sparsity", "variance_explained", "held_out_error")
    return path and pd.DataFrame({"strength": path.strengths} | {name: getattr(path, name) for name in curves})


def _contrast_with_pca(fit: Fit, subset: Subset, part: Dataset) -> tuple[PcaComparison, np.ndarray]:
    """Compare on `part`, which holds the `subset`. Also return the positions of the features that are covered."""
    if part.matrix.shape == subset.of:
        return contrast_with_pca(fit, part), subset.columns
    scorer, n = fit.scorer.restricted(subset.columns), len(subset.rows)
    positions = subset.columns[scorer.scaling.active]
    units = (fit.scaling.deviations / fit.scale)[positions]
    weights = np.ones(n) if fit.sample_weights is None else fit.sample_weights[subset.rows]
    root = scorer.factors.completed(scorer.standardized(part)).adjusted(rows=np.sqrt(weights / n), columns=units)
    root = root.adjusted(right=root.t_times(np.full((n, 1), 1 / n)))
    return contrast(root, scorer.factors.loadings * units[:, None], is_sample=True), positions


def _shown_features(fit: Fit) -> np.ndarray:
    """Choose each factor's top features."""
    return np.unique([j for loadings in fit.loadings.T for j in largest(loadings, _CARD_FEATURES)]).astype(np.intp)
