"""Peers that take more than one call to run."""

import io
import time
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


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
    """Fit mofapy2 with its defaults to "medium" convergence. All views are normal.

    Its Bernoulli likelihood ends in NaN on scmt, after many times as long.
    """
    from mofapy2.run.entry_point import entry_point

    ids = pd.concat(views.values(), axis=1).index
    aligned = [view.reindex(ids).astype(float) for view in views.values()]
    with redirect_stdout(io.StringIO()):
        fit = entry_point()
        fit.set_data_matrix([[view.to_numpy(copy=True)] for view in aligned], likelihoods=["gaussian"] * len(views))
        fit.set_model_options(factors=q)
        fit.set_train_options(seed=0, convergence_mode="medium")
        start = time.perf_counter()
        fit.build()
        fit.run()
        seconds = time.perf_counter() - start
    scores, predictions = pd.DataFrame(fit.model.nodes["Z"].getExpectation(), ids), {}
    for name, view, weights in zip(views, aligned, fit.model.nodes["W"].getExpectation(), strict=True):
        predictions[name] = (scores @ weights.T).set_axis(view.columns, axis=1) + view.mean()
    return MofaViews(scores, predictions, fit.model.calculate_variance_explained()[0], seconds)
