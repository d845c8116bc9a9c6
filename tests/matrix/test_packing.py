"""A kept sparse matrix, whose crowded columns are dense and whose scales are lazy, against plain arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from loadstone.matrix import as_matrix, products


def uneven(n, p):
    rng = np.random.default_rng(0)
    return ((1 + rng.poisson(2, (n, p))) * (rng.random((n, p)) < rng.random(p) ** 4)).astype(np.float32)


def blocks_of(Z):
    return [load() for load in Z.store.loaders]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("shape", [(2400, 300), (300, 2400), (800, 900)], ids=["tall", "wide", "square"])
def test_parts_and_scalings_give_the_dense_products(shape, layout, dtype):
    X, rng = uneven(*shape), np.random.default_rng(1)
    kept = as_matrix(layout(X)).cached()
    assert any(block.entries.places.size and block.entries.scattered.nnz for block in blocks_of(kept))
    rows, columns, means = rng.uniform(0.5, 2, shape[0]), rng.uniform(0.5, 2, shape[1]), X.mean(0, dtype=float)
    some, others = (np.flatnonzero(rng.random(length) < 0.6) for length in shape)
    Z = kept.adjusted(right=means[:, None], rows=rows, columns=columns, dtype=dtype)
    Z, D = Z.take(some, 0).take(others, 1).cached(), ((X - means) * np.outer(rows, columns))[np.ix_(some, others)]
    V, U = rng.normal(size=(len(others), 3)), rng.normal(size=(len(some), 3))

    pairs = [(Z.to_numpy(), D), (Z.times(V), D @ V), (Z.t_times(U), D.T @ U), (Z.gram_times(0, U), D @ (D.T @ U))]
    pairs += zip(
        Z.compute(products.row_squares(), products.column_squares()), [(D * D).sum(1), (D * D).sum(0)], strict=True
    )
    for found, expected in pairs:
        assert_allclose(found, expected, atol=30 * np.finfo(dtype).eps * np.abs(expected).max())
    halved = kept.adjusted(columns=columns).mapped(lambda x, by: x * x / by, rows)
    assert_allclose(halved.to_numpy(), (X * columns) ** 2 / rows[:, None], rtol=1e-12)


def test_scalings_share_the_values():
    kept = as_matrix(sparse.csr_array(uneven(600, 200))).cached()
    scaled = kept.adjusted(rows=np.linspace(1, 2, 600), columns=np.linspace(1, 2, 200)).cached()
    for a, b in zip(blocks_of(kept), blocks_of(scaled), strict=True):
        assert np.shares_memory(a.entries.crowded, b.entries.crowded)
        assert np.shares_memory(a.entries.scattered.data, b.entries.scattered.data)


@pytest.mark.parametrize(("size", "stored"), [(1e-42, np.float32), (1e200, np.float64)])
def test_values_beyond_float32_are_scaled_first(size, stored):
    X = (uneven(200, 50).astype(float) * size).astype(stored)
    Z = as_matrix(sparse.csr_array(X)).cached().adjusted(columns=np.full(50, 1 / size), dtype="float32")
    assert_allclose(Z.times(np.ones((50, 1)))[:, 0], X.sum(axis=1, dtype=float) / size, rtol=1e-5)
