import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from colpo_core.evaluation.splits import assign_folds, inner_splits, link, shuffle_labels
from colpo_core.heads.balancing import pick_variants

rows = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 25)), min_size=1, max_size=120).map(lambda x: np.array(x).T)
seeds = st.integers(0, 1000)


@given(rows, st.integers(2, 10), seeds)
def test_no_patient_is_in_two_folds(examples, folds, seed):
    labels, groups = examples
    fold = assign_folds(labels, groups, folds, seed)
    assert all(len(set(fold[groups == group])) == 1 for group in set(groups))


@given(rows, st.integers(2, 5), seeds)
def test_no_patient_is_on_both_sides_of_an_inner_split(examples, folds, seed):
    labels, groups = examples
    for training, validation in inner_splits(labels, groups, folds, seed):
        assert not set(groups[training]) & set(groups[validation])
        assert len(training) + len(validation) == len(labels)


@given(st.lists(st.integers(5, 30), min_size=2, max_size=4), st.integers(2, 5), seeds)
def test_each_class_is_spread_evenly_over_the_folds(sizes, folds, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    fold = assign_folds(labels, np.arange(len(labels)), folds, seed)
    assert all(np.ptp(np.bincount(fold[labels == label], minlength=folds)) <= 1 for label in set(labels))


def test_a_chain_of_shared_photos_is_one_group():
    assert link(5, np.array([[0, 1], [1, 3]])).tolist() == [0, 0, 1, 0, 2]


@given(seeds)
def test_shuffling_keeps_one_label_for_each_patient(seed):
    owners = np.repeat(np.arange(10), np.arange(1, 11))
    shuffled = shuffle_labels(owners % 3, owners, seed)
    assert sorted(label for _, label in set(zip(owners, shuffled, strict=True))) == sorted(np.arange(10) % 3)


def test_balancing_gives_the_first_papers_counts():
    labels = np.repeat([0, 1, 2], [311, 124, 96])
    picked, variants = pick_variants(labels, balance=True, variations=5)
    assert np.bincount(labels[picked]).tolist() == [1555] * 3
    assert len(set(zip(picked, variants, strict=True))) == 4665
    assert sorted(picked[variants == 0]) == list(range(531))
