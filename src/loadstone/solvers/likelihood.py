"""Maximum likelihood for complete, standardised data.

For a given Ψ the best loadings follow from the top eigenvalues θ of Ψ^-½ S Ψ^-½. What is left to minimise,
over x = log ψ, is Σⱼ (xⱼ + exp(−xⱼ)) + Σₖ (log θₖ − θₖ + 1), where each θ counts as at least 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from loadstone import progress
from loadstone.dataset.standardization import Guess, Shift, Standardized
from loadstone.matrix import Matrix, products
from loadstone.matrix.blocks import DenseBlock
from loadstone.matrix.products import COLUMNS
from loadstone.matrix.subsets import random_rows
from loadstone.matrix.view import of_block
from loadstone.numerics.arrays import cuts
from loadstone.numerics.devices import Array, cast, like, namespace, sum_of_squares, to_host, working_on
from loadstone.numerics.quasi_newton import History
from loadstone.solvers.factors import FLOOR, Factors
from loadstone.solvers.spectrum import ExactSpectrum, Spectrum, spectrum_of

FEW_FEATURES = 100  # up to here the optimum is polished to rounding error, and sought from several starts

_LOG_FLOOR = float(np.log(FLOOR))
_MEMORY = 10  # quasi-Newton pairs
_LONGEST_STEP = 1.0  # in log ψ
_CLASSIC_FEATURES = 30  # up to here a start costs about a millisecond
_SAME_BASIN = 0.1  # in log ψ: a further start that comes this near a known optimum ends there
_CLOSE = 0.9  # the next eigenvalue over the last factor's, from which that factor may have a rival
_EXACTING_NATS = 0.1  # a looser fit only feeds a statistic, and is spared the last checks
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
    directions: np.ndarray | None = None  # (k, n) the samples' leading eigenvectors, if they were found by iterating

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
    gradient: Array  # (p,)
    leverage: Array  # (p,) each feature's share of the eigenvectors
    scales: Array  # (q,) Λ = images.T * scales, for the spectrum's images at this point


def fit_likelihood(
    Z: Matrix, n: int, q: int, *, tol: float, max_iter: int, seed: int = 0, guess: Guess | None = None
) -> Optimum:
    """Fit `q` factors to the correlation matrix ZᵀZ / n, to within `tol` nats of the total log-likelihood."""
    p = Z.shape[1]
    if q == 0:
        factors, total = Factors(np.zeros((p, 0)), np.ones(p)), _log_likelihood(p, n, p)
        return Optimum(factors=factors, log_likelihood=total, n_iter=0, converged=True)
    directions, unique_variances = guess or (None, None)
    with working_on(Z.template), progress.task("Fitting") as advance:
        spectrum = spectrum_of(Z, n, q, seed, directions, 2 * tol / n)
        optimizer = _Optimizer(spectrum, n, q, 2 * tol / n, max_iter, advance)
        if unique_variances is None:
            unique_variances = (
                np.ones(p) if directions is None or spectrum.is_exact else _left_by_components(spectrum, n, q)
            )
        start = like(np.log(np.clip(unique_variances, FLOOR, 1)), Z.template, "float64")
        best, n_iter, converged = optimizer.descend(optimizer.evaluate(start))
        if p <= FEW_FEATURES and spectrum.is_exact and converged and tol < _SCOUTING_NATS:
            scout, known = replace(optimizer, tol=2 * _SCOUTING_NATS / n), [best]
            for start in _other_starts(Z, n, q, best, seed):
                point, steps, _ = scout.descend(scout.evaluate(like(start, best.x)), known)
                known += [] if point in known else [point]
                if point.value < best.value - optimizer.tol:
                    best, polish, converged = optimizer.descend(optimizer.evaluate(point.x))
                    n_iter = steps + polish
            return optimizer.optimum(optimizer.evaluate(best.x), n_iter, converged)
        found = optimizer.optimum(best, n_iter, converged)
        if converged and tol < _EXACTING_NATS and (start := optimizer.rival(best)) is not None:
            other = optimizer.optimum(*optimizer.descend(optimizer.evaluate(start)))
            if other.converged and other.log_likelihood > found.log_likelihood + tol:  # type: ignore[operator]
                return replace(other, n_iter=n_iter + other.n_iter)
        return found


def _left_by_components(spectrum: Spectrum, n: int, q: int) -> np.ndarray:
    """Return the (p,) variances that the first `q` components leave, for a spectrum that has begun with those."""
    images = spectrum.images
    values, vectors = (each[..., -q:] for each in np.linalg.eigh(to_host(images @ images.T) / n))
    loadings = like((vectors * np.sqrt((1 - 1 / np.maximum(values, 1)) / n)).T, images) @ images
    return np.asarray(1 - to_host(sum_of_squares(loadings, 0)))


def _log_likelihood(value: float, n: int, p: int) -> float:
    return float(-0.5 * n * (p * np.log(2 * np.pi) + value))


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

    def descend(self, point: _Trial, known: Sequence[_Trial] = ()) -> tuple[_Trial, int, bool]:
        """Return the point reached from the one last evaluated, the number of steps, and whether it is the optimum.

        Each new ψ comes with one step of the eigenvectors. While those lag, ψ follows the fixed point
        ψ ← diag(S − ΛΛᵀ). From then on it takes projected quasi-Newton steps, which do not crawl near the floor.
        """
        x, xp = point.x, namespace(point.x)
        history = History(_MEMORY, x)
        optima = xp.stack([optimum.x for optimum in known]) if known else x
        promises = [np.inf]
        for step in range(1, self.max_iter + 1):
            self.advance()
            direction = _direction(point, history)
            promises.append(-0.5 * float(point.gradient @ direction))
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
            elif (better := self._line_search(point, direction, 2 * promises[-1])) is not None:
                history.add(better.x - point.x, better.gradient - point.gradient)
                point = better
            elif len(history):
                history = History(_MEMORY, x)
            else:
                break
        return point, step, False

    def optimum(self, point: _Trial, n_iter: int, converged: bool) -> Optimum:
        """Return the model at the `point` where a descent has just ended."""
        spectrum = self.spectrum
        if spectrum.is_exact and not converged:  # it may stand at some other trial point
            point = self.evaluate(point.x)
        elif not spectrum.is_exact and self.tol * self.n / 2 < _EXACTING_NATS:
            spectrum.refresh()  # its rounding errors come to a fraction of a nat
            point = self.measure(point.x, namespace(point.x).exp(-point.x), point.lacking)
        loadings = to_host(spectrum.images[: self.q, :]).T * to_host(point.scales)
        # At the optimum this last half-step changes nothing, and it makes the model's variances exactly 1.
        factors = Factors(loadings, np.maximum(to_host(point.left_over), FLOOR))
        return Optimum(
            factors=factors,
            log_likelihood=_log_likelihood(point.value, self.n, len(loadings)),
            n_iter=n_iter,
            converged=converged,
            directions=None if spectrum.is_exact else np.array(to_host(spectrum.directions)),
        )

    def rival(self, best: _Trial) -> Array | None:
        """Return a start near another optimum, if the next eigenvector makes one in the place of the last factor.

        A factor lowers its features' ψ and so raises its own eigenvalue, which keeps a near equal out. One step
        towards it stays among the eigenvectors at hand, and takes no pass over the data.
        """
        xp, images = namespace(best.x), self.spectrum.images
        if images.shape[0] <= self.q:
            return None
        squares = cast(images[self.q - 1 : self.q + 1, :], "float64") ** 2 / self.n
        last, following = to_host(squares @ xp.exp(-best.x)).tolist()
        if following <= 1:
            return None
        without = best.left_over + (1 - 1 / last) * squares[0, :]  # what the others leave, which is fair to both
        own, other = to_host(squares @ (1 / without))
        if other < _CLOSE * own:
            return None
        unique = without - (1 - 1 / following) * squares[1, :]
        scout = replace(self, spectrum=ExactSpectrum(of_block(DenseBlock(images)), self.q))
        first = scout.evaluate(xp.log(xp.clip(unique, FLOOR, 1.0)))
        point = scout.evaluate(xp.clip(xp.log(first.left_over), _LOG_FLOOR, 0.0))
        has_stayed = float(xp.sum(scout.spectrum.directions[: self.q, self.q] ** 2)) > 0.5
        # All the data would let it gain about as much again.
        return point.x if has_stayed and point.value - best.value < first.value - point.value else None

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
        lengths = self.n * sum_of_squares(cast(self.spectrum.directions[: self.q, :], "float64"), 1) + 1e-300
        sums = sum(
            cast(squares[:, span], "float64") @ weights[span]
            for span in cuts(x.shape[0], min(1 + x.shape[0] // 2**11, 4))
        )
        theta = xp.clip(sums / lengths, 1.0, None)
        shrink = (1 - 1 / theta) / lengths
        shares = like(xp.stack([shrink, cast(theta > 1, "float64") / (theta * lengths)]), squares)
        common, leverage = shares[0, :] @ squares, shares[1, :] @ squares
        left_over = xp.clip(1 - cast(common, "float64"), 1e-12, None)
        return _Trial(
            x=x,
            value=float(xp.sum(x + weights) + xp.sum(xp.log(theta) - theta + 1)),
            lacking=lacking,
            left_over=left_over,
            gradient=1 - left_over * weights,
            leverage=cast(leverage, "float64") * weights,
            scales=xp.sqrt(shrink),
        )

    def _line_search(self, point: _Trial, direction: Array, slope: float) -> _Trial | None:
        """Return a lower point along `direction`, in which the objective falls at this `slope`, or None."""
        xp = namespace(direction)
        length = _LONGEST_STEP / max(float(xp.max(xp.abs(direction))), _LONGEST_STEP)
        for _ in range(12):
            trial = self.evaluate(xp.clip(point.x + length * direction, _LOG_FLOOR, 0.0))
            if trial.value < point.value - 1e-4 * length * slope:
                return trial
            # Below the objective's own rounding error, the slope at the new point must judge the step.
            rounding = 4 * float(xp.finfo(self.spectrum.images.dtype).eps) * float(xp.sum(xp.exp(-point.x)))
            if trial.value < point.value + point.lacking + rounding and float(trial.gradient @ direction) < 0.8 * slope:
                return trial
            length *= 0.3
        return None


def _direction(point: _Trial, history: History) -> Array:
    """Return the L-BFGS step, with ψ held where the floor stops it.

    Before any pairs, it is the fixed point's step over the diagonal of the expected information, (1 − leverage)².
    """
    gradient, xp = point.gradient, namespace(point.x)
    # log(1 − g) / −g turns the gradient g into the fixed point's step in log ψ. This is its Padé approximant.
    scaling = 1 / ((1 - gradient / 2) * xp.clip(1 - point.leverage, 0.02, None) ** 2)
    if xp.min(point.x) <= _LOG_FLOOR + 1e-12:
        free = cast((point.x > _LOG_FLOOR + 1e-12) | (gradient < 0), "float64")
        gradient, scaling, history = gradient * free, scaling * free, history.within(free)
    return history.direction(gradient, lambda rest: scaling * rest)


def _still_to_gain(promises: list[float]) -> float:
    """Estimate the distance to the optimum from what the last step promises, and how slowly that shrinks."""
    rate = min(promises[-1] / max(promises[-2], 1e-300), 0.95)
    return promises[-1] * 2 / (1 - rate) ** 2
