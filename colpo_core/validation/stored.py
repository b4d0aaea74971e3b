"""Writing a run's study report again from its stored predictions, with no training."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.cohorts.stored import stored_experiment
from colpo_core.datasets.words import value_key
from colpo_core.errors import UserError
from colpo_core.evaluation.intervals import Estimate
from colpo_core.evaluation.scoring import with_mean_of_case
from colpo_core.evaluation.target import Target
from colpo_core.files import Location
from colpo_core.maintenance.delete import honour_deletions
from colpo_core.report.cautions import Caution, cautions
from colpo_core.report.findings import Findings, FoldSummary
from colpo_core.report.headline import headline
from colpo_core.report.kept import read_kept
from colpo_core.report.options import StudyOptions
from colpo_core.report.page import summary, write_report
from colpo_core.report.rendering import FIGURES, PAGE, TABLES, WORD_FILE
from colpo_core.runs.outcome import Reporting
from colpo_core.store.runs import read_run, run_folder
from colpo_core.store.tables import PREDICTIONS
from colpo_core.store.workspace import Workspace, WorkspaceLike, open_workspace
from colpo_core.validation.findings import findings_of

Metrics = dict[str, Estimate]


@dataclass(frozen=True)
class Reported:
    run_id: str
    report: str
    word: str
    dataset: str
    target: str
    classes: tuple[str, ...]
    positive: str | None
    summary: list[str]  # the first screen's sentences
    cautions: list[str]
    metrics: Metrics  # by patient
    clinical_only: Metrics | None
    subgroups: dict[str, dict[str, Metrics]]  # by column and value
    columns: dict[str, Metrics]  # for each subgroup's column, its AUROC alone and the model's within its levels
    readers: dict[str, Metrics]
    less_readers: dict[str, Metrics]  # the model's metrics less each reader's, paired
    left_out: dict[str, int]  # images, by reason

    @classmethod
    def of(cls, run_id: str, folder: Location, findings: Findings) -> Reported:
        target, subgroups = findings.target, findings.subgroups
        return cls(
            run_id,
            str(folder / PAGE),
            str(folder / WORD_FILE),
            findings.dataset,
            target.name,
            target.classes,
            target.positive,
            [headline(findings), *summary(findings, most=None)],
            [" ".join(caution) for caution in cautions(findings)],
            findings.metrics,
            findings.clinical_metrics,
            {name: dict(zip(one.groups.names, one.groups.metrics, strict=True)) for name, one in subgroups.items()},
            {name: one.aurocs for name, one in subgroups.items()},
            {name: one.metrics for name, one in findings.readers.items()},
            {name: one.differences for name, one in findings.readers.items()},
            findings.left_out,
        )


def study_report(
    run_id: str,
    *,
    study: StudyOptions | None = None,
    grade: str | None = None,
    anonymous: bool = False,
    workspace: WorkspaceLike = None,
) -> Reported:
    """Write a run's report anew, with the dataset's present labels as subgroups and readers.

    It replaces the stored one and keeps its gallery. An anonymous report of a run that was not goes into a folder of
    its own, which can be shared whole.
    """
    opened = open_workspace(workspace)
    findings, folder = stored_findings(opened, run_id, study, grade), run_folder(opened, run_id)
    kept = read_kept(folder)
    if anonymous and not findings.anonymous:
        findings, folder = replace(findings, anonymous=True), folder / "anonymous"
    findings = replace(findings, site_probe=kept.site_probe)
    with TemporaryDirectory() as scratch:
        write_report(findings, Path(scratch), kept=kept)
        _replace_files(Location.of(scratch), folder)
    honour_deletions(opened, run_id)
    return Reported.of(run_id, folder, findings)


def stored_findings(
    workspace: Workspace, run_id: str, study: StudyOptions | None = None, grade: str | None = None
) -> Findings:
    record, table = read_run(workspace, run_id, PREDICTIONS)
    if not len(table):
        raise UserError(
            f"Run {run_id} has no scored predictions of classes: it answered unlabelled photos or trained a "
            "segmentation head, or its patients were deleted. Name a run of `colpo train`, `evaluate` or `score`."
        )
    experiment = stored_experiment(workspace, run_id)[1]
    cohort = experiment.cohort
    grades = (grade,) if grade else tuple(name for name in cohort.grades if name in cohort.columns)
    cohort = replace(cohort, grades=grades, label_column=record.label_column, notices=())
    findings = findings_of(
        replace(experiment, cohort=cohort),
        _predictions(table, cohort.target),
        Reporting(record.anonymous, study or StudyOptions()),
        folds=[FoldSummary(**one) for one in record.folds],
        evaluated=None if record.trained else record.model or None,
        external=not (record.trained or record.model),
        overlap=record.overlap,
        remarks=tuple(record.remarks),
    )
    if not len(findings.first_cases):
        raise UserError(f"Every patient that run {run_id} answered has been deleted, so there is nothing to report.")
    changed = () if record.label_notices else _changed_labels(findings, cohort.label_name)
    notices = (*((claim, grounds) for claim, grounds in record.notices), *changed)
    return replace(findings, notices=notices, left_out_cases=record.left_out_cases)


def _predictions(table: pa.Table, target: Target) -> pd.DataFrame:
    def arrays(name: str) -> list[np.ndarray | None]:
        values = np.column_stack([pc.map_lookup(table[name], one, "first").to_numpy() for one in target.classes])
        return [row if known else None for row, known in zip(values, ~np.isnan(values[:, 0]), strict=True)]

    names = ["probabilities", "case_probabilities"]
    rows = table.drop_columns(names).to_pandas().assign(**{name: arrays(name) for name in names})
    return rows if rows.case_probabilities.notna().any() else with_mean_of_case(rows)  # format 1 lacks them


def _changed_labels(findings: Findings, column: str) -> Iterator[Caution]:
    if column not in findings.study.columns:
        return
    target, cases = findings.target, findings.images.drop_duplicates("case_id")
    class_of = {value_key(value): name for value, name in target.grouping.items()}
    values = findings.study.columns[column].reindex(cases.case_id)
    now = values.map({value: class_of.get(value_key(value)) for value in values.cat.categories}).astype(object)
    if (now.notna() & (now != cases.label.to_numpy())).any():
        yield (
            "Labels have changed since the run.",
            "The dataset now gives some of these patients another class. This report scores the labels that the run "
            "had: run it again to use the new ones.",
        )


def _replace_files(source: Location, folder: Location) -> None:
    """Tables and figures of earlier options go, so that the folder holds one report."""
    written = {file.path for file in source.files()}
    for path in written:
        (folder / path).write((source / path).read())
    for path in [f"{name}/{file.path}" for name in (FIGURES, TABLES) for file in (folder / name).files()]:
        if path not in written:
            (folder / path).delete()
