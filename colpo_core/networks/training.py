"""The training loop, driven one epoch at a time so that its caller can report, checkpoint and stop."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim.swa_utils import update_bn

from colpo_core.errors import UserError
from colpo_core.networks.hardware import best_precision
from colpo_core.networks.inference import autocast, infer
from colpo_core.networks.live_augment import augment
from colpo_core.networks.memory import Images, gather, is_out_of_memory
from colpo_core.networks.schedule import Schedule, class_weights, draw_batches
from colpo_core.networks.speedups import prepare_process, worth_compiling
from colpo_core.networks.trainable import Network
from colpo_core.progress import say

# Batch norm's running averages trail the weights by ten steps or so, which is too far while these move fast.
SETTLED_AFTER_STEPS = 100
STATISTICS_IMAGES = 64
_TOO_LITTLE_MEMORY = (
    "The GPU has too little memory for this network. Lower image_size, or give each trial a larger share of the GPU."
)

T = TypeVar("T")


@dataclass
class _Progress:
    phase: int = 1
    done: bool = False
    steps: int = 0
    epochs_in_phase: int = 0
    epochs_since_best: int = 0
    best_epoch: int = 0
    best_loss: float = math.inf
    pieces: int = 1
    """A batch is cut into this many, to fit the GPU's memory."""
    history: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    """Trains `network` in place on `pixels[train]`, and picks the best epoch on `pixels[validation]`.

    `pixels` is uint8 [N, side, side, 3] and is only indexed; `labels` has a class number for each row.
    Without validation images, every epoch runs and the last one counts as the best.
    """

    def __init__(
        self,
        network: Network,
        pixels: np.ndarray,
        labels: np.ndarray,
        train: np.ndarray,
        validation: np.ndarray,
        schedule: Schedule,
        device: str = "cpu",
    ) -> None:
        side = network.architecture.image_size
        if pixels.dtype != np.uint8 or pixels.shape[1:] != (side, side, 3):
            raise ValueError(f"Expected uint8 [N, {side}, {side}, 3], not {pixels.dtype} {pixels.shape}.")
        if len(train) < 2:
            raise UserError("Fewer than two images are left to train on. Add patients, or use fewer folds.")
        if np.intersect1d(train, validation).size:
            raise ValueError("An image is in both the training and the validation set.")

        self.schedule, self.device = schedule, torch.device(device)
        self.precision = schedule.precision or best_precision(device)
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._labels = np.asarray(labels, np.int64)
        self._train, self._validation = np.asarray(train), np.asarray(validation)
        self._images = Images(pixels, np.r_[self._train, self._validation], self.device)
        self._batch_size = math.ceil(len(train) / math.ceil(len(train) / schedule.batch_size))

        prepare_process(self.device)
        self._forward: Callable[[Tensor], Tensor] = self.network
        if self._should_compile():
            self._forward = torch.compile(self.network, dynamic=False)
        self._scaler = torch.amp.GradScaler(self.device.type, 2.0**10, enabled=self.precision == "fp16")
        self._progress = _Progress()
        self._best: dict[str, Tensor] = {}
        self._prepare_phase()

    @property
    def done(self) -> bool:
        return self._progress.done

    @property
    def history(self) -> list[dict[str, Any]]:
        return self._progress.history

    @property
    def best_epoch(self) -> int:
        return self._progress.best_epoch

    def epoch(self) -> dict[str, Any]:
        """Train and validate once. Epochs and phases count from 1. The best weights are left at the end."""
        if self.done:
            raise RuntimeError("Training has ended.")
        number = len(self.history) + 1
        record: dict[str, Any] = {"epoch": number, "phase": self._progress.phase}
        # All chance comes from the seed and the epoch's number, so a checkpoint needs no generator's state.
        rng = np.random.default_rng([self.schedule.seed, number])
        with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(int(rng.integers(2**63)))
            batches = self._train[draw_batches(self._labels[self._train], self.schedule, rng)]
            record |= self._learn(batches)
            if self._progress.steps < SETTLED_AFTER_STEPS:
                self._within_memory(self._measure_statistics, batches)
        record |= self._within_memory(self._validate)
        self.history.append(record)
        self._advance(record["validation_loss"] if len(self._validation) else record["train_loss"])
        return dict(record)

    def best_state(self) -> dict[str, Tensor]:
        """The weights with the lowest validation loss of either phase, for `restore_network`."""
        if not self._best:
            raise UserError("No epoch ended with a finite loss. Lower learning_rate, or set precision to fp32.")
        return self._best

    def state_dict(self) -> dict[str, Any]:
        """A checkpoint for `torch.save`. It refers to the live tensors, so save it before going on."""
        is_best = self.done or self.best_epoch == len(self.history)
        return {
            "progress": asdict(self._progress),
            "best": self._best,
            "network": None if is_best and self._best else dict(self.network.state_dict()),
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._progress = _Progress(**state["progress"] | {"history": list(state["progress"]["history"])})
        self._best = {name: value.cpu() for name, value in state["best"].items()}
        self.network.load_saved(state["network"] or self._best)
        self._prepare_phase()
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])

    def _should_compile(self) -> bool:
        if self.schedule.compile is not None:
            return self.schedule.compile
        phases = (self.schedule.epochs, self.schedule.fine_tune_epochs)
        likely_epochs = sum(min(epochs, 2 * self.schedule.patience) for epochs in phases)
        side = self.network.architecture.image_size
        return worth_compiling(likely_epochs * len(self._train), side, self.device)

    def _prepare_phase(self) -> None:
        first = self._progress.phase == 1
        self.network.body.requires_grad_(not (first and self.schedule.freeze_first_phase))
        rate = self.schedule.learning_rate if first else self.schedule.fine_tune_learning_rate
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self._optimizer = torch.optim.Adam(trained, rate, fused=True)

    def _learn(self, batches: np.ndarray) -> dict[str, float]:
        self.network.train()
        totals = torch.zeros(2, device=self.device)  # read once, since each reading waits for the GPU
        for batch in batches:
            totals += self._within_memory(self._step, batch)
        self._progress.steps += len(batches)
        loss, accuracy = (totals / batches.size).tolist()
        return {"train_loss": loss, "train_accuracy": accuracy}

    def _within_memory(self, work: Callable[..., T], *arguments: Any) -> T:
        """Each time memory runs out, try again with less: first without the resident images, then in more pieces."""
        while True:
            try:
                return work(*arguments)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if not self._images.kept and self._batch_size < 4 * self._progress.pieces:
                    raise UserError(_TOO_LITTLE_MEMORY) from error
            self._optimizer.zero_grad()
            # Adam allocates its averages in its first step, and would trip over a half-made pair.
            for parameter in [one for one, state in self._optimizer.state.items() if "exp_avg_sq" not in state]:
                del self._optimizer.state[parameter]
            if self._images.kept:
                self._images.release()
            else:
                self._progress.pieces *= 2
                say(f"The GPU ran out of memory. Each batch now goes through in {self._progress.pieces} pieces.")
            torch.cuda.empty_cache()

    def _step(self, batch: np.ndarray) -> Tensor:
        pieces = np.array_split(batch, self._progress.pieces)
        totals = torch.stack([self._gradients(piece, len(batch)) for piece in pieces]).sum(0)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        return totals

    def _gradients(self, indices: np.ndarray, batch_size: int) -> Tensor:
        """Add these images' share of a batch's gradient. Returns their summed loss and count of hits."""
        pixels, labels = self._images[indices], gather(self._labels, indices, self.device)
        if self.schedule.augment:
            pixels = augment(pixels)
        with autocast(self.device, self.precision):
            logits = self._forward(pixels)
        loss = cross_entropy(logits.float(), labels, reduction="sum")
        self._scaler.scale(loss / batch_size).backward()
        return torch.stack([loss.detach(), (logits.argmax(1) == labels).sum()])

    def _measure_statistics(self, batches: np.ndarray) -> None:
        """Replace batch norm's running averages by what the present weights give on some training images."""
        sample = batches[: math.ceil(STATISTICS_IMAGES / batches.shape[1])]
        pieces = (piece for batch in sample for piece in np.array_split(batch, self._progress.pieces))
        norms = [(one, one.momentum) for one in self.network.modules() if hasattr(one, "running_mean")]
        try:
            with autocast(self.device, self.precision):
                update_bn((self._images[piece] for piece in pieces), self.network)
        finally:  # update_bn does not restore them if it fails
            for norm, momentum in norms:
                norm.momentum = momentum

    def _validate(self) -> dict[str, float | None]:
        if not len(self._validation):
            return {"validation_loss": None, "validation_accuracy": None}
        logits, _ = infer(self.network, self._images, self._validation, self.precision)
        labels = self._labels[self._validation]
        losses = cross_entropy(torch.from_numpy(logits), torch.from_numpy(labels), reduction="none").numpy()
        weights = None if self.schedule.balance == "none" else class_weights(labels)
        return {
            "validation_loss": float(np.average(losses, weights=weights)),
            "validation_accuracy": float(np.mean(logits.argmax(1) == labels)),
        }

    def _advance(self, loss: float) -> None:
        """Keep the best weights, and end the phase when it has run its course."""
        progress, schedule = self._progress, self.schedule
        progress.epochs_in_phase += 1
        progress.epochs_since_best += 1
        if loss < (progress.best_loss if len(self._validation) else math.inf):
            progress.best_loss, progress.best_epoch, progress.epochs_since_best = loss, len(self.history), 0
            self._best = self.network.saved_state()

        limit = schedule.epochs if progress.phase == 1 else schedule.fine_tune_epochs
        if progress.epochs_in_phase < limit and progress.epochs_since_best < schedule.patience:
            return
        self.network.load_saved(self.best_state())
        self.network.eval()
        progress.done = progress.phase == 2 or schedule.fine_tune_epochs == 0
        progress.phase, progress.epochs_in_phase, progress.epochs_since_best = 2, 0, 0
        self._prepare_phase()
