"""Rules for the number of factors, from the eigenvalues of the correlation matrix."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from loadstone import notes
from loadstone.dataset.standardization import Standardized
from loadstone.matrix import Matrix, products
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.selection.sample_noise import weighted_by_noise
from loadstone.solvers.common_factors import DEFAULT_TOL, fit_common_factors, fit_root, rough_tol
from loadstone.solvers.compression import Root, column_gram
from loadstone.solvers.fit_test import model_dof
from loadstone.solvers.krylov import WIDTH, Eigen, lanczos
from loadstone.solvers.spectrum import block_width

MOST_FACTORS = 100  # no rule counts further unless asked to

_TRACY_WIDOM_95 = 0.9793  # the 95% point of the largest noise eigenvalue, in its own units
_EIGEN_PASSES = 50  # that iterating for the leading eigenvalues takes
_SHOWN = 30  # eigenvalues kept as evidence, at the least
_LOOKED_AHEAD = 13  # eigenvalues that are sought beyond those counted, where each costs time
_LONG_TAIL = 0.25  # of the variance that the factors leave; a tail of `_LOOKED_AHEAD` eigenvalues is long too
_STEEP = 2.0  # one eigenvalue over the next; the tails of real studies fall by less
# Where both sides are longer, a recount takes many passes. It is not made for factors with less of the variance.
_QUICK_SIDE, _HIDES_LITTLE = 500, 0.1


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class FactorCount:
    """A rule's answer, and its evidence.

    Attributes
    ----------
    n_factors : int
        The answer.
    method : str
        The rule.
    eigenvalues : array
        The leading ones of the correlation matrix that the rule looked at.
    noise_line : array or None
        What each had to exceed, for "balanced" and "parallel".
    criterion : dict or None
        Its value at each number tried, for the rules that optimise one.
    at_limit : bool
        Whether the rule stopped only because it may count no further.
    note : str or None
        Says so if the rule used a subsample, or discounted an effect of gaps.
    """

    n_factors: int
    method: str
    eigenvalues: np.ndarray
    noise_line: np.ndarray | None = None
    criterion: dict[int, float] | None = None
    at_limit: bool = False
    note: str | None = None

    def announced(self) -> "FactorCount":
        """Warn if the rule stopped only because it may count no further, and return the count."""
        if self.at_limit:
            text = f"The {self.method} rule stopped at its limit of {self.n_factors} factors. There may be more."
            notes.warn("limit of factors", text)
        return self


def largest_possible(dof: int, p: int) -> int:
    """Return the most factors that leave some noise, in `p` features of samples with `dof` degrees of freedom."""
    return max(min(dof, p) - 1, 0)


def largest_counted(dof: int, p: int, most: int) -> int:
    """Return the most factors that a rule may choose: possible, identified, and within the caller's limit."""
    return max(q for q in range(min(largest_possible(dof, p), most) + 1) if model_dof(p, q) >= 0)


class Counted(NamedTuple):
    """A count, and how far it brought the study on the way to its fit."""

    answer: FactorCount
    scaled: Standardized  # with a guess, if there is one
    refinements: int = 0  # of its samples' weights, by a fit of as many factors as were counted


def balanced(scaled: Standardized, most: int = MOST_FACTORS, seed: int = 0) -> Counted:
    """Parallel analysis of a complete study whose samples have been scaled to equal variance, as its features are."""
    (n, p), dof, scaled = scaled.Z.shape, scaled.dof, _with_gram(scaled)
    count, found = _above_noise(scaled.Z, n, dof, most, seed, gram=scaled.gram)
    if found.vectors is not None and count.n_factors:
        vectors = found.vectors[: block_width(count.n_factors)]
        scaled = replace(scaled, guess=scaled.guess_of(vectors if n <= p else scaled.Z.times(vectors.T).T, None))
    latest, fitted = scaled, []

    def spectrum(q: int, wanted: int) -> tuple[np.ndarray, float]:
        nonlocal latest
        latest, unique_variances = weighted_by_noise(latest, q, rough_tol(latest), seed)
        latest = _with_gram(latest)
        fitted.append(q)
        return _in_noise_units(latest.Z, unique_variances, n, wanted, seed, latest.gram), 1.0

    count = Recount(spectrum, n, p, dof, most).of(count)
    return Counted(count, latest, 1) if fitted == [count.n_factors] else Counted(count, scaled)


