"""Several recipes on the same folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

from colpo_core.cohorts.experiment import Experiment
from colpo_core.cohorts.selection import MASKS, Question, resolve_cohort
from colpo_core.errors import UserError
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.learners.learner import extract_for, learner_for
from colpo_core.pipeline.training.train import CohortOptions, Trained, validate_and_register
from colpo_core.recipes.loading import RecipeLike, Settings, load_recipe
from colpo_core.recipes.schema import Recipe
from colpo_core.registry.versions import default_model_name
from colpo_core.report.comparison import Comparison
from colpo_core.report.redact import name_without_paths
from colpo_core.runs.outcome import Reporting
from colpo_core.runs.record import model_name_for, reachable_tracking
from colpo_core.store.workspace import WorkspaceLike, open_workspace
from colpo_core.validation.compare_runs import ComparedRuns, record_comparison

SHARED_SETTINGS = ("split", "fold_column", "folds", "repeats", "seed")


@dataclass(frozen=True)
class Compared(ComparedRuns):
    """Its `names`, `metrics` and `differences` go by recipe."""

    runs: list[Trained]
    extracted: int


@cluster.session()
def compare(
    dataset: str | Sequence[str],
    *,
    target: str,
    recipes: Sequence[RecipeLike],
    settings: Settings = (),
    anonymous: bool = False,
    workspace: WorkspaceLike = None,
    **options: Unpack[CohortOptions],
) -> Compared:
    """Train each recipe on the same folds from one extraction. `settings` apply to all of them.

    Each is registered as DATASET-TARGET-RECIPE.
    """
    chosen = [load_recipe(recipe, settings) for recipe in recipes]
    _check_comparable(chosen)
    cohort = resolve_cohort(open_workspace(workspace), dataset, Question(target, **options))
    if cohort.target.name in MASKS:
        raise UserError("Segmentation heads cannot be compared in one run. Train each with `colpo train`.")
    everyone = cohort.in_views([view for recipe in chosen for view in recipe.views])
    experiments = [Experiment.plan(cohort, recipe, among=everyone) for recipe in chosen]
    learners = [learner_for(one.cohort, one.recipe) for one in experiments]
    tracking = reachable_tracking(cohort)
    extracted = extract_for([(learner, one.splits) for learner, one in zip(learners, experiments, strict=True)])

    names = [default_model_name(model_name_for(cohort, None), name_without_paths(recipe.name)) for recipe in chosen]
    done = [
        validate_and_register(one, learner, extracted, tracking, name, Reporting(anonymous))
        for one, learner, name in zip(experiments, learners, names, strict=True)
    ]
    comparison = Comparison.of_recipes([outcome.findings for _, outcome in done if outcome.findings])
    runs, keys = [trained for trained, _ in done], [recipe.name for recipe in chosen]
    recorded = record_comparison(cohort.workspace, comparison, [one.run_id for one in runs], keys)
    return Compared(**vars(recorded), runs=runs, extracted=extracted.extracted)


def _check_comparable(recipes: Sequence[Recipe]) -> None:
    if len({recipe.name for recipe in recipes}) < max(2, len(recipes)):
        raise UserError(
            "Give --recipe at least twice, with different names: --recipe se-cnn --recipe se-cnn:denoise=false."
        )
    for key in SHARED_SETTINGS:
        if len({getattr(recipe, key) for recipe in recipes}) > 1:
            raise UserError(
                f"The recipes differ in `{key}`, so their folds would differ. Give all one value: --set {key}=VALUE."
            )
