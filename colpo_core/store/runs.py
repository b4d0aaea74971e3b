"""What the workspace keeps of a run: its cohort, its held-out predictions and how to repeat it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa

from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.store.erasure import erase_forgotten
from colpo_core.store.ledger import Ledger, Part
from colpo_core.store.tables import Table
from colpo_core.store.workspace import Workspace


@dataclass(frozen=True)
class RunRecord:
    """Old versions stay in the ledger: keep patients out of it."""

    dataset: str
    fingerprint: str  # of the cohort
    target: dict[str, Any]
    recipe: dict[str, Any]  # with its precision resolved
    feature_sets: list[str]
    left_out: dict[str, int]  # images, by reason
    model: str  # the registered version's URI
    trained: bool = True  # False for an evaluation of a frozen model
    # Runs of format 1 lack the rest.
    datasets: list[str] = field(default_factory=list)  # all that gave rows; `dataset` joins the scored ones with "+"
    label_column: str | None = None  # that held the labels, where it may not be named as the target
    grades: list[str] = field(default_factory=list)  # the columns that the model was fitted to
    parent: str | None = None  # the run of the model that was adapted
    anonymous: bool = False
    reserved: int = 0  # patients
    overlap: int = 0  # patients left out because the model had seen them
    left_out_cases: dict[str, int] | None = None  # by reason
    threshold: float | None = None
    folds: list[dict[str, Any]] = field(default_factory=list)  # each fit's repeat, fold, choices and history
    notices: list[Any] = field(default_factory=list)  # each a claim and its grounds
    label_notices: list[Any] = field(default_factory=list)  # those of them that concern the cohort
    remarks: list[str] = field(default_factory=list)  # sentences for the methods


def run_ledger(workspace: Workspace, run_id: str) -> Ledger:
    if not re.fullmatch(r"\w+", run_id):
        raise UserError(f'"{run_id}" is not a run id. `colpo sql "SELECT DISTINCT run_id FROM cohorts"` lists them.')
    return Ledger(workspace, "run_id", run_id)


def run_folder(workspace: Workspace, run_id: str) -> Location:
    """Holds the report, its figures and the fold models."""
    return workspace.root / f"runs/{run_id}"


def fold_file(workspace: Workspace, run_id: str, repeat: int, fold: int) -> Location:
    """What the model that did not see this fold learned."""
    return run_folder(workspace, run_id) / f"folds/{repeat}-{fold}.safetensors"


def write_run(workspace: Workspace, run_id: str, record: RunRecord, rows: Mapping[Table, pa.Table]) -> None:
    ledger = run_ledger(workspace, run_id)
    ledger.revise(lambda _: ([ledger.write(Part(*item) for item in rows.items())], asdict(record)))
    erase_forgotten(ledger)


def read_run(workspace: Workspace, run_id: str, table: Table) -> tuple[RunRecord, pa.Table]:
    ledger = run_ledger(workspace, run_id)
    about, rows = ledger.consistently(lambda snapshot: (snapshot.about, ledger.rows(snapshot, table)))
    if about is None:
        raise UserError(
            f"The workspace {workspace.root} has no run {run_id}. `colpo models` lists runs with their models."
        )
    return RunRecord(**about), rows


def records(workspace: Workspace) -> dict[str, RunRecord]:
    found = {ledger.value: ledger.snapshot().about for ledger in Ledger.all(workspace, "run_id")}
    return {run_id: RunRecord(**about) for run_id, about in found.items() if about}
