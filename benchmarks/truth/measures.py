"""Which factor or module of an analysis stands for something that is known."""

import numpy as np
import pandas as pd

import loadstone as ls


def correlations(scores: pd.DataFrame, known: pd.Series) -> pd.Series:
    """Return each column's absolute correlation with numbers, or its correlation ratio with labels."""
    scores, known = scores[known.notna()], known.dropna()
    if pd.api.types.is_numeric_dtype(known):
        return scores.corrwith(known.astype(float)).abs()
    return np.sqrt(scores.groupby(known, observed=True).transform("mean").var() / scores.var())


def best_factor(analysis: ls.Analysis, known: pd.Series) -> tuple[str, float, str]:
    """Return the grade and the correlation of the factor that follows `known` best, and those in words."""
    if not analysis.n_factors:
        return "", 0.0, "no factor"
    found = correlations(analysis.scores, known)
    grade = analysis.factors.loc[found.idxmax(), "grade"]
    return grade, found.max(), f"{found.idxmax()}, {grade}, r = {found.max():.2f}"


def mean_profile(analysis: ls.Analysis, names: list[str]) -> pd.Series:
    """Return the part of some features' standardised values that the factors carry, averaged over the features."""
    return analysis.scores @ analysis.loadings[analysis.features["name"].isin(names).to_numpy()].mean()
