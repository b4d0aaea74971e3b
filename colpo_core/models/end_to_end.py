"""A network that was trained end to end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from colpo_core.datasets.words import counted
from colpo_core.evaluation.target import Target
from colpo_core.models.classifier import Classifier, network_name

if TYPE_CHECKING:
    from colpo_core.networks.trainable import Network

_LAYERS = ("body.", "neck.", "output.")
_SE_HEADS = {"pooled": "global pooling", "reduced": "a 1 x 1 convolution", "flat": "flattening"}


@dataclass(frozen=True)
class NetworkClassifier(Classifier):
    kind = "network"
    runs_on_torch = True

    architecture: dict[str, Any] = field(kw_only=True)  # the fields of an Architecture

    @cached_property
    def network(self) -> Network:
        import torch

        from colpo_core.networks.trainable import Architecture, restore_network

        state = {name: torch.tensor(value) for name, value in self.state.items() if name.startswith(_LAYERS)}
        network = restore_network(Architecture(**self.architecture), state).requires_grad_(False)
        return network.to(self.placement()[0], memory_format=torch.channels_last)  # type: ignore[call-overload]

    def scores(self, pixels: np.ndarray) -> np.ndarray:
        from colpo_core.networks.inference import infer

        return infer(self.network, pixels, precision=self.placement()[1])[0]

    def gradients(self, pixels: np.ndarray, contrast: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        import torch

        network = self.network
        feature_map = network.feature_map(torch.tensor(pixels[None], device=network.mean.device)).requires_grad_()
        with torch.enable_grad():
            logits = network.classify(feature_map)[0]
            (gradient,) = torch.autograd.grad(logits @ logits.new_tensor(contrast), feature_map)
        return [(feature_map[0].numpy(force=True), gradient[0].numpy(force=True))]

    @property
    def output_layer(self) -> tuple[str, str]:
        weight, bias = sorted((name for name in self.state if name.startswith("output.")), reverse=True)
        return weight, bias

    @property
    def explanations(self) -> tuple[str, ...]:
        return ("gradcam",)

    @classmethod
    def method(cls, recipe: Any, target: Target) -> Iterator[str]:
        network = f"The pretrained network {network_name(recipe.network)} was fine-tuned"
        if recipe.network == "se-cnn":
            network = (
                "A five-block convolutional network with squeeze-and-excitation, and with "
                f"{_SE_HEADS[recipe.head]} before its dense layers, was trained from scratch"
            )
        settings = {"learning rate": recipe.learning_rate, "batch size": recipe.batch_size, "dropout": recipe.dropout}
        tried = "; ".join(f"{name} {_either(values)}" for name, values in settings.items())
        second = int(recipe.epochs * recipe.fine_tune_share)
        phases = f", the last {second} of them at a tenth of the learning rate" if second else ""
        yield f"{network} with Adam ({tried}) for at most {counted(recipe.epochs, 'epoch')}{phases}."
        if recipe.freeze_first_phase:
            yield "At the first learning rate only the dense layers were trained."
        if recipe.augment:
            yield "Training images were randomly flipped, rotated, shifted and changed in brightness and contrast."
        if recipe.balance:
            yield "Each class was drawn equally often."
        chosen = "settings and epoch" if any(len(values) > 1 for values in settings.values()) else "epoch"
        yield (
            f"A phase ended after {counted(recipe.patience, 'epoch')} without a lower loss on validation patients, who "
            f"were set aside from the training patients. They also served to choose the {chosen}, and for calibration."
        )
        if recipe.split == "folds" and recipe.folds > 2:
            yield "A second calibration and any threshold used the training patients' scores in the other folds."


def _either(values: Iterable[float]) -> str:
    return " or ".join(f"{value:g}" for value in values)
