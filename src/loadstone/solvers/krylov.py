"""The leading eigenvalues of a fixed matrix, by block Lanczos steps along its shorter side.

The basis only grows, so no product is wasted and the number of eigenvalues need not be known beforehand.
"""

from typing import NamedTuple

import numpy as np

from loadstone.matrix import Matrix
from loadstone.matrix.subsets import random_rows

WIDTH = 16  # vectors that a step adds; a narrower product costs hardly less

_WIDTH_OF_A_READ = 64  # where a pass costs more than its arithmetic
_RESOLUTION = 0.003  # the share of itself that an eigenvalue may lack


class Eigen(NamedTuple):
    """Eigenvalues of ZᵀZ / n, the largest first."""

    values: np.ndarray
    vectors: np.ndarray | None = None  # (k, length of the shorter side) where they were found on the way


def lanczos(Z: Matrix, n: int, axis: int, count: int, line: float, seed: int, beyond: int = 0) -> Eigen:
    """Return the `count` largest eigenvalues, or those down to the first that is under `line`, along Z's `axis`.

    That one is followed only until it cannot reach the line. So many more, `beyond` it, come as they stand.
    Every value is a lower bound.
    """
    side, width = Z.shape[axis], WIDTH if Z.in_memory else _WIDTH_OF_A_READ
    block = (random_rows(Z, axis, width, seed) - 0.5).astype(Z.dtype)
    basis: list[np.ndarray] = []
    projected, history = np.zeros((0, 0)), np.zeros((3, side))  # the values after each of the last steps
    while True:
        old = len(projected)
        basis.append(_orthonormal(block[:, : side - old], basis))
        block = Z.gram_times(axis, basis[-1])
        projected = np.pad(projected, (0, basis[-1].shape[1]))
        projected[old:] = np.hstack([block.T @ each for each in basis])
        history = np.roll(history, 1, axis=0)
        history[0, : len(projected)] = np.maximum(np.linalg.eigvalsh(projected)[::-1] / n, 0.0)
        wanted = min(count, int(np.sum(history[0] > line)) + 1)
        values, before, earlier = history[:, :wanted]
        # The slowest is one at the edge of the noise. What it lacks falls as 1 / steps², so it is steps / 2 gains.
        lacking = np.maximum(values - before, (before - earlier) / 2) * len(basis) / 2
        allowed = np.maximum(_RESOLUTION * values, np.maximum(line - values, 1e-6 * values[0]) / 2)
        if len(projected) == side or (wanted <= old and np.all(lacking <= allowed)):
            break
    kept = min(wanted + beyond, len(projected))
    mix = np.linalg.eigh(projected).eigenvectors[:, ::-1][:, :kept].astype(block.dtype)
    vectors = sum(mix[k * width : (k + 1) * width].T @ each.T for k, each in enumerate(basis))
    return Eigen(history[0, :kept], np.asarray(vectors))


def _orthonormal(block: np.ndarray, basis: list[np.ndarray]) -> np.ndarray:
    """Return orthonormal columns for what `block` has outside the `basis`. Where that is nothing, any others serve."""
    for _ in range(2):  # the first round leaves its own rounding errors
        for each in basis[::-1]:
            block = block - each @ (each.T @ block)
        block = np.linalg.qr(block).Q
    return block
