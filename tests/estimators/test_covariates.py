import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import best_correlations, planted, with_gaps

import loadstone as ls

RNG = np.random.default_rng(3)
TRUTH = planted(90, 400, 2)
SHEET = pd.DataFrame({"batch": np.tile(list("abc"), 30), "age": RNG.uniform(20, 80, 90)})
DESIGN = np.column_stack([pd.get_dummies(SHEET["batch"], dtype=float), SHEET["age"] / 20])
X = TRUTH.X + DESIGN @ RNG.normal(size=(4, 400)) * 3


def test_covariates_are_removed_as_by_least_squares():
    residuals = X - DESIGN @ np.linalg.lstsq(DESIGN, X)[0]
    fit = ls.FactorAnalysis().fit(X, covariates=SHEET)
    scores = fit.transform(X, covariates=SHEET)

    assert fit.n_factors_ == 2
    assert_allclose(scores, ls.FactorAnalysis(2).fit_transform(residuals), atol=1e-4)
    assert_allclose(fit.mean_, X.mean(axis=0))
    assert_allclose(fit.transform(X[4:5], covariates=SHEET[4:5]), scores[4:5], atol=1e-12)


def test_covariates_gaps_and_weights_work_together():
    gapped = with_gaps(X, 0.2)
    gapped[SHEET["batch"] == "b", 7] = np.nan
    fit = ls.FactorAnalysis(sample_noise="estimate").fit(gapped, covariates=SHEET)
    assert fit.n_factors_ == 2
    assert best_correlations(fit.transform(gapped, covariates=SHEET), TRUTH.scores).min() > 0.93
    errors = np.delete(fit.impute(gapped, covariates=SHEET) - X, 7, axis=1)
    assert errors[errors != 0].std() < 1.1  # the noise alone gives 0.92
    assert ls.stability(fit, gapped, 3, covariates=SHEET).replication.min() > 0.8


@pytest.mark.parametrize("method", ["balanced", "parallel", "bai-ng", "ratio", "held-out"])
def test_noise_with_a_ten_level_batch_has_no_factors(method):
    rng, batch = np.random.default_rng(0), np.arange(100) % 10
    noise = rng.normal(size=(100, 2000)) + rng.normal(size=(10, 2000))[batch]
    assert ls.choose_n_factors(noise, method, covariates=pd.Categorical(batch)).n_factors == 0


@pytest.mark.parametrize("ids", [[f"s{i}" for i in range(90)], pd.RangeIndex(90)], ids=["names", "default"])
def test_named_covariates_join_by_id(ids):
    frame, sheet = pd.DataFrame(X, index=ids), SHEET.set_axis(ids)
    expected = ls.FactorAnalysis(2).fit(X, covariates=SHEET).loadings_
    assert_allclose(ls.FactorAnalysis(2).fit(frame, covariates=sheet[::-1]).loadings_, expected, atol=1e-5)


def test_the_test_of_fit_counts_the_covariates():
    few = X[:, ::40]
    test = ls.FactorAnalysis(2).fit(few, covariates=SHEET).fit_test_
    assert test.statistic / test.discrepancy == pytest.approx(90 - 4 - 25 / 6 - 4 / 3)


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        (SHEET.assign(site=SHEET["batch"] == "a"), "'site' is confounded with 'batch'"),
        (SHEET.assign(age=SHEET["age"].mask(SHEET.index == 5)), r"'age' is missing for 1 sample \(5\)"),
        (SHEET.assign(batch="a"), "'batch' is the same in every sample"),
        (SHEET.assign(batch=SHEET.index.astype(str)), "90 levels"),
        (SHEET[:50], "50 rows"),
    ],
)
def test_unusable_covariates_are_refused(sheet, message):
    with pytest.raises(ls.InputError, match=message):
        ls.FactorAnalysis(2).fit(X, covariates=sheet)


def test_new_samples_need_known_levels():
    fit = ls.FactorAnalysis(2).fit(X, covariates=SHEET)
    with pytest.raises(ls.InputError, match=r"not seen \(z\)"):
        fit.transform(X, covariates=SHEET.assign(batch="z"))
    with pytest.raises(ls.InputError, match="fitted with covariates"):
        fit.transform(X)
