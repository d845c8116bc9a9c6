"""Maximum likelihood for complete, standardised data.

For a given Ψ the best loadings follow from the top eigenvalues θ of Ψ^-½ S Ψ^-½. What is left to minimise,
over x = log ψ, is Σⱼ (xⱼ + exp(−xⱼ)) + Σₖ (log θₖ − θₖ + 1), where each θ counts as at least 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from loadstone import progress
from loadstone.dataset.standardization import Shift, Standardized
from loadstone.matrix import Matrix, products
from loadstone.matrix.products import COLUMNS
from loadstone.matrix.subsets import random_rows
from loadstone.numerics.arrays import cuts
from loadstone.numerics.devices import Array, cast, like, namespace, sum_of_squares, to_host, working_on
from loadstone.numerics.quasi_newton import History
from loadstone.solvers.factors import FLOOR, Factors
from loadstone.solvers.spectrum import Spectrum, spectrum_of

FEW_FEATURES = 100  # up to here the optimum is polished to rounding error, and sought from several starts

_LOG_FLOOR = float(np.log(FLOOR))
_MEMORY = 10  # quasi-Newton pairs
_LONGEST_STEP = 1.0  # in log ψ
_CLASSIC_FEATURES = 30  # up to here a start costs about a millisecond
_SAME_BASIN = 0.1  # in log ψ: a further start that comes this near a known optimum ends there
_SCOUTING_NATS = 1e-5  # the tolerance of a further start, which is polished only if it wins


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Optimum:
    """An unrotated model of standardised data, with ΛᵀΨ⁻¹Λ diagonal."""

    factors: Factors
    log_likelihood: float | None  # total, in nats; a lower bound unless converged; None where it would take a pass
    n_iter: int
    converged: bool
    shift: Shift | None = None  # with gaps, `factors` are of the data after this, and the likelihood of those before
    scores: np.ndarray | None = None  # (n, q) with gaps: the factors' posterior means
    log_det: float | None = None  # of the sample correlation matrix, where that was formed and has full rank

    def log_likelihood_of(self, scaled: Standardized) -> float:
        """Return that of the observed cells of any samples, standardised as the fitted ones were."""
        Z = scaled.shifted(self.shift).Z.limited(None)
        total = self.factors.assess(Z).log_densities.sum()
        if self.shift is not None:
            total -= Z.compute(products.mask_times(np.log(self.shift.deviations)[:, None]))[0].sum(dtype=np.float64)
        return float(total)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class _Trial:
    x: Array  # (p,) log ψ
    value: float
    lacking: float  # what `value` would still lose if the eigenvectors were exact
    left_over: Array  # (p,) 1 − diag(ΛΛᵀ)
    leverage: Array  # (p,) each feature's share of the eigenvectors
    scales: np.ndarray  # (q,) Λ = images.T * scales, for the spectrum's images at this point

    @property
    def gradient(self) -> Array:
        return 1 - self.left_over * namespace(self.x).exp(-self.x)


def fit_likelihood(Z: Matrix, n: int, q: int, *, tol: float, max_iter: int, seed: int = 0) -> Optimum:
    """Fit `q` factors to the correlation matrix ZᵀZ / n, to within `tol` nats of the total log-likelihood."""
    p = Z.shape[1]
    if q == 0:
        return _optimum(Factors(np.zeros((p, 0)), np.ones(p)), p, n, 0, True)
    with working_on(Z.template), progress.task("Fitting") as advance:
        spectrum = spectrum_of(Z, n, q, seed)
        optimizer = _Optimizer(spectrum, n, q, 2 * tol / n, max_iter, advance)
        best, n_iter, converged = optimizer.descend(like(np.zeros(p), Z.template, "float64"))
        if not spectrum.is_exact and tol < 1:  # its rounding errors come to a fraction of a nat
            spectrum.refresh()
            best = optimizer.measure(best.x, namespace(best.x).exp(-best.x), best.lacking)
        if p <= FEW_FEATURES and spectrum.is_exact and converged and tol < _SCOUTING_NATS:
            scout, known = replace(optimizer, tol=2 * _SCOUTING_NATS / n), [best]
            for start in _other_starts(Z, n, q, best, seed):
                point, steps, _ = scout.descend(like(start, best.x), known)
                known += [] if point in known else [point]
                if point.value < best.value - optimizer.tol:
                    best, polish, converged = optimizer.descend(point.x)
                    n_iter = steps + polish
        if spectrum.is_exact and (p <= FEW_FEATURES or not converged):  # it may stand at some other trial point
            best = optimizer.evaluate(best.x)
    loadings = to_host(spectrum.images[:q, :]).T * best.scales
    # At the optimum this last half-step changes nothing, and it makes the model's variances exactly 1.
    unique = np.maximum(to_host(best.left_over), FLOOR)
    return _optimum(Factors(loadings, unique), best.value, n, n_iter, converged)


def _optimum(factors: Factors, value: float, n: int, n_iter: int, converged: bool) -> Optimum:
    total = -0.5 * n * (len(factors.loadings) * np.log(2 * np.pi) + value)
    return Optimum(factors=factors, log_likelihood=float(total), n_iter=n_iter, converged=converged)


def _other_starts(Z: Matrix, n: int, q: int, best: _Trial, seed: int) -> np.ndarray:
    """Return (k, p) further starts: many where rival optima are likely, and few or none where they are not.

    On classic problems rivals come with a ψ on the floor, few features to a factor, or a weak last factor.
    """
    x = to_host(best.x)
    theta = np.append(np.linalg.eigvalsh(Z.row_gram(np.exp(-x / 2)))[::-1], np.zeros(q + 1))
    clear = x.min() > _LOG_FLOOR and len(x) >= 5 * q and theta[q - 1] > 1.5 * theta[q]
    count = (3 if clear else 40) if len(x) <= _CLASSIC_FEATURES else (0 if clear else 8)
    return np.asarray(np.log(FLOOR + (1 - FLOOR) * random_rows(Z, COLUMNS, count, seed).T))


@dataclass(frozen=True, slots=True, eq=False)
class _Optimizer:
    spectrum: Spectrum
    n: int
    q: int
    tol: float  # in units of the objective
    max_iter: int
    advance: progress.Advance

    def descend(self, x: Array, known: Sequence[_Trial] = ()) -> tuple[_Trial, int, bool]:
        """Return the point reached from `x`, the number of steps, and whether it is the optimum.

        Each new ψ comes with one step of the eigenvectors. While those lag, ψ follows the fixed point
        ψ ← diag(S − ΛΛᵀ). From then on it takes projected quasi-Newton steps, which do not crawl near the floor.
        """
        xp = namespace(x)
        point = self.evaluate(x)
        history = History(_MEMORY, x)
        optima = xp.stack([optimum.x for optimum in known]) if known else x
        promises = [np.inf]
        for step in range(1, self.max_iter + 1):
            self.advance()
            gradient = point.gradient
            direction = _direction(point, gradient, history)
            promises.append(-0.5 * float(gradient @ direction))
            if _still_to_gain(promises) + point.lacking <= self.tol:
                return point, step, True
            if known and (distances := xp.max(xp.abs(optima - point.x), axis=1))[xp.argmin(distances)] < _SAME_BASIN:
                return known[int(xp.argmin(distances))], step, True
            if step == self.max_iter:
                break
            if step == 1 or (not len(history) and promises[-1] < point.lacking):
                # Once ψ is near, allow for the features' leverage, but too little to overshoot.
                longer = 1 / (1 - xp.clip(point.leverage, 0.0, 0.25)) ** 2 if step > 1 else 1.0
                point = self.evaluate(xp.clip(point.x + longer * (xp.log(point.left_over) - point.x), _LOG_FLOOR, 0.0))
            elif (better := self._line_search(point, gradient, direction)) is not None:
                history.add(better.x - point.x, better.gradient - gradient)
                point = better
            elif len(history):
                history = History(_MEMORY, x)
            else:
                break
        return point, step, False

    def evaluate(self, x: Array) -> _Trial:
        """Move the eigenvectors towards those at `x`, and return the objective there."""
        weights = namespace(x).exp(-x)
        return self.measure(x, weights, self.spectrum.update(weights))

    def measure(self, x: Array, weights: Array, lacking: float) -> _Trial:
        """Return the objective at `x`, whose exp(−x) are `weights`, from the eigenvectors as they stand."""
        xp = namespace(x)
        # Rayleigh quotients in float64: their error is of second order in that of float32 vectors.
        images = self.spectrum.images[: self.q, :]
        squares = images * images
        lengths = self.n * to_host(sum_of_squares(cast(self.spectrum.directions[: self.q, :], "float64"), 1))
        lengths = np.maximum(lengths, 1e-300)
        sums = sum(
            cast(squares[:, span], "float64") @ weights[span]
            for span in cuts(x.shape[0], min(1 + x.shape[0] // 2**11, 4))
        )
        theta = np.maximum(to_host(sums) / lengths, 1.0)
        shrink = (1 - 1 / theta) / lengths
        common, leverage = (like(row, squares) @ squares for row in (shrink, (theta > 1) / (theta * lengths)))
        return _Trial(
            x=x,
            value=float(xp.sum(x + weights)) + float(np.sum(np.log(theta) - theta + 1)),
            lacking=lacking,
            left_over=xp.clip(1 - cast(common, "float64"), 1e-12, None),
            leverage=cast(leverage, "float64") * weights,
            scales=np.sqrt(shrink),
        )

    def _line_search(self, point: _Trial, gradient: Array, direction: Array) -> _Trial | None:
        """Return a lower point along `direction`, or None."""
        xp = namespace(direction)
        length = _LONGEST_STEP / max(float(xp.max(xp.abs(direction))), _LONGEST_STEP)
        promised = -float(gradient @ direction)
        # Below the objective's own rounding error, the slope at the new point must judge the step.
        noise = point.lacking + 4 * float(xp.finfo(self.spectrum.images.dtype).eps) * float(xp.sum(xp.exp(-point.x)))
        for _ in range(12):
            trial = self.evaluate(xp.clip(point.x + length * direction, _LOG_FLOOR, 0.0))
            if trial.value < point.value - 1e-4 * length * promised:
                return trial
            if trial.value < point.value + noise and float(trial.gradient @ direction) < 0.8 * promised:
                return trial
            length *= 0.3
        return None


def _direction(point: _Trial, gradient: Array, history: History) -> Array:
    """Return the L-BFGS step, with ψ held where the floor stops it.

    Before any pairs, it is the fixed point's step over the diagonal of the expected information, (1 − leverage)².
    """
    xp = namespace(gradient)
    free = cast((point.x > _LOG_FLOOR + 1e-12) | (gradient < 0), "float64")
    # log(1 − g) / −g turns the gradient g into the fixed point's step in log ψ. This is its Padé approximant.
    scaling = free / ((1 - gradient / 2) * xp.clip(1 - point.leverage, 0.02, None) ** 2)
    history = history if xp.all(free > 0) else history.within(free)
    return history.direction(gradient * free, lambda rest: scaling * rest)


def _still_to_gain(promises: list[float]) -> float:
    """Estimate the distance to the optimum from what the last step promises, and how slowly that shrinks."""
    rate = min(promises[-1] / max(promises[-2], 1e-300), 0.95)
    return promises[-1] * 2 / (1 - rate) ** 2
