"""Keeping a finished cross-validation: its report, its tables, its MLflow run and its model."""

import json
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from colpo_core.evaluation.scoring import score
from colpo_core.files import Location
from colpo_core.models.saving import encode_state
from colpo_core.pipeline.learner import Learner, Validated
from colpo_core.pipeline.results import stored
from colpo_core.registry.packaging import package
from colpo_core.registry.runs import Run, flat
from colpo_core.registry.versions import register
from colpo_core.report.findings import Findings
from colpo_core.report.page import write_report
from colpo_core.store.runs import RunRecord, fold_file, run_folder, write_run


def lineage(learner: Learner) -> dict[str, str]:
    """The tags that lead from a run or a model version back to what made it."""
    cohort = learner.cohort
    return {
        "dataset": cohort.photos.dataset,
        "dataset_fingerprint": cohort.fingerprint,
        "target": cohort.target.name,
        "recipe": learner.recipe.name,
        "feature_sets": ",".join(one.id for one in learner.feature_sets),
        "synthetic": json.dumps(cohort.photos.description.synthetic),
    }


def record(run: Run, learner: Learner, validated: Validated, findings: Findings, model_name: str) -> tuple[str, str]:
    """Returns the model's URI and the report's path."""
    workspace, recipe = learner.cohort.photos.workspace, learner.recipe.model_dump(mode="json")
    _log_scores(run, findings)
    for split, fit in zip(validated.splits, validated.fits, strict=True):
        if split.fold is not None:
            fold_file(workspace, run.id, split.repeat, split.fold).write(encode_state(fit.state))

    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "recipe.yaml").write_text(
            yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True), encoding="utf-8"
        )
        write_report(findings, folder)
        publish(run, folder, run_folder(workspace, run.id))
        package(learner.classifier(validated.fits[-1].state), folder / "model", run.id)
        run.add_artifacts(folder / "model", "model")

    model = register(run.tracking, model_name, run.id, lineage(learner))
    sets = [one.id for one in learner.feature_sets]
    kept = RunRecord(
        findings.dataset,
        learner.cohort.fingerprint,
        asdict(findings.target),
        recipe,
        sets,
        findings.left_out,
        model,
    )
    write_run(workspace, run.id, kept, stored(findings))
    return model, str(run_folder(workspace, run.id) / "report.html")


def publish(run: Run, folder: Path, kept: Location) -> None:
    """Put a folder's files into the workspace and among the run's artifacts."""
    source = Location.of(folder)
    for file in source.files():
        (kept / file.path).write((source / file.path).read())
    run.add_artifacts(folder)


def _log_scores(run: Run, findings: Findings) -> None:
    baseline = {f"baseline_{name}": value for name, value in findings.baseline.items()}
    run.log(metrics=flat(findings.metrics) | flat(findings.image_metrics, "image_") | baseline)
    held_out = findings.predictions
    for one in findings.folds:
        if one.fold is None:
            run.log({f"chosen_{name}": value for name, value in one.choices.items()}, history=one.history)
            continue
        rows = held_out[(held_out.repeat == one.repeat) & (held_out.fold == one.fold)]
        metrics = {name: estimate.value for name, estimate in score(rows, findings.target, resamples=0).items()}
        with run.nested(f"repeat {one.repeat}, fold {one.fold}") as nested:
            nested.log({"repeat": one.repeat, "fold": one.fold, **one.choices}, metrics, history=one.history)
