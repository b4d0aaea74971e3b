"""Keeping a finished cross-validation: its report, its tables, its MLflow run and its model."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from colpo_core.evaluation.scoring import score
from colpo_core.files import Location
from colpo_core.maintenance.delete import honour_deletions
from colpo_core.models.saving import encode_state
from colpo_core.pipeline.learners.learner import Learner
from colpo_core.pipeline.learners.validation import Validated
from colpo_core.pipeline.training.gallery import explain_few
from colpo_core.pipeline.training.memory import remember
from colpo_core.pipeline.training.results import stored
from colpo_core.recipes.schema import Recipe
from colpo_core.registry.packaging import package
from colpo_core.registry.runs import Run, flat
from colpo_core.registry.versions import register
from colpo_core.report.card import CARD_FILE, as_description, model_card
from colpo_core.report.findings import Findings
from colpo_core.report.gallery import GalleryEntry
from colpo_core.report.page import write_report
from colpo_core.report.redact import name_without_paths, without_paths
from colpo_core.store.runs import RunRecord, fold_file, run_folder, write_run
from colpo_core.store.workspace import Workspace


def lineage(learner: Learner) -> dict[str, str]:
    """The tags that lead from a run or a model version back to what made it."""
    cohort = learner.cohort
    return {
        "dataset": cohort.photos.dataset,
        "dataset_fingerprint": cohort.fingerprint,
        "target": cohort.target.name,
        "recipe": name_without_paths(learner.recipe.name),
        "feature_sets": ",".join(one.id for one in learner.feature_sets),
        "synthetic": json.dumps(cohort.photos.description.synthetic),
    }


def recipe_to_log(recipe: Recipe, anonymous: bool) -> dict[str, Any]:
    settings = recipe.model_dump(mode="json")
    return without_paths(settings) if anonymous else settings


def record(run: Run, learner: Learner, validated: Validated, findings: Findings, model_name: str) -> tuple[str, str]:
    """Returns the model's URI and the report's path."""
    workspace, recipe = learner.cohort.photos.workspace, learner.recipe.model_dump(mode="json")
    for split, fit in zip(validated.splits, validated.fits, strict=True):
        if split.fold is not None:
            fold_file(workspace, run.id, split.repeat, split.fold).write(encode_state(fit.state))
    report = keep_report(run, findings, workspace, partial(explain_few, findings, validated, learner))

    card = model_card(findings)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch) / "model"
        package(learner.classifier(validated.fits[-1].state), folder, run.id)
        remember(learner.cohort, learner.recipe, folder)
        (folder / CARD_FILE).write_text(card, encoding="utf-8")
        run.add_artifacts(folder, "model")

    model = register(run.tracking, model_name, run.id, lineage(learner), as_description(card))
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
    honour_deletions(workspace, run.id)
    return model, report


def keep_report(
    run: Run, findings: Findings, workspace: Workspace, explain: Callable[[Path], Sequence[GalleryEntry]] | None = None
) -> str:
    """Log the scores, and put the report into the workspace and into MLflow. Returns its path.

    `explain` makes the gallery, and may add files to the folder that it is given.
    """
    _log_scores(run, findings)
    recipe = yaml.safe_dump(recipe_to_log(findings.recipe, findings.anonymous), sort_keys=False, allow_unicode=True)
    kept = run_folder(workspace, run.id)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "recipe.yaml").write_text(recipe, encoding="utf-8")
        write_report(findings, folder, explain(folder) if explain and not findings.anonymous else ())
        publish(run, folder, kept)
    return str(kept / "report.html")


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
