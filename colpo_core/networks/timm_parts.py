"""Cuts a timm classifier in two at its last feature map."""

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from colpo_core.errors import UserError
from colpo_core.networks.timm_models import create_timm, load_timm
from colpo_core.networks.weights import Weights


def split_timm(name: str, size: int, pretrained: Weights | None) -> tuple[nn.Module, Callable[[Tensor], Tensor]]:
    """The module that turns images into the feature map, and the function from that map to an embedding."""
    body = _Body(load_timm(pretrained, size) if pretrained else create_timm(name, size, num_classes=0), name)
    return body, body.embed


class _Body(nn.Module):
    def __init__(self, model: Any, name: str) -> None:
        super().__init__()
        self.model, self.name = model, name
        self.channels_last = getattr(model, "output_fmt", None) == "NHWC"
        self.tokens = False  # timm has no attribute for this; the trial pass that builds a Network shows it

    def forward(self, images: Tensor) -> Tensor:
        features = self.model.forward_features(images)
        if not isinstance(features, Tensor):
            raise UserError(f"{self.name} ends in several feature maps, not one. Choose another network.")
        self.tokens = features.ndim == 3
        if self.tokens:
            side = math.isqrt(features.shape[1] - getattr(self.model, "num_prefix_tokens", 0))
            return features[:, -side * side :].mT.unflatten(2, (side, side))
        return features.permute(0, 3, 1, 2) if self.channels_last else features

    def embed(self, feature_map: Tensor) -> Tensor:
        if self.tokens:
            # The mean of the patches stands in for the class token, so that the map alone decides the class.
            return getattr(self.model, "fc_norm", nn.Identity())(feature_map.mean((2, 3)))
        features = feature_map.permute(0, 2, 3, 1) if self.channels_last else feature_map
        return self.model.forward_head(features, pre_logits=True)
