"""What a kind of model has to provide to be cross-validated."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.experiment import Split
from colpo_core.errors import UserError
from colpo_core.heads.grades import standard_grades
from colpo_core.heads.inner_folds import NO_CLASS, Examples, HeldOut
from colpo_core.models.cases import Readings
from colpo_core.models.classifier import Classifier, State
from colpo_core.models.clinical import Column
from colpo_core.models.screening import Looks
from colpo_core.recipes.schema import Recipe

KEY = ["image_id", "variant"]
_ENDPOINT_COLUMNS = {"image", "case", "view"}
_REPEATED_ROWS = 4000


@dataclass(frozen=True)
class Inputs:
    """Features or pixels, with a row for each usable image and variant."""

    keys: pd.DataFrame
    values: np.ndarray
    looks: Looks
    views: np.ndarray  # as recognised
    features: np.ndarray  # by which a camera is told
    unusable: dict[str, str]  # the reason, by image_id, for each image that could not be read

    def readings(self, image_ids: Sequence[str], positions: np.ndarray, scores: np.ndarray) -> Readings:
        """Of these images, of which the usable ones have the given rows here and the given scores."""
        failures = [self.unusable.get(image_id) for image_id in image_ids]
        return Readings(failures, scores, self.looks[positions], self.views[positions], self.features[positions])


@dataclass(frozen=True)
class Learned:
    """One split's model before calibration."""

    state: State
    held_out: HeldOut  # rows among the split's training examples
    scores: np.ndarray  # of the split's testing examples
    choices: dict[str, Any]  # settings that were chosen inside the training fold
    history: list[dict[str, Any]] = field(default_factory=list)  # by epoch
    embeddings: np.ndarray | None = None  # of the testing examples, where each fold has a space of its own


class Fitter(ABC):
    """Loads a cohort's inputs and fits a model of classes to each split of them."""

    cohort: Cohort
    recipe: Recipe

    def extract(self, splits: Sequence[Split]) -> None:  # noqa: B027
        """Store what `load` will need for these splits, if it reads stored features."""

    @abstractmethod
    def load(self, keys: pd.DataFrame) -> Inputs: ...

    @abstractmethod
    def fit(self, inputs: Inputs, splits: Sequence[Split]) -> list[Learned]:
        """Train on every split, in parallel. The column `position` of an example is its row of `inputs`."""

    @property
    @abstractmethod
    def untrained(self) -> Classifier:
        """The model with all that does not differ between folds."""

    @cached_property
    def clinical(self) -> tuple[Column, ...]:
        names = [str(self.cohort.column(name).name) for name in self.recipe.clinical]
        if taken := _ENDPOINT_COLUMNS.intersection(names):
            raise UserError(f'A served model has a column "{min(taken)}" of its own. Rename the clinical column.')
        rows = self.cohort.cases(names).clinical if names else []
        return tuple(Column.of(name, (row[name] for row in rows)) for name in names)


def keys_in(splits: Sequence[Split]) -> pd.DataFrame:
    keys = [examples[KEY] for split in splits for examples in (split.training, split.testing)]
    return pd.concat(keys).drop_duplicates(ignore_index=True)


def examples_in(split: Split, recipe: Recipe, ordered: bool) -> Examples:
    """The training examples as a head takes them. With several datasets, the classes' ranks serve as a grade."""
    rows = split.training
    labels, groups, cases, scored = (rows[name].to_numpy() for name in ("label", "fold_group", "case_id", "scored"))
    grades, datasets = rows.grade.to_numpy(float), rows.dataset.to_numpy()
    several = rows.dataset.nunique() > 1 or (labels == NO_CLASS).any()
    graded = recipe.learns_grades and (np.isfinite(grades).any() or (several and (ordered or labels.max() == 1)))
    return Examples(labels, groups, cases, scored, standard_grades(grades, labels, datasets, cases) if graded else None)


def inner_repeats(split: Split, recipe: Recipe) -> int:
    """Enough for the seed hardly to matter: many for few patients, and one for thousands.

    Without a threshold to set, a fit to many augmented copies is not repeated.
    """
    size, most = (split.training.fold_group.nunique(), 30) if recipe.sensitivity else (len(split.training), 10)
    return int(np.clip(_REPEATED_ROWS // size, 1, most))


def borrows_folds(splits: Sequence[Split], recipe: Recipe) -> bool:
    """Whether the other folds' held-out scores can calibrate a fold: the folds are alike, and there are enough."""
    return recipe.split == "folds" and recipe.folds > 2 and any(split.fold is None for split in splits)


def with_other_folds(splits: Sequence[Split], learned: Sequence[Learned]) -> list[Learned]:
    """Give each split's training patients the scores that they got where they were held out.

    This calibrates a network on all its patients without training further networks. Scores must share a scale.
    """

    def held_out(split: Split) -> HeldOut:
        others = [n for n, other in enumerate(splits) if other.repeat == split.repeat and other.fold != split.fold]
        tested = pd.Index(np.concatenate([splits[n].testing.row for n in others]))
        found = tested.get_indexer(split.training.row)
        rows = np.flatnonzero((found >= 0) & split.training.scored)
        return HeldOut(rows, np.concatenate([learned[n].scores for n in others])[found[rows]])

    return [replace(one, held_out=held_out(split)) for split, one in zip(splits, learned, strict=True)]
