"""The standard ResNets in 8-bit integers, on the ranges that ranges.py measured.

Weights have a scale for each output channel. Activations have one for each layer, and a gain for each channel,
which is folded into the weights on both sides of it.
"""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from colpo_core.networks.convolutions import Convolution, has_onednn
from colpo_core.networks.hardware import has_vnni
from colpo_core.networks.resnet import Layer, ResNet, max_pool
from colpo_core.networks.weights import Range, Weights


class Grid(NamedTuple):
    scale: float
    zero: int
    gains: Tensor

    @classmethod
    def over(cls, measured: Range, device: str | torch.device) -> "Grid":
        scale = (measured.high - measured.low) / 255
        return cls(scale, round(-measured.low / scale), torch.tensor(measured.gains, device=device))

    def real(self, pooled: Tensor) -> Tensor:
        """The numbers that a mean or maximum of each channel's integers stands for."""
        return (pooled - self.zero) * self.scale * self.gains


class Quantised(NamedTuple):
    """It stands for `(values - zero) * scale * gains`."""

    values: Tensor
    grid: Grid

    @classmethod
    def of(cls, plain: Tensor, grid: Grid) -> "Quantised":
        return cls((plain / grid.scale).add_(grid.zero).round_().clamp_(0, 255).to(torch.uint8), grid)

    def plain(self) -> Tensor:
        """Without the gains."""
        return (self.values.float() - self.grid.zero) * self.grid.scale

    def real(self) -> Tensor:
        return self.plain() * self.grid.gains[:, None, None]

    def pooled(self) -> tuple[Tensor, Tensor]:
        """Each channel's mean and maximum. Whole rows go first: on bytes, that is several times as fast."""
        rows = self.values.permute(0, 2, 3, 1)
        sums = rows.sum(1, dtype=torch.int16 if rows.shape[1] <= 128 else torch.int32)
        mean, most = sums.float().mean(1) / rows.shape[1], rows.amax(1).amax(1).float()
        return self.grid.real(mean), self.grid.real(most)


class IntegerConvolution:
    """In fp32 on the same integers: for GPUs, and for CPUs whose 8-bit sums would saturate."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int, relu: bool, output: Range, source: Range) -> None:
        self.grid, self.stride, self.relu = Grid.over(output, weight.device), stride, relu
        gains = weight.new_tensor(source.gains)
        weight = weight * torch.outer(1 / self.grid.gains, gains)[..., None, None]
        self.steps = weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / 127
        exact = weight.div_(self.steps[:, None, None, None])
        integers = exact.round()
        # Inputs are mostly positive, so rounding the weights shifts each output. The bias takes that back.
        means = (gains.new_tensor(output.means) / gains).repeat_interleave(weight[0, 0].numel())
        lost = exact.sub_(integers).flatten(1) @ means
        self.integers, self.bias = integers.to(torch.int8), bias / self.grid.gains + lost * self.steps

    def __call__(self, x: Quantised, shortcut: Quantised | None = None) -> Quantised:
        return Quantised.of(self._floating(x.plain(), shortcut.plain() if shortcut else None), self.grid)

    @cached_property
    def _floating(self) -> Convolution:
        return Convolution(self.integers * self.steps[:, None, None, None], self.bias, self.stride, self.relu)


class VnniConvolution(IntegerConvolution):
    packed: tuple[Tensor, Tensor, Tensor] | None = None

    def __call__(self, x: Quantised, shortcut: Quantised | None = None) -> Quantised:
        ops, source = torch.ops.onednn, x.grid[:2]
        geometry = ([self.stride] * 2, [self.integers.shape[-1] // 2] * 2, [1, 1], 1)
        if self.packed is None:
            weight = ops.qconv_prepack(self.integers, self.steps, *source, *geometry, list(x.values.shape))
            self.packed = weight, self.steps, torch.zeros(len(self.steps), dtype=torch.long)
        inputs, rest = (x.values, *source, *self.packed), (self.bias, *geometry, *self.grid[:2], None)
        if shortcut is None:
            values = ops.qconv2d_pointwise(*inputs, *rest, "relu" if self.relu else "none", [], "")
        else:
            added, (scale, zero, _) = shortcut
            values = ops.qconv2d_pointwise.binary(*inputs, added, *rest, scale, zero, "sum", 1.0, "relu", [], "")
        return Quantised(values, self.grid)


class QuantisedResNet:
    def __init__(self, weights: Weights, device: str) -> None:
        kind = VnniConvolution if has_onednn(device) and has_vnni() else IntegerConvolution
        self.input, outputs = Grid.over(weights.ranges[0], device), iter(weights.ranges[1:])

        def make(weight: Tensor, bias: Tensor, stride: int, relu: bool) -> Layer:
            output = next(outputs)
            return kind(weight.to(device), bias.to(device), stride, relu, output, weights.ranges[output.source])

        self.network = ResNet(weights, make, lambda x: x._replace(values=max_pool(x.values)))

    def __call__(self, images: Tensor) -> list[tuple[Quantised, None]]:
        return self.network(Quantised.of(images, self.input))
