"""The standard ResNets, built straight from their weights with batch norm folded into each convolution.

Not importing timm saves every worker two seconds.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from colpo_core.networks.weights import RESNETS, Weights

Layer = Callable[..., Any]  # takes a map, and optionally a shortcut to add before the ReLU
MakeLayer = Callable[[Tensor, Tensor, int, bool], Layer]  # from weight, bias, stride and whether a ReLU follows


def max_pool(x: Tensor) -> Tensor:
    """3 x 3 with stride 2, after a ReLU. Unlike torch's, it takes bytes, and computes no indices."""
    x = functional.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
    x = torch.maximum(torch.maximum(x[:, :-2:2], x[:, 1:-1:2]), x[:, 2::2])
    return torch.maximum(torch.maximum(x[:, :, :-2:2], x[:, :, 1:-1:2]), x[:, :, 2::2]).permute(0, 3, 1, 2)


class ResNet:
    def __init__(self, weights: Weights, make: MakeLayer, pool: Layer = max_pool) -> None:
        self._state, self._make, self._pool = weights.state(), make, pool
        depth, units = RESNETS[weights.architecture]
        try:
            self.stem = self._layer("conv1", "bn1", 2, True)
            self.stages = [
                [self._unit(stage, unit, depth) for unit in range(count)] for stage, count in enumerate(units, start=1)
            ]
        except KeyError as error:
            raise weights.misfit(f"it lacks {error.args[0]}") from error
        if extra := [name for name in self._state if name.startswith("layer") and "num_batches" not in name]:
            raise weights.misfit(f"it also has {extra[0]}")

    def __call__(self, images: Any) -> list[tuple[Any, None]]:
        """The stem after its activation, and the four stages. None has a class token."""
        blocks = [self.stem(images)]
        x = self._pool(blocks[0])
        for stage in self.stages:
            for (*inner, last), projection in stage:
                # `last` may overwrite its shortcut, which is never a block's output: a stage starts by projecting.
                shortcut = projection(x) if projection else x
                for layer in inner:
                    x = layer(x)
                x = last(x, shortcut)
            blocks.append(x)
        return [(block, None) for block in blocks]

    def _layer(self, convolution: str, norm: str, stride: int, relu: bool) -> Layer:
        parts = ("running_mean", "running_var", "weight", "bias")
        mean, variance, scale, shift = (self._state.pop(f"{norm}.{part}").float() for part in parts)
        weight = self._state.pop(f"{convolution}.weight").float()
        weight, bias = fuse_conv_bn_weights(weight, None, mean, variance, 1e-5, scale, shift)
        return self._make(weight.detach(), bias.detach(), stride, relu)

    def _unit(self, stage: int, unit: int, depth: int) -> tuple[list[Layer], Layer | None]:
        name, stride = f"layer{stage}.{unit}", 2 if stage > 1 and unit == 0 else 1
        path = [
            self._layer(f"{name}.conv{n}", f"{name}.bn{n}", stride if n == depth - 1 else 1, True)
            for n in range(1, depth + 1)
        ]
        projects = unit == 0 and (stage > 1 or depth == 3)
        return path, self._layer(f"{name}.downsample.0", f"{name}.downsample.1", stride, False) if projects else None
