"""Comparing stored runs on the patients that all of them answered."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from colpo_core.datasets.words import counted, quoted
from colpo_core.errors import UserError
from colpo_core.evaluation.intervals import Estimate
from colpo_core.evaluation.splits import link
from colpo_core.registry.runs import flat, start_run
from colpo_core.registry.tracking import Tracking
from colpo_core.report.comparison import Comparison, comparison_cautions, headline, write_comparison
from colpo_core.report.findings import Findings
from colpo_core.report.redact import model_without_path
from colpo_core.report.rendering import PAGE
from colpo_core.report.study import Study
from colpo_core.runs.record import publish
from colpo_core.store.runs import run_folder
from colpo_core.store.workspace import Workspace, WorkspaceLike, open_workspace
from colpo_core.validation.stored import stored_findings

WHO = ["dataset", "site", "patient", "visit"]


@dataclass(frozen=True)
class ComparedRuns:
    run_id: str
    report: str
    summary: str
    cautions: list[str]
    names: dict[str, str]  # what the report calls each run
    patients: int  # or visits, that all answered
    metrics: dict[str, dict[str, Estimate]]  # of each run, on those
    differences: dict[str, dict[str, Estimate]]  # each later run's metrics less the first's
    left_out: list[dict[str, Any]]  # who, and why. Empty if anonymous


def compare_runs(runs: Sequence[str], *, anonymous: bool = False, workspace: WorkspaceLike = None) -> ComparedRuns:
    """Paired differences between runs of `train`, `evaluate` or `score`. The first is the reference."""
    if isinstance(runs, str) or len(set(runs)) < max(2, len(runs)):
        raise UserError("Give --run at least twice, with different runs: --run RUN_ID --run RUN_ID.")
    opened = open_workspace(workspace)
    found = [stored_findings(opened, run_id) for run_id in runs]
    anonymous = anonymous or any(one.anonymous for one in found)
    _require_one_target(runs, found)
    names = [f"{_name(one)} ({run_id[:6]})" for run_id, one in zip(runs, found, strict=True)]
    comparison = Comparison([replace(one, anonymous=anonymous) for one in _numbered_alike(found)], names)
    if not len(comparison.common[0]):
        raise UserError(
            f"No patient was answered by all of these runs, which are on {quoted(one.dataset for one in found)}. "
            "Run `colpo evaluate` or `colpo score` on one dataset, and compare those runs."
        )
    return record_comparison(opened, comparison, runs, runs)


def record_comparison(
    workspace: Workspace, comparison: Comparison, run_ids: Sequence[str], keys: Sequence[str]
) -> ComparedRuns:
    """Store the report in the workspace and in MLflow. `keys` stand for the runs in the result."""
    first = comparison.runs[0]
    with (
        start_run(Tracking(workspace), first.dataset, f"comparison of {first.target.name}") as run,
        TemporaryDirectory() as scratch,
    ):
        run.log({f"run_{number}": run_id for number, run_id in enumerate(run_ids)})
        for number, difference in enumerate(comparison.differences, start=1):
            run.log(metrics=flat(difference, f"run_{number}_gain_"))
        write_comparison(comparison, Path(scratch))
        publish(run, Path(scratch), run_folder(workspace, run.id))
    left_out = comparison.left_out.astype(object).where(comparison.left_out.notna(), None)
    return ComparedRuns(
        run.id,
        str(run_folder(workspace, run.id) / PAGE),
        headline(comparison),
        [" ".join(caution) for caution in comparison_cautions(comparison)],
        dict(zip(keys, comparison.names, strict=True)),
        comparison.common[0].case_count,
        dict(zip(keys, comparison.metrics, strict=True)),
        dict(zip(keys[1:], comparison.differences, strict=True)),
        [] if first.anonymous else left_out.to_dict("records"),
    )


def _name(findings: Findings) -> str:
    return model_without_path(findings.evaluated) if findings.evaluated else findings.recipe_name


def _require_one_target(run_ids: Sequence[str], found: Sequence[Findings]) -> None:
    if len({(one.target.classes, one.target.positive) for one in found}) > 1:
        told = "; ".join(
            f"{run_id} tells {quoted(one.target.classes)}"
            + f' with "{one.target.positive}" positive' * bool(one.target.positive)
            for run_id, one in zip(run_ids, found, strict=True)
        )
        raise UserError(f"The runs answer different questions: {told}. Compare runs with the same classes.")


def _numbered_alike(found: Sequence[Findings]) -> list[Findings]:
    """Each run numbers its cases and fold groups itself. Join those that name the same patient and visit."""
    rows = pd.concat([one.images.assign(run=number) for number, one in enumerate(found)], ignore_index=True)

    def joined(column: str, who: list[str]) -> np.ndarray:
        own, named = (rows.groupby(keys, dropna=False).ngroup().to_numpy() for keys in (["run", column], who))
        return link(2 * len(rows), np.c_[own, len(rows) + named])[own]

    rows = rows.assign(case=joined("case_id", WHO), group=joined("fold_group", WHO[:-1]))
    if differing := int((rows.groupby("case").label.nunique() > 1).sum()):
        raise UserError(
            f"The runs have different labels for {counted(differing, found[0].unit)}, so their scores do not compare. "
            "They have other targets, or the labels were changed in between. Run the earlier one again."
        )

    def renumbered(number: int, findings: Findings) -> Findings:
        new = rows[rows.run == number].drop_duplicates("case_id").set_index("case_id")
        cohort, predictions = (
            one.assign(case_id=one.case_id.map(new.case), fold_group=one.case_id.map(new.group))
            for one in (findings.cohort, findings.predictions)
        )
        known = {name: getattr(findings.study, name) for name in ("grade", "unverified")}
        moved = {name: one.reindex(new.index).set_axis(new.case) for name, one in known.items() if one is not None}
        study = Study(**{name: one[~one.index.duplicated()] for name, one in moved.items()})
        return replace(findings, cohort=cohort, predictions=predictions, study=study)

    return [renumbered(number, findings) for number, findings in enumerate(found)]
