"""A label column as a clinician's answers: which values are positive, or in which order they rank."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from colpo_core.datasets.targets import grade_order, resolve_target
from colpo_core.datasets.words import column_name, quoted, value_key
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.report.columns import as_numbers
from colpo_core.store.verdicts import READING

_RULE = re.compile(r"(.*?)(?:(>=|<=|>|<|=)(.*))?", re.DOTALL)
_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


@dataclass(frozen=True)
class Reading:
    """Both series are NaN where there is no reading."""

    scores: pd.Series | None  # higher is graver. None where the reading is a class and no more
    calls: pd.Series | None  # class numbers. None for a score with no cut-off
    rule: str  # in words
    names: Mapping[float, str]  # of the scores


def split_rule(option: str) -> tuple[str, str, str]:
    """The column, the operator and what follows it."""
    column, sign, rest = (part or "" for part in _RULE.fullmatch(option).groups())  # type: ignore[union-attr]
    return column.strip(), sign, rest.strip()


def read_reader(option: str, levels: pd.Series, declared: Mapping[str, Any], target: Target) -> Reading:
    (column, sign, rest), values = split_rule(option), list(levels.cat.categories)
    numbers, positive = as_numbers(levels), target.positive_number
    as_class = {value_key(value): name for value, name in [*target.grouping.items(), *((c, c) for c in target.classes)]}
    in_classes = {
        value: target.classes.index(as_class[key]) for value in values if (key := value_key(value)) in as_class
    }
    graded_alike = numbers is None or column_name(column).startswith(READING)  # others' numbers mean other things
    if positive is None and (sign or len(in_classes) < len(values)):
        raise UserError(
            f"--reader {option}: beside a model of {len(target.classes)} classes, a reading must be one of them "
            f"({quoted(target.classes)}), and this has {quoted(values)}. Or train two classes with --class."
        )
    if positive is None or (not sign and graded_alike and len(in_classes) == len(values)):
        calls = levels.map(in_classes).astype(float)
        return Reading(None, calls, "Its values are read as the target's.", {})

    def called(yes: pd.Series) -> pd.Series:
        return yes.map({True: positive, False: 1 - positive}).where(levels.notna())

    if sign in _COMPARISONS:
        cut = pd.to_numeric(rest, errors="coerce")
        if numbers is None or pd.isna(cut):
            raise UserError(
                f"--reader {option}: {sign} compares numbers, and the column has {quoted(values, 5)}. "
                f"Write --reader '{column}{sign}5', or name the positive values: --reader {column}=VALUE,VALUE."
            )
        scores = numbers if ">" in sign else -numbers
        calls = called(_COMPARISONS[sign](numbers, cut))
        return Reading(scores, calls, f"Positive is {sign} {cut:g}.", _names(scores, levels))
    if sign or len(values) <= 2:
        chosen = positive_values("--reader", option, levels, declared)
        return Reading(None, called(levels.isin(chosen)), f"Positive is {quoted(chosen)}.", {})
    if numbers is None:
        if (order := grade_order(values, declared.get("classes", ()))) is None:
            raise _unclear("--reader", option, levels)
        numbers = levels.map({value: rank for rank, value in enumerate(order)}).astype(float)
        return Reading(numbers, None, f"From the mildest, its values are {quoted(order)}.", _names(numbers, levels))
    return Reading(numbers, None, "A higher score is graver.", _names(numbers, levels))


def positive_values(flag: str, option: str, levels: pd.Series, declared: Mapping[str, Any]) -> list[str]:
    """The values that mean yes: those after `=`, or else those of the positive one of two classes."""
    (column, sign, rest), stored = split_rule(option), {value_key(value): value for value in levels.cat.categories}
    if sign:
        asked = [rest] if value_key(rest) in stored else rest.split(",")
        if sign != "=" or any(value_key(value) not in stored for value in asked):
            raise UserError(f"{flag} {option}: write {column}=VALUE,VALUE with values among {quoted(stored.values())}.")
        return [stored[value_key(value)] for value in asked]
    for yes, no in (("yes", "no"), ("positive", "negative"), ("true", "false"), ("1", "0")):
        if "positive" not in declared and set(stored) <= {yes, no}:
            return [stored[yes]] if yes in stored else []
    try:
        found = resolve_target(column, levels.value_counts().to_dict(), declared)[0]
    except UserError:
        raise _unclear(flag, option, levels) from None
    if found.positive is None:
        raise _unclear(flag, option, levels)
    return [value for value, name in found.grouping.items() if name == found.positive]


def _unclear(flag: str, option: str, levels: pd.Series) -> UserError:
    return UserError(
        f"{flag} {option}: it is not clear which of {quoted(levels.cat.categories)} count as positive. "
        f"Name them: {flag} {option}=VALUE,VALUE."
    )


def _names(scores: pd.Series, levels: pd.Series) -> dict[float, str]:
    first = scores.dropna().drop_duplicates()
    return dict(zip(first, levels[first.index], strict=True))
