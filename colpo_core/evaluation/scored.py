"""Answered patients or images as arrays, and their metrics."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from colpo_core.evaluation.intervals import Estimate, Statistic, average, paired, share
from colpo_core.evaluation.ranking import Ranking

METRICS = ("auroc", "balanced_accuracy", "accuracy", "sensitivity", "specificity", "precision", "f1")


@dataclass(frozen=True)
class Scored:
    """One row for each repeat and patient, or each repeat and image."""

    labels: np.ndarray  # class numbers
    predicted: np.ndarray
    probabilities: np.ndarray  # [rows, classes]
    groups: np.ndarray
    cases: np.ndarray
    repeat: np.ndarray
    strata: np.ndarray  # equal for rows whose scores may be ranked together: those of one repeat and fold
    folds: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> Scored:
        return Scored(**{name: values[rows] for name, values in vars(self).items()})

    @property
    def case_count(self) -> int:
        return len(np.unique(self.cases))

    def each_repeat(self) -> list[Scored]:
        return [self[self.repeat == number] for number in np.unique(self.repeat)]

    def within(self, levels: np.ndarray) -> Scored:
        """The same rows, ranked only against those of the same level. Levels are numbered from 0."""
        return replace(self, strata=self.strata * (int(levels.max(initial=0)) + 1) + levels)

    def ranking(self, number: int) -> Ranking:
        return Ranking(self.labels == number, self.probabilities[:, number], self.strata)

    def of_class(self, metric: str, number: int) -> Statistic:
        """A metric of one class against the rest. It is undefined where nobody is in its denominator."""
        if metric == "auroc":
            crossed = len(np.unique(self.folds)) > 1
            return self.ranking(number).auroc(self.groups, len(np.unique(self.repeat)), crossed)
        actual, called = self.labels == number, self.predicted == number
        among = {"sensitivity": actual, "specificity": ~actual, "precision": called, "npv": ~called}.get(
            metric, actual | called
        )
        found = share((actual == called)[among], self.groups[among])
        return _f1(found) if metric == "f1" else found

    def statistic(self, metric: str, positive: int | None) -> Statistic:
        """That of the positive class, or else the mean over classes."""
        if metric == "accuracy":
            return share(self.labels == self.predicted, self.groups)
        if metric == "balanced_accuracy":
            metric, positive = "sensitivity", None
        numbers = range(self.probabilities.shape[1]) if positive is None else [positive]
        return average([self.of_class(metric, number) for number in numbers])

    def metrics(self, positive: int | None, names: Sequence[str] = METRICS) -> dict[str, Estimate]:
        return {name: self.statistic(name, positive).estimate for name in names}

    def less(self, other: Scored, positive: int | None, names: Sequence[str] = METRICS) -> dict[str, Estimate]:
        """Paired differences from `other`, which scores the same patients."""
        return {name: paired(self.statistic(name, positive), other.statistic(name, positive)) for name in names}


def _f1(jaccard: Statistic) -> Statistic:
    """F1 is 2J / (1 + J), where J is the share of hits among all who have the class or are said to."""
    slope = 2 / (1 + jaccard.value) ** 2
    limits = (2 * one / (1 + one) for one in vars(jaccard.estimate).values())
    return Statistic(Estimate(*limits), jaccard.influence * slope, jaccard.size / slope)
