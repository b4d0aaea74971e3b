"""The regions that a mask file marks, and how they lie on the photo."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from colpo_core.imaging.decode import Header, stored_samples
from colpo_core.imaging.formats import BadImage

Frame = Literal["upright", "stored"]  # the photo with its EXIF orientation applied, or without

_CLASS_NUMBERS = 32  # below this, levels are taken for class numbers and never for shades
_RIPPLE = 24  # how far lossy compression moves the level of a flat area
_FEW_LEVELS = 8
_SHAPE_TOLERANCE = 0.01
# By EXIF orientation: whether to transpose, and then the axes to flip.
_TO_UPRIGHT = {2: (0, [1]), 3: (0, [0, 1]), 4: (0, [0]), 5: (1, []), 6: (1, [1]), 7: (1, [0, 1]), 8: (1, [0])}


@dataclass(frozen=True)
class Mask:
    codes: np.ndarray  # each pixel's grey level or palette index, or its colour as 0xRRGGBB
    values: dict[str, int]  # the codes of its regions, by the names that a user gives them: `2` or `#ff0000`
    lossy: bool
    is_upright: bool  # it has an EXIF orientation of its own, which was applied

    def region(self, values: Collection[str]) -> np.ndarray:
        """The pixels that have one of these values."""
        same = same_value if self.lossy else str.__eq__
        codes = {"0": 0, **self.values}
        return np.isin(self.codes, [codes[name] for name in codes if any(same(name, value) for value in values)])


def parse_mask(data: bytes) -> Mask:
    """Read a mask's values. 0, black and transparent pixels are background. Raises BadImage."""
    samples, header = stored_samples(data)
    lossy = header.format in ("JPEG", "MPO", "HEIF", "AVIF") or b"WEBPVP8 " in data[:16]
    if samples.ndim == 3 and np.ptp(samples, axis=2).max() == 0:
        samples = samples[..., 0]
    is_colour = samples.ndim == 3
    codes = samples @ np.array([2**16, 2**8, 1], np.int32) if is_colour else samples
    found = np.flatnonzero(np.bincount(codes.ravel())) if codes.dtype == np.uint8 else np.unique(codes)
    levels = found[found != 0].tolist()
    strength = samples.max(axis=2) if is_colour else samples
    if levels[1:] and strength.max() >= _CLASS_NUMBERS:
        codes, levels = _without_soft_edges(samples, codes, strength, levels, lossy)
    names = {f"#{code:06x}" if is_colour else f"{code:g}": code for code in levels}
    return Mask(codes, names, lossy, header.orientation != 1)


def same_value(one: str, other: str) -> bool:
    """Whether two values may be one that lossy compression has shifted."""
    if one.startswith("#") and other.startswith("#") and len(one) == len(other):
        return all(abs(a - b) <= _RIPPLE for a, b in zip(bytes.fromhex(one[1:]), bytes.fromhex(other[1:]), strict=True))
    shades = one.isdigit() and other.isdigit() and min(int(one), int(other)) >= _CLASS_NUMBERS
    return abs(int(one) - int(other)) <= _RIPPLE if shades else one == other


def lay_on_photo(region: np.ndarray, photo: Header, frame: Frame | None) -> np.ndarray:
    """The region as it lies on the upright photo. `frame` is needed only where the shapes cannot tell."""
    transposed, axes = _TO_UPRIGHT.get(photo.orientation, (0, []))
    turned = np.flip(region.T if transposed else region, tuple(axes))
    fits = {name: one for name, one in (("upright", region), ("stored", turned)) if _has_shape(one, photo)}
    if not fits:
        raise BadImage(
            f"it is {region.shape[1]} x {region.shape[0]} and its photo is {photo.width} x {photo.height}. "
            "Export it in the photo's shape"
        )
    if len(fits) == 2 and frame is None and not np.array_equal(region, turned):
        raise BadImage(
            "its photo has an EXIF rotation, and the mask fits it either way. Ingest with --masks-drawn-on upright "
            "if it was drawn on the photo as viewers show it, or else with --masks-drawn-on stored"
        )
    return fits.get(frame or "upright", next(iter(fits.values())))


def _has_shape(region: np.ndarray, photo: Header) -> bool:
    """Whether it is the photo at some scale, give or take a pixel of rounding."""
    height, width = region.shape
    return abs(width * photo.height / (height * photo.width) - 1) <= max(_SHAPE_TOLERANCE, 1 / min(width, height))


def _without_soft_edges(
    samples: np.ndarray, codes: np.ndarray, strength: np.ndarray, levels: list[int], lossy: bool
) -> tuple[np.ndarray, list[int]]:
    """Drop the shades that antialiasing and JPEG leave along edges: a region's value fills a flat area."""
    spread = cv2.morphologyEx(samples.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((5, 5) if lossy else (3, 3)))
    flat = (spread.max(axis=2) if samples.ndim == 3 else spread) <= (_RIPPLE // 3 if lossy else 0)
    flat &= strength > (_RIPPLE if lossy else 0)
    found, first, counts = np.unique(codes[flat], return_index=True, return_counts=True)
    if not len(found):
        return codes, levels
    commonest = np.argsort(-counts)
    found, colours = found[commonest], samples[flat][first[commonest]].reshape(len(found), -1).astype(np.float32)
    kept: list[int] = []
    for at in range(len(found)):
        if not (lossy and any(np.abs(colours[at] - colours[other]).max() <= _RIPPLE for other in kept)):
            kept.append(at)
    if len(kept) == 1 and len(levels) > 2 and (lossy or colours[0].max() == strength.max()):
        return np.where(strength > colours[0].max() / 2, found[0], 0), [found[0].item()]
    if not lossy:
        return codes, levels if len(levels) <= _FEW_LEVELS else sorted(found.tolist())
    palette = np.vstack([np.zeros_like(colours[0]), colours[kept[:_FEW_LEVELS]]])
    pixels = samples.reshape(*codes.shape, -1)
    nearest = np.argmin([np.abs(pixels - colour).max(axis=2) for colour in palette], axis=0)
    return np.array([0, *found[kept]])[nearest], sorted(found[kept].tolist())
