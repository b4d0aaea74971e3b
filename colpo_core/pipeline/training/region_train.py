"""Training a region head from a dataset's masks, and registering it."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import yaml

from colpo_core.cohorts.cohort import COLUMNS, Cohort
from colpo_core.cohorts.experiment import NEVER_HELD_OUT, Experiment
from colpo_core.cohorts.patients import COHORT_TABLES, grouped, label_columns, matching, reserved_groups
from colpo_core.cohorts.photos import Photos
from colpo_core.errors import UserError
from colpo_core.evaluation.scoring import Estimate
from colpo_core.evaluation.target import Target
from colpo_core.maintenance.delete import honour_deletions
from colpo_core.models.saving import encode_state
from colpo_core.models.segmentation import ABSENT, PRESENT, SegmentationModel
from colpo_core.networks.fetch import TORCHVISION, fetch_weights
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.compute.placement import Shipped, resolve_precision
from colpo_core.pipeline.learners.region_validation import RegionValidated, validate_region
from colpo_core.pipeline.learners.region_workers import Job
from colpo_core.pipeline.training.record import publish, recipe_to_log
from colpo_core.recipes.schema import PooledRecipe, Recipe
from colpo_core.registry.packaging import package
from colpo_core.registry.runs import Run, flat, start_run
from colpo_core.registry.tracking import Tracking
from colpo_core.registry.versions import check_model_name, default_model_name, register
from colpo_core.report.card import CARD_FILE, as_description
from colpo_core.report.redact import name_without_paths
from colpo_core.report.segmentation import RegionFindings, region_card, write_region_report
from colpo_core.store.catalog import read_dataset
from colpo_core.store.runs import RunRecord, fold_file, run_folder, write_run
from colpo_core.store.tables import COHORTS
from colpo_core.store.workspace import Workspace, WorkspaceLike, open_workspace

REGION_TARGETS = ("lesion_mask", "cervix_mask")
_MASKED = "with a mask"


@dataclass(frozen=True)
class RegionTrained:
    run_id: str
    model: str
    report: str
    tracking_uri: str
    dataset: str
    target: str
    synthetic: bool
    metrics: dict[str, Estimate]  # by patient
    left_out: dict[str, int]
    declined: dict[str, int]
    extracted: int
    reused: int = 0  # patch features are never stored


@cluster.session()
def train_region(
    dataset: str,
    target: str,
    recipe: Recipe,
    where: str | None = None,
    model_name: str | None = None,
    workspace: WorkspaceLike = None,
) -> RegionTrained:
    """Cross-validate a probe on the patches of the recipe's last backbone by patient, refit it and register it."""
    recipe = _for_regions(recipe)
    cohort = _masked(open_workspace(workspace), dataset, target, where)
    experiment = Experiment.plan(cohort, recipe)
    name = check_model_name(model_name) if model_name else default_model_name(dataset, target)
    weights, tracking = fetch_weights(recipe.backbones[0]), Tracking(cohort.photos.workspace)
    with start_run(tracking, dataset, f"{target}, {name_without_paths(recipe.name)}") as run:
        precision = resolve_precision(recipe.precision)
        job = Job(cohort.photos, Shipped.of(weights), recipe.preprocessing, precision, target)
        validated = validate_region(experiment, job, recipe.penalty[0])
        classes = Target(target, (ABSENT, PRESENT), PRESENT)
        classifier = SegmentationModel(classes, recipe.preprocessing, precision, validated.final, (weights,))
        model = _record(run, validated, classifier, recipe.model_copy(update={"precision": precision}), name)
    used = validated.experiment.cohort
    return RegionTrained(
        run.id,
        model,
        str(run_folder(used.photos.workspace, run.id) / "report.html"),
        tracking.uri,
        dataset,
        target,
        used.photos.description.synthetic,
        validated.metrics,
        used.left_out,
        validated.declined,
        used.images.image_id.nunique(),
    )


