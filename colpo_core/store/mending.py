"""Dropping what is damaged from a ledger, and no more than has to go with it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from colpo_core.files import Location
from colpo_core.store.ledger import Ledger, Part, Snapshot
from colpo_core.store.shards import File, Shard, damaged
from colpo_core.store.tables import FEATURE_SETS, FINGERPRINTS, NEAR_COPIES, TABLES
from colpo_core.store.workspace import Workspace

Restated = tuple[list[Shard], dict[str, Any] | None]


def every_ledger(workspace: Workspace) -> list[Ledger]:
    """Also those whose first writer was killed before it committed."""
    found = Ledger.all(workspace)
    for table in TABLES.values():
        found += Ledger.all(workspace, folder=f"tables/{table.name}")
    return list(dict.fromkeys(found))


def mend(ledger: Ledger) -> list[Location]:
    """Returns the manifests and files that were damaged or missing."""
    manifests = ledger.manifests.mend()
    while True:
        base = ledger.snapshot()
        bad = damaged(ledger.root, base.files())
        # A file that another job's commit has just deleted is not missing, and that commit makes this one fail.
        salvage = _shards_without if ledger.key in ("feature_set", "reviewed") else _tables_without
        if not bad or ledger.restate(base, *salvage(ledger, base, bad)):
            return [*manifests, *(ledger.root / file.path for file in bad)]


def _shards_without(ledger: Ledger, base: Snapshot, bad: Sequence[File]) -> Restated:
    """A shard's blocks come from one forward pass, so they go together. The other shards stay."""
    lost = set(bad)
    shards = [shard for shard in base.shards if lost.isdisjoint(shard.files)]
    if base.about and not lost.isdisjoint(base.files(FEATURE_SETS)):
        shards.insert(0, ledger.write([Part(FEATURE_SETS, FEATURE_SETS.of([base.about]))]))
    return shards, base.about


def _tables_without(ledger: Ledger, base: Snapshot, bad: Sequence[File]) -> Restated:
    lost = {file.table for file in bad}
    if NEAR_COPIES.name in lost:  # ingest looks for the copies of new fingerprints alone
        lost.add(FINGERPRINTS.name)
    shards = [replace(shard, files=tuple(f for f in shard.files if f.table not in lost)) for shard in base.shards]
    if ledger.key == "dataset" and base.about:
        return shards, {**base.about, "lost": sorted(lost.union(base.about["lost"]))}
    return shards, base.about
