"""Linear heads on stored features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from colpo_core.evaluation.linear import Linear, softmax
from colpo_core.models.classifier import NO_CERVIX, State
from colpo_core.models.pooled import PooledClassifier
from colpo_core.pipeline.cohort import Cohort
from colpo_core.pipeline.experiment import Split
from colpo_core.pipeline.extract import feature_sets, fill
from colpo_core.pipeline.learner import Fit, Learner
from colpo_core.pipeline.placement import node_resources
from colpo_core.recipes.schema import PooledRecipe
from colpo_core.store.features import feature_ledger, keys_of, read_matrix


class PooledLearner(Learner):
    recipe: PooledRecipe

    def __init__(self, cohort: Cohort, recipe: PooledRecipe) -> None:
        self.cohort, self.feature_sets = cohort, feature_sets(recipe)
        self.recipe = recipe.model_copy(update={"precision": self.feature_sets[0].precision})
        self.unusable: dict[str, str] = {}  # already found so, and not to be tried again

    def load(self, keys: pd.DataFrame) -> tuple[np.ndarray, dict[str, str]]:
        photos = self.cohort.photos

        def usable() -> tuple[np.ndarray, Any]:
            rows = np.flatnonzero(~keys.image_id.isin(self.unusable))
            return rows, keys_of(keys.image_id.iloc[rows].tolist(), keys.variant.to_numpy()[rows])

        self.unusable |= fill(photos, self.files, [(one, usable()[1]) for one in self.feature_sets]).unusable
        rows, wanted = usable()
        read = [
            read_matrix(feature_ledger(photos.workspace, one.id), wanted, self.recipe.descriptor)
            for one in self.feature_sets
        ]
        features = np.hstack([matrix for matrix, _ in read]) if len(read) > 1 else read[0][0]
        if len(rows) < len(keys):
            features = features[np.maximum(rows.searchsorted(np.arange(len(keys)), side="right") - 1, 0)]
        return features, dict.fromkeys(keys.image_id.iloc[rows[read[0][1]]], NO_CERVIX) | self.unusable

    def fit(self, inputs: np.ndarray, splits: Sequence[Split]) -> list[Fit]:
        from colpo_core.evaluation.head import Examples, HeadSettings
        from colpo_core.pipeline.head_trial import fit_rows
        from colpo_core.pipeline.trials import run_trials

        recipe = self.recipe
        trials = [
            {
                "rows": split.training.position.to_numpy(),
                "examples": Examples(
                    *(split.training[c].to_numpy() for c in ("label", "fold_group", "case_id", "scored"))
                ),
                "settings": HeadSettings(
                    recipe.C, recipe.min_max, recipe.balance, recipe.inner_folds, recipe.seed + split.repeat
                ),
            }
            for split in splits
        ]
        cpus, memory = _share_of_a_node(inputs.nbytes, len(trials))
        shared = {"features": inputs, "memory": memory - 2 * inputs.nbytes, "threads": cpus}
        results: list[Any] = run_trials(fit_rows, trials, shared, self.cohort.photos.workspace, {"cpu": cpus})
        return [
            _fit(head, choices, inputs[split.testing.position.to_numpy()])
            for split, (head, choices) in zip(splits, results, strict=True)
        ]

    def classifier(self, state: State) -> PooledClassifier:
        weights, precision = tuple(one.weights for one in self.feature_sets), self.feature_sets[0].precision
        return PooledClassifier(
            self.cohort.target, self.recipe.preprocessing, precision, state, weights, self.recipe.descriptor
        )


def _fit(head: Linear, choices: dict[str, Any], testing: np.ndarray) -> Fit:
    return Fit({"weight": head.weight, "bias": head.bias}, softmax(head(testing)), choices)


def _share_of_a_node(features: int, trials: int) -> tuple[int, float]:
    """A trial's cores, and the memory that comes with them. It copies the features up to twice."""
    nodes = [node for node in node_resources() if node.get("CPU", 0) >= 1] or [{"CPU": 1, "memory": 2e9}]
    node = min(nodes, key=lambda node: node["memory"] / node["CPU"])
    cores, each = int(node["CPU"]), node["memory"] / node["CPU"]
    cpus = min(cores, max(1, int(np.ceil(3 * features / each)), cores // trials))
    return cpus, cpus * each
