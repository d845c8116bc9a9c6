"""Gene sets that are over-represented at either end of a factor.

Genes that vary together beyond what the factors explain come to an end together or not at all. So, as in CAMERA (Wu and
Smyth 2012), a set counts as fewer genes: its size over the inflation of its mean residual's variance. Such a set also
draws a weak factor's scores towards itself, which inflates its loadings further.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from loadstone.meaning.gene_matching import GeneSetMatch, match_gene_sets
from loadstone.meaning.traits import SMALLEST_P, false_discovery_rates
from loadstone.model.validation import column_matrix
from loadstone.numerics.arrays import row_squares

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
            f"The p-values compare the genes at each end of a factor (up to {self.end_size:,}) with all "
            f"{self.n_genes:,} analysed, and count a set as fewer genes as far as their residuals are correlated."
        )


def enrich(
    loadings: pd.DataFrame,
    residuals: np.ndarray,
    strengths: np.ndarray,
    gene_sets: Mapping[str, Sequence[str]],
    annotations: pd.DataFrame | None = None,
    *,
    largest_p: float = 0.05,
) -> Enrichment:
    """Test every set at both ends of every factor.

    Parameters
    ----------
    loadings : (p, q) DataFrame
        Of the analysed features, indexed by id. Their genes are the background, so leave out constant features.
        Features that share a gene count once, with their mean loading.
    residuals : (m, p) array
        What the factors leave of some samples, with zeros for gaps.
    strengths : (q,) array
        From `factor_strengths`.
    gene_sets : dict of lists
        The genes of each named set.
    annotations : DataFrame, optional
        Other columns that may name the genes, in the same row order.
    largest_p : float
        List the sets up to this p-value, and each factor's ten best that overlap an end at all. 1 lists every test.
    """
    from scipy.special import betainc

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
    by_gene, inflation = match.membership.tocsc(), _variance_inflation(match, residuals)
    overlaps, p = np.zeros((len(ends), n_sets), dtype=int), np.ones((len(ends), n_sets))
    for e, end in enumerate(ends):
        overlaps[e] = np.bincount(by_gene[:, end].indices, minlength=n_sets)
        hit = np.flatnonzero(overlaps[e])
        as_one = inflation[hit] * (1 + inflation[hit] / strengths[factors[e]]) ** 2  # to first order in the set's pull
        inside, outside = overlaps[e, hit] / as_one, (sizes - overlaps[e])[hit] / as_one
        p[e, hit] = np.maximum(betainc(inside, outside + 1, end.size / n_genes), SMALLEST_P)  # the binomial tail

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
            "q_value": false_discovery_rates(p.ravel())[listed.ravel()],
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


def factor_strengths(loadings: np.ndarray, unique_variances: np.ndarray, dof: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (q,) least eigenvalues that could give these (p, q) loadings, and the share of each that is chance.

    In units of the noise, a true eigenvalue θ shows as θ + γ + γ/θ, where γ is the number of fitted loadings over the
    residual degrees of freedom and θ is over √γ. The noise of the features makes γ/θ² of its scores.
    """
    noise = np.maximum(np.count_nonzero(loadings, axis=0), 1) / max(dof - loadings.shape[1], 1)
    strengths = np.maximum((np.square(loadings).T @ (1 / unique_variances) - noise) / 2, np.sqrt(noise))
    return strengths, noise / strengths**2


def _strongest(loadings: np.ndarray, count: int) -> np.ndarray:
    """Return the genes with the `count` largest positive loadings, and any ties, largest first."""
    chosen = np.flatnonzero((loadings > 0) & (loadings >= np.partition(loadings, -count)[-count]))
    return chosen[np.argsort(-loadings[chosen], kind="stable")]


def _variance_inflation(match: GeneSetMatch, residuals: np.ndarray) -> np.ndarray:
    """Return the variance of each set's summed residuals, over that for independent genes, and at least 1."""
    from scipy.sparse import csr_array

    named = np.flatnonzero(match.feature_genes >= 0)
    shape = match.genes.size, residuals.shape[1]
    by_gene = (
        csr_array((np.ones(named.size, residuals.dtype), (match.feature_genes[named], named)), shape) @ residuals.T
    )
    by_gene /= np.maximum(np.sqrt(row_squares(by_gene)), np.finfo(by_gene.dtype).tiny)[:, None]
    return np.maximum(row_squares(match.membership @ by_gene) / np.diff(match.membership.indptr), 1.0, dtype=np.float64)


def _leading(match: GeneSetMatch, end: np.ndarray, sets: np.ndarray) -> list[str]:
    """Name the strongest genes at an `end` in each of the `sets`, given as a mask."""
    hits = match.membership[np.flatnonzero(sets)][:, end].sorted_indices()
    names = match.genes[end][hits.indices].tolist()
    return [", ".join(names[start:stop][:_LEADING_GENES]) for start, stop in pairwise(hits.indptr.tolist())]
