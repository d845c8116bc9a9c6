"""The textbook rules for the number of factors, offered so that users can see how far they disagree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loadstone import progress
from loadstone.dataset.standardization import Standardized, standardize, standardize_part
from loadstone.matrix.blocks import DenseBlock
from loadstone.matrix.products import COLUMNS
from loadstone.matrix.subsets import random_rows, subset_of
from loadstone.matrix.view import of_block
from loadstone.numerics.threads import in_threads
from loadstone.selection.gapped_count import without_gaps
from loadstone.selection.n_factors import (
    MOST_FACTORS,
    FactorCount,
    eigenvalues,
    largest_counted,
    leading_run,
    noise_edge,
)
from loadstone.solvers.common_factors import fit_common_factors, rough_tol

# The null eigenvalues of a large matrix hardly vary, so fewer copies serve: this many over its shorter side.
_PERMUTED_ROWS, _FEWEST_PERMUTATIONS, _MOST_PERMUTATIONS = 3_000, 3, 12
_NORMAL_95 = 1.645
# Once features outnumber samples, a factor's gain and its cost in held-out samples both grow in step with them.
_HELD_OUT_FEATURES, _HELD_OUT_FEATURES_PER_SAMPLE = 2_000, 2


@dataclass(frozen=True, eq=False)
class OtherRules:
    """The rules for one cached study, whose spectrum they share. None counts further than `most`."""

    scaled: Standardized
    most: int
    seed: int
    expected: int = MOST_FACTORS  # the default rule's count, if it is known: no search starts above it

    def count(self, rule: str) -> FactorCount:
        """Return the answer of the rule with this name."""
        return {"parallel": self.parallel, "bai-ng": self.bai_ng, "ratio": self.ratio, "held-out": self.held_out}[
            rule
        ]()

    @cached_property
    def limit(self) -> int:
        """The most factors that a rule may choose."""
        return largest_counted(self.scaled.dof, self.scaled.Z.shape[1], self.most)

    @cached_property
    def values(self) -> np.ndarray:
        """The eigenvalues that a rule may look at."""
        Z = without_gaps(self.scaled.Z)
        return eigenvalues(Z, Z.shape[0], self.limit + 1, self.seed)[: self.limit + 1]

    def parallel(self) -> FactorCount:
        """Horn's rule: each eigenvalue must pass the 95% point of its like when every feature is permuted."""
        (n, p), design, rng = self.scaled.Z.shape, self.scaled.design, np.random.default_rng(self.seed)
        # Turning each permuted feature by a random number of places permutes it anew, at the cost of a plain copy.
        permuted = rng.permuted(without_gaps(self.scaled.Z).to_numpy().T, axis=1)
        turns, wanted = sliding_window_view(np.hstack([permuted, permuted]), n, axis=1), len(self.values)

        def null_values(places: np.ndarray) -> np.ndarray:
            copy = of_block(DenseBlock(turns[np.arange(p), places].T))
            # The covariates come off each copy afresh: their removal alone raises the eigenvalues of noise.
            copy = copy if design.columns.shape[1] == 1 else standardize(copy, design).Z
            return eigenvalues(copy, n, wanted, self.seed)[:wanted]

        copies = np.clip(_PERMUTED_ROWS // min(n, p), _FEWEST_PERMUTATIONS, _MOST_PERMUTATIONS)
        null = np.array(list(in_threads(partial(null_values, places) for places in rng.integers(n, size=(copies, p)))))
        line = null.mean(axis=0) + _NORMAL_95 * null.std(axis=0, ddof=1)
        return self._answer("parallel", leading_run(self.values > line), noise_line=line)

    def bai_ng(self) -> FactorCount:
        """Bai and Ng's criterion ICp2: the log of the residual variance, plus a price for each factor."""
        n, p = self.scaled.dof, self.scaled.Z.shape[1]
        counts = np.arange(min(self.limit, min(n, p) // 3) + 1)  # near full rank any data leave no residual
        residual = np.maximum(1 - np.append(0.0, np.cumsum(self.values))[counts] / p, 1e-6)
        return self._best("bai-ng", -(np.log(residual) + counts * (n + p) / (n * p) * np.log(min(n, p))))

    def ratio(self) -> FactorCount:
        """Ahn and Horenstein's rule: the largest ratio of one eigenvalue to the next."""
        side = min(self.scaled.dof, p := self.scaled.Z.shape[1])
        # Their stand-in for an eigenvalue before the first lets the answer be zero.
        padded = np.maximum(np.append(p / np.log(max(side, 2)), self.values), 1e-6)
        return self._best("ratio", (padded[:-1] / padded[1:])[: min(self.limit, side // 2) + 1])

    def held_out(self) -> FactorCount:
        """The number with the best log-likelihood per held-out sample, in five-fold cross-validation."""
        scaled, note = self._with_enough_features()
        folds = [(train.cached(), test) for train, test in (scaled.folds(self.seed) if self.limit else ())]
        limit = min([self.limit, *(largest_counted(train.dof, train.Z.shape[1], self.most) for train, _ in folds)])

        with progress.task("Held-out likelihood") as advance:

            @cache
            def likelihood(q: int) -> float:
                total = 0.0
                for train, test in folds:
                    fit = fit_common_factors(train, q, tol=rough_tol(train), seed=self.seed)
                    total += fit.log_likelihood_of(test)
                advance()
                return total / scaled.Z.shape[0]

            guess = leading_run(self.values > noise_edge(self.scaled.dof, self.scaled.Z.shape[1]))
            # Blocks of gaps and uneven samples raise the spectrum, and a fit with many surplus factors is slow.
            tried = _search(likelihood, min(guess, limit, self.expected) if scaled.is_complete else 0, limit)
        best = max(tried, key=likelihood)
        return self._answer("held-out", best, criterion={q: likelihood(q) for q in tried}, note=note)

    def _with_enough_features(self) -> tuple[Standardized, str | None]:
        Z = self.scaled.Z
        enough = Z.shape[0], max(_HELD_OUT_FEATURES, _HELD_OUT_FEATURES_PER_SAMPLE * Z.shape[0])
        subset = subset_of(Z.shape, self.seed, most=enough, priority=random_rows(Z, COLUMNS, 1, self.seed)[:, 0])
        if note := subset.announce("The held-out rule"):
            return standardize_part(subset.take(Z).cached(), self.scaled.design.take(subset.rows)), note
        return self.scaled, None

    def _best(self, method: str, merit: np.ndarray) -> FactorCount:
        return self._answer(method, int(np.argmax(merit)), criterion=dict(enumerate(merit.tolist())))

    def _answer(self, method: str, count: int, **evidence: Any) -> FactorCount:
        if method != "held-out" and not self.scaled.is_complete:
            evidence["note"] = "It takes each gap for its feature's mean, so blocks of gaps can raise its count."
        return FactorCount(
            n_factors=min(count, self.limit),
            method=method,
            eigenvalues=self.values,
            at_limit=count >= self.most + (method == "parallel"),  # only that rule looks past the limit
            **evidence,
        )


def _search(merit: Callable[[int], float], guess: int, limit: int) -> list[int]:
    """Return the numbers from 0 to `limit` that were tried in climbing from `guess`, until both neighbours lose."""
    tried = [guess]
    while True:
        at, stride = tried.index(best := max(tried, key=merit)), max(tried[-1] - tried[0], 1)
        lower = (tried[at - 1] + best) // 2 if at else max(best - stride, 0)
        upper = (tried[at + 1] + best) // 2 if at + 1 < len(tried) else min(best + stride, limit)
        if {lower, upper} <= {*tried}:
            return tried
        tried = sorted({*tried, upper if upper not in tried else lower})
