"""Taking a query's result or a feature matrix out of the store."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

import pyarrow as pa

from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.maintenance.export_formats import WRITERS, Writer, write_csv, write_npy
from colpo_core.maintenance.export_matrix import FeatureMatrix, Selected
from colpo_core.networks.descriptors import Descriptor
from colpo_core.store.sql import stream
from colpo_core.store.workspace import FOLDERS, Workspace, WorkspaceLike, open_workspace


@dataclass(frozen=True)
class Exported:
    path: str
    rows: int
    feature_sets: list[str]
    rows_path: str | None = None  # beside a matrix in .npy: the image, patient and labels of each row


def feature_matrix(
    dataset: str,
    *,
    feature_sets: Sequence[str] = (),
    descriptor: Descriptor = "cbf",
    where: str | None = None,
    workspace: WorkspaceLike = None,
) -> FeatureMatrix:
    """The stored descriptor of each image, with `.to_arrow()`, `.to_pandas()` and `.to_numpy()`.

    A feature set is named by its id or its backbone, and need not be if only one has the dataset.
    """
    return Selected.of(open_workspace(workspace), dataset, feature_sets, descriptor, where).load()


def export(
    output: str | os.PathLike[str],
    *,
    query: str | None = None,
    dataset: str | None = None,
    feature_sets: Sequence[str] = (),
    descriptor: Descriptor | None = None,
    where: str | None = None,
    overwrite: bool = False,
    workspace: WorkspaceLike = None,
) -> Exported:
    """Write a query's result or a dataset's `feature_matrix` as .parquet, .csv or .npy: whole, or not at all."""
    opened, file = open_workspace(workspace), Location.of(output)
    if not (write := WRITERS.get(Path(file.name).suffix.lower())):
        raise UserError(f"The format of {file.name} is not known. End the name with one of {', '.join(WRITERS)}.")
    _check_place(file, opened, overwrite)
    if dataset is not None and query is None:
        selected = Selected.of(opened, dataset, feature_sets, descriptor or "cbf", where)
        beside = file.parent / f"{Path(file.name).stem}.rows.csv" if write is write_npy else None
        if beside:
            _check_place(beside, opened, overwrite)
        return _export_matrix(selected, file, write, beside)
    if query is None or dataset is not None or feature_sets or descriptor or where:
        raise UserError("Give either --query alone, or --dataset with any of --feature-set, --descriptor and --where.")

    def consume(batches: pa.RecordBatchReader) -> int:
        with file.writing() as written:
            return write(batches, written)

    return Exported(file.uri, stream(opened, query, consume), [])


def _export_matrix(selected: Selected, file: Location, write: Writer, beside: Location | None) -> Exported:
    with ExitStack() as files:
        written = files.enter_context(file.writing())
        # Beside the result, since the system's temporary folder may be small, or in memory.
        batches = selected.batches(files.enter_context(TemporaryFile(dir=file.parent.path if file.is_local else None)))
        if beside:
            write_csv(selected.rows.to_reader(), files.enter_context(beside.writing()))
            batches = (batch.select([batch.num_columns - 1]) for batch in batches)
        first = next(batches)
        rows = write(pa.RecordBatchReader.from_batches(first.schema, chain([first], batches)), written)
    return Exported(file.uri, rows, selected.feature_sets, beside.uri if beside else None)


def _check_place(file: Location, workspace: Workspace, overwrite: bool) -> None:
    if any(file.is_within(Location.of(workspace.root / name)) for name in FOLDERS):
        raise UserError(f"{file} is inside the workspace's store, which only colpo may write to. Export elsewhere.")
    if file.is_folder():
        raise UserError(f"{file} is a folder. Name a file.")
    if file.is_file() and not overwrite:
        raise UserError(f"{file} exists. Name another file, or pass --overwrite.")
