"""Sample traits that go together, so that a factor's link to one may be a link to the other."""

from itertools import combinations

import numpy as np
import pandas as pd

from loadstone.matrix.subsets import subset_of
from loadstone.meaning.traits import SMALLEST_P, Trait, encode, f_test, level_sums, ranked, whitener
from loadstone.numerics.arrays import chance_angle

# A strong relation is plain in this many samples, and the number of pairs grows as the square of the traits.
_MOST_SAMPLES = 10_000
_LEAST_STRENGTH = 0.5
_COLUMNS = {"trait_a": object, "trait_b": object, "strength": float, "p_value": float}


def confounded_traits(traits: pd.DataFrame) -> pd.DataFrame:
    """Return the strongly related pairs of the (n, t) `traits`, strongest first.

    ``strength`` runs from 0 to 1. It is the effect of `associate` if either trait is numeric, and otherwise
    Cramér's V less its chance value. ``p_value`` allows for the number of pairs (Bonferroni), and only pairs
    under 0.05 are listed. Beyond 10,000 samples, a fixed random 10,000 are used.
    """
    traits = traits.iloc[subset_of((len(traits), 1), 0, most=(_MOST_SAMPLES, 1)).rows]
    encoded = [(name, trait) for name, column in traits.items() if not isinstance(trait := encode(column), str)]
    numeric = [j for j, (_, trait) in enumerate(encoded) if trait.kind == "numeric"]
    grouped = [j for j in range(len(encoded)) if j not in numeric]
    results = {(i, j): _contingency(encoded[i][1], encoded[j][1]) for i, j in combinations(grouped, 2)}
    if numeric:
        scores = np.column_stack([ranked(encoded[j][1]) for j in numeric])
        observed = np.column_stack([encoded[j][1].observed for j in numeric])
        powers = np.hstack([observed, scores, scores * scores])
        tests = [
            *zip(*_correlations(powers), strict=True),
            *(_level_differences(encoded[i][1], powers) for i in grouped),
        ]
        for i, (strengths, p_values) in zip(numeric + grouped, tests, strict=True):
            for j, strength, p in zip(numeric, strengths, p_values, strict=True):
                if i != j:
                    results[min(i, j), max(i, j)] = strength, p
    rows = [
        (encoded[i][0], encoded[j][0], strength, p * len(results))
        for (i, j), (strength, p) in sorted(results.items())
        if strength >= _LEAST_STRENGTH and p * len(results) < 0.05
    ]
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    return table.sort_values("strength", ascending=False, kind="stable", ignore_index=True)


def share_explained(columns: np.ndarray, by: np.ndarray, given: np.ndarray) -> float:
    """Return the share of the variation in `columns` that `by` accounts for beside `given`, beyond chance.

    Of several columns, such as a trait's levels, it is the contrast that they account for best.
    """
    n, removed = len(columns), given @ whitener(given.T @ given, len(given))
    own, others = (each - removed @ (removed.T @ each) for each in (columns, by))
    own, others = (each @ whitener(each.T @ each, n) for each in (own, others))
    if not (own.size and others.size):
        return 0.0
    best, dof = np.linalg.norm(own.T @ others, 2) ** 2, n - removed.shape[1]
    # What chance gives: exact on average for one column, and Wachter's edge for many.
    angle = chance_angle(own.shape[1] - 1, others.shape[1] - 1, dof)
    chance = np.sin(min(angle, np.pi / 2)) ** 2 + 1 / dof
    return float(np.clip((best - chance) / (1 - chance), 0, 1)) if chance < 1 else 0.0


def _share_left(explained: np.ndarray, total: np.ndarray) -> np.ndarray:
    # Normal scores that vary at all have a sum of squares far above this.
    return 1 - np.divide(explained, total, out=np.zeros_like(total), where=total > 1e-9)


def _correlations(powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Test all pairs of m numeric traits, from their (n, 3m) powers 0, 1 and 2, which are 0 if missing."""
    observed, scores, squares = np.hsplit(powers, 3)
    n, sums = np.maximum(observed.T @ observed, 1), scores.T @ observed
    spread = squares.T @ observed - sums * sums / n
    covariation = scores.T @ scores - sums * sums.T / n
    return f_test(_share_left(covariation**2, spread * spread.T), 1, n - 2)


def _level_differences(trait: Trait, powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Test a trait with levels against all numeric traits, given as for `_correlations`."""
    counts, sums, squares = np.hsplit(level_sums(trait, powers), 3)
    n, levels = counts.sum(axis=0), np.count_nonzero(counts, axis=0)
    common = sums.sum(axis=0) ** 2 / np.maximum(n, 1)
    between = (sums * sums / np.maximum(counts, 1)).sum(axis=0) - common
    return f_test(_share_left(between, squares.sum(axis=0) - common), levels - 1, n - levels)


def _contingency(a: Trait, b: Trait) -> tuple[float, float]:
    from scipy.special import chdtrc

    both = a.observed & b.observed
    rows, columns = a.values[both], b.values[both]
    row_counts, column_counts = np.bincount(rows), np.bincount(columns)
    n, r, c = rows.size, np.count_nonzero(row_counts), np.count_nonzero(column_counts)
    if min(r, c) < 2 or max(r, c) == n:
        return 0.0, 1.0
    cells, counts = np.unique(rows * b.levels.size + columns, return_counts=True)
    ratios = n * counts / (row_counts[cells // b.levels.size] * column_counts[cells % b.levels.size])
    pearson, dof = counts @ ratios - n, (r - 1) * (c - 1)
    chance = dof * n / (n - 1)
    strength = np.sqrt(np.clip((pearson - chance) / (n * (min(r, c) - 1) - chance), 0, 1))
    # Rare levels inflate Pearson's statistic, and many thin cells inflate the likelihood ratio.
    statistic = max(min(pearson, 2 * counts @ np.log(ratios)), 0)
    return float(strength), max(float(chdtrc(dof, statistic)), SMALLEST_P)
