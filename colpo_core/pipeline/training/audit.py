"""How much each way of splitting leaks. This is the only place that splits other than by patient."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Unpack

import numpy as np
import pandas as pd

from colpo_core.cohorts.experiment import Experiment, Split, augmented, examples_of
from colpo_core.cohorts.selection import Question, resolve_cohort
from colpo_core.errors import UserError
from colpo_core.evaluation.splits import assign_folds, shuffle_labels
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.learners.learner import extract_for, learner_for
from colpo_core.pipeline.training.train import CohortOptions
from colpo_core.recipes.loading import RecipeLike, Settings, load_recipe
from colpo_core.recipes.schema import TunedRecipe
from colpo_core.registry.runs import start_run
from colpo_core.runs.record import lineage, reachable_tracking, recipe_to_log
from colpo_core.store.workspace import WorkspaceLike, open_workspace
from colpo_core.validation.cross_validation import Fit, cross_validate
from colpo_core.validation.learner import Fitter, keys_in

PROTOCOLS = ("augmented", "image", "patient")
PAPERS_VARIATIONS = 5


@dataclass(frozen=True)
class Audited:
    run_id: str
    protocols: dict[str, dict[str, float]]  # balanced accuracy over images, with "true" and "shuffled" labels
    chance: float
    images: int
    variants: int
    shuffles: int


@cluster.session()
def audit(
    dataset: str,
    *,
    target: str,
    recipe: RecipeLike = "cbf-resnet50",
    settings: Settings = (),
    shuffles: int = 10,
    workspace: WorkspaceLike = None,
    **options: Unpack[CohortOptions],
) -> Audited:
    """Balance and augment the images as the papers do, and split that one pool in three ways.

    Each way is scored with the true labels, and averaged over `shuffles` deals of the labels among patients.
    """
    chosen = load_recipe(load_recipe(recipe, settings), {"balance": True, "split": "folds", "sensitivity": 0})
    cohort = resolve_cohort(open_workspace(workspace), dataset, Question(target, **options))
    cohort = Experiment.plan(cohort, chosen).cohort.without_grades()  # a shuffled label would keep its true grade
    learner, variations = learner_for(cohort, chosen), chosen.stored_augmentation[1]
    if not isinstance(learner, Fitter) or cohort.grade_was_asked or len(cohort.extra):
        raise UserError("The audit follows the papers, which learn classes alone: no masks, --grade or --also.")
    if isinstance(chosen, TunedRecipe):
        raise UserError("The recipe tuned augments while it trains, so it has no pool to split. Audit another recipe.")
    pool = augmented(examples_of(cohort), True, variations if variations > 1 else PAPERS_VARIATIONS)
    true, patients = pool.label.to_numpy(), pool.fold_group.to_numpy()
    labellings = [true, *(shuffle_labels(true, patients, chosen.seed + n) for n in range(shuffles))]
    trials = list(product(PROTOCOLS, labellings))
    splits = [
        split
        for protocol, labels in trials
        for split in _splits(pool.assign(label=labels), protocol, chosen.folds, chosen.seed)
    ]

    with start_run(reachable_tracking(cohort), dataset, f"audit of {cohort.target.name}, {chosen.name}") as run:
        extracted = extract_for([(learner, splits)])
        run.log(recipe_to_log(learner.recipe, anonymous=True), tags=lineage(cohort, chosen, extracted.feature_sets))
        done = cross_validate(learner, splits, learner.load(keys_in(splits)), learner.untrained)
        scores = [_balanced_accuracy(done[start : start + chosen.folds]) for start in range(0, len(done), chosen.folds)]
        protocols = {
            protocol: {"true": float(row[0]), "shuffled": float(row[1:].mean())}
            for protocol, row in zip(PROTOCOLS, np.reshape(scores, (len(PROTOCOLS), -1)), strict=True)
        }
        run.log(
            metrics={
                f"audit_{name}_{labels}": value for name, row in protocols.items() for labels, value in row.items()
            }
        )
    return Audited(run.id, protocols, 1 / len(cohort.target.classes), len(cohort.images), len(pool), shuffles)


def _splits(pool: pd.DataFrame, protocol: str, folds: int, seed: int) -> list[Split]:
    if protocol == "augmented":  # every copy passes for a patient of her own
        pool = pool.assign(fold_group=pool.index, case_id=pool.index, scored=True)
    elif protocol == "image":
        pool = pool.assign(fold_group=pool.row, case_id=pool.row)
    fold = assign_folds(pool.label.to_numpy(), pool.fold_group.to_numpy(), folds, seed)
    return [Split(0, number, pool[fold != number], pool[(fold == number) & pool.scored]) for number in range(folds)]


def _balanced_accuracy(folds: list[Fit]) -> float:
    answers = [answer.probabilities for fit in folds for answer in fit.answers]
    labels = np.concatenate([fit.split.testing.label for fit in folds])[[bool(answer) for answer in answers]]
    predicted = np.array([list(answer.values()) for answer in answers if answer]).argmax(1)
    return float(pd.Series(predicted == labels).groupby(labels).mean().mean())
