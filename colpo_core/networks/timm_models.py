"""Any timm network, with weights that are checked to cover it."""

import json
import sys
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from colpo_core.errors import UserError
from colpo_core.networks.weights import Weights

BLOCKS_OF_A_TRANSFORMER = 4


def create_timm(architecture: str, size: int, **options: Any) -> nn.Module:
    """A network for images of this size. Only networks tied to a size take it as an argument."""
    if timm.get_pretrained_cfg_value(architecture, "fixed_input_size"):
        options["img_size"] = size
    return timm.create_model(architecture, **options)


def _arguments(weights: Weights) -> dict[str, Any]:
    return json.loads(weights.arguments or "{}")


def load_timm(weights: Weights, size: int) -> nn.Module:
    """The network without its classifier. timm's own loader would leave missing layers random."""
    network = create_timm(weights.architecture, size, **_arguments(weights) | {"num_classes": 0})
    state = weights.state()
    # This is where timm renames other libraries' layers and resamples position embeddings.
    adapt = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", lambda state, _: state)
    try:
        missing = network.load_state_dict(adapt(state, network), strict=False)
    except (RuntimeError, KeyError) as error:
        raise weights.misfit(str(error).splitlines()[-1].strip()[:200]) from error
    if missing.missing_keys:
        raise weights.misfit(f"it lacks {missing.missing_keys[0]}")
    # A deeper network of the same family has every layer of a shallower one.
    stages = {name.partition(".")[0] for name in network.state_dict()} - {"head", "classifier"}
    if extra := [name for name in missing.unexpected_keys if name.partition(".")[0] in stages]:
        raise weights.misfit(f"it also has {extra[0]}")
    return network


class TimmStages(nn.Module):
    """A convolutional network's stages, or the ends of a vision transformer's four quarters."""

    def __init__(self, weights: Weights, size: int) -> None:
        super().__init__()
        network: Any = load_timm(weights, size).eval()
        self.layers: list[int] = []
        self.channels_last = False
        if isinstance(network, timm.models.VisionTransformer) or weights.quarters:
            depth = len(network.blocks)
            self.layers = [depth * (n + 1) // BLOCKS_OF_A_TRANSFORMER - 1 for n in range(BLOCKS_OF_A_TRANSFORMER)]
        else:
            network = _stages(weights, size, network.state_dict()).eval()
            self.channels_last = getattr(network, "output_fmt", None) == "NHWC"
        self.network = network
        self.has_class_token = any(name.endswith("cls_token") for name, _ in network.named_parameters())

    def forward(self, images: Tensor) -> list[tuple[Tensor, Tensor | None]]:
        if not self.layers:
            return [(x.permute(0, 3, 1, 2) if self.channels_last else x, None) for x in self.network(images)]
        prefixed = bool(self.network.num_prefix_tokens)
        blocks = self.network.forward_intermediates(
            images, indices=self.layers, norm=True, return_prefix_tokens=prefixed, intermediates_only=True
        )
        if not prefixed:
            return [(patches, None) for patches in blocks]
        return [(x, prefix[:, 0] if self.has_class_token else None) for x, prefix in blocks]


def _stages(weights: Weights, size: int, state: dict[str, Tensor]) -> nn.Module:
    try:
        return create_timm(
            weights.architecture,
            size,
            features_only=True,
            pretrained=True,
            pretrained_cfg_overlay={"state_dict": state, "custom_load": False},
            **_arguments(weights),
        )
    except RuntimeError as error:
        raise UserError(f"timm cannot give the stages of {weights.name}: {error} Choose another backbone.") from error


def fold_batch_norm(network: nn.Module) -> nn.Module:
    if not any(type(layer) is nn.BatchNorm2d for layer in network.modules()):
        return network
    try:
        return fuse(network)
    except (torch.fx.proxy.TraceError, TypeError):  # its forward pass depends on tensor values or shapes
        return network
