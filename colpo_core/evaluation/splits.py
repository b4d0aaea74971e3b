"""Folds by patient. A group is a patient, with everyone who shares a photo with her."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def link(count: int, pairs: np.ndarray) -> np.ndarray:
    """A group number for each of `count` things, equal for those that a chain of `pairs` joins."""
    left, right = pairs.reshape(-1, 2).T
    graph = coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def groups_by_class(labels: np.ndarray, groups: np.ndarray, classes: int) -> np.ndarray:
    """How many groups have each class."""
    return np.array([len(np.unique(groups[labels == label])) for label in range(classes)])


def assign_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold for each row: whole groups are shuffled and dealt out, class by class.

    scikit-learn's StratifiedGroupKFold balances rows and not patients, and can leave a class out of a fold.
    """
    unique, group = np.unique(groups, return_inverse=True)
    rarity = groups_by_class(labels, group, labels.max() + 1).argsort(kind="stable").argsort()
    stratum = np.full(len(unique), len(rarity))
    np.minimum.at(stratum, group, rarity[labels])  # a group with several labels counts for its rarest
    shuffled = np.random.default_rng(seed).permutation(len(unique))
    fold = np.empty(len(unique), int)
    fold[shuffled[stratum[shuffled].argsort(kind="stable")]] = np.arange(len(unique)) % folds
    return fold[group]


def inner_splits(
    labels: np.ndarray, groups: np.ndarray, folds: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training and validation rows within a training fold; fewer folds where a class is too small."""
    classes = labels.max() + 1
    folds = max(2, min(folds, groups_by_class(labels, groups, classes).min()))
    fold = assign_folds(labels, groups, folds, seed)
    for number in range(folds):
        training = np.flatnonzero(fold != number)
        if len(np.unique(labels[training])) == classes:
            yield training, np.flatnonzero(fold == number)


def shuffle_labels(labels: np.ndarray, owners: np.ndarray, seed: int) -> np.ndarray:
    """Give each owner, such as a patient, the label of another."""
    _, first, owner = np.unique(owners, return_index=True, return_inverse=True)
    return np.random.default_rng(seed).permutation(labels[first])[owner]
