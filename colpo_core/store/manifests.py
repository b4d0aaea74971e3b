"""A ledger's numbered manifests. Each either adds a shard or restates everything."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any
from uuid import uuid4

from colpo_core.files import Location
from colpo_core.store.shards import Damaged, Shard

S3_READS_AT_ONCE = 32


@dataclass(frozen=True)
class Manifest:
    shards: tuple[Shard, ...]
    restates: bool = False
    about: dict[str, Any] | None = None

    def encode(self) -> bytes:
        # The id tells a writer's own manifest from another's that says the same.
        content = json.loads(json.dumps({"id": uuid4().hex, **asdict(self)}))
        return json.dumps({**content, "crc32": _checksum(content)}).encode()

    @classmethod
    def decode(cls, data: bytes, file: Location) -> Manifest:
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            content = json.loads(data)
            if content.pop("crc32") == _checksum(content):
                return cls(tuple(map(Shard.from_json, content["shards"])), content["restates"], content["about"])
        raise Damaged.naming([file])


@dataclass(frozen=True)
class Manifests:
    folder: Location

    def newest(self) -> int:
        found = (re.fullmatch(r"(\d{8,})\.(json|copy)", name) for name in self.folder.names())
        return max((int(match[1]) for match in found if match), default=0)

    def find(self, version: int) -> Manifest | None:
        try:
            return Manifest.decode(self.file(version).read(), self.file(version))
        except FileNotFoundError:
            return None

    def read(self, version: int) -> Manifest:
        if manifest := self.find(version):
            return manifest
        raise Damaged.naming([self.file(version)])

    def current(self, newest: int, read: Callable[[int], Manifest] | None = None) -> list[Manifest]:
        """The last manifest that restates everything, and those after it."""
        found: list[Manifest] = []
        step = 1
        with ThreadPoolExecutor(S3_READS_AT_ONCE) as threads:
            while versions := range(newest - len(found), 0, -1)[:step]:
                for manifest in (threads.map if step > 1 else map)(read or self.read, versions):
                    found.append(manifest)
                    if manifest.restates:
                        return found[::-1]
                step = 1 if self.folder.is_local else S3_READS_AT_ONCE
        return found[::-1]

    def create(self, version: int, manifest: Manifest) -> bool:
        """False if another writer has taken this number."""
        file, data = self.file(version), manifest.encode()
        created = file.create(data)
        if not created:
            with suppress(FileNotFoundError):  # a request that was sent again conflicts with itself
                created = file.read() == data
        if created and manifest.restates:
            # An added shard can be computed again, but nothing else says what a whole ledger holds.
            with suppress(OSError):
                self._copy(version).write(data)
        return created

    def mend(self) -> Sequence[Location]:
        """Replace each current manifest that is damaged with its copy, or with one that adds nothing."""
        mended = {}

        def salvaged(version: int) -> Manifest:
            with suppress(Damaged):
                return self.read(version)
            try:
                mended[version] = Manifest.decode(self._copy(version).read(), self._copy(version))
            except (Damaged, FileNotFoundError):
                mended[version] = Manifest(())
            return mended[version]

        self.current(self.newest(), salvaged)
        for version, manifest in mended.items():
            self.file(version).write(manifest.encode())
        return [self.file(version) for version in sorted(mended)]

    def file(self, version: int) -> Location:
        return self.folder / f"{version:08}.json"

    def _copy(self, version: int) -> Location:
        return self.folder / f"{version:08}.copy"


def _checksum(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content).encode())
