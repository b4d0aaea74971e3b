"""Scoring a frozen model on patients that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Literal

import numpy as np
from mlflow.models import Model

from colpo_core.cohorts.cohort import Question, labelled
from colpo_core.cohorts.experiment import require_patients
from colpo_core.cohorts.patients import count_patients, grouped, label_columns, label_name
from colpo_core.datasets.targets import GROUPING, in_order, resolve_target
from colpo_core.datasets.words import quoted, value_key
from colpo_core.errors import UserError
from colpo_core.evaluation.scoring import Estimate
from colpo_core.evaluation.target import Target
from colpo_core.maintenance.delete import honour_deletions
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.inference.answers import answers_for
from colpo_core.pipeline.inference.predict import open_model
from colpo_core.pipeline.training.memory import read_recipe, seen_by
from colpo_core.pipeline.training.record import keep_report
from colpo_core.pipeline.training.results import stored, with_answers
from colpo_core.pipeline.training.train import reachable_tracking
from colpo_core.registry.runs import start_run
from colpo_core.report.findings import Findings
from colpo_core.report.redact import model_without_path
from colpo_core.store.catalog import read_dataset
from colpo_core.store.runs import RunRecord, write_run
from colpo_core.store.workspace import WorkspaceLike, open_workspace


@dataclass(frozen=True)
class Evaluated:
    run_id: str
    model: str
    report: str
    dataset: str
    target: str
    metrics: dict[str, Estimate]  # by patient
    image_metrics: dict[str, Estimate]
    baseline: dict[str, float]
    overlap: int  # patients left out because the model had seen them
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
    workspace: WorkspaceLike = None,
) -> Evaluated:
    """Score a model as it is. `target` and `classes` say how this dataset's labels map to the model's classes."""
    opened = open_workspace(workspace)
    catalog = read_dataset(opened, dataset)
    with open_model(opened, model) as (classifier, found):
        images, recipe, known = grouped(catalog), read_recipe(found.folder), classifier.target
        seen = seen_by(opened, found.folder, str(Model.load(found.folder).run_id), catalog, images)
        if seen.all():
            raise UserError(
                f"The model has seen all {count_patients(images)} patients of {dataset}. Evaluate it on others, "
                "or keep patients aside with `colpo reserve` and train again."
            )
        name = label_name(target or known.name, label_columns(catalog), dataset, " Choose one with --target.")
        question = Question(name, where, classes, None, patient_label)
        classes_of = partial(_model_classes, known, classes)
        cohort = labelled(opened, catalog, images, question, classes_of, (seen, "the model has seen the patient"))
        cohort = cohort.in_views(recipe.views, "The model was trained on no other.")
        require_patients(
            cohort.labels,
            cohort.images.fold_group.to_numpy(),
            known,
            1,
            "a score needs",
            "Those that the model has seen are left out. Add patients.",
        )
        tracking, values = reachable_tracking(cohort), cohort.values([column.name for column in classifier.clinical])
        answers, _ = answers_for(classifier, cohort.photos, cohort.files, values)

    rows = cohort.images.assign(repeat=0, fold=0, dataset=dataset)
    predictions = with_answers(rows, answers, np.nan if classifier.threshold is None else classifier.threshold)
    uri, overlap, synthetic = found.uri, count_patients(images[seen]), catalog.description.synthetic
    findings = Findings(
        dataset, synthetic, known, recipe, rows, cohort.left_out, predictions, [], None, anonymous, uri, overlap
    )
    with start_run(tracking, dataset, f"evaluation of {known.name}") as run:
        run.log(
            metrics={"overlap": overlap},
            tags={"dataset": dataset, "dataset_fingerprint": cohort.fingerprint, "evaluated": model_without_path(uri)},
        )
        report = keep_report(run, findings, opened)
        record = RunRecord(
            dataset,
            cohort.fingerprint,
            asdict(known),
            recipe.model_dump(mode="json"),
            [],
            cohort.left_out,
            uri,
            trained=False,
        )
        write_run(opened, run.id, record, stored(findings))
        honour_deletions(opened, run.id)
    scores = findings.metrics, findings.image_metrics, findings.baseline
    return Evaluated(run.id, uri, report, dataset, known.name, *scores, overlap, cohort.left_out, findings.declined)


def _model_classes(
    target: Target, classes: Sequence[str], name: str, counts: dict[str, int]
) -> tuple[Target, dict[str, str]]:
    """Values are grouped as they were in training, unless the user groups them."""
    meant = {
        value_key(value): group for value, group in [*((one, one) for one in target.classes), *target.grouping.items()]
    }
    if classes:
        asked, groups = resolve_target(name, counts, None, classes)
        named = {value_key(one): one for one in target.classes}
        if strange := [one for one in asked.classes if value_key(one) not in named]:
            raise UserError(f"The model has no class {quoted(strange)}. Name its classes: {quoted(target.classes)}.")
        return target, {value: named[value_key(group)] for value, group in groups.items()}
    class_of = {value: meant[value_key(value)] for value in counts if value_key(value) in meant}
    if set(class_of.values()) != set(target.classes):
        raise UserError(
            f'The model tells {quoted(target.classes)}, but "{name}" has {quoted(in_order(counts))} here. '
            f"Say which values are which class with {GROUPING}."
        )
    return target, class_of
