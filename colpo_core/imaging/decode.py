"""The bytes of an image file to upright 8-bit RGB pixels."""

import io
import warnings

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from colpo_core.errors import UserError

MAX_PIXELS = 80_000_000
SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"})

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_PNG_BIT_DEPTH_OFFSET = 24
_PNG_METADATA = (b"eXIf", b"exif", b"adobe.xmp")
_TOO_LARGE = f"the image is over the limit of {MAX_PIXELS // 1_000_000} megapixels"

# The libraries warn of odd metadata and of large images, naming no file. Either is harmless or becomes
# a BadImage. The filters are set once because `catch_warnings` is unsafe in the threads that decode.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)


class BadImage(UserError):
    """A file that cannot be used as an image. The message is the reason, without a path."""


def image_size(data: bytes) -> tuple[int, int]:
    """The upright width and height, from the header."""
    image = _open(data)
    width, height = image.size
    # Pillow reports a TIFF's size upright already. Its PNG reader decodes the file to look for EXIF.
    if image.format == "TIFF" or (image.format == "PNG" and not any(mark in data for mark in _PNG_METADATA)):
        return width, height
    return (height, width) if _orientation(image) in (5, 6, 7, 8) else (width, height)


def decode(data: bytes, at_least: int | None = None) -> np.ndarray:
    """Upright RGB uint8 pixels. A JPEG may come out smaller, with both sides `at_least` long."""
    image = _open(data)
    try:
        if image.format == "TIFF":
            _check_tiff(image, data)
        if at_least is not None:
            image.draft(None, (at_least, at_least))
        image.load()
        return _to_rgb(image, data)
    except (BadImage, MemoryError):
        raise
    except Exception as error:  # Pillow's readers raise many types on damaged input.
        raise BadImage(f"the file is truncated or damaged ({error})") from error


def _open(data: bytes) -> Image.Image:
    if not data:
        raise BadImage("the file is empty")
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise BadImage(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise BadImage("the file is not a readable JPEG, PNG, TIFF, BMP or WebP image") from error
    except Exception as error:
        raise BadImage(f"the file is truncated or damaged ({error})") from error
    if image.width * image.height > MAX_PIXELS:
        raise BadImage(f"{_TOO_LARGE} ({image.width} x {image.height})")
    return image


def _check_tiff(image: Image.Image, data: bytes) -> None:
    tags, tag = image.getexif(), ExifTags.Base
    # libtiff would notice this too, and say so on stderr.
    if np.max(np.add(tags.get(tag.StripOffsets, 0), tags.get(tag.StripByteCounts, 0))) > len(data):
        raise BadImage("the file is truncated")
    # Both libraries scramble these without complaint.
    if tags.get(tag.PlanarConfiguration) == 2 and image.mode[:3] == "RGB" and _has_16_bits(image, data):
        raise BadImage("16-bit TIFF with separate colour planes is not supported; save it as PNG")


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except Exception:  # Unreadable metadata is no reason to lose a good photo.
        return 1


def _to_rgb(image: Image.Image, data: bytes) -> np.ndarray:
    if image.mode in ("RGB", "RGBA") and _has_16_bits(image, data):
        # Pillow keeps only the high byte of each colour, which is nearly black for 12-bit data.
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
        deep = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        return cv2.cvtColor(_to_8_bits(np.asarray(deep)), cv2.COLOR_BGR2RGB)
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return cv2.cvtColor(_to_8_bits(np.asarray(image)), cv2.COLOR_GRAY2RGB)
    if image.has_transparency_data:
        # Transparent pixels hold arbitrary colours. Black is what surrounds a colposcope's field.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _has_16_bits(image: Image.Image, data: bytes) -> bool:
    if image.format == "TIFF":
        return np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 8)) == 16
    return image.format == "PNG" and data[_PNG_BIT_DEPTH_OFFSET] == 16


def _to_8_bits(samples: np.ndarray) -> np.ndarray:
    """Scale by the smallest usual sensor depth that holds the brightest sample."""
    peak = float(samples.max())
    full_scales = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
    if samples.dtype.kind == "f":
        full_scales.insert(0, 1)
    full_scale = next((scale for scale in full_scales if peak <= scale), peak)
    return cv2.convertScaleAbs(samples.astype(np.float32).clip(min=0), alpha=255 / full_scale)
