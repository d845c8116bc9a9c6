import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import planted

import loadstone as ls


@pytest.mark.parametrize("source", [{}, {"covariance": [[2, 2], [2, 5]]}], ids=["implied", "given"])
def test_worked_example_where_pca_leaves_covariance_and_the_factor_does_not(source):
    result = ls.compare_with_pca(ls.FactorModel([[1], [2]], [1, 1]), **source)
    assert_allclose(result.eigenvalues, [6])
    assert_allclose(result.pca_residual(), np.array([[4, -2], [-2, 1]]) / 5)
    assert_allclose(np.linalg.eigvalsh(result.pca_residual()), [0, 1], atol=1e-12)
    assert_allclose(result.factor_residual(), np.eye(2), atol=1e-12)
    assert result.pca_off_diagonal_rms == pytest.approx(0.4)
    assert result.factor_off_diagonal_rms == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("shape", [(40, 90), (200, 300), (300, 12)])
@pytest.mark.parametrize("analysed", [True, False])
def test_the_contrast_matches_a_dense_eigendecomposition(shape, analysed):
    X = planted(*shape, 2).X
    fit = ls.FactorAnalysis(2, rotation="oblimin").fit(X)
    S, model = (np.corrcoef(X.T), fit.model_.standardized()) if analysed else (np.cov(X.T, bias=True), fit.model_)
    values, vectors = np.linalg.eigh(S)
    left = S - vectors[:, -2:] * values[-2:] @ vectors[:, -2:].T
    off = ~np.eye(shape[1], dtype=bool)
    result = ls.compare_with_pca(fit if analysed else fit.model_, X)

    assert_allclose(result.pca_residual([5, 1]), left[np.ix_([5, 1], [5, 1])], atol=1e-4)
    assert_allclose(result.pca_diagonal, left.diagonal(), atol=1e-4)
    assert_allclose(result.factor_diagonal, model.unique_variances, atol=1e-6)
    assert result.pca_off_diagonal_rms == pytest.approx(np.sqrt(np.mean(left[off] ** 2)), rel=1e-4)
    assert result.factor_off_diagonal_rms == pytest.approx(
        np.sqrt(np.mean((S - model.covariance())[off] ** 2)), rel=1e-4
    )
