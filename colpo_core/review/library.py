"""What the server keeps in memory of a workspace. Each request first looks for newer commits."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from threading import Lock
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.cohorts.patients import COHORT_TABLES
from colpo_core.review.catalog import Catalog, NotFound
from colpo_core.review.sources import Source, first_repeat, of_dataset, of_run
from colpo_core.store.catalog import dataset_ledger, read_dataset
from colpo_core.store.ledger import Ledger, Snapshot
from colpo_core.store.runs import RunRecord, read_run, records, run_ledger
from colpo_core.store.tables import COHORTS, PREDICTIONS
from colpo_core.store.verdicts import read_verdicts, verdict_ledger, with_status
from colpo_core.store.workspace import Workspace

T = TypeVar("T")
Kind = Literal["runs", "datasets"]


def kept(build: Callable[..., T], most: int) -> Callable[..., T]:
    """`build` with its last results remembered. Requests that want the same one wait for a single build."""
    remembered, lock = lru_cache(most)(build), Lock()

    def get(*arguments: Any) -> T:
        with lock:
            return remembered(*arguments)

    return get


class Library:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._snapshots: dict[Ledger, Snapshot] = {}
        self._catalog = kept(lambda name, _: Catalog(workspace, read_dataset(workspace, name, COHORT_TABLES)), 8)
        self._run = kept(self._read_run, 2)
        self._of_dataset, self._of_run = kept(of_dataset, 2), kept(self._place_run, 2)
        self._verdicts = kept(self._read_verdicts, 8)

    def catalog(self, name: str) -> Catalog:
        if (now := self.now(dataset_ledger(self.workspace, name))).about is None:
            raise NotFound(f'The workspace has no dataset "{name}". Catalog one with `colpo ingest`.')
        return self._catalog(name, now.version)

    def source(self, kind: Kind, name: str) -> Source:
        if kind == "datasets":
            return self._of_dataset(self.catalog(name))
        now = self.now(run_ledger(self.workspace, name))
        files = (*now.files(PREDICTIONS), *now.files(COHORTS))  # a job that adds explanations changes none of these
        if now.about is None:
            raise NotFound(f"The workspace has no run {name}. Choose one on the first page.")
        datasets = self._run(name, files)[2]
        present = [one for one in datasets if self.now(dataset_ledger(self.workspace, one)).about]
        return self._of_run(name, files, *map(self.catalog, present))

    def verdicts(self, catalog: Catalog) -> pd.DataFrame:
        """The dataset's log, as `with_status` gives it, and each row's `case_id` (-1 if its photo has gone)."""
        return self._verdicts(catalog, self.now(verdict_ledger(self.workspace, catalog.name)).version)

    def runs(self) -> list[tuple[str, RunRecord, pd.Timestamp]]:
        """With the time of each one's first commit, newest first."""
        found = []
        for run_id, record in records(self.workspace).items():
            commits = run_ledger(self.workspace, run_id).manifests.folder.files()
            found.append((run_id, record, pd.Timestamp(min(file.modified_ns for file in commits), tz="UTC")))
        return sorted(found, key=lambda run: run[2], reverse=True)

    def now(self, ledger: Ledger) -> Snapshot:
        seen = self._snapshots.get(ledger)
        self._snapshots[ledger] = now = ledger.catch_up(seen) if seen else ledger.snapshot()
        return now

    def _read_run(self, run_id: str, _: object) -> tuple[RunRecord, pa.Table, list[str]]:
        record, rows = read_run(self.workspace, run_id, PREDICTIONS)
        rows = first_repeat(rows if len(rows) else read_run(self.workspace, run_id, COHORTS)[1])
        return record, rows, sorted(rows["dataset"].unique().to_pylist())

    def _place_run(self, run_id: str, files: object, *catalogs: Catalog) -> Source:
        record, rows, _ = self._run(run_id, files)
        return of_run(run_id, record, rows, {catalog.name: catalog for catalog in catalogs})

    def _read_verdicts(self, catalog: Catalog, _: int) -> pd.DataFrame:
        rows = with_status(read_verdicts(self.workspace, catalog.name), catalog.keys)
        return rows.assign(case_id=np.append(catalog.case_ids, -1)[rows.position.to_numpy()])
