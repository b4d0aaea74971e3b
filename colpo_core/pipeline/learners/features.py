"""Training any kind of model that reads stored features. The kind's own `fit` runs once for each fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.experiment import Split
from colpo_core.errors import UserError
from colpo_core.heads.inner_folds import InnerFolds
from colpo_core.heads.view_probes import probe_for
from colpo_core.models.kinds import Kind
from colpo_core.models.pooled import PooledClassifier
from colpo_core.models.views import COLOURLESS, recognise_views
from colpo_core.pipeline.compute.placement import node_resources
from colpo_core.pipeline.compute.trials import run_trials
from colpo_core.pipeline.extraction.sets import feature_sets
from colpo_core.pipeline.learners.features_trial import fit_rows
from colpo_core.pipeline.learners.learner import ClassLearner
from colpo_core.recipes.schema import PooledRecipe, Recipe
from colpo_core.store.features import FeatureSet, feature_ledger, keys_of, read_matrix
from colpo_core.store.workspace import Workspace
from colpo_core.validation.learner import Inputs, Learned, examples_in, inner_repeats


class FeatureLearner(ClassLearner):
    def __init__(self, kind: Kind, cohort: Cohort, recipe: Recipe) -> None:
        assert isinstance(recipe, PooledRecipe)
        sets = feature_sets(cohort.workspace, recipe)
        precision = sets[0].precision if recipe.precision == "auto" else recipe.precision
        self.settings = recipe.model_copy(update={"precision": precision})
        super().__init__(kind, cohort, self.settings)
        self.feature_sets, self.precision = sets, precision

    @cached_property
    def untrained(self) -> PooledClassifier:
        weights, preprocessing = tuple(one.weights for one in self.feature_sets), self.recipe.preprocessing
        state, more = (
            probe_for(weights, preprocessing),
            {"descriptor": self.settings.descriptor, "clinical": self.clinical},
        )
        return self.kind.classifier(self.cohort.target, preprocessing, self.precision, state, weights, **more)  # type: ignore[arg-type, return-value]

    def load(self, keys: pd.DataFrame) -> Inputs:
        inputs = read_inputs(self.cohort.workspace, self.feature_sets, self.untrained, keys, self.unusable)
        if inputs is None:
            raise UserError(f"No image could be read: {next(iter(self.unusable.values()))}. Run `colpo ingest` again.")
        if np.isnan(inputs.looks.colour).any() and COLOURLESS not in self.untrained.state:
            self.untrained = self.untrained.with_state({COLOURLESS: np.ones(1)})
            return self.load(keys)
        return inputs

    def fit(self, inputs: Inputs, splits: Sequence[Split]) -> list[Learned]:
        recipe, features, trials = self.settings, inputs.features, []
        for split in splits:
            repeats = recipe.inner_repeats or inner_repeats(split, recipe)
            trials.append(
                {
                    "rows": (split.training.position.to_numpy(), split.testing.position.to_numpy()),
                    "examples": examples_in(split, recipe, self.cohort.target.ordered),
                    "inner": InnerFolds(recipe.inner_folds, recipe.seed + split.repeat, repeats),
                }
            )
        cpus, memory = _share_of_a_node(features.nbytes, len(trials))
        model = replace(self.untrained, state={})
        shared = {"model": model, "recipe": recipe, "features": features, "memory": memory - 2 * features.nbytes}
        rows, width = len(splits[-1].training), features.shape[1]
        seconds = len(trials) * model.fit_cost * rows * width * min(rows, width) / 1e9
        done = run_trials(fit_rows, trials, shared, self.cohort.workspace, {"cpu": cpus}, seconds=seconds)
        return [Learned(*one) for one in done if one]


def read_inputs(
    workspace: Workspace,
    sets: Sequence[FeatureSet],
    model: PooledClassifier,
    keys: pd.DataFrame,
    unusable: dict[str, str],
) -> Inputs | None:
    """The stored descriptors of all feature sets side by side, or None if no image is usable."""
    keys = keys[~keys.image_id.isin(unusable)].reset_index(drop=True)
    if keys.empty:
        return None
    wanted = keys_of(keys.image_id.tolist(), keys.variant.to_numpy())
    ledgers = [feature_ledger(workspace, one.id) for one in sets]
    matrices, looks = zip(*(read_matrix(ledger, wanted, model.descriptor) for ledger in ledgers), strict=True)
    probed = None if model.probed is None else read_matrix(ledgers[model.probed], wanted, "tokens")[0]
    features = np.hstack(matrices) if len(sets) > 1 else matrices[0]
    # The last network says what the images look like.
    return Inputs(keys, features, looks[-1], recognise_views(model.state, probed, looks[-1].colour), features, unusable)


def _share_of_a_node(features: int, trials: int) -> tuple[int, float]:
    """A trial's cores, and the memory that comes with them. It copies the features up to twice."""
    nodes = [node for node in node_resources() if node.get("CPU", 0) >= 1] or [{"CPU": 1, "memory": 2e9}]
    node = min(nodes, key=lambda node: node["memory"] / node["CPU"])
    cores, each = int(node["CPU"]), node["memory"] / node["CPU"]
    cpus = min(cores, max(1, int(np.ceil(3 * features / each)), cores // trials))
    return cpus, cpus * each


LEARNER = FeatureLearner
