"""Descriptors: which of the stored poolings make up an image's feature vector."""

from typing import Literal, NamedTuple

import numpy as np

Descriptor = Literal["cbf", "last"]
Pooling = Literal["gap", "gmp", "cls"]


class Pooled(NamedTuple):
    """One block of a batch of images, each pooling as [images, channels]."""

    gap: np.ndarray
    gmp: np.ndarray
    cls: np.ndarray | None


def selection(descriptor: Descriptor, blocks: int) -> list[tuple[int, Pooling]]:
    """The (block, pooling) pairs to concatenate, for a network of so many blocks, counted from 1."""
    if descriptor == "last":
        return [(blocks, "gap")]
    # Cascaded block fusion: the strongest detail of the first two blocks, the mean shape of the others.
    return [(block, "gmp" if block <= 2 else "gap") for block in range(1, blocks + 1)]


def describe(pooled: list[Pooled], descriptor: Descriptor) -> np.ndarray:
    return np.hstack([getattr(pooled[block - 1], how) for block, how in selection(descriptor, len(pooled))])
