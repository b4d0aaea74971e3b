"""Training the recipe `tuned`: a ridge on stored features and a tuned transformer for each fold, and their mean."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.experiment import Split
from colpo_core.errors import UserError
from colpo_core.heads.inner_folds import HeldOut, InnerFolds
from colpo_core.heads.ridge import centred_ranks
from colpo_core.heads.scaling import scale_in_place
from colpo_core.machine import usable_memory
from colpo_core.models.kinds import KINDS, Kind
from colpo_core.models.tuned import TUNED, TunedClassifier
from colpo_core.networks.tuning import SplitTransformer
from colpo_core.pipeline.compute.placement import Shipped, current_placement, node_resources, resolve_precision
from colpo_core.pipeline.compute.trials import run_trials
from colpo_core.pipeline.learners.checkpoints import checkpoint_folder
from colpo_core.pipeline.learners.features import FeatureLearner
from colpo_core.pipeline.learners.learner import ClassLearner
from colpo_core.pipeline.learners.network import trial_resources
from colpo_core.pipeline.learners.pixels import SHARE_OF_MEMORY, decoded
from colpo_core.pipeline.learners.readings import ShippedModel
from colpo_core.pipeline.learners.tuned_trial import PROGRESS_STEPS, TrunkWorker, Tuned, tune_fold
from colpo_core.progress import say
from colpo_core.recipes.schema import LinearRecipe, PooledRecipe, TunedRecipe
from colpo_core.validation.learner import Inputs, Learned, borrows_folds, examples_in, with_other_folds

SMALL, LARGE = {"blocks": 3, "epochs": 12}, {"blocks": 6, "epochs": 60}
BUDGET = 20 * 60  # seconds within which the large size is chosen
MOST_VARIANTS = 20
# Seconds for one photo to pass one block of DINOv2-small forward, on one core in fp32. Learning takes three times that.
_SECONDS_PER_BLOCK, _BF16_SPEEDUP, _GPU_SPEEDUP = 0.013, 2, 300


class TunedLearner(ClassLearner):
    recipe: TunedRecipe

    def __init__(self, kind: Kind, cohort: Cohort, recipe: TunedRecipe) -> None:
        if not (cohort.target.ordered or cohort.target.positive):
            raise UserError(f"{recipe.name} learns a grade, so it needs ordered classes. Order them with --class.")
        settings = recipe.model_dump(include=set(PooledRecipe.model_fields))
        settings |= {"model": "ridge", "penalty": recipe.penalty}
        self.ridge = FeatureLearner(KINDS["pooled"], cohort, LinearRecipe.model_validate(settings))
        super().__init__(kind, cohort, recipe.model_copy(update={"precision": self.ridge.precision}))
        self.feature_sets = self.ridge.feature_sets
        self.weights, self.precision = self.feature_sets[-1].weights, self.feature_sets[-1].precision
        if self.precision == "int8":  # which only the ridge's features can have
            self.precision = resolve_precision("auto")
        self.network = SplitTransformer(self.weights, recipe.image_size, recipe.blocks or SMALL["blocks"])
        given = {name: getattr(recipe, name) for name in SMALL if getattr(recipe, name)}
        large, small = (self.recipe.model_copy(update=size | given) for size in (LARGE, SMALL))
        fits = large.blocks <= len(self.network.blocks) and sum(self._work(large)) / _cores() <= BUDGET
        self.recipe = large if fits else small

    @property
    def untrained(self) -> TunedClassifier:
        frozen = self.ridge.untrained
        return TunedClassifier(**{field.name: getattr(frozen, field.name) for field in fields(frozen)})

    def load(self, keys: pd.DataFrame) -> Inputs:
        """The stored features, with the untuned descriptors as values. The trunk's output is kept for `fit`."""
        recipe, variants = self.recipe, self._variants(self.recipe)
        trunk, tuning = self._work(recipe)
        say(
            f"Tuning the last {recipe.blocks} blocks of {self.weights.name} for {recipe.epochs} epochs, on {variants} "
            f"variants of each photo. It will take about {math.ceil((trunk + tuning) / _cores() / 60)} min."
        )
        self.ridge.cohort, self.ridge.unusable = self.cohort, self.unusable
        worker = partial(TrunkWorker, ShippedModel.of(self.ridge.untrained), recipe, variants, self.precision)
        found = dict(decoded(self.cohort, worker, trunk / len(self.cohort.everyone), use_gpus=True))
        self.ridge.unusable = self.unusable | {name: why for name, why in found.items() if isinstance(why, str)}
        inputs = self.ridge.load(keys)
        parts = zip(*(found.pop(image_id) for image_id in inputs.keys.image_id), strict=True)
        self.tokens, self.frozen, untuned = map(np.stack, parts)
        return replace(inputs, values=untuned)

    def fit(self, inputs: Inputs, splits: Sequence[Split]) -> list[Learned]:
        recipe, workspace, borrowing = self.recipe, self.cohort.workspace, borrows_folds(splits, self.recipe)
        splits = [replace(one, training=_always_graded(one.training)) for one in splits]
        ridges = self.ridge.fit(inputs, splits)
        checkpoints = checkpoint_folder(workspace, recipe, self.weights, splits)
        asides = [np.zeros(0, int) if borrowing else self._set_aside(split) for split in splits]
        trials = [
            self._trial(inputs, split, aside) | {"checkpoint": checkpoints / f"{number}.pt"}
            for number, (split, aside) in enumerate(zip(splits, asides, strict=True))
        ]
        shared = {
            "tokens": self.tokens,
            "frozen": self.frozen,
            "weights": Shipped.of(self.weights),
            "recipe": recipe,
            "precision": self.precision,
        }
        resources = trial_resources(node_resources(), current_placement().gpus > 0, recipe.gpus_per_trial, len(trials))
        seconds = None if current_placement().gpus else self._work(recipe)[1]
        tuned = run_trials(
            tune_fold, trials, shared, workspace, resources, seconds=seconds, steps=PROGRESS_STEPS, unit="step"
        )
        checkpoints.delete()
        learned = list(map(self._averaged, ridges, filter(None, tuned), asides))
        return with_other_folds(splits, learned) if borrowing else learned

    def _set_aside(self, split: Split) -> np.ndarray:
        """A fifth of the training patients, to calibrate on where the other folds cannot serve."""
        return next(InnerFolds(5, self.recipe.seed + split.repeat).deal(examples_in(split, self.recipe, True), 0))[1]

    def _trial(self, inputs: Inputs, split: Split, aside: np.ndarray) -> dict[str, Any]:
        examples, positions = examples_in(split, self.recipe, True), split.training.position.to_numpy()
        used = np.setdiff1d(np.arange(len(positions)), aside)
        scaler = scale_in_place(inputs.values[positions[used]], "z-score")
        return {
            "rows": positions[used],
            "cases": examples.cases[used],
            "grades": np.asarray(examples.grades)[used],
            "scaling": (scaler.centre, scaler.scale),
            "scored": np.r_[positions[aside], split.testing.position].astype(int),
            "seed": self.recipe.seed + split.repeat,
        }

    def _averaged(self, ridge: Learned, tuned: Tuned, aside: np.ndarray) -> Learned:
        rank = centred_ranks(len(self.cohort.target.classes))
        state = {TUNED + name: value for name, value in tuned.state.items()}
        state["weight"] = np.c_[ridge.state["weight"], np.outer(rank, tuned.weight)] / 2
        state["bias"] = (ridge.state["bias"] + rank * tuned.bias) / 2
        inner, tested = np.split(np.outer(tuned.grades, rank), [len(aside)])
        held_out = HeldOut(aside, (ridge.held_out.scores[ridge.held_out.rows.searchsorted(aside)] + inner) / 2)
        choices = {
            "tuned_blocks": self.recipe.blocks,
            "epochs": self.recipe.epochs,
            "resumed_after_batch": tuned.resumed,
        }
        return Learned(state, held_out, (ridge.scores + tested) / 2, choices)

    def _variants(self, recipe: TunedRecipe) -> int:
        """The photo, its mirror image, and as many more as it is drawn in a fit, if the memory holds them."""
        photos, embed = self.cohort.everyone, self.network.embed
        each = 2 * embed.embed_dim * (embed.patch_embed.num_patches + embed.num_prefix_tokens) * len(photos)
        room = int(SHARE_OF_MEMORY * usable_memory() / each)
        if room < 3:
            raise UserError(
                f"Tuning on {len(photos):,} photos holds {3 * each / 1e9:.1f} GB of tokens, more than a quarter "
                "of this machine's memory. Select fewer with --where, or start the job on a larger machine."
            )
        drawn = math.ceil(recipe.epochs * photos.case_id.nunique() / len(photos))
        return min(2 + min(drawn, recipe.epochs // 2 or 1), MOST_VARIANTS, room)

    def _work(self, recipe: TunedRecipe) -> tuple[float, float]:
        """The seconds that the frozen blocks and the tuning would take on one core, or on one GPU."""
        photos, embed = self.cohort.everyone, self.network.embed
        speedup = _GPU_SPEEDUP if current_placement().gpus else _BF16_SPEEDUP if self.precision == "bf16" else 1
        block = _SECONDS_PER_BLOCK * (embed.embed_dim / 384) ** 2 * embed.patch_embed.num_patches / 256 / speedup
        frozen = len(self.network.blocks) - recipe.blocks
        cohorts = 1 + recipe.repeats * (0.9 if recipe.split == "holdout" else recipe.folds - 1)
        passes = 3 * cohorts * recipe.epochs * photos.case_id.nunique() + 2 * recipe.repeats * len(photos)
        return len(photos) * self._variants(recipe) * frozen * block, passes * recipe.blocks * block


def _cores() -> int:
    """How many cores or GPUs share the work."""
    placement = current_placement()
    return placement.workers * (1 if placement.gpus else placement.cpus)


def _always_graded(examples: pd.DataFrame) -> pd.DataFrame:
    return examples if examples.grade.notna().any() else examples.assign(grade=examples.label.astype(float))


LEARNER = TunedLearner
