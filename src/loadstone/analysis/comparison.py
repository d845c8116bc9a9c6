"""The factors of two fits, matched on the features that both have."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from loadstone.analysis.result import Analysis
from loadstone.errors import InputError, counted, examples
from loadstone.model.alignment import align
from loadstone.options import Unnamed
from loadstone.preprocessing.counterparts import LEAST_OVERLAP, counterparts


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Comparison:
    """`matches` has a row for each pair, and then for each factor that is left over.

    Its columns are first, second, sign, congruence, first_grade and second_grade.
    """

    matches: pd.DataFrame
    n_shared: int  # features
    principal_angles: np.ndarray  # between the two subspaces, in radians, smallest first


def compare(first: Analysis, second: Analysis) -> Comparison:
    """Match the factors one to one, for the largest total congruence of their standardised loadings."""
    ours, theirs = first.projector.fitted_keys, second.projector.fitted_keys
    starts = [dict(zip(fit.projector.views, fit.projector.scorer.starts, strict=True)) for fit in (first, second)]
    positions, comparable = np.full(len(first.loadings), -1), 0
    for view, other in counterparts({Unnamed(name): keys for name, keys in theirs.items()}, ours).items():
        own = ours[view].positions_in(theirs[other])
        positions[starts[0][view] + np.flatnonzero(own >= 0)] = starts[1][other] + own[own >= 0]
        comparable += min(len(own), len(theirs[other].ids))
    shared = np.flatnonzero(positions >= 0)
    if len(shared) < max(LEAST_OVERLAP * comparable, 2):
        how_many = f"only {counted(len(shared), 'feature')}" if len(shared) else "no features"
        raise InputError(
            f"The two fits share {how_many}. The first has ids like "
            f"{examples(first.loadings.index[:3])}, and the second like {examples(second.loadings.index[:3])}. "
            "Fit both with the same kind of id."
        )
    found = align(_standardized(second)[positions[shared]], _standardized(first)[shared])
    names, grades = [*second.factors.index, ""], [*second.factors["grade"], ""]  # an order of −1 takes the blank
    rows = [
        (name, names[k], int(sign), congruence if sign else np.nan, grade, grades[k])
        for (name, grade), k, sign, congruence in zip(
            first.factors["grade"].items(), found.order, found.signs, found.congruence, strict=True
        )
    ]
    rows += [("", names[k], 0, np.nan, "", grades[k]) for k in found.unmatched]
    matches = pd.DataFrame(rows, columns=["first", "second", "sign", "congruence", "first_grade", "second_grade"])
    return Comparison(matches=matches, n_shared=len(shared), principal_angles=found.principal_angles)


def _standardized(fit: Analysis) -> np.ndarray:
    """Return loadings in units of each feature's standard deviation, whatever scale the fit was analysed on."""
    deviations = fit.projector.scorer.scaling.deviations
    units = np.divide(fit.features["scale"].to_numpy(), deviations, out=np.zeros_like(deviations), where=deviations > 0)
    return np.asarray(fit.loadings.to_numpy() * units[:, None])
