"""Analyse 500 samples with views of 20,000, 400,000 and 200 features, and print the process's peak memory."""

import resource
import sys
import time

import numpy as np
import pandas as pd

import loadstone as ls

N, SIZES, Q = 500, {"rna": 20_000, "methylation": 400_000, "protein": 200}, 9
rng, views = np.random.default_rng(0), {}
scores = rng.normal(size=(N, Q))
for v, (name, p) in enumerate(SIZES.items()):  # each has three shared factors and two of its own
    own = [0, 1, 2, 3 + 2 * v, 4 + 2 * v]
    loadings = rng.normal(0, 0.6, (len(own), p)) * (rng.random((len(own), p)) < (0.1 if p > 200 else 0.3))
    values = rng.standard_normal((N, p))
    for row, each in zip(values, scores[:, own], strict=True):
        row += each @ loadings
    views[name] = pd.DataFrame(values, [f"s{i}" for i in range(N)], [f"f{j}" for j in range(p)], copy=False)

start, size = time.perf_counter(), 8 * N * sum(SIZES.values())
found = ls.analyze(views)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
least = np.abs(np.corrcoef(scores.T, found.scores.T)[:Q, Q:]).max(axis=1).min()
print(
    f"{time.perf_counter() - start:.0f} s; a peak of {peak / 1e9:.2f} GB with the data, which is {peak / size:.2f} "
    f"times their size; {found.n_factors} factors, and each of the {Q} planted ones at {least:.2f} or more"
)
