"""The lasso against SparsePCA, the adaptive prior against MOFA, and the cost of surplus factors, paths and gaps."""

from functools import partial

import numpy as np
from sklearn.decomposition import SparsePCA

import loadstone as ls
from benchmarks.data import Studies
from benchmarks.harness import Table, duration, summary, timed
from benchmarks.peers import mofa

CASES = (("golub", 5), ("all", 10), ("500 x 20,000", 10))
# Samples, features, factors, the share of loadings that are not zero, their shape, and the factors' correlation.
PLANTED = (
    (50, 2_000, 4, 0.10, "normal", 0.0),
    (100, 5_000, 5, 0.05, "normal", 0.0),
    (100, 2_000, 5, 0.30, "Laplace", 0.0),
    (100, 2_000, 6, 0.10, "bounded", 0.0),
    (200, 3_000, 8, 0.20, "positive", 0.0),
    (300, 3_000, 8, 0.10, "normal", 0.0),
    (500, 2_000, 6, 0.02, "Laplace", 0.0),
    (300, 3_000, 8, 0.10, "Laplace", 0.4),
    (300, 3_000, 8, 0.20, "Laplace", 0.4),
)


def run(studies: Studies) -> None:
    _against_sparse_pca(studies)
    _in_single_fits(studies)
    _selection(studies)
    _against_mofa()


def _fit(X: np.ndarray, q: int, **options: object) -> ls.PenalizedFactorAnalysis:
    return ls.PenalizedFactorAnalysis(q, **options).fit(X)


def _against_sparse_pca(studies: Studies) -> None:
    table = Table(
        'The lasso at 3/√n and SparsePCA(method="cd", alpha=3), on standardised data',
        *("Case", "Loadstone", "Non-zero", "SparsePCA", "Non-zero", "Ratio"),
    )
    ratios = []
    for label, X, q in studies.cases(CASES):
        Z = (X - X.mean(axis=0)) / X.std(axis=0)
        ours, fit = timed(partial(_fit, Z, q, strength=3 / np.sqrt(len(Z))))
        theirs, peer = timed(partial(SparsePCA(q, method="cd", alpha=3, random_state=0).fit, Z))
        ratios.append(theirs / ours)
        table.row(
            *(label, duration(ours), f"{(fit.loadings_ != 0).mean():.1%}"),
            *(duration(theirs), f"{(peer.components_ != 0).mean():.1%}", f"{theirs / ours:,.0f}x"),
        )
    summary("Against SparsePCA", ratios)


def _in_single_fits(studies: Studies) -> None:
    table = Table(
        "Costs in single lasso fits",
        *("Case", "One fit", "5 more factors", "Path of 20, with held-out error", "A fifth missing"),
    )
    for label, X, q in studies.cases((*CASES, ("all", 20))):
        gapped = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
        jobs = partial(_fit, X, q), partial(_fit, X, q + 5), partial(ls.penalty_path, X, q), partial(_fit, gapped, q)
        single, *others = (timed(job, seconds=1)[0] for job in jobs)
        table.row(label, duration(single), *(f"{seconds / single:.1f}" for seconds in others))


def _selection(studies: Studies) -> None:
    table = Table('Loadings that strength="auto" keeps', "Case", "As measured", "Each feature permuted")
    for label, X, q in studies.cases((("golub", 8), ("all", 20))):
        both = X, np.random.default_rng(0).permuted(X, axis=0)
        table.row(label, *(f"{(_fit(data, q).loadings_ != 0).mean():.2%}" for data in both))


def _against_mofa() -> None:
    table = Table(
        'penalty="adaptive" and mofapy2 on planted loadings: relative error. "Rescaled" gives MOFA\'s factors unit '
        'variance, and "Oracle" is least squares on the true scores and the true non-zero pattern',
        *("Case", "Loadstone", "False", "Time", "MOFA", "Rescaled", "Time", "Oracle", "Ratio"),
    )
    ratios = []
    for seed, (n, p, q, density, shape, correlation) in enumerate(PLANTED, start=1000):
        X, scores, truth = _planted(np.random.default_rng(seed), n, p, q, density, shape, correlation)
        ours, fit = timed(partial(_fit, X, q, penalty="adaptive"), seconds=0.5)
        theirs, (weights, spreads) = timed(partial(mofa, X, q, convergence_mode="medium"), seconds=1, most=3)
        found, *others = (
            ls.align(loadings, truth)
            for loadings in (fit.model_.loadings, weights, weights * spreads, _oracle(X, scores, truth != 0))
        )
        raw, rescaled, oracle = (f"{other.loading_change:.3f}" for other in others)
        ratios.append(theirs / ours)
        table.row(
            f"{n} x {p:,}, q = {q}, {density:.0%} {shape}" + (f", r = {correlation}" if correlation else ""),
            *(f"{found.loading_change:.3f}", f"{(truth[found.loadings != 0] == 0).mean():.1%}", duration(ours)),
            *(raw, rescaled, duration(theirs), oracle, f"{theirs / ours:.0f}x"),
        )
    summary("Against MOFA", ratios)


def _planted(
    rng: np.random.Generator, n: int, p: int, q: int, density: float, shape: str, correlation: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return data with unequal noise, their scores, and their loadings."""
    values = {
        "normal": rng.normal(size=(p, q)),
        "Laplace": rng.laplace(scale=np.sqrt(0.5), size=(p, q)),
        "bounded": rng.uniform(0.4, 1.0, (p, q)) * rng.choice([-1, 1], (p, q)),
        "positive": rng.gamma(2, 0.3, (p, q)),
    }[shape]
    loadings = values * (rng.random((p, q)) < density)
    scores = rng.multivariate_normal(np.zeros(q), correlation + (1 - correlation) * np.eye(q), n)
    return scores @ loadings.T + rng.normal(size=(n, p)) * rng.uniform(0.5, 1.5, p), scores, loadings


def _oracle(X: np.ndarray, scores: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Like every fit, this has factors of variance 1 in the sample."""
    F, loadings = (scores - scores.mean(axis=0)) / scores.std(axis=0), np.zeros(support.shape)
    for j in np.flatnonzero(support.any(axis=1)):
        loadings[j, support[j]] = np.linalg.lstsq(F[:, support[j]], X[:, j])[0]
    return loadings
