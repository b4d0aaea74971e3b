"""A backbone whose last blocks were tuned."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from colpo_core.networks.backbone import Backbone
from colpo_core.networks.hardware import Precision
from colpo_core.networks.pooled_stages import Block, PooledStages
from colpo_core.networks.torch_engine import TorchEngine
from colpo_core.networks.weights import Weights


class _Mirrored(PooledStages):
    """Each map is the mean of the photo's and, turned back, its mirror image's, so that evidence maps stay exact."""

    def blocks(self, images: Tensor) -> list[Block]:
        both = zip(self.stages(images), self.stages(images.flip(-1)), strict=True)
        return [((x + mirrored.flip(-1)) / 2, token) for (x, token), (mirrored, _) in both]


def tuned_backbone(
    weights: Weights, size: int, precision: Precision, device: str, tuned: Mapping[str, np.ndarray]
) -> Backbone:
    network = _Mirrored(weights, size)
    network.finds_cervix = False  # it was tuned under the plain Gaussian
    for name, value in tuned.items():
        network.stages.network.get_parameter(name).copy_(torch.tensor(value))
    return Backbone(weights, size, precision, device, TorchEngine(network, size, precision, device))
