"""Committing vectors so that none is stored twice, whoever else is writing."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.store.features import joined, read_keys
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

    def is_new(self, keys: pa.Table, writer: str) -> np.ndarray:
        """Which of these nobody has committed since the job was planned."""
        self.snapshot = self.ledger.consistently(
            lambda now: self._check(now, writer), self.ledger.catch_up(self.snapshot)
        )
        return np.array([key not in self.stored for key in joined(keys).to_pylist()], bool)

    def commit(self, parts: Sequence[Part], writer: str) -> None:
        shard: Shard | None = None
        written = None
        while (new := self.is_new(parts[0].rows, writer)).any():
            if written != (state := (self.snapshot.fence, new.sum())):
                self._discard(shard)
                shard = written = None
                with suppress(FileNotFoundError):  # a fence deleted a file before it was complete
                    shard = self.ledger.write([p._replace(rows=pc.filter(p.rows, new)) for p in parts], writer)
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
        if shard and shard not in self.snapshot.shards:  # S3 can report a conflict for a write that it took
            for file in shard.files:
                (self.ledger.root / file.path).delete()
