"""Seeded variants of a prepared photo, for training only."""

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np

ORIENTATIONS = 8


@dataclass(frozen=True)
class Augmentation:
    """Each amount is drawn uniformly between minus and plus its limit."""

    seed: int = 0
    contrast: float = 0.2
    """Relative change of the distance from the mean grey."""
    brightness: float = 0.2
    """Relative change of every value."""
    rotation: float = 15.0
    """Degrees."""
    translation: float = 0.1
    """Fraction of the side, drawn for each axis."""


def variant(pixels: np.ndarray, image_id: str, k: int, augmentation: Augmentation) -> np.ndarray:
    """Variant 0 is the input, 1 to 7 are flips and right angles, and later ones vary those at random."""
    oriented = np.ascontiguousarray(orient(pixels, k % ORIENTATIONS))
    if k < ORIENTATIONS:
        return oriented
    contrast, brightness, rotation, right, down = _draws(augmentation.seed, image_id, k)
    lit = _relight(oriented, 1 + contrast * augmentation.contrast, 1 + brightness * augmentation.brightness)
    shift = np.array([right, down]) * augmentation.translation
    return _move(lit, rotation * augmentation.rotation, shift)


def orient(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view: as it is, mirrored, upside down or both, and from 4 on the same four after transposing."""
    if orientation & 4:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]


def _draws(seed: int, image_id: str, k: int) -> list[float]:
    """Five numbers in -1..1. A hash, unlike numpy's generators, is the same in every release."""
    digest = hashlib.sha256(f"{seed}/{image_id}/{k}".encode()).digest()
    return (np.frombuffer(digest, "<i4", count=5) / 2**31).tolist()


def _relight(pixels: np.ndarray, contrast: float, brightness: float) -> np.ndarray:
    grey = np.mean(cv2.mean(pixels)[:3])
    table = ((np.arange(256) - grey) * contrast + grey) * brightness
    return cv2.LUT(pixels, table.round().clip(0, 255).astype(np.uint8))


def _move(pixels: np.ndarray, degrees: float, shift: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    matrix[:, 2] += shift * (width, height)
    # Black corners would mark the variants, and with them the class that balancing varies most.
    return cv2.warpAffine(pixels, matrix, (width, height), borderMode=cv2.BORDER_REFLECT_101)
