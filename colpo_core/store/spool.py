"""Rows kept in a temporary file, for a job whose catalog is too large to hold in memory."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from tempfile import TemporaryFile
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from colpo_core.files import Location
from colpo_core.store.shards import File

ROWS_AT_ONCE = 16_384
_PREFIXES = [f"{number:02x}" for number in range(256)]


class _Piece(NamedTuple):
    first: int  # its first row's number
    offset: int
    size: int


class Spool:
    """Tables are appended, each to a numbered bucket, and read back by bucket or by row number."""

    def __init__(self) -> None:
        self.file = TemporaryFile()  # noqa: SIM115
        self.rows = self.bytes = 0
        self.schema = pa.schema([])
        self.pieces: list[_Piece] = []
        self.buckets: dict[int, list[_Piece]] = defaultdict(list)

    def __len__(self) -> int:
        return self.rows

    def close(self) -> None:
        self.file.close()

    def append(self, rows: pa.Table, bucket: int = 0) -> None:
        self.schema = rows.schema
        for batch in filter(len, rows.combine_chunks().to_batches(ROWS_AT_ONCE // 8)):
            self.file.seek(self.bytes)
            piece = _Piece(self.rows, self.bytes, self.file.write(batch.serialize()))
            self.pieces.append(piece)
            self.buckets[bucket].append(piece)
            self.rows, self.bytes = self.rows + len(batch), self.bytes + piece.size

    def append_by_image(self, tables: Iterable[pa.Table], buckets: int) -> None:
        """All rows of one `image_id` go to the same bucket, in every spool with as many buckets."""
        for rows in tables:
            prefixes = pc.index_in(pc.utf8_slice_codeunits(rows["image_id"], 0, 2), pa.array(_PREFIXES))
            numbers = prefixes.fill_null(0).to_numpy() * buckets // len(_PREFIXES)
            for bucket in range(buckets):
                self.append(rows.filter(numbers == bucket), bucket)

    def bucket(self, number: int) -> pa.Table:
        return self._read(self.buckets[number])

    def slice(self, offset: int, length: int) -> pa.Table:
        first, end = (bisect_right(self.pieces, row, key=lambda one: one.first) for row in (offset, offset + length))
        return self._read(self.pieces[first - 1 : end]).slice(offset - self.pieces[first - 1].first, length)

    def _read(self, pieces: Sequence[_Piece]) -> pa.Table:
        batches = []
        for piece in pieces:
            self.file.seek(piece.offset)
            batches.append(pa.ipc.read_record_batch(self.file.read(piece.size), self.schema))
        return pa.Table.from_batches(batches, self.schema)


def scan(root: Location, files: Iterable[File], columns: Sequence[str]) -> Iterator[pa.Table]:
    """These columns of stored files, some thousand rows at a time, whether the files are large or small."""
    gathered, count = [], 0
    for file in files:
        with pq.ParquetFile(
            (root / file.path).path,
            filesystem=root.filesystem,
            page_checksum_verification=True,
            pre_buffer=False,
            buffer_size=2**20,
        ) as parquet:
            if parquet.metadata.num_rows != file.rows:
                raise OSError(f"{file.path} does not hold what was committed")
            for batch in parquet.iter_batches(ROWS_AT_ONCE, columns=columns, use_threads=False):
                gathered.append(batch)
                if (count := count + len(batch)) >= ROWS_AT_ONCE:
                    yield pa.Table.from_batches(gathered)
                    gathered, count = [], 0
    if gathered:
        yield pa.Table.from_batches(gathered)
