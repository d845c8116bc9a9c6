"""A lazy view of the data, and its products.

Solvers touch data only through `Matrix`. It is cut into strips along one axis; a *store* holds the strips
(in memory, on disk, on Dask workers) and a *block* is one strip's values (dense or sparse).
"""

from loadstone.matrix.sources import as_matrix
from loadstone.matrix.view import Matrix

__all__ = ["Matrix", "as_matrix"]
