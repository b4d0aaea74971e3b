"""A network that was trained end to end."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from colpo_core.models.classifier import Classifier

if TYPE_CHECKING:
    from torch import Tensor

    from colpo_core.networks.trainable import Network

_LAYERS = ("body.", "neck.", "output.")


@dataclass(frozen=True)
class NetworkClassifier(Classifier):
    kind = "network"

    architecture: dict[str, Any]  # the fields of an Architecture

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

    def last_maps(self, pixels: np.ndarray) -> tuple[list[Tensor], Callable[[list[Tensor]], Tensor]]:
        import torch

        network = self.network
        feature_map = network.feature_map(torch.tensor(pixels, device=network.mean.device))
        return [feature_map], lambda maps: network.classify(maps[0])

    def describe(self, folder: Path) -> dict[str, Any]:
        return {"architecture": self.architecture}

    @classmethod
    def fields_from(cls, described: dict[str, Any], folder: Path) -> dict[str, Any]:
        return {"architecture": described["architecture"]}
