"""Cuts a torchvision classifier in two at its last feature map, and drops its last layer."""

import re
from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torchvision import models
from torchvision.models.vision_transformer import interpolate_embeddings

from colpo_core.networks.weights import Weights

_AFTER_THE_MAP = ("avgpool", "classifier", "fc")


def split_torchvision(name: str, size: int, pretrained: Weights | None) -> tuple[nn.Module, nn.Module]:
    """The modules that turn images into the feature map, and that map into an embedding."""
    model = models.get_model(name, **_options(name, size))
    # With the last layer gone, weights that were trained for any number of classes fit.
    linear = [path for path, module in model.named_modules() if isinstance(module, nn.Linear)]
    model.set_submodule(linear[-1] if linear else "classifier", nn.Identity())
    if pretrained:
        _load(model, pretrained)
    if isinstance(model, models.VisionTransformer):
        return _PatchTokens(model), nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())

    names, layers = zip(*model.named_children(), strict=True)
    cut = next(place for place, child in enumerate(names) if child in _AFTER_THE_MAP)
    body = [nn.Sequential(*layer) if isinstance(layer, nn.ModuleList) else layer for layer in layers[:cut]]
    neck = list(layers[cut:])

    # The steps that these classes take in `forward`, without a module.
    if isinstance(model, models.GoogLeNet | models.Inception3):
        body.insert(0, _InceptionInput())
    if isinstance(model, models.DenseNet):
        body.append(nn.ReLU())
    if names[cut] != "avgpool":
        neck.insert(0, nn.AdaptiveAvgPool2d(1))
    if not any(isinstance(module, nn.Flatten) for layer in neck for module in layer.modules()):
        neck.insert(1, nn.Flatten())
    return nn.Sequential(*body), nn.Sequential(*neck)


def _options(name: str, size: int) -> dict[str, Any]:
    if name in ("googlenet", "inception_v3"):
        return {"aux_logits": False, "init_weights": False}
    return {"image_size": size} if name.startswith("vit_") else {}


def _load(model: Any, pretrained: Weights) -> None:
    given = pretrained.state()
    if isinstance(model, models.DenseNet):  # its published files say "norm.1" for "norm1"
        given = {re.sub(r"(norm|conv)\.([12])\.", r"\1\2.", key): value for key, value in given.items()}
    if isinstance(model, models.VisionTransformer) and "encoder.pos_embedding" in given:
        given = interpolate_embeddings(model.image_size, model.patch_size, OrderedDict(given))
        given = {re.sub(r"mlp\.linear_([12])", _renamed_mlp, key): value for key, value in given.items()}

    state = model.state_dict()
    for key, value in state.items():
        if key.endswith("num_batches_tracked"):  # older files have none
            continue
        if key not in given or given[key].shape != value.shape:
            raise pretrained.misfit(f"{key} is missing or has another shape")
        state[key] = given.pop(key)
    spare = (key for key in given if not re.match(r"aux|Aux|fc\.|classifier|head|.*batches_tracked", key))
    if key := next(spare, None):  # a ResNet34 holds every tensor of a ResNet18
        raise pretrained.misfit(f"there is no place for {key}")
    model.load_state_dict(state)


def _renamed_mlp(old: re.Match[str]) -> str:
    return {"1": "mlp.0", "2": "mlp.3"}[old[1]]


class _InceptionInput(nn.Module):
    """The published Inception weights expect -1..1, to which they convert ImageNet-normalised images."""

    transform_input = True
    forward = models.GoogLeNet._transform_input


class _PatchTokens(nn.Module):
    """A vision transformer's patch tokens, laid out as a map."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.patches, self.class_token, self.encoder = model.conv_proj, model.class_token, model.encoder

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images)
        tokens = torch.cat([self.class_token.expand(len(images), -1, -1), patches.flatten(2).mT], dim=1)
        return self.encoder(tokens)[:, 1:].mT.reshape(patches.shape)
