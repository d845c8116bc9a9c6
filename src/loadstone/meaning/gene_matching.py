"""Find the column that names features as the gene sets do, and join features, genes and sets."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from loadstone.errors import InputError, counted, examples

FEWEST_GENES = 3
# Of the genes on the side that has fewer. Unrelated naming schemes share a few names by accident.
_LEAST_OVERLAP = 0.02
# An Ensembl id's version, or the ".0" of an Entrez id in a column that gaps made floating point.
_DECORATED = re.compile(r"(ENS[A-Z]*\d+)\.\d+(?:_PAR_Y)?|(\d+)\.0")
_NO_NAME = frozenset({"", "NA", "NaN", "-", "---"})


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class GeneSetMatch:
    """The g genes that the features measure, and the s sets that hold enough of them to be tested."""

    id_column: str
    feature_genes: np.ndarray  # (p,) each feature's position in `genes`, or -1 if it has no name
    genes: np.ndarray  # (g,) spelt as the features have them
    set_names: np.ndarray  # (s,)
    membership: Any  # (s, g) sparse, 0 or 1
    n_matched: int  # genes that are in any set


def match_gene_sets(
    feature_ids: Sequence[str] | pd.Index,
    gene_sets: Mapping[str, Sequence[str]],
    annotations: pd.DataFrame | None = None,
) -> GeneSetMatch:
    """Match by the ids or by whichever column of the (p, m) `annotations` names the most genes of the sets.

    Case and Ensembl versions are ignored, and of ``A /// B`` the first name counts. Almost no overlap
    is an `InputError`.
    """
    from scipy.sparse import csr_array

    ids = pd.Index(feature_ids)
    if as_text := [name for name, members in gene_sets.items() if isinstance(members, str)]:
        raise InputError(f"Gene set {examples(as_text)} is one string. Give each set as a list of genes.")
    sizes = [len(members) for members in gene_sets.values()]
    members = np.fromiter(chain.from_iterable(gene_sets.values()), dtype=object, count=sum(sizes))
    member_codes, member_keys, member_names = _genes(members)
    if not member_keys.size:
        raise InputError("The gene sets hold no genes. A GMT line is a name, a description and genes, with tabs.")

    columns = [(ids.name or "feature", ids), *([] if annotations is None else annotations.items())]
    candidates = [(str(name), *_genes(column.to_numpy(dtype=object))) for name, column in columns]
    id_column, feature_genes, keys, genes = max(candidates, key=lambda c: c[2].isin(member_keys).sum())
    member_genes = np.append(keys.get_indexer(member_keys), -1)[member_codes]
    found = member_genes >= 0
    member_sets = np.repeat(np.arange(len(sizes)), sizes)[found]
    membership = csr_array(
        (np.ones(member_sets.size, dtype=bool), (member_sets, member_genes[found])), (len(sizes), keys.size)
    ).astype(np.float32)
    testable = np.flatnonzero(np.diff(membership.indptr) >= FEWEST_GENES)
    n_matched = int(keys.isin(member_keys).sum())
    if not testable.size or n_matched < _LEAST_OVERLAP * min(len(ids), member_keys.size):
        ours = "; ".join(f"{name}: {examples(names[:3])}" for name, _, _, names in candidates[:6])
        raise InputError(
            f"Only {n_matched:,} of the sets' {counted(member_keys.size, 'gene')} are among the features, "
            f"and {counted(testable.size, 'set')} would have the {FEWEST_GENES} that a test needs. "
            f"The sets name genes like {examples(member_names[:3])}, and the features have ({ours}). "
            "Give a feature sheet with a column of the sets' kind of id, or sets that use the features' ids."
        )
    return GeneSetMatch(
        id_column=id_column,
        feature_genes=feature_genes,
        genes=genes,
        set_names=np.fromiter(gene_sets, dtype=object)[testable],
        membership=membership[testable],
        n_matched=n_matched,
    )


def _genes(names: np.ndarray) -> tuple[np.ndarray, pd.Index, np.ndarray]:
    """Return each name's gene number (-1 for none), and each gene's comparable key and first spelling."""
    name_codes, distinct = pd.factorize(names)
    spellings = np.array([_plain(str(name)) for name in distinct], dtype=object)
    keys = [None if spelling in _NO_NAME else spelling.upper() for spelling in spellings]
    gene_codes, gene_keys = pd.factorize(np.array(keys, dtype=object))
    codes, first = np.unique(gene_codes, return_index=True)
    return (
        np.append(gene_codes, -1)[name_codes],
        pd.Index(gene_keys, dtype=object),
        spellings[first[codes >= 0]],
    )


def _plain(name: str) -> str:
    name = name.partition("///")[0].strip()
    decorated = "." in name and _DECORATED.fullmatch(name.upper())
    return (decorated[1] or decorated[2]) if decorated else name
