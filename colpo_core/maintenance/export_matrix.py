"""A dataset's stored descriptors as one matrix, with a row for each image."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.cohorts.patients import label_columns, matching
from colpo_core.errors import UserError
from colpo_core.networks.descriptors import Descriptor
from colpo_core.store.catalog import read_dataset
from colpo_core.store.features import feature_ledger, joined, keys_of, missing, read_keys, read_matrix
from colpo_core.store.ledger import Ledger
from colpo_core.store.sql import distinct_names
from colpo_core.store.tables import IMAGES, LABELS
from colpo_core.store.workspace import Workspace

COLUMNS = ["path", "image_id", "patient", "visit", "view", "site"]
ROWS_READ, ROWS_WRITTEN = 16_384, 2048  # at a time


@dataclass(frozen=True)
class FeatureMatrix:
    values: np.ndarray  # float32, [images, features]
    rows: pa.Table  # path, image_id, patient, visit, view, site and a column for each label, sorted by path
    feature_sets: list[str]

    def to_numpy(self) -> np.ndarray:
        return self.values

    def to_arrow(self) -> pa.Table:
        """The rows, and last the column `features`."""
        lists = pa.FixedSizeListArray.from_arrays(self.values.ravel(), self.values.shape[1])
        return distinct_names(self.rows.append_column("features", lists))

    def to_pandas(self) -> pd.DataFrame:
        """The rows, and the columns `features_0`, `features_1` and so on."""
        numbers = pd.DataFrame(self.values, copy=False).add_prefix("features_")
        return pd.concat([self.rows.to_pandas(), numbers], axis=1)


@dataclass(frozen=True)
class Selected:
    rows: pa.Table
    ledgers: list[Ledger]
    descriptor: Descriptor

    @classmethod
    def of(
        cls, workspace: Workspace, dataset: str, feature_sets: Sequence[str], descriptor: Descriptor, where: str | None
    ) -> Selected:
        if descriptor not in get_args(Descriptor):
            raise UserError(f'There is no descriptor "{descriptor}". Choose from {", ".join(get_args(Descriptor))}.')
        found = read_dataset(workspace, dataset, (IMAGES, LABELS))
        rows = found[IMAGES].select(COLUMNS).sort_by("path")
        if where:
            rows = rows.filter(pc.is_in(rows["path"], pa.array(matching(workspace, found, where), pa.string())))
        if not len(rows):
            raise UserError(f"No image of {dataset} is selected. Loosen --where, or ingest its images.")
        for name, values in label_columns(found).reindex(rows["path"].to_pylist()).items():
            rows = rows.append_column(name, pa.array(values, pa.string()))
        names = [feature_sets] if isinstance(feature_sets, str) else list(feature_sets)
        ledgers = [_choose(workspace, dataset, keys_of(rows["image_id"]), name) for name in names or [""]]
        return cls(distinct_names(rows), ledgers, descriptor)

    @property
    def feature_sets(self) -> list[str]:
        return [ledger.value for ledger in self.ledgers]

    def load(self) -> FeatureMatrix:
        return FeatureMatrix(self._read(self.rows["image_id"]), self.rows, self.feature_sets)

    def batches(self, spool: IO[bytes]) -> Iterator[pa.RecordBatch]:
        """Vectors are read in the order of their files, and put in the order of the rows on a disk."""
        first, image_ids = self.ledgers[0], self.rows["image_id"].combine_chunks()
        stored = first.consistently(lambda snapshot: read_keys(first, snapshot.shards))
        order = pc.sort_indices(pc.index_in(joined(keys_of(image_ids)), joined(stored).combine_chunks())).to_numpy()
        for start in range(0, len(order), ROWS_READ):
            positions = order[start : start + ROWS_READ]
            for position, vector in zip(positions.tolist(), self._read(image_ids.take(positions)), strict=True):
                spool.seek(position * vector.nbytes)
                size = spool.write(vector.tobytes())
        spool.seek(0)
        for start in range(0, len(order), ROWS_WRITTEN):
            rows = self.rows.slice(start, ROWS_WRITTEN)
            values = np.frombuffer(spool.read(len(rows) * size), np.float32).reshape(len(rows), -1)
            yield from FeatureMatrix(values, rows, self.feature_sets).to_arrow().combine_chunks().to_batches()

    def _read(self, image_ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        read = [read_matrix(ledger, keys_of(image_ids), self.descriptor)[0] for ledger in self.ledgers]
        return np.hstack(read) if len(read) > 1 else read[0]


def _choose(workspace: Workspace, dataset: str, keys: pa.Table, name: str) -> Ledger:
    """The one feature set that has all these images and this id, backbone or architecture, or any name if none."""
    about = {ledger.value: ledger.snapshot().about for ledger in Ledger.all(workspace, "feature_set")}
    backbones = {one: found["backbone"] for one, found in about.items() if found}
    named = [one for one, backbone in backbones.items() if name in ("", one, backbone, backbone.partition(".")[0])]
    if name and not named:
        raise UserError(f'There is no feature set "{name}". `colpo feature-sets` lists them, `colpo extract` adds one.')
    # Of a single one, `read_matrix` says what is missing.
    whole = named if len(named) == 1 else [x for x in named if not len(missing(feature_ledger(workspace, x), keys)[0])]
    if not whole:
        raise UserError(f"No feature set has every image of {dataset}. Run `colpo extract {dataset}` first.")
    if len(whole) > 1:
        raise UserError(f"{dataset} is in {', '.join(whole)}. Choose with --feature-set; several are concatenated.")
    return feature_ledger(workspace, whole[0])
