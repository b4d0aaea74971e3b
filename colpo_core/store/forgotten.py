"""Deleted patients, remembered by hash so that no later ingest or running job brings them back."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, fields

from colpo_core.store.ledger import Ledger, Snapshot
from colpo_core.store.workspace import Workspace

EVERY_SITE = "\0"  # in a dataset whose sites share identifiers


@dataclass(frozen=True)
class Forgotten:
    patients: frozenset[str]
    images: frozenset[str]  # hers alone: a photo that another row still used is not listed
    runs: frozenset[str] = frozenset()  # "SUBJECT/RUN_ID", for each run that held rows of a patient or a dataset

    def covers(self, dataset: str, site: str | None, patient: str, image_id: str | None = None) -> bool:
        return image_id in self.images or self.subject(dataset, site, patient) is not None

    def subject(self, dataset: str, site: str | None, patient: str) -> str | None:
        """The hash under which she is remembered, if she is."""
        hashes = (patient_hash(dataset, where, patient) for where in (site, EVERY_SITE) if self.patients)
        return next((one for one in hashes if one in self.patients), None)

    def runs_of(self, subject: str) -> set[str]:
        return {run.removeprefix(f"{subject}/") for run in self.runs if run.startswith(f"{subject}/")}


def patient_hash(dataset: str, site: str | None, patient: str | None) -> str:
    return hashlib.sha256(json.dumps([dataset, site, patient]).encode()).hexdigest()


def in_cohort(subject: str) -> str:
    """Stands for the subject in `Forgotten.runs`, for a run that had her in its cohort."""
    return f"{subject}+cohort"


def read_forgotten(workspace: Workspace) -> Forgotten:
    return _of(_ledger(workspace).snapshot())


def add_forgotten(
    workspace: Workspace, patients: Iterable[str], images: Iterable[str], runs: Iterable[tuple[str, str]] = ()
) -> None:
    """`runs` are pairs of a subject's hash and a run's id."""
    more = {"patients": set(patients), "images": set(images), "runs": {"/".join(pair) for pair in runs}}

    def joined(base: Snapshot) -> tuple[tuple[()], dict[str, list[str]]]:
        return (), {name: sorted(old | more[name]) for name, old in vars(_of(base)).items()}

    _ledger(workspace).revise(joined)


def _ledger(workspace: Workspace) -> Ledger:
    return Ledger(workspace, "forgotten", "patients")


def _of(snapshot: Snapshot) -> Forgotten:
    return Forgotten(*(frozenset((snapshot.about or {}).get(field.name, ())) for field in fields(Forgotten)))
