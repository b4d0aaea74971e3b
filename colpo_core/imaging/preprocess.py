"""From the bytes of a photo to the square of pixels that a network sees."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np

from colpo_core.imaging.decode import decode
from colpo_core.imaging.region import cervix_region
from colpo_core.imaging.resize import resize
from colpo_core.imaging.usability import measure, median_colour

# Part of a feature set's identity: raise it when any change in this package alters prepared pixels.
VERSION = 1

Box = tuple[float, float, float, float]
WHOLE_FRAME: Box = (0.0, 0.0, 1.0, 1.0)
Source = bytes | Callable[[], bytes]  # a file's content, or what reads it
Region = Literal["whole", "auto", "crop", "mask"]

_DENOISING_STRENGTH = 3


@dataclass(frozen=True)
class Preprocessing:
    size: int = 224
    region: Region = "whole"
    """`prepare` takes "auto" for "whole", and leaves the rest to `networks.wide_shots`."""
    denoise: bool = False


@dataclass(frozen=True)
class Prepared:
    pixels: np.ndarray
    """RGB uint8, size x size x 3."""
    box: Box
    """What the pixels show: left, top, right and bottom, as fractions of the upright original."""
    has_cervix: bool | None
    """None when no region was looked for. A frame with no cervix is kept whole."""
    measures: np.ndarray
    """What `usability.measure` says of the photo before any masking or denoising."""
    colour: np.ndarray
    """The median RGB, from 0 to 1, of the middle half of each side, also before masking."""
    cervix: float = math.nan
    """How much of the frame's centre the cervix probe takes for cervix, from 0 to 1. NaN where it did not run."""
    source: Source = field(default=b"", repr=False)
    """The file, while it may still be cropped."""


def content(source: Source) -> bytes:
    return source() if callable(source) else source


def prepare(data: bytes, preprocessing: Preprocessing) -> Prepared:
    """Decode, crop or mask, resize and denoise one photo. Raises BadImage."""
    return _prepare(decode(data, at_least=_side_needed(preprocessing)), preprocessing, data)


def prepare_part(data: bytes, preprocessing: Preprocessing, box: Box) -> Prepared:
    """A part of a photo, decoded finely enough to fill the square."""
    photo = decode(data, at_least=math.ceil(preprocessing.size / min(box[2] - box[0], box[3] - box[1])))
    size = np.tile(photo.shape[1::-1], 2)
    edges = np.r_[np.floor(box * size)[:2], np.ceil(box * size)[2:]].clip(0, size).astype(int)
    left, top, right, bottom = edges
    return _prepare(photo[top:bottom, left:right], preprocessing, data, tuple((edges / size).tolist()))


def _side_needed(preprocessing: Preprocessing) -> int:
    return preprocessing.size * (2 if preprocessing.region == "crop" else 1)


def _prepare(photo: np.ndarray, preprocessing: Preprocessing, data: bytes, box: Box = WHOLE_FRAME) -> Prepared:
    size, source = preprocessing.size, data if preprocessing.region == "auto" else b""
    region = cervix_region(photo) if preprocessing.region in ("crop", "mask") else None
    if region and region.visible and preprocessing.region == "crop":
        photo, box = _crop(photo, region.mask)
    pixels = resize(photo, size, size)
    measures, colour = measure(pixels), median_colour(pixels)
    if preprocessing.denoise:
        pixels = _denoise(pixels)
    if region and region.visible and preprocessing.region == "mask":
        pixels[resize(region.mask.astype(np.uint8), size, size) == 0] = 0
    return Prepared(pixels, box, region.visible if region else None, measures, colour, source=source)


def _crop(photo: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, Box]:
    height, width = mask.shape
    left, top, across, down = cv2.boundingRect(mask.astype(np.uint8))
    right, bottom = left + across, top + down
    return photo[top:bottom, left:right], (left / width, top / height, right / width, bottom / height)


def _denoise(pixels: np.ndarray) -> np.ndarray:
    """Non-local means. OpenCV converts to Lab inside, and takes the input for BGR."""
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    bgr = cv2.fastNlMeansDenoisingColored(bgr, None, _DENOISING_STRENGTH, _DENOISING_STRENGTH, 7, 21)
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
