"""How often the grades and the count are right on planted factors, artefacts and noise."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

import loadstone as ls
from benchmarks.data import Studies
from benchmarks.harness import Table

SIZES = {20: 2000, 50: 2000, 200: 1000, 2000: 300}  # features, by the number of samples
KINDS = ("dense", "sparse", "rare")
LAYOUTS = ("dense", "a fifth, either sign", "a third, rising", "blocks, rising")


def run(studies: Studies) -> None:
    _planted()
    _noise()
    _count_on_noise()
    _beside_an_artefact()


def planted(kind: str, n: int, p: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return values like those of an array, and the scores of three factors from too weak to find to plain."""
    rng = np.random.default_rng([seed, n])
    scores, loadings = rng.normal(size=(n, 3)), rng.normal(size=(p, 3))
    if kind != "dense":
        loadings = np.zeros((p, 3))
        for column, members in zip(loadings.T, rng.permutation(p)[:90].reshape(3, 30), strict=True):
            column[members] = rng.uniform(0.7, 1.3, 30)
    if kind == "rare":
        size = max(n // 50, 4)
        scores = (rng.permutation(n)[:, None] // size == np.arange(3)) / np.sqrt(size / n * (1 - size / n))
    # A factor can be found from √(p / n) on, and is recovered at 0.95 from about three times that, plus 9.
    strengths = (np.sqrt(p / n) + 3) * np.exp(rng.uniform(np.log(0.3), np.log(15), 3))
    loadings *= np.sqrt(strengths) / np.linalg.norm(loadings, axis=0)
    return _array(scores @ loadings.T, rng), scores


def _array(signal: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    n, p = signal.shape
    values = rng.normal(8, 2, p) + (signal + rng.normal(size=(n, p))) * rng.uniform(0.4, 0.8, p)
    return pd.DataFrame(values, [f"sample{i}" for i in range(n)], [f"gene{j}" for j in range(p)])


def _correlations(analysis: ls.Analysis, truth: np.ndarray) -> np.ndarray:
    """Return (planted, found) absolute correlations of scores."""
    return np.abs(np.corrcoef(truth.T, analysis.scores.T)[: truth.shape[1], truth.shape[1] :])


def planted_outcomes(kind: str, n: int, seeds: range) -> Iterator[pd.DataFrame]:
    """Yield the factors of each draw with their recovery. Every other draw is fitted with two factors too many."""
    for seed in seeds:
        X, truth = planted(kind, n, SIZES[n], seed)
        analysis = ls.analyze(X, 5 if seed % 2 else "auto")
        yield analysis.factors.assign(recovery=_correlations(analysis, truth).max(axis=0))


def _planted() -> None:
    columns = "Factors", "Shape", "Reproducible, of those recovered at 0.95 or more", "Of those under 0.5"
    table = Table("Planted factors", *columns)
    for kind, n in product(KINDS, SIZES):
        found = pd.concat(planted_outcomes(kind, n, range(20)))
        ends = (found.loc[chosen, "grade"] for chosen in (found["recovery"] >= 0.95, found["recovery"] < 0.5))
        table.row(kind, f"{n:,} x {SIZES[n]:,}", *(f"{(end == 'reproducible').sum()} of {len(end)}" for end in ends))


def _noise() -> None:
    columns = "Samples", "Line", "Highest agreement", "Reproducible"
    table = Table("One factor fitted to noise, in 50 studies of 30 features and 50 of 1,000", *columns)
    for n in (6, 8, 10, 12, 16, 20):
        draws = (_array(np.zeros((n, p)), np.random.default_rng([seed, n])) for seed, p in enumerate([30, 1000] * 50))
        found = pd.concat([ls.analyze(X, 1).factors for X in draws])
        figures = (f"{found[name].max():.2f}" for name in ("agreement_line", "score_agreement"))
        table.row(n, *figures, (found["grade"] == "reproducible").sum())


def _count_on_noise() -> None:
    table = Table(
        "The default count, on noise and on what three strong factors leave", "Shape", "Too many: noise", "Three"
    )
    for n, p in ((12, 2000), (40, 300), (100, 1000), (1000, 30)):
        excess = []
        for q in (0, 3):
            rngs = np.random.default_rng([n, q]).spawn(200)
            draws = (_array(rng.normal(size=(n, q)) @ rng.normal(size=(q, p)), rng) for rng in rngs)
            excess.append(f"{np.mean([ls.choose_n_factors(X).n_factors > q for X in draws]):.1%}")
        table.row(f"{n:,} x {p:,}", *excess)


def with_an_artefact(layout: str, artefact: str, n: int, p: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return values with three real factors, and the scores of those and then of the artefact."""
    rng = np.random.default_rng(seed)
    scores, sizes = rng.normal(size=(n, 4)), rng.uniform(1.0, 2.0, (p, 3))
    loadings = {
        "dense": rng.normal(size=(p, 3)) * [1.2, 0.8, 0.5],
        "a fifth, either sign": sizes * rng.choice([-1, 0, 1], (p, 3), p=[0.1, 0.8, 0.1]),
        "a third, rising": sizes * (rng.random((p, 3)) < 1 / 3),
        "blocks, rising": sizes * (np.arange(p)[:, None] % 3 == np.arange(3)),
    }[layout]
    X = _array(scores[:, :3] @ loadings.T, rng)
    curve = {"none": np.zeros(p), "offset": np.ones(p), "stretch": (X.mean().to_numpy() - 8) / 5}[artefact]
    return X + np.outer(scores[:, 3], curve * rng.uniform(0.4, 1.5)), scores


def _beside_an_artefact() -> None:
    columns = "Real factors' loadings", "Artefact", "It is technical", "Real factors that are reproducible"
    table = Table("Three real factors, in 60 x 1,000 and 200 x 100", *columns)
    for layout, artefact in product(LAYOUTS, ("none", "offset", "stretch")):
        grades = []
        for seed, shape in enumerate([(60, 1000), (200, 100)] * 5):
            X, truth = with_an_artefact(layout, artefact, *shape, seed)
            analysis = ls.analyze(X)
            grades.append(analysis.factors["grade"].to_numpy()[_correlations(analysis, truth).argmax(axis=1)])
        real, own = np.array(grades)[:, :3], np.array(grades)[:, 3]
        found = f"{(own == 'technical').sum()} of {own.size}" if artefact != "none" else ""
        table.row(layout, artefact, found, f"{(real == 'reproducible').sum()} of {real.size}")
