"""Factors below the noise line that a test of a protected trait needs all the same.

A fit sees only what the traits leave. There, a factor that goes closely with a trait is faint, however much it adds to
the trait's apparent effects.
"""

from dataclasses import replace

import numpy as np

from loadstone.dataset.standardization import Standardized
from loadstone.errors import counted
from loadstone.selection.n_factors import MOST_FACTORS, FactorCount, largest_counted
from loadstone.solvers.common_factors import fit_common_factors, rough_tol
from loadstone.solvers.confounding import ALL, Controls, Effects

_FEW_SAMPLES = 100  # each is then a hundredth of a test or more
_FURTHER = 4  # factors that are tried
_MEDIAN_ERROR = 2.33  # the relative standard error of the median of p test statistics, times √p
_CALIBRATED = 1.2  # the median test statistic, over that of noise; effects in 8% of the features give as much


def counts_noisy_samples(scaled: Standardized) -> bool:
    """Tell whether a noisy sample is worth a factor. It is in a small study, whose tests weight all samples alike."""
    return bool(scaled.design.n_protected) and scaled.is_complete and scaled.Z.shape[0] <= _FEW_SAMPLES


def rough_effects(scaled: Standardized, q: int, seed: int) -> Effects:
    """Fit `q` factors roughly, and regress the features on them, the largest first."""
    fit = fit_common_factors(scaled, q, tol=rough_tol(scaled), seed=seed)
    scaled = scaled.shifted(fit.shift)
    Z = fit.factors.completed(scaled.Z, fit.scores).for_one_product()
    scores = np.asarray(Z.times(fit.factors.score_map()), dtype=np.float64)
    return Effects.of(Z, scaled.scaling, scaled.counts, scaled.weighted_design, scores)


def with_faint_factors(scaled: Standardized, q: int, controls: np.ndarray | None, seed: int) -> Effects:
    """Return the effects beside the `q` counted factors, and any next ones that calibrate the traits' tests.

    The count ends once the tests of the (p,) `controls`, or of all features, are about as noise makes them.
    Failing that, it is the one under which they are smallest, at a price for each factor: a standard error, and its
    share of the tests' degrees of freedom. Widespread true effects shrink by about that share with any factor.
    """
    chosen: Controls = ALL if controls is None else np.flatnonzero(scaled.scaling.of_active(controls))
    p, spans = len(scaled.counts[chosen]), scaled.design.coding.spans(protected=True)
    # At least half of the samples' degrees of freedom stay with the tests, and half of the features.
    room = largest_counted(scaled.usual_dof // 2 + 1, max(p // 2 - scaled.design.n_protected, 1), MOST_FACTORS)
    effects = rough_effects(scaled, max(min(q + _FURTHER, room), q), seed)
    if effects.rank <= q:
        return effects
    fewer = effects.leading(q)
    latest = [fewer.carried(span, chosen) for span in spans]
    inflations = [max(each.inflation for each in latest)]
    while inflations[-1] > _CALIBRATED and fewer.rank < effects.rank:
        fewer = effects.leading(fewer.rank + 1)
        latest = [fewer.carried(span, chosen, start) for span, start in zip(spans, latest, strict=True)]
        inflations.append(max(each.inflation for each in latest))
    further = np.arange(len(inflations))
    prices = (1 + _MEDIAN_ERROR / np.sqrt(p)) ** further / (scaled.usual_dof - q - further)
    return effects.leading(q + int(np.argmin(inflations * prices)))


def extended(count: FactorCount, scaled: Standardized, controls: np.ndarray | None, seed: int) -> FactorCount:
    """Return `count`, with the faint factors that the protected traits need."""
    if (further := with_faint_factors(scaled, count.n_factors, controls, seed).rank - count.n_factors) <= 0:
        return count
    note = f"That includes {counted(further, 'fainter factor')}, which the protected traits' tests need."
    return replace(count, n_factors=count.n_factors + further, note=f"{count.note or ''} {note}".strip())
