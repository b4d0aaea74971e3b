"""The trial that trains one network, and picks up where a killed one stopped."""

import math
import time
from typing import Any

import numpy as np

from colpo_core.files import Location
from colpo_core.heads.inner_folds import HeldOut
from colpo_core.networks.inference import infer
from colpo_core.networks.schedule import Schedule
from colpo_core.networks.trainable import Architecture, build_network
from colpo_core.networks.training import Trainer
from colpo_core.pipeline.compute.placement import Shipped, assigned_device, limit_threads
from colpo_core.pipeline.compute.trials import report
from colpo_core.pipeline.learners.checkpoints import load_checkpoint, save_checkpoint
from colpo_core.validation.learner import Learned

LOSS = "best_validation_loss"


def train_network(
    pixels: np.ndarray,
    weights: Shipped | None,
    threads: int,
    architecture: Architecture,
    schedule: Schedule,
    labels: np.ndarray,
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    held_out: np.ndarray,
    split: int,
    checkpoint: Location,
) -> Learned:
    """`rows` are those for training, for choosing the best epoch, and for the score that is reported.

    `held_out` numbers the validation rows among the split's examples.
    """
    limit_threads(threads)
    training, validation, testing = rows
    network = build_network(architecture, weights.here() if weights else None, schedule.seed)
    trainer = Trainer(network, pixels, labels, training, validation, schedule, assigned_device())
    load_checkpoint(trainer, checkpoint)
    resumed, next_save = len(trainer.history), 0.0
    for epoch in range(resumed):  # so that the scheduler compares a resumed trial as it did before
        report({"split": split, LOSS: _best_loss(trainer.history[: epoch + 1])})
    while not trainer.done:
        trainer.epoch()
        if trainer.done or time.monotonic() >= next_save:
            next_save = save_checkpoint(trainer, checkpoint)
        report({"split": split, LOSS: _best_loss(trainer.history)})

    logits, embeddings = infer(network, pixels, np.r_[validation, testing], schedule.precision)
    choices = {
        "learning_rate": schedule.learning_rate,
        "batch_size": schedule.batch_size,
        "dropout": architecture.dropout,
        "best_epoch": trainer.best_epoch,
        "resumed_after_epoch": resumed,
        LOSS: _best_loss(trainer.history),
    }
    state = {name: tensor.numpy() for name, tensor in trainer.best_state().items()}
    inner, reported = np.split(logits, [len(validation)])
    return Learned(state, HeldOut(held_out, inner), reported, choices, trainer.history, embeddings[len(validation) :])


def _best_loss(history: list[dict[str, Any]]) -> float:
    return min(
        (epoch["validation_loss"] for epoch in history if math.isfinite(epoch["validation_loss"])),
        default=1e9,
    )
