"""Measuring what a ResNet's layers put out, so that it can run in 8-bit integers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from colpo_core.networks.convolutions import Convolution
from colpo_core.networks.resnet import Layer, ResNet, max_pool
from colpo_core.networks.weights import Range, Weights

_QUIETEST = 1 / 30  # of the loudest channel: one that is quieter here may be loud on other photos


class _Map(NamedTuple):
    values: Tensor
    number: int  # of its range
    peaks: Tensor  # by channel; one tensor for all maps that are added to each other, since they need the same gains


class _Measured(Convolution):
    number: int

    def run(self, x: _Map, shortcut: _Map | None = None) -> _Map:
        y = self(x.values, shortcut.values if shortcut else None)
        self.source, self.means = x.number, x.values.mean((0, 2, 3))
        self.lows, self.highs = y.amin((0, 2, 3)).clamp(max=0), y.amax((0, 2, 3)).clamp(min=1e-6)
        self.peaks = shortcut.peaks if shortcut else torch.zeros_like(self.highs)
        self.peaks.clamp_(min=self.highs)
        return _Map(y, self.number, self.peaks)

    def range(self) -> Range:
        # The root shares the channels' inequality between the activations and the next layer's weights.
        gains = (self.peaks / self.peaks.max()).clamp(min=_QUIETEST).sqrt()
        low, high = float((self.lows / gains).min()), float((self.highs / gains).max())
        return Range(low, high, _short(gains), self.source, _short(self.means))


def measure_ranges(weights: Weights, pixels: np.ndarray) -> tuple[Range, ...]:
    """The range of the input, and of each layer's output on these images."""
    layers: list[_Measured] = []

    def make(weight: Tensor, bias: Tensor, stride: int, relu: bool) -> Layer:
        layers.append(_Measured(weight, bias, stride, relu))
        layers[-1].number = len(layers)
        return layers[-1].run

    mean, std = torch.tensor(weights.mean), torch.tensor(weights.std)
    images = ((torch.tensor(pixels) / 255 - mean) / std).permute(0, 3, 1, 2)
    ResNet(weights, make, lambda x: x._replace(values=max_pool(x.values)))(_Map(images, 0, torch.ones(3)))
    colours = Range(float((-mean / std).min()), float(((1 - mean) / std).max()), (1.0, 1.0, 1.0), 0, ())
    return (colours, *(layer.range() for layer in layers))


def _short(values: Tensor) -> tuple[float, ...]:
    return tuple(values.double().round(decimals=4).tolist())
