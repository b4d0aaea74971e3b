"""Cross-validation, whatever the kind of model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.models.classifier import Classifier, State
from colpo_core.pipeline.cohort import Cohort
from colpo_core.pipeline.experiment import LEAST_TO_TRAIN, Split, require_patients
from colpo_core.recipes.schema import Recipe
from colpo_core.store.features import FeatureSet

KEY = ["image_id", "variant"]


@dataclass(frozen=True)
class Fit:
    """What one split's training gave."""

    state: State
    probabilities: np.ndarray  # of the split's testing examples
    choices: dict[str, Any]  # settings that were chosen inside the training fold
    history: list[dict[str, Any]] = field(default_factory=list)  # by epoch
    embeddings: np.ndarray | None = None  # of the testing examples, where each fold has a space of its own


@dataclass(frozen=True)
class Validated:
    splits: list[Split]  # without the examples that were declined
    fits: list[Fit]
    declined: dict[str, str]  # the reason, by image_id
    inputs: np.ndarray  # what the column `position` of the examples points into


class Learner(ABC):
    """A kind of model, with its weights found and its precision settled."""

    cohort: Cohort
    recipe: Recipe
    feature_sets: Sequence[FeatureSet] = ()

    @abstractmethod
    def load(self, keys: pd.DataFrame) -> tuple[np.ndarray, dict[str, str]]:
        """An input for each image and variant, and the reason for each image that has none to use."""

    @abstractmethod
    def fit(self, inputs: np.ndarray, splits: Sequence[Split]) -> list[Fit]:
        """Train on every split, in parallel."""

    @abstractmethod
    def classifier(self, state: State) -> Classifier: ...

    @property
    def files(self) -> pa.Table:
        return pa.Table.from_pandas(self.cohort.images[["path", "image_id"]], preserve_index=False).cast(
            pa.schema({"path": pa.string(), "image_id": pa.string()})
        )


def keys_in(splits: Sequence[Split]) -> pd.DataFrame:
    keys = [examples[KEY] for split in splits for examples in (split.training, split.testing)]
    return pd.concat(keys).drop_duplicates(ignore_index=True)


def cross_validate(learner: Learner, splits: Sequence[Split]) -> Validated:
    """Predict each split's testing examples with a model that saw its training examples alone."""
    keys = keys_in(splits)
    inputs, declined = learner.load(keys)
    usable = keys.assign(position=keys.index)[~keys.image_id.isin(declined)]
    kept = [
        replace(s, training=s.training.merge(usable, on=KEY), testing=s.testing.merge(usable, on=KEY)) for s in splits
    ]
    for split in kept:
        who = (
            f"with {len(declined)} images declined, each training fold needs"
            if declined
            else "each training fold needs"
        )
        labels, groups = split.training.label.to_numpy(), split.training.fold_group.to_numpy()
        require_patients(labels, groups, learner.cohort.target, LEAST_TO_TRAIN, who)
    return Validated(kept, learner.fit(inputs, kept), declined, inputs)
