"""How much of a trait's effects on the features is the work of factors that go with the trait.

If the factors move by A for a unit of the trait, its effects are B = ΛA + D. Most features have no direct effect D,
so A is a robust regression of B on Λ (Wang, Zhao, Hastie and Owen 2017).
"""

from dataclasses import dataclass, replace

import numpy as np

from loadstone.dataset.standardization import Scaling
from loadstone.matrix import Matrix, products

_BEYOND = 2.8e-6  # the chance that noise passes the bisquare's end: for one column, the usual 4.685 deviations
_MOST_STEPS, _SETTLED = 50, 0.01  # the change in a typical feature's direct effect, in standard errors
_RESOLVED = 1e-5  # the least share of a feature's variance that float32 products can show to be left
_TYPICAL_DOF = 5.0  # the weight of the median feature in each one's noise

Controls = np.ndarray | slice  # positions among the active features
ALL = slice(None)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Effects:
    """The plain regression of p active, standardised features on a design and on scores, as a test would make it."""

    columns: np.ndarray  # (n, k) the design
    axes: np.ndarray  # (n, r) the scores, each made orthogonal to the design and the earlier ones, of variance 1
    coefficients: np.ndarray  # (k, p) on the design
    loadings: np.ndarray  # (r, p) on the axes
    left: np.ndarray  # (p,) sums of squares
    counts: np.ndarray  # (p,) observed cells

    @classmethod
    def of(cls, Z: Matrix, scaling: Scaling, counts: np.ndarray, columns: np.ndarray, scores: np.ndarray) -> "Effects":
        """Regress Z, from which `scaling` has taken the design's effects, and whose gaps are filled."""
        n, k = columns.shape
        axes, triangle = np.linalg.qr(np.hstack([columns, scores[:, scores.any(axis=0)]]))
        axes = (axes * np.copysign(np.sqrt(n), triangle.diagonal()))[:, k:]
        terms = np.hstack([columns, axes])
        cross, squares = Z.compute(products.t_times(terms), products.column_squares())
        slopes = np.linalg.pinv(terms.T @ terms, hermitian=True) @ cross.T
        return cls(
            columns=columns,
            axes=axes,
            coefficients=slopes[:k] + scaling.standardized_effects.T,
            loadings=slopes[k:],
            left=np.maximum(squares - np.einsum("kj,jk->j", slopes, cross), _RESOLVED * counts),
            counts=counts,
        )

    @property
    def rank(self) -> int:
        return len(self.loadings)

    def leading(self, r: int) -> "Effects":
        """Return the regression on the first `r` scores alone."""
        left = self.left + self.counts * np.square(self.loadings[r:]).sum(axis=0)
        return replace(self, axes=self.axes[:, :r], loadings=self.loadings[:r], left=left)

    def noise(self) -> np.ndarray:
        """Return the (p,) deviations of a cell, drawn towards the typical one, and larger for a feature with gaps."""
        dofs = np.maximum(self.counts - self.columns.shape[1] - self.rank, 0)
        variances = (self.left + _TYPICAL_DOF * _middle(self.left / np.maximum(dofs, 1))) / (dofs + _TYPICAL_DOF)
        return np.asarray(np.sqrt(variances * len(self.columns) / self.counts))

    def carried(self, span: slice, controls: Controls = ALL, start: "Carried | None" = None) -> "Carried":
        """Return how the factors go with the term in this `span` of the design, as the `controls` show it.

        A fit to like scores gives a `start`, from whose weights one step is taken.
        """
        root = np.linalg.cholesky(np.linalg.pinv(self.columns.T @ self.columns, hermitian=True)[span, span])
        noise, n = self.noise()[controls], len(self.columns)
        loadings = np.divide(self.loadings[:, controls], noise, dtype=np.float32)
        effects = (np.linalg.inv(root) @ self.coefficients[span, controls] / noise).astype(np.float32)
        found = _robust(loadings, effects, n, *(() if start is None else (start.reached, 1)))
        return replace(found, moved=found.moved @ root.T)

    def direct(self, spans: list[slice], controls: Controls = ALL) -> np.ndarray:
        """Return the (p, m) effects of some terms, less the factors' part. Each term has its own affected features."""
        parts = [self.coefficients[span] - self.carried(span, controls).moved.T @ self.loadings for span in spans]
        return np.vstack(parts).T

    def whole_scores(self, spans: list[slice], controls: Controls = ALL) -> np.ndarray:
        """Return the (n, r) axes with the part that goes with each of these terms."""
        return self.axes + sum(self.columns[:, span] @ self.carried(span, controls).moved.T for span in spans)


