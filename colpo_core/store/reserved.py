"""Test patients whom training may not touch, remembered by their photos and by a hash of who they are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from colpo_core.store.ledger import Ledger, Snapshot
from colpo_core.store.workspace import Workspace


@dataclass(frozen=True)
class Reserved:
    patients: frozenset[str]
    images: frozenset[str]


def read_reserved(workspace: Workspace) -> Reserved:
    """Of all datasets together, since one folder may be ingested under two names."""
    found = [ledger.snapshot().about or {} for ledger in Ledger.all(workspace, "reserved")]
    return Reserved(*(frozenset().union(*(one.get(key, ()) for one in found)) for key in ("patients", "images")))


def add_reserved(workspace: Workspace, dataset: str, patients: Iterable[str], images: Iterable[str]) -> None:
    more = {"patients": set(patients), "images": set(images)}

    def joined(base: Snapshot) -> tuple[tuple[()], dict[str, list[str]]]:
        return (), {key: sorted(values.union((base.about or {}).get(key, ()))) for key, values in more.items()}

    Ledger(workspace, "reserved", dataset).revise(joined)


def release_reserved(workspace: Workspace, dataset: str) -> None:
    Ledger(workspace, "reserved", dataset).revise(lambda _: ((), None))
