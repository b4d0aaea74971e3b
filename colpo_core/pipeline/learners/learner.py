"""What a kind of model has to provide for cross-validation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.experiment import Split
from colpo_core.models.classifier import Classifier, State
from colpo_core.models.clinical import Column
from colpo_core.models.screening import Looks
from colpo_core.recipes.schema import Recipe
from colpo_core.store.features import FeatureSet

KEY = ["image_id", "variant"]


@dataclass(frozen=True)
class Inputs:
    """Features or pixels, with a row for each usable image and variant."""

    keys: pd.DataFrame
    values: np.ndarray
    looks: Looks
    unusable: dict[str, str]  # the reason, by image_id, for each image that could not be read


@dataclass(frozen=True)
class Learned:
    """One split's model before calibration."""

    state: State
    held_out: np.ndarray  # those of the split's training examples that an inner model scored without seeing
    held_out_scores: np.ndarray
    scores: np.ndarray  # of the split's testing examples
    choices: dict[str, Any]  # settings that were chosen inside the training fold
    history: list[dict[str, Any]] = field(default_factory=list)  # by epoch
    embeddings: np.ndarray | None = None  # of the testing examples, where each fold has a space of its own


class Learner(ABC):
    """A kind of model, with its weights found and its precision settled."""

    cohort: Cohort
    recipe: Recipe
    feature_sets: Sequence[FeatureSet] = ()

    @abstractmethod
    def load(self, keys: pd.DataFrame) -> Inputs: ...

    @abstractmethod
    def fit(self, inputs: np.ndarray, splits: Sequence[Split]) -> list[Learned]:
        """Train on every split, in parallel. The column `position` of an example is its row of `inputs`."""

    @abstractmethod
    def output_layer(self, state: State) -> tuple[str, str]:
        """The names of the weight and the bias that give the scores. Calibration is folded into them."""

    @abstractmethod
    def classifier(self, state: State) -> Classifier: ...

    @cached_property
    def clinical(self) -> tuple[Column, ...]:
        columns = (self.cohort.column(name) for name in self.recipe.clinical)
        return tuple(Column.of(str(column.name), column.dropna()) for column in columns)

    @property
    def files(self) -> pa.Table:
        return self.cohort.files


def keys_in(splits: Sequence[Split]) -> pd.DataFrame:
    keys = [examples[KEY] for split in splits for examples in (split.training, split.testing)]
    return pd.concat(keys).drop_duplicates(ignore_index=True)
