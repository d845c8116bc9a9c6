"""How well a fit predicts samples that it has not seen.

Each held-out sample is scored from half of the features, and those scores predict the other half. So no
value helps to predict itself, which would reward fitting the noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from loadstone.dataset.standardization import FOLDS, Scaling, Standardized
from loadstone.errors import InputError
from loadstone.matrix import Matrix, products
from loadstone.matrix.products import COLUMNS
from loadstone.matrix.subsets import random_rows
from loadstone.selection.n_factors import largest_possible
from loadstone.solvers.alternation import Iterate, Scheme
from loadstone.solvers.common_factors import precision_for, rough_tol
from loadstone.solvers.problem import Problem, prepare


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Fold:
    """A problem made of most samples, on the whole problem's working scale, and the samples that it lacks."""

    problem: Problem
    q: int
    test: Matrix  # standardised as the training samples are, with any gaps masked
    halves: np.ndarray  # (2, p) masks of the features
    given: list[Matrix]  # for each half, `test` with its gaps filled from that half alone
    total: float  # the sum of squares of `test` on the working scale

    def terms(self, scheme: Scheme, point: Iterate) -> tuple[float, float]:
        """Return Σ y·ŷ and Σ ŷ² over the held-out cells. Their squared error is total − 2 Σ y·ŷ + Σ ŷ²."""
        if not len(point.score_weights):
            return 0.0, 0.0
        scales = self.problem.scales
        loadings, cross, square = scheme.reported(point) * scales, 0.0, 0.0
        for half, given in zip(self.halves, self.given, strict=True):
            score_weights, predicted = (point.score_weights * half).T, (loadings * ~half).T
            # The half's part of the score map, calibrated to the scores on the training samples.
            partial = self.problem.Z.times(score_weights).astype(np.float64)
            scores = given.times(score_weights) @ np.linalg.lstsq(partial, point.scores, rcond=1e-5)[0]
            own, grams = self.test.compute_with_grams(predicted, products.times(predicted * scales[:, None]))
            cross += float(np.vdot(scores, own))
            square += float(np.vdot(scores, (grams @ scores[:, :, None])[:, :, 0]))
        return cross, square

    def error(self, scheme: Scheme, point: Iterate) -> float:
        """Return the sum of the squared errors."""
        cross, square = self.terms(scheme, point)
        return self.total - 2 * cross + square


def folds(problem: Problem, q: int, count: int, seed: int) -> Iterator[Fold]:
    """Yield `count` of the five folds. Each is centred, scaled and filled without its held-out samples."""
    scaled, n = problem.scaled, problem.n
    if scaled.dof - -(-n // FOLDS) < 2 or n < FOLDS:
        raise InputError(
            f"Too few samples to hold out a fifth of them: {n}, with {scaled.dof} degree(s) of freedom. "
            "Give the strength as a number."
        )
    first_half = random_rows(scaled.Z, COLUMNS, 1, seed)[:, 0].argsort().argsort() % 2 == 0
    for training, test in islice(scaled.folds(seed, precision_for(scaled.Z.shape, None)[1]), count):
        yield _fold(problem, q, training, test, first_half, seed)


def _fold(
    whole: Problem, q: int, training: Standardized, held: Standardized, first_half: np.ndarray, seed: int
) -> Fold:
    varying = training.scaling.active
    q = min(q, largest_possible(training.dof, len(varying)))

    def scales_of(scaling: Scaling) -> np.ndarray:
        return np.asarray((whole.scales * scaling.deviations)[varying])

    problem = prepare(training, q, scales_of, tol=rough_tol(training), seed=seed)
    problem = replace(problem, scales=(scales := scales_of(problem.scaled.scaling)))
    test = held.shifted(training.scaling.shift_to(problem.scaled.scaling)).Z.cached()
    halves, given = np.stack([first_half[varying], ~first_half[varying]]), [test, test]
    if filler := problem.filler:
        for k, half in enumerate(halves):
            means = replace(filler, loadings=filler.loadings * half[:, None]).assess(test).means
            given[k] = filler.completed(test, means).cached()
    total = float(test.compute(products.column_squares())[0] @ scales**2)
    return Fold(problem=problem, q=q, test=test, halves=halves, given=given, total=total)
