"""A trait that was tidied in training is read in the same way for a few new samples."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone as ls

X = pd.DataFrame(np.random.default_rng(0).normal(size=(16, 30))).rename(index="s{}".format)
TRAITS = {
    "dates as batches": ["15/01/2021", "20/03/2021"] * 8,
    "dates as numbers": ["2021-01-05"] * 4 + [f"2021-{month:02}-20" for month in range(1, 13)],
    "two spellings": ["ctr"] * 4 + ["CTR", "drug"] * 6,
}


@pytest.mark.parametrize("kind", TRAITS)
@pytest.mark.filterwarnings("ignore::loadstone.LoadstoneWarning")
def test_a_few_samples_score_as_they_did_among_all(kind):
    sheet = pd.DataFrame({"trait": TRAITS[kind]}, X.index)
    analysis = ls.analyze(X, 1, samples=sheet, covariates="trait", n_splits=0)
    for n in 1, 4:
        assert_allclose(analysis.project(X[:n], samples=sheet), analysis.scores[:n], atol=1e-5)
