"""A cohort, a recipe and folds: everything that decides a run's result."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from colpo_core.cohorts.cohort import Cohort
from colpo_core.datasets.words import natural_key, quoted
from colpo_core.errors import UserError
from colpo_core.evaluation.splits import assign_folds, groups_by_class
from colpo_core.evaluation.target import Target
from colpo_core.heads.balancing import pick_variants
from colpo_core.recipes.schema import PooledRecipe, Recipe

NEVER_HELD_OUT = -1
HOLDOUT_PARTS = 10
LEAST_TO_TRAIN = 2  # patients of a class: one to learn from, and one to validate on
_MORE_PATIENTS = "Add patients, join classes with --class NAME=VALUE,VALUE, or use fewer folds with --set folds=N."


@dataclass(frozen=True)
class Split:
    """Examples to learn from and to be scored on. See `examples_of` for their columns."""

    repeat: int
    fold: int | None  # None for the model that is registered, which is scored on nothing
    training: pd.DataFrame
    testing: pd.DataFrame


@dataclass(frozen=True)
class Experiment:
    cohort: Cohort
    recipe: Recipe
    folds: np.ndarray  # [repeats, images]: the fold in which each image is held out

    @classmethod
    def plan(cls, cohort: Cohort, recipe: Recipe, among: Cohort | None = None) -> Experiment:
        """Deal the patients into folds; as they are dealt in a larger cohort, if `among` is given."""
        cohort = cohort.in_views(recipe.views)
        if recipe.sensitivity and cohort.target.positive is None:
            raise UserError("A sensitivity needs two classes. Join them with --class NAME=VALUE,VALUE.")
        if recipe.split in ("folds", "holdout"):
            parts = HOLDOUT_PARTS if recipe.split == "holdout" else recipe.folds
            least = max(parts, 2 * LEAST_TO_TRAIN if parts == 2 else LEAST_TO_TRAIN + 1)
            require_patients(
                cohort.labels, cohort.images.fold_group.to_numpy(), cohort.target, least, f"{parts} folds need"
            )
        dealt = among or cohort
        folds = np.stack([_deal(dealt, recipe, recipe.seed + n) for n in range(recipe.repeats)])
        return cls(cohort, recipe, folds[:, pd.Index(dealt.images.path).get_indexer(cohort.images.path)])

    @cached_property
    def splits(self) -> list[Split]:
        """One for each repeat and fold, and last the one for the registered model."""
        originals = examples_of(self.cohort)
        splits = [
            Split(repeat, int(fold), self._augmented(originals[folds != fold]), originals[folds == fold])
            for repeat, folds in enumerate(self.folds)
            for fold in np.unique(folds[folds != NEVER_HELD_OUT])
        ]
        return [*splits, Split(0, None, self._augmented(originals), originals[:0])]

    def _augmented(self, originals: pd.DataFrame) -> pd.DataFrame:
        if not isinstance(self.recipe, PooledRecipe):
            return originals  # a network augments live
        return augmented(originals, self.recipe.balance, self.recipe.variations)


def _deal(cohort: Cohort, recipe: Recipe, seed: int) -> np.ndarray:
    labels, groups = cohort.labels, cohort.images.fold_group.to_numpy()
    if recipe.split == "folds":
        return assign_folds(labels, groups, recipe.folds, seed)
    if recipe.split == "holdout":
        return np.where(assign_folds(labels, groups, HOLDOUT_PARTS, seed) == 0, 0, NEVER_HELD_OUT)
    given = cohort.images.site if recipe.split == "site" else cohort.column(recipe.fold_column)
    if given.isna().any() or given.nunique() < 2:
        raise UserError(
            f'split={recipe.split} needs a "{given.name}" for every image, and at least two different ones. There are '
            f"{given.nunique()}, and {given.isna().sum()} images have none. Complete the sheet, or select with --where."
            + " If folders name the sites, ingest with --patient-pattern '{site}/{patient}/'."
            * (recipe.split == "site")
        )
    folds = pd.Series(pd.Index(sorted(given.unique(), key=natural_key)).get_indexer(given)).groupby(groups)
    divided = cohort.images.patient[folds.transform("nunique") > 1]
    if recipe.split == "given" and len(divided):
        raise UserError(
            f'The column "{given.name}" puts a patient, or patients who share a photo, into several folds: '
            f"{quoted(divided.unique())}. Give them one fold."
        )
    return folds.transform("min").to_numpy()  # a woman who was seen at two sites counts for the first


def examples_of(cohort: Cohort) -> pd.DataFrame:
    """Each image as an example: its `row` in the cohort, its class number, and whether it may be scored."""
    images = cohort.images[["image_id", "case_id", "fold_group"]]
    return images.assign(row=np.arange(len(images)), label=cohort.labels, variant=0, scored=True)


def augmented(originals: pd.DataFrame, balance: bool, variations: int) -> pd.DataFrame:
    rows, variants = pick_variants(originals.label.to_numpy(), balance, variations)
    return originals.iloc[rows].assign(variant=variants, scored=variants == 0).reset_index(drop=True)


def require_patients(
    labels: np.ndarray, groups: np.ndarray, target: Target, least: int, who_needs: str, remedy: str = _MORE_PATIENTS
) -> None:
    counts = groups_by_class(labels, groups, len(target.classes))
    if counts.min() < least:
        numbers = ", ".join(f"{name}: {count}" for name, count in zip(target.classes, counts, strict=True))
        raise UserError(
            f'Too few patients for "{target.name}" ({numbers}): {who_needs} at least {least} in each class. '
            f"Patients who share a photo count as one. {remedy}"
        )
