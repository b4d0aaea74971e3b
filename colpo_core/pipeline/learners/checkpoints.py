"""Checkpoints, from which an interrupted training goes on when the same command is given again."""

import hashlib
import io
import time
from collections.abc import Sequence
from typing import Any

import torch

from colpo_core.cohorts.experiment import Split
from colpo_core.files import Location
from colpo_core.networks.weights import Weights
from colpo_core.progress import say
from colpo_core.recipes.schema import Recipe
from colpo_core.store.workspace import Workspace

CHECKPOINT_SHARE = 0.1  # of the training time, at most: a GPU's epoch can be quicker than its checkpoint


def checkpoint_folder(
    workspace: Workspace, recipe: Recipe, weights: Weights | None, splits: Sequence[Split]
) -> Location:
    """The same command finds its own checkpoints, and no other command does."""
    settings = recipe.model_dump_json(exclude={"name", "gpus_per_trial"})
    digest = hashlib.sha256(f"{settings}{weights and weights.sha256}".encode())
    for split in splits:
        digest.update(split.training[["image_id", "variant", "label", "grade", "fold_group"]].to_csv().encode())
    folder = workspace.root / f"checkpoints/{digest.hexdigest()[:24]}"
    if saved := [name for name in folder.names() if name.endswith(".pt")]:
        say(f"Resuming {len(saved)} trials from their checkpoints.")
    return folder


def load_checkpoint(trainer: Any, checkpoint: Location) -> None:
    if checkpoint.is_file():
        trainer.load_state_dict(torch.load(io.BytesIO(checkpoint.read()), map_location="cpu", weights_only=True))


def save_checkpoint(trainer: Any, checkpoint: Location) -> float:
    """Return the time from which the next checkpoint is worth its cost."""
    started, buffer = time.monotonic(), io.BytesIO()
    torch.save(trainer.state_dict(), buffer)
    checkpoint.write(buffer.getbuffer())
    return started + (time.monotonic() - started) / CHECKPOINT_SHARE
