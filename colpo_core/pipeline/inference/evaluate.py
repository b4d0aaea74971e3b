"""Scoring a frozen model on patients that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from colpo_core.cohorts.cohort import NO_OTHER_VIEW, Cohort
from colpo_core.cohorts.experiment import Experiment, require_patients
from colpo_core.cohorts.patients import count_patients, grouped
from colpo_core.cohorts.selection import Question, cohort_for_model
from colpo_core.datasets.rows import NONE
from colpo_core.evaluation.intervals import Estimate
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.learners.readings import answer_catalogued
from colpo_core.registry.loading import open_model
from colpo_core.registry.runs import start_run
from colpo_core.report.options import StudyOptions
from colpo_core.runs.camera import camera_notice
from colpo_core.runs.outcome import Reporting, outcome_of
from colpo_core.runs.predictions import require_answers, with_answers
from colpo_core.runs.record import reachable_tracking, record_run
from colpo_core.runs.training_photos import SEEN, require_unseen, seen_by
from colpo_core.store.catalog import read_dataset
from colpo_core.store.workspace import WorkspaceLike, open_workspace
from colpo_core.validation.findings import findings_of, study_of


@dataclass(frozen=True)
class Evaluated:
    run_id: str
    model: str
    report: str
    dataset: str
    target: str
    column: str  # that held the labels
    classes: tuple[str, ...]
    positive: str | None
    ordered: bool
    threshold: float | None
    metrics: dict[str, Estimate]  # by patient
    image_metrics: dict[str, Estimate]
    baseline: dict[str, float]
    overlap: int  # patients left out because the model had seen them
    new_camera: bool  # the photos lie clearly apart from the training photos
    cautions: list[str]
    left_out: dict[str, int]
    declined: dict[str, int]


@cluster.session()
def evaluate(
    model: str,
    dataset: str,
    *,
    target: str | None = None,
    where: str | None = None,
    classes: Sequence[str] = (),
    patient_label: Literal["worst", "drop"] | None = None,
    anonymous: bool = False,
    study: StudyOptions | None = None,
    workspace: WorkspaceLike = None,
) -> Evaluated:
    """Score a model as it is. `target` and `classes` say how this dataset's labels map to the model's classes."""
    opened, reporting = open_workspace(workspace), Reporting(anonymous, study or StudyOptions())
    catalog = read_dataset(opened, dataset)
    with open_model(opened, model) as loaded:
        classifier, recipe, images = loaded.classifier, loaded.class_recipe(), grouped(opened, [catalog])
        require_unseen(seen := seen_by(opened, loaded, catalog, images), images, dataset)
        question = Question(target or classifier.target.name, where, classes, None, patient_label, NONE)
        cohort = cohort_for_model(opened, catalog, images, question, classifier.target, {SEEN: seen})
        cohort = _scorable(cohort.in_views(classifier.views, NO_OTHER_VIEW))
        tracking, _ = reachable_tracking(cohort), study_of(cohort, reporting)
        cases = cohort.cases([column.name for column in classifier.clinical])
        answered = answer_catalogued(classifier, cohort.sources[dataset], cohort.images, cases)
        notice = camera_notice(loaded, dataset, answered.features, cohort.images.fold_group.to_numpy()[answered.sample])

    rows = with_answers(Experiment.testing(cohort, recipe).dealt, answered.answers)
    if classifier.recognises_views:
        cohort = cohort.with_views(
            pd.Series({i: one.view for i, one in zip(rows.image_id, answered.answers, strict=True)})
        )
        rows = rows.assign(view=cohort.images.view)
        cohort = _scorable(cohort.in_views(classifier.views, NO_OTHER_VIEW, recognised=True))
    predictions = rows[rows.path.isin(cohort.images.path)].reset_index(drop=True)
    require_answers(predictions, " ".join(notice or ()))
    experiment, overlap = Experiment.testing(cohort, recipe), count_patients(images[seen])
    notices = (notice,) if notice else ()
    findings = findings_of(experiment, predictions, reporting, evaluated=loaded.uri, overlap=overlap, notices=notices)
    with start_run(tracking, dataset, f"evaluation of {cohort.target.name}") as run:
        _, report = record_run(run, outcome := outcome_of(experiment, findings))
    return Evaluated(
        run_id=run.id,
        model=loaded.uri,
        report=report,
        dataset=dataset,
        target=cohort.target.name,
        column=cohort.label_name,
        classes=cohort.target.classes,
        positive=cohort.target.positive,
        ordered=cohort.target.ordered,
        threshold=classifier.threshold,
        metrics=findings.metrics,
        image_metrics=findings.image_metrics,
        baseline=findings.baseline,
        overlap=overlap,
        new_camera=bool(notice),
        cautions=[" ".join(caution) for caution in outcome.cautions],
        left_out=cohort.left_out,
        declined=findings.declined,
    )


def _scorable(cohort: Cohort) -> Cohort:
    remedy = "Those that the model has seen are left out. Add patients."
    require_patients(cohort.labels, cohort.images.fold_group.to_numpy(), cohort.target, 1, "a score needs", remedy)
    return cohort
