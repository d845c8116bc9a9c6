import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import planted

import loadstone as ls
from loadstone.dataset.design import Design


@pytest.mark.parametrize("parts", [2, 5])
def test_splits_are_partitions_of_nearly_equal_size(parts):
    splits = list(Design.of(23).splits(parts, 10, 0, np.arange(23)))
    for split in splits:
        assert sorted(np.concatenate(split)) == list(range(23))
        assert np.ptp([len(part) for part in split]) == 1
    assert len({tuple(split[0]) for split in splits}) == 10


def test_pairs_are_never_parted():
    patients = np.tile(np.arange(9), 2)
    design = Design.of(18, pd.DataFrame({"patient": patients.astype(str)}))
    for first, second in design.splits(2, 10, 0, np.arange(18)):
        assert not set(patients[first]) & set(patients[second])


def test_halves_follow_the_samples_when_those_are_shuffled():
    X = planted(40, 60, 2).X
    shuffled = np.random.default_rng(0).permutation(X)
    halves = [ls.stability(ls.FactorAnalysis(2).fit(each), each, 5).replication for each in (X, shuffled)]
    assert_allclose(*halves, atol=1e-3)
