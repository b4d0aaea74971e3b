"""A convolution, then an optional shortcut, then an optional ReLU, in floating point."""

import platform

import torch
from torch import Tensor
from torch.nn import functional

from colpo_core.networks.resnet import MakeLayer


class Convolution:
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
    """All three as one oneDNN kernel, on weights that are packed once."""

    def __call__(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        ops, geometry = torch.ops.mkldnn, (self.padding, self.stride, [1, 1], 1)
        if not self.weight.is_mkldnn:
            self.weight = ops._reorder_convolution_weight(self.weight, *geometry, list(x.shape))
        if shortcut is None:
            activation = "relu" if self.relu else "none"
            return ops._convolution_pointwise(x, self.weight, self.bias, *geometry, activation, [], "")
        return ops._convolution_pointwise_.binary(
            shortcut, x, self.weight, self.bias, *geometry, "add", 1.0, "relu", [], ""
        )


def has_onednn(device: str) -> bool:
    return device == "cpu" and platform.machine() in ("x86_64", "AMD64") and torch.backends.mkldnn.is_available()


def floating(device: str, dtype: torch.dtype) -> MakeLayer:
    fused = has_onednn(device) and (
        dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )
    kind = FusedConvolution if fused else Convolution
    return lambda weight, bias, stride, relu: kind(weight.to(device, dtype), bias.to(device, dtype), stride, relu)
