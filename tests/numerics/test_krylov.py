"""Lanczos steps against a full decomposition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import planted

from loadstone.matrix import as_matrix
from loadstone.solvers.krylov import lanczos


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("rank", [20, 21, 26], ids=["last-factor", "top-of-noise", "within-noise"])
def test_the_values_above_a_line_are_counted_as_a_full_decomposition_does(rank, axis):
    X = planted(700, 900, 20).X
    X = ((X - X.mean(axis=0)) / X.std(axis=0)).astype(np.float32)
    exact = np.linalg.eigvalsh(X.astype(float) @ X.T)[::-1] / 700
    line = 0.995 * exact[rank - 1]

    found = lanczos(as_matrix(X).cached(), 700, axis, 101, line, seed=0)
    assert rank <= (found.values > line).sum() <= (exact > line).sum()
    assert_allclose(found.values[:rank], exact[:rank], rtol=5e-3)


def test_an_eigenvalue_is_found_as_often_as_it_is_repeated():
    # Noise-free groups of one size: more copies than a step has vectors, and nothing else.
    X = np.kron(np.eye(40), np.ones((10, 12)))
    found = lanczos(as_matrix(X).cached(), 400, 0, 101, 0.1, seed=0)
    assert_allclose(found.values, [0.3] * 40 + [0], atol=1e-9)
