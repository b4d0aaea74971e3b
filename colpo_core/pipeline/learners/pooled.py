"""Linear heads on stored features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.experiment import Split
from colpo_core.cohorts.photos import Photos
from colpo_core.errors import UserError
from colpo_core.heads.head import Examples, HeadSettings
from colpo_core.models.classifier import State
from colpo_core.models.pooled import PooledClassifier
from colpo_core.networks.descriptors import Descriptor
from colpo_core.pipeline.compute.placement import node_resources
from colpo_core.pipeline.extraction.extract import fill
from colpo_core.pipeline.extraction.sets import feature_sets
from colpo_core.pipeline.learners.head_trial import fit_rows
from colpo_core.pipeline.learners.learner import Inputs, Learned, Learner
from colpo_core.recipes.schema import PooledRecipe
from colpo_core.store.features import FeatureSet, feature_ledger, keys_of, read_matrix


class PooledLearner(Learner):
    recipe: PooledRecipe

    def __init__(self, cohort: Cohort, recipe: PooledRecipe) -> None:
        self.cohort, self.feature_sets = cohort, feature_sets(cohort.photos.workspace, recipe)
        self.precision = self.feature_sets[0].precision if recipe.precision == "auto" else recipe.precision
        self.recipe = recipe.model_copy(update={"precision": self.precision})
        self.unusable: dict[str, str] = {}  # already found so, and not to be tried again

    def load(self, keys: pd.DataFrame) -> Inputs:
        wanted = _wanted(keys[~keys.image_id.isin(self.unusable)])
        self.unusable |= fill(self.cohort.photos, self.files, [(one, wanted) for one in self.feature_sets]).unusable
        return read_inputs(self.cohort.photos, self.feature_sets, self.recipe.descriptor, keys, self.unusable)

    def fit(self, inputs: np.ndarray, splits: Sequence[Split]) -> list[Learned]:
        heads = self.heads(inputs, [self._trial(split) for split in splits])
        return [
            Learned(
                {"weight": head.linear.weight, "bias": head.linear.bias},
                head.held_out,
                head.held_out_scores,
                head.linear(inputs[split.testing.position.to_numpy()]),
                head.choices,
            )
            for split, head in zip(splits, heads, strict=True)
        ]

    def heads(self, inputs: np.ndarray, trials: Sequence[dict[str, Any]]) -> list[Any]:
        from colpo_core.pipeline.compute.trials import run_trials

        cpus, memory = _share_of_a_node(inputs.nbytes, len(trials))
        shared = {"features": inputs, "memory": memory - 2 * inputs.nbytes, "threads": cpus}
        return run_trials(fit_rows, trials, shared, self.cohort.photos.workspace, {"cpu": cpus})

    def output_layer(self, state: State) -> tuple[str, str]:
        return "weight", "bias"

    def classifier(self, state: State) -> PooledClassifier:
        weights, precision = tuple(one.weights for one in self.feature_sets), self.precision
        target, recipe = self.cohort.target, self.recipe
        return PooledClassifier(
            target, recipe.preprocessing, precision, state, weights, recipe.descriptor, clinical=self.clinical
        )

    def _trial(self, split: Split) -> dict[str, Any]:
        recipe, training = self.recipe, split.training
        candidates = recipe.C if recipe.model == "svm" else recipe.penalty
        seed, ordered = recipe.seed + split.repeat, self.cohort.target.ordered
        return {
            "rows": training.position.to_numpy(),
            "examples": Examples(*(training[name].to_numpy() for name in ("label", "fold_group", "case_id", "scored"))),
            "settings": HeadSettings(recipe.model, candidates, recipe.scaling, recipe.inner_folds, seed, ordered),
        }


def read_inputs(
    photos: Photos, sets: Sequence[FeatureSet], descriptor: Descriptor, keys: pd.DataFrame, unusable: dict[str, str]
) -> Inputs:
    """The stored descriptors of all feature sets side by side. The last one says what the images look like."""
    keys = keys[~keys.image_id.isin(unusable)].reset_index(drop=True)
    if keys.empty:
        raise UserError(f"No image could be read: {next(iter(unusable.values()))}. Run `colpo ingest` again.")
    matrices, looks = zip(
        *(read_matrix(feature_ledger(photos.workspace, one.id), _wanted(keys), descriptor) for one in sets), strict=True
    )
    return Inputs(keys, np.hstack(matrices) if len(sets) > 1 else matrices[0], looks[-1], unusable)


def _wanted(keys: pd.DataFrame) -> Any:
    return keys_of(keys.image_id.tolist(), keys.variant.to_numpy())


def _share_of_a_node(features: int, trials: int) -> tuple[int, float]:
    """A trial's cores, and the memory that comes with them. It copies the features up to twice."""
    nodes = [node for node in node_resources() if node.get("CPU", 0) >= 1] or [{"CPU": 1, "memory": 2e9}]
    node = min(nodes, key=lambda node: node["memory"] / node["CPU"])
    cores, each = int(node["CPU"]), node["memory"] / node["CPU"]
    cpus = min(cores, max(1, int(np.ceil(3 * features / each)), cores // trials))
    return cpus, cpus * each
