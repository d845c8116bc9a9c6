"""Tall data replaced by a square matrix with the same column products, after one pass."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_lapack_funcs

from loadstone.errors import InputError
from loadstone.matrix import Matrix, products
from loadstone.matrix.blocks import DenseBlock
from loadstone.matrix.products import COLUMNS
from loadstone.matrix.view import SMALL_GRAM, of_block
from loadstone.numerics.threads import one_blas_thread

_ROUNDED = 1e-4  # the error in a correlation that rounding for print can explain
# A column with less than this share of its sum of squares outside the others is a combination of them. The
# float64 value allows for data that were stored in float32.
_RANK = {"float32": 1e-5, "float64": 1e-12}


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Root:
    """A matrix R with RᵀR = ZᵀZ. A solver that sees only column products cannot tell it from Z."""

    R: Matrix  # (rank, p)
    log_det: float | None  # of ZᵀZ; None if that is singular


def compress(Z: Matrix, vectors: float = np.inf, gram: np.ndarray | None = None) -> Root | None:
    """Return the root of ZᵀZ if that `gram` is known, or if Z is tall and it costs less than so many `vectors`."""
    if gram is not None:
        return root_of(gram.copy(), Z.dtype)
    if Z.shape[0] <= Z.shape[1] or not Z.gram_pays(COLUMNS, vectors) or (gram := column_gram(Z)) is None:
        return None
    return root_of(gram, Z.dtype)


def column_gram(Z: Matrix) -> np.ndarray | None:
    """Return ZᵀZ, if one pass can form it."""
    if not (Z := Z.for_one_product()).spans(COLUMNS):
        return None
    # A small matrix can afford to be added up and factored in float64, whatever the type of the products.
    return np.asarray(Z.compute(products.gram(COLUMNS, in_float64=Z.shape[1] ** 2 <= SMALL_GRAM))[0])


def root_of(gram: np.ndarray, products_dtype: str = "float64") -> Root:
    """Factor a positive semi-definite (p, p) matrix, which is overwritten, by Cholesky with pivoting."""
    negligible = _RANK[products_dtype] * gram.diagonal().min()
    with one_blas_thread():  # SciPy's BLAS has threads of its own, which would fight NumPy's for a while after
        factor, pivots, rank, _ = get_lapack_funcs("pstrf", (gram,))(gram.T, tol=negligible, overwrite_a=True)
    log_det = 2 * float(np.log(factor.diagonal(), dtype=np.float64).sum()) if rank == len(gram) else None
    # LAPACK leaves the lower triangle as it was, and the columns in pivot order.
    R = np.tril(factor.T)[np.argsort(pivots), :rank].T
    return Root(R=of_block(DenseBlock(R)), log_det=log_det)


def root_of_covariance(S: np.ndarray, n: int) -> tuple[Root, np.ndarray]:
    """Return the root of n times the correlations among the features that vary, and all (p,) deviations."""
    S = np.asarray(S, dtype=np.float64)
    if S.shape[0] != S.shape[1] or not np.isfinite(S).all() or S.diagonal().min() < 0 or not S.diagonal().any():
        raise InputError(
            f"A covariance matrix is square and finite, with variances on its diagonal. This {S.shape} one is not."
        )
    deviations = np.sqrt(S.diagonal())
    active = np.flatnonzero(deviations)
    correlations = S[np.ix_(active, active)] / np.outer(deviations[active], deviations[active])
    if (asymmetry := np.abs(correlations - correlations.T).max()) > _ROUNDED:
        raise InputError(f"The covariance matrix is not symmetric: mirrored correlations differ by {asymmetry:.3g}.")
    gram = (correlations + correlations.T) * (n / 2)
    root = root_of(gram.copy())
    if root.log_det is None and np.abs(root.R.t_times(root.R.to_numpy()) - gram).max() > _ROUNDED * n:
        raise InputError(
            "The matrix has a negative eigenvalue, so it is no covariance matrix. Pairwise deletion of gaps is the "
            "usual cause: fit the data themselves instead."
        )
    return root, deviations
