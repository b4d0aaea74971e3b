"""Random flips, motion and lighting for a training batch, on whichever device holds it."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from colpo_core.imaging.augment import Augmentation

_LIMITS = Augmentation()


def augment(pixels: Tensor) -> Tensor:
    """Vary uint8 pixels [N, side, side, 3], each image in its own way, with torch's global generator.

    The whole batch takes a few kernels. torchvision's transforms draw once for each call, and a call for each image
    would leave a GPU waiting.
    """
    draws = 2 * torch.rand(7, len(pixels), device=pixels.device) - 1
    angle, shift, flips = draws[0] * math.radians(_LIMITS.rotation), draws[1:3].T, 1 - 2 * (draws[3:5].T < 0)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    moves = flips[..., None] * torch.cat([turn, 2 * _LIMITS.translation * shift[..., None]], 2)  # a side is 2 long
    images = pixels.permute(0, 3, 1, 2).float()
    grid = functional.affine_grid(moves, list(images.shape), align_corners=False)
    # The border is mirrored, since no image that is scored has black corners.
    images = functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    contrast, brightness = draws[5:, :, None, None, None]
    images = torch.lerp(images.mean((1, 2, 3), keepdim=True), images, 1 + _LIMITS.contrast * contrast)
    images = (images * (1 + _LIMITS.brightness * brightness)).round_().clamp_(0, 255)
    return images.permute(0, 2, 3, 1).to(torch.uint8, memory_format=torch.contiguous_format)
