"""Factors as hidden covariates: with the part that goes with a trait, and without the trait's own effects.

A fit sees only what its design leaves, so its scores lack whatever the factors share with the design's columns. A test
of one of those columns beside such scores would credit it with the factors' work.
"""

from dataclasses import dataclass, replace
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
from loadstone.matrix import products
from loadstone.matrix.products import ROWS
from loadstone.numerics.arrays import symmetric_root
from loadstone.numerics.deferred import Deferred
from loadstone.solvers.confounding import blind_to, carried, without_error
from loadstone.solvers.factors import FLOOR, Factors

_TYPICAL_DOF = 5.0  # the weight of the median feature in each one's noise
_CONTROLS_PER_FACTOR = 10  # with fewer, their own noise adds over a tenth to the variance of a test


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Effects:
    """The plain regression of each active, standardised feature on a fit's design and scores, as a test would make."""

    design: Design
    scores: np.ndarray  # (n, q) of the fit
    loadings: np.ndarray  # (active, r) on the scores, made orthogonal to the design and each other, of variance 1
    coefficients: np.ndarray  # (active, k) on the design
    noise: np.ndarray  # (active,) deviations of a cell, made larger for a feature with gaps

    @classmethod
    def of(cls, fit: Fit, dataset: Dataset) -> "Effects":
        """Regress the data that `fit` was fitted to. Gaps are filled as they are for scoring."""
        columns, scaling = dataset.design.columns, fit.scaling
        Z = fit.scorer.factors.completed(fit.scorer.standardized(dataset)).for_one_product()
        scores, n = Z.times(fit.score_map), len(columns)
        axes, sizes, _ = np.linalg.svd(scores - columns @ np.linalg.lstsq(columns, scores)[0], full_matrices=False)
        terms = np.hstack([columns, axes[:, sizes > 1e-6 * sizes.max(initial=0.0)] * np.sqrt(n)])
        cross, squares = Z.compute(products.t_times(terms), products.column_squares())
        slopes, k = cross @ np.linalg.pinv(terms.T @ terms, hermitian=True), columns.shape[1]

        counts = scaling.of_active(fit.observed)
        left, dofs = np.maximum(squares - np.vecdot(slopes, cross), FLOOR * counts), (counts - terms.shape[1]).clip(0)
        variances = (left + _TYPICAL_DOF * np.median(left / dofs.clip(1))) / (dofs + _TYPICAL_DOF)
        return cls(
            design=dataset.design,
            scores=scores,
            loadings=slopes[:, k:],
            coefficients=slopes[:, :k] + _standardised(scaling),
            noise=np.sqrt(variances * n / counts),
        )

    def direct(self, spans: list[slice], controls: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the (active, m) effects of some terms' columns, less the factors' part as the `controls` show it."""
        columns, noise = self.design.columns, self.noise[controls, None]
        errors, loadings, parts = np.linalg.pinv(columns.T @ columns), self.loadings[controls] / noise, []
        for span in spans:  # each by itself, since each has its own affected features
            root, effects = symmetric_root(errors[span, span]), self.coefficients[:, span]
            moved = carried(loadings, effects[controls] / noise @ np.linalg.pinv(root), len(columns))
            parts.append(effects - self.loadings @ (moved @ root))
        return np.hstack(parts)


def protecting(fit: Fit, effects: Effects, controls: np.ndarray | None) -> Scorer:
    """Return the scorer of hidden covariates. It needs a sample's covariates, but not its protected traits.

    Parameters
    ----------
    controls : (p,) bool array, optional
        The features that the traits do not affect. Otherwise most features are taken to be such.
    """
    design, (p, r) = effects.design, effects.loadings.shape
    if r and 2 * (r + design.n_protected) > p:
        raise InputError(
            f"{counted(p, 'feature')} are too few to tell {counted(r, 'factor')} from the effects of the protected "
            f"traits. That takes {2 * (r + design.n_protected):,}. Fit fewer factors, or protect fewer levels."
        )
    chosen = slice(None) if controls is None else _enough(np.flatnonzero(fit.scaling.of_active(controls)), r)
    direct = effects.direct(design.coding.spans(protected=True), chosen)
    return replace(_unaware(fit, design), score_map=blind_to(fit.score_map, direct, effects.loadings, effects.noise))


def shared_with_covariates(fit: Fit, effects: Effects) -> np.ndarray:
    """Return the (n, q) part of the factors that goes with the covariates, which their scores lack."""
    spans = effects.design.coding.spans(protected=False)
    own = slice(spans[0].start, spans[-1].stop)
    shared = effects.coefficients[:, own] - effects.direct(spans)
    return np.asarray(effects.design.columns[:, own] @ (shared.T @ fit.score_map))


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

    return Dataset(tuple(map(own, dataset.views)), dataset.design.take(rows))


def _unaware(fit: Fit, design: Design) -> Scorer:
    """Return the fit's scorer for samples whose protected traits are unknown. Those become further factors."""
    scorer, m = fit.scorer, design.n_protected
    own = design.columns[:, -m:]
    further = _standardised(fit.scaling)[:, -m:] @ symmetric_root(own.T @ own / len(own))

    def widened(factors: Factors) -> Factors:
        return replace(factors, loadings=np.hstack([factors.loadings, further]))

    return replace(
        scorer,
        scaling=replace(fit.scaling, coefficients=fit.scaling.coefficients[:, :-m]),
        coding=design.unprotected().coding,
        factors=widened(scorer.factors),
        predictive=Deferred(lambda: widened(scorer.predictive())),
    )


def _standardised(scaling: Scaling) -> np.ndarray:
    return np.asarray(scaling.of_active(scaling.coefficients) / scaling.of_active(scaling.deviations)[:, None])


def _enough(controls: np.ndarray, q: int) -> np.ndarray:
    """Return the positions of the control features, if they can show how `q` factors go with a trait."""
    found = f"{counted(len(controls), 'control feature')} in the fit, for {counted(q, 'factor')}"
    advice = f"Give {_CONTROLS_PER_FACTOR * max(q, 1):,} or more, or fit fewer factors."
    if len(controls) <= q:
        raise InputError(f"With {found}, the factors cannot be told from the protected traits. {advice}")
    if len(controls) < _CONTROLS_PER_FACTOR * q:
        notes.warn("few controls", f"With {found}, tests beside the scores may give false hits. {advice}")
    return controls
