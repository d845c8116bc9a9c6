"""Gene sets that are over-represented at either end of a factor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from loadstone.meaning.gene_matching import GeneSetMatch, match_gene_sets
from loadstone.meaning.traits import SMALLEST_P
from loadstone.model.validation import column_matrix

# An end is this many genes, or this share of them if that is fewer.
_END_GENES, _END_SHARE = 200, 0.1
_ALWAYS_LISTED = 10
_LEADING_GENES = 8


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Enrichment:
    """Gene sets against factors.

    `table` is sorted by factor, best first. Its columns are ``factor``, ``end`` (positive or negative),
    ``gene_set``, ``p_value``, ``q_value`` (Benjamini–Hochberg over all `n_tests`), ``size`` (the set's genes
    in the background), ``overlap`` (those at the end), ``fold_enrichment`` and ``leading_genes``.
    """

    table: pd.DataFrame
    id_column: str  # the column that named the genes
    n_matched: int  # genes of the background that are in any set
    n_genes: int  # the background: distinct named genes among the features
    n_sets: int  # sets with enough genes in the background
    n_tests: int
    end_size: int  # genes at an end, unless fewer have a loading of that sign or some tie

    @property
    def assumption(self) -> str:
        """What the p-values assume, in one sentence."""
        return (
            f"The p-values treat the genes at each end of a factor (up to {self.end_size:,}) as "
            f"independent draws from the {self.n_genes:,} analysed, but genes in a set are correlated, "
            "so the values are too small and serve best to rank the sets."
        )


def enrich(
    loadings: pd.DataFrame,
    gene_sets: Mapping[str, Sequence[str]],
    annotations: pd.DataFrame | None = None,
    *,
    largest_p: float = 0.05,
) -> Enrichment:
    """Test every set at both ends of every factor, by the hypergeometric distribution.

    Parameters
    ----------
    loadings : (p, q) of the analysed features, indexed by id. Their genes are the background, so leave out
        constant features. Features that share a gene count once, with their mean loading.
    gene_sets : the genes of each named set.
    annotations : (p, m) other columns that may name the genes, in the same row order.
    largest_p : list the sets up to this p-value, and each factor's ten best that overlap an end at all.
        1 lists every test.
    """
    from scipy.stats import false_discovery_control

    match = match_gene_sets(loadings.index, gene_sets, annotations)
    n_genes, n_sets = match.genes.size, match.set_names.size
    named = match.feature_genes >= 0
    genes = match.feature_genes[named]
    probes = np.bincount(genes)
    end_size = min(_END_GENES, int(np.ceil(_END_SHARE * n_genes)))
    factors, signs, ends = [], [], []
    for k, column in enumerate(column_matrix(loadings, "loadings").T):
        means = np.bincount(genes, column[named]) / probes
        for sign in (1, -1):
            if (end := _strongest(sign * means, end_size)).size:
                factors.append(k)
                signs.append(sign)
                ends.append(end)

    sizes = np.diff(match.membership.indptr)
    by_gene = match.membership.tocsc()
    overlaps, p = np.zeros((len(ends), n_sets), dtype=int), np.ones((len(ends), n_sets))
    for e, end in enumerate(ends):
        overlaps[e] = np.bincount(by_gene[:, end].indices, minlength=n_sets)
        p[e] = _hypergeometric_tail(overlaps[e], sizes, end.size, n_genes)

    factor_of = np.array(factors, dtype=int)
    listed = p <= largest_p
    for k in set(factors):
        own = p[factor_of == k]
        listed[factor_of == k] |= (own <= np.sort(own, axis=None)[:_ALWAYS_LISTED][-1]) & (own < 1)
    end_of, set_of = np.nonzero(listed)
    table = pd.DataFrame(
        {
            "factor": loadings.columns[factor_of[end_of]],
            "end": np.where(np.array(signs)[end_of] > 0, "positive", "negative"),
            "gene_set": match.set_names[set_of],
            "p_value": p[listed],
            "q_value": false_discovery_control(p.ravel())[listed.ravel()],
            "size": sizes[set_of],
            "overlap": overlaps[listed],
            "fold_enrichment": overlaps[listed]
            / sizes[set_of]
            * n_genes
            / np.array([end.size for end in ends])[end_of],
            "leading_genes": np.array(
                [names for end, sets in zip(ends, listed, strict=True) for names in _leading(match, end, sets)],
                dtype=object,
            ),
        }
    )
    order = np.lexsort((-table["fold_enrichment"], table["p_value"], factor_of[end_of]))
    return Enrichment(
        table=table.iloc[order].reset_index(drop=True),
        id_column=match.id_column,
        n_matched=match.n_matched,
        n_genes=n_genes,
        n_sets=n_sets,
        n_tests=p.size,
        end_size=end_size,
    )


def _strongest(loadings: np.ndarray, count: int) -> np.ndarray:
    """Return the genes with the `count` largest positive loadings, and any ties, largest first."""
    chosen = np.flatnonzero((loadings > 0) & (loadings >= np.partition(loadings, -count)[-count]))
    return chosen[np.argsort(-loadings[chosen], kind="stable")]


def _hypergeometric_tail(overlaps: np.ndarray, sizes: np.ndarray, drawn: int, total: int) -> np.ndarray:
    """Return P(overlap or more) for each set. Sets of one size share a table, unlike in SciPy's `sf`."""
    from scipy.special import gammaln

    log_factorials = gammaln(np.arange(total + 1) + 1.0)

    def log_choose(n: np.ndarray | int, k: np.ndarray | int) -> np.ndarray:
        rest = np.subtract(n, k)
        return np.where(rest < 0, -np.inf, log_factorials[n] - log_factorials[k] - log_factorials[np.abs(rest)])

    distinct, size_of = np.unique(sizes, return_inverse=True)
    hits, size = np.arange(min(drawn, distinct[-1]) + 1), distinct[:, None]
    mass = np.exp(log_choose(size, hits) + log_choose(total - size, drawn - hits) - log_choose(total, drawn))
    tails = np.cumsum(mass[:, ::-1], axis=1)[:, ::-1]
    return np.maximum(tails[size_of, overlaps] / tails[size_of, 0], SMALLEST_P)


def _leading(match: GeneSetMatch, end: np.ndarray, sets: np.ndarray) -> list[str]:
    """Name the strongest genes at an `end` in each of the `sets`, given as a mask."""
    hits = match.membership[np.flatnonzero(sets)][:, end].sorted_indices()
    names = match.genes[end][hits.indices].tolist()
    return [", ".join(names[start:stop][:_LEADING_GENES]) for start, stop in pairwise(hits.indptr.tolist())]
