"""How much each way of splitting leaks. This is the only place that splits other than by patient."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Unpack

import numpy as np
import pandas as pd

from colpo_core.cohorts.cohort import Question, resolve_cohort
from colpo_core.cohorts.experiment import Experiment, Split, augmented, examples_of
from colpo_core.evaluation.metrics import overall
from colpo_core.evaluation.splits import assign_folds, shuffle_labels
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.learners.choose import learner_for
from colpo_core.pipeline.learners.validation import Fit, cross_validate
from colpo_core.pipeline.training.record import lineage, recipe_to_log
from colpo_core.pipeline.training.train import CohortOptions, reachable_tracking
from colpo_core.recipes.loading import RecipeLike, Settings, load_recipe
from colpo_core.recipes.schema import PooledRecipe
from colpo_core.registry.runs import start_run
from colpo_core.store.workspace import WorkspaceLike, open_workspace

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
    cohort = Experiment.plan(
        resolve_cohort(open_workspace(workspace), dataset, Question(target, **options)), chosen
    ).cohort
    varied = isinstance(chosen, PooledRecipe) and chosen.variations > 1
    pool = augmented(examples_of(cohort), True, chosen.variations if varied else PAPERS_VARIATIONS)  # type: ignore[union-attr]
    true, patients = pool.label.to_numpy(), pool.fold_group.to_numpy()
    labellings = [true, *(shuffle_labels(true, patients, chosen.seed + n) for n in range(shuffles))]
    trials = list(product(PROTOCOLS, labellings))
    splits = [
        split
        for protocol, labels in trials
        for split in _splits(pool.assign(label=labels), protocol, chosen.folds, chosen.seed)
    ]

    learner = learner_for(cohort, chosen)
    with start_run(reachable_tracking(cohort), dataset, f"audit of {cohort.target.name}, {chosen.name}") as run:
        run.log(recipe_to_log(learner.recipe, anonymous=True), tags=lineage(learner))
        validated = cross_validate(learner, splits)
        done = list(zip(validated.splits, validated.fits, strict=True))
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


def _balanced_accuracy(folds: list[tuple[Split, Fit]]) -> float:
    answers = [answer.probabilities for _, fit in folds for answer in fit.answers]
    labels = np.concatenate([split.testing.label for split, _ in folds])[[bool(answer) for answer in answers]]
    probabilities = np.array([list(answer.values()) for answer in answers if answer])
    scores = overall(labels, probabilities.argmax(1), probabilities, np.ones((1, len(labels))), None)
    return scores["balanced_accuracy"][0]
