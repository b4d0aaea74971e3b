"""Recording a finished run, in the workspace and in MLflow. Every command that makes a run does it here."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.stored import cohort_table
from colpo_core.evaluation.scoring import score
from colpo_core.files import Location
from colpo_core.maintenance.delete import honour_deletions
from colpo_core.models.classifier import Classifier
from colpo_core.models.saving import encode_state
from colpo_core.recipes.schema import Recipe
from colpo_core.registry.loading import RECIPE_FILE
from colpo_core.registry.packaging import package
from colpo_core.registry.runs import Run, flat
from colpo_core.registry.tracking import Tracking
from colpo_core.registry.versions import check_model_name, default_model_name, register
from colpo_core.report.card import CARD_FILE, as_description
from colpo_core.report.findings import Findings
from colpo_core.report.redact import model_without_path, name_without_paths, without_paths
from colpo_core.runs.outcome import Outcome
from colpo_core.runs.predictions import predictions_table
from colpo_core.runs.training_photos import save_training_fingerprints
from colpo_core.store.runs import RunRecord, fold_file, run_folder, write_run
from colpo_core.store.tables import COHORTS, PREDICTIONS


def model_name_for(cohort: Cohort, given: str | None) -> str:
    return check_model_name(given) if given else default_model_name(cohort.name, cohort.target.name)


def reachable_tracking(cohort: Cohort) -> Tracking:
    """Connect to MLflow now, since a server that does not answer is better found before hours of extraction."""
    tracking = Tracking(cohort.workspace)
    tracking.experiment(cohort.name)
    return tracking


def record_run(run: Run, outcome: Outcome, model_name: str = "") -> tuple[str, str]:
    """Store the report, tables and fold models, and register the model. Return its URI and the report's path."""
    experiment, findings = outcome.experiment, outcome.findings
    workspace, settings = experiment.cohort.workspace, recipe_to_log(experiment.recipe, outcome.anonymous)
    if findings and findings.external:
        settings = {"name": settings["name"]}
    tags = lineage(experiment.cohort, experiment.recipe, list(outcome.feature_sets))
    if outcome.parent:
        tags["parent"] = model_without_path(outcome.parent.uri)
    if findings and findings.evaluated:
        tags["evaluated"] = model_without_path(findings.evaluated)
    run.log(settings, flat(outcome.metrics), tags)
    tables = {COHORTS: cohort_table(experiment)}
    if findings:
        _log_details(run, findings)
        tables[PREDICTIONS] = predictions_table(findings.predictions, findings.target)
    for (repeat, fold), state in outcome.fold_states.items():
        fold_file(workspace, run.id, repeat, fold).write(encode_state(state))
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "recipe.yaml").write_text(yaml.safe_dump(settings, sort_keys=False, allow_unicode=True), "utf-8")
        outcome.write_report(folder)
        publish(run, folder, run_folder(workspace, run.id))
    model = (findings.evaluated or "") if findings else ""
    if outcome.model:
        _store_model(run, outcome, outcome.model)
        model = register(run.tracking, model_name, run.id, tags, as_description(outcome.card))
    write_run(workspace, run.id, _run_record(outcome, model), tables)
    honour_deletions(workspace, run.id)
    return model, str(run_folder(workspace, run.id) / "report.html")


def lineage(cohort: Cohort, recipe: Recipe, feature_sets: list[str]) -> dict[str, str]:
    """The tags that lead from a run or a model version back to what made it."""
    also = {"also": ",".join(cohort.extra.dataset.unique())} if len(cohort.extra) else {}
    return also | {
        "dataset": cohort.name,
        "dataset_fingerprint": cohort.fingerprint,
        "target": cohort.target.name,
        "recipe": name_without_paths(recipe.name),
        "feature_sets": ",".join(feature_sets),
        "synthetic": json.dumps(cohort.synthetic),
    }


def recipe_to_log(recipe: Recipe, anonymous: bool) -> dict[str, Any]:
    settings = recipe.model_dump(mode="json")
    return without_paths(settings) if anonymous else settings


def publish(run: Run, folder: Path, kept: Location) -> None:
    """Put a folder's files into the workspace and among the run's artifacts."""
    source = Location.of(folder)
    for file in source.files():
        (kept / file.path).write((source / file.path).read())
    run.add_artifacts(folder)


def _store_model(run: Run, outcome: Outcome, model: Classifier) -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch) / "model"
        package(model, folder, run.id)
        (folder / RECIPE_FILE).write_text(json.dumps(recipe_to_log(outcome.experiment.recipe, anonymous=True)))
        (folder / CARD_FILE).write_text(outcome.card, encoding="utf-8")
        save_training_fingerprints(outcome.experiment.cohort, folder, outcome.parent)
        run.add_artifacts(folder, "model")


def _log_details(run: Run, findings: Findings) -> None:
    """The scores by image and of the baseline, and each fold as a nested run."""
    baseline = {f"baseline_{name}": value for name, value in findings.baseline.items()}
    run.log(metrics=flat(findings.image_metrics, "image_") | baseline | {"overlap": findings.overlap})
    held_out = findings.predictions
    for one in findings.folds:
        if one.fold is None:
            run.log({f"chosen_{name}": value for name, value in one.choices.items()}, history=one.history)
            continue
        rows = held_out[(held_out.repeat == one.repeat) & (held_out.fold == one.fold)]
        metrics = {name: estimate.value for name, estimate in score(rows, findings.target).items()}
        with run.nested(f"repeat {one.repeat}, fold {one.fold}") as nested:
            nested.log({"repeat": one.repeat, "fold": one.fold, **one.choices}, metrics, history=one.history)


def _run_record(outcome: Outcome, model: str) -> RunRecord:
    cohort, findings = outcome.experiment.cohort, outcome.findings
    record = RunRecord(
        cohort.name,
        cohort.fingerprint,
        asdict(outcome.model.target if outcome.model else cohort.target),
        outcome.experiment.recipe.model_dump(mode="json"),
        list(outcome.feature_sets),
        cohort.left_out,
        model,
        trained=outcome.model is not None,
        datasets=list(cohort.everyone.dataset.unique()),
        grades=list(cohort.grades),
        label_notices=list(cohort.notices),
        reserved=cohort.reserved,
        parent=outcome.parent.run_id if outcome.parent else None,
        anonymous=outcome.anonymous,
        label_column=cohort.label_column,
    )
    if not findings:
        return record
    said = {"notices": list(findings.notices), "remarks": list(findings.remarks), "overlap": findings.overlap}
    folds = [asdict(one) for one in findings.folds]
    return replace(record, folds=folds, threshold=findings.threshold, left_out_cases=findings.left_out_cases, **said)  # type: ignore[arg-type]
