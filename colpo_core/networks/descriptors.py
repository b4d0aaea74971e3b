"""Descriptors: which of the stored poolings make up an image's feature vector."""

from typing import Literal, NamedTuple

import numpy as np

Descriptor = Literal["cbf", "last", "tokens", "weighted"]
Pooling = Literal["gap", "gmp", "cls", "wap"]


class Pooled(NamedTuple):
    """One block of a batch of images, each pooling as [images, channels]."""

    gap: np.ndarray
    gmp: np.ndarray
    cls: np.ndarray | None
    wap: np.ndarray | None = None  # the weighted mean: see pooling.py


def selection(descriptor: Descriptor, blocks: int, has_token: bool = False) -> list[tuple[int, Pooling]]:
    """The (block, pooling) pairs to concatenate, for a network of so many blocks, counted from 1."""
    if descriptor == "last":
        return [(blocks, "gap")]
    if descriptor == "weighted":
        return [(block, "wap") for block in range(1, blocks + 1)][-3:]
    if descriptor == "tokens" and has_token:
        return [(block, "cls") for block in range(1, blocks + 1)]
    # Cascaded block fusion: the strongest detail of the first two blocks, the mean shape of the others.
    return [(block, "gmp" if block <= 2 else "gap") for block in range(1, blocks + 1)]


def selected(pooled: list[Pooled], descriptor: Descriptor) -> list[np.ndarray]:
    chosen = selection(descriptor, len(pooled), pooled[0].cls is not None)
    return [getattr(pooled[block - 1], pooling) for block, pooling in chosen]
