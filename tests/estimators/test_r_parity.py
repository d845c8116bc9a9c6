import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone as ls

REFERENCE = Path(__file__).parents[1] / "reference"
CASES = json.loads((REFERENCE / "factanal.json").read_text())["cases"]
ROTATED = json.loads((REFERENCE / "rotations.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore:The unique variance")


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['name']}-{case['n_factors']}")
def test_maximum_likelihood_matches_factanal(case):
    fit = ls.FactorAnalysis(case["n_factors"], rotation=None).fit_covariance(case["covariance"], case["n_samples"])

    assert fit.converged_
    assert fit.fit_test_.discrepancy == pytest.approx(case["discrepancy"], abs=1e-6)
    assert fit.fit_test_.statistic == pytest.approx(case["statistic"], abs=1e-4)
    assert fit.fit_test_.dof == case["dof"]
    assert fit.fit_test_.p_value == pytest.approx(case["p_value"], rel=1e-4, abs=1e-12)
    assert_allclose(fit.unique_variances_, case["unique_variances"], atol=1e-4)
    assert_allclose(ls.align(fit.loadings_, case["loadings"]).loadings, case["loadings"], atol=1e-4)
    assert list(fit.floor_features_) == list(np.flatnonzero(np.array(case["unique_variances"]) < 0.00501))


@pytest.mark.parametrize("name", ["varimax", "varimax_kaiser", "quartimax", "promax", "oblimin", "geomin"])
def test_rotated_fits_match_r(name):
    harman, expected = CASES[3], ROTATED[name]
    rotation, _, kaiser = name.partition("_")
    fit = ls.FactorAnalysis(4, rotation=rotation, kaiser=bool(kaiser)).fit_covariance(harman["covariance"], 145)
    match = ls.align(fit.loadings_, expected["loadings"])

    assert_allclose(match.loadings, expected["loadings"], atol=1e-3)
    phi = fit.factor_covariance_[np.ix_(match.order, match.order)] * np.outer(match.signs, match.signs)
    assert_allclose(phi, expected["factor_covariance"], atol=1e-3)


def test_scores_from_data_match_r():
    bfi, case = pd.read_csv(REFERENCE / "bfi.tsv.gz", sep="\t", index_col=0), CASES[9]
    fit = ls.FactorAnalysis(5, rotation=None).fit(bfi)
    match = ls.align(fit.loadings_, case["loadings"])
    to_r = match.signs * np.sqrt((len(bfi) - 1) / len(bfi))  # R's variances divide by n − 1

    assert fit.fit_test_.statistic == pytest.approx(case["statistic"], abs=1e-4)
    assert_allclose(fit.transform(bfi[:10])[:, match.order] * to_r, case["first_scores"]["regression"], atol=1e-4)
    bartlett = fit.model_.scores(bfi[:10], method="bartlett")
    assert_allclose(bartlett[:, match.order] * to_r, case["first_scores"]["bartlett"], atol=1e-4)


def test_the_default_rule_finds_the_big_five():
    assert ls.choose_n_factors(pd.read_csv(REFERENCE / "bfi.tsv.gz", sep="\t", index_col=0)).n_factors in (5, 6)
