"""A cohort, a recipe and folds: everything that decides a run's result."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from colpo_core.cohorts.cohort import Cohort
from colpo_core.datasets.words import column_name, natural_key, quoted
from colpo_core.errors import UserError
from colpo_core.evaluation.splits import assign_folds, groups_by_class
from colpo_core.evaluation.target import Target
from colpo_core.heads.balancing import pick_variants
from colpo_core.heads.inner_folds import NO_CLASS
from colpo_core.recipes.schema import Recipe

NEVER_HELD_OUT = -1
HOLDOUT_PARTS = 10
LEAST_TO_TRAIN = 2  # patients of a class: one to learn from, and one to validate on
_EXAMPLE = ["dataset", "image_id", "view", "case_id", "fold_group", "grade"]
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
        cohort = _graded_for(recipe, cohort).in_views(recipe.views)
        if recipe.sensitivity and cohort.target.positive is None:
            raise UserError(
                "A sensitivity needs two classes. Remove the setting, or join classes with --class NAME=VALUE,VALUE."
            )
        if recipe.split in ("folds", "holdout"):
            parts = HOLDOUT_PARTS if recipe.split == "holdout" else recipe.folds
            least = max(parts, 2 * LEAST_TO_TRAIN if parts == 2 else LEAST_TO_TRAIN + 1)
            require_patients(
                cohort.labels, cohort.images.fold_group.to_numpy(), cohort.target, least, f"{parts} folds need"
            )
        dealt = among or cohort
        folds = np.stack([_deal(dealt, recipe, recipe.seed + n) for n in range(recipe.repeats)])
        return cls(dealt, recipe, folds).narrowed(cohort)

    @classmethod
    def testing(cls, cohort: Cohort, recipe: Recipe) -> Experiment:
        """Everyone held out at once, from a model that was trained elsewhere."""
        return cls(cohort, recipe, np.zeros((1, len(cohort.images)), int))

    def narrowed(self, cohort: Cohort) -> Experiment:
        """The same folds for a part of the cohort."""
        whole, part = (pd.MultiIndex.from_frame(one.images[["dataset", "path"]]) for one in (self.cohort, cohort))
        # A repeated run's files may have merged.
        kept = whole.get_indexer(part) if whole.is_unique else whole.isin(part)
        return replace(self, cohort=cohort, folds=self.folds[:, kept])

    @cached_property
    def dealt(self) -> pd.DataFrame:
        """The cohort's images once for each `repeat`, with their `fold`."""
        each = [self.cohort.images.assign(repeat=repeat, fold=folds) for repeat, folds in enumerate(self.folds)]
        return pd.concat(each, ignore_index=True)

    @cached_property
    def splits(self) -> list[Split]:
        """One for each repeat and fold, and last the one for the registered model."""
        originals = examples_of(self.cohort)
        splits = [
            Split(repeat, int(fold), self._training(originals[folds != fold]), originals[folds == fold])
            for repeat, folds in enumerate(self.folds)
            for fold in np.unique(folds[folds != NEVER_HELD_OUT])
        ]
        return [*splits, Split(0, None, self._training(originals), originals[:0])]

    def _training(self, originals: pd.DataFrame) -> pd.DataFrame:
        examples, extra = augmented(originals, *self.recipe.stored_augmentation), self.cohort.extra[_EXAMPLE]
        if extra.empty:
            return examples
        if self.cohort.target.positive_number == 0 and not self.cohort.target.ordered:
            extra = extra.assign(grade=-extra.grade)  # a head's grade rises toward the last class, here the milder one
        return pd.concat([examples, extra.assign(row=-1, label=NO_CLASS, variant=0, scored=False)], ignore_index=True)


def _graded_for(recipe: Recipe, cohort: Cohort) -> Cohort:
    """Drop a default grade that the recipe cannot use, and refuse one that was asked for."""
    target, asked = cohort.target, cohort.grade_was_asked or len(cohort.extra)
    if asked and not recipe.learns_grades:
        raise UserError(f"--grade and --also need a ridge head, and {recipe.name} has none. Use default or tuned.")
    if asked and not (target.ordered or target.positive):
        raise UserError(
            f"--grade and --also need ordered classes. Order those of {target.name} with --class, mildest first."
        )
    inputs = set(cohort.grades) & set(map(column_name, recipe.clinical))
    if inputs and cohort.grade_was_asked:
        raise UserError(f'"{min(inputs)}" is the grade, so it cannot also be an input. Leave it out of `clinical`.')
    return cohort if recipe.learns_grades and not inputs else cohort.without_grades()


def _deal(cohort: Cohort, recipe: Recipe, seed: int) -> np.ndarray:
    labels, groups = cohort.labels, cohort.images.fold_group.to_numpy()
    labels = labels + len(cohort.target.classes) * pd.factorize(cohort.images.dataset)[0]  # alike in datasets too
    if recipe.split == "folds":
        return assign_folds(labels, groups, recipe.folds, seed)
    if recipe.split == "holdout":
        return np.where(assign_folds(labels, groups, HOLDOUT_PARTS, seed) == 0, 0, NEVER_HELD_OUT)
    if recipe.split == "dataset" and len(cohort.datasets) < 2:
        raise UserError("split=dataset holds out each dataset in turn. Name at least two: colpo train A B --target T.")
    given = cohort.column(recipe.fold_column) if recipe.split == "given" else cohort.images[recipe.split]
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
    first = folds.transform("min")  # a woman who was seen at two sites or in two datasets counts for the first
    if first.nunique() < 2:
        raise UserError(f'Every patient is also in "{min(given, key=natural_key)}", so nobody can be held out from it.')
    return first.to_numpy()


def examples_of(cohort: Cohort) -> pd.DataFrame:
    """Each image as an example: its `row` in the cohort, its class number, and whether it may be scored."""
    images = cohort.images[_EXAMPLE]
    return images.assign(row=np.arange(len(images)), label=cohort.labels, variant=0, scored=True)


def augmented(originals: pd.DataFrame, balance: bool, variations: int) -> pd.DataFrame:
    if not balance and variations == 1:
        return originals.reset_index(drop=True)
    rows, variants = pick_variants(originals.label.to_numpy(), balance, variations)
    return originals.iloc[rows].assign(variant=variants, scored=variants == 0).reset_index(drop=True)


def require_patients(
    labels: np.ndarray,
    groups: np.ndarray,
    target: Target,
    least: int,
    who_needs: str,
    remedy: str = _MORE_PATIENTS,
    in_all: int = 0,
) -> None:
    counts = groups_by_class(labels, groups, len(target.classes))
    if counts.min() < least or len(np.unique(groups)) < in_all:
        numbers = ", ".join(f"{name}: {count}" for name, count in zip(target.classes, counts, strict=True))
        raise UserError(
            f'Too few patients for "{target.name}" ({numbers}): {who_needs} at least {least} in each class. '
            f"Patients who share a photo count as one. {remedy}"
        )
