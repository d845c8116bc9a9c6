"""The factors of two fits, matched on the features that both have."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from loadstone.analysis.result import Analysis
from loadstone.errors import InputError, counted, examples
from loadstone.model.alignment import align
from loadstone.projection import LEAST_OVERLAP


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
    keys, others = (fit.projector.preprocessing.analysed_keys for fit in (first, second))
    positions = keys.positions_in(others)
    shared = np.flatnonzero(positions >= 0)
    if len(shared) < max(LEAST_OVERLAP * min(len(keys.ids), len(others.ids)), 2):
        how_many = f"only {counted(len(shared), 'feature')}" if len(shared) else "no features"
        raise InputError(
            f"The two fits share {how_many}. The first has ids like "
            f"{examples(keys.ids[:3])}, and the second like {examples(others.ids[:3])}. "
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