def _for_regions(recipe: Recipe) -> PooledRecipe:
    """The recipe as it is applied. A map spans the whole frame, so nothing is cropped or masked."""
    if not isinstance(recipe, PooledRecipe) or recipe.backbones[-1].startswith(TORCHVISION):
        raise UserError("A region head needs a frozen timm backbone. Use the default recipe.")
    unfit = {
        "clinical": recipe.clinical,
        "sensitivity": recipe.sensitivity,
        "several penalties": len(recipe.penalty) > 1,
        "int8": recipe.precision == "int8",
    }
    if any(unfit.values()):
        raise UserError(f"A region head cannot use {' or '.join(k for k in unfit if unfit[k])}. Remove the setting.")
    applied = {"model": "ridge", "scaling": "z-score", "region": "whole", "balance": False, "variations": 1}
    return recipe.model_copy(update={**applied, "backbones": recipe.backbones[-1:]})


def _masked(workspace: Workspace, dataset: str, target: str, where: str | None) -> Cohort:
    """The images that have this mask. They are of one class until their masks have been read."""
    found = read_dataset(workspace, dataset, COHORT_TABLES)
    images = grouped(found)
    if target not in REGION_TARGETS or images[target].isna().all():
        raise UserError(
            f"No image of {dataset} has a {target}. Name the mask files in a sheet's column "
            f"{' or '.join(REGION_TARGETS)}, and ingest it again."
        )
    images = images.assign(label=_MASKED, mask=images[target])
    photos = Photos(workspace, dataset, found.description)
    cohort = Cohort(photos, Target(target, (_MASKED,)), images, {}, label_columns(found))
    cohort = cohort.keeping(
        ~images.fold_group.isin(reserved_groups(workspace, dataset, images)), "reserved for testing"
    )
    if where:
        cohort = cohort.keeping(cohort.images.path.isin(matching(workspace, found, where)), "excluded by --where")
    cohort = cohort.keeping(cohort.images["mask"].notna(), "no mask")
    if cohort.images.empty:
        raise UserError(f"Every image with a {target} is reserved or excluded. Loosen --where.")
    return replace(cohort, images=cohort.images[[*COLUMNS, "mask"]])


def _record(
    run: Run, validated: RegionValidated, classifier: SegmentationModel, recipe: PooledRecipe, name: str
) -> str:
    """Returns the model's URI. Nothing that goes to MLflow holds a photo, a path or an identifier."""
    cohort, folds = validated.experiment.cohort, validated.experiment.folds
    workspace, dataset, synthetic = cohort.photos.workspace, cohort.photos.dataset, cohort.photos.description.synthetic
    tags = {
        "dataset": dataset,
        "dataset_fingerprint": cohort.fingerprint,
        "target": classifier.target.name,
        "recipe": name_without_paths(recipe.name),
        "synthetic": json.dumps(synthetic),
    }
    settings = recipe_to_log(recipe, anonymous=True)
    run.log(settings, flat(validated.metrics), tags)
    for fold, state in validated.states.items():
        fold_file(workspace, run.id, *fold).write(encode_state(state))

    findings = RegionFindings(
        dataset,
        synthetic,
        classifier.target,
        recipe,
        cohort.images,
        cohort.left_out,
        validated.declined,
        validated.scored,
        validated.metrics,
    )
    card = region_card(findings)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "recipe.yaml").write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
        write_region_report(findings, folder)
        publish(run, folder, run_folder(workspace, run.id))
        package(classifier, folder / "model", run.id)
        (folder / "model" / CARD_FILE).write_text(card, encoding="utf-8")
        run.add_artifacts(folder / "model", "model")
    model = register(run.tracking, name, run.id, tags, as_description(card))

    rows = pd.concat(cohort.images.assign(dataset=dataset, repeat=n, fold=dealt) for n, dealt in enumerate(folds))
    rows["fold"] = rows.fold.astype("Int32").replace(NEVER_HELD_OUT, pd.NA)
    stored = pa.Table.from_pandas(rows, COHORTS.stored, preserve_index=False).replace_schema_metadata()
    applied = recipe.model_dump(mode="json")
    record = RunRecord(dataset, cohort.fingerprint, asdict(classifier.target), applied, [], cohort.left_out, model)
    write_run(workspace, run.id, record, {COHORTS: stored})
    honour_deletions(workspace, run.id)
    return model
