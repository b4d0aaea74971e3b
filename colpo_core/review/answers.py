"""A run's held-out answers, by case and by photo, and how wrong each one is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.evaluation.scoring import with_mean_of_case
from colpo_core.evaluation.target import Target

MISSED, FALSE_ALARM, WRONG_CLASS, DECLINED, RIGHT = "missed", "false alarm", "wrong class", "declined", "right"
ERRORS = (MISSED, FALSE_ALARM, WRONG_CLASS)
EVEN = 0.5  # the threshold of a model of two classes that was given no sensitivity
_LEAST = 1e-9  # keeps a probability of 0 from having no logarithm


@dataclass(frozen=True)
class Answer:
    """A case's."""

    label: str  # its class in the run
    outcome: str
    predicted: str | None
    probabilities: dict[str, float]  # empty where it was declined
    threshold: float | None  # of its fold's model; None unless there are two classes


def probabilities(column: pa.ChunkedArray, target: Target) -> np.ndarray:
    """A column of maps as [rows, classes], with NaN where there is none."""
    entries = column.combine_chunks().cast(pa.list_(pa.struct([("key", pa.string()), ("value", pa.float64())])))
    rows, (names, values) = entries.value_parent_indices(), entries.flatten().flatten()
    found = np.full((len(column), len(target.classes)), np.nan)
    found[rows, pc.index_in(names, pa.array(target.classes))] = values
    return found


def case_probabilities(rows: pa.Table, target: Target) -> np.ndarray:
    """For each row of `predictions`, those of its case. Runs of format 1 did not store them."""
    if rows["case_probabilities"].null_count < len(rows) or rows["predicted"].null_count == len(rows):
        return probabilities(rows["case_probabilities"], target)
    frame = rows.select(["repeat", "case_id", "predicted"]).to_pandas()
    means = with_mean_of_case(frame.assign(probabilities=list(probabilities(rows["probabilities"], target))))
    unanswered = np.full(len(target.classes), np.nan)
    return np.array([unanswered if one is None else one for one in means.case_probabilities])


def judge(labels: np.ndarray, chances: np.ndarray, thresholds: np.ndarray, target: Target) -> pd.DataFrame:
    """Each case's `predicted`, `outcome`, `threshold` and `margin`. `labels` are class numbers.

    The margin is the log-odds by which the answer lies on the label's side of the threshold, so the most confident
    error has the lowest. Unlike a probability, it can be compared between folds whose thresholds differ.
    """
    rows, declined, positive = np.arange(len(labels)), np.isnan(chances[:, 0]), target.positive_number
    predicted, logs = target.decide(chances, thresholds), np.log(chances.clip(_LEAST))
    if positive is None:
        thresholds, too_mild = np.full(len(labels), np.nan), predicted < labels
    else:
        thresholds, too_mild = np.nan_to_num(thresholds, nan=EVEN), labels == positive
        logs[:, positive] -= np.log(thresholds.clip(_LEAST) / (1 - thresholds).clip(_LEAST))
    own = logs[rows, labels]
    logs[rows, labels] = -np.inf
    ungraded = np.full(len(labels), positive is None and not target.ordered)
    outcomes = [DECLINED, RIGHT, WRONG_CLASS, MISSED]
    return pd.DataFrame(
        {
            "predicted": np.where(declined, None, np.array(target.classes, object)[predicted]),
            "outcome": np.select([declined, predicted == labels, ungraded, too_mild], outcomes, FALSE_ALARM),
            "threshold": thresholds,
            "margin": np.where(declined, 0, own - logs.max(axis=1)),
        }
    )
