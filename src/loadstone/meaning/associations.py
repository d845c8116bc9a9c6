"""Which sample traits go with which factors.

Every test is a linear model on normal scores, the normal quantiles of the ranks. So an outlier or a heavy
tail cannot make an association, and the F distribution holds for rare levels too.
"""

import numpy as np
import pandas as pd

from loadstone import memory
from loadstone.meaning.traits import Trait, encode, f_test, level_sums, normal_quantiles, normal_scores, ranked
from loadstone.numerics.arrays import row_spans, row_squares

SIGNIFICANT = 0.05

_COLUMNS = {
    "factor": object,
    "trait": object,
    "kind": object,
    "n": int,
    "effect": float,
    "direction": int,
    "highest_level": object,
    "p_value": float,
    "p_unadjusted": float,
}
# A sum of squares below this share of the number of samples is rounding error, for columns of variance 1.
_NOTHING_LEFT = 1e-10
# With more samples than this, the F distribution is close enough to the exact one of the ranks.
_SMALL_STUDY = 200
_BYTES_PER_SCORE = 80  # a copy takes a tenth of the free memory


def associate(scores: pd.DataFrame, traits: pd.DataFrame, design: np.ndarray) -> pd.DataFrame:
    """Test each column of scores against each trait, taking the samples to be independent.

    Parameters
    ----------
    scores : (n, q) scores of factors or modules.
    traits : (n, t) in the same row order. Missing values are left out trait by trait. One that cannot
        be tested gets no rows.
    design : (n, k) the columns that were removed from the data: ones, and then covariates of variance 1.

    Returns
    -------
    A row for each factor and trait, by factor and then strongest evidence first.

    - ``kind`` is numeric, boolean or categorical, and ``n`` counts the samples used.
    - ``effect``, from 0 to 1, is the root of the adjusted partial R² of the normal scores. For a numeric
      trait it is close to the absolute rank correlation. Two groups that do not overlap give up to 0.8.
    - ``direction`` is +1 if scores rise with a numeric or boolean trait, −1 if they fall, and otherwise 0.
    - ``highest_level`` is the level with the highest scores, and empty for a numeric trait.
    - ``p_value`` allows for picking the best of the q columns (Šidák), and ``p_unadjusted`` does not.
    """
    n, q = scores.shape
    # An emptied factor is no candidate for the best.
    candidates = max(sum(np.ptp(column.to_numpy()) > 0 for _, column in scores.items()), 1)
    rows = []
    # The normal scores are a copy, so with little memory they are made for a few factors at a time.
    for span in row_spans(q if traits.shape[1] else 0, n, cells=max(memory.budget() // _BYTES_PER_SCORE, 2**20)):
        rows += _rows(scores.iloc[:, span], span.start, traits, design, candidates)
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    table = table.sort_values(["factor", "p_unadjusted", "effect"], ascending=[True, True, False])
    return table.assign(factor=scores.columns[table["factor"].astype(int)]).reset_index(drop=True)


def _rows(scores: pd.DataFrame, first: int, traits: pd.DataFrame, design: np.ndarray, candidates: int) -> list[tuple]:
    """Test the columns of `scores`, which are numbered from `first`."""
    (n, q), quantiles = scores.shape, normal_quantiles(len(scores))
    columns = np.empty((n, design.shape[1] + q))
    columns[:, : design.shape[1]] = design
    for k, (_, column) in enumerate(scores.items(), design.shape[1]):
        columns[:, k] = normal_scores(column.to_numpy(dtype=np.float64), quantiles)
    gram, rows = columns.T @ columns, []
    for name, column in traits.items():
        if not isinstance(trait := _testable(column, design), str):
            results = _test(trait, columns, gram, q, candidates)
            rows += [(k, name, trait.kind, *result) for k, result in enumerate(results, first)]
    return rows


def is_significant(associations: pd.DataFrame) -> pd.Series:
    """Tell which rows pass once the choice of the trait, among those of one `source`, is allowed for too."""
    return associations["p_value"] * associations.groupby("source")["trait"].transform("nunique") < SIGNIFICANT


def _whitener(gram: np.ndarray, n: int) -> np.ndarray:
    """Return W with WWᵀ the pseudo-inverse of a design's Gram matrix, and a column for each dimension."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > _NOTHING_LEFT * n
    return vectors[:, kept] / np.sqrt(values[kept])


def _cross_products(trait: Trait, numbers: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the products of `columns` with unit vectors along each level, or along numeric `numbers`."""
    if trait.kind == "numeric":
        return (numbers @ columns / np.linalg.norm(numbers))[None, :]
    sums = level_sums(trait, columns)
    return sums / np.sqrt(sums[:, :1])


def _testable(column: pd.Series, design: np.ndarray) -> Trait | str:
    trait = encode(column)
    if isinstance(trait, str) or design.shape[1] == 1:
        return trait
    n = int(trait.observed.sum())
    # The values, not their ranks: it is the values of a covariate that were removed.
    numbers = (trait.values - trait.values.sum() / n) * trait.observed
    cross = _cross_products(trait, numbers, design)
    gram = design[trait.observed].T @ design[trait.observed]
    full_rank = len(cross) + _whitener(gram - cross.T @ cross, n).shape[1]
    if full_rank <= _whitener(gram, n).shape[1]:
        return "the covariates account for it"
    return trait if n > full_rank else "too few samples have a value, given the covariates"


def _test(trait: Trait, columns: np.ndarray, gram: np.ndarray, q: int, candidates: int) -> list[tuple]:
    """Compare the design with and without the trait. `columns` holds the design, then the q scores."""
    n, k = int(trait.observed.sum()), len(gram) - q
    if n < len(columns):
        few = 2 * n < len(columns)
        part = columns[trait.observed if few else ~trait.observed]
        gram = part.T @ part if few else gram - part.T @ part
    cross = _cross_products(trait, ranked(trait) if trait.kind == "numeric" else trait.values, columns)

    def regress(products: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        whitener = _whitener(products[:k, :k], n)
        fitted = whitener.T @ products[:k, k:]
        return products.diagonal()[k:] - row_squares(fitted.T), whitener @ fitted, whitener.shape[1]

    before, coefficients, rank_before = regress(gram)
    after, _, rank_after = regress(gram - cross.T @ cross)
    rank_after += len(cross)
    left = np.divide(after, before, out=np.ones(q), where=before > _NOTHING_LEFT * n)
    effect, p = f_test(left, rank_after - rank_before, n - rank_after)
    p = np.maximum(p, _rarest_arrangement(trait))
    with np.errstate(divide="ignore"):
        best_of_q = -np.expm1(candidates * np.log1p(-p))

    shifts = cross[:, k:] - cross[:, :k] @ coefficients
    if trait.kind == "numeric":
        direction, highest = np.sign(shifts[0]), np.full(q, "")
    else:
        highest = trait.levels[(shifts / cross[:, :1]).argmax(axis=0)]
        direction = np.where(highest == "True", 1, -1) * (trait.kind == "boolean")
    varies = left < 1
    highest = np.where(varies, highest, "").tolist()
    return list(zip([n] * q, effect, direction * varies, highest, np.maximum(best_of_q, p), p, strict=True))


def _rarest_arrangement(trait: Trait) -> float:
    """Return the least p-value that ranks can show: with a handful of samples, F would claim less."""
    from scipy.special import gammaln

    present = trait.values[trait.observed]
    if present.size > _SMALL_STUDY:
        return 0.0
    counts = np.unique(present, return_counts=True)[1]
    if trait.kind == "numeric":
        mirrored = np.log(2) * np.array_equal(counts, counts[::-1])
    else:
        # Levels of one size can swap places.
        mirrored = gammaln(np.bincount(counts) + 1).sum()
    return float(np.exp(gammaln(counts + 1).sum() + mirrored - gammaln(present.size + 1)))
