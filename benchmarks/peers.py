"""Peers that take more than one call to run."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np


def mofa(X: np.ndarray, q: int, **training: Any) -> tuple[np.ndarray, np.ndarray]:
    """Fit mofapy2 with its defaults but for `training`. Return the (p, q) weights and the scores' (q,) deviations."""
    from mofapy2.run.entry_point import entry_point

    with redirect_stdout(io.StringIO()):
        fit = entry_point()
        fit.set_data_matrix([[X.copy()]], likelihoods=["gaussian"])
        fit.set_model_options(factors=q)
        fit.set_train_options(seed=0, **training)
        fit.build()
        fit.run()
    return fit.model.nodes["W"].getExpectation()[0], fit.model.nodes["Z"].getExpectation().std(axis=0)
