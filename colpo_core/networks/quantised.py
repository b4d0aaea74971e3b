"""The standard ResNets in 8-bit integers.

Weights have a scale for each output channel, and activations one for each layer. Those come from ranges
that are measured once, on generated images, so that no patient shapes the network that describes her.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from colpo_core.networks.convolutions import Convolution, has_onednn
from colpo_core.networks.hardware import has_vnni
from colpo_core.networks.resnet import ResNet, max_pool
from colpo_core.networks.weights import Weights

Range = tuple[float, float]


class Quantised(NamedTuple):
    """It stands for `(values - zero) * scale`."""

    values: Tensor
    scale: float
    zero: int

    @classmethod
    def of(cls, x: Tensor, limits: Range) -> "Quantised":
        scale, zero = _grid(limits)
        return cls((x / scale + zero).round_().clamp_(0, 255).to(torch.uint8), scale, zero)

    def real(self) -> Tensor:
        return (self.values.float() - self.zero) * self.scale

    def pooled(self) -> tuple[Tensor, Tensor]:
        """Each channel's mean and maximum. Whole rows go first: on bytes, that is several times as fast."""
        rows = self.values.permute(0, 2, 3, 1)
        sums = rows.sum(1, dtype=torch.int16 if rows.shape[1] <= 128 else torch.int32)
        mean, most = sums.float().mean(1) / rows.shape[1], rows.amax(1).amax(1).float()
        return (mean - self.zero) * self.scale, (most - self.zero) * self.scale


class IntegerConvolution(Convolution):
    """In fp32 on the same integers: for GPUs, and for CPUs whose 8-bit sums would saturate."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int, relu: bool, limits: Range) -> None:
        self.steps = weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / 127
        self.integers = (weight / self.steps[:, None, None, None]).round().to(torch.int8)
        self.limits = limits
        super().__init__(self.integers * self.steps[:, None, None, None], bias, stride, relu)

    def run(self, x: Quantised, shortcut: Quantised | None = None) -> Quantised:
        return Quantised.of(self(x.real(), shortcut.real() if shortcut else None), self.limits)


class VnniConvolution(IntegerConvolution):
    packed: Tensor | None = None

    def run(self, x: Quantised, shortcut: Quantised | None = None) -> Quantised:
        ops, geometry, grid = torch.ops.onednn, (self.stride, self.padding, [1, 1], 1), _grid(self.limits)
        if self.packed is None:
            self.packed = ops.qconv_prepack(self.integers, self.steps, x.scale, x.zero, *geometry, list(x.values.shape))
            self.zeros = torch.zeros(len(self.steps), dtype=torch.long)
            del self.weight, self.integers
        inputs = (*x, self.packed, self.steps, self.zeros)
        if shortcut is None:
            activation = "relu" if self.relu else "none"
            return Quantised(
                ops.qconv2d_pointwise(*inputs, self.bias, *geometry, *grid, None, activation, [], ""), *grid
            )
        values = ops.qconv2d_pointwise.binary(
            *inputs, shortcut.values, self.bias, *geometry, *grid, None, *shortcut[1:], "sum", 1.0, "relu", [], ""
        )
        return Quantised(values, *grid)


class QuantisedResNet:
    def __init__(self, weights: Weights, device: str) -> None:
        kind = VnniConvolution if has_onednn(device) and has_vnni() else IntegerConvolution
        self.input, *others = weights.ranges
        limits = iter(others)
        self.network = ResNet(
            weights,
            lambda weight, bias, stride, relu: kind(weight.to(device), bias.to(device), stride, relu, next(limits)).run,
            lambda x: x._replace(values=max_pool(x.values)),
        )

    def __call__(self, images: Tensor) -> list[tuple[Quantised, None]]:
        return self.network(Quantised.of(images, self.input))


def measure_ranges(weights: Weights, batches: Iterable[np.ndarray]) -> tuple[Range, ...]:
    """The range of the input, and of each layer's output on these pixels."""
    layers: list[_Measured] = []

    def make(weight: Tensor, bias: Tensor, stride: int, relu: bool) -> _Measured:
        layers.append(_Measured(weight, bias, stride, relu))
        return layers[-1]

    network, mean, std = ResNet(weights, make), torch.tensor(weights.mean), torch.tensor(weights.std)
    for pixels in batches:
        network(((torch.tensor(pixels) / 255 - mean) / std).permute(0, 3, 1, 2))
    return ((float((-mean / std).min()), float(((1 - mean) / std).max())), *((one.low, one.high) for one in layers))


class _Measured(Convolution):
    low, high = 0.0, 1e-6

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        x = super().__call__(x, shortcut)
        self.low, self.high = min(self.low, float(x.amin())), max(self.high, float(x.amax()))
        return x


def _grid(limits: Range) -> tuple[float, int]:
    scale = (limits[1] - limits[0]) / 255
    return scale, round(-limits[0] / scale)
