"""Replacing a feature set's shards: to join small ones, or to take images out."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.store.features import key_files, read_keys
from colpo_core.store.ledger import Ledger, Part, Snapshot
from colpo_core.store.shards import Shard, read_files
from colpo_core.store.tables import FEATURES

SHARD_BYTES = 128 * 2**20
ROUNDS = 8  # commits of a compaction: each frees what it replaced, so only this share stands twice on the disk


def compact_shards(ledger: Ledger, most_bytes: int = SHARD_BYTES) -> None:
    groups = len(_small_groups(ledger.snapshot().shards, most_bytes))
    each = math.ceil(groups / ROUNDS)

    def joined(base: Snapshot) -> tuple[list[Shard], dict[str, Any] | None]:
        chosen = _small_groups(base.shards, most_bytes)[:each]
        replaced = {shard.id for group in chosen for shard in group}
        kept = [shard for shard in base.shards if shard.id not in replaced]
        return kept + [ledger.write(_blocks(ledger, group)) for group in chosen], base.about

    for _ in range(0, groups, each or 1):
        ledger.revise(joined)
    ledger.sweep()


def stored_images(ledger: Ledger) -> set[str]:
    keys = ledger.consistently(lambda snapshot: read_keys(ledger, snapshot.shards, ["image_id"]))
    return set(keys["image_id"].unique().to_pylist())


def drop_images(ledger: Ledger, image_ids: set[str] | frozenset[str]) -> None:
    """Take out every vector of these images."""
    if held := stored_images(ledger) & image_ids:
        ledger.revise(partial(_without, ledger, pa.array(list(held), pa.string())))


def _without(ledger: Ledger, image_ids: pa.Array, base: Snapshot) -> tuple[list[Shard], dict[str, Any] | None]:
    dropped = pc.is_in(read_keys(ledger, base.shards, ["image_id"])["image_id"], image_ids).to_numpy()
    ends = np.cumsum([sum(file.rows for file in key_files([shard])) for shard in base.shards], dtype=int)
    shards = []
    for shard, drop in zip(base.shards, np.split(dropped, ends), strict=False):
        if not drop.any():
            shards.append(shard)
        elif not drop.all():
            shards.append(
                ledger.write(part._replace(rows=part.rows.filter(~drop)) for part in _blocks(ledger, [shard]))
            )
    return shards, base.about


def _small_groups(shards: Sequence[Shard], most_bytes: int) -> list[list[Shard]]:
    groups: list[list[Shard]] = []
    room = 0
    for shard in shards:
        size = sum(file.size for file in shard.files)
        if key_files([shard]) and size <= most_bytes // 2:
            if size > room:
                groups.append([])
                room = most_bytes
            groups[-1].append(shard)
            room -= size
    return [group for group in groups if len(group) > 1]


def _blocks(ledger: Ledger, shards: Sequence[Shard]) -> Iterator[Part]:
    """The shards' rows together, one block in memory at a time."""
    for block in (file.block for file in shards[0].files):
        files = [file for shard in shards for file in shard.files if file.block == block]
        yield Part(FEATURES, pa.concat_tables(read_files(ledger.root, files)), block)
