"""What users of single cells run today: cNMF, and scanpy's two kinds of PCA."""

import hashlib
import io
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

_RESTARTS = 20
_GENES = 2000


def cnmf_usages(path: Path, q: int) -> tuple[np.ndarray, float]:
    """Return cNMF's (n, q) consensus usages for an h5ad of counts, and its seconds of CPU on one thread.

    It takes minutes, so the result is kept in the temporary folder for the next run.
    """
    digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    kept = Path(tempfile.gettempdir()) / f"loadstone-cnmf-{digest}-{q}.npz"
    if not kept.exists():
        from cnmf import cNMF
        from threadpoolctl import threadpool_limits

        with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), threadpool_limits(1):
            start, run = time.process_time(), cNMF(folder, "run")
            run.prepare(str(path), [q], n_iter=_RESTARTS, seed=0, num_highvar_genes=_GENES)
            run.factorize()
            run.combine()
            run.consensus(q, show_clustering=False)
            usages = run.load_results(q, 0.5)[0].to_numpy()
            np.savez(kept, usages=usages, seconds=time.process_time() - start)
    with np.load(kept) as found:
        return found["usages"], float(found["seconds"])


def scanpy_pca(cells: Any, q: int) -> np.ndarray:
    """Return the (n, q) principal components of the logged, normalised counts of the most variable genes."""
    import scanpy as sc

    cells = cells.copy()
    sc.pp.normalize_total(cells)
    sc.pp.log1p(cells)
    sc.pp.highly_variable_genes(cells, n_top_genes=_GENES, subset=True)
    return sc.pp.pca(cells, n_comps=q, copy=True).obsm["X_pca"]


def pearson_pca(cells: Any, q: int) -> np.ndarray:
    """Return the (n, q) principal components of the Pearson residuals of the most variable genes."""
    import scanpy as sc

    cells = cells.copy()
    sc.pp.filter_genes(cells, min_cells=1)
    sc.experimental.pp.recipe_pearson_residuals(cells, n_top_genes=_GENES, n_comps=q)
    return cells.obsm["X_pca"]
