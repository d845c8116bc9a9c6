"""Rotation and orientation, against R, the plain varimax iteration and planted structure."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from loadstone import ConvergenceWarning, FactorModel, InputError
from loadstone.model.orientation import factor_variances, orient
from loadstone.model.rotation import ROTATIONS, find_rotation

REFERENCE = Path(__file__).parents[1] / "reference"
R = json.loads((REFERENCE / "rotations.json").read_text())
HARMAN = np.array(R.pop("unrotated"))
every_method = pytest.mark.parametrize("method", ROTATIONS)


def rotated(loadings, method, **options):
    rotation = find_rotation(loadings, method, **options)
    assert rotation.converged
    assert_allclose(
        rotation.transform @ rotation.factor_covariance @ rotation.transform.T,
        np.eye(loadings.shape[1]),
        atol=1e-9,
    )
    result = loadings @ rotation.transform
    return orient(result, rotation.factor_covariance).columns(result)


def mixed(loadings, seed=0):
    q = loadings.shape[1]
    return loadings @ np.linalg.qr(np.random.default_rng(seed).normal(size=(q, q))).Q


def heavy_tailed(p, q):
    return mixed(np.random.default_rng(1).laplace(size=(p, q)) * np.linspace(0.15, 0.05, q))


@pytest.mark.parametrize("name", R)
def test_loadings_and_factor_covariance_match_r(name):
    model = FactorModel(HARMAN, np.ones(24)).rotate(name.split("_")[0], kaiser=name.endswith("kaiser"))
    loadings, phi = (np.array(R[name][key], dtype=float) for key in ("loadings", "factor_covariance"))
    orientation = orient(loadings, phi)
    # R's promax stops its varimax early.
    assert_allclose(model.loadings, orientation.columns(loadings), atol=1e-4)
    assert_allclose(model.factor_covariance, orientation.covariance(phi), atol=1e-4)


def test_a_small_problem_escapes_a_local_optimum():
    cases = json.loads((REFERENCE / "factanal.json").read_text())["cases"]
    loadings = np.array(next(case["loadings"] for case in cases if case["name"] == "mtcars"))
    # GPArotation::quartimax reaches this. Downhill from the principal axes lies 5.62447.
    assert_allclose((rotated(loadings, "quartimax") ** 4).sum(), 5.64638, atol=1e-4)


@every_method
@pytest.mark.parametrize("phi", [[[2, 0.5, 0], [0.5, 1, 0.3], [0, 0.3, 1]], [[1, 1, 0], [1, 1, 0], [0, 0, 1]]])
def test_rotation_keeps_the_covariance_from_any_phi(method, phi):
    model = FactorModel(HARMAN[:, :3], np.ones(24), phi, np.arange(24))
    result = model.rotate(method)
    assert_allclose(result.covariance(), model.covariance(), atol=1e-12)
    assert_allclose(result.factor_covariance.diagonal(), 1)
    assert_array_equal(result.mean, model.mean)
    assert_array_equal(orient(result.loadings, result.factor_covariance).matrix, np.eye(3))


@every_method
@pytest.mark.parametrize("loadings", [HARMAN, heavy_tailed(2500, 6)], ids=["small", "large"])
def test_the_result_is_within_tol_whatever_the_rows_order_or_the_inputs_rotation(method, loadings):
    limit = rotated(loadings, method, tol=1e-8)
    rows = np.random.default_rng(2).permutation(len(loadings))
    assert_allclose(rotated(mixed(loadings)[rows], method), limit[rows], atol=1e-4)
    assert_allclose(rotated(np.asfortranarray(loadings, np.float32), method, tol=1e-2), limit, atol=1e-2)


@every_method
@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_extreme_scales_rotate_like_moderate_ones(method, scale):
    loadings, moderate = heavy_tailed(2500, 4), 0.01 if scale < 1 else 100
    expected = rotated(loadings * moderate, method) / moderate
    assert_allclose(rotated(loadings * scale, method) / scale, expected, atol=1e-4)


@pytest.mark.parametrize(("p", "q"), [(3000, 8), (300, 20)], ids=["tabulated", "direct"])
def test_varimax_is_as_good_as_the_plain_iteration(p, q):
    loadings = heavy_tailed(p, q)
    plain = loadings = loadings @ np.linalg.eigh(loadings.T @ loadings).eigenvectors
    for _ in range(500):
        left, _, right = np.linalg.svd(loadings.T @ (plain * (plain**2 - (plain**2).mean(axis=0))))
        plain = loadings @ left @ right
    assert (rotated(loadings, "varimax") ** 2).var(axis=0).sum() >= (plain**2).var(axis=0).sum() * (1 - 1e-9)


@pytest.mark.parametrize("method", ["varimax", "quartimax"])
def test_many_factors_recover_planted_clusters(method):
    planted = np.kron(np.diag(np.linspace(0.9, 0.4, 100)), np.ones((4, 1)))
    assert_allclose(rotated(mixed(planted), method), planted, atol=1e-4)


@every_method
def test_symmetric_loadings_leave_their_stationary_start(method):
    loadings = np.repeat([[0.7, 0.4], [0.7, -0.4]], 150, axis=0)
    smaller, larger = np.sort(np.abs(rotated(loadings, method, tol=1e-2)), axis=1).T
    assert (smaller < 0.3 * larger).all()


@pytest.mark.parametrize("method", ["varimax", "quartimax"])
def test_a_flat_criterion_converges(method):
    angles = np.arange(12) * np.pi / 6
    assert find_rotation(np.column_stack([np.cos(angles), np.sin(angles)]), method).n_iter < 50


@every_method
@pytest.mark.parametrize("kaiser", [False, True])
def test_zero_rows_and_columns_stay_zero(method, kaiser):
    loadings = np.insert(HARMAN, 0, 0, axis=0)
    result = rotated(np.insert(loadings, 1, 0, axis=1), method, kaiser=kaiser)
    assert not result[0].any()
    assert not result[:, -1].any()
    assert_allclose(result[:, :-1], rotated(loadings, method, kaiser=kaiser), atol=1e-4)


@every_method
@pytest.mark.parametrize("loadings", [HARMAN[:, :0], HARMAN[:, :1], 0 * HARMAN], ids=["0", "1", "empty"])
def test_nothing_to_rotate(method, loadings):
    assert_array_equal(FactorModel(-loadings, np.ones(24)).rotate(method).loadings, loadings)


@pytest.mark.parametrize("method", ["varimax", "quartimax"])
def test_rows_of_very_different_scales_converge(method):
    rng = np.random.default_rng(3)
    for _ in range(20):
        assert find_rotation(HARMAN[:9] * 10 ** rng.uniform(0, 9, (9, 1)), method).converged


def test_factors_that_merge_are_refused():
    with pytest.raises(InputError, match="Standardise"):
        find_rotation(HARMAN * np.r_[1e4, np.ones(23)][:, None], "promax")


def test_an_unfinished_rotation_warns(monkeypatch):
    monkeypatch.setattr("loadstone.model.descent.MAX_STEPS", 2)
    with pytest.warns(ConvergenceWarning, match="after 2 steps"):
        FactorModel(HARMAN, np.ones(24)).rotate()


def test_orientation_sorts_and_signs_everything_together():
    loadings = np.array([[0, 1, -3], [0, 0, 1], [0, 1, 1.0]])
    phi = np.array([[1, 0.1, 0.2], [0.1, 1, 0.3], [0.2, 0.3, 1]])
    orientation = orient(loadings, phi)
    assert_array_equal(orientation.columns(loadings), [[3, 1, 0], [-1, 0, 0], [-1, 1, 0]])
    assert_array_equal(orientation.columns(loadings), loadings @ orientation.matrix)
    assert_array_equal(orientation.columns(np.array([5, 6, 7]), signed=False), [7, 6, 5])
    assert_array_equal(orientation.covariance(phi), [[1, -0.3, -0.2], [-0.3, 1, 0.1], [-0.2, 0.1, 1]])


def test_factor_variances_share_out_the_common_variance():
    loadings, phi = np.array([[3, 1, 0], [0, 0, 0.0]]), np.array([[1, -0.5, 0.2], [-0.5, 1, 0], [0.2, 0, 1]])
    assert_allclose(factor_variances(loadings), [9, 1, 0])
    # The total is 9 + 1 − 3. The diagonal of ΦΛᵀΛ would give the second factor −0.5.
    assert_allclose(factor_variances(loadings, phi), [6.3, 0.7, 0])
