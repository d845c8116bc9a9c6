"""The textbook rules for the number of factors, offered so that users can see how far they disagree."""

from functools import cache, partial

import numpy as np

from loadstone import progress
from loadstone.dataset.standardization import Standardized, standardize
from loadstone.matrix import as_matrix
from loadstone.numerics.threads import in_threads
from loadstone.selection.gapped_count import without_gaps
from loadstone.selection.n_factors import FactorCount, eigenvalues, largest_counted, leading_run
from loadstone.solvers.common_factors import fit_common_factors, rough_tol

_PERMUTATIONS = 12
_NORMAL_95 = 1.645


def parallel(scaled: Standardized, most: int, seed: int) -> FactorCount:
    """Horn's rule: each eigenvalue must pass the 95% point of its like when every feature is permuted."""
    values, limit = _spectrum(scaled, most, seed)
    n, profiles = scaled.Z.shape[0], np.ascontiguousarray(without_gaps(scaled.Z).to_numpy().T)

    def permuted(rng: np.random.Generator) -> np.ndarray:
        # The covariates come off each copy afresh: their removal alone raises the eigenvalues of noise.
        copy = standardize(as_matrix(rng.permuted(profiles, axis=1).T), scaled.design)
        return eigenvalues(copy.Z, n, len(values), seed)[: len(values)]

    null = np.array(
        list(in_threads(partial(permuted, rng) for rng in np.random.default_rng(seed).spawn(_PERMUTATIONS)))
    )
    line = null.mean(axis=0) + _NORMAL_95 * null.std(axis=0, ddof=1)
    count = leading_run(values > line)
    return FactorCount(
        n_factors=min(count, limit),
        method="parallel",
        eigenvalues=values,
        noise_line=line,
        at_limit=count > limit == most,
    )


def bai_ng(scaled: Standardized, most: int, seed: int) -> FactorCount:
    """Bai and Ng's criterion ICp2: the log of the residual variance, plus a price for each factor."""
    values, limit = _spectrum(scaled, most, seed)
    n, p = scaled.dof, scaled.Z.shape[1]
    counts = np.arange(min(limit, min(n, p) // 3) + 1)  # near full rank the residual vanishes, whatever the data
    residual = np.maximum(1 - np.append(0.0, np.cumsum(values))[counts] / p, 1e-6)
    return _best("bai-ng", values, -(np.log(residual) + counts * (n + p) / (n * p) * np.log(min(n, p))), most)


def ratio(scaled: Standardized, most: int, seed: int) -> FactorCount:
    """Ahn and Horenstein's rule: the largest ratio of one eigenvalue to the next."""
    values, limit = _spectrum(scaled, most, seed)
    side = min(scaled.dof, scaled.Z.shape[1])
    # Their stand-in for an eigenvalue before the first lets the answer be zero.
    padded = np.maximum(np.append(scaled.Z.shape[1] / np.log(max(side, 2)), values), 1e-6)
    return _best("ratio", values, (padded[:-1] / padded[1:])[: min(limit, side // 2) + 1], most)


def held_out(scaled: Standardized, most: int, seed: int) -> FactorCount:
    """The number with the best log-likelihood per held-out sample, in five-fold cross-validation."""
    values, limit = _spectrum(scaled, most, seed)
    n, folds = scaled.Z.shape[0], [(train.cached(), test) for train, test in (scaled.folds(seed) if limit else ())]
    limit = min([limit, *(largest_counted(train.dof, train.Z.shape[1], most) for train, _ in folds)])

    with progress.task("Held-out likelihood") as advance:

        @cache
        def likelihood(q: int) -> float:
            total = 0.0
            for train, test in folds:
                fit = fit_common_factors(train, q, tol=rough_tol(train), seed=seed)
                total += fit.log_likelihood_of(test)
            advance()
            return total / n

        # Stride upwards until two strides in a row lose, then close in on the best.
        tried = [0]
        while tried[-1] < limit and max(tried, key=likelihood) in tried[-2:]:
            tried.append(min(tried[-1] + 1 + tried[-1] // 2, limit))
        while True:
            at = tried.index(best := max(tried, key=likelihood))
            between = {(best + other) // 2 for other in tried[max(at - 1, 0) : at + 2]} - set(tried)
            if not between:
                break
            tried = sorted({*tried, *between})
    criterion = {q: likelihood(q) for q in tried}
    return FactorCount(
        n_factors=best, method="held-out", eigenvalues=values, criterion=criterion, at_limit=best == most
    )


def _spectrum(scaled: Standardized, most: int, seed: int) -> tuple[np.ndarray, int]:
    """Return the eigenvalues that a rule may look at, and the most factors that it may choose."""
    n, p = scaled.Z.shape
    limit = largest_counted(scaled.dof, p, most)
    return eigenvalues(without_gaps(scaled.Z), n, limit + 1, seed)[: limit + 1], limit


def _best(method: str, values: np.ndarray, merit: np.ndarray, most: int) -> FactorCount:
    best, criterion = int(np.argmax(merit)), dict(enumerate(merit.tolist()))
    return FactorCount(n_factors=best, method=method, eigenvalues=values, criterion=criterion, at_limit=best == most)
