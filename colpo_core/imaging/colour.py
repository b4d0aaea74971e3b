"""Convert a photo from the colour space that it declares to sRGB."""

import io
import re
from collections.abc import Callable
from functools import lru_cache, partial

import cv2
import numpy as np
from PIL import Image, ImageCms

from colpo_core.imaging.formats import BadImage

Conversion = Callable[[Image.Image], Image.Image]

_SRGB_TOLERANCE = 2  # levels of 255 by which the published sRGB profiles differ
_HEIF_HEADER_BYTES = 2**16
# HEIC and AVIF files may give code points of ITU-T H.273 in place of a profile: red, green and blue as CIE x and y.
_SRGB = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
_WIDE_PRIMARIES = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}
_WHITE = (0.3127, 0.3290)
_HDR_TRANSFERS = (16, 18)  # PQ and HLG


def conversion_of(image: Image.Image, data: bytes) -> Conversion | None:
    """What makes the photo sRGB, or None if it already is. It takes the CMYK image, or else the 8-bit RGB one."""
    if isinstance(profile := image.info.get("icc_profile"), bytes) and profile:
        return _from_profile(profile, "CMYK" if image.mode == "CMYK" else "RGB")
    if image.format in ("HEIF", "AVIF") and (found := re.search(rb"(?s)colrnclx\0(.)\0(.)", data[:_HEIF_HEADER_BYTES])):
        if ord(found[2]) in _HDR_TRANSFERS:
            raise BadImage("HDR (PQ or HLG) photos are not supported; export it as JPEG")
        if primaries := _WIDE_PRIMARIES.get(ord(found[1])):
            return partial(_mix_channels, np.linalg.solve(_to_xyz(_SRGB), _to_xyz(primaries)))
    return None


@lru_cache(maxsize=16)
def _from_profile(profile: bytes, mode: str) -> Conversion | None:
    try:
        source, target = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(source, target, mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):  # A damaged or grey profile is no reason to lose the photo.
        return None
    # A profile is judged by what it does, since its name can be anything.
    colours = np.mgrid[0:256:17, 0:256:17, 0:256:17].T.reshape(64, 64, 3).astype(np.uint8)
    if (
        mode == "RGB"
        and cv2.absdiff(np.array(transform.apply(Image.fromarray(colours))), colours).max() <= _SRGB_TOLERANCE
    ):
        return None
    return transform.apply


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    *columns, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*primaries, _WHITE))
    return np.transpose(columns) * np.linalg.solve(np.transpose(columns), white)


def _mix_channels(matrix: np.ndarray, image: Image.Image) -> Image.Image:
    """Apply a matrix to linear light, with sRGB's curve on both sides."""
    levels = np.linspace(0, 1, 256, dtype=np.float32)
    light = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    mixed = cv2.transform((light * 65535).round().astype(np.uint16)[np.asarray(image)], matrix).astype(np.uint16)
    return Image.fromarray(np.interp(np.linspace(0, 1, 65536), light, np.arange(256)).round().astype(np.uint8)[mixed])