def _with_gram(scaled: Standardized) -> Standardized:
    """Keep the features' Gram matrix with a tall study, if the count will form it. The next fit then needs no pass."""
    (n, p), Z = scaled.Z.shape, scaled.Z
    return replace(scaled, gram=column_gram(Z)) if n > p and Z.gram_pays(COLUMNS, WIDTH, _EIGEN_PASSES) else scaled


def count_from_root(root: Root, n: int, seed: int = 0) -> FactorCount:
    """The same rule for the correlation matrix of `n` samples, given the root of n times it."""

    def spectrum(q: int, wanted: int) -> tuple[np.ndarray, float]:
        factors = fit_root(root, n, q, tol=DEFAULT_TOL, max_iter=1000, seed=seed).factors
        return _in_noise_units(root.R, factors.unique_variances, n, wanted, seed), 1.0

    return Recount(spectrum, n, root.R.shape[1], n - 1, MOST_FACTORS).of(above_noise(root.R, n, n - 1))


def unweighted(scaled: Standardized, seed: int = 0) -> Counted:
    """As `balanced`, for samples that stay as they are, so that a noisy one may be a factor."""
    (n, p), dof = scaled.Z.shape, scaled.dof

    def spectrum(q: int, wanted: int) -> tuple[np.ndarray, float]:
        nonlocal scaled
        fit = fit_common_factors(scaled, q, tol=rough_tol(scaled), seed=seed)
        scaled = replace(scaled, guess=scaled.guess_of(fit.directions, fit.factors.unique_variances))
        return _in_noise_units(scaled.Z, fit.factors.unique_variances, n, wanted, seed), 1.0

    count = Recount(spectrum, n, p, dof, MOST_FACTORS).of(above_noise(scaled.Z, n, dof, seed=seed))
    return Counted(count, scaled)


def _in_noise_units(
    Z: Matrix, unique_variances: np.ndarray, n: int, wanted: int, seed: int, gram: np.ndarray | None = None
) -> np.ndarray:
    """Return the eigenvalues of `Recount.spectrum`, for complete data whose samples have equal noise."""
    scales = (unique_variances * np.mean(1 / unique_variances)) ** -0.5
    gram = None if gram is None else gram * np.outer(scales, scales)
    return _leading(Z.adjusted(columns=scales), n, wanted, seed, gram=gram).values


def above_noise(
    Z: Matrix, n: int, dof: int, most: int = MOST_FACTORS, seed: int = 0, widening: float = 1.0
) -> FactorCount:
    """Count the eigenvalues of ZᵀZ / n above the largest that it would have if all its variance were noise."""
    return _above_noise(Z, n, dof, most, seed, widening)[0]


def _above_noise(
    Z: Matrix, n: int, dof: int, most: int, seed: int, widening: float = 1.0, gram: np.ndarray | None = None
) -> tuple[FactorCount, Eigen]:
    p = Z.shape[1]
    edge = float(widening * noise_edge(dof, p))
    found = _leading(Z, n, largest_counted(dof, p, most) + 1, seed, edge, gram)
    return _count(found.values, np.full(len(found.values), edge), dof, p, most), found


