"""Immutable Parquet files, in groups that are committed together."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.store.tables import VECTOR

ROWS_PER_VECTOR_GROUP = 2048  # a scan holds a few row groups at a time


class Damaged(UserError):
    @classmethod
    def naming(cls, files: Sequence[Location]) -> Damaged:
        listing = "".join(f"\n  {file}" for file in files[:10])
        return cls(
            f"Damaged or missing in the workspace:{listing}\n"
            "Run `colpo repair` to drop what is damaged; the next ingest or extract computes it again."
        )


@dataclass(frozen=True)
class File:
    table: str
    path: str  # relative to the workspace, so that a workspace can move
    rows: int
    size: int
    crc32: int
    block: int | None = None


@dataclass(frozen=True)
class Shard:
    id: str
    files: tuple[File, ...]
    writer: str = ""  # shards with one writer tag are known to share no row

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Shard:
        return cls(**{**saved, "files": tuple(File(**file) for file in saved["files"])})


def encode(rows: pa.Table) -> memoryview:
    """Rows as Parquet. Vectors are left plain: they hardly compress, and load faster so."""
    plain = [field.name for field in rows.schema if field.type == VECTOR]
    others = [name for name in rows.column_names if name not in plain]
    sink = pa.BufferOutputStream()
    pq.write_table(
        rows,
        sink,
        compression="none" if plain else "zstd",
        use_dictionary=others,
        write_statistics=others,
        write_page_checksum=True,
        row_group_size=ROWS_PER_VECTOR_GROUP if plain else None,
    )
    return memoryview(sink.getvalue())


def read_file(root: Location, file: File, columns: Sequence[str] | None = None) -> pa.Table:
    with pq.ParquetFile(
        (root / file.path).path, filesystem=root.filesystem, page_checksum_verification=True
    ) as parquet:
        rows = parquet.read(columns, use_threads=False)
    if len(rows) != file.rows or (columns and rows.num_columns != len(columns)):
        raise OSError(f"{file.path} does not hold what was committed")
    return rows


def read_files(root: Location, files: Iterable[File], columns: Sequence[str] | None = None) -> list[pa.Table]:
    with ThreadPoolExecutor(readers(root)) as threads:
        return list(threads.map(lambda file: read_file(root, file, columns), files))


def readers(root: Location) -> int:
    """How many threads keep a disk or a bucket busy."""
    return min(pa.cpu_count(), 16) if root.is_local else 16


def damaged(root: Location, files: Sequence[File]) -> list[File]:
    """The files that are missing, or differ from what was committed."""

    def differs(file: File) -> bool:
        try:
            return zlib.crc32((root / file.path).read()) != file.crc32
        except FileNotFoundError:
            return True

    with ThreadPoolExecutor(4) as threads:
        return [file for file, bad in zip(files, threads.map(differs, files), strict=True) if bad]


def name_damage(root: Location, files: Sequence[File]) -> None:
    """After a failed read, blame a damaged file if there is one."""
    if bad := damaged(root, files):
        raise Damaged.naming([root / file.path for file in bad])
