"""Maximum likelihood against scikit-learn, the cost of rotation and of gaps, and growth with p."""

from functools import partial

import numpy as np
from sklearn.decomposition import FactorAnalysis as Peer

import loadstone as ls
from benchmarks.data import Studies, planted
from benchmarks.harness import Table, duration, peak_bytes, summary, timed

CASES = (
    ("golub", 5),
    ("all", 10),
    ("all", 20),
    ("hsmm", 10),
    ("500 x 20,000", 10),
    ("500 x 20,000", 15),
    ("20,000 x 1,000", 10),
)


def run(studies: Studies) -> None:
    _against_scikit_learn(studies)
    _rotation(studies)
    _growth()
    _gaps(studies)


def _unrotated(X: np.ndarray, q: int, **options: float) -> ls.FactorAnalysis:
    return ls.FactorAnalysis(q, rotation=None, **options).fit(X)


def _against_scikit_learn(studies: Studies) -> None:
    table = Table(
        "Maximum likelihood, unrotated. Nats short of the optimum; peak memory over the input's size",
        *("Case", "Loadstone", "Short", "Memory"),
        *("scikit-learn", "Short", "Memory", "Ratio"),
        *('"lapack"', "Short", "Ratio"),
    )
    default_ratios, lapack_ratios = [], []
    for label, X, q in studies.cases(CASES):
        fits = [partial(_unrotated, X, q), partial(Peer(q).fit, X), partial(Peer(q, svd_method="lapack").fit, X)]
        (ours, fit), (default, peer), (lapack, exact) = (timed(work) for work in fits)
        # One float64 formula judges every answer. The optimum is the best of them and of a far tighter fit.
        models = [
            fit.model_,
            *(ls.FactorModel(f.components_.T, f.noise_variance_, mean=f.mean_) for f in (peer, exact)),
        ]
        totals = np.array([m.log_likelihood(X).sum() for m in (*models, _unrotated(X, q, tol=1e-6).model_)])
        short, memory = totals.max() - totals, [f"{peak_bytes(work) / X.nbytes:.2f}" for work in fits[:2]]
        default_ratios.append(default / ours)
        lapack_ratios.append(lapack / ours)
        table.row(
            *(label, duration(ours), f"{short[0]:.3f}", memory[0]),
            *(duration(default), f"{short[1]:,.2f}", memory[1], f"{default / ours:.1f}x"),
            *(duration(lapack), f"{short[2]:,.2f}", f"{lapack / ours:.0f}x"),
        )
    summary("Against the default", default_ratios)
    summary('Against "lapack"', lapack_ratios)


def _rotation(studies: Studies) -> None:
    table = Table("What a converged varimax adds, over the unrotated fit's time", "Case", "Adds")
    for label, X, q in studies.cases(CASES):
        plain, rotated = timed(partial(_unrotated, X, q))[0], timed(partial(ls.FactorAnalysis(q).fit, X))[0]
        table.row(label, f"{rotated / plain - 1:.2f}")


def _growth() -> None:
    table = Table("Ten times the features, q = 10", "Samples", "Features", "Time", "Ten times as many", "Ratio")
    for n, p in ((100, 10_000), (500, 2_000), (500, 20_000)):
        few, many = (timed(partial(_unrotated, planted(n, k), 10))[0] for k in (p, 10 * p))
        table.row(n, f"{p:,}", duration(few), duration(many), f"{many / few:.1f}")


def _gaps(studies: Studies) -> None:
    table = Table("A fifth of the cells missing", "Case", "Time", "Steps", "In complete fits")
    for label, X, q in studies.cases((("500 x 20,000", 10), ("all", 10), ("all", 20))):
        gapped = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
        (complete, _), (seconds, fit) = timed(partial(_unrotated, X, q)), timed(partial(_unrotated, gapped, q))
        table.row(label, duration(seconds), fit.n_iter_, f"{seconds / complete:.1f}")
