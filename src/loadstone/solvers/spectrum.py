"""The leading eigenpairs of Z W Zᵀ / n, followed while the diagonal W of feature weights changes.

Vectors are held as rows, on the data's device. Beside each sample direction u stands its image uᵀZ, which
does not depend on W. Only matrices of the basis's size come to the host, where they are float64.
"""

from typing import Protocol

import numpy as np

from loadstone.matrix import Matrix
from loadstone.matrix.subsets import random_rows
from loadstone.numerics.arrays import cuts
from loadstone.numerics.devices import Array, cast, like, namespace, to_host, working_on, zeros
from loadstone.numerics.threads import one_blas_thread

# Up to so many rows the exact way is the quicker. A tight tolerance (float64) takes more iterations of the other.
_ITERATING = {"float32": 64, "float64": 160}
_ITERATING_PER_VECTOR = 8
_SPARE_VECTORS = 3  # beyond q, so that a near tie at the cut does not slow the last vector
_VECTOR_GROUP = 4  # products take so many vectors at a time, so filling up the last group is free
_DEPENDENT = 100  # rounding errors of squared length that a direction must have outside the others
_SLOWEST = 0.9  # one step's gain over that of the step before
_MAX_STEPS = 300
_LEAP_ROWS = 1024  # the most for which a Gram matrix is formed on the way, however sparse the data are
_STEPS_AFTER_LEAP = 5


class Spectrum(Protocol):
    """Approximate eigenvectors, largest eigenvalue first. There may be more than were asked for."""

    is_exact: bool

    @property
    def directions(self) -> Array:
        """(m, n), orthonormal."""

    @property
    def images(self) -> Array:
        """(m, p), ``directions @ Z``."""

    def update(self, weights: Array) -> float:
        """Move to the (p,) `weights`. Return an estimate of what the top q eigenvalues still lack, in sum."""

    def refresh(self) -> None:
        """Compute the top q images from the data again, to shed the rounding error that updates gather."""


def spectrum_of(
    Z: Matrix, n: int, q: int, seed: int = 0, start: np.ndarray | None = None, goal: float = np.inf
) -> Spectrum:
    """Return the quicker of the two ways to follow the top `q` eigenpairs, until they lack only `goal`.

    `start` holds (k, n) directions that are near the first eigenvectors. The way depends on the shape alone, so that
    where optima compete every kind of storage finds the same one.
    """
    if Z.shape[0] <= max(_ITERATING[Z.dtype], _ITERATING_PER_VECTOR * block_width(q)):
        return ExactSpectrum(Z, q)
    return BlockSpectrum(Z, n, q, seed, start, goal)


