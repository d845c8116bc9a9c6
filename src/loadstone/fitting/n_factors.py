"""Rules for the number of factors, from the eigenvalues of the correlation matrix."""

from dataclasses import dataclass

import numpy as np

from loadstone.fitting.fit_test import model_dof
from loadstone.fitting.spectrum import principal_axes
from loadstone.matrix import Matrix, products
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.matrix.sources import GRAM_LIMIT
from loadstone.matrix.standardization import Standardized

MOST_FACTORS = 100  # no rule counts further unless asked to

_TRACY_WIDOM_95 = 0.9793  # the 95% point of the largest noise eigenvalue, in its own units
_SHOWN = 30  # eigenvalues kept as evidence, at the least
_STANDS_CLEAR = 1.08  # see `_unshadowed`


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class FactorCount:
    """A rule's answer, and its evidence."""

    n_factors: int
    method: str
    eigenvalues: np.ndarray  # the leading ones of the correlation matrix that the rule looked at
    noise_line: np.ndarray | None = None  # what each had to exceed, for the two parallel analyses
    criterion: dict[int, float] | None = None  # at each number tried, for the rules that optimise one
    at_limit: bool = False  # whether the rule stopped only because it may count no further
    note: str | None = None  # says so if the rule used a subsample


def largest_possible(dof: int, p: int) -> int:
    """Return the most factors that leave some noise, in `p` features of samples with `dof` degrees of freedom."""
    return max(min(dof, p) - 1, 0)


def largest_counted(dof: int, p: int, most: int) -> int:
    """Return the most factors that a rule may choose: possible, identified, and within the caller's limit."""
    return max(q for q in range(min(largest_possible(dof, p), most) + 1) if model_dof(p, q) >= 0)


def balanced(study: Standardized, most: int = MOST_FACTORS, seed: int = 0) -> FactorCount:
    """Parallel analysis of a study whose samples have been scaled to equal variance, as its features are."""
    return above_noise(without_gaps(study.Z), study.Z.shape[0], study.dof, most, seed)


def above_noise(Z: Matrix, n: int, dof: int, most: int = MOST_FACTORS, seed: int = 0) -> FactorCount:
    """Count the eigenvalues of ZᵀZ / n above the largest that independent features would give."""
    p = Z.shape[1]
    limit, edge = largest_counted(dof, p, most), noise_edge(dof, p)
    values = eigenvalues(Z, n, min(limit + 1, 13), seed)
    while len(values) <= limit and values[-1] > noise_edges(values, dof, p)[-1] * _STANDS_CLEAR:
        values = eigenvalues(Z, n, min(limit + 1, 2 * len(values) + 3), seed)
    values = values[: min(dof, p)]
    line = np.full(len(values), edge)
    count = leading_run(values[: limit + 1] > edge)
    if (unshadowed := _unshadowed(values[: limit + 1], dof, p)) > count:
        count = unshadowed
        line = np.minimum(line, noise_edges(values, dof, p)[count - 1] * _STANDS_CLEAR)
    shown = max(2 * count, _SHOWN)
    return FactorCount(
        n_factors=min(count, limit),
        method="balanced",
        eigenvalues=values[:shown],
        noise_line=line[:shown],
        at_limit=count > limit == most,
    )


def noise_edge(dof: int | np.ndarray, p: int | np.ndarray) -> np.ndarray:
    """Return the 95% point of the largest eigenvalue of the correlation matrix of pure noise (Tracy–Widom)."""
    a, b = np.sqrt(dof - 0.5), np.sqrt(p - 0.5)
    return np.asarray(((a + b) ** 2 + _TRACY_WIDOM_95 * (a + b) * np.cbrt(1 / a + 1 / b)) / dof)


def noise_edges(values: np.ndarray, dof: int, p: int) -> np.ndarray:
    """Return the noise edge for each eigenvalue, once the larger ones have been taken out as factors."""
    taken = np.arange(len(values))
    left = np.maximum(p - np.cumsum(values) + values, 1e-9 * p)
    return np.asarray(noise_edge(np.maximum(dof - taken, 1), p - taken) * left / (p - taken))


def _unshadowed(values: np.ndarray, dof: int, p: int) -> int:
    """Count factors that strong ones hide, by leaving less variance to the noise than the plain edge assumes.

    Real studies have a long tail of eigenvalues above any lowered edge. So this count holds only where the
    spectrum steps from clearly above that edge straight down to it, with most of it still to come, as it does
    when the rest is noise.
    """
    ratios = values / noise_edges(values, dof, p)
    count = leading_run(ratios > _STANDS_CLEAR)
    early = 0 < count < len(values) and count <= min(dof, p) / 5
    return count if early and values[count - 1] > _STANDS_CLEAR * values[count] else 0


def leading_run(passed: np.ndarray) -> int:
    """Return how many entries are true before the first false one."""
    return int(np.argmin(np.append(passed, False)))


def eigenvalues(Z: Matrix, n: int, count: int, seed: int = 0) -> np.ndarray:
    """Return at least the `count` largest eigenvalues of ZᵀZ / n: all of them, if a side of Z is short."""
    axis = ROWS if Z.shape[0] <= Z.shape[1] else COLUMNS
    if Z.shape[axis] > GRAM_LIMIT or not (Z.spans(axis) or Z.shape[axis] <= count):
        return principal_axes(Z.kept(), n, count, tol=1e-3, seed=seed)[0]
    Z = Z.kept() if Z.place == "memory" else Z
    gram = Z.compute(products.gram(axis))[0] if Z.spans(axis) else Z.row_gram()
    return np.maximum(np.linalg.eigvalsh(gram.astype(np.float64))[::-1] / n, 0.0)


def without_gaps(Z: Matrix) -> Matrix:
    """Return Z with zeros for gaps, scaled so that the zeros make no sample or feature quieter than the rest."""
    if not Z.has_gaps:
        return Z
    n, p = Z.shape
    (counts,) = Z.compute(products.mask_times(np.ones((p, 1))))
    Z = Z.unmasked().adjusted(rows=1 / np.sqrt(np.maximum(counts[:, 0], 1.0, dtype=np.float64) / p))
    return Z.adjusted(columns=np.sqrt(n / Z.compute(products.column_squares())[0].astype(np.float64)))
