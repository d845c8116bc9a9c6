"""Factors as hidden covariates: with the part that goes with a trait, and without the trait's own effects.

A fit sees only what its design leaves, so its scores lack whatever the factors share with the design's columns. A test
of one of those columns beside such scores would credit it with the factors' work.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from loadstone import notes
from loadstone.dataset.design import Design
from loadstone.dataset.standardization import Scaling
from loadstone.dataset.views import Dataset, View
from loadstone.errors import InputError, counted, examples
from loadstone.fitting.result import Fit, Method
from loadstone.fitting.scorer import Scorer
from loadstone.fitting.steps import fit as fitted
from loadstone.fitting.steps import settled
from loadstone.matrix.products import ROWS
from loadstone.numerics.arrays import symmetric_root
from loadstone.numerics.deferred import Deferred
from loadstone.selection.faint_factors import rough_effects, with_faint_factors
from loadstone.solvers.confounding import ALL, Controls, Effects, blind_to, without_error
from loadstone.solvers.factors import Factors

_CONTROLS_PER_FACTOR = 10  # with fewer, their own noise adds over a tenth to the variance of a test


def effects_in(fit: Fit, dataset: Dataset) -> Effects:
    """Regress the data that `fit` was fitted to on its design and scores. Gaps are filled as they are for scoring."""
    Z = fit.scorer.factors.completed(fit.scorer.standardized(dataset)).for_one_product()
    counts = fit.scaling.of_active(fit.observed)
    return Effects.of(Z, fit.scaling, counts, dataset.design.columns, Z.times(fit.score_map))


def protecting(fit: Fit, dataset: Dataset, effects: Effects) -> Scorer:
    """Return the scorer of hidden covariates. It needs a sample's covariates, but not its protected traits."""
    direct = effects.direct(dataset.design.coding.spans(protected=True), _controls(dataset, fit.scaling, effects))
    score_map = blind_to(fit.score_map, direct, effects.loadings.T, effects.noise())
    return replace(_unaware(fit, dataset.design), score_map=score_map)


def hidden_scores(dataset: Dataset, method: Method) -> np.ndarray:
    """Return (n, q) hidden covariates by the shortest way: a rough fit, and no model for other samples."""
    with dataset.matrix.threading():
        scaled, _, q, count = settled(dataset, method)
        effects = (
            with_faint_factors(scaled.cached(), q, dataset.controls, method.seed)
            if count
            else rough_effects(scaled.cached(), q, method.seed)
        )
    spans = dataset.design.coding.spans(protected=True)
    scores = effects.whole_scores(spans, _controls(dataset, scaled.scaling, effects))
    return np.asarray(scores * np.copysign(1, effects.loadings.sum(axis=1)))


def shared_with_covariates(fit: Fit, design: Design, effects: Effects) -> np.ndarray:
    """Return the (n, q) part of the factors that goes with the covariates, which their scores lack."""
    spans = design.coding.spans(protected=False)
    own = slice(spans[0].start, spans[-1].stop)
    # The scores lack what the fit took off, which under sample weights is not what a plain regression finds.
    shared = fit.scaling.standardized_effects[:, own] - effects.direct(spans)
    return np.asarray(design.columns[:, own] @ (shared.T @ fit.score_map))


def with_protected(dataset: Dataset, traits: Any, method: Method) -> Dataset:
    """Add a table of traits to the design. A sample that lacks one gets the value that its profile suggests."""
    design, unknown = dataset.design.protecting(traits, dataset.sample_ids)
    dataset = replace(dataset, design=design)
    if not (lacking := unknown.any(axis=1)).any():
        return dataset
    names = dataset.samples(np.flatnonzero(lacking))
    text = (
        f"A protected trait is missing for {counted(len(names), 'sample')} ({examples(names)}). The fit used the value "
        "that each one's profile suggests, so they have scores too. Leave them out of any test of that trait."
    )
    notes.tell(notes.Note("unknown protected trait", text, "finding", tuple(names)))
    columns = design.columns.copy()
    columns[:, -design.n_protected :][unknown] = _suggested(dataset, np.flatnonzero(~lacking), method)[unknown]
    return replace(dataset, design=replace(design, columns=columns))


