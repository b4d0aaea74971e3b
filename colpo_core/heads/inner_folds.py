"""Inner cross-validation: choosing among settings, and scoring training patients with heads that did not see them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from colpo_core.evaluation.metrics import auroc, first_by, mean_by
from colpo_core.evaluation.splits import inner_splits

NO_CLASS = -1  # the label of an example that has only a grade
Scorer = Callable[[np.ndarray], np.ndarray]  # from features to a score for each class
Fit = Callable[[np.ndarray, Sequence[Any]], Sequence[Scorer]]  # from training rows to a scorer for each candidate


@dataclass(frozen=True)
class Examples:
    """Who and what each row of a feature matrix shows."""

    labels: np.ndarray  # class numbers, or NO_CLASS
    groups: np.ndarray  # never split
    cases: np.ndarray  # scored as one: a patient, or her visit
    original: np.ndarray  # False for augmented copies and for examples with no class, which are never scored
    grades: np.ndarray | None = None  # standardised


@dataclass(frozen=True)
class InnerFolds:
    folds: int
    seed: int = 0
    repeats: int = 1

    def deal(self, examples: Examples, repeat: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows to train on and rows to score. Examples with no class are always trained on."""
        own, extra = (np.flatnonzero(rows) for rows in (examples.labels != NO_CLASS, examples.labels == NO_CLASS))
        seed = self.seed + (repeat << 32)
        for training, validation in inner_splits(examples.labels[own], examples.groups[own], self.folds, seed):
            yield np.r_[own[training], extra], own[validation][examples.original[own[validation]]]


@dataclass(frozen=True)
class HeldOut:
    """Scores of training examples, each from heads that were fitted without its patient."""

    rows: np.ndarray
    scores: np.ndarray


def cross_fit(
    fit: Fit, features: np.ndarray, examples: Examples, candidates: Sequence[Any], inner: InnerFolds
) -> tuple[Any, HeldOut]:
    """Return the candidate with the best AUROC on inner folds, and its held-out scores averaged over the repeats.

    A tie goes to the earlier candidate. The first repeat chooses, and the others fit the winner alone.
    """

    def scored(repeat: int, tried: Sequence[Any]) -> list[tuple[np.ndarray, list[np.ndarray]]]:
        return [
            (rows, [head(features[rows]) for head in fit(training, tried)])
            for training, rows in inner.deal(examples, repeat)
        ]

    def area(rows: np.ndarray, scores: np.ndarray) -> float:
        labels = first_by(examples.cases[rows], examples.labels[rows])
        return auroc(labels, mean_by(examples.cases[rows], scores)) if np.ptp(labels) else 0.5

    first, best = scored(0, candidates), 0
    if len(candidates) > 1:
        best = int(np.sum([[area(rows, one) for one in scores] for rows, scores in first], axis=0).argmax())
    found = [(rows, scores[best]) for rows, scores in first]
    for repeat in range(1, inner.repeats):
        found += [(rows, scores[0]) for rows, scores in scored(repeat, [candidates[best]])]
    rows, scores = map(np.concatenate, zip(*found, strict=True))
    return candidates[best], HeldOut(np.unique(rows), mean_by(rows, scores))
