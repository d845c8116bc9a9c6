"""Compare two sets of loadings, allowing for the order, signs and rotation that a model leaves open."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from loadstone.errors import InputError, counted
from loadstone.model.factor_model import FactorModel
from loadstone.model.validation import column_matrix
from loadstone.numerics.arrays import nonzero_roots, row_squares

# A Gram matrix of unit columns resolves eigenvalues down to about here.
_RANK_TOLERANCE = 1e-13
# Nearer to 1 than this, a cosine has lost half the digits of its angle.
_NEARLY_PARALLEL = 1 - 1e-6


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Alignment:
    """How q factors match the r factors of a reference.

    Each change is a Frobenius distance over the reference's norm: 0 is no change. Loadings can change
    a great deal under a rotation that changes neither the covariance nor the fitted profiles.

    Attributes
    ----------
    order, signs : (r,) array
        The factor that is matched to each reference factor, and ±1. They are -1 and 0 if none is left.
    congruence : (r,) array
        Tucker's coefficient of each match, from 0 to 1.
    unmatched : array
        The factors without a partner in the reference.
    loadings : (p, r) array
        ``loadings[:, order] * signs``.
    principal_angles : array
        Between the two spans, in radians, smallest first.
    procrustes_rotation, procrustes_loadings : (q, r) and (p, r) array
        The orthogonal map that comes closest to the reference, and the loadings under it.
    loading_change, procrustes_change : float
        After matching order and signs, and after that map.
    covariance_change : float
        Of the common covariance ΛΦΛᵀ.
    profile_change : float or None
        Of the fitted profiles FΛᵀ, if scores were given.
    """

    order: np.ndarray
    signs: np.ndarray
    congruence: np.ndarray
    unmatched: np.ndarray
    loadings: np.ndarray
    principal_angles: np.ndarray
    procrustes_rotation: np.ndarray
    procrustes_loadings: np.ndarray
    loading_change: float
    procrustes_change: float
    covariance_change: float
    profile_change: float | None


def congruence(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the (qa, qb) cosines between the columns of `a` and of `b`; 0 for a zero column."""
    a, b = np.asarray(a, dtype=np.float64), np.asarray(b, dtype=np.float64)
    lengths_a, lengths_b = (nonzero_roots(row_squares(side.T)) for side in (a, b))
    return np.clip(a.T @ b / np.outer(lengths_a, lengths_b), -1.0, 1.0)


