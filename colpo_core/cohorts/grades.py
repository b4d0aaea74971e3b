"""The ordered value beneath a target, such as the Swede score or the histology, as a number for each image."""

import re

import numpy as np
import pandas as pd

from colpo_core.cohorts.patients import label_name
from colpo_core.datasets.rows import NONE
from colpo_core.datasets.targets import grade_order
from colpo_core.datasets.words import column_name, quoted, results, value_key
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.store.catalog import Dataset


def asked_grades(dataset: Dataset, columns: pd.DataFrame, asked: str, option: str) -> pd.Series:
    """The grades by path of COLUMN, or of COLUMN=VALUE,VALUE with its values mildest first."""
    column, _, listed = asked.partition("=")
    values = columns[label_name(column, columns, dataset.name)]
    order = listed.split(",") if listed else None
    if order and (strange := set(map(value_key, order)) - set(map(value_key, values.dropna().unique()))):
        raise UserError(f'{option}: "{values.name}" of {dataset.name} has no value {quoted(sorted(strange))}.')
    grades = _graded(dataset, values, order)
    if grades is None:
        raise UserError(
            f'{option}: the order of {quoted(sorted(results(values.dropna().unique())))} in "{values.name}" is not '
            f"certain. List the values mildest first, as in {option.partition('=')[0]}=VALUE,VALUE."
        )
    if grades.nunique() < 2:
        raise UserError(f'{option}: "{values.name}" of {dataset.name} has fewer than two grades. Name another column.')
    return grades


def grades_beneath(dataset: Dataset, columns: pd.DataFrame, target: Target, asked: str | None) -> pd.Series | None:
    """The grades by path that were asked for; else those that the layout declares; else those that --class groups."""
    if asked == NONE:
        return None
    if asked and column_name(asked.partition("=")[0]) in columns:
        return asked_grades(dataset, columns, asked, f"--grade {asked}")
    if (declared := dataset.description.targets.get(target.name, {}).get("grade")) in columns:
        return _graded(dataset, columns[declared])
    values = columns[target.name]
    grades = _graded(dataset, values[values.isin(target.grouping)])
    if grades is None or grades.nunique() <= len(target.classes):
        return None
    grades = grades.dropna().sort_values()
    rising = (np.diff(target.numbers(values[grades.index].map(target.grouping))) >= 0).all()
    return grades if rising else None


def _graded(dataset: Dataset, values: pd.Series, order: list[str] | None = None) -> pd.Series | None:
    """Numbers as they are, and words by their rank. None where their order is not certain."""
    found = results(values.dropna().unique())
    if not order and all(re.fullmatch(r"-?\d+([.,]\d+)?", value_key(value)) for value in found):
        return values.map({value: float(value_key(value).replace(",", ".")) for value in found}).astype(float)
    order = order or dataset.description.targets.get(str(values.name), {}).get("classes") or grade_order(found)
    if not order:
        return None
    ranks = {key: rank for rank, key in enumerate(dict.fromkeys(map(value_key, order)))}
    return values.map({value: ranks.get(value_key(value)) for value in found}).astype(float)
