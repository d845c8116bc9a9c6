"""Scores against a censored time: the score test of Cox's model, with Efron's rule for ties."""

from dataclasses import dataclass

import numpy as np

from loadstone.dataset.design import numbered
from loadstone.meaning.strata import TOO_FEW, Evidence, Strata
from loadstone.meaning.traits import NOTHING_LEFT, SIGNIFICANT, SMALLEST_P, Trait, rarest_arrangement, whitener

_NEWTON_STEPS = 30  # a handful suffice, unless a covariate's level has no event
_LONGEST_STEP = 3.0  # in any sample's log hazard
_CONVERGED = 1e-12  # nats left to gain


def survival_test(
    trait: Trait, scores: np.ndarray, columns: np.ndarray, groups: np.ndarray | None
) -> tuple[Evidence, np.ndarray]:
    """Test each of the (n, q) `scores` of the trait's observed samples, given their design's `columns`.

    A group with one outcome, such as a patient, counts once with its mean. If groups hold several, the variance is
    the robust one. Also return the (q,) effects: roots of the variation that is explained for each event.
    """
    from scipy.special import chdtrc

    assert trait.events is not None
    times, events, comparison = trait.values[trait.observed], trait.events[trait.observed], "samples"
    if groups is not None:
        groups, comparison = numbered(groups), "between and within groups"
        firsts = np.unique(groups, return_index=True)[1]
        if (times[firsts][groups] == times).all() and (events[firsts][groups] == events).all():
            strata, comparison = Strata.of(groups, scores, columns), "between groups"
            times, events, groups = times[firsts], events[firsts], groups[firsts]
            scores, columns = strata.means, strata.covariate_means * np.sqrt(len(firsts))
    order = np.argsort(times, kind="stable")
    covariates, scores = (each[order] - each.mean(axis=0) for each in (columns, scores))
    risks = _fitted(times[order], events[order], covariates)
    axes = whitener(risks.information(covariates, covariates), len(times))
    scores = scores - covariates @ (axes @ (axes.T @ risks.information(covariates, scores)))
    residuals, variances = risks.residuals(scores), risks.information(scores, scores).diagonal()
    if groups is not None and groups.max() + 1 < len(groups):
        sums = np.zeros((groups.max() + 1, scores.shape[1]))
        np.add.at(sums, groups[order], residuals)
        variances = np.square(sums).sum(axis=0)
    slopes = -residuals.sum(axis=0)  # a greater hazard is a shorter time
    statistic = np.divide(slopes**2, variances, out=np.zeros_like(slopes), where=variances > NOTHING_LEFT)
    p, effects = np.maximum(chdtrc(1, statistic), SMALLEST_P), np.sqrt(-np.expm1(-statistic / max(events.sum(), 1)))
    if groups is not None and (rarest := rarest_arrangement(np.ones(groups.max() + 1, int), True)) >= SIGNIFICANT:
        p, comparison = np.maximum(p, rarest), TOO_FEW
    return Evidence(comparison, p, slopes), effects


@dataclass(frozen=True, slots=True, eq=False)
class _RiskSets:
    """Who is at risk at each of e events, among n samples in the order of their times."""

    times: np.ndarray  # (n,)
    events: np.ndarray  # (n,) bool
    hazards: np.ndarray  # (n, 1) relative

    def information(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the covariances of two sets of columns within the risk sets, added up over the events."""
        expected = self._received(np.ones((self.events.sum(), 1)))
        return np.asarray(left.T @ (expected * right) - self._means(left).T @ self._means(right))

    def residuals(self, columns: np.ndarray) -> np.ndarray:
        """Return each sample's (n, m) part of the slope of the log-likelihood."""
        means = self._means(columns)
        residuals = self._received(means) - self._received(np.ones((len(means), 1))) * columns
        residuals[self.events] += columns[self.events] - self._tied(means) / self._tied(np.ones((len(means), 1)))
        return np.asarray(residuals)

    def _means(self, columns: np.ndarray) -> np.ndarray:
        return np.asarray(self._sums(self.hazards * columns) / self._sums(self.hazards))

    def _sums(self, columns: np.ndarray) -> np.ndarray:
        """Return (e, m) sums over each risk set. Tied events leave it gradually."""
        from_here = np.cumsum(columns[::-1], axis=0)[::-1]
        starts = np.searchsorted(self.times, self.times[self.events])
        return np.asarray(from_here[starts] - self._gone() * self._tied(columns[self.events]))

    def _received(self, columns: np.ndarray) -> np.ndarray:
        """Share out each event's row of (e, m) `columns` among those at risk, by their hazards."""
        steps = columns / self._sums(self.hazards)
        totals = _running(steps)[np.searchsorted(self.times[self.events], self.times, "right")]
        totals[self.events] -= self._tied(self._gone() * steps)
        return np.asarray(self.hazards * totals)

    def _ties(self) -> tuple[np.ndarray, np.ndarray]:
        """Return where each event's run of ties starts and ends."""
        times = self.times[self.events]
        return np.searchsorted(times, times), np.searchsorted(times, times, "right")

    def _gone(self) -> np.ndarray:
        """Return the (e, 1) share of its ties that comes before each event."""
        starts, ends = self._ties()
        return np.asarray((np.arange(len(starts)) - starts) / (ends - starts))[:, None]

    def _tied(self, columns: np.ndarray) -> np.ndarray:
        """Return the sums of (e, m) `columns` over each event's ties."""
        (starts, ends), running = self._ties(), _running(columns)
        return np.asarray(running[ends] - running[starts])


def _running(columns: np.ndarray) -> np.ndarray:
    return np.cumulative_sum(columns, axis=0, include_initial=True)


def _fitted(times: np.ndarray, events: np.ndarray, covariates: np.ndarray) -> _RiskSets:
    """Return the risk sets under the hazards that the `covariates` alone give, by Newton's method."""
    logs = np.zeros(len(times))
    for _ in range(_NEWTON_STEPS):
        risks = _RiskSets(times, events, np.exp(logs)[:, None])
        axes = whitener(risks.information(covariates, covariates), len(times))
        slope = axes.T @ risks.residuals(covariates).sum(axis=0)
        if slope @ slope < _CONVERGED:
            break
        step = covariates @ (axes @ slope)
        logs += step / max(np.abs(step).max() / _LONGEST_STEP, 1.0)
    return risks