@dataclass(frozen=True, slots=True)
class Recount:
    """Counts again on what the factors leave: they inflate the variances that the data were scaled by, and hide others.

    Each eigenvalue should be held against the noise that the larger ones leave. But a real study has a long tail of
    small effects, and such a count would follow it to its end. So it stands only if it soon ends in noise. Otherwise
    the line allows for the dominant factors alone, which are those before the last steep drop.
    """

    # Given q and how many are wanted: the leading eigenvalues, of p in all, once the noise that q factors leave is made
    # even; and how many times as high its edge still is as that of even noise.
    spectrum: Callable[[int, int], tuple[np.ndarray, float]]
    n: int
    p: int
    dof: int
    most: int

    def of(self, count: FactorCount) -> FactorCount:
        """Return `count`, with any factors that its own were hiding."""
        q, dominant = count.n_factors, 0
        is_slow = min(self.n, self.p) > _QUICK_SIDE
        if q == 0 or count.at_limit or (is_slow and count.eigenvalues[:q].sum() < _HIDES_LITTLE * self.p):
            return count
        while (ended := self._down_to_noise(count.n_factors)) is None:
            values = count.eigenvalues[: count.n_factors + 1]
            if not (drops := np.flatnonzero(values[dominant:-1] > _STEEP * values[dominant + 1 :])).size:
                return count
            dominant += int(drops[-1]) + 1
            count = _larger(count, self._allowing_for(dominant, *self._spectrum(dominant, self.most + 1)))
        if ended.n_factors > count.n_factors:
            # Factors that were not fitted leave the noise uneven. So the last must show again beside all the others.
            ended = self._down_to_noise(ended.n_factors - 1) or count
        return _larger(count, ended)

    def _down_to_noise(self, q: int) -> FactorCount | None:
        """Count on from `q` factors until only noise is left. Return None if that is a long way."""
        values, edges = self._spectrum(q, q + _LOOKED_AHEAD)
        end = leading_run(values > edges)
        is_long = end >= min(q + _LOOKED_AHEAD, len(values)) or values[q:end].sum() > _LONG_TAIL * (
            self.p - values[:q].sum()
        )
        return None if is_long else self._allowing_for(end, values, edges)

    def _allowing_for(self, q: int, values: np.ndarray, edges: np.ndarray) -> FactorCount:
        return _count(values, edges[np.minimum(np.arange(len(edges)), q)], self.dof, self.p, self.most)

    def _spectrum(self, q: int, wanted: int) -> tuple[np.ndarray, np.ndarray]:
        """Return leading eigenvalues with the noise of `q` factors made even, and each one's noise edge."""
        dof, p = self.dof, self.p
        values, widening = self.spectrum(q, min(wanted, dof, p))
        values = values[: min(dof, p)]
        ranks = np.arange(len(values))
        left = np.maximum(p - np.cumsum(values) + values, 1e-4 * p)  # no further than float32 resolves
        return values, widening * noise_edge(dof - ranks, p - ranks) * left / (p - ranks)


def _larger(count: FactorCount, other: FactorCount) -> FactorCount:
    return other if other.n_factors > count.n_factors else count


def _count(values: np.ndarray, line: np.ndarray, dof: int, p: int, most: int) -> FactorCount:
    limit = largest_counted(dof, p, most)
    count = leading_run((values > line)[: limit + 1])
    shown = min(max(2 * count, _SHOWN), dof, p)
    return FactorCount(
        n_factors=min(count, limit),
        method="balanced",
        eigenvalues=values[:shown],
        noise_line=line[:shown],
        at_limit=count > limit == most,
    )


def noise_edge(dof: int | np.ndarray, p: float | np.ndarray) -> np.ndarray:
    """Return what the largest eigenvalue of pure noise passes in about 1 study in 100.

    It is the 95% point of Tracy and Widom's law. That is for a covariance matrix, and scaling to equal variances
    takes some of the chance away. `python -m benchmarks grades` measures what is left.
    """
    a, b = np.sqrt(dof - 0.5), np.sqrt(p - 0.5)
    return np.asarray(((a + b) ** 2 + _TRACY_WIDOM_95 * (a + b) * np.cbrt(1 / a + 1 / b)) / dof)


def leading_run(passed: np.ndarray) -> int:
    """Return how many entries are true before the first false one."""
    return int(np.argmin(np.append(passed, False)))


def eigenvalues(Z: Matrix, n: int, count: int, seed: int = 0) -> np.ndarray:
    """Return at least the `count` largest eigenvalues of ZᵀZ / n: all of them, if a side of Z is short."""
    return _leading(Z, n, count, seed).values


def _leading(Z: Matrix, n: int, count: int, seed: int, line: float = 0.0, gram: np.ndarray | None = None) -> Eigen:
    """The same, but none need be right after the first that is under the `line`. Pass ZᵀZ if it is known."""
    axis = ROWS if Z.shape[0] <= Z.shape[1] else COLUMNS
    if gram is None:
        Z, vectors = Z.for_one_product(), max(WIDTH, 0 if line else count)
        if Z.shape[axis] > count and not (Z.spans(axis) and Z.gram_pays(axis, vectors, _EIGEN_PASSES)):
            return lanczos(Z.cached(), n, axis, count, line, seed, _LOOKED_AHEAD if line else 0)
        gram = Z.compute(products.gram(axis))[0] if Z.spans(axis) else Z.row_gram()
    if line and axis == ROWS and not Z.in_memory:  # the vectors will spare the fit some passes
        values, directions = np.linalg.eigh(gram.astype(np.float64))
        return Eigen(np.maximum(values[::-1] / n, 0.0), directions.T[::-1][: block_width(count)].astype(Z.dtype))
    return Eigen(np.maximum(np.linalg.eigvalsh(gram.astype(np.float64))[::-1] / n, 0.0))
