"""Ridge regression on class indicators, with every patient and every class weighing the same."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import solve

from colpo_core.heads.linear import Linear

_ROWS_AT_ONCE = 4096


class Ridge:
    """Solved over examples while they are fewer than the features, and over features from then on."""

    name = "ridge"

    def __init__(self, features: np.ndarray, labels: np.ndarray, cases: np.ndarray, ordered: bool) -> None:
        self.features, self.labels, self.cases, self.ordered = features, labels, cases, ordered

    @cached_property
    def gram(self) -> np.ndarray:
        return self.features @ self.features.T

    def fit(self, rows: np.ndarray, penalties: Sequence[float]) -> list[Linear]:
        """A penalty of 1 equals the number of features, which suits z-scores whatever the backbone."""
        weights = case_weights(self.labels[rows], self.cases[rows], equal_classes=True)
        share, root = weights / weights.sum(), np.sqrt(weights)[:, None]
        wanted = self._indicators()[self.labels[rows]]
        spread = np.zeros(len(self.features), np.float32)
        spread[rows] = share
        centre, offsets, width = spread @ self.features, share @ wanted, self.features.shape[1]
        targets = root * (wanted - offsets)
        if few := len(rows) <= width:
            gram = self.gram[rows][:, rows].astype(np.float64)
            means = gram @ share
            system, right = root * (gram - means - means[:, None] + share @ means) * root.T, targets
        else:
            system, right = self._normal_equations(rows, centre, root, targets)
        heads = []
        for penalty in penalties:
            found = solve(system + penalty * width * np.eye(len(system)), right, assume_a="pos")
            weight = (root * found).T.astype(np.float32) @ (self.features[rows] - centre) if few else found.T
            heads.append(Linear(weight.astype(np.float32), offsets - weight @ centre))
        return heads

    def _indicators(self) -> np.ndarray:
        """For ordered classes, half way to a regression on the rank, so that neighbours lend each other strength."""
        classes = self.labels.max() + 1
        rank = np.arange(classes) - (classes - 1) / 2
        return (np.eye(classes) + np.outer(rank, rank) / (rank @ rank)) / 2 if self.ordered else np.eye(classes)

    def _normal_equations(
        self, rows: np.ndarray, centre: np.ndarray, root: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        system, right = np.zeros((len(centre), len(centre))), np.zeros((len(centre), targets.shape[1]))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            block = (self.features[rows[part]] - centre) * root[part].astype(np.float32)
            system += block.T @ block
            right += block.T @ targets[part].astype(np.float32)
        return system, right


def case_weights(labels: np.ndarray, cases: np.ndarray, equal_classes: bool) -> np.ndarray:
    """A weight for each row. Those of a case sum to one, or to one on average if classes are made equal."""
    _, case, images = np.unique(cases, return_inverse=True, return_counts=True)
    weights = 1 / images[case]
    if equal_classes:
        totals = np.bincount(labels, weights)
        weights *= totals[totals > 0].mean() / totals[labels]
    return weights
