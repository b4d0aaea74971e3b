"""Pooling a block's map into one vector for each image."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from colpo_core.networks.descriptors import Pooling

SIGMA = 0.2  # of the side
_FLOOR = 0.01  # leaves the Gaussian in a frame with no cervix


class Map(NamedTuple):
    """A block before it is pooled."""

    block: int
    pooling: Pooling
    activations: Tensor  # fp32 [images, channels, height, width]; a class token is 1 x 1
    cells: Tensor  # [images, height, width]: each cell's weight in a mean, summing to 1


def pool(pooling: Pooling, activations: Tensor, cells: Tensor) -> Tensor:
    return activations.amax((2, 3)) if pooling == "gmp" else weighted_mean(activations, cells)


def weighted_mean(activations: Tensor, cells: Tensor) -> Tensor:
    """In fp32, since a mean over thousands of cells is too coarse in half precision."""
    return (cells.flatten(1)[:, None] @ activations.flatten(2).mT.float())[:, 0]


def cell_weights(pooling: Pooling, activations: Tensor, cervix: Tensor | None = None) -> Tensor:
    """For the weighted mean a Gaussian at the centre, times the squared probability of `cervix` if that is given.

    Any other pooling has equal weights.
    """
    images, _, height, width = activations.shape
    sigma = SIGMA if pooling == "wap" else torch.inf
    weights = _gaussian(height, width, sigma, activations.device).expand(images, -1, -1)
    if pooling != "wap" or cervix is None:
        return weights
    weights = weights * (cervix**2 + _FLOOR)
    return weights / weights.sum((1, 2), keepdim=True)


@cache
def _gaussian(height: int, width: int, sigma: float, device: torch.device) -> Tensor:
    down, across = ((torch.arange(side, device=device) + 0.5) / side - 0.5 for side in (height, width))
    weights = torch.exp(-(down[:, None] ** 2 + across**2) / (2 * sigma**2))
    return weights / weights.sum()
