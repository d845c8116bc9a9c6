"""Rules for the number of factors, from the eigenvalues of the correlation matrix."""

from dataclasses import dataclass

import numpy as np

from loadstone import notes
from loadstone.dataset.standardization import Standardized
from loadstone.matrix import Matrix, products
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.solvers.fit_test import model_dof
from loadstone.solvers.spectrum import principal_axes

MOST_FACTORS = 100  # no rule counts further unless asked to

_TRACY_WIDOM_95 = 0.9793  # the 95% point of the largest noise eigenvalue, in its own units
_EIGEN_PASSES = 50  # that iterating for the leading eigenvalues takes
_SHOWN = 30  # eigenvalues kept as evidence, at the least
_STANDS_CLEAR = 1.02  # over the noise edge, whose level is itself an estimate
_CLEAR_STEP = 1.04  # between neighbours; rare at the top of a noise spectrum, or in a real study's tail
_CLEAR_STEP_TALL = 1.15  # with few features, the largest unique variances make steps of their own
_REBALANCED_SAMPLES = 1_000  # beyond this, a second decomposition would cost more than the fit


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class FactorCount:
    """A rule's answer, and its evidence."""

    n_factors: int
    method: str
    eigenvalues: np.ndarray  # the leading ones of the correlation matrix that the rule looked at
    noise_line: np.ndarray | None = None  # what each had to exceed, for the two parallel analyses
    criterion: dict[int, float] | None = None  # at each number tried, for the rules that optimise one
    at_limit: bool = False  # whether the rule stopped only because it may count no further
    note: str | None = None  # says so if the rule used a subsample, or discounted an effect of gaps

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


def balanced(scaled: Standardized, most: int = MOST_FACTORS, seed: int = 0) -> FactorCount:
    """Parallel analysis of a complete study whose samples have been scaled to equal variance, as its features are."""
    Z, (n, p), dof = scaled.Z.for_one_product(), scaled.Z.shape, scaled.dof
    # Two decompositions cost n³, which must stay in proportion to the n p of a fit's step.
    if n > min(p, _REBALANCED_SAMPLES) or not (Z.spans(ROWS) and Z.gram_pays(ROWS, max(300, np.sqrt(60 * p)))):
        return above_noise(Z, n, dof, most, seed)
    gram = Z.row_gram() / n
    values, vectors = np.linalg.eigh(gram)
    # Equal variances leave less noise in the samples that score high on a strong factor. To see what such
    # factors hide, make the noise itself equal.
    strong = values > noise_edge(dof, p)
    squares = np.square(vectors[:, strong])
    noise = (gram.diagonal() - squares @ values[strong]) / np.maximum(1 - squares.sum(axis=1), 0.1)
    scales = 1 / np.sqrt(np.maximum(noise, max(0.1 * np.median(noise), 1e-12)))
    gram *= np.outer(scales, scales)
    evened = np.linalg.eigvalsh(gram) * (p / gram.trace())
    return _count(np.maximum(values[::-1], 0.0), np.maximum(evened[::-1], 0.0), dof, p, most)


def above_noise(
    Z: Matrix, n: int, dof: int, most: int = MOST_FACTORS, seed: int = 0, lowering: bool = True
) -> FactorCount:
    """Count the eigenvalues of ZᵀZ / n above the largest that independent features would give."""
    p = Z.shape[1]
    limit = largest_counted(dof, p, most)
    values = eigenvalues(Z, n, min(limit + 1, 13), seed)
    while len(values) <= limit and values[-1] > noise_edge(dof, p):
        values = eigenvalues(Z, n, min(limit + 1, 2 * len(values) + 3), seed)
    return _count(values, values if lowering else values[:0], dof, p, most)


def _count(values: np.ndarray, evened: np.ndarray, dof: int, p: int, most: int) -> FactorCount:
    """Count `values` above the noise edge, or the `evened` ones above a lower edge if that clearly finds more.

    Strong factors leave less variance to the noise than the plain edge assumes, and so can hide weak ones. But
    real studies have a long tail above any lowered edge. So the second count holds only where the spectrum steps
    from clearly above that edge down to it, with most of it still to come, as it does when the rest is noise.
    """
    limit, side = largest_counted(dof, p, most), min(dof, p)
    line = np.full(len(values), noise_edge(dof, p))
    count = leading_run((values > line)[: limit + 1])
    lowered = _lowered_edges(evened[:side], dof, p)
    more = leading_run((evened[:side] > lowered)[: limit + 1])
    # Unequal unique variances widen the noise, as fewer features would. The rest of the spectrum shows how far.
    while count < more <= side / 5 and dof < p and len(evened) >= side:
        rest = evened[more:side]
        effective = min(p, len(rest) * rest.mean() ** 2 / max(rest.var(), 1e-300))
        lowered[more - 1 :] = _STANDS_CLEAR * noise_edge(len(rest), effective) * len(rest) / effective * rest.mean()
        if evened[more - 1] > lowered[more - 1]:
            break
        more -= 1
    step = _CLEAR_STEP if dof < p else _CLEAR_STEP_TALL
    if count < more <= min(side / 5, len(evened) - 1) and evened[more - 1] > step * evened[more]:
        count, values, line = more, evened, lowered
    shown = min(max(2 * count, _SHOWN), side)
    return FactorCount(
        n_factors=min(count, limit),
        method="balanced",
        eigenvalues=values[:shown],
        noise_line=line[:shown],
        at_limit=count > limit == most,
    )


def noise_edge(dof: int | np.ndarray, p: float | np.ndarray) -> np.ndarray:
    """Return the 95% point of the largest eigenvalue of the correlation matrix of pure noise (Tracy–Widom)."""
    a, b = np.sqrt(dof - 0.5), np.sqrt(p - 0.5)
    return np.asarray(((a + b) ** 2 + _TRACY_WIDOM_95 * (a + b) * np.cbrt(1 / a + 1 / b)) / dof)


def _lowered_edges(values: np.ndarray, dof: int, p: int) -> np.ndarray:
    """Return what each eigenvalue must pass to stand clear of noise, once the larger ones are taken as factors."""
    taken = np.arange(len(values))
    left = np.maximum(p - np.cumsum(values) + values, 1e-4 * p)  # no further than float32 resolves
    return np.asarray(_STANDS_CLEAR * noise_edge(np.maximum(dof - taken, 1), p - taken) * left / (p - taken))


def leading_run(passed: np.ndarray) -> int:
    """Return how many entries are true before the first false one."""
    return int(np.argmin(np.append(passed, False)))


def eigenvalues(Z: Matrix, n: int, count: int, seed: int = 0) -> np.ndarray:
    """Return at least the `count` largest eigenvalues of ZᵀZ / n: all of them, if a side of Z is short."""
    Z, axis = Z.for_one_product(), ROWS if Z.shape[0] <= Z.shape[1] else COLUMNS
    side, p = Z.shape[axis], Z.shape[1]
    if side > count and not (Z.spans(axis) and Z.gram_pays(axis, count, _EIGEN_PASSES)):
        # Together they may lack a thirtieth of the noise edge, since they sum to at most p.
        return principal_axes(Z.cached(), n, count, tol=float(noise_edge(n, p)) / (30 * p), seed=seed)[0]
    gram = Z.compute(products.gram(axis))[0] if Z.spans(axis) else Z.row_gram()
    return np.maximum(np.linalg.eigvalsh(gram.astype(np.float64))[::-1] / n, 0.0)
