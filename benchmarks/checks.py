"""What the checks cost beside a fit, and how often the rule for q and the intervals are right."""

from functools import partial

import numpy as np

import loadstone as ls
from benchmarks.data import Studies
from benchmarks.harness import Table, duration, peak_bytes, timed
from loadstone.checks.pair_scan import strongest_pairs
from loadstone.checks.residuals import N_PAIRS

WEAK = 3 * np.sqrt(2000 / 100)  # three times the detection limit of 100 x 2,000
SCENES = {
    "no factors": [],
    "3 weak": [WEAK] * 3,
    "1 very strong, 3 weak": [500, WEAK, WEAK, WEAK],
    "5, strong to weak": [200, 100, 50, 25, WEAK],
}


def run(studies: Studies) -> None:
    _costs(studies)
    _scan()
    _rule()


def _costs(studies: Studies) -> None:
    table = Table("Checks, in rotated fits at the chosen q", "Case", "q", "One fit", "Choosing q", "25 splits")
    for name in ("golub", "all", "hsmm", "500 x 20,000", "20,000 x 1,000"):
        if (X := studies.matrix(name)) is not None:
            choosing, count = timed(partial(ls.choose_n_factors, X))
            one, fit = timed(partial(ls.FactorAnalysis(count.n_factors).fit, X))
            splitting, _ = timed(partial(ls.stability, fit, X))
            table.row(name, count.n_factors, duration(one), f"{choosing / one:.1f}", f"{splitting / one:.1f}")


def _scan() -> None:
    rng = np.random.default_rng(0)
    square = rng.normal(size=(3000, 3000)).astype(np.float32)
    peak = 2 * 3000**3 / timed(partial(np.matmul, square, square.copy()))[0]
    table = Table(
        f"The scan of pairs. A large float32 product runs at {peak / 1e9:.0f} GFLOP/s",
        "Shape",
        "Time",
        "Share of that rate",
        "Memory",
    )
    for n, p in ((38, 3_051), (128, 12_625), (271, 15_728), (500, 20_000)):
        vectors = rng.normal(size=(p, n)).astype(np.float32)
        scan = partial(strongest_pairs, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), N_PAIRS)
        seconds = timed(scan)[0]
        table.row(
            f"{n} x {p:,}", duration(seconds), f"{n * p * p / seconds / peak:.0%}", f"{peak_bytes(scan) / 1e6:.0f} MB"
        )


def _rule() -> None:
    columns = "Factors", "Noise varies by", "Exact, of 50", "Median recovery of scores"
    table = Table("The default rule on 100 x 2,000, with estimated sample noise", *columns)
    for label, strengths in SCENES.items():
        for unevenness in (0.0, 0.2):
            exact, recovery = 0, []
            for seed in range(100, 150):
                X, truth = _scene(strengths, unevenness, np.random.default_rng(seed))
                scores = ls.FactorAnalysis(sample_noise="estimate").fit_transform(X)
                exact += scores.shape[1] == len(strengths)
                if scores.size and strengths:
                    recovery.extend(
                        np.abs(np.corrcoef(truth.T, scores.T)[: len(strengths), len(strengths) :]).max(axis=1)
                    )
            table.row(label, f"{unevenness:.0%}", exact, f"{np.median(recovery):.2f}" if recovery else "")


def _scene(strengths: list[float], unevenness: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    loadings = rng.normal(size=(2000, len(strengths))) * (rng.random((2000, len(strengths))) < 0.2)
    loadings *= np.sqrt(strengths) / np.linalg.norm(loadings, axis=0)
    scores = rng.normal(size=(100, len(strengths)))
    return scores @ loadings.T + rng.normal(size=(100, 2000)) * np.exp(unevenness * rng.normal(size=(100, 1))), scores
