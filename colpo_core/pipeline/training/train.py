"""Cross-validating a recipe, refitting it on everyone, and registering the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict, Unpack

import pyarrow as pa

from colpo_core.cohorts.cohort import Cohort, Question, resolve_cohort
from colpo_core.cohorts.experiment import Experiment
from colpo_core.datasets.words import column_name
from colpo_core.errors import UserError
from colpo_core.evaluation.scoring import Estimate
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.extraction.extract import Extracted
from colpo_core.pipeline.learners.choose import extract_for, learner_for
from colpo_core.pipeline.learners.learner import Learner
from colpo_core.pipeline.learners.validation import cross_validate
from colpo_core.pipeline.training.record import lineage, recipe_to_log, record
from colpo_core.pipeline.training.region_train import REGION_TARGETS, RegionTrained, train_region
from colpo_core.pipeline.training.results import findings_of
from colpo_core.progress import say
from colpo_core.recipes.loading import RecipeLike, Settings, load_recipe
from colpo_core.recipes.schema import Recipe
from colpo_core.registry.runs import start_run
from colpo_core.registry.tracking import Tracking
from colpo_core.registry.versions import check_model_name, default_model_name
from colpo_core.report.findings import Findings
from colpo_core.store.workspace import Workspace, WorkspaceLike, open_workspace


class CohortOptions(TypedDict, total=False):
    """The fields of a `Question` besides its target."""

    where: str | None
    classes: Sequence[str]
    positive: str | None
    patient_label: Literal["worst", "drop"] | None


@dataclass(frozen=True)
class Trained:
    run_id: str
    model: str
    report: str
    tracking_uri: str
    dataset: str
    target: str
    classes: tuple[str, ...]
    positive: str | None
    recipe: str
    clinical: tuple[str, ...]
    threshold: float | None  # of the positive class's probability, if a sensitivity was asked for
    synthetic: bool
    metrics: dict[str, Estimate]  # by patient
    image_metrics: dict[str, Estimate]
    baseline: dict[str, float]  # by patient, of always answering with the commonest class
    left_out: dict[str, int]
    declined: dict[str, int]
    extracted: int
    reused: int


@cluster.session()
def train(
    dataset: str,
    *,
    target: str,
    recipe: RecipeLike = "default",
    settings: Settings = (),
    model_name: str | None = None,
    anonymous: bool = False,
    workspace: WorkspaceLike = None,
    **options: Unpack[CohortOptions],
) -> Trained | RegionTrained:
    """Extract what is missing, cross-validate by patient, refit on everyone and register the model.

    The targets `lesion_mask` and `cervix_mask` train a region head.
    """
    chosen, question = load_recipe(recipe, settings), Question(target, **options)
    return train_on(open_workspace(workspace), dataset, question, chosen, model_name, anonymous)


def train_on(
    workspace: Workspace,
    dataset: str,
    question: Question,
    recipe: Recipe,
    model_name: str | None,
    anonymous: bool,
    images: pa.Table | None = None,
) -> Trained | RegionTrained:
    if (mask := column_name(question.target)) not in REGION_TARGETS:
        return conduct(
            Experiment.plan(resolve_cohort(workspace, dataset, question), recipe), model_name, anonymous, images
        )
    if question != Question(question.target, question.where):
        raise UserError(f"{mask} is a region and has no classes. Leave out --class, --positive and --patient-label.")
    return train_region(dataset, mask, recipe, question.where, model_name, workspace)


def conduct(experiment: Experiment, model_name: str | None, anonymous: bool, images: pa.Table | None = None) -> Trained:
    """`images` are those to extract, if more than the cohort's."""
    learner = learner_for(experiment.cohort, experiment.recipe)
    name, tracking = model_name_for(experiment.cohort, model_name), reachable_tracking(experiment.cohort)
    extracted = extract_for([(learner, experiment.splits)], learner.files if images is None else images)
    return validate_and_register(experiment, learner, extracted, tracking, name, anonymous)[0]


def model_name_for(cohort: Cohort, given: str | None) -> str:
    return check_model_name(given) if given else default_model_name(cohort.photos.dataset, cohort.target.name)


def reachable_tracking(cohort: Cohort) -> Tracking:
    """A server that does not answer is better found before hours of extraction."""
    tracking = Tracking(cohort.photos.workspace)
    tracking.experiment(cohort.photos.dataset)
    return tracking


def validate_and_register(
    experiment: Experiment, learner: Learner, extracted: Extracted, tracking: Tracking, model_name: str, anonymous: bool
) -> tuple[Trained, Findings]:
    recipe, target = learner.recipe, experiment.cohort.target
    with start_run(tracking, extracted.dataset, f"{target.name}, {lineage(learner)['recipe']}") as run:
        run.log(recipe_to_log(recipe, anonymous), tags=lineage(learner))
        validated = cross_validate(learner, experiment.splits)
        say("Writing the report and registering the model.")
        findings = findings_of(experiment, recipe, validated, anonymous)
        model, report = record(run, learner, validated, findings, model_name)
    trained = Trained(
        run.id,
        model,
        report,
        tracking.uri,
        findings.dataset,
        target.name,
        target.classes,
        target.positive,
        recipe.name,
        recipe.clinical,
        findings.threshold,
        findings.synthetic,
        findings.metrics,
        findings.image_metrics,
        findings.baseline,
        findings.left_out,
        findings.declined,
        extracted.extracted,
        extracted.reused,
    )
    return trained, findings
