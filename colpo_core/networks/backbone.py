"""A frozen network: pixels in, every block's map and poolings out."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from colpo_core.errors import UserError
from colpo_core.networks.cervix import can_find_cervix, cervix_chances, is_pretrained
from colpo_core.networks.cervix_weights import WEIGHTS
from colpo_core.networks.convolutions import floating
from colpo_core.networks.descriptors import Descriptor, Pooled, selection
from colpo_core.networks.hardware import DTYPES, Precision
from colpo_core.networks.memory import is_out_of_memory
from colpo_core.networks.pooling import Map, cell_weights, weighted_mean
from colpo_core.networks.quantised import Quantised, QuantisedResNet
from colpo_core.networks.resnet import ResNet
from colpo_core.networks.speedups import forbid_tf32
from colpo_core.networks.weights import RESNETS, Weights

Block = tuple[Tensor, Tensor | None]  # a map as [images, channels, height, width], and the class token
GPU_BATCH = 256
CPU_BATCH = 4  # for each thread: more than this and the activations fall out of the cache
_REMEMBERED = 4 * GPU_BATCH  # images


class Backbone:
    def __init__(self, weights: Weights, size: int, precision: Precision, device: str = "cpu") -> None:
        self.name, self.device, self.precision = weights.name, device, precision
        self.dtype = getattr(torch, DTYPES[precision])
        forbid_tf32()
        self.batch = min(CPU_BATCH * torch.get_num_threads(), 32) if device == "cpu" else GPU_BATCH
        std = torch.tensor(weights.std, device=device)
        self.scale, self.shift = 1 / (255 * std), -torch.tensor(weights.mean, device=device) / std
        self.finds_cervix, self._probe = False, torch.tensor(WEIGHTS, device=device)
        self._searched: dict[bytes, list[Pooled]] = {}
        self.network: Callable[[Tensor], list[Any]]
        if precision == "int8":
            self.network = QuantisedResNet(weights, device)
        elif weights.architecture in RESNETS and not weights.arguments:
            self.network = ResNet(weights, floating(device, self.dtype))
        else:
            from colpo_core.networks.timm_models import TimmStages

            stages = TimmStages(weights, size).requires_grad_(False)
            if can_find_cervix([weights.architecture], size):
                self.finds_cervix = is_pretrained(stages.network.norm.weight)
            self.network = stages.to(device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def blocks(self, pixels: np.ndarray) -> list[Block]:
        """One forward pass over RGB bytes of shape [images, height, width, 3]."""
        return [(x.real() if isinstance(x, Quantised) else x, token) for x, token in self._forward(pixels)]

    def maps(self, pixels: np.ndarray, descriptor: Descriptor) -> list[Map]:
        """What each part of the descriptor is pooled from, on the CPU."""
        blocks, maps = self.blocks(pixels), []
        found = self._chances(blocks)
        for block, pooling in selection(descriptor, len(blocks), blocks[0][1] is not None):
            x, token = blocks[block - 1]
            x = (token[:, :, None, None] if pooling == "cls" and token is not None else x).float().cpu()
            maps.append(Map(block, pooling, x, cell_weights(pooling, x, None if found is None else found.cpu())))
        return maps

    def pool(self, pixels: np.ndarray) -> list[Pooled]:
        """Every pooling of each block, for any number of images."""
        known = [self._searched.get(_digest(image)) for image in pixels] if self._searched else []
        if not any(known):
            return self._in_batches(pixels)[0]
        new = [n for n, one in enumerate(known) if one is None]
        fresh = iter(_by_image(self._in_batches(pixels[new])[0]) if new else ())
        return join([one or next(fresh) for one in known])

    def find_cervix(self, pixels: np.ndarray) -> np.ndarray:
        """Each patch's probability of showing cervix. `pool` reuses this pass, so a close-up costs no second one."""
        pooled, chances = self._in_batches(pixels)
        latest = dict(zip(map(_digest, pixels), _by_image(pooled), strict=True))
        self._searched = dict([*self._searched.items()][-_REMEMBERED:]) | latest
        return torch.cat(chances).numpy(force=True)

    def _in_batches(self, pixels: np.ndarray) -> tuple[list[Pooled], list[Any]]:
        batches, chances, done = [], [], 0
        while done < len(pixels):
            try:
                blocks = self._forward(pixels[done : done + self.batch])
                found = self._chances(blocks)
                batches.append([_pool(x, token, found) for x, token in blocks])
                chances.append(found)
                done += self.batch
            except RuntimeError as error:
                if self.batch == 1 or not is_out_of_memory(error):
                    raise
                self.batch //= 2
        pooled = join(batches)
        if not all(np.isfinite(block.gap).all() for block in pooled):
            raise UserError(f"{self.name} overflows in {self.precision}. Use --precision bf16 or fp32.")
        return pooled, chances

    def _chances(self, blocks: list[Block]) -> Tensor | None:
        return cervix_chances([x for x, _ in blocks], self._probe) if self.finds_cervix else None

    @torch.no_grad()
    def _forward(self, pixels: np.ndarray) -> list[Any]:
        images = torch.tensor(np.ascontiguousarray(pixels))
        if self.device != "cpu":
            images = images.pin_memory().to(self.device, non_blocking=True)
        # Whole rows at a time: broadcasting over three channels is not vectorised.
        rows, width = images.flatten(2), images.shape[2]
        images = (
            torch.addcmul(self.shift.repeat(width), rows, self.scale.repeat(width)).to(self.dtype).view(images.shape)
        )
        return self.network(images.permute(0, 3, 1, 2))


def _pool(x: Tensor | Quantised, token: Tensor | None, chances: Tensor | None) -> Pooled:
    mean, most = x.pooled() if isinstance(x, Quantised) else (x.mean((2, 3), dtype=torch.float32), x.amax((2, 3)))
    values = x.values if isinstance(x, Quantised) else x
    weighted = weighted_mean(values, cell_weights("wap", values, chances))
    parts = mean, most, token, x.grid.real(weighted) if isinstance(x, Quantised) else weighted
    return Pooled(*(None if part is None else part.float().numpy(force=True) for part in parts))  # type: ignore[arg-type]


def _digest(image: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(image).data).digest()


def _by_image(pooled: list[Pooled]) -> list[list[Pooled]]:
    """The reverse of `join`, into batches of one."""
    return [
        [Pooled(*(None if part is None else part[n : n + 1] for part in block)) for block in pooled]  # type: ignore[arg-type]
        for n in range(len(pooled[0].gap))
    ]


def join(batches: list[list[Pooled]]) -> list[Pooled]:
    """Batches of every block as one batch of every block."""
    return [
        Pooled(*(None if parts[0] is None else np.concatenate(parts) for parts in zip(*block, strict=True)))  # type: ignore[arg-type]
        for block in zip(*batches, strict=True)
    ]
