"""Simulated single cells whose right answer is known. All are sparse counts, cells by genes."""

from typing import Any

import numpy as np
from scipy import sparse

GRADIENTS: dict[str, dict[str, Any]] = {
    "10% of 2,000 genes, with slopes of 0.8": {},
    "20% of 2,000 genes, with slopes of 0.5": {"strength": 0.5, "share": 0.2},
    "4% of 2,000 genes, with slopes of 1.1": {"strength": 1.1, "share": 0.04},
    "All of 1,000 genes, with slopes of 0.25": {"p": 1_000, "strength": 0.25, "share": 1},
    "10% of 3,000 genes, with slopes of 0.4": {"p": 3_000, "strength": 0.4},
    "All of 1,000 genes, with slopes of 0.15": {"p": 1_000, "strength": 0.15, "share": 1},
    "All of 1,000 genes, with slopes of 0.5": {"p": 1_000, "strength": 0.5, "share": 1},
    "Half of 1,000 genes, with slopes of 0.35": {"p": 1_000, "strength": 0.35, "share": 0.5},
}

_AT_A_TIME = 2_000  # cells


def independent_genes(seed: int, detected: float, n: int = 2_000, p: int = 3_000) -> sparse.csr_array:
    """Negative binomial genes that share nothing but each cell's depth. About a share `detected` is not zero."""
    rng = np.random.default_rng(seed)
    means, shapes = np.outer(rng.lognormal(0, 0.6, n), rng.lognormal(0, 1.2, p)), rng.uniform(0.5, 10, p)
    for _ in range(8):
        means *= detected / np.mean(1 - (1 + means[:200] / shapes) ** -shapes)
    return sparse.csr_array(rng.poisson(rng.gamma(shapes, means / shapes)))


def gradients(
    seed: int, n: int = 30_000, p: int = 2_000, q: int = 20, strength: float = 0.8, share: float = 0.1
) -> tuple[sparse.csr_array, np.ndarray]:
    """Poisson genes whose log means are linear in `q` normal factors, each on a `share` of them; and the factors."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(0, strength, (q, p)) * (rng.random((q, p)) < share)
    levels, scores = rng.normal(-2.5, 1.2, p) - np.square(loadings).sum(axis=0) / 2, rng.normal(size=(n, q))
    parts = np.array_split(scores, max(n // _AT_A_TIME, 1))
    logs = (levels + part @ loadings + rng.normal(0, 0.3, (len(part), 1)) for part in parts)
    return sparse.vstack([sparse.csr_array(rng.poisson(np.exp(each))) for each in logs], "csr", np.float32), scores


def with_droplets(cells: Any, n: int = 30_000, ambient: float = 60.0) -> Any:
    """Add `n` barcodes of the pooled RNA to an AnnData. Half have about `ambient` reads, and half next to none."""
    import anndata

    rng, pool = np.random.default_rng(0), np.asarray(cells.X.sum(axis=0), dtype=np.float64).ravel()
    rows = np.repeat(np.arange(n), rng.poisson(np.resize([ambient, 2], n) * rng.lognormal(0, 0.4, n)))
    reads = np.ones(len(rows), np.float32), (rows, rng.choice(len(pool), len(rows), p=pool / pool.sum()))
    empty = anndata.AnnData(sparse.csr_matrix(reads, (n, len(pool))), var=cells.var)
    return anndata.concat([cells, empty])
