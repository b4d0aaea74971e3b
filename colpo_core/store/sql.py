"""Read-only SQL. DuckDB sees committed files only as Arrow datasets, and cannot touch a file itself."""

import errno
import re
from collections.abc import Callable, Iterator, Mapping
from tempfile import TemporaryDirectory
from typing import TypeVar

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from colpo_core.errors import UserError
from colpo_core.machine import usable_memory
from colpo_core.store.bounded import WORKING_SHARE, limits, supervised, too_large
from colpo_core.store.ledger import Ledger, Snapshot
from colpo_core.store.shards import name_damage
from colpo_core.store.tables import TABLES, Table
from colpo_core.store.workspace import Workspace

T = TypeVar("T")
Rows = TypeVar("Rows", pa.Table, pa.RecordBatch)

VIEWS = {
    "case_answers": """
        SELECT run_id, model, dataset, patient, visit, min(site) AS site, case_label AS label,
            case_probabilities AS probabilities, case_reason AS reason, threshold,
            count(*) AS images, count(answers.label) AS counted
        FROM answers WHERE case_id IS NOT NULL
        GROUP BY run_id, model, dataset, case_id, patient, visit, case_label, case_probabilities, case_reason, threshold
    """,
    "duplicates": """
        WITH pairs AS (
            SELECT image_id, other_image_id FROM near_copies
            UNION SELECT other_image_id, image_id FROM near_copies
            UNION SELECT image_id, image_id FROM images GROUP BY image_id HAVING count(*) > 1
        )
        SELECT a.dataset, a.image_id, a.path, a.patient, b.dataset AS other_dataset,
            b.image_id AS other_image_id, b.path AS other_path, b.patient AS other_patient,
            a.image_id = b.image_id AS exact
        FROM pairs JOIN images a ON a.image_id = pairs.image_id JOIN images b ON b.image_id = pairs.other_image_id
        WHERE (a.dataset, a.path) <> (b.dataset, b.path)
    """,
}
# MULTI is a PIVOT, which first creates a type for its columns. That lives in memory, for this query alone.
_READING = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN, duckdb.StatementType.MULTI)
_SEALED = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "allow_persistent_secrets": False,
}
LEAST_ROW_BYTES = 32  # that a row counts for, so that an endless result of small rows is refused soon
_NOT_ABOUT_FILES = re.compile(r"\b(Conversion|Out of Range|Permission) Error")


def query(
    workspace: Workspace, sql: str, extra: Mapping[str, pa.Table] | None = None, most_bytes: float | None = None
) -> pa.Table:
    """The whole result. One that grows past `most_bytes`, by default a quarter of the memory, is refused."""
    allowed = most_bytes or usable_memory() / 4

    def collect(batches: pa.RecordBatchReader) -> pa.Table:
        kept, size = [], 0
        for batch in batches:
            kept.append(batch)
            if (size := size + max(batch.nbytes, LEAST_ROW_BYTES * len(batch))) > allowed:
                raise too_large(allowed)
        return pa.Table.from_batches(kept, batches.schema)

    return stream(workspace, sql, collect, extra)


def distinct_names(rows: Rows) -> Rows:
    """In JSON, Parquet and pandas, the second of two columns with one name would hide the first."""
    names: list[str] = []
    for name in rows.schema.names:
        while name in names:
            name += "_"
        names.append(name)
    return rows.rename_columns(names)


def stream(
    workspace: Workspace,
    sql: str,
    consume: Callable[[pa.RecordBatchReader], T],
    extra: Mapping[str, pa.Table] | None = None,
) -> T:
    """Give the result's batches to `consume`, and again from the start if a commit deletes a file meanwhile."""
    views, tables = _named_in(sql)
    keys = {table.partitions[0] for table in tables}
    while True:
        snapshots = {ledger: ledger.snapshot() for key in keys for ledger in Ledger.all(workspace, key)}
        sources = {table.name: _dataset(workspace, table, snapshots) for table in tables}
        try:
            return _execute(sql, {**sources, **(extra or {})}, views, consume)
        except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
            raise UserError(f"{error}\nThe tables are: {', '.join(sorted([*TABLES, *VIEWS]))}.") from None
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            if "Out of Memory Error" in str(error):  # DuckDB's advice is to change settings, which are locked
                raise too_large(WORKING_SHARE * usable_memory()) from None
            if any(ledger.catch_up(seen).fence != seen.fence for ledger, seen in snapshots.items()):
                continue
            if isinstance(error, OSError) and error.errno not in (None, errno.ENOENT):
                raise  # such as a full disk under `consume`
            if not _NOT_ABOUT_FILES.search(str(error)):
                name_damage(workspace.root, [f for seen in snapshots.values() for t in tables for f in seen.files(t)])
            raise UserError(f"The query failed. {error}") from None


def _named_in(sql: str) -> tuple[list[str], list[Table]]:
    """Only what a query names is opened, so that one on `images` does not wait for a million features."""
    words = set(re.findall(r"\w+", sql.lower()))
    if not words & {*TABLES, *VIEWS} or words & {"information_schema", "duckdb_views", "duckdb_columns"}:
        words = {*TABLES, *VIEWS}
    views = [name for name in VIEWS if name in words]
    words.update(*(re.findall(r"\w+", VIEWS[name]) for name in views))
    return views, [table for name, table in TABLES.items() if name in words]


def _dataset(workspace: Workspace, table: Table, snapshots: Mapping[Ledger, Snapshot]) -> ds.Dataset:
    paths, partitions = [], []
    for ledger, snapshot in snapshots.items():
        here = pc.field(ledger.key) == ledger.value
        for file in snapshot.files(table):
            paths.append((workspace.root / file.path).path)
            partitions.append(
                here if file.block is None else here & (pc.field("block") == pa.scalar(file.block, pa.int32()))
            )
    parquet = ds.ParquetFileFormat(page_checksum_verification=True)
    return ds.FileSystemDataset.from_paths(paths, table.schema, parquet, workspace.root.filesystem, partitions)


def _execute(
    sql: str,
    sources: Mapping[str, ds.Dataset | pa.Table],
    views: list[str],
    consume: Callable[[pa.RecordBatchReader], T],
) -> T:
    with (
        TemporaryDirectory() as spill,
        duckdb.connect(config=_SEALED | limits(spill)) as database,
        supervised(database) as call,
    ):
        for name, source in sources.items():
            database.register(name, source)
        for name in views:
            database.execute(f"CREATE TEMP VIEW {name} AS {VIEWS[name]}")
        database.execute(
            "SET enable_progress_bar = false; SET enable_external_access = false; SET lock_configuration = true"
        )
        kinds = [statement.type for statement in database.extract_statements(sql)]
        if len(kinds) != 1 or kinds[0] not in _READING or (result := call(database.sql, sql)) is None:
            raise UserError(
                "colpo's SQL only reads. Give one SELECT; to write its result to a file, use `colpo export`."
            )
        reader = call(result.to_arrow_reader, 2048)
        schema = distinct_names(pa.Table.from_batches([], reader.schema)).schema

        def batches() -> Iterator[pa.RecordBatch]:
            while (batch := call(next, reader, None)) is not None:
                yield distinct_names(batch)

        return consume(pa.RecordBatchReader.from_batches(schema, batches()))
