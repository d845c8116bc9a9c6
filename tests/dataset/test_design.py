import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import planted

import loadstone as ls
from loadstone.dataset.design import Design, numbered
from loadstone.dataset.standardization import standardize
from loadstone.matrix import as_matrix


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


def test_groups_of_any_size_stay_whole_in_halves_and_folds():
    donors = np.repeat(np.arange(7), [60, 1, 2, 2, 5, 9, 21])
    design = Design.of(100).grouped(donors)
    for parts in (2, 5):
        for split in design.splits(parts, 20, 0, np.arange(100)):
            assert sum(len(set(donors[part])) for part in split) == 7
            assert sum(len(part) > 0 for part in split) >= 2


def test_groups_merge_where_they_overlap_but_not_where_they_cross():
    donors, copies = np.repeat(np.arange(6), 4), np.arange(24)
    copies[4] = 0
    design = Design.of(24).grouped(donors)
    assert design.grouped(copies).groups.tolist() == np.maximum(donors - 1, 0).tolist()
    assert design.grouped(np.tile(np.arange(4), 6)).groups.tolist() == donors.tolist()
    assert Design.of(3).grouped(np.array([5, 1, 2])).groups is None


def test_a_sample_without_a_label_is_a_group_of_its_own():
    assert numbered(pd.Series(["b", None, "a", "b", np.nan])).tolist() == [0, 2, 1, 0, 3]


def test_no_fold_holds_out_a_group_that_is_nearly_the_whole_study():
    scaled = standardize(as_matrix(planted(30, 20, 1).X), Design.of(30).grouped(np.arange(30) == 0))
    assert [test.Z.shape[0] for _, test in scaled.folds(0)] == [1]
