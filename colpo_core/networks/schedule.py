"""The settings of a training run, and the batches that they lead to."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from colpo_core.errors import UserError
from colpo_core.networks.hardware import Precision

Balance = Literal["sampling", "none"]


@dataclass(frozen=True)
class Schedule:
    """Two phases of Adam. The defaults are the paper's, where it gives one."""

    epochs: int = 50
    fine_tune_epochs: int = 80
    learning_rate: float = 1e-4
    fine_tune_learning_rate: float = 1e-5
    batch_size: int = 32
    freeze_first_phase: bool = False
    patience: int = 10
    """A phase ends after this many epochs in a row without a lower validation loss."""
    balance: Balance = "sampling"
    """Draw each class equally often, and weight the validation loss to match."""
    augment: bool = True
    seed: int = 0
    precision: Precision | None = None
    """None is the device's fastest."""
    compile: bool | None = None
    """None compiles on a GPU, when the run is long enough to repay it."""

    def __post_init__(self) -> None:
        least = {"epochs": 1, "fine_tune_epochs": 0, "batch_size": 2, "patience": 1, "seed": 0}
        for name, limit in least.items():
            if getattr(self, name) < limit:
                raise UserError(f"{name} is {getattr(self, name)}. Make it at least {limit}.")
        for name in ("learning_rate", "fine_tune_learning_rate"):
            if not 0 < getattr(self, name) < math.inf:
                raise UserError(f"{name} is {getattr(self, name)}. Give a positive number, such as 0.0001.")
        if self.balance not in get_args(Balance):
            raise UserError(f'balance is "{self.balance}". Choose from {", ".join(get_args(Balance))}.')


def draw_batches(labels: np.ndarray, schedule: Schedule, rng: np.random.Generator) -> np.ndarray:
    """One epoch as rows of positions in `labels`.

    All batches have one size, for which a few images are repeated: a short last batch would upset
    batch norm, and have a compiled network compiled again.
    """
    steps = math.ceil(len(labels) / schedule.batch_size)
    total = steps * math.ceil(len(labels) / steps)
    groups = [np.arange(len(labels))]
    if schedule.balance == "sampling":
        groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    share = math.ceil(total / len(groups))
    drawn = np.concatenate([np.resize(rng.permutation(group), share) for group in groups])
    return rng.permutation(drawn)[:total].reshape(steps, -1)


def class_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each image, with mean 1, that gives every class present the same total."""
    _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return (len(labels) / len(counts) / counts[inverse]).astype(np.float32)
