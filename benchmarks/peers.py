"""Peers that take more than one call to run."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np


def mofa(X: np.ndarray, q: int, **training: Any) -> np.ndarray:
    """Return the (p, q) weights of one mofapy2 fit, with its defaults but for the `training` options."""
    from mofapy2.run.entry_point import entry_point

    with redirect_stdout(io.StringIO()):
        fit = entry_point()
        fit.set_data_options()
        fit.set_data_matrix([[X.copy()]], likelihoods=["gaussian"])
        fit.set_model_options(factors=q)
        fit.set_train_options(seed=0, **training)
        fit.build()
        fit.run()
    return fit.model.nodes["W"].getExpectation()[0]
