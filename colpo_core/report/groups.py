"""The scored patients, sorted into the levels of a label, with small cells hidden where the report is anonymous."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from colpo_core.evaluation.intervals import UNKNOWN, Estimate
from colpo_core.evaluation.scored import METRICS, Scored
from colpo_core.report.wording import FEW

SMALLEST_SHOWN = 5  # patients in a cell of an anonymous report
SMALL_CELL, HIDDEN_CELL = f"<{SMALLEST_SHOWN}", "hidden"
NOT_RECORDED, RARE = "not recorded", "rare values"


@dataclass(frozen=True)
class Groups:
    cases: Scored
    names: list[str]
    levels: np.ndarray  # for each row of `cases`, its place in `names`
    positive: int | None
    anonymous: bool

    @classmethod
    def of(cls, cases: Scored, values: pd.Series, positive: int | None, anonymous: bool) -> Groups:
        """`values` are indexed by case. An anonymous report does not name a value that few patients have."""
        found = values.astype("category").reindex(cases.cases)
        order, named = [*map(str, found.cat.categories), RARE, NOT_RECORDED], found.astype(object)
        if anonymous:
            named = named.mask(
                named.map(named[cases.repeat == 0].value_counts()).fillna(0).lt(SMALLEST_SHOWN) & named.notna(), RARE
            )
        named = named.fillna(NOT_RECORDED).astype(str)
        present = set(named.unique())
        names = [name for name in dict.fromkeys(order) if name in present]
        return cls(cases, names, pd.Index(names).get_indexer(named), positive, anonymous)

    def __getitem__(self, level: int) -> Scored:
        return self.cases[self.levels == level]

    @cached_property
    def counts(self) -> np.ndarray:
        """[levels, classes + 1] in the first repeat. The last column is each level's total."""
        first, counts = self.cases.repeat == 0, np.zeros((len(self.names), self.cases.probabilities.shape[1]), int)
        np.add.at(counts, (self.levels[first], self.cases.labels[first]), 1)
        return np.c_[counts, counts.sum(1)]

    @cached_property
    def cells(self) -> list[list[int | str]]:
        """The counts as they may be shown."""
        return hide_small(self.counts) if self.anonymous else self.counts.tolist()

    def is_small(self, level: int) -> bool:
        return bool(self.counts[level].min() < FEW)

    def is_hidden(self, level: int) -> bool:
        return not {SMALL_CELL, HIDDEN_CELL}.isdisjoint(self.cells[level])  # its scores would give the counts away

    @cached_property
    def metrics(self) -> list[dict[str, Estimate]]:
        return [
            dict.fromkeys(METRICS, UNKNOWN) if self.is_hidden(level) else self[level].metrics(self.positive)
            for level in range(len(self.names))
        ]


def hide_small(counts: np.ndarray) -> list[list[int | str]]:
    """Hide the small counts, and enough others that no row or column gives one away by subtraction."""
    small = (counts > 0) & (counts < SMALLEST_SHOWN)
    hidden, before = small.copy(), -1
    while before < (before := int(hidden.sum())):
        for line, values in [*zip(hidden, counts, strict=True), *zip(hidden.T, counts.T, strict=True)]:
            if line.sum() == 1 and len(others := np.flatnonzero(~line & (values > 0))):
                line[others[values[others].argmin()]] = True
    cells = counts.astype(object)
    cells[hidden], cells[small] = HIDDEN_CELL, SMALL_CELL
    return cells.tolist()
