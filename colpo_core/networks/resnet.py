"""The standard ResNets on the fast path, built straight from their weights.

Batch norm is folded into each convolution. On x86, oneDNN runs a convolution, its shortcut and its ReLU as
one kernel on weights that are packed once. Not importing timm also saves every worker two seconds.
"""

import platform
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from colpo_core.networks.weights import Weights

# Convolutions in a residual unit, and units in each stage.
RESNETS = {
    "resnet18": (2, (2, 2, 2, 2)),
    "resnet34": (2, (3, 4, 6, 3)),
    "resnet50": (3, (3, 4, 6, 3)),
    "resnet101": (3, (3, 4, 23, 3)),
    "resnet152": (3, (3, 8, 36, 3)),
}


class Convolution:
    """A convolution, then an optional shortcut, then an optional ReLU."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int, relu: bool) -> None:
        self.weight = weight.contiguous(memory_format=torch.channels_last)
        self.bias, self.relu = bias, relu
        self.stride, self.padding = [stride] * 2, [weight.shape[-1] // 2] * 2

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        x = functional.conv2d(x, self.weight, self.bias, self.stride, self.padding)
        if shortcut is not None:
            x += shortcut
        return x.relu_() if self.relu else x


class FusedConvolution(Convolution):
    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        ops, geometry = torch.ops.mkldnn, (self.padding, self.stride, [1, 1], 1)
        if not self.weight.is_mkldnn:
            self.weight = ops._reorder_convolution_weight(self.weight, *geometry, list(x.shape))
        if shortcut is None:
            activation = "relu" if self.relu else "none"
            return ops._convolution_pointwise(x, self.weight, self.bias, *geometry, activation, [], "")
        # This overwrites the shortcut, which is never a block's output: each later stage starts by projecting.
        return ops._convolution_pointwise_.binary(
            shortcut, x, self.weight, self.bias, *geometry, "add", 1.0, "relu", [], ""
        )


Unit = tuple[list[Convolution], Convolution | None]


class ResNet:
    def __init__(self, weights: Weights, device: str, dtype: torch.dtype) -> None:
        state = weights.state()
        layer = partial(_folded, state, _kind(device, dtype), device, dtype)
        depth, units = RESNETS[weights.architecture]
        try:
            self.stem = layer("conv1", "bn1", 2, True)
            self.stages = [
                [_unit(layer, stage, unit, depth) for unit in range(count)]
                for stage, count in enumerate(units, start=1)
            ]
        except KeyError as error:
            raise weights.misfit(f"it lacks {error.args[0]}") from error
        if extra := [name for name in state if name.startswith("layer") and "num_batches" not in name]:
            raise weights.misfit(f"it also has {extra[0]}")

    def __call__(self, images: Tensor) -> list[tuple[Tensor, Tensor | None]]:
        """The stem after its activation, and the four stages."""
        blocks = [self.stem(images)]
        x = functional.max_pool2d(blocks[0], 3, 2, 1)
        for stage in self.stages:
            for (*inner, last), projection in stage:
                shortcut = projection(x) if projection else x
                for convolution in inner:
                    x = convolution(x)
                x = last(x, shortcut)
            blocks.append(x)
        return [(block, None) for block in blocks]


def _kind(device: str, dtype: torch.dtype) -> type[Convolution]:
    if device != "cpu" or platform.machine() not in ("x86_64", "AMD64") or not torch.backends.mkldnn.is_available():
        return Convolution
    usable = dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return FusedConvolution if usable else Convolution


def _folded(
    state: dict[str, Tensor],
    kind: type[Convolution],
    device: str,
    dtype: torch.dtype,
    convolution: str,
    norm: str,
    stride: int,
    relu: bool,
) -> Convolution:
    mean, variance, scale, shift = (
        state.pop(f"{norm}.{part}").float() for part in ("running_mean", "running_var", "weight", "bias")
    )
    folded = fuse_conv_bn_weights(state.pop(f"{convolution}.weight").float(), None, mean, variance, 1e-5, scale, shift)
    weight, bias = (tensor.detach().to(device, dtype) for tensor in folded)
    return kind(weight, bias, stride, relu)


def _unit(layer: Callable[[str, str, int, bool], Convolution], stage: int, unit: int, depth: int) -> Unit:
    name, stride = f"layer{stage}.{unit}", 2 if stage > 1 and unit == 0 else 1
    path = [
        layer(f"{name}.conv{n}", f"{name}.bn{n}", stride if n == depth - 1 else 1, True) for n in range(1, depth + 1)
    ]
    projects = unit == 0 and (stage > 1 or depth == 3)
    return path, layer(f"{name}.downsample.0", f"{name}.downsample.1", stride, False) if projects else None
