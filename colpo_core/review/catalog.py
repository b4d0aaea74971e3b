"""A dataset in memory, arranged so that a case's photos and labels are found at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.cohorts.identity import same_women
from colpo_core.cohorts.patients import with_cases
from colpo_core.cohorts.photos import Photos
from colpo_core.datasets.targets import MAX_CLASSES, in_order
from colpo_core.datasets.words import results
from colpo_core.errors import UserError
from colpo_core.store.catalog import Dataset
from colpo_core.store.erasure import among
from colpo_core.store.tables import LABELS
from colpo_core.store.workspace import Workspace

MOST_VALUES = 100  # of a label column that is offered in a menu


class NotFound(UserError):
    """An address names something that the workspace does not hold."""


class Catalog:
    """A photo's position is its row in `images`, and a case's `case_id` its row in `cases`."""

    def __init__(self, workspace: Workspace, dataset: Dataset) -> None:
        self.name, self.description, self.dataset = dataset.name, dataset.description, dataset
        self.images = with_cases([dataset])
        self.case_ids = self.images.case_id.to_numpy()
        self.keys = pa.table({key: pa.array(self.images[key], pa.string()) for key in ("path", "image_id", "patient")})
        self.files = Photos(workspace, dataset.name, dataset.description)
        first = self.images.drop_duplicates("case_id").sort_values("case_id", ignore_index=True)
        cases = first[["case_id", "dataset", "site", "patient", "visit"]]
        who = cases[["dataset", "site", "patient", "visit"]].fillna("")
        # A case's address outlasts an ingest, and does not show a name that may give its label away.
        self.cases = cases.assign(key=pd.util.hash_pandas_object(who, index=False, categorize=False))

    def photos(self, case_ids: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
        """These cases' rows of `images`, each with its `position` and its `labels`."""
        positions = np.flatnonzero(np.isin(self.case_ids, case_ids))
        rows = records(self.images.iloc[positions].assign(position=positions))
        labels: dict[str, dict[str, str]] = defaultdict(dict)
        for label in self.dataset[LABELS].filter(among("path", [row["path"] for row in rows])).to_pylist():
            labels[label["path"]][label["target"]] = label["value"]
        return [row | {"labels": labels[row["path"]]} for row in rows]

    def paths_of(self, image_id: str) -> list[str]:
        if paths := self.keys["path"].filter(pc.equal(self.keys["image_id"], image_id)).to_pylist():
            return paths
        raise NotFound(f"{self.name} has no such photo.")

    def values(self, column: str) -> pa.ChunkedArray:
        """Each photo's value of a label column."""
        labels = self.dataset[LABELS].select(["path", "target", "value"]).filter(among("target", [column]))
        return labels["value"].take(pc.index_in(self.keys["path"], labels["path"].combine_chunks()))

    def cases_with(self, photos: np.ndarray) -> np.ndarray:
        """Whether each case has one of the photos, which are given as a mask or as positions."""
        return np.bincount(self.case_ids[photos], minlength=len(self.cases)) > 0

    @cached_property
    def women(self) -> np.ndarray:
        """A number for each case, which cases of one woman share."""
        numbers = np.empty(len(self.cases), int)
        numbers[self.case_ids] = same_women(self.files.workspace, self.images)
        return numbers

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """The values of each label column that has few, mildest first. Declared targets come first."""
        found = self.dataset[LABELS].group_by("target").aggregate([("value", "distinct")]).sort_by("target")
        few = found.filter(pc.less_equal(pc.list_value_length(found["value_distinct"]), MOST_VALUES))
        stored = dict(zip(few["target"].to_pylist(), few["value_distinct"].to_pylist(), strict=True))
        declared = {name: one.get("classes", ()) for name, one in self.description.targets.items() if name in stored}
        return {
            name: list(dict.fromkeys([*declared.get(name, ()), *in_order(stored[name])]))
            for name in (*declared, *stored)
        }

    @property
    def targets(self) -> list[str]:
        """The columns that read like findings, and not like measurements or notes."""
        return [name for name, values in self.columns.items() if 1 <= len(results(values)) <= MAX_CLASSES]

    def is_reachable(self, paths: Sequence[str]) -> bool:
        """False if none of these files is where it was at ingest."""
        return not paths or any(self.description.locate(path).is_file() for path in paths)


def records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as dictionaries of plain values, with None for what is missing."""
    return pa.Table.from_pandas(rows, preserve_index=False, nthreads=1).to_pylist()
