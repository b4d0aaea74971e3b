"""Deleted patients, remembered by hash so that no later ingest brings them back."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from colpo_core.store.ledger import Ledger, Snapshot
from colpo_core.store.workspace import Workspace


@dataclass(frozen=True)
class Forgotten:
    patients: frozenset[str]
    images: frozenset[str]  # hers alone: a photo that another row still used is not listed

    def covers(self, dataset: str, site: str | None, patient: str, image_id: str | None = None) -> bool:
        return image_id in self.images or (
            bool(self.patients) and patient_hash(dataset, site, patient) in self.patients
        )


def patient_hash(dataset: str, site: str | None, patient: str) -> str:
    return hashlib.sha256(json.dumps([dataset, site, patient]).encode()).hexdigest()


def read_forgotten(workspace: Workspace) -> Forgotten:
    return _of(_ledger(workspace).snapshot())


def add_forgotten(workspace: Workspace, patients: Iterable[str], images: Iterable[str]) -> None:
    more = Forgotten(frozenset(patients), frozenset(images))

    def joined(base: Snapshot) -> tuple[tuple[()], dict[str, list[str]]]:
        old = _of(base)
        return (), {
            "patients": sorted(old.patients | more.patients),
            "images": sorted(old.images | more.images),
        }

    _ledger(workspace).revise(joined)


def _ledger(workspace: Workspace) -> Ledger:
    return Ledger(workspace, "forgotten", "patients")


def _of(snapshot: Snapshot) -> Forgotten:
    about = snapshot.about or {}
    return Forgotten(frozenset(about.get("patients", ())), frozenset(about.get("images", ())))
