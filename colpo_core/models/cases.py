"""What a model is asked and what it answers. A case is one visit's photos, their views and her clinical values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from colpo_core.datasets.views import view_of
from colpo_core.datasets.words import is_no_result, quoted, results, value_key
from colpo_core.errors import UserError
from colpo_core.models.clinical import Values
from colpo_core.models.screening import Looks


@dataclass(frozen=True)
class Cases:
    """For each photo: the number of its case, the view that was stated for it, and the clinical values."""

    numbers: np.ndarray
    views: list[str | None]
    clinical: Sequence[Values]

    @classmethod
    def of(
        cls,
        photos: int,
        case: Iterable[Any] | None = None,
        view: Iterable[Any] | None = None,
        clinical: pd.DataFrame | None = None,
    ) -> Cases:
        """Photos with an equal `case` form one, and a photo with none is a case of its own.

        A view is given in any words that ingest reads. A clinical value on one photo holds for her others.
        """
        numbers = np.full(photos, -1) if case is None else pd.factorize(_without_blanks(pd.Series(list(case))))[0]
        numbers = np.where(numbers < 0, photos + np.arange(photos), numbers)
        views = list(map(_stated_view, [None] * photos if view is None else view))
        if clinical is None or clinical.columns.empty:
            return cls(numbers, views, [{}] * photos)
        known = clinical.reset_index(drop=True).apply(_without_blanks)
        filled = known.where(known.notna(), known.groupby(numbers).transform("first"))
        return cls(numbers, views, filled.to_dict("records"))

    @classmethod
    def asked(
        cls, photos: int, case: Sequence[Any] | None, view: Iterable[Any] | None, clinical: pd.DataFrame | None
    ) -> Cases:
        """`of`, for values that ingest has not checked. A case with two values in one clinical column is refused."""
        if case is not None and clinical is not None:
            names = _without_blanks(pd.Series(list(case))).to_numpy()
            for column, values in clinical.items():
                for name, own in values.groupby(names, sort=False):
                    if len(found := {value_key(one) for one in results(own.dropna().astype(str).unique())}) > 1:
                        raise UserError(
                            f'The case "{name}" has several values of {column}: {quoted(sorted(found))}. Keep one.'
                        )
        return cls.of(photos, case, view, clinical)

    def __getitem__(self, rows: np.ndarray) -> Cases:
        return Cases(self.numbers[rows], [self.views[row] for row in rows], [self.clinical[row] for row in rows])


@dataclass(frozen=True)
class Readings:
    """What a model made of some photos, each taken alone. The arrays have a row for each readable photo."""

    failures: Sequence[str | None]  # for every photo: why it could not be read, or None
    scores: np.ndarray | None = None
    looks: Looks | None = None
    views: np.ndarray | None = None  # "green" or "iodine" where a photo was recognised as one, else None
    features: np.ndarray | None = None  # by which a camera is told

    @classmethod
    def joined(cls, parts: Sequence[Readings]) -> Readings:
        failures = [failure for part in parts for failure in part.failures]
        if not (read := [part for part in parts if part.scores is not None]):
            return cls(failures)
        looks = Looks(**{one.name: _stacked([part.looks for part in read], one.name) for one in fields(Looks)})
        return cls(failures, _stacked(read, "scores"), looks, _stacked(read, "views"), _stacked(read, "features"))

    def each(self) -> Iterator[Readings]:
        """One for each photo."""
        rows = count()
        for failure in self.failures:
            if failure:
                yield Readings([failure])
                continue
            row, parts = [next(rows)], (self.scores, self.looks, self.views, self.features)
            yield Readings([None], *(part[row] for part in parts))  # type: ignore[index, arg-type]

    @property
    def readable(self) -> np.ndarray:
        return np.flatnonzero([failure is None for failure in self.failures])


@dataclass(frozen=True)
class Answer:
    """The answer for one photo taken alone, and for the case that it belongs to."""

    label: str | None
    probabilities: dict[str, float] | None
    reason: str | None  # why the photo has no label, and does not count toward its case
    view: str | None  # as stated or recognised
    case_label: str | None
    case_probabilities: dict[str, float] | None
    case_reason: str | None
    threshold: float | None  # the positive class's probability from which it is the label


def _stacked(parts: Sequence[Any], name: str) -> Any:
    arrays = [getattr(part, name) for part in parts]
    return None if arrays[0] is None else np.concatenate(arrays)


def _without_blanks(values: pd.Series) -> pd.Series:
    return values.astype(object).where(values.astype(str).str.strip() != "")


def _stated_view(text: Any) -> str | None:
    return None if pd.isna(text) or is_no_result(str(text)) else view_of(str(text)) or "other"
