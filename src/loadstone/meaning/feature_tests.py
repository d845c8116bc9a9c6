"""Each feature's test of a trait by least squares, as a user would make it beside the scores."""

import numpy as np

from loadstone.dataset.covariates import Coding
from loadstone.dataset.design import Design
from loadstone.dataset.standardization import standardize
from loadstone.matrix import Matrix
from loadstone.meaning.traits import SIGNIFICANT, f_test, false_discovery_rates

BINS = 20  # of a histogram of p-values


def p_values(matrix: Matrix, columns: np.ndarray, spans: list[slice]) -> list[np.ndarray]:
    """Test each span of the (n, k) `columns` beside the others. Features that cannot be tested are left out."""

    def left_by(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        design = Design(terms, Coding()).of_full_rank()
        scaled = standardize(matrix, design)
        return scaled.scaling.deviations**2, scaled.observed, design.columns.shape[1]

    (full, counts, rank), found = left_by(columns), []
    tested = (full > 0) & (counts > rank)
    for span in spans:
        reduced, _, smaller = left_by(np.delete(columns, span, axis=1))
        found.append(f_test(full[tested] / np.maximum(reduced, full)[tested], rank - smaller, counts[tested] - rank)[1])
    return found


def discoveries(p: np.ndarray) -> int:
    """Return how many tests pass at a false discovery rate of 5% (Benjamini and Hochberg)."""
    return int(np.count_nonzero(false_discovery_rates(p) <= SIGNIFICANT))


def share_affected(p: np.ndarray) -> float:
    """Return about the least share of tests whose effect is real: half of the others lie above 0.5 (Storey)."""
    return float(max(1 - 2 * np.mean(p > 0.5), 0.0)) if len(p) else 0.0
