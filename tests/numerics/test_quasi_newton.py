import numpy as np
from numpy.testing import assert_allclose

from loadstone.numerics.quasi_newton import History


def test_the_direction_is_that_of_dense_bfgs_updates_with_the_last_pairs():
    rng = np.random.default_rng(0)
    root, steps, gradient, scales = rng.normal(size=(9, 6)), rng.normal(size=(5, 6)), rng.normal(size=6), rng.random(6)
    history, inverse = History(3, gradient), np.diag(scales)
    for step in steps:
        history.add(step, root.T @ root @ step)
        history.add(step, -step)  # no positive curvature, so it is ignored
    for step in steps[-3:]:
        change = root.T @ root @ step
        left = np.eye(6) - np.outer(step, change) / (step @ change)
        inverse = left @ inverse @ left.T + np.outer(step, step) / (step @ change)
    assert_allclose(history.direction(gradient, lambda rest: scales * rest), -inverse @ gradient)
