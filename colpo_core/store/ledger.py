"""Atomic commits for one dataset, feature set or run.

A ledger is a folder of numbered manifests. A writer stores its files first and then creates the next
manifest, which only one writer can do. Readers see the files that manifests name and no others.

A manifest either adds a shard or restates everything. One that restates is also a fence: its writer then
deletes every file that it does not name, so whoever was still writing has to write again.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import pyarrow as pa

from colpo_core.files import Location
from colpo_core.store.manifests import Manifest, Manifests
from colpo_core.store.shards import File, Shard, encode, find_spans, name_damage, read_files, readers
from colpo_core.store.tables import TABLES, Table
from colpo_core.store.workspace import Workspace

T = TypeVar("T")

_WRITERS = 4
MOST_MANIFESTS = 64  # that a finished job leaves for every reader to go through


class Part(NamedTuple):
    """The rows of one file to be."""

    table: Table
    rows: pa.Table
    block: int | None = None


@dataclass(frozen=True)
class Snapshot:
    version: int = 0
    fence: int = 0  # the version that last restated everything
    shards: tuple[Shard, ...] = ()
    about: dict[str, Any] | None = None  # None before the first commit, and after deletion

    def files(self, table: Table | None = None) -> list[File]:
        return [f for shard in self.shards for f in shard.files if table is None or f.table == table.name]

    def after(self, manifests: Iterable[Manifest]) -> Snapshot:
        version, fence, shards, about = self.version, self.fence, list(self.shards), self.about
        for manifest in manifests:
            version += 1
            if manifest.restates:
                fence, shards, about = version, [], manifest.about
            shards += manifest.shards
        return Snapshot(version, fence, tuple(shards), about)


@dataclass(frozen=True)
class Ledger:
    workspace: Workspace
    key: str  # such as "dataset", "feature_set" or "run_id"
    value: str

    @classmethod
    def all(cls, workspace: Workspace, key: str | None = None, folder: str = "commits") -> list[Ledger]:
        named = (name.partition("=") for name in (workspace.root / folder).names() if not name.startswith("."))
        return [cls(workspace, kind, value) for kind, _, value in named if value and key in (None, kind)]

    @property
    def root(self) -> Location:
        return self.workspace.root

    @property
    def manifests(self) -> Manifests:
        return Manifests(self.root / f"commits/{self.key}={self.value}")

    def snapshot(self) -> Snapshot:
        """What is committed now."""
        newest = self.manifests.newest()
        current = self.manifests.current(newest)
        return Snapshot(newest - len(current)).after(current)

    def catch_up(self, snapshot: Snapshot) -> Snapshot:
        """What is committed now, reading only the manifests that `snapshot` has not seen."""
        newer: list[Manifest] = []
        while manifest := self.manifests.find(snapshot.version + len(newer) + 1):
            newer.append(manifest)
        return snapshot.after(newer)

    def consistently(self, read: Callable[[Snapshot], T], snapshot: Snapshot | None = None) -> T:
        """Read one snapshot's files, starting again if another job's commit deletes them meanwhile."""
        snapshot = snapshot or self.snapshot()
        while True:
            try:
                return read(snapshot)
            except (OSError, pa.ArrowException, UnicodeDecodeError):
                newer = self.catch_up(snapshot)
                if newer.fence == snapshot.fence:
                    name_damage(self.root, snapshot.files())
                    raise
                snapshot = newer

    def rows(self, snapshot: Snapshot, table: Table, columns: Sequence[str] | None = None) -> pa.Table:
        empty = table.stored.empty_table().select(columns or table.stored.names)
        return pa.concat_tables([empty, *read_files(self.root, snapshot.files(table), columns)])

    def write(self, parts: Iterable[Part], writer: str = "", side_by_side: bool = False) -> Shard:
        """Store files that nobody sees until a manifest names them. `side_by_side` holds all parts in memory."""
        self.workspace.create()
        shard, paths = uuid4().hex, []

        def store(part: Part) -> File:
            table, rows, block = part
            below = "" if block is None else f"block={block}/"
            paths.append(path := f"{self._partition(table)}/{below}{shard}.parquet")
            data = encode(rows := rows.select(table.stored.names).cast(table.stored))
            (self.root / path).write(data)
            return File(table.name, path, len(rows), len(data), zlib.crc32(data), block, find_spans(rows, data))

        try:
            with ThreadPoolExecutor(_WRITERS) as threads:
                return Shard(shard, tuple((threads.map if side_by_side else map)(store, parts)), writer)
        except OSError:  # on a full disk, the next attempt needs this room
            self.remove(paths)
            raise

    def remove(self, paths: Iterable[str]) -> None:
        """Delete files that no manifest names any longer, or ever will."""
        with ThreadPoolExecutor(readers(self.root)) as threads:
            list(threads.map(lambda path: (self.root / path).delete(), paths))

    def add(self, base: Snapshot, shard: Shard) -> bool:
        """Commit one more shard, unless someone has committed since `base`."""
        return self.manifests.create(base.version + 1, Manifest((shard,)))

    def restate(self, base: Snapshot, shards: Sequence[Shard], about: dict[str, Any] | None) -> bool:
        """Commit `shards` in place of those of `base`, unless someone else has restated since.

        Shards that were added since `base` are kept. Every other file is deleted.
        """
        self.workspace.create()
        while (now := self.catch_up(base)).fence == base.fence:
            kept = (*shards, *now.shards[len(base.shards) :])
            strays = self.strays(Snapshot(shards=kept))  # listed first: later files belong to later commits
            if self.manifests.create(now.version + 1, Manifest(kept, True, about)):
                self.remove(strays)
                return True
        return False

    def revise(self, change: Callable[[Snapshot], tuple[Sequence[Shard], dict[str, Any] | None]]) -> None:
        """Restate with the shards and description that `change` makes of the newest snapshot."""
        while not self.consistently(lambda base: self.restate(base, *change(base))):
            pass

    def fence(self) -> None:
        """Restate what is there, so that every writer in flight looks again before it commits."""
        self.revise(lambda base: (base.shards, base.about))

    def sweep(self) -> int:
        """Delete what killed jobs left behind, so that plain Parquet readers see no row twice. Returns how many."""
        if self.workspace.is_read_only:
            return 0
        now = self.snapshot()
        strays = self.strays(now)
        if strays or now.version - now.fence > MOST_MANIFESTS:
            self.fence()
        return len(strays)

    def strays(self, snapshot: Snapshot) -> set[str]:
        folders = [self._partition(table) for table in TABLES.values() if table.partitions[0] == self.key]
        present = (f"{folder}/{file.path}" for folder in folders for file in (self.root / folder).files())
        # On macOS and Windows, the datasets "a" and "A" are one folder.
        named = {file.path.casefold() for file in snapshot.files()}
        return {path for path in present if path.casefold() not in named}

    def _partition(self, table: Table) -> str:
        return f"tables/{table.name}/{self.key}={self.value}"
