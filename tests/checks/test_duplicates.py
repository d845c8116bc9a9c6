"""Replicates are found in any number, and independent samples are not taken for them."""

import numpy as np
import pytest
from planted import with_gaps

from loadstone.checks.duplicates import replicate_pairs
from loadstone.dataset.design import connected
from loadstone.dataset.standardization import standardize
from loadstone.matrix import as_matrix


def sets_of(X):
    return connected(replicate_pairs(standardize(as_matrix(X)).Z), len(X)).tolist()


@pytest.mark.parametrize("sizes", [[2] * 6, [3] * 6, [8] * 6, [4] * 3, [1] * 30 + [2, 5], [1, 2, 3, 4, 6, 1]], ids=str)
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_replicates_are_found_in_any_number(sizes, gaps):
    rng, libraries = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(sizes), 600))[libraries] + 0.5 * rng.normal(size=(len(libraries), 600))
    assert sets_of(with_gaps(X, gaps)) == libraries.tolist()


@pytest.mark.parametrize(("n", "p"), [(12, 500), (40, 50), (60, 100), (300, 50)])
@pytest.mark.parametrize("tail", [3, 100])
def test_a_strong_factor_makes_no_replicates(n, p, tail):
    rng = np.random.default_rng(1)
    for _ in range(5):
        X = 3 * rng.standard_t(tail, (n, 1)) @ rng.normal(size=(1, p)) + rng.normal(size=(n, p))
        assert sets_of(X) == list(range(n))


def test_relatives_conditions_and_rare_mutations_are_no_replicates():
    rng = np.random.default_rng(2)
    relatives = rng.normal(size=(200, 400))
    relatives[1] = 0.5 * relatives[0] + np.sqrt(0.75) * relatives[1]
    tissues = np.repeat(rng.normal(size=(3, 400)), 10, axis=0) + 0.4 * rng.normal(size=(30, 400))
    mutations = (rng.random((200, 70)) < 0.02) * 1.0
    for X in (relatives, tissues, tissues[7:13], mutations):
        assert sets_of(X) == list(range(len(X)))
