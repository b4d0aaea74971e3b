"""Ridge regression on class indicators or on a grade, with every patient weighing the same."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve

from colpo_core.heads.linear import Linear

_ROWS_AT_ONCE = 4096


class Ridge:
    """Solved over examples while they are fewer than the features, and over features from then on."""

    name = "ridge"

    def __init__(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        cases: np.ndarray,
        ordered: bool,
        grades: np.ndarray | None = None,
    ) -> None:
        self.features, self.labels, self.cases, self.graded = features, labels, cases, grades is not None
        rank, indicators = centred_ranks(labels.max() + 1), np.eye(labels.max() + 1)
        if grades is not None:
            self.wanted = np.outer(grades, rank)
        else:  # ordered classes go half way to a regression on the rank, so that neighbours lend each other strength
            self.wanted = ((indicators + np.outer(rank, rank) / (rank @ rank)) / 2 if ordered else indicators)[labels]

    @cached_property
    def gram(self) -> np.ndarray:
        return self.features @ self.features.T

    def fit(self, rows: np.ndarray, penalties: Sequence[float]) -> list[Linear]:
        """A head for each penalty. A penalty of 1 equals the number of features, which suits any z-scores."""
        return self.regress(rows, self.wanted[rows], penalties)

    def weights(self, rows: np.ndarray) -> np.ndarray:
        return case_weights(self.labels[rows], self.cases[rows], equal_classes=not self.graded)

    def regress(self, rows: np.ndarray, wanted: np.ndarray, penalties: Sequence[float]) -> list[Linear]:
        weights = self.weights(rows)
        share, root = weights / weights.sum(), np.sqrt(weights)[:, None]
        centre, offsets, width = self._weighted_sums(rows, share[None])[0], share @ wanted, self.features.shape[1]
        targets = root * (wanted - offsets)
        if few := len(rows) <= width:
            system, right = self._centred_gram(rows, weights), targets
        else:
            system, right = self._normal_equations(rows, centre, root, targets)
        heads = []
        for penalty in penalties:
            found = cho_solve(cho_factor(system + penalty * width * np.eye(len(system))), right)
            # Over examples, the coefficients sum to zero, so the features need no centring.
            weight = self._weighted_sums(rows, (root * found).T) if few else found.T
            heads.append(Linear(weight.astype(np.float32), offsets - weight @ centre))
        return heads

    def leave_each_out(self, groups: np.ndarray, penalty: float) -> np.ndarray:
        """Each row's scores from a fit without its group, all from one inverse. The other rows keep their weights."""
        rows, damping = np.arange(len(groups)), penalty * self.features.shape[1]
        weights = self.weights(rows)
        root = np.sqrt(weights)[:, None]
        to_residuals = damping * np.linalg.inv(self._centred_gram(rows, weights) + damping * np.eye(len(rows)))
        to_residuals -= root * root.T / weights.sum()  # the intercept
        residuals = to_residuals @ (root * self.wanted)
        for own in pd.Series(rows).groupby(groups).indices.values():
            residuals[own] = np.linalg.solve(to_residuals[np.ix_(own, own)], residuals[own])
        return self.wanted - residuals / root

    def _centred_gram(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        share, root = weights / weights.sum(), np.sqrt(weights)[:, None]
        gram = self.gram[rows][:, rows].astype(np.float64)
        means = gram @ share
        return root * (gram - means - means[:, None] + share @ means) * root.T

    def _weighted_sums(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`weights @ features[rows]`, without a copy of those rows."""
        spread = np.zeros((len(weights), len(self.features)), np.float32)
        spread[:, rows] = weights
        return spread @ self.features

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


def centred_ranks(classes: int) -> np.ndarray:
    """What a grade is multiplied by to give each class's score. Calibration's offsets then cut it into classes."""
    return np.arange(classes) - (classes - 1) / 2


def case_weights(labels: np.ndarray, cases: np.ndarray, equal_classes: bool) -> np.ndarray:
    """A weight for each row. Those of a case sum to one, or to one on average if classes are made equal."""
    _, case, images = np.unique(cases, return_inverse=True, return_counts=True)
    weights = 1 / images[case]
    if equal_classes:
        totals = np.bincount(labels, weights)
        weights *= totals[totals > 0].mean() / totals[labels]
    return weights