def match_columns(congruences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair the columns of a and b one to one, for the largest total absolute ``congruence(a, b)``.

    Returns (qb,) `order` and `signs` such that ``a[:, order] * signs`` matches b. If a has too few
    columns, those of b that get none have order -1 and sign 0.
    """
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(np.abs(congruences), maximize=True)
    order, signs = np.full(congruences.shape[1], -1), np.zeros(congruences.shape[1])
    order[columns] = rows
    signs[columns] = np.where(congruences[rows, columns] < 0, -1.0, 1.0)
    return order, signs


def principal_angles(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the angles between the column spans of `a` and `b`, in radians, smallest first.

    There are as many as the smaller rank.
    """
    a, b = np.asarray(a, dtype=np.float64), np.asarray(b, dtype=np.float64)
    to_a, to_b = _orthonormalizer(a), _orthonormalizer(b)
    overlap = to_a.T @ (a.T @ b) @ to_b
    left, cosines, right = np.linalg.svd(overlap, full_matrices=False)
    angles = np.arccos(np.minimum(cosines, 1.0))
    if (close := cosines > _NEARLY_PARALLEL).any():
        chords = a @ (to_a @ left[:, close]) - b @ (to_b @ right[close].T)
        angles[close] = 2 * np.arcsin(np.linalg.svd(chords, compute_uv=False)[::-1] / 2)
    return angles


def align(
    loadings: ArrayLike | FactorModel,
    reference: ArrayLike | FactorModel,
    *,
    scores: ArrayLike | None = None,
    reference_scores: ArrayLike | None = None,
) -> Alignment:
    """Match factors to those of a reference, and measure what differs.

    Parameters
    ----------
    loadings, reference : (p, q) and (p, r) array, or FactorModel
        Loadings of the same features, in the same order and on the same scale. An array is taken to have Φ = I; a
        `FactorModel` brings its own.
    scores, reference_scores : (n, q) and (n, r) array, optional
        Scores of the same samples, to compare fitted profiles.

    Returns
    -------
    Alignment
        The matches, and the changes.
    """
    a, orthogonal_a = _loadings_of(loadings, "loadings")
    b, orthogonal_b = _loadings_of(reference, "reference")
    if len(a) != len(b):
        raise InputError(
            f"loadings has {counted(len(a), 'row')} and reference has {len(b):,}. "
            "Keep the features that both have, in the same order."
        )
    cosines = congruence(a, b)
    order, signs = match_columns(cosines)
    matched = np.flatnonzero(signs)
    permutation = np.zeros(cosines.shape)
    permutation[order[matched], matched] = signs[matched]
    unmatched = np.flatnonzero(~permutation.any(axis=1))
    left, _, right = np.linalg.svd(a.T @ b, full_matrices=False)
    rotation = left @ right

    def change(mapping: np.ndarray) -> float:
        # Surplus factors count as a change: compare them with zero columns.
        return _relative(np.hypot(_norm(a @ mapping - b), _norm(a - a @ (mapping @ mapping.T))), _norm(b))

    return Alignment(
        order=order,
        signs=signs,
        congruence=(cosines * permutation).sum(axis=0),
        unmatched=unmatched,
        loadings=a @ permutation,
        principal_angles=principal_angles(a, b),
        procrustes_rotation=rotation,
        procrustes_loadings=a @ rotation,
        loading_change=change(permutation),
        procrustes_change=change(rotation),
        covariance_change=_product_change(orthogonal_a, orthogonal_a, orthogonal_b, orthogonal_b),
        profile_change=_profile_change(scores, a, reference_scores, b),
    )


def _loadings_of(source: ArrayLike | FactorModel, name: str) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(source, FactorModel):
        return source.loadings, source.orthogonal_loadings
    loadings = column_matrix(source, name)
    return loadings, loadings


def _profile_change(
    scores: ArrayLike | None, a: np.ndarray, reference_scores: ArrayLike | None, b: np.ndarray
) -> float | None:
    if scores is None and reference_scores is None:
        return None
    if scores is None or reference_scores is None:
        raise InputError("Comparing fitted profiles takes both scores and reference_scores.")
    F, G = column_matrix(scores, "scores"), column_matrix(reference_scores, "reference_scores")
    if (F.shape[1], G.shape) != (a.shape[1], (len(F), b.shape[1])):
        raise InputError(
            f"scores and reference_scores have shapes {F.shape} and {G.shape}. "
            f"They need the same samples in rows, and {a.shape[1]} and {b.shape[1]} columns."
        )
    return _product_change(F, a, G, b)


def _product_change(F: np.ndarray, a: np.ndarray, G: np.ndarray, b: np.ndarray) -> float:
    """Return ‖Faᵀ − Gbᵀ‖ / ‖Gbᵀ‖ from small triangles, with no large product and no cancelling squares."""
    left, right = (np.asarray(np.linalg.qr(np.hstack(pair), mode="r")) for pair in ((F, -G), (a, b)))
    q = a.shape[1]
    return _relative(_norm(left @ right.T), _norm(left[:, q:] @ right[:, q:].T))


def _norm(a: np.ndarray) -> float:
    return float(np.linalg.norm(a))


def _relative(distance: float, size: float) -> float:
    # Against an empty reference, anything at all is a complete change.
    return float(distance / size if size else distance > 0)


def _orthonormalizer(a: np.ndarray) -> np.ndarray:
    """Return the (q, rank) matrix W for which aW is an orthonormal basis."""
    gram = a.T @ a
    lengths = nonzero_roots(gram.diagonal())
    values, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
    kept = values > _RANK_TOLERANCE * values.sum()
    return vectors[:, kept] / np.sqrt(values[kept]) / lengths[:, None]
