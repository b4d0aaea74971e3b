"""Workspaces of generated rows and vectors, made without images, networks or Ray."""

import hashlib
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.imaging.augment import Augmentation
from colpo_core.imaging.preprocess import Preprocessing
from colpo_core.networks.descriptors import Pooled
from colpo_core.networks.weights import Weights
from colpo_core.store.catalog import Dataset, Description, revise_dataset
from colpo_core.store.feature_writer import FeatureWriter
from colpo_core.store.features import FeatureSet, declare, feature_ledger, keys_of, parts_of
from colpo_core.store.ledger import Snapshot
from colpo_core.store.runs import RunRecord, write_run
from colpo_core.store.sql import query
from colpo_core.store.tables import FINGERPRINTS, IMAGES, LABELS, NEAR_COPIES, REJECTED, TABLES
from colpo_core.store.workspace import open_workspace

WIDTHS = (2, 3, 4)
TINY = FeatureSet(
    Weights("tiny.seeded", "tiny", (0.5,) * 3, (0.5,) * 3, "0" * 64, Path()), Preprocessing(), Augmentation(), "fp32"
)
OTHER = replace(TINY, weights=replace(TINY.weights, name="other.seeded", architecture="other"))


def image_id(number):
    return hashlib.sha256(str(number).encode()).hexdigest()


def vectors(numbers, block, pooling="gap"):
    """They say which image, block and pooling they are of."""
    start = 100 * np.array(list(numbers), np.float32) + 10 * block + (0.5 if pooling == "gmp" else 0)
    return start[:, None] + np.arange(WIDTHS[block - 1], dtype=np.float32)


def cbf(numbers):
    return np.hstack([vectors(numbers, 1, "gmp"), vectors(numbers, 2, "gmp"), vectors(numbers, 3)])


def parts(numbers):
    keys = keys_of([image_id(n) for n in numbers]).append_column("has_cervix", pa.nulls(len(numbers), pa.bool_()))
    pooled = [Pooled(vectors(numbers, block), vectors(numbers, block, "gmp"), None) for block in (1, 2, 3)]
    return parts_of(keys, pooled, np.zeros((len(numbers), 4), np.float32))


def writer(workspace, feature_set=TINY):
    """One that assumes nothing of what is stored."""
    declare(workspace, feature_set)
    return FeatureWriter(feature_ledger(workspace, feature_set.id), Snapshot())


def add_vectors(workspace, numbers, each=4, feature_set=TINY):
    numbers, one, job = list(numbers), writer(workspace, feature_set), uuid4().hex
    for start in range(0, len(numbers), each):
        one.commit(parts(numbers[start : start + each]), job)


def rows_of(numbers, **columns):
    """Two images to a patient."""
    return [
        {"path": f"P{n // 2}/{n:03}.jpg", "image_id": image_id(n), "patient": f"P{n // 2}", **columns} for n in numbers
    ]


def add_dataset(workspace, name, rows, rejected=(), copies=(), **options):
    labels = [{**row, "target": "cin", "value": row.get("cin", f"CIN{n // 2 % 2 + 1}")} for n, row in enumerate(rows)]
    tables = {
        IMAGES.name: IMAGES.of(rows),
        LABELS.name: LABELS.of(labels),
        REJECTED.name: REJECTED.of([{"path": path, "reason": "truncated"} for path in rejected]),
        FINGERPRINTS.name: FINGERPRINTS.of(
            [{"image_id": one, "fingerprint": b""} for one in {row["image_id"] for row in rows}]
        ),
        NEAR_COPIES.name: NEAR_COPIES.of([{"image_id": image_id(a), "other_image_id": image_id(b)} for a, b in copies]),
    }
    revise_dataset(workspace, name, lambda _: Dataset(name, Description("/photos", "sheet", options), tables))


def add_run(workspace, run_id, dataset, rows, trained=True):
    """It has these rows in every table that belongs to a run."""
    record = RunRecord(dataset, "", {}, {}, [], {}, f"models:/{run_id}/1", trained)
    rows = [{**row, "dataset": dataset} for row in rows]
    write_run(workspace, run_id, record, {t: t.of(rows) for t in TABLES.values() if t.partitions[0] == "run_id"})


def filled(folder):
    """The dataset `clinic`: 12 images of 6 patients, their vectors in three shards, and the run `first`."""
    workspace = open_workspace(folder)
    add_dataset(workspace, "clinic", rows_of(range(12)), copies=[(0, 2), (4, 6)])
    add_vectors(workspace, range(12))
    add_run(workspace, "first", "clinic", rows_of(range(12)))
    return workspace


def stored(workspace):
    """The numbers of the images with vectors, after checking that each has every block once, with its own values."""
    rows = query(workspace, "SELECT image_id, block, gap FROM features").to_pylist()
    numbers = sorted({int(row["gap"][0] // 100) for row in rows})
    expected = [(image_id(n), block, vectors([n], block)[0].tolist()) for n in numbers for block in (1, 2, 3)]
    assert sorted(tuple(row.values()) for row in rows) == sorted(expected)
    return numbers


def assert_plain_readers_agree(folder, table="features", key=("image_id", "variant", "block")):
    """DuckDB and pandas, without colpo, see the rows that colpo sees, each once."""
    columns = ", ".join(key)
    expected = sorted(
        tuple(row.values()) for row in query(open_workspace(folder), f"SELECT {columns} FROM {table}").to_pylist()
    )
    assert len(set(expected)) == len(expected) > 0
    with duckdb.connect() as database:
        files = [f"{folder}/tables/{table}/**/*.parquet"]
        assert sorted(database.execute(f"SELECT {columns} FROM read_parquet(?)", files).fetchall()) == expected
    frame = pd.read_parquet(f"{folder}/tables/{table}", columns=list(key))
    assert sorted(frame.itertuples(index=False, name=None)) == expected
