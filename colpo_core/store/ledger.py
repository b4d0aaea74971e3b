"""Atomic commits for one dataset, feature set or run.

A ledger is a folder of numbered manifests. A writer stores its files first and then creates the next
manifest, which only one writer can do. Readers see the files that manifests name and no others.

A manifest either adds a shard or restates everything. One that restates is also a fence: its writer then
deletes every file that it does not name, so whoever was still writing has to write again.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import pyarrow as pa

from colpo_core.files import Location
from colpo_core.store.shards import File, Shard, encode, name_damage, read_files
from colpo_core.store.tables import TABLES, Table
from colpo_core.store.workspace import Workspace

T = TypeVar("T")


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

    def after(self, manifest: dict[str, Any], version: int) -> Snapshot:
        shards = tuple(Shard.from_json(shard) for shard in manifest["shards"])
        if "about" in manifest:
            return Snapshot(version, version, shards, manifest["about"])
        return Snapshot(version, self.fence, self.shards + shards, self.about)


@dataclass(frozen=True)
class Ledger:
    workspace: Workspace
    key: str  # "dataset", "feature_set" or "run_id"
    value: str

    @classmethod
    def all(cls, workspace: Workspace, key: str) -> list[Ledger]:
        named = (name.partition("=") for name in (workspace.root / "commits").names())
        return [cls(workspace, key, value) for kind, _, value in named if kind == key]

    @property
    def root(self) -> Location:
        return self.workspace.root

    def snapshot(self) -> Snapshot:
        """What is committed now."""
        numbers = [int(n.removesuffix(".json")) for n in self._folder.names() if n[0].isdigit()]
        manifests = []
        for version in range(max(numbers, default=0), 0, -1):
            manifests.append((json.loads(self._manifest(version).read()), version))
            if "about" in manifests[-1][0]:
                break
        snapshot = Snapshot()
        for manifest, version in reversed(manifests):
            snapshot = snapshot.after(manifest, version)
        return snapshot

    def catch_up(self, snapshot: Snapshot) -> Snapshot:
        """What is committed now, reading only the manifests that `snapshot` has not seen."""
        while True:
            try:
                manifest = json.loads(self._manifest(snapshot.version + 1).read())
            except FileNotFoundError:
                return snapshot
            snapshot = snapshot.after(manifest, snapshot.version + 1)

    def consistently(self, read: Callable[[Snapshot], T], snapshot: Snapshot | None = None) -> T:
        """Read one snapshot's files, starting again if another job's commit deletes them meanwhile."""
        snapshot = snapshot or self.snapshot()
        while True:
            try:
                return read(snapshot)
            except (OSError, pa.ArrowException):
                newer = self.catch_up(snapshot)
                if newer.fence == snapshot.fence:
                    name_damage(self.root, snapshot.files())
                    raise
                snapshot = newer

    def rows(self, snapshot: Snapshot, table: Table, columns: Sequence[str] | None = None) -> pa.Table:
        empty = table.stored.empty_table().select(columns or table.stored.names)
        return pa.concat_tables([empty, *read_files(self.root, snapshot.files(table), columns)])

    def write(self, parts: Iterable[Part], writer: str = "") -> Shard:
        """Store files that nobody sees until a manifest names them."""
        shard, files = uuid4().hex, []
        for table, rows, block in parts:
            below = "" if block is None else f"block={block}/"
            path = f"{self._partition(table)}/{below}{shard}.parquet"
            data = encode(rows.select(table.stored.names).cast(table.stored))
            (self.root / path).write(data)
            files.append(File(table.name, path, len(rows), len(data), zlib.crc32(data), block))
        return Shard(shard, tuple(files), writer)

    def add(self, base: Snapshot, shard: Shard) -> bool:
        """Commit one more shard, unless someone has committed since `base`."""
        return self._commit(base, {"shards": [asdict(shard)]})

    def restate(self, base: Snapshot, shards: Sequence[Shard], about: dict[str, Any] | None) -> bool:
        """Commit `shards` in place of those of `base`, unless someone else has restated since.

        Shards that were added since `base` are kept. Every other file is deleted.
        """
        self.workspace.create()
        while (now := self.catch_up(base)).fence == base.fence:
            kept = (*shards, *now.shards[len(base.shards) :])
            strays = self.strays(Snapshot(shards=kept))  # listed first: later files belong to later commits
            if self._commit(now, {"about": about, "shards": [asdict(shard) for shard in kept]}):
                for path in strays:
                    (self.root / path).delete()
                return True
        return False

    def revise(self, change: Callable[[Snapshot], tuple[Sequence[Shard], dict[str, Any] | None]]) -> None:
        """Restate with the shards and description that `change` makes of the newest snapshot."""
        while not self.consistently(lambda base: self.restate(base, *change(base))):
            pass

    def sweep(self) -> None:
        """Delete what killed jobs left behind, so that plain Parquet readers see no row twice."""
        if self.strays(self.snapshot()):
            self.revise(lambda base: (base.shards, base.about))

    def strays(self, snapshot: Snapshot) -> set[str]:
        folders = [self._partition(table) for table in TABLES.values() if table.partitions[0] == self.key]
        present = {f"{folder}/{file.path}" for folder in folders for file in (self.root / folder).files()}
        return present - {file.path for file in snapshot.files()}

    @property
    def _folder(self) -> Location:
        return self.root / f"commits/{self.key}={self.value}"

    def _manifest(self, version: int) -> Location:
        return self._folder / f"{version:08}.json"

    def _partition(self, table: Table) -> str:
        return f"tables/{table.name}/{self.key}={self.value}"

    def _commit(self, base: Snapshot, manifest: dict[str, Any]) -> bool:
        return self._manifest(base.version + 1).create(json.dumps(manifest).encode())
