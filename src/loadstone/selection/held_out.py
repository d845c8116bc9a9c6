"""How well a fit predicts samples that it has not seen.

Each held-out sample is scored from half of the features, and those scores predict the other half. So no
value helps to predict itself, which would reward fitting the noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from loadstone.dataset.standardization import standardize
from loadstone.errors import InputError
from loadstone.matrix import Matrix, products
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.model.posterior import pair_index, pair_products
from loadstone.selection.n_factors import largest_possible
from loadstone.solvers.alternation import Point, Scheme
from loadstone.solvers.common_factors import precision_for, rough_tol
from loadstone.solvers.problem import Problem, prepare
from loadstone.solvers.scoring import sample_fit
from loadstone.solvers.spectrum import random_rows

FOLDS = 5


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Fold:
    """A problem made of most samples, on the whole problem's working scale, and the samples that it lacks."""

    problem: Problem
    q: int
    test: Matrix  # standardised as the training samples are, with any gaps masked
    halves: np.ndarray  # (2, p) masks of the features
    given: list[Matrix]  # for each half, `test` with its gaps filled from that half alone
    total: float  # the sum of squares of `test` on the working scale

    def terms(self, scheme: Scheme, point: Point) -> tuple[float, float]:
        """Return Σ y·ŷ and Σ ŷ² over the held-out cells. Their squared error is total − 2 Σ y·ŷ + Σ ŷ²."""
        if not len(point.pull):
            return 0.0, 0.0
        scales, q = self.problem.scales, len(point.pull)
        loadings, cross, square = scheme.reported(point) * scales, 0.0, 0.0
        for half, given in zip(self.halves, self.given, strict=True):
            pull, predicted = (point.pull * half).T, (loadings * ~half).T
            # The half's part of the score map, calibrated to the scores on the training samples.
            partial = self.problem.Z.times(pull).astype(np.float64)
            scores = given.times(pull) @ np.linalg.lstsq(partial, point.scores, rcond=1e-5)[0]
            cross += float(np.vdot(scores, self.test.times(predicted * scales[:, None])))
            if self.test.has_gaps:
                grams = self.test.compute(products.mask_times(pair_products(predicted)))[0][:, pair_index(q)]
                square += float(np.einsum("ik,ikl,il->", scores, grams, scores))
            else:
                square += float(np.vdot(scores.T @ scores, predicted.T @ predicted))
        return cross, square

    def error(self, scheme: Scheme, point: Point) -> float:
        """Return the sum of the squared errors."""
        cross, square = self.terms(scheme, point)
        return self.total - 2 * cross + square


def folds(problem: Problem, q: int, count: int, seed: int) -> Iterator[Fold]:
    """Yield `count` of the five folds. Each is centred, scaled and filled without its held-out samples."""
    study, n = problem.study, problem.n
    if study.dof - -(-n // FOLDS) < 2 or n < FOLDS:
        raise InputError(
            f"Too few samples to hold out a fifth of them: {n}, with {study.dof} degree(s) of freedom. "
            "Give the strength as a number."
        )
    # Dealt by the data's own values, so that the folds follow the samples and features when those are shuffled.
    fold_of, half_of = (
        random_rows(study.Z, axis, 1, seed)[:, 0].argsort().argsort() % parts
        for axis, parts in ((ROWS, FOLDS), (COLUMNS, 2))
    )
    for k in range(count):
        yield _fold(problem, q, fold_of == k, half_of == 0, seed)


def _fold(whole: Problem, q: int, held: np.ndarray, first_half: np.ndarray, seed: int) -> Fold:
    study, active = whole.study, whole.study.scaling.active

    def part(chosen: np.ndarray) -> tuple[Matrix, np.ndarray, np.ndarray | None]:
        raw = study.raw.take(active, COLUMNS).take(np.flatnonzero(chosen), ROWS)
        return raw, study.design[chosen], None if study.weights is None else study.weights[chosen]

    dtype = precision_for(study.Z.shape, None)[1]
    training = standardize(*part(~held), dtype)
    varying = training.scaling.active
    scales = (whole.scales * training.scaling.deviations / study.scaling.deviations[active])[varying]
    q = min(q, largest_possible(training.dof, len(varying)))
    problem = prepare(training, q, scales, tol=rough_tol(training), seed=seed)
    problem = replace(problem, scales=scales)
    test = problem.study.scaling.apply(*part(held), dtype)
    test = (test.masked() if study.Z.has_gaps else test).cached()
    halves = np.stack([first_half[varying], ~first_half[varying]])
    given = [test, test]
    if (filler := problem.filler) is not None:
        for k, half in enumerate(halves):
            factors = sample_fit(test, filler.loadings * half[:, None], filler.unique_variances).factors
            given[k] = test.filled(factors, filler.loadings).cached()
    total = float(test.compute(products.column_squares())[0] @ problem.scales**2)
    return Fold(problem=problem, q=q, test=test, halves=halves, given=given, total=total)
