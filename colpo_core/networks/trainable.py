"""One interface to every network that is trained end to end: the SE-CNN, timm's and torchvision's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import get_args

import torch
from torch import Tensor, nn

from colpo_core.errors import UserError
from colpo_core.networks.secnn import SECNN, STRIDE, Head
from colpo_core.networks.weights import Weights

SE_CNN = "se-cnn"


@dataclass(frozen=True)
class Architecture:
    """All that is needed to rebuild a network around its saved weights. `asdict` of it is JSON."""

    network: str
    """"se-cnn", or the `architecture` of a `Weights`: "resnet18", "torchvision/googlenet"."""
    classes: int
    head: Head = "pooled"
    dropout: float = 0.5
    image_size: int = 224
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def __post_init__(self) -> None:
        for name in ("mean", "std"):  # JSON gives lists back
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if self.head not in get_args(Head):
            raise UserError(f'There is no head "{self.head}". Choose from {", ".join(get_args(Head))}.')
        if self.head != "pooled" and self.network != SE_CNN:
            raise UserError(f'Only {SE_CNN} has a "{self.head}" head. Leave `head` out for {self.network}.')
        if self.image_size < STRIDE:
            raise UserError(f"image_size is {self.image_size}. Make it at least {STRIDE}.")
        if not 0 <= self.dropout < 1:
            raise UserError(f"dropout is {self.dropout}. Give a fraction from 0 up to, but not including, 1.")


class Network(nn.Module):
    """Pixels -> `body` -> feature map -> `neck` -> embedding -> `output` -> logits."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, architecture: Architecture, body: nn.Module, neck: Callable[[Tensor], Tensor], output: nn.Module
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.body, self.neck, self.output = body, neck, output
        for name, values in (("mean", architecture.mean), ("std", architecture.std)):
            self.register_buffer(name, 255 * torch.tensor(values).view(-1, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.classify(self.feature_map(pixels))

    def feature_map(self, pixels: Tensor) -> Tensor:
        """The last map [N, C, h, w] of RGB pixels [N, H, W, 3] that run from 0 to 255."""
        return self.body((pixels.permute(0, 3, 1, 2) - self.mean) / self.std)

    def embed(self, feature_map: Tensor) -> Tensor:
        """The vector that the last layer reads."""
        return self.neck(feature_map)

    def classify(self, feature_map: Tensor) -> Tensor:
        return self.output(self.embed(feature_map))

    def saved_state(self) -> dict[str, Tensor]:
        """A copy of the weights, on the CPU and contiguous, as safetensors wants them."""
        return {
            name: value.to("cpu", memory_format=torch.contiguous_format, copy=True)
            for name, value in self.state_dict().items()
        }

    def load_saved(self, state: Mapping[str, Tensor]) -> None:
        # Some layers refuse a state without the version numbers that only `state_dict` attaches.
        versioned = self.state_dict()
        versioned.clear()
        versioned.update(state)
        self.load_state_dict(versioned)


def build_network(architecture: Architecture, pretrained: Weights | None = None, seed: int = 0) -> Network:
    """A network to train. The SE-CNN starts from `seed`; others need weights, and get a new last layer."""
    if pretrained is None and architecture.network != SE_CNN:
        raise UserError(f"{architecture.network} is fine-tuned from pretrained weights. Name them.")
    if pretrained and pretrained.arguments:
        raise UserError(f"{pretrained.name} departs from {pretrained.architecture}. Use it as a frozen backbone.")
    described = (architecture.network, architecture.mean, architecture.std)
    if pretrained and described != (pretrained.architecture, pretrained.mean, pretrained.std):
        raise ValueError(f"{architecture} does not have the name, mean and std of {pretrained}.")
    return _assemble(architecture, pretrained, seed)


def restore_network(architecture: Architecture, state: Mapping[str, Tensor]) -> Network:
    """A trained network, in eval mode. Nothing is downloaded."""
    network = _assemble(architecture, None, seed=0)
    network.load_saved(state)
    return network


def _assemble(architecture: Architecture, pretrained: Weights | None, seed: int) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if architecture.network != SE_CNN:
            return _from_library(architecture, pretrained).eval()
        model = SECNN(architecture.classes, architecture.head, architecture.dropout, architecture.image_size)
        return Network(architecture, model.blocks, model.dense, model.output).eval()


def _from_library(architecture: Architecture, pretrained: Weights | None) -> Network:
    name, size = architecture.network, architecture.image_size
    body: nn.Module
    neck: Callable[[Tensor], Tensor]
    if name.startswith("torchvision/"):
        from colpo_core.networks.torchvision_parts import split_torchvision

        body, neck = split_torchvision(name.removeprefix("torchvision/"), size, pretrained)
    else:
        from colpo_core.networks.timm_parts import split_timm

        body, neck = split_timm(name, size, pretrained)

    network = Network(architecture, body, neck, nn.Identity()).eval()
    try:
        with torch.no_grad():
            width = network(torch.zeros(1, size, size, 3)).shape[1]
    except (RuntimeError, AssertionError) as error:
        raise UserError(
            f"{name} cannot take images of {size} pixels ({error}). Set image_size to its own size."
        ) from error

    # A network with dropout before its last layer, as VGG has, keeps it there and gets no second one.
    own = [m for m in neck.modules() if isinstance(m, nn.Dropout)] if isinstance(neck, nn.Module) else []
    for dropout in own:
        dropout.p, dropout.inplace = architecture.dropout, False
    added = nn.Identity() if own else nn.Dropout(architecture.dropout)
    network.output = nn.Sequential(added, nn.Linear(width, architecture.classes))
    return network
