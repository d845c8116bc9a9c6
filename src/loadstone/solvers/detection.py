"""The curve of detection, fitted together with a few factors; and each sample's own limit."""

from dataclasses import dataclass, replace

import numpy as np

from loadstone.dataset.design import Design
from loadstone.dataset.standardization import Scaling, Standardized, standardize
from loadstone.matrix import Matrix, as_matrix
from loadstone.observations.curve import Curve, Tally
from loadstone.observations.observation import Observation
from loadstone.solvers.factors import Factors
from loadstone.solvers.gaps import GapEM, Point

# Each sample's (n,) offset from the common limit, and its (n,) chance that a cell is measured; or nothing.
Departures = tuple[np.ndarray, np.ndarray] | tuple[()]

_EVIDENT = 3.5  # standard errors by which gaps must lean to low values
_FIRST_CHANCE = 0.98  # of being measured, at most, so that gaps at high values cannot pull the first scores far
_STEPS = 15
_SETTLED, _UNEQUAL = 0.01, 0.2  # a step of the curve, and the spread of the samples' limits, in widths of the curve


def sample_limits(
    observation: Observation, raw: Matrix, design: Design, scaling: Scaling, factors: Factors
) -> Departures:
    """Return how each sample of `raw` departs from the curve, judged from that sample alone."""
    if (curve := observation.curve) is None or not curve.measured:
        return ()
    cautious = replace(observation, curve=replace(curve, measured=min(curve.measured, _FIRST_CHANCE)))
    Z = scaling.apply(cautious.applied(raw), design).masked().cached()
    offsets, _, measured = Tally.of(Z, factors.prediction(factors.assess(Z).means), curve).departures(curve.spread)
    return offsets, measured


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Panel:
    """A part of a study that is small enough to be fitted many times."""

    values: np.ndarray  # (n, p) on the input scale, with NaN for gaps
    scaled: Standardized
    blocks: Observation  # whose gaps say nothing of the curve
    q: int
    seed: int

    def first_curve(self) -> Curve | None:
        """Return a rough curve if the gaps lean to cells that a fit at random predicts to be low, or else None."""
        if self.scaled.is_complete:
            return None
        em = GapEM(self.scaled, self.q)
        means, variances = _on_input_scale(em, em.step(em.start(self.seed)))
        values, counted = self._cells(self.scaled)
        gaps = np.isnan(values)

        def centred(cells: np.ndarray, axis: int) -> np.ndarray:
            totals = np.maximum(counted.sum(axis, keepdims=True), 1)
            return (cells - (cells * counted).sum(axis, keepdims=True) / totals) * counted

        # Between features, by their levels in the samples with the fewest gaps; and within features.
        levels = means[gaps.sum(axis=1) <= np.median(gaps.sum(axis=1))].mean(axis=0)
        pairs = (centred(gaps, 1), centred(levels, 1)), (centred(centred(gaps, 1), 0), centred(centred(means, 1), 0))
        # The cells of a feature are not independent, so features are the units.
        leanings = [-(a * b).sum(axis=0) for a, b in pairs]
        if not any(each.sum() > _EVIDENT * np.linalg.norm(each) for each in leanings):
            return None
        limit, softness = np.quantile(means[counted], gaps[counted].mean()), 2 * np.sqrt(np.median(variances))
        return Curve(limit=float(limit), softness=float(softness), measured=_FIRST_CHANCE)

    def fitted(self, curve: Curve) -> tuple[Curve, Scaling, Factors]:
        """Fit the curve and the factors in turn, from this first `curve`."""
        raw = replace(self.blocks, curve=curve).applied(as_matrix(self.values))
        em = GapEM(standardize(raw, self.scaled.design).cached(), self.q)
        curve, point = self._settled(em, curve, em.start(self.seed), ())
        tally = Tally.of(self._limited(em.scaled, curve, ()).Z, em.prediction(point), curve)
        if (spread := tally.spread()) > _UNEQUAL * tally.width:
            offsets, _, measured = tally.departures(spread)
            curve, point = self._settled(em, replace(curve, spread=spread), point, (offsets - offsets.mean(), measured))
        factors, shift, _ = em.finished(point)
        scaling = em.scaled.scaling.shifted(shift)
        moments = scaling.of_active(scaling.coefficients[:, 0]), scaling.of_active(scaling.deviations)
        return curve.with_depth(self._cells(em.scaled)[0], *moments), scaling, factors

    def _settled(self, em: GapEM, curve: Curve, point: Point, departures: Departures) -> tuple[Curve, Point]:
        values, counted = self._cells(em.scaled)
        rows, columns = np.nonzero(np.isnan(values) & counted)
        offsets, chances = (departures[0], departures[1][rows]) if departures else (np.zeros(len(values)), None)
        seen = (values - offsets[:, None])[~np.isnan(values)]
        for _ in range(_STEPS):
            em.scaled = self._limited(em.scaled, curve, departures)
            means, variances = _on_input_scale(em, point := em.step(point))
            before = curve
            curve = curve.improved(seen, means[rows, columns] - offsets[rows], variances[columns], chances)
            noise = np.sqrt(np.median(variances))
            widths = np.hypot([before.softness, curve.softness], noise)
            moved = max(abs(curve.limit - before.limit), np.ptp(widths)) / widths[1]
            if max(moved, abs(curve.measured - before.measured)) < _SETTLED:
                break
        return curve, point

    def _limited(self, scaled: Standardized, curve: Curve, departures: Departures) -> Standardized:
        raw = replace(self.blocks, curve=curve).applied(scaled.raw, *departures)
        return replace(scaled, Z=scaled.Z.limited(scaled.scaling.apply(raw, scaled.design).limits))

    def _cells(self, scaled: Standardized) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of the features that are active in `scaled`, and a mask of the cells outside the blocks."""
        active = scaled.scaling.active
        return self.values[:, active], ~self.blocks.in_blocks(scaled.raw)[:, active]


def _on_input_scale(em: GapEM, point: Point) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, active) predicted values and the (active,) unique variances."""
    (left, right, variances), scaling = em.prediction(point), em.scaled.scaling
    deviations = scaling.of_active(scaling.deviations)
    means = left @ right.T * deviations + em.design @ scaling.of_active(scaling.coefficients).T
    return means, variances * deviations**2
