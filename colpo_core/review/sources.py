"""The cases of a dataset or of a run, in the order in which they are shown."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.evaluation.target import Target
from colpo_core.review.answers import Answer, case_probabilities, judge
from colpo_core.review.catalog import Catalog, NotFound
from colpo_core.store.runs import RunRecord
from colpo_core.store.verdicts import positions_in


@dataclass(frozen=True, eq=False)
class Run:
    id: str
    record: RunRecord
    target: Target
    rows: pa.Table  # of the first repeat: `predictions`, or `cohorts` where the run stored none
    row_of: Mapping[str, np.ndarray]  # by dataset, for each catalogued photo; -1 if the run did not use it
    probabilities: np.ndarray  # of each row's case
    gone: int  # photos that are no longer catalogued

    @property
    def column(self) -> str:
        """The datasets' label column. An evaluation may have used one of another name than its model's target."""
        return self.record.label_column or self.target.name

    def photo(self, dataset: str, position: int) -> dict[str, Any] | None:
        row = self.row_of[dataset][position]
        return None if row < 0 else self.rows.slice(row, 1).to_pylist(maps_as_pydicts="strict")[0]

    def answer(self, case: Mapping[str, Any]) -> Answer | None:
        if "outcome" not in case:
            return None
        chances = self.probabilities[case["row"]].tolist()
        named = dict(zip(self.target.classes, chances, strict=True)) if case["predicted"] else {}
        return Answer(case["label"], case["outcome"], case["predicted"], named, case["threshold"])


@dataclass(frozen=True, eq=False)
class Source:
    """`cases` has the columns of `Catalog.cases`, and for a run with answers those of `answers.judge`."""

    address: str
    catalogs: Mapping[str, Catalog]
    cases: pd.DataFrame = field(repr=False)
    run: Run | None = None

    def find(self, key: str) -> int:
        """The row of the case that an address names."""
        if len(found := np.flatnonzero(self.keys == (int(key) if key.isdecimal() else -1))):
            return int(found[0])
        raise NotFound("This case is not here. Its patient may have been deleted, or renamed by an ingest.")

    def each(self, by_case: Callable[[Catalog], np.ndarray]) -> np.ndarray:
        """Spread what a function says of each catalog's cases over the rows."""
        found = np.zeros(len(self.cases), bool)
        for name, rows in self.rows_by_dataset.items():
            found[rows] = by_case(self.catalogs[name])[self.cases.case_id.to_numpy()[rows]]
        return found

    @cached_property
    def keys(self) -> np.ndarray:
        return self.cases.key.to_numpy()

    @cached_property
    def shuffled(self) -> np.ndarray:
        """The rows in an order that tells nothing of labels or answers."""
        return self.keys.argsort()

    @cached_property
    def women(self) -> np.ndarray:
        """A number for each row, which the cases of one woman share."""
        if self.run:
            return self.cases.fold_group.to_numpy()
        [catalog] = self.catalogs.values()
        return catalog.women[self.cases.case_id]

    @cached_property
    def rows_by_dataset(self) -> dict[str, np.ndarray]:
        return {name: np.flatnonzero(self.cases.dataset == name) for name in self.catalogs}

    @cached_property
    def sites(self) -> list[str]:
        return sorted(self.cases.site.dropna().unique())

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """The label columns of all its datasets, with their values."""
        found: dict[str, dict[str, None]] = {}
        for catalog in self.catalogs.values():
            for name, values in catalog.columns.items():
                found.setdefault(name, {}).update(dict.fromkeys(values))
        return {name: list(values) for name, values in found.items()}

    @property
    def targets(self) -> list[str]:
        """The label columns that a verdict may be about. The first is the default."""
        if self.run:
            return [self.run.column]
        return [name for catalog in self.catalogs.values() for name in catalog.targets]

    def choices(self, dataset: str, column: str | None) -> list[str]:
        """The values that a reviewer may give this label."""
        stored = self.catalogs[dataset].columns.get(column or "")
        if not self.run or column != self.run.target.name:
            return stored or []
        # A class that no case has, as in a small test set, may still be the right one.
        grouping = self.run.target.grouping
        present = {grouping.get(value) for value in stored or ()}
        return [*(stored or ()), *(value for value, group in grouping.items() if group not in present)]


def of_dataset(catalog: Catalog) -> Source:
    cases = catalog.cases.assign(length=catalog.cases.patient.str.len())  # so that 9 comes before 10
    cases = cases.sort_values(["site", "length", "patient", "visit"], ignore_index=True)
    return Source(f"/datasets/{catalog.name}", {catalog.name: catalog}, cases)


def of_run(run_id: str, record: RunRecord, rows: pa.Table, catalogs: Mapping[str, Catalog]) -> Source:
    """The most confident errors come first, then what was declined, then the closest calls."""
    target, answered = Target.from_json(record.target), "predicted" in rows.column_names
    chances = case_probabilities(rows, target) if answered else np.full((len(rows), 1), np.nan)
    row_of, parts, placed = {}, [], 0
    for name, catalog in catalogs.items():
        own = np.flatnonzero(pc.equal(rows["dataset"], name))
        positions = positions_in(catalog.keys, rows.select(["dataset", *catalog.keys.column_names]).take(own))
        own, positions = own[positions >= 0], positions[positions >= 0]
        row_of[name], placed = np.full(len(catalog.images), -1), placed + len(own)
        row_of[name][positions] = own
        order = np.isnan(chances[own, 0]).argsort(kind="stable")  # a case is read from a row that has its answer
        case_ids, first = np.unique(catalog.case_ids[positions[order]], return_index=True)
        parts.append(catalog.cases.iloc[case_ids].assign(row=own[order[first]]))
    if not placed:
        raise NotFound(
            f"No photo of the run {run_id} is in the workspace's datasets any longer. Ingest them again under the "
            "name that the run knows, or choose another run."
        )
    cases = pd.concat(parts, ignore_index=True)
    chosen = cases.row.to_numpy()
    cases = cases.assign(**{name: rows[name].take(chosen).to_pandas() for name in ("label", "fold_group")})
    if answered:
        thresholds = rows["threshold"].take(chosen).to_numpy()
        cases = cases.join(
            judge(pd.Index(target.classes).get_indexer(cases.label), chances[chosen], thresholds, target)
        )
        cases = cases.sort_values(["margin", "key"], ignore_index=True)
    run = Run(run_id, record, target, rows, row_of, chances, len(rows) - placed)
    return Source(f"/runs/{run_id}", catalogs, cases, run)


def first_repeat(rows: pa.Table) -> pa.Table:
    return rows.filter(pc.field("repeat") == 0) if pc.max(rows["repeat"]).as_py() else rows
