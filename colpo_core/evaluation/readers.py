"""A clinician's readings beside the model, on the same patients."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from colpo_core.evaluation.intervals import UNKNOWN, Estimate, exact_interval, paired, share
from colpo_core.evaluation.scored import METRICS, Scored


@dataclass(frozen=True)
class Reader:
    model: Scored
    own: Scored  # row for row as the model
    positive: int | None
    decides: bool  # False for a score with no cut-off

    @classmethod
    def of(
        cls, model: Scored, scores: np.ndarray | None, calls: np.ndarray | None, positive: int | None, by_fold: bool
    ) -> Reader:
        """`scores` and `calls` are NaN where she gave no reading, and one of them may be None.

        Her readings have one scale, so they are ranked together. With `by_fold` they are ranked as the model's are,
        which is fair where the folds are sites that differ.
        """
        read = ~np.isnan(np.asarray(calls if scores is None else scores))
        model, classes = model[read], model.probabilities.shape[1]
        predicted = np.zeros(len(model), int) if calls is None else calls[read].astype(int)
        ranked = np.eye(classes)[predicted] if scores is None else np.tile(scores[read, None], classes)
        own = replace(
            model, predicted=predicted, probabilities=ranked, strata=model.strata if by_fold else model.repeat
        )
        return cls(model, own, positive, calls is not None)

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        return dict.fromkeys(METRICS, UNKNOWN) | self.own.metrics(self.positive, self._measured)

    @cached_property
    def differences(self) -> dict[str, Estimate]:
        """The model less the reader."""
        return dict.fromkeys(METRICS, UNKNOWN) | self.model.less(self.own, self.positive, self._measured)

    @property
    def _measured(self) -> tuple[str, ...]:
        return METRICS if self.decides else ("auroc",)

    def together(self, both: bool) -> Scored:
        """Positive where both the model and the reader are, or else where either is."""
        number = int(self.positive or 0)
        called = np.stack([self.model.predicted, self.own.predicted]) == number
        return replace(self.model, predicted=np.where(called.all(0) if both else called.any(0), number, 1 - number))

    def cut_at(self, score: float) -> Reader:
        number = int(self.positive or 0)
        predicted = np.where(self.own.probabilities[:, number] >= score, number, 1 - number)
        return replace(self, own=replace(self.own, predicted=predicted), decides=True)

    @cached_property
    def at_same_specificity(self) -> tuple[Estimate, Estimate]:
        """The model's sensitivity where its ROC curve has the reader's specificity, and that less the reader's.

        Where to cut is uncertain too, so the intervals add how far the curve moves within that uncertainty.
        """
        if self.positive is None or not self.decides or not (ranking := self.model.ranking(self.positive)):
            return UNKNOWN, UNKNOWN
        rate = 1 - self.own.of_class("specificity", self.positive).value
        value, called, groups = ranking.sensitivity(rate), ranking.called(rate), self.model.groups[ranking.kept]
        hits, alarms = (share(called[rows], groups[rows]) for rows in (ranking.positive, ~ranking.positive))
        hers = self.own[ranking.kept]
        cut = paired(alarms, share((hers.predicted == self.positive)[~ranking.positive], groups[~ranking.positive]))
        arm = (cut.high - cut.low) / 2
        down, up = value - ranking.sensitivity(max(rate - arm, 0)), ranking.sensitivity(min(rate + arm, 1)) - value

        def widened(centre: float, fixed: Estimate, least: float) -> Estimate:
            low = centre - np.hypot(fixed.value - fixed.low, down)
            return Estimate(
                centre, float(max(low, least)), float(min(centre + np.hypot(fixed.high - fixed.value, up), 1))
            )

        gain = value - self.own.of_class("sensitivity", self.positive).value
        return (
            widened(value, exact_interval(value, hits.size), 0),
            widened(gain, paired(hits, hers.of_class("sensitivity", self.positive)), -1),
        )
