"""The best scores for given loadings, under each normalisation.

With R = ZWΛ and H = ΛᵀWΛ, the loss is tr(FᵀF H)/2n − tr(FᵀR)/n. Its minimiser is F = RT, and the (q, q)
matrix T depends on R only through C = RᵀR/n.
"""

import numpy as np

_DEPENDENT = 1e-8  # the share of a column's variance that it must have of its own
_NEWTON_STEPS, _UNIT_ERROR = 40, 1e-9


def independent(gram: np.ndarray) -> np.ndarray:
    """Return a (q,) mask of columns that are neither zero nor combinations of larger ones."""
    own, sizes = np.zeros(len(gram), dtype=bool), np.sqrt(gram.diagonal())
    if sizes.all() and np.linalg.eigvalsh(gram / np.outer(sizes, sizes))[0] > _DEPENDENT:
        return ~own
    rest = gram.copy()
    for k in np.argsort(-sizes, kind="stable"):
        if rest[k, k] > _DEPENDENT * gram[k, k]:
            own[k] = True
            rest -= np.outer(rest[k], rest[k] / rest[k, k])
    return own


def to_orthonormal(gram: np.ndarray) -> np.ndarray:
    """Return T = C^-½, for FᵀF/n = I. By way of a triangle, that holds however unequal the columns' sizes are."""
    sizes = np.sqrt(gram.diagonal())
    triangle = np.linalg.cholesky(gram / np.outer(sizes, sizes)).T
    left, _, right = np.linalg.svd(triangle * sizes)
    return np.linalg.solve(triangle, left @ right) / sizes[:, None]


def to_unit_variance(gram: np.ndarray, information: np.ndarray, uncertain: bool = False) -> np.ndarray:
    """Return T = (H + D)⁻¹, where the diagonal D of Lagrange multipliers gives each factor variance 1.

    If the scores are `uncertain`, T is also their posterior covariance, which counts towards that variance.
    """
    diagonal = np.diag_indices(len(gram))

    def state(precision: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Minus the Lagrange dual, which is convex in D; T; and the covariance of RT."""
        root = np.linalg.cholesky(precision)
        T = np.linalg.inv(precision)
        value = np.vdot(gram, T) + precision.trace() - uncertain * 2 * np.log(root.diagonal()).sum()
        return float(value), T, T @ gram @ T

    precision = information.copy()
    precision[diagonal] = np.maximum(np.sqrt(gram.diagonal()), 1.001 * information.diagonal())
    value, T, covariance = state(precision)
    for _ in range(_NEWTON_STEPS):
        excess = covariance.diagonal() + uncertain * T.diagonal() - 1
        if np.abs(excess).max() < _UNIT_ERROR:
            break
        step = np.linalg.solve(T * (2 * covariance + uncertain * T), excess)
        for length in 0.5 ** np.arange(30):
            trial = precision + np.diag(length * step)
            try:
                found = state(trial)
            except np.linalg.LinAlgError:  # no longer positive definite
                continue
            if found[0] <= value + 1e-13 * abs(value):
                precision, (value, T, covariance) = trial, found
                break
        else:
            break
    return T


def gram_of(columns: np.ndarray, n: int) -> np.ndarray:
    """Return the (q, q) second moments of scores, over `n` samples."""
    return columns.T @ columns / n
