"""The weights with which a block's map is pooled into one vector."""

from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from colpo_core.networks.descriptors import Pooling

SIGMA = 0.2  # of the side
_FLOOR = 0.01  # leaves the Gaussian in a frame with no cervix

Array = TypeVar("Array")  # NumPy's or torch's


class Map(NamedTuple):
    """A block before it is pooled."""

    block: int
    pooling: Pooling
    activations: np.ndarray  # [images, channels, height, width]; a class token is 1 x 1
    cells: np.ndarray  # [images, height, width]: each cell's weight in a mean, summing to 1


@cache
def gaussian(height: int, width: int, sigma: float = SIGMA) -> np.ndarray:
    """Weights of shape [1, height, width] that peak at the centre and sum to 1."""
    down, across = ((np.arange(side) + 0.5) / side - 0.5 for side in (height, width))
    weights = np.exp(-(down[:, None] ** 2 + across**2) / (2 * sigma**2))
    return (weights / weights.sum()).astype(np.float32)[None]


def following_cervix(weights: Array, chances: Array) -> Array:
    """The weights times each cell's squared probability of showing cervix, again summing to 1."""
    product = weights * (chances**2 + _FLOOR)  # type: ignore[operator]
    return product / product.sum((1, 2))[:, None, None]


def cell_weights(pooling: Pooling, activations: np.ndarray, chances: np.ndarray | None = None) -> np.ndarray:
    """The weighted mean has the Gaussian, which follows the cervix if `chances` are given. Others weigh equally."""
    images, _, height, width = activations.shape
    weights = gaussian(height, width, SIGMA if pooling == "wap" else np.inf).repeat(images, axis=0)
    return following_cervix(weights, chances) if pooling == "wap" and chances is not None else weights
