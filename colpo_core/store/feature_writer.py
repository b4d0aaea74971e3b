"""Committing vectors so that none is stored twice, whoever else is writing."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.store.features import joined, read_keys
from colpo_core.store.forgotten import read_forgotten
from colpo_core.store.ledger import Ledger, Part, Snapshot
from colpo_core.store.shards import Shard


class FeatureWriter:
    """One worker's writer, for vectors that were missing in the `planned` snapshot.

    A job hands each vector out once, so its workers skip each other's shards, which carry the job's tag.
    Work that is handed out again may have been committed after all: it gets a tag of its own.
    """

    def __init__(self, ledger: Ledger, planned: Snapshot) -> None:
        self.ledger, self.snapshot = ledger, planned
        self.checked = {shard.id for shard in planned.shards}
        self.stored: set[str] = set()
        self.forgotten: frozenset[str] = frozenset()
        self.forgotten_at: int | None = None  # the fence

    def is_new(self, keys: pa.Table, writer: str) -> np.ndarray:
        """Which of these nobody has committed since the job was planned, and belong to no deleted patient."""
        self.snapshot = self.ledger.consistently(
            lambda now: self._check(now, writer), self.ledger.catch_up(self.snapshot)
        )
        if self.forgotten_at != self.snapshot.fence:  # a deletion lists her images first, and then sets a fence
            self.forgotten, self.forgotten_at = read_forgotten(self.ledger.workspace).images, self.snapshot.fence
        if not (self.stored or self.forgotten):
            return np.ones(len(keys), bool)
        pairs = zip(joined(keys).to_pylist(), keys["image_id"].to_pylist(), strict=True)
        return np.array([key not in self.stored and image_id not in self.forgotten for key, image_id in pairs], bool)

    def commit(self, parts: Sequence[Part], writer: str) -> None:
        shard: Shard | None = None
        written = None
        while (new := self.is_new(parts[0].rows, writer)).any():
            if written != (state := (self.snapshot.fence, new.sum())):
                self._discard(shard)
                shard = written = None
                with suppress(FileNotFoundError):  # a fence deleted a file before it was complete
                    fresh = parts if new.all() else [p._replace(rows=pc.filter(p.rows, new)) for p in parts]
                    shard = self.ledger.write(fresh, writer, side_by_side=True)
                    written = state
            if shard and self.ledger.add(self.snapshot, shard):
                return
        self._discard(shard)

    def _check(self, now: Snapshot, writer: str) -> Snapshot:
        others = [shard for shard in now.shards if shard.id not in self.checked and shard.writer != writer]
        if others:
            self.stored.update(joined(read_keys(self.ledger, others)).to_pylist())
            self.checked.update(shard.id for shard in others)
        return now

    def _discard(self, shard: Shard | None) -> None:
        if shard:
            self.ledger.remove(file.path for file in shard.files)
