"""Filled values against the truth, the predictive model against Ledoit and Wolf's, and what gaps cost."""

import runpy
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.covariance import LedoitWolf

import loadstone as ls
from benchmarks.data import Studies, planted
from benchmarks.harness import Table, duration, timed

_SOFTNESSES = (0.05, 0.3, 0.7)
_FEATURES = 3_000
_SPLITS = 5


def run(studies: Studies) -> None:
    _random_gaps(studies)
    if studies.folder is None:
        return
    hide = runpy.run_path(str(studies.folder.parent / "cases" / "scenes.py"))["low_values_missing"]
    _low_values(studies, hide)
    _simulated(hide)
    _prediction(studies)
    _speed(studies, hide)


def _logged(studies: Studies, name: str) -> np.ndarray:
    """Return a study's values on a log scale, without its rarely detected features."""
    X = pd.read_csv(studies.path(name), sep="\t", index_col=0).to_numpy().T
    if name == "ubilength":
        return np.log2(X[:, X.all(axis=0)])
    if name.startswith(("pickrell", "flu")):
        X = X[:, (X > 0).mean(axis=0) > 0.5]
        return np.log2(1 + X / X.mean(axis=1, keepdims=True) * X.mean())
    return X


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _errors(X: np.ndarray, gapped: np.ndarray, *arguments: object, **options: object) -> np.ndarray:
    return (ls.FactorAnalysis(*arguments, **options).fit(gapped).impute(gapped) - X)[np.isnan(gapped)]


def _random_gaps(studies: Studies) -> None:
    table = Table("A tenth of golub missing at random", "q", "Error / the mean's", 'Error / that of missing="random"')
    X = studies.matrix("golub")
    gapped = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    mean = _rms((np.nanmean(gapped, axis=0) - X)[np.isnan(gapped)])
    for q in ("auto", 8, 10):
        auto, random = (_rms(_errors(X, gapped, q, missing=missing)) for missing in ("auto", "random"))
        table.row(q, f"{auto / mean:.2f}", f"{auto / random:.2f}")


def _low_values(studies: Studies, hide) -> None:
    title = "A quarter missing, low values most: error / the better of the mean and the down-shift (bias / error)"
    table = Table(title, "Study", *(f"Softness {softness}" for softness in _SOFTNESSES))
    rng = np.random.default_rng(0)
    for name in ("ubilength", "pickrell", "flu", "all", "gender", "vac18", "golub"):
        X = _logged(studies, name)
        X = X[:, np.sort(rng.permutation(X.shape[1])[:_FEATURES])]
        table.row(name, *(_against_simple_fills(X, hide(X, 1, softness=softness)) for softness in _SOFTNESSES))


def _against_simple_fills(X: np.ndarray, gapped: np.ndarray) -> str:
    usable = (~np.isnan(gapped)).sum(axis=0) >= 3
    X, gapped = X[:, usable], gapped[:, usable]
    shifted = (np.nanmean(gapped, axis=1) - 1.8 * np.nanstd(gapped, axis=1))[:, None]
    simple = min(_rms((fill - X)[np.isnan(gapped)]) for fill in (np.nanmean(gapped, axis=0), shifted))
    errors = _errors(X, gapped)
    return f"{_rms(errors) / simple:.2f} ({errors.mean() / _rms(errors):+.2f})"


def _simulated(hide) -> None:
    title = 'The same with 5 planted factors in 60 x 1,500: error / that of missing="random"'
    table, rng = Table(title, "Softness", "Loadstone", "With the true factors and curve"), np.random.default_rng(0)
    signal, noise = rng.normal(22, 2, 1500) + rng.normal(size=(60, 5)) @ rng.normal(0, 0.4, (5, 1500)), 0.5
    X = signal + rng.normal(0, noise, signal.shape)
    for softness in _SOFTNESSES:
        gapped, width = hide(X, 1, softness=softness), np.hypot(noise, softness)
        usable = (~np.isnan(gapped)).sum(axis=0) >= 3
        t = (np.quantile(X + rng.normal(0, softness, X.shape), 0.25) - signal) / width
        best = (signal - noise**2 / width * np.exp(norm.logpdf(t) - norm.logcdf(t)) - X)[np.isnan(gapped) & usable]
        auto, random = (_rms(_errors(X[:, usable], gapped[:, usable], missing=each)) for each in ("auto", "random"))
        table.row(softness, f"{auto / random:.2f}", f"{_rms(best) / random:.2f}")


def _prediction(studies: Studies) -> None:
    title = f"Held-out nats a feature beyond Ledoit-Wolf: 1,000 standardised features, {_SPLITS} splits"
    table = Table(title, "Study", "predictive_model_", "Its worst split", "model_")
    counts = pd.read_csv(studies.path("pickrell"), sep="\t", index_col=0).to_numpy().T
    cases = {name: _logged(studies, name) for name in ("golub", "all", "pickrell")}
    cases["pickrell, not normalised"] = np.log1p(counts[:, (counts > 0).mean(axis=0) > 0.5])
    for name, X in cases.items():
        gains = np.array([_gains(X, np.random.default_rng(seed)) for seed in range(_SPLITS)])
        table.row(name, *(f"{gain:+.3f}" for gain in (gains[:, 0].mean(), gains[:, 0].min(), gains[:, 1].mean())))


def _gains(X: np.ndarray, rng: np.random.Generator) -> list[float]:
    X = X[rng.permutation(len(X))][:, rng.permutation(X.shape[1])[:1000]]
    cut = int(0.8 * len(X))
    train, test = np.split((X - X[:cut].mean(axis=0)) / X[:cut].std(axis=0), [cut])
    fit, peer = ls.FactorAnalysis().fit(train), LedoitWolf().fit(train).score(test)
    return [(model.log_likelihood(test).mean() - peer) / X.shape[1] for model in (fit.predictive_model_, fit.model_)]


def _speed(studies: Studies, hide) -> None:
    table = Table("50 x 4,500 with a fifth missing by abundance", "Case", "Time", "In complete fits")
    simulated = 0.5 * planted(50, 4500, 4) + np.random.default_rng(0).normal(22, 2, 4500)
    for name, X in (("simulated", simulated), ("all", _logged(studies, "all")[:50, :4500])):
        for q in ("auto", 4):
            complete, gapped = (timed(partial(ls.FactorAnalysis(q).fit, data))[0] for data in (X, hide(X, 1, 0.2)))
            table.row(f"{name}, q = {q}", duration(gapped), f"{gapped / complete:.1f}")
