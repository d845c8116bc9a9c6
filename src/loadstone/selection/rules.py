"""How many factors the data support."""

from dataclasses import replace

from loadstone.dataset.design import Design
from loadstone.dataset.standardization import standardize_part
from loadstone.dataset.views import Dataset
from loadstone.matrix.subsets import Subset, subset_of
from loadstone.matrix.view import GRAM_LIMIT
from loadstone.selection.gapped_count import default_count
from loadstone.selection.n_factors import MOST_FACTORS, FactorCount
from loadstone.selection.observation import observed
from loadstone.selection.other_rules import OtherRules
from loadstone.selection.sample_noise import balance

RULES = ("balanced", "parallel", "bai-ng", "ratio", "held-out")
_OTHER_RULES_CELLS = 10_000_000
_CELLS_PER_EFFECT = 4  # a covariate's coefficient is held in float64, in each fold beside the fold's own cells


def count_factors(
    dataset: Dataset, rule: str = "balanced", most: int = MOST_FACTORS, seed: int = 0, missing: str = "auto"
) -> FactorCount:
    """Return the answer of one of `RULES`, which counts no further than `most`."""
    scaled = dataset.standardized()
    if rule == "balanced" and missing == "auto":
        scaled = observed(scaled, dataset.traits, seed)[1]
    dataset.warn_of_constants(scaled.scaling.deviations)
    if rule == "balanced":
        with scaled.Z.threading():
            return default_count(balance(scaled), most, seed).answer.announced()
    subset = subset_for_rules(scaled.Z.shape, scaled.design, seed)
    if note := subset.announce(f"The {rule} rule"):
        scaled = standardize_part(subset.take(scaled.Z).dense().cached(), scaled.design.take(subset.rows))
    count = OtherRules(scaled.cached(), most, seed).count(rule)
    return replace(count, note=" ".join(filter(None, (note, count.note))) or None).announced()


def subset_for_rules(shape: tuple[int, int], design: Design, seed: int, share: float = 1.0) -> Subset:
    """Return what the four other rules look at: all the data, or else this `share` of the most that they take."""
    n, p = shape
    load = 1 + _CELLS_PER_EFFECT * (design.columns.shape[1] - 1) / n
    # One side is kept short, so that each of the many spectra is one Gram matrix.
    if load * n * p <= _OTHER_RULES_CELLS and min(n, p) <= GRAM_LIMIT:
        return subset_of(shape, seed)
    most_sides = (GRAM_LIMIT // 2, p) if n <= p else (n, GRAM_LIMIT // 2)
    return subset_of(shape, seed, cells=int(share * _OTHER_RULES_CELLS / load), most=most_sides)
