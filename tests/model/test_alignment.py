"""Matching two sets of loadings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import orthogonal_procrustes, subspace_angles

from loadstone import FactorModel, InputError, align
from loadstone.model.alignment import match_columns, principal_angles

A, B, SCORES = np.random.default_rng(0).normal(size=(3, 40, 4))


def test_order_and_signs_are_recovered():
    shuffled = A[:, [2, 0, 3, 1]] * [1, -1, -1, 1]
    result = align(shuffled, A)
    assert_array_equal(shuffled[:, result.order] * result.signs, A)
    assert_array_equal(result.loadings, A)
    assert_allclose(result.congruence, 1)
    assert_allclose([*result.principal_angles, result.loading_change, result.covariance_change], 0, atol=1e-12)


def test_matching_is_optimal_where_greedy_is_not():
    order, signs = match_columns(np.array([[0.9, -0.8], [0.7, 0.1]]))
    assert (order.tolist(), signs.tolist()) == ([1, 0], [1, -1])


def test_a_rotation_changes_the_loadings_and_nothing_fitted():
    turn = np.linalg.qr(B[:4]).Q
    result = align(A @ turn, A, scores=SCORES @ turn, reference_scores=SCORES)
    assert result.loading_change > 0.3
    assert_allclose([result.procrustes_change, result.covariance_change, result.profile_change], 0, atol=1e-12)
    assert_allclose(result.procrustes_loadings, A, atol=1e-12)


def test_models_are_compared_through_their_own_phi():
    model = FactorModel(A + 1, np.ones(40))
    result = align(model.rotate("oblimin"), model)
    assert result.covariance_change < 1e-12 < 0.01 < result.procrustes_change


def test_changes_match_their_dense_definitions():
    result = align(A, B, scores=SCORES, reference_scores=SCORES**2)
    pairs = {
        "loading_change": (result.loadings, B),
        "procrustes_change": (A @ orthogonal_procrustes(A, B)[0], B),
        "covariance_change": (A @ A.T, B @ B.T),
        "profile_change": (SCORES @ A.T, SCORES**2 @ B.T),
    }
    for name, (ours, theirs) in pairs.items():
        assert_allclose(getattr(result, name), np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


@pytest.mark.parametrize("distance", [1, 1e-9])
def test_principal_angles_match_scipy(distance):
    near = (A + distance * B)[:, :3]
    assert_allclose(principal_angles(A * [1, 1e-8, 1e8, 1], near), subspace_angles(A, near)[::-1], rtol=1e-5)


def test_different_numbers_of_factors():
    more = align(A, -A[:, [3, 1]])
    assert (more.order.tolist(), more.signs.tolist(), more.unmatched.tolist()) == ([3, 1], [-1, -1], [0, 2])
    assert_allclose(more.loading_change, np.linalg.norm(A[:, [0, 2]]) / np.linalg.norm(A[:, [3, 1]]))
    fewer = align(A[:, [3, 1]], A)
    assert fewer.order.tolist() == [-1, 1, -1, 0]
    assert_allclose(fewer.congruence, [0, 1, 0, 1])
    assert_array_equal(fewer.loadings, A * [0, 1, 0, 1])


def test_zero_columns_and_no_factors():
    result = align(A * [1, 0, 1, 1], A)
    assert_allclose(result.congruence, [1, 0, 1, 1])
    assert result.principal_angles.size == 3
    none = A[:, :0]
    assert [align(a, b).covariance_change for a, b in ((none, A), (A, none), (none, none))] == [1, 1, 0]


def test_mismatched_input_is_refused():
    with pytest.raises(InputError, match="features that both have"):
        align(A, A[1:])
    with pytest.raises(InputError, match="both scores"):
        align(A, B, scores=SCORES)
    with pytest.raises(InputError, match="same samples"):
        align(A, B, scores=SCORES, reference_scores=SCORES[1:])
