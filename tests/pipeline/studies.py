"""Small simulated studies with planted factors, labelled as real ones are."""

import numpy as np
import pandas as pd


def labelled(values):
    n, p = values.shape
    return pd.DataFrame(values, [f"s{i}" for i in range(n)], [f"g{j}" for j in range(p)])


def _signal(rng, n, p, q, share):
    scores = rng.normal(size=(n, q))
    return scores, scores @ (rng.normal(size=(p, q)) * (rng.random((p, q)) < share)).T


def logged(n=40, p=240, q=2, seed=0):
    """Return values like those of an array, on a log scale, and the planted scores."""
    rng = np.random.default_rng(seed)
    scores, signal = _signal(rng, n, p, q, 0.4)
    return labelled(rng.uniform(5, 11, p) + 0.5 * signal + 0.4 * rng.normal(size=(n, p))), scores


def counts(n=60, p=600, q=2, seed=0, level=4.0):
    """Return negative-binomial counts, the planted scores, and the depths, which vary eightfold."""
    rng = np.random.default_rng(seed)
    scores, signal = _signal(rng, n, p, q, 0.2)
    depths = 8 ** rng.uniform(-0.5, 0.5, n)
    means = depths[:, None] * np.exp(rng.normal(level, 1.5, p) + 0.6 * signal)
    return labelled(rng.poisson(rng.gamma(20, means / 20)).astype(float)), scores, depths


def cells(sizes=(300, 200, 100), p=500, seed=0, genes=0, markers=15, depth=1.0):
    """Return sparse-looking counts of cells and their types, "t0" and so on. `genes` seeds what all draws share.

    Each type has its own `markers`, which are the first genes in turn and are nearly silent in the other types.
    """
    rng, types = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    levels = np.exp(np.random.default_rng(genes).normal(-1.5, 1.2, p))
    rates, marks = np.tile(levels, (len(types), 1)), np.arange(len(sizes) * markers) // markers
    rates[:, : len(marks)] = np.where(types[:, None] == marks, 4.0, 0.003)
    rates *= depth * rng.lognormal(0, 0.3, (len(types), 1))
    X = labelled(rng.poisson(rng.gamma(10, rates / 10)).astype(float))
    return X, pd.Series([f"t{k}" for k in types], X.index, name="cell_type")


# Which of three views each of four factors touches.
ACTIVE = pd.DataFrame([[1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 1]], ["rna", "meth", "protein"], dtype=bool)


def views(n=90, sizes=(240, 120, 40), absent=0.2, seed=0):
    """Return three views with the same feature ids, of which two lack some samples, and the planted scores."""
    rng = np.random.default_rng(seed)
    scores, tables = labelled(rng.normal(size=(n, ACTIVE.shape[1]))), {}
    for (name, active), p in zip(ACTIVE.iterrows(), sizes, strict=True):
        loadings = rng.normal(size=(p, len(active))) * (rng.random((p, len(active))) < 0.35) * active.to_numpy()
        values = labelled(scores.to_numpy() @ loadings.T + 0.7 * rng.normal(size=(n, p)))
        tables[name] = values if name == "rna" else values[rng.random(n) >= absent]
    return tables, scores
