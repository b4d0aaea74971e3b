"""Batches of rows, written as Parquet, CSV or NumPy without ever being in memory together."""

import json
from collections.abc import Callable
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from colpo_core.errors import UserError
from colpo_core.spreadsheet import as_text

Writer = Callable[[pa.RecordBatchReader, IO[bytes]], int]  # returns the number of rows
ROW_GROUP_BYTES = 64 * 2**20


def write_parquet(batches: pa.RecordBatchReader, file: IO[bytes]) -> int:
    rows, size, waiting = 0, 0, []
    flat = [field.name for field in batches.schema if not pa.types.is_nested(field.type)]
    with pq.ParquetWriter(file, batches.schema, use_dictionary=flat) as writer:
        for batch in batches:
            waiting.append(batch)
            rows, size = rows + len(batch), size + batch.nbytes
            if size > ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(waiting))
                size, waiting = 0, []
        if waiting:
            writer.write_table(pa.Table.from_batches(waiting))
    return rows


def write_csv(batches: pa.RecordBatchReader, file: IO[bytes]) -> int:
    rows = 0
    with csv.CSVWriter(file, _cells(pa.RecordBatch.from_pylist([], batches.schema)).schema) as writer:
        for batch in batches:
            writer.write(_cells(batch))
            rows += len(batch)
    return rows


def write_npy(batches: pa.RecordBatchReader, file: IO[bytes]) -> int:
    """One matrix of all columns side by side. It is float32 if they all are, and a missing number is NaN."""
    kinds = {field.name: getattr(field.type, "value_type", field.type) for field in batches.schema}
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    if others := [name for name, kind in kinds.items() if not any(test(kind) for test in numeric)]:
        raise UserError(f"A .npy file holds numbers alone. Leave out {', '.join(others)}, or export to .parquet.")
    kind = pa.float32() if set(kinds.values()) == {pa.float32()} else pa.float64()

    def header(rows: int, widths: list[int]) -> None:
        """NumPy pads it, so that the number of rows can be filled in afterwards."""
        described = {"descr": f"<f{kind.byte_width}", "fortran_order": False, "shape": (rows, sum(widths))}
        np.lib.format.write_array_header_1_0(file, described)

    rows, widths = 0, list[int]()
    for batch in filter(len, batches):
        blocks = [_numbers(column, kind) for column in batch.columns]
        if not rows:
            header(0, widths := [block.shape[1] for block in blocks])
        if widths != [block.shape[1] for block in blocks]:
            raise _ragged()
        file.write(np.hstack(blocks).tobytes())
        rows += len(batch)
    file.seek(0)
    header(rows, widths)
    return rows


WRITERS: dict[str, Writer] = {".parquet": write_parquet, ".csv": write_csv, ".npy": write_npy}


def _cells(batch: pa.RecordBatch) -> pa.RecordBatch:
    """An array of fixed size gets a column for each number, and other nested values become JSON."""
    columns = []
    for name, column in zip(batch.column_names, batch.columns, strict=True):
        if pa.types.is_fixed_size_list(column.type) and pa.types.is_floating(column.type.value_type):
            size = column.type.list_size
            whole = column.fill_null([np.nan] * size) if column.null_count else column
            numbers = whole.flatten().to_numpy(zero_copy_only=False).reshape(-1, size).T.copy()
            columns += [(f"{name}_{n}", pa.array(one, from_pandas=True)) for n, one in enumerate(numbers)]
        elif pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
            columns.append((name, column))
        else:
            columns.append((name, pa.array(map(_text, column.to_pylist(maps_as_pydicts="lossy")), pa.string())))
    return pa.record_batch([column for _, column in columns], [as_text(name) for name, _ in columns])


def _text(value: object) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return None if value is None else as_text(value.hex() if isinstance(value, bytes) else str(value))


def _numbers(column: pa.Array, kind: pa.DataType) -> np.ndarray:
    values = column
    if pa.types.is_nested(column.type):
        if column.null_count or len(column.value_lengths().unique()) > 1:
            raise _ragged()
        values = column.flatten()
    return values.cast(kind, safe=False).to_numpy(zero_copy_only=False).reshape(len(column), len(values) // len(column))


def _ragged() -> UserError:
    return UserError("A .npy file needs vectors of one length, and no null. Select one feature set and one block.")
