"""Datasets: their image rows, labels and rejections, replaced together in one commit."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa

from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.store.ledger import Ledger, Part, Snapshot
from colpo_core.store.shards import Shard
from colpo_core.store.tables import FINGERPRINTS, IMAGES, LABELS, NEAR_COPIES, REJECTED, TABLES, Table
from colpo_core.store.workspace import Workspace

DATASET_TABLES = (IMAGES, LABELS, REJECTED, FINGERPRINTS, NEAR_COPIES)


@dataclass(frozen=True)
class Description:
    """What a dataset remembers besides its rows. Old versions stay in the ledger: keep patients out of it."""

    root: str  # the folder that image paths are relative to
    layout: str
    options: dict[str, Any] = field(default_factory=dict)  # as given to ingest, for the next one
    targets: dict[str, dict[str, Any]] = field(default_factory=dict)  # declared "classes" and "positive"
    outlines: bool = False  # mask files are drawn outlines, not filled regions
    synthetic: bool = False
    lost: list[str] = field(default_factory=list)  # tables that a repair dropped, until the next ingest

    def locate(self, path: str) -> Location:
        absolute = path.startswith("/") or "://" in path
        return Location(path) if absolute else Location(self.root) / path


@dataclass(frozen=True)
class Dataset:
    name: str
    description: Description
    tables: Mapping[str, pa.Table]  # by table name, without the `dataset` column

    def __getitem__(self, table: Table) -> pa.Table:
        return self.tables[table.name]


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise UserError(f'"{name}" cannot name a dataset. Use up to 100 letters, digits, "_", "-" and ".".')
    return name


def descriptions(workspace: Workspace) -> dict[str, Description]:
    """Every dataset, by name."""
    found = {ledger.value: ledger.snapshot().about for ledger in Ledger.all(workspace, "dataset")}
    return {name: Description(**about) for name, about in found.items() if about}


def find_dataset(workspace: Workspace, name: str, tables: Sequence[Table] = DATASET_TABLES) -> Dataset | None:
    ledger = dataset_ledger(workspace, name)
    return ledger.consistently(lambda snapshot: _read(ledger, snapshot, tables))


def read_dataset(workspace: Workspace, name: str, tables: Sequence[Table] = DATASET_TABLES) -> Dataset:
    return _whole(workspace, name, find_dataset(workspace, name, tables), tables)


def read_description(workspace: Workspace, name: str, needing: Sequence[Table]) -> Description:
    """With the checks of `read_dataset`, but without reading any rows."""
    return _whole(workspace, name, find_dataset(workspace, name, ()), needing).description


def _whole(workspace: Workspace, name: str, dataset: Dataset | None, tables: Sequence[Table]) -> Dataset:
    if dataset:
        if lost := [table.name for table in tables if table.name in dataset.description.lost]:
            raise UserError(
                f'The dataset "{name}" lost its {" and ".join(lost)} to a damaged file. Run the `colpo ingest` of '
                f"{dataset.description.root} again; its options are remembered and its vectors are kept."
            )
        return dataset
    known = ", ".join(descriptions(workspace)) or "none"
    raise UserError(
        f'The workspace {workspace.root} has no dataset "{name}" (it has: {known}). '
        "Catalog one with `colpo ingest`, or name another --workspace."
    )


def revise_dataset(workspace: Workspace, name: str, change: Callable[[Dataset | None], Dataset | None]) -> None:
    """Commit what `change` makes of the dataset; None deletes it.

    If another job commits first, `change` is called again on that job's version.
    """
    ledger = dataset_ledger(workspace, name)

    def restated(base: Snapshot) -> tuple[list[Shard], dict[str, Any] | None]:
        dataset = change(_read(ledger, base, DATASET_TABLES))
        if dataset is None:
            return [], None
        parts = [Part(TABLES[table], rows) for table, rows in dataset.tables.items()]
        return [ledger.write(parts)], asdict(dataset.description)

    ledger.revise(restated)


def dataset_ledger(workspace: Workspace, name: str) -> Ledger:
    return Ledger(workspace, "dataset", check_name(name))


def _read(ledger: Ledger, snapshot: Snapshot, tables: Sequence[Table]) -> Dataset | None:
    if snapshot.about is None:
        return None
    rows = {table.name: ledger.rows(snapshot, table) for table in tables}
    return Dataset(ledger.value, Description(**snapshot.about), rows)
