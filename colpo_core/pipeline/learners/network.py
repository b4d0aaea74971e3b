"""Networks trained end to end: every fold and every setting of a search is a trial."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.experiment import HOLDOUT_PARTS, Split
from colpo_core.evaluation.splits import inner_splits
from colpo_core.models.end_to_end import NetworkClassifier
from colpo_core.models.kinds import Kind
from colpo_core.networks.fetch import fetch_weights
from colpo_core.networks.schedule import Schedule
from colpo_core.networks.trainable import SE_CNN, Architecture
from colpo_core.pipeline.compute.placement import Shipped, current_placement, node_resources, resolve_precision
from colpo_core.pipeline.compute.trials import run_trials
from colpo_core.pipeline.learners.checkpoints import checkpoint_folder
from colpo_core.pipeline.learners.learner import ClassLearner
from colpo_core.pipeline.learners.network_trial import LOSS, train_network
from colpo_core.pipeline.learners.pixels import load_pixels
from colpo_core.recipes.schema import NetworkRecipe
from colpo_core.validation.decision import calibrate_cases
from colpo_core.validation.learner import Inputs, Learned, borrows_folds, with_other_folds

MOST_ON_A_GPU = 6  # five folds and the refit


class NetworkLearner(ClassLearner):
    recipe: NetworkRecipe

    def __init__(self, kind: Kind, cohort: Cohort, recipe: NetworkRecipe) -> None:
        self.weights = None if recipe.network == SE_CNN else fetch_weights(recipe.network)
        self.precision = resolve_precision(recipe.precision)
        super().__init__(kind, cohort, recipe.model_copy(update={"precision": self.precision}))
        name = self.weights.architecture if self.weights else SE_CNN
        self.architecture = Architecture(name, len(cohort.target.classes), recipe.head, image_size=recipe.image_size)
        if self.weights:
            self.architecture = replace(self.architecture, mean=self.weights.mean, std=self.weights.std)

    @property
    def untrained(self) -> NetworkClassifier:
        more = {"architecture": asdict(self.architecture), "clinical": self.clinical}
        return NetworkClassifier(self.cohort.target, self.recipe.preprocessing, self.precision, {}, **more)  # type: ignore[arg-type]

    def load(self, keys: pd.DataFrame) -> Inputs:
        return load_pixels(self.cohort, keys, self.recipe.preprocessing)

    def fit(self, inputs: Inputs, splits: Sequence[Split]) -> list[Learned]:
        learned = self._train(inputs.values, splits)
        if not borrows_folds(splits, self.recipe):
            return learned
        return with_other_folds(splits, list(map(self._as_log_odds, splits, learned)))

    def _as_log_odds(self, split: Split, learned: Learned) -> Learned:
        """Calibrate on the validation patients, which puts the scores of all folds' networks on one scale."""
        examples, scores = split.training.iloc[learned.held_out.rows], learned.held_out.scores
        found = calibrate_cases(examples, scores, np.zeros((len(scores), 0)), self.recipe.balance)
        state = self.untrained.with_state(learned.state).rescaled(found.slope, found.offsets).state
        return replace(learned, state=state, scores=found.slope * learned.scores + found.offsets)

    def _train(self, inputs: np.ndarray, splits: Sequence[Split]) -> list[Learned]:
        recipe, workspace = self.recipe, self.cohort.workspace
        checkpoints = checkpoint_folder(workspace, recipe, self.weights, splits)
        search = list(product(recipe.learning_rate, recipe.batch_size, recipe.dropout))
        trials = [
            {
                **self._examples(split, len(inputs)),
                "split": number,
                "architecture": replace(self.architecture, dropout=dropout),
                "schedule": self._schedule(rate, batch, recipe.seed + split.repeat),
                "checkpoint": checkpoints / f"{number}-{setting}.pt",
            }
            for number, split in enumerate(splits)
            for setting, (rate, batch, dropout) in enumerate(search)
        ]
        resources = trial_resources(node_resources(), current_placement().gpus > 0, recipe.gpus_per_trial, len(trials))
        shared = {
            "pixels": inputs,
            "weights": self.weights and Shipped.of(self.weights),
            "threads": int(resources["cpu"]),
        }
        scheduler = None
        if len(search) > 1:
            from colpo_core.pipeline.learners.halving import WithinSplits  # it imports Ray

            scheduler = WithinSplits(recipe.epochs)
        fits = run_trials(
            train_network,
            trials,
            shared,
            workspace,
            resources,
            steps=recipe.epochs,
            unit="epoch",
            scheduler=scheduler,
        )
        checkpoints.delete()
        # Each split chooses on its own validation patients, since they are other splits' test patients.
        best = []
        for start in range(0, len(fits), len(search)):
            finished = [fit for fit in fits[start : start + len(search)] if fit]
            fit = min(finished, key=lambda fit: fit.choices[LOSS])
            best.append(replace(fit, choices={**fit.choices, "trials_stopped_early": len(search) - len(finished)}))
        return best

    def _examples(self, split: Split, inputs: int) -> dict[str, Any]:
        examples = split.training
        labels, positions = np.zeros(inputs, int), examples.position.to_numpy()
        labels[positions] = examples.label
        groups, seed = examples.fold_group.to_numpy(), self.recipe.seed + split.repeat
        training, validation = next(inner_splits(examples.label.to_numpy(), groups, HOLDOUT_PARTS - 1, seed))
        # Only the audit's leaky splits can put one photo on both sides.
        validation = validation[
            examples.scored.to_numpy()[validation] & ~np.isin(positions[validation], positions[training])
        ]
        rows = positions[training], positions[validation], split.testing.position.to_numpy()
        return {"labels": labels, "rows": rows, "held_out": validation}

    def _schedule(self, rate: float, batch: int, seed: int) -> Schedule:
        recipe = self.recipe
        second = int(recipe.epochs * recipe.fine_tune_share)
        return Schedule(
            epochs=recipe.epochs - second,
            fine_tune_epochs=second,
            learning_rate=rate,
            fine_tune_learning_rate=rate / 10,
            batch_size=batch,
            freeze_first_phase=recipe.freeze_first_phase,
            patience=recipe.patience,
            balance="sampling" if recipe.balance else "none",
            augment=recipe.augment,
            seed=seed,
            precision=self.precision,
        )


def trial_resources(
    nodes: Sequence[dict[str, float]], on_gpus: bool, gpu_share: float, trials: int
) -> dict[str, float]:
    """A share of a GPU, or else of the smallest node's cores."""
    if on_gpus:
        # One fold's kernels leave a GPU idle between them, so all folds run at once where they fit.
        together = min(MOST_ON_A_GPU, math.ceil(trials / max(1, sum(node.get("GPU", 0) for node in nodes))))
        return {"cpu": 1, "gpu": gpu_share or 1000 // together / 1000}
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1] or [1]
    return {"cpu": max(1, min(min(cores), sum(cores) // trials))}


LEARNER = NetworkLearner
