"""Clinical columns, such as HPV status and age, as inputs beside the image."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from colpo_core.datasets.words import is_no_result, quoted, results, value_key
from colpo_core.errors import UserError

MOST_LEVELS = 20
Values = Mapping[str, Any]  # one image's, by column


@dataclass(frozen=True)
class Column:
    name: str
    levels: tuple[str, ...] = ()  # none for a number
    has_blanks: bool = False  # in training; then a blank has an effect of its own

    @classmethod
    def of(cls, name: str, values: Iterable[str | None]) -> Column:
        typed = {value if isinstance(value, str) else "" for value in values}
        found = sorted({value_key(value) for value in results(typed)})
        words = [value for value in found if math.isnan(_number(value))]
        if len(found) < 2 or (words and (len(found) > MOST_LEVELS or len(words) < len(found) / 2)):
            raise UserError(
                f'The clinical column "{name}" needs either numbers alone, or 2 to {MOST_LEVELS} categories, '
                f"but it has {quoted(words or found, 5) or 'no value'}. Correct the sheet, or leave the column out."
            )
        return cls(name, tuple(found) if words else (), len(results(typed)) < len(typed))

    @property
    def width(self) -> int:
        return max(1, len(self.levels)) + self.has_blanks

    def encode(self, value: Any) -> list[float]:
        """The number, or an indicator for each level, NaN for a blank; and last whether it is one."""
        known = self._known(value)
        return [*known, float(math.isnan(known[0]))] if self.has_blanks else known

    def _known(self, value: Any) -> list[float]:
        text = "" if value is None or value != value else value_key(str(value))
        if text in self.levels:
            return [float(text == level) for level in self.levels]
        if not text or is_no_result(text):
            return [math.nan] * max(1, len(self.levels))
        if self.levels or math.isnan(_number(text)):
            raise UserError(f'{self.name} is "{value}", and the model knows {quoted(self.levels) or "only numbers"}')
        return [_number(text)]


def encode(columns: Sequence[Column], rows: Sequence[Values]) -> np.ndarray:
    encoded = [[x for column in columns for x in column.encode(row.get(column.name))] for row in rows]
    return np.array(encoded, float).reshape(len(rows), sum(column.width for column in columns))


def clinical_scores(
    columns: Sequence[Column], rows: Sequence[Values], state: Mapping[str, np.ndarray]
) -> tuple[np.ndarray | float, list[str | None]]:
    """What each row's values add to the logits, and for each row why they cannot be used, or None."""
    faults: list[str | None] = [None] * len(rows)
    if not columns:
        return 0.0, faults
    encoded = np.full((len(rows), sum(column.width for column in columns)), np.nan)
    for number, values in enumerate(rows):
        try:
            encoded[number] = encode(columns, [values])[0]
        except UserError as error:
            faults[number] = str(error)
    strange = implausible(columns, encoded, state["clinical_range"])
    added = standardise(encoded, state) @ state["clinical_effects"]
    return added, [one or other for one, other in zip(faults, strange, strict=True)]


def standardise(encoded: np.ndarray, state: Mapping[str, np.ndarray]) -> np.ndarray:
    """Z-scores. A blank stands at the training mean, so that only its indicator has an effect."""
    return np.nan_to_num((encoded - state["clinical_centre"]) / state["clinical_scale"])


def learn_range(encoded: np.ndarray) -> dict[str, np.ndarray]:
    """The part of a model's state that comes from its training patients' values."""
    known = np.ma.masked_invalid(encoded)
    scale, least, most = (part.filled(0) for part in (known.std(0), known.min(0), known.max(0)))
    return {
        "clinical_centre": known.mean(0).filled(0),
        "clinical_scale": np.where(scale > 0, scale, 1),
        "clinical_range": np.stack([least, most]),
    }


def implausible(columns: Sequence[Column], encoded: np.ndarray, span: np.ndarray) -> list[str | None]:
    """A reason for each row with a number that is further outside the training range than that range is wide.

    A typing error such as an age of 410 would otherwise decide the answer alone.
    """
    names, (least, most) = [column.name for column in columns for _ in range(column.width)], span
    outside = (most > least) & ((encoded < 2 * least - most) | (encoded > 2 * most - least))
    reasons: list[str | None] = [None] * len(encoded)
    for row, n in np.argwhere(outside):
        reasons[row] = f"{names[n]} is {encoded[row, n]:g}, and the model was trained on {least[n]:g} to {most[n]:g}"
    return reasons


def _number(text: str) -> float:
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise UserError(
            f'The comma in the clinical value "{text}" may mark thousands or decimals. Use a point, or none'
        )
    text = text.replace(",", ".")
    try:
        return float(text) if math.isfinite(float(text)) else math.nan
    except ValueError:
        return math.nan
