"""A model's answers as rows of `predictions`: the frame that is scored, and the table that is stored."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.datasets.words import few
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.models.cases import Answer
from colpo_core.store.tables import PREDICTIONS

_PROBABILITIES = ("probabilities", "case_probabilities")


def with_answers(rows: pd.DataFrame, answers: Sequence[Answer]) -> pd.DataFrame:
    """Rows of a cohort as predictions, in the form that evaluation/scoring.py takes."""

    def arrays(name: str) -> pd.Series:
        named = (getattr(answer, name) for answer in answers)
        return pd.Series([one and np.array(list(one.values())) for one in named], rows.index, object)

    return rows.assign(
        predicted=[answer.label for answer in answers],
        threshold=np.array([answer.threshold for answer in answers], float),
        reason=[answer.reason for answer in answers],
        **{name: arrays(name) for name in _PROBABILITIES},
    ).reset_index(drop=True)


def require_answers(predictions: pd.DataFrame, remedy: str = "") -> None:
    if predictions.predicted.isna().all():
        reasons = few(list(predictions.reason.value_counts().index), 3)
        raise UserError(f"The model declined every image, so there is nothing to score: {reasons}. {remedy}".strip())


def predictions_table(predictions: pd.DataFrame, target: Target) -> pa.Table:
    def named(column: pd.Series) -> list:
        return [None if row is None else list(zip(target.classes, row.tolist(), strict=True)) for row in column]

    rows = predictions.assign(**{name: named(predictions[name]) for name in _PROBABILITIES})
    return pa.Table.from_pandas(rows, PREDICTIONS.stored, preserve_index=False).replace_schema_metadata()
