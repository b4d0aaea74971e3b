"""The work of tuning: running the frozen blocks over each photo's variants, and the trial of one fold."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from colpo_core.cohorts.photos import Photos
from colpo_core.files import Location
from colpo_core.imaging.camera_variants import camera_variant
from colpo_core.models.classifier import State
from colpo_core.networks.batch import Batch
from colpo_core.networks.hardware import Precision
from colpo_core.networks.inference import autocast
from colpo_core.networks.tuning import SplitTransformer, Tokens, Tuner, draw_batches
from colpo_core.pipeline.compute.placement import Shipped, assigned_device, limit_threads
from colpo_core.pipeline.compute.pool import Row
from colpo_core.pipeline.compute.trials import report, trial_threads
from colpo_core.pipeline.learners.checkpoints import load_checkpoint, save_checkpoint
from colpo_core.pipeline.learners.pixels import Decoder
from colpo_core.pipeline.learners.readings import ShippedModel
from colpo_core.recipes.schema import TunedRecipe

PROGRESS_STEPS = 20  # that a trial reports, however many batches it has


@dataclass(frozen=True)
class Tuned:
    state: State  # of the tuned blocks
    weight: np.ndarray  # from their descriptor to the grade
    bias: float
    grades: np.ndarray  # of the rows that were to be scored
    resumed: int  # after so many batches


class TrunkWorker(Decoder):
    """Gives each photo's variants as they enter the tuned blocks, and its descriptor before any tuning."""

    def __init__(
        self,
        frozen: ShippedModel,
        recipe: TunedRecipe,
        variants: int,
        precision: Precision,
        photos: Photos,
        device: str,
        threads: int,
    ) -> None:
        super().__init__(recipe.preprocessing, photos, device, threads)
        self.frozen, self.recipe, self.variants, self.precision = frozen.here(), recipe, variants, precision
        self.network = SplitTransformer(self.frozen.weights[-1], recipe.image_size, recipe.blocks).to(device)
        self.device = torch.device(device)

    def work(self, rows: list[Row], again: bool) -> list[Any]:
        found = super().work(rows, again)
        framed = iter(self.frozen.framed(Batch([one for one in found if not isinstance(one, str)])).photos)
        each = zip(rows, found, strict=True)
        return [one if isinstance(one, str) else self._trunk(next(framed).pixels, row["image_id"]) for row, one in each]

    def _trunk(self, pixels: np.ndarray, image_id: str) -> tuple[np.ndarray, ...]:
        seed = self.recipe.augmentation_seed
        variants = np.stack([camera_variant(pixels, image_id, k, seed) for k in range(self.variants)])
        with torch.no_grad(), autocast(self.device, self.precision):
            tokens, frozen = self.network.trunk(torch.from_numpy(variants).to(self.device))
            untuned = self.network(tokens[:1], frozen[:1])[0]
        return tuple(one.numpy(force=True) for one in (tokens.half(), frozen.float(), untuned.float()))


def tune_fold(
    tokens: np.ndarray,
    frozen: np.ndarray,
    weights: Shipped,
    recipe: TunedRecipe,
    precision: Precision,
    rows: np.ndarray,
    cases: np.ndarray,
    grades: np.ndarray,
    scaling: tuple[np.ndarray, np.ndarray],
    scored: np.ndarray,
    seed: int,
    checkpoint: Location,
) -> Tuned:
    """Tune on `rows` of the tokens, from a checkpoint if there is one, and predict the `scored` rows."""
    limit_threads(trial_threads())
    network = SplitTransformer(weights.here(), recipe.image_size, recipe.blocks)
    tuner = Tuner(network, Tokens(tokens, frozen), scaling, recipe.learning_rate, precision, assigned_device())
    load_checkpoint(tuner, checkpoint)
    batches, resumed, next_save = draw_batches(cases, tokens.shape[1], recipe.epochs, seed), len(tuner.losses), 0.0
    for number, batch in enumerate(batches):
        if number >= resumed:
            tuner.step(rows[batch[:, 0]], batch[:, 1], grades[batch[:, 0]], len(batches))
            if number + 1 == len(batches) or time.monotonic() >= next_save:
                next_save = save_checkpoint(tuner, checkpoint)
        if (number + 1) * PROGRESS_STEPS // len(batches) > number * PROGRESS_STEPS // len(batches):
            report({"loss": tuner.losses[number]})
    state = {name: value.numpy(force=True) for name, value in network.tuned_state().items()}
    return Tuned(state, *tuner.linear(), tuner.predict(scored), resumed)
