"""How many factors the data support."""

from dataclasses import replace
from typing import Any

from loadstone.dataset.standardization import standardize_part
from loadstone.errors import require_choice
from loadstone.estimators.inputs import accept, require_count, seed_of, warn
from loadstone.matrix.sources import GRAM_LIMIT
from loadstone.matrix.subsets import Subset, subset_of
from loadstone.selection import other_rules
from loadstone.selection.n_factors import MOST_FACTORS, FactorCount, balanced
from loadstone.selection.sample_noise import balance

_OTHER_RULES = {
    "parallel": other_rules.parallel,
    "bai-ng": other_rules.bai_ng,
    "ratio": other_rules.ratio,
    "held-out": other_rules.held_out,
}
METHODS = ("balanced", *_OTHER_RULES)
_OTHER_RULES_CELLS = 10_000_000


def choose_n_factors(
    X: Any, method: str = "balanced", *, covariates: Any = None, max_factors: int = MOST_FACTORS, random_state: Any = 0
) -> FactorCount:
    """Choose the number of factors, which may be zero. Every rule works on standardised features.

    Parameters
    ----------
    X : (n, p) any data that the estimators take.
    method : "balanced" counts eigenvalues above the noise once samples, like features, have equal variance.
        "parallel" is plain parallel analysis, "bai-ng" is Bai and Ng's ICp2, "ratio" is Ahn and Horenstein's
        eigenvalue ratio, and "held-out" is cross-validated likelihood. Beyond 10 million cells, those four
        use a subsample, and the result's `note` says so.
    covariates : known effects to remove first, as in `FactorAnalysis.fit`.
    max_factors : the most to count.
    """
    require_choice("method", method, METHODS)
    most, seed = require_count("max_factors", max_factors, 1), seed_of(random_state)
    data = accept(X)
    study = data.standardized(covariates)[0].supporting(0)
    data.warn_of_constants(study.scaling.deviations)
    if method == "balanced":
        with study.Z.threading():
            return report_limit(balanced(balance(study), most, seed))
    subset = subset_for_rules(study.Z.shape, seed)
    if note := subset.note(f"The {method} rule"):
        study = standardize_part(subset.take(study.Z).dense().cached(), study.design[subset.rows])
    return report_limit(replace(_OTHER_RULES[method](study.cached(), most, seed), note=note))


def subset_for_rules(shape: tuple[int, int], seed: int, share: float = 1.0) -> Subset:
    """Return what the four other rules look at: all the data, or else this `share` of the most that they take."""
    n, p = shape
    if n * p <= _OTHER_RULES_CELLS:
        return subset_of(shape, seed)
    # One side is kept short, so that each of the many spectra is one Gram matrix.
    most_sides = (GRAM_LIMIT // 2, p) if n <= p else (n, GRAM_LIMIT // 2)
    return subset_of(shape, seed, cells=int(share * _OTHER_RULES_CELLS), most=most_sides)


def report_limit(count: FactorCount) -> FactorCount:
    """Warn if a rule stopped only because it may count no further."""
    if count.at_limit:
        warn(f"The {count.method} rule stopped at its limit of {count.n_factors} factors. There may be more.")
    return count
