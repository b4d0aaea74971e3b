"""Cross-validating a recipe, refitting it on everyone, and registering the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

import pandas as pd

from colpo_core.cohorts.experiment import Experiment
from colpo_core.cohorts.selection import Question, resolve_cohort
from colpo_core.evaluation.intervals import Estimate
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.extraction.extract import Extracted
from colpo_core.pipeline.learners.learner import Learner, extract_for, learner_for
from colpo_core.progress import say
from colpo_core.recipes.loading import RecipeLike, Settings, load_recipe
from colpo_core.registry.runs import Run, start_run
from colpo_core.registry.tracking import Tracking
from colpo_core.report.options import StudyOptions
from colpo_core.report.redact import name_without_paths
from colpo_core.runs.outcome import Outcome, Reporting
from colpo_core.runs.record import model_name_for, reachable_tracking, record_run
from colpo_core.store.workspace import WorkspaceLike, open_workspace
from colpo_core.validation.findings import study_of


class CohortOptions(TypedDict, total=False):
    """The fields of a `Question` besides its target."""

    where: str | None
    classes: Sequence[str]
    positive: str | None
    patient_label: Literal["worst", "drop"] | None
    grade: str | None
    also: Sequence[str]
    verdicts: bool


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
    ordered: bool  # whether the classes go from mildest to gravest
    grade: tuple[str, ...]  # the columns that the model was fitted to, if not the classes themselves
    also: dict[str, int]  # by dataset, the patients who only helped to train
    recipe: str
    clinical: tuple[str, ...]
    threshold: float | None  # of the positive class's probability, if a sensitivity was asked for
    synthetic: bool
    metrics: dict[str, Estimate]  # by patient
    image_metrics: dict[str, Estimate]  # empty for a model of masks, as are the next three
    baseline: dict[str, float]  # by patient, of always answering with the commonest class
    by_dataset: dict[str, dict[str, Estimate]]  # where there are several
    clinical_only: dict[str, Estimate] | None  # of the clinical columns without the images
    cautions: list[str]
    left_out: dict[str, int]
    declined: dict[str, int]
    extracted: int
    reused: int


@cluster.session()
def train(
    dataset: str | Sequence[str],
    *others: str,
    target: str,
    recipe: RecipeLike = "default",
    settings: Settings = (),
    estimator: Any = None,
    model_name: str | None = None,
    anonymous: bool = False,
    study: StudyOptions | None = None,
    workspace: WorkspaceLike = None,
    **options: Unpack[CohortOptions],
) -> Trained:
    """Extract what is missing, cross-validate by patient, refit on everyone and register the model.

    `estimator` is a classifier with scikit-learn's interface, to fit to the recipe's features.
    The targets `lesion_mask` and `cervix_mask` train a segmentation head.
    """
    chosen = load_recipe(recipe, settings, estimator)
    datasets = [*([dataset] if isinstance(dataset, str) else dataset), *others]
    cohort = resolve_cohort(open_workspace(workspace), datasets, Question(target, **options))
    return conduct(Experiment.plan(cohort, chosen), model_name, Reporting(anonymous, study or StudyOptions()))


def conduct(
    experiment: Experiment, model_name: str | None, reporting: Reporting, more: pd.DataFrame | None = None
) -> Trained:
    """`more` are images to extract besides the cohort's."""
    cohort = experiment.cohort
    name, _ = model_name_for(cohort, model_name), study_of(cohort, reporting)
    learner, tracking = learner_for(cohort, experiment.recipe), reachable_tracking(cohort)
    extracted = extract_for([(learner, experiment.splits)], more)
    return validate_and_register(experiment, learner, extracted, tracking, name, reporting)[0]


def validate_and_register(
    experiment: Experiment, learner: Learner, extracted: Extracted, tracking: Tracking, name: str, reporting: Reporting
) -> tuple[Trained, Outcome]:
    title = f"{experiment.cohort.target.name}, {name_without_paths(learner.recipe.name)}"
    with start_run(tracking, experiment.cohort.name, title) as run:
        outcome = learner.outcome(experiment, reporting)
        return registered(run, outcome, name, extracted), outcome


def registered(run: Run, outcome: Outcome, name: str, extracted: Extracted) -> Trained:
    say("Writing the report and registering the model.")
    model, report = record_run(run, outcome, name)
    cohort, recipe, findings = outcome.experiment.cohort, outcome.experiment.recipe, outcome.findings
    target = outcome.model.target if outcome.model else cohort.target
    return Trained(
        run_id=run.id,
        model=model,
        report=report,
        tracking_uri=run.tracking.uri,
        dataset=cohort.name,
        target=target.name,
        classes=target.classes,
        positive=target.positive,
        ordered=target.ordered,
        grade=cohort.grades,
        also={str(name): own.fold_group.nunique() for name, own in cohort.extra.groupby("dataset")},
        recipe=recipe.name,
        clinical=recipe.clinical,
        threshold=findings.threshold if findings else None,
        synthetic=cohort.synthetic,
        metrics=outcome.metrics,
        image_metrics=findings.image_metrics if findings else {},
        baseline=findings.baseline if findings else {},
        by_dataset=findings.by_dataset if findings else {},
        clinical_only=findings.clinical_metrics if findings else None,
        cautions=[" ".join(caution) for caution in outcome.cautions],
        left_out=cohort.left_out,
        declined=outcome.declined,
        extracted=extracted.extracted,
        reused=extracted.reused,
    )
