"""Peers that take more than one call to run."""

import io
import time
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit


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


@dataclass(frozen=True)
class MofaViews:
    """What mofapy2 made of several views."""

    scores: pd.DataFrame
    predictions: dict[str, pd.DataFrame]  # of every sample in every view
    shares: np.ndarray  # (views, q) of each view's variance
    seconds: float  # to build and train the model


def mofa_views(views: dict[str, pd.DataFrame], q: int = 15) -> MofaViews:
    """Fit mofapy2 with its defaults to "medium" convergence. A view of zeros and ones has a Bernoulli likelihood."""
    from mofapy2.run.entry_point import entry_point

    ids = pd.concat(views.values(), axis=1).index
    aligned = [view.reindex(ids).astype(float) for view in views.values()]
    kinds = ["bernoulli" if view.stack().dropna().isin([0, 1]).all() else "gaussian" for view in aligned]
    with redirect_stdout(io.StringIO()):
        fit = entry_point()
        fit.set_data_matrix([[view.to_numpy(copy=True)] for view in aligned], likelihoods=kinds)
        fit.set_model_options(factors=q)
        fit.set_train_options(seed=0, convergence_mode="medium")
        start = time.perf_counter()
        fit.build()
        fit.run()
        seconds = time.perf_counter() - start
    scores, predictions = pd.DataFrame(fit.model.nodes["Z"].getExpectation(), ids), {}
    for name, view, kind, weights in zip(views, aligned, kinds, fit.model.nodes["W"].getExpectation(), strict=True):
        values = (scores @ weights.T).set_axis(view.columns, axis=1)
        predictions[name] = expit(values) if kind == "bernoulli" else values + view.mean()
    return MofaViews(scores, predictions, fit.model.calculate_variance_explained()[0], seconds)
