"""Pooled features, addressed by feature set, image content and variant."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.errors import UserError
from colpo_core.imaging import preprocess
from colpo_core.imaging.augment import Augmentation
from colpo_core.models.screening import Looks
from colpo_core.networks.cervix import DIGEST, can_find_cervix
from colpo_core.networks.descriptors import Descriptor, Pooled, Pooling, selection
from colpo_core.networks.hardware import Precision
from colpo_core.networks.weights import Weights
from colpo_core.store.ledger import Ledger, Part, Snapshot
from colpo_core.store.shards import File, Shard, read_file, read_files, read_vectors
from colpo_core.store.tables import FEATURE_SETS, FEATURES, REAL, VECTOR
from colpo_core.store.workspace import Workspace

KEY = ("image_id", "variant")
# Parts of a feature set's identity. Raise the first when networks/pooling.py weighs otherwise, and the second when
# networks/wide_shots.py crops otherwise.
POOLING, CROPPING = 1, 1


@dataclass(frozen=True)
class FeatureSet:
    weights: Weights
    preprocessing: preprocess.Preprocessing
    augmentation: Augmentation
    precision: Precision
    weighted: bool = True  # whether it has the column `wap`. Sets of format 1 do not, in any row
    finder: Weights | None = None  # the network that crops wide shots

    @property
    def row(self) -> dict[str, str]:
        """Everything that a vector depends on besides its image and variant."""
        weights = self.weights
        steps = {
            **asdict(self.preprocessing),
            "mean": weights.mean,
            "std": weights.std,
            "version": preprocess.VERSION,
        }
        if self.weighted:
            steps["pooling"] = POOLING
        if self.weighted and can_find_cervix([weights.architecture], self.preprocessing.size):
            steps["probe"] = DIGEST
        if self.finder:
            steps["crop"] = [CROPPING, DIGEST, self.finder.sha256]
        steps |= {name: value for name in ("quarters", "arguments") if (value := getattr(weights, name))}
        if weights.ranges:
            steps["quantisation"] = hashlib.sha256(json.dumps(weights.ranges).encode()).hexdigest()
        return {
            "backbone": weights.name,
            "precision": self.precision,
            "weights_sha256": weights.sha256,
            "preprocessing": json.dumps(steps),
            "augmentation": json.dumps(asdict(self.augmentation)),
        }

    @property
    def id(self) -> str:
        digest = hashlib.sha256(json.dumps(self.row, sort_keys=True).encode()).hexdigest()
        return f"{self.weights.architecture}-{self.precision}-{digest[:12]}"


def feature_ledger(workspace: Workspace, feature_set: str) -> Ledger:
    return Ledger(workspace, "feature_set", feature_set)


def declare(workspace: Workspace, feature_set: FeatureSet) -> None:
    """Give the feature set its row in `feature_sets`, if it has none."""
    ledger = feature_ledger(workspace, feature_set.id)

    def declared(base: Snapshot) -> tuple[Sequence[Shard], dict[str, str]]:
        if base.files(FEATURE_SETS):
            return base.shards, feature_set.row
        return [
            ledger.write([Part(FEATURE_SETS, FEATURE_SETS.of([feature_set.row]))]),
            *base.shards,
        ], feature_set.row

    if not ledger.snapshot().files(FEATURE_SETS):
        ledger.revise(declared)


def keys_of(image_ids: Sequence[str] | pa.ChunkedArray, variants: np.ndarray | int = 0) -> pa.Table:
    numbers = np.broadcast_to(variants, len(image_ids)).astype(np.int32)
    return pa.table([image_ids, numbers], schema=pa.schema([FEATURES.schema.field(name) for name in KEY]))


def joined(keys: pa.Table) -> pa.ChunkedArray:
    """Each image and variant as one value, to look up."""
    return pc.binary_join_element_wise(keys["image_id"], keys["variant"].cast(pa.string()), "/")


def key_files(shards: Sequence[Shard]) -> list[File]:
    """Every block of a shard has the same rows in the same order, so the first speaks for all."""
    return [file for shard in shards for file in shard.files if file.block == 1]


def read_keys(ledger: Ledger, shards: Sequence[Shard], columns: Sequence[str] = KEY) -> pa.Table:
    empty = FEATURES.stored.empty_table().select(columns)
    return pa.concat_tables([empty, *read_files(ledger.root, key_files(shards), columns)])


def missing(ledger: Ledger, wanted: pa.Table) -> tuple[pa.Table, Snapshot]:
    """The rows of `wanted` that have no vectors, and the snapshot in which that holds."""
    stored, snapshot = ledger.consistently(lambda now: (read_keys(ledger, now.shards), now))
    return wanted.filter(pc.invert(pc.is_in(joined(wanted), joined(stored).combine_chunks()))), snapshot


def parts_of(
    keys: pa.Table,
    pooled: Sequence[Pooled],
    measures: np.ndarray | None = None,
    colour: np.ndarray | None = None,
    box: np.ndarray | None = None,
) -> list[Part]:
    """One file's rows for each block. `keys` also has `has_cervix` and `cervix`.

    The first block alone holds `measures`, `colour` and `box`.
    """

    def lists(matrix: np.ndarray | None) -> pa.Array:
        if matrix is None:
            return pa.nulls(len(keys), VECTOR)
        offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
        return pa.ListArray.from_arrays(offsets, matrix.ravel(), type=VECTOR)

    parts, whole = [], {"measures": measures, "colour": colour, "box": box}
    for number, block in enumerate(pooled, start=1):
        vectors = block._asdict() | (whole if number == 1 else dict.fromkeys(whole))
        columns = {name: keys[name] for name in keys.column_names} | {name: lists(x) for name, x in vectors.items()}
        parts.append(
            Part(
                FEATURES,
                pa.table({"cervix": pa.nulls(len(keys), REAL)} | columns).select(FEATURES.stored.names),
                number,
            )
        )
    return parts


def read_matrix(ledger: Ledger, wanted: pa.Table, descriptor: Descriptor) -> tuple[np.ndarray, Looks]:
    """A descriptor for each row of `wanted`, and what its image looks like."""
    return ledger.consistently(lambda snapshot: _read_matrix(ledger, snapshot, wanted, descriptor))


def _read_matrix(
    ledger: Ledger, snapshot: Snapshot, wanted: pa.Table, descriptor: Descriptor
) -> tuple[np.ndarray, Looks]:
    shards = [shard for shard in snapshot.shards if key_files([shard])]
    stored = read_keys(ledger, shards, (*KEY, "has_cervix", "measures", "colour", "cervix"))
    found = pc.index_in(joined(wanted), joined(stored).combine_chunks())
    if found.null_count or not shards:
        raise UserError(f"{found.null_count} vectors are not in {ledger.value}. Run `colpo extract` first.")
    positions = found.to_numpy()
    order = positions.argsort(kind="stable")
    starts = np.cumsum([0, *(file.rows for file in key_files(shards))])
    bounds = positions[order].searchsorted(starts)

    first = read_file(ledger.root, key_files(shards)[0], ["cls", "wap"])
    if descriptor == "weighted" and first["wap"].null_count:
        raise UserError(f"{ledger.value} has no weighted pooling. Choose another descriptor, or run `colpo extract`.")
    chosen = selection(descriptor, len(shards[0].files), not first["cls"].null_count)
    columns = np.cumsum([0, *(_vectors(ledger, shards[0], *choice).shape[1] for choice in chosen)])
    matrix = np.empty((len(wanted), columns[-1]), np.float32)

    def fill(number: int) -> None:
        rows = order[bounds[number] : bounds[number + 1]]
        for n, choice in enumerate(chosen if len(rows) else ()):
            vectors = _vectors(ledger, shards[number], *choice)
            matrix[rows, columns[n] : columns[n + 1]] = vectors[positions[rows] - starts[number]]

    with ThreadPoolExecutor(pa.cpu_count() if ledger.root.is_local else 16) as threads:
        list(threads.map(fill, range(len(shards))))
    measures = pc.list_flatten(stored["measures"]).to_numpy().reshape(len(stored), -1)
    no_cervix = ~stored["has_cervix"].fill_null(True).to_numpy()
    colour = np.full((len(stored), 3), np.nan, np.float32)
    colour[stored["colour"].is_valid().to_numpy()] = pc.list_flatten(stored["colour"]).to_numpy().reshape(-1, 3)
    cervix = stored["cervix"].to_numpy()[positions]
    return matrix, Looks(measures[positions], no_cervix[positions], matrix[:, columns[-2] :], colour[positions], cervix)


def _vectors(ledger: Ledger, shard: Shard, block: int, pooling: Pooling) -> np.ndarray:
    [file] = (file for file in shard.files if file.block == block)
    return read_vectors(ledger.root, file, pooling)
