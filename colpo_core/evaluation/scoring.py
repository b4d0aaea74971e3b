"""Scores of held-out predictions, with 95% intervals from resampling patients.

Predictions are a frame with the columns of the `predictions` table, and `probabilities` as arrays in the
order of the target's classes. Declined images have no `predicted`, and are not scored.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from colpo_core.evaluation.metrics import METRICS, by_class, mean_by, overall
from colpo_core.evaluation.target import Target

Level = Literal["patient", "image"]
RESAMPLES = 1000
_WEIGHTS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class Scored:
    """One repeat's patients or images."""

    labels: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray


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


def repeats(predictions: pd.DataFrame, target: Target, level: Level) -> list[Scored]:
    """What is scored in each repeat. A patient's probabilities are the mean over her images."""
    found = []
    for _, rows in answered(predictions).groupby("repeat"):
        probabilities = np.stack(rows.probabilities.to_list())
        if level == "patient":
            probabilities = mean_by(rows.case_id.to_numpy(), probabilities)
            rows = rows.drop_duplicates("case_id").sort_values("case_id")
        labels = target.numbers(rows.label)
        predicted = target.decide(probabilities, rows.threshold.to_numpy(float) if "threshold" in rows else None)
        found.append(Scored(labels, predicted, probabilities, rows.fold_group.to_numpy()))
    return found


def score(
    predictions: pd.DataFrame, target: Target, level: Level = "patient", resamples: int = RESAMPLES
) -> dict[str, Estimate]:
    """Every metric, averaged over repeats. It is NaN where a class that it needs is absent."""
    return estimates(_resampled(predictions, target, level, resamples))


def score_by_class(predictions: pd.DataFrame, target: Target, level: Level = "patient") -> dict[str, dict[str, float]]:
    found = [
        by_class(one.labels, one.predicted, one.probabilities, np.ones((1, len(one.labels))))
        for one in repeats(predictions, target, level)
    ]
    return {
        name: {metric: float(np.mean([one[metric][0, number] for one in found])) for metric in found[0]}
        for number, name in enumerate(target.classes)
    }


def majority_baseline(predictions: pd.DataFrame, target: Target, level: Level = "patient") -> dict[str, float]:
    """The metrics of always answering with the commonest class."""
    labels = repeats(predictions, target, level)[0].labels
    always = np.full_like(labels, np.bincount(labels).argmax())
    certain = np.eye(len(target.classes))[always]
    found = overall(labels, always, certain, np.ones((1, len(labels))), target.positive_number)
    return {name: float(value[0]) for name, value in found.items()}


def paired_difference(predictions: pd.DataFrame, reference: pd.DataFrame, target: Target) -> dict[str, Estimate]:
    """Patient-level metrics less those of `reference`, on the patients that both answered, resampled together."""
    both = [answered(frame) for frame in (predictions, reference)]
    keys = [pd.MultiIndex.from_frame(frame[["repeat", "case_id"]]) for frame in both]
    first, second = (
        _resampled(frame[own.isin(other)], target, "patient", RESAMPLES)
        for frame, own, other in zip(both, keys, keys[::-1], strict=True)
    )
    return estimates({name: first[name] - second[name] for name in METRICS})


def _resampled(predictions: pd.DataFrame, target: Target, level: Level, resamples: int) -> dict[str, np.ndarray]:
    """Each metric on the patients as they are, followed by its value on each resample."""
    scored = repeats(predictions, target, level)
    if not scored:
        return {name: np.full(1, np.nan) for name in METRICS}
    groups = np.unique(np.concatenate([one.groups for one in scored]))
    chunks = []
    for counts in draws(len(groups), resamples, max(len(one.labels) for one in scored)):
        found = [
            overall(
                one.labels,
                one.predicted,
                one.probabilities,
                counts[:, groups.searchsorted(one.groups)],
                target.positive_number,
            )
            for one in scored
        ]
        chunks.append({name: np.mean([one[name] for one in found], axis=0) for name in METRICS})
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in METRICS}


def draws(groups: int, resamples: int, rows: int) -> Iterator[np.ndarray]:
    yield np.ones((1, groups))
    random, step = np.random.default_rng(0), max(1, _WEIGHTS_AT_ONCE // rows)
    for start in range(0, resamples, step):
        yield random.multinomial(groups, np.full(groups, 1 / groups), min(step, resamples - start)).astype(float)


def estimates(resampled: dict[str, np.ndarray]) -> dict[str, Estimate]:
    def estimate(values: np.ndarray) -> Estimate:
        defined = values[1:][np.isfinite(values[1:])]
        low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
        return Estimate(float(values[0]), float(low), float(high))

    return {name: estimate(values) for name, values in resampled.items()}
