"""A backbone whose last blocks were tuned."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from colpo_core.networks.backbone import Backbone
from colpo_core.networks.hardware import Precision
from colpo_core.networks.weights import Weights


class TunedBackbone(Backbone):
    """Each map is the mean of the photo's and, turned back, its mirror image's, so that evidence maps stay exact."""

    def __init__(
        self, weights: Weights, size: int, precision: Precision, device: str, tuned: Mapping[str, np.ndarray]
    ) -> None:
        super().__init__(weights, size, precision, device)
        self.finds_cervix = False  # it was tuned under the plain Gaussian
        for name, value in tuned.items():
            self.network.get_parameter(f"network.{name}").copy_(torch.tensor(value))  # type: ignore[attr-defined]

    def _forward(self, pixels: np.ndarray) -> list[Any]:
        both = zip(super()._forward(pixels), super()._forward(pixels[:, :, ::-1]), strict=True)
        return [((x + mirrored.flip(-1)) / 2, token) for (x, token), (mirrored, _) in both]
