"""Finding the cervix among the patches of DINOv2-small, with a linear probe that ships with colpo."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from colpo_core.networks.cervix_weights import BIAS, NORM, WEIGHTS

if TYPE_CHECKING:
    from torch import Tensor

NETWORK = "vit_small_patch14_dinov2"
LEAST_SIZE = 168  # 12 patches a side
BLOCKS = slice(2, 4)  # after layers 9 and 12
DIGEST = hashlib.sha256(repr((BIAS, WEIGHTS)).encode()).hexdigest()[:12]


def can_find_cervix(backbones: Sequence[str], size: int) -> bool:
    """Whether these backbones, as a recipe names them, include the one that the probe reads."""
    names = (name.partition("=")[0].strip().removeprefix("hf-hub:timm/").partition(".")[0] for name in backbones)
    return size >= LEAST_SIZE and NETWORK in names


def is_pretrained(final_norm: Tensor) -> bool:
    """Whether a network has the weights that the probe was fitted on, in whatever file they came."""
    return bool((final_norm[: len(NORM)] - final_norm.new_tensor(NORM)).abs().max() < 0.02)


def cervix_chances(maps: Sequence[Tensor], weights: Tensor) -> Tensor:
    """The probability that each patch shows cervix, as [images, height, width]. `weights` is `WEIGHTS`."""
    parts = zip(maps[BLOCKS], weights.chunk(2), strict=True)
    first, second = (x.permute(0, 2, 3, 1).float() @ part for x, part in parts)
    return (first + second + BIAS).sigmoid()
