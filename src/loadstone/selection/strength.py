"""The rules that choose a penalty's strength. Penalties here are on a problem's working scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from loadstone import progress
from loadstone.dataset.standardization import FOLDS
from loadstone.priors.fixed_penalty import FixedPenalty, Penalty
from loadstone.selection.held_out import folds
from loadstone.solvers.alternation import Descent, Iterate, settle
from loadstone.solvers.factors import FLOOR
from loadstone.solvers.penalized import first_scores
from loadstone.solvers.problem import Problem
from loadstone.solvers.score_step import gram_of

RULES = ("auto", "cv", "bic")
NULL_RATE = 0.0027  # the share of pure noise that passes the threshold: three standard deviations of a normal
ROUGH_TOL = 1e-2  # of the scores, in fits that only feed a statistic
GRID_SIZE = 20

_RIDGE_RANGE = (1e-3, 1e3)
_BELOW_NOISE = 8  # a grid's weakest threshold is this many times below the noise level
_SCALE_BINS = 128


def noise_threshold(problem: Problem, q: int) -> float:
    """Return the threshold that a share `NULL_RATE` of the coefficients of pure noise exceed."""
    dof = problem.scaled.dof
    if problem.deviations is None:  # a coefficient is then a t statistic over the root of its degrees of freedom
        return float(-special.stdtrit(dof - q, NULL_RATE / 2) / np.sqrt(dof - q)) * problem.inflation
    # It is a feature's spread times a correlation, whose square has a beta distribution.
    shape, (deviations, shares) = max(dof - 1, 1) / 2, _binned(problem.deviations)
    low, high = np.sqrt(special.betainccinv(0.5, shape, NULL_RATE)) * deviations[[0, -1]]
    if high <= low * (1 + 1e-9):
        return float(high) * problem.inflation
    from scipy.optimize import brentq

    def excess(log_threshold: float) -> float:
        squares = np.minimum(np.exp(log_threshold) / deviations, 1) ** 2
        return float(shares @ special.betaincc(0.5, shape, squares) - NULL_RATE)

    return float(np.exp(brentq(excess, np.log(low), np.log(high)))) * problem.inflation


def _binned(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Summarise positive values as the increasing means of narrow bins, and the share in each."""
    logs = np.log(values)
    bins = ((logs - logs.min()) * (_SCALE_BINS / max(np.ptp(logs), 1.0))).astype(np.intp)
    counts, sums = np.bincount(bins), np.bincount(bins, values)
    return sums[counts > 0] / counts[counts > 0], counts[counts > 0] / len(values)


@dataclass(frozen=True, slots=True, eq=False)
class StrengthSearch:
    """Fits of one problem under one penalty, at many strengths."""

    problem: Problem
    q: int
    family: Penalty  # at any strength
    correlated: bool
    max_iter: int
    seed: int

    def choose(self, rule: str) -> Penalty:
        """Return the penalty that one of `RULES` picks."""
        if not self.family.sparse_share and (rule != "bic" or not self.q):
            return self.family.at(self._best_ridge() if self.q else 0.0)
        if rule == "auto" or not self.q:
            return self.at_noise_level()
        scores = first_scores(self.problem, self.q, self.seed)
        penalties = self.grid(scores, GRID_SIZE)
        if rule == "cv":
            losses = self.held_out_errors(penalties, FOLDS)
        else:
            losses = np.empty(len(penalties))
            for k, scheme, descent in self.walk(self.problem, scores, penalties, ROUGH_TOL):
                losses[k] = _bic(scheme, descent.point)
        return penalties[len(losses) - 1 - int(np.argmin(losses[::-1]))]  # a tie goes to the stronger one

    def at_noise_level(self) -> Penalty:
        """Return the family's member whose threshold is `noise_threshold`."""
        return self.family.at(noise_threshold(self.problem, self.q) / self.family.sparse_share)

    def grid(self, scores: np.ndarray, count: int) -> list[Penalty]:
        """Return `count` penalties from weak to strong, which include the one at the noise level."""
        if not self.family.sparse_share:
            return [self.family.at(strength) for strength in np.geomspace(0.01, 10, count)]
        level = self.at_noise_level().strength
        largest = np.abs(self.problem.cross(scores) * self.problem.scales).max(initial=0.0)
        strengths = np.geomspace(level / _BELOW_NOISE, max(largest / self.family.sparse_share, level), count)
        strengths[np.abs(np.log(strengths / level)).argmin()] = level
        return [self.family.at(strength) for strength in strengths]

    def walk(
        self, problem: Problem, scores: np.ndarray, penalties: Sequence[Penalty], tol: float
    ) -> Iterator[tuple[int, FixedPenalty, Descent]]:
        """Fit increasing `penalties`, each from its neighbour's answer, and yield them with their positions.

        The walk goes both ways from the noise level. From the strong end it would start with factors emptied, and
        at the weak end the rotation is barely determined.
        """
        level = self.at_noise_level().threshold if self.family.sparse_share else 0.0
        middle = int(np.argmin([abs(penalty.threshold - level) for penalty in penalties]))
        points: dict[int, Iterate] = {}
        for k in (*range(middle, len(penalties)), *range(middle - 1, -1, -1)):
            scheme, last = FixedPenalty(problem, penalties[k], self.correlated), points.get(k - 1, points.get(k + 1))
            if last is None or (k < middle and len(last.score_weights) < scores.shape[1]):
                start = scheme.fit(scores)  # a weaker penalty may keep a factor that its neighbour has lost
            else:
                start = scheme.fit(last.scores, last)
            descent = settle(scheme, start, tol=tol, max_iter=self.max_iter)
            points = {k: descent.point, middle: points.get(middle, descent.point)}
            yield k, scheme, descent

    def held_out_errors(self, penalties: Sequence[Penalty], count: int) -> np.ndarray:
        """Return each penalty's squared error in `count` folds, as a share of that of predicting the mean."""
        errors, total = np.zeros(len(penalties)), 0.0
        with progress.task("Predicting held-out samples", count * len(penalties)) as advance:
            for fold in folds(self.problem, self.q, count, self.seed):
                total += fold.total
                scores = first_scores(fold.problem, fold.q, self.seed)
                for k, scheme, descent in self.walk(fold.problem, scores, penalties, ROUGH_TOL):
                    errors[k] += fold.error(scheme, descent.point)
                    advance()
        return errors / total if total else np.ones(len(penalties))

    def _best_ridge(self) -> float:
        """Ridge multiplies every prediction by 1/(1 + γ), so the least held-out error has a closed form."""
        terms = np.zeros(2)
        for fold in folds(self.problem, self.q, FOLDS, self.seed):
            scheme = FixedPenalty(fold.problem, Penalty(), correlated=False)
            terms += fold.terms(scheme, scheme.fit(first_scores(fold.problem, fold.q, self.seed, rotated=False)))
        cross, square = terms
        return float(np.clip(square / cross - 1, *_RIDGE_RANGE)) if cross > 0 else _RIDGE_RANGE[1]


def _bic(scheme: FixedPenalty, point: Iterate) -> float:
    """The Bayesian information criterion of the features' regressions, each with its own noise variance."""
    problem, loadings = scheme.problem, scheme.reported(point)
    fitted = ((2 * point.cross - gram_of(point.scores, problem.n) @ loadings) * loadings).sum(axis=0)
    residual = np.maximum(problem.variances - fitted, FLOOR * problem.shares)
    parameters = np.count_nonzero(loadings) / (1 + scheme.penalty.ridge)
    return float(problem.n * problem.shares @ np.log(residual) + np.log(problem.n) * parameters)
