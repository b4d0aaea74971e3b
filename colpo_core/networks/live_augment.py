"""Random flips, motion and lighting for a training batch, on whichever device holds it."""

import math

import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode, v2

from colpo_core.imaging.augment import Augmentation

_LIMITS = Augmentation()
RELIGHT = v2.ColorJitter(brightness=_LIMITS.brightness, contrast=_LIMITS.contrast)


def augment(pixels: Tensor) -> Tensor:
    """Vary uint8 pixels [N, side, side, 3], each image in its own way, with torch's global generator."""
    images = pixels.permute(0, 3, 1, 2)
    for flip in (v2.functional.horizontal_flip, v2.functional.vertical_flip):
        chosen = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
        images = torch.where(chosen, flip(images), images)

    # A transform draws once for each call, and a call for each image would leave a GPU waiting.
    # So the batch is a square table: a row shares its motion, a column its light, and no two images both.
    columns = math.ceil(math.sqrt(len(images)))
    images = torch.cat([_move(row) for row in images.split(columns)])
    for column in range(columns):
        images[column::columns] = RELIGHT(images[column::columns])
    return images.permute(0, 2, 3, 1).contiguous()


def _move(images: Tensor) -> Tensor:
    """Rotate and shift. The border is mirrored, since no image that is scored has black corners."""
    side, angle = images.shape[-1], math.radians(_LIMITS.rotation)
    reach = (0.5 + _LIMITS.translation) * (math.cos(angle) + math.sin(angle))
    margin = math.ceil(side * (reach - 0.5)) + 1
    shift = _LIMITS.translation * side / (side + 2 * margin)
    move = v2.RandomAffine(_LIMITS.rotation, (shift, shift), interpolation=InterpolationMode.BILINEAR)
    padded = v2.functional.pad(images, [margin], padding_mode="reflect")
    return v2.functional.center_crop(move(padded), [side])