def unprotected(dataset: Dataset) -> Dataset:
    """Return the dataset as the scorer of hidden covariates takes it."""
    return replace(dataset, design=dataset.design.unprotected())


@notes.collected()
def _suggested(dataset: Dataset, known: np.ndarray, method: Method) -> np.ndarray:
    """Return the (n, m) protected columns that a fit to the `known` samples reads from each profile."""
    part, m = _part(dataset, known), dataset.design.n_protected
    fit = fitted(part, method.unrotated())
    scorer, own = _unaware(fit, part.design), part.design.columns[:, -m:]
    factors, q = scorer.factors, fit.n_factors
    means = factors.assess(scorer.standardized(unprotected(dataset))).means
    # The error in the loadings draws these means towards 0. What that left of a trait's effects would become a factor.
    gram = factors.loadings.T / factors.unique_variances @ factors.loadings
    means = means @ gram @ without_error(gram, len(factors.loadings) / max(part.design.dof - q, 1))
    return np.clip(means[:, q:] @ symmetric_root(own.T @ own / len(own)), own.min(axis=0), own.max(axis=0))


def _part(dataset: Dataset, rows: np.ndarray) -> Dataset:
    """Return the dataset of the samples at these increasing positions, without their labels."""

    def own(view: View) -> View:
        if view.rows is None:
            return replace(view, matrix=view.matrix.take(rows, ROWS))
        kept = np.flatnonzero(np.isin(view.rows, rows))
        return replace(view, matrix=view.matrix.take(kept, ROWS), rows=np.searchsorted(rows, view.rows[kept]))

    return Dataset(tuple(map(own, dataset.views)), dataset.design.take(rows), controls=dataset.controls)


def _unaware(fit: Fit, design: Design) -> Scorer:
    """Return the fit's scorer for samples whose protected traits are unknown. Those become further factors."""
    scorer, m = fit.scorer, design.n_protected
    own = design.columns[:, -m:]
    further = fit.scaling.standardized_effects[:, -m:] @ symmetric_root(own.T @ own / len(own))

    def widened(factors: Factors) -> Factors:
        return replace(factors, loadings=np.hstack([factors.loadings, further]))

    return replace(
        scorer,
        scaling=replace(fit.scaling, coefficients=fit.scaling.coefficients[:, :-m]),
        coding=design.unprotected().coding,
        factors=widened(scorer.factors),
        predictive=Deferred(lambda: widened(scorer.predictive())),
    )


def _controls(dataset: Dataset, scaling: Scaling, effects: Effects) -> Controls:
    """Return the features that are to show how the factors go with the traits, if they are enough for that."""
    (q, p), m = effects.loadings.shape, dataset.design.n_protected
    if q and 2 * (q + m) > p:
        raise InputError(
            f"{counted(p, 'feature')} are too few to tell {counted(q, 'factor')} from the effects of the protected "
            f"traits. That takes {2 * (q + m):,}. Fit fewer factors, or protect fewer levels."
        )
    if dataset.controls is None:
        return ALL
    controls = np.flatnonzero(scaling.of_active(dataset.controls))
    found = f"{counted(len(controls), 'control feature')} in the fit, for {counted(q, 'factor')}"
    advice = f"Give {_CONTROLS_PER_FACTOR * max(q, 1):,} or more, or fit fewer factors."
    if len(controls) <= q:
        raise InputError(f"With {found}, the factors cannot be told from the protected traits. {advice}")
    if len(controls) < _CONTROLS_PER_FACTOR * q:
        notes.warn("few controls", f"With {found}, tests beside the scores may give false hits. {advice}")
    return controls
