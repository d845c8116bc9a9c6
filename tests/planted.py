"""Data with known factors, for the tests."""

from dataclasses import dataclass
from importlib.resources import files

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Planted:
    X: np.ndarray
    scores: np.ndarray
    loadings: np.ndarray
    noise: np.ndarray

    @property
    def standardized_loadings(self):
        return self.loadings / np.sqrt((self.loadings**2).sum(axis=1) + self.noise**2)[:, None]


def planted(n, p, q, seed=0, sample_noise=1.0):
    """Factors of falling strength, each on its own block of features, with unequal noise."""
    rng = np.random.default_rng(seed)
    loadings = np.zeros((p, q))
    for k, block in enumerate(np.array_split(np.arange(p), q + 1)[:q]):
        loadings[block, k] = rng.uniform(0.7, 1.3, len(block)) * (1.2 - 0.5 * k / q)
    scores, noise = rng.normal(size=(n, q)), rng.uniform(0.6, 1.2, p)
    errors = rng.normal(size=(n, p)) * noise * np.reshape(sample_noise, (-1, 1))
    return Planted(scores @ loadings.T + errors, scores, loadings, noise)


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def low_values_missing(X, softness, share=0.25, seed=0):
    seen = X + np.random.default_rng(seed).normal(0, softness, X.shape)
    return np.where(seen < np.quantile(seen, share), np.nan, X)


def abundances(n, p, q, seed=0):
    """Logged intensities, whose features differ in level by far more than they vary."""
    return np.random.default_rng(seed + 1).normal(22, 2, p) + 0.5 * planted(n, p, q, seed).X


def golub():
    return pd.read_csv(files("loadstone") / "data" / "golub.tsv.gz", sep="\t", index_col=0).T


def best_correlations(scores, truth):
    """For each true factor, its largest absolute correlation with a column of `scores`."""
    q = truth.shape[1]
    return np.abs(np.corrcoef(truth.T, scores.T)[:q, q:]).max(axis=1)