@dataclass(frozen=True, slots=True, eq=False)
class Carried:
    """A robust regression of a term's effects on the loadings."""

    moved: np.ndarray  # (r, m) A: how far each factor moves for a unit of each of the term's columns
    reached: np.ndarray  # (p,) each feature's squared direct effect, as a share of that at which its weight is 0
    inflation: float  # the median of the features' test statistics, over that of noise


def _robust(
    loadings: np.ndarray, effects: np.ndarray, n: int, reached: np.ndarray | None = None, steps: int = _MOST_STEPS
) -> Carried:
    """Regress by the bisquare.

    Parameters
    ----------
    loadings : (r, p) array
        In units of each feature's noise, from a regression on `n` samples' orthogonal scores of variance 1.
    effects : (m, p) array
        In the same units, with independent errors of variance 1.
    """
    from scipy.special import chdtri

    (m, p), moved = effects.shape, np.zeros((len(loadings), len(effects)))
    end, middle = chdtri(m, [_BEYOND, 0.5]).tolist()
    reached = np.zeros(p, dtype=effects.dtype) if reached is None else reached
    for _ in range(steps):
        weighted = loadings * np.square(1 - reached)
        gram = (weighted @ loadings.T).astype(np.float64)
        # A loading's error moves its feature's weight too, so it counts by the slope of the bisquare (Stein's lemma).
        error = max(float((1 - reached) @ (1 - (1 + 4 / m) * reached)), 0.0) / n
        before, moved = moved, without_error(gram, error) @ (weighted @ effects.T)
        # The loadings' errors add to those of the direct effects, as a test beside the scores allows.
        whitening = np.linalg.inv(np.linalg.cholesky(np.eye(m) + moved.T @ moved / n))
        misses = effects - moved.T.astype(effects.dtype) @ loadings
        statistics = np.square(whitening.astype(effects.dtype) @ misses).sum(axis=0)
        inflation = max(_middle(statistics) / middle, 1e-12)
        reached = np.minimum(statistics / (end * inflation), 1)
        if np.vdot(moved - before, gram @ (moved - before)) <= p * _SETTLED**2:
            break
    return Carried(moved, reached, inflation)


def _middle(values: np.ndarray) -> float:
    """The upper median, at a fifth of the cost of NumPy's."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def without_error(gram: np.ndarray, error: float) -> np.ndarray:
    """Return the inverse of the loadings' Gram matrix, less the `error` that their estimation adds to its diagonal.

    A regression on loadings with their error would find too little of each factor. But no factor counts as weaker
    than the strongest that noise alone makes, whose size is (1 + √error)².
    """
    sizes, axes = np.linalg.eigh(gram)
    return np.asarray(axes / np.maximum(sizes - error, 1 + 2 * np.sqrt(error)) @ axes.T)


def blind_to(score_map: np.ndarray, direct: np.ndarray, loadings: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Change a (p, q) `score_map` so that the (p, m) `direct` effects score 0, and the `loadings` score as they did.

    Of all such changes this one adds the least of the (p,) `noise` deviations to the scores.
    """
    whitened, own = direct / noise[:, None], loadings / noise[:, None]
    apart = whitened - own @ np.linalg.lstsq(own.T @ own, own.T @ whitened)[0]
    return np.asarray(score_map - apart / noise[:, None] @ np.linalg.lstsq(apart.T @ apart, direct.T @ score_map)[0])