def block_width(q: int) -> int:
    """Return how many vectors are followed for `q` factors."""
    return -(-(q + _SPARE_VECTORS) // _VECTOR_GROUP) * _VECTOR_GROUP


def principal_axes(
    Z: Matrix, n: int, q: int, tol: float = 1e-7, seed: int = 0, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (q,) top eigenvalues of ZᵀZ / n, and the (p, q) covariances of Z with those components.

    The eigenvalues lack at most `tol` times their sum. The components have unit variance. With (p,) `weights`,
    both results are those of Z with each column times the root of its weight.
    """
    with working_on(Z.template):
        spectrum = spectrum_of(Z, n, q, seed)
        weights = like(np.ones(Z.shape[1]) if weights is None else weights, Z.template)
        for _ in range(_MAX_STEPS):
            lacking = spectrum.update(weights)
            images = spectrum.images[:q, :] * namespace(weights).sqrt(weights)
            if lacking <= tol * float(namespace(images).sum(images * images)) / n:
                break
    loadings = to_host(images).T.astype(np.float64) / np.sqrt(n)
    return np.einsum("jk,jk->k", loadings, loadings), loadings


class ExactSpectrum:
    """Decomposes the weighted Gram matrix of the rows at each update."""

    is_exact = True

    def __init__(self, Z: Matrix, q: int) -> None:
        self.Z, self.m = Z, block_width(q)
        self.directions: Array = None
        self.images: Array = None

    def update(self, weights: Array) -> float:
        scales = namespace(weights).sqrt(weights)
        vectors = np.linalg.eigh(self.Z.row_gram(scales)).eigenvectors
        top = np.zeros((self.m, len(vectors)))  # data of a lower rank leave rows of zeros
        top[: len(vectors)] = vectors.T[::-1][: self.m]
        self.directions = like(top, self.Z.template)
        self.images = self.Z.t_times(self.directions.T).T
        return 0.0

    def refresh(self) -> None:
        """Each update has done so."""


class BlockSpectrum:
    """Takes one step of LOBPCG at each update, for two thin products with the data.

    The basis has three blocks: the current vectors, their last step, and their residuals.
    """

    is_exact = False

    def __init__(self, Z: Matrix, n: int, q: int, seed: int, start: np.ndarray | None, goal: float) -> None:
        self.Z, self.n, self.q, self.goal = Z, n, q, goal
        rows, p = Z.shape
        self.m = m = min(block_width(q), rows, p)
        self._directions, self._images = zeros((3 * m, rows), Z.template), zeros((3 * m, p), Z.template)
        self._gains: list[float] = []
        self._gap = 1.0  # between the last eigenvalue that is wanted and the last that is followed, over the first
        # A leap's Gram matrix and its eigenvectors cost as much as so many steps.
        self._leap_cost = rows / (5 * m) * (1 + 7 * rows / p) if 2 * m <= rows <= _LEAP_ROWS else np.inf
        if start is not None:
            if len(start) < m:
                start = np.vstack([start, random_rows(Z, 0, m - len(start), seed).T - 0.5])
            self._begin(start[:m])
        elif rows < p:
            self._begin(random_rows(Z, 0, m, seed).T - 0.5)
        else:
            directions, images = Z.round_trip(like(random_rows(Z, 1, m, seed) - 0.5, Z.template))
            self._begin(directions.T, images.T)

    @property
    def directions(self) -> Array:
        return self._directions[: self.m, :]

    @property
    def images(self) -> Array:
        return self._images[: self.m, :]

    def update(self, weights: Array) -> float:
        weights = like(weights / self.n, self._images)
        if self._steps_to_go() > self._leap_cost + _STEPS_AFTER_LEAP:
            self._leap(weights)
            return 0.0
        old, m = self._size, min(self.m, self._size)
        weighted = self._images[:m, :] * weights
        known = weighted @ self._images[:old, :].T
        # Take off what the basis already holds of Z W Zᵀ u, so that the residual keeps its digits in float32.
        residual, image = self.Z.round_trip(weighted.T, (known @ self._directions[:old, :]).T)
        del weighted
        small = self._extend(residual.T, image.T)
        del residual, image
        small[1, :old, :m] = cast(known.T, "float64")  # block by block, in the lower triangle
        for start, stop, first in ((m, old, m), (old, old + m, 0)):
            block = (self._images[start:stop, :] * weights) @ self._images[first:stop, :].T
            small[1, start:stop, first:stop] = cast(block, "float64")
        gram, projected = to_host(small)
        orthonormal = self._orthonormal(gram, old)
        projected = orthonormal.T @ (np.tril(projected) + np.tril(projected, -1).T) @ orthonormal

        values, vectors = np.linalg.eigh(projected)
        best, others = vectors[:, ::-1][:, :m], vectors[:, ::-1][:, m:]
        # The old vectors are the first m coordinates. What the new ones leave of them is the step just taken.
        step = others @ np.linalg.qr(others[:m].T).Q
        self._mix((orthonormal @ np.hstack([best, step])).T)
        gain = values[::-1][: min(self.q, m)].sum() - np.linalg.eigvalsh(projected[:m, :m])[::-1][: self.q].sum()
        self._gains.append(max(float(gain), 0.0))
        if len(self._gains) > 1 and self.q < m and values[-self.q] > 0:  # the first step is at rough weights
            self._gap = max(1 - values[-m] / values[-self.q], 1e-4)
        return self._lacking()

    def refresh(self) -> None:
        self._images[: self.q, :] = self.Z.t_times(self._directions[: self.q, :].T).T

    def _rate(self) -> float:
        """How fast the gains of the last two steps fell. Until that is known, it is the slowest that is allowed for."""
        if len(self._gains) < 3:
            return _SLOWEST
        return float(min(np.sqrt(self._gains[-1] / max(self._gains[-3], 1e-300)), _SLOWEST))

    def _lacking(self) -> float:
        """Sum the gains still to come, as a geometric series."""
        return self._gains[-1] * max(self._rate() / (1 - self._rate()), 0.1)

    def _steps_to_go(self) -> float:
        """By Chebyshev's bound, a step divides what is lacking by exp(4 √gap)."""
        if len(self._gains) < 2 or (lacking := self._lacking()) <= self.goal:
            return 0.0
        return float(np.log(lacking / self.goal) / (4 * np.sqrt(self._gap)))

    def _leap(self, weights: Array) -> None:
        """Begin again from the exact eigenvectors, once. Those among the noise's take dozens of steps to part."""
        from scipy.linalg import eigh

        gram, self._leap_cost = self.Z.row_gram(namespace(weights).sqrt(weights)).astype(self.Z.dtype), np.inf
        self._gains.clear()
        with one_blas_thread():  # SciPy's BLAS has threads of its own, which would fight NumPy's
            vectors = eigh(gram, subset_by_index=(len(gram) - 2 * self.m, len(gram) - 1), check_finite=False)[1]
        self._size = 2 * self.m
        self._directions[: self._size, :] = directions = like(vectors.T[::-1], self._directions)
        self._images[: self._size, :] = self.Z.t_times(directions.T).T

    def _begin(self, directions: Array, images: Array | None = None) -> None:
        directions, self._size = like(directions, self._directions), 0
        gram = to_host(self._extend(directions, self.Z.t_times(directions.T).T if images is None else images))[0]
        self._mix(self._orthonormal(gram, 0).T)

    def _extend(self, directions: Array, images: Array) -> Array:
        """Append vectors. Return two square matrices: the basis's inner products, and zeros for the caller's.

        A device then sends both to the host at once.
        """
        old, rows = self._size, self.Z.shape[0]
        self._size = size = old + directions.shape[0]
        self._directions[old:size, :], self._images[old:size, :] = directions, images
        small = cast(zeros((2, size, size), images), "float64")
        for span in cuts(rows, 1 + rows // 2**13):  # in pieces, to bound the float64 copy
            piece = cast(self._directions[:size, span], "float64")
            small[0, ...] += piece @ piece.T
        return small

    def _orthonormal(self, gram: np.ndarray, old: int) -> np.ndarray:
        """Return columns of coefficients that make the basis orthonormal, with its `old` vectors first."""
        size = len(gram)
        held = np.zeros((size, old))
        held[:old] = np.linalg.inv(np.linalg.cholesky(gram[:old, :old])).T

        scales = 1 / np.sqrt(np.maximum(gram.diagonal()[old:], 1e-200))
        values, vectors = np.linalg.eigh(gram[old:, old:] * np.outer(scales, scales))
        distinct = values > _DEPENDENT * float(np.finfo(self.Z.dtype).eps)
        new = np.zeros((size, distinct.sum()))
        new[old:] = scales[:, None] * vectors[:, distinct] / np.sqrt(values[distinct])
        # A true residual is orthogonal to the basis. One that is not is rounding error, and orthogonalising it
        # would magnify the error in the basis's images at every step.
        overlap = held.T @ gram @ new
        values, vectors = np.linalg.eigh(overlap.T @ overlap)
        true = values < 0.1
        return np.hstack([held, (new - held @ overlap) @ vectors[:, true] / np.sqrt(1 - values[true])])

    def _mix(self, coefficients: np.ndarray) -> None:
        """Replace the basis with these combinations of it."""
        mix, size = like(coefficients, self._images), coefficients.shape[0]
        for basis in (self._directions, self._images):
            for span in cuts(basis.shape[1], 1 + (basis.shape[1] > 2**12)):  # halves the temporary
                basis[:size, span] = mix @ basis[: self._size, span]
            if size < self.m:  # the data have no more directions
                basis[size : self.m, :] = 0.0
        self._size = size
