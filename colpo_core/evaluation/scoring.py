"""Scores of held-out predictions, with 95% intervals.

Predictions are a frame with the columns of the `predictions` table, and with `probabilities` and `case_probabilities`
as arrays in the order of the target's classes. A declined image has no `predicted`, a declined case has no
`case_probabilities`, and neither is scored.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from colpo_core.evaluation.intervals import Estimate
from colpo_core.evaluation.scored import Scored
from colpo_core.evaluation.target import Target

Level = Literal["patient", "image"]


def answered(predictions: pd.DataFrame) -> pd.DataFrame:
    return predictions[predictions.predicted.notna()]


def with_mean_of_case(predictions: pd.DataFrame) -> pd.DataFrame:
    """Set `case_probabilities` to the mean over each case's answered images."""
    rows = answered(predictions)
    each = pd.DataFrame(rows.probabilities.to_list(), pd.MultiIndex.from_frame(rows[["repeat", "case_id"]]))
    means = each.groupby(level=[0, 1]).mean()
    found = means.index.get_indexer(pd.MultiIndex.from_frame(predictions[["repeat", "case_id"]]))
    choices = [*means.to_numpy(), None]  # a case with no answer is found at -1
    return predictions.assign(case_probabilities=[choices[position] for position in found])


def scored(predictions: pd.DataFrame, target: Target, level: Level = "patient") -> Scored:
    """The answered cases or images of all repeats."""
    if level == "image":
        rows = answered(predictions)
        answers = rows.probabilities
    else:
        rows = predictions[predictions.case_probabilities.notna()].drop_duplicates(["repeat", "case_id"])
        rows = rows.sort_values(["repeat", "case_id"])
        answers = rows.case_probabilities
    probabilities = np.array(answers.to_list(), float).reshape(len(rows), len(target.classes))
    return Scored(
        target.numbers(rows.label.to_list()),
        target.decide(probabilities, rows.threshold.to_numpy(float) if "threshold" in rows else None),
        probabilities,
        rows.fold_group.to_numpy(int),
        rows.case_id.to_numpy(int),
        rows["repeat"].to_numpy(int),
        rows.groupby(["repeat", "fold"]).ngroup().to_numpy(int),
        rows.fold.to_numpy(int),
    )


def repeats(predictions: pd.DataFrame, target: Target, level: Level) -> list[Scored]:
    return scored(predictions, target, level).each_repeat()


def score(predictions: pd.DataFrame, target: Target, level: Level = "patient") -> dict[str, Estimate]:
    """Every metric, over all repeats. It is NaN where a class that it needs is absent."""
    return scored(predictions, target, level).metrics(target.positive_number)


def majority_baseline(rows: Scored, target: Target) -> dict[str, float]:
    """The metrics of always answering with the commonest class."""
    always = np.full_like(rows.labels, np.bincount(rows.labels, minlength=1).argmax())
    certain = replace(rows, predicted=always, probabilities=np.eye(len(target.classes))[always])
    return {name: found.value for name, found in certain.metrics(target.positive_number).items()}


def in_common(first: Scored, second: Scored) -> tuple[Scored, Scored]:
    """The cases that both answered: repeat by repeat, if both have the same repeats."""
    repeated = np.array_equal(np.unique(first.repeat), np.unique(second.repeat))
    step = int(first.repeat.max(initial=0)) + 1
    own, other = (one.cases * step + one.repeat * repeated for one in (first, second))
    return first[np.isin(own, other)], second[np.isin(other, own)]


def paired_difference(predictions: pd.DataFrame, reference: pd.DataFrame, target: Target) -> dict[str, Estimate]:
    """Patient-level metrics less those of `reference`, on the patients that both answered."""
    first, second = in_common(scored(predictions, target), scored(reference, target))
    return first.less(second, target.positive_number)
