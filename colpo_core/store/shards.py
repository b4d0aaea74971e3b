"""Immutable Parquet files, in groups that are committed together."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.store.tables import ADDED_COLUMNS, TABLES, VECTOR

ROWS_PER_VECTOR_GROUP = 2048  # a scan holds a few row groups at a time


class Damaged(UserError):
    @classmethod
    def naming(cls, files: Sequence[Location]) -> Damaged:
        listing = "".join(f"\n  {file}" for file in files[:10])
        return cls(
            f"Damaged or missing in the workspace:{listing}\n"
            "Run `colpo repair` to drop what is damaged; the next ingest or extract computes it again."
        )


class Span(NamedTuple):
    """Where the numbers of one row group of a vector column lie in their file."""

    column: str
    offset: int
    size: int
    crc32: int


@dataclass(frozen=True)
class File:
    table: str
    path: str  # relative to the workspace, so that a workspace can move
    rows: int
    size: int
    crc32: int
    block: int | None = None
    spans: tuple[Span, ...] = ()


@dataclass(frozen=True)
class Shard:
    id: str
    files: tuple[File, ...]
    writer: str = ""  # shards with one writer tag are known to share no row

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Shard:
        files = (File(**{**file, "spans": tuple(map(Span._make, file.get("spans", ())))}) for file in saved["files"])
        return cls(**{**saved, "files": tuple(files)})


def encode(rows: pa.Table) -> memoryview:
    """Rows as Parquet. Vectors are left plain: they hardly compress, and `read_vectors` can take them as they lie."""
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
        data_page_size=2**30 if plain else None,  # one page, so that no header stands among the numbers
        row_group_size=ROWS_PER_VECTOR_GROUP if plain else None,
    )
    return memoryview(sink.getvalue())


def find_spans(rows: pa.Table, encoded: memoryview) -> tuple[Span, ...]:
    """For each vector column whose numbers are indeed the last bytes of each of its chunks."""
    names = [field.name for field in rows.schema if field.type == VECTOR and not rows[field.name].null_count]
    if not names or not len(rows):
        return ()
    footer, data = pq.read_metadata(pa.BufferReader(encoded)), np.frombuffer(encoded, np.uint8)
    leaves = [footer.schema.column(n).path.partition(".")[0] for n in range(footer.num_columns)]

    def span(name: str, group: int) -> Span | None:
        chunk = footer.row_group(group).column(leaves.index(name))
        vectors = rows[name].slice(group * ROWS_PER_VECTOR_GROUP, ROWS_PER_VECTOR_GROUP)
        numbers = vectors.combine_chunks().flatten().to_numpy().view(np.uint8)
        end = chunk.data_page_offset + chunk.total_compressed_size
        found = np.array_equal(data[end - len(numbers) : end], numbers)
        return Span(name, end - len(numbers), len(numbers), zlib.crc32(numbers.data)) if found else None

    columns = ([span(name, group) for group in range(footer.num_row_groups)] for name in names)
    return tuple(one for spans in columns if all(spans) for one in spans if one)


def read_vectors(root: Location, file: File, column: str) -> np.ndarray:
    """A vector column as a matrix. A Parquet reader spends most of its time on where each list begins."""
    if not (spans := [span for span in file.spans if span.column == column]):
        return read_file(root, file, [column])[column].combine_chunks().flatten().to_numpy().reshape(file.rows, -1)
    with root.filesystem.open_input_file((root / file.path).path) as source:
        pieces = [source.read_at(span.size, span.offset) for span in spans]
    if [zlib.crc32(piece) for piece in pieces] != [span.crc32 for span in spans]:
        raise OSError(f"{file.path} does not hold what was committed")
    return np.frombuffer(b"".join(pieces), np.float32).reshape(file.rows, -1)


def read_file(root: Location, file: File, columns: Sequence[str] | None = None) -> pa.Table:
    with pq.ParquetFile(
        (root / file.path).path, filesystem=root.filesystem, page_checksum_verification=True
    ) as parquet:
        rows = parquet.read(columns, use_threads=False)
    schema, count = TABLES[file.table].stored, len(rows) if rows.num_columns else file.rows
    wanted, found = columns or schema.names, dict(zip(rows.column_names, rows.columns, strict=True))
    found = {name: pa.nulls(count, schema.field(name).type) for name in ADDED_COLUMNS.get(file.table, ())} | found
    if count != file.rows or not found.keys() >= set(wanted):
        raise OSError(f"{file.path} does not hold what was committed")
    return pa.table({name: found[name] for name in wanted})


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
