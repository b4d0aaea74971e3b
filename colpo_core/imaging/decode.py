"""The bytes of an image file to upright 8-bit sRGB pixels. A format is known by its content."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from colpo_core.imaging.colour import conversion_of
from colpo_core.imaging.formats import TOO_LARGE, BadImage, check_size, format_of, why_no_image
from colpo_core.imaging.jpeg_ending import END, with_end_marker

DICOM_SUFFIXES = frozenset({".dcm", ".dicom"})
SUFFIXES = DICOM_SUFFIXES | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"),
    *(".heic", ".heif", ".hif", ".avif"),
}

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF")
_MOST_PLAIN_PIXELS = 2_100_000  # a CPU skips most of a larger photo's pixels, and a GPU cannot
_PNG_BIT_DEPTH_OFFSET = 24
_PNG_METADATA = (b"eXIf", b"exif", b"adobe.xmp")

# The libraries warn of odd metadata and of large images, naming no file. Either is harmless or becomes
# a BadImage. The filters are set once because `catch_warnings` is unsafe in the threads that decode.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)


class Header(NamedTuple):
    format: str
    width: int  # of the upright photo
    height: int
    orientation: int  # EXIF's; 1 where the stored pixels are upright
    recoloured: bool  # it declares another colour space than sRGB, and `decode` converts it


class PlainJpeg(NamedTuple):
    """A small JPEG that needs only decoding: baseline, whole, upright and sRGB. A GPU can take it."""

    content: bytearray
    reduction: int  # by which `decode` would shrink each side


def plain_jpeg(data: bytes, at_least: int) -> PlainJpeg | None:
    """None also for a file that `decode` would not shrink, since decoders differ in how they enlarge its colours."""
    if format_of(data) != "JPEG" or not data.endswith(END):
        return None
    with _reading():
        header = _header(image := _open(data), data)
        image.draft(None, (at_least, at_least))
    odd = image.mode != "RGB" or image.info.get("progressive") or image.info.get("adobe_transform") == 0
    if odd or header.orientation != 1 or header.recoloured or header.width * header.height > _MOST_PLAIN_PIXELS:
        return None
    reduction = round(header.width / image.width)
    return PlainJpeg(bytearray(data), reduction) if reduction > 1 else None


def read_header(data: bytes) -> Header:
    """What is known of an image without decoding it. Raises BadImage."""
    with _reading():
        if format_of(data) == "DICOM":
            from colpo_core.imaging.dicom import DicomPhoto

            photo, sample = DicomPhoto(data), Image.new("RGB", (1, 1))
            sample.info["icc_profile"] = photo.profile
            return Header("DICOM", *photo.size, 1, conversion_of(sample, data) is not None)
        return _header(_open(data), data)


def image_size(data: bytes) -> tuple[int, int]:
    """The upright width and height, from the header."""
    header = read_header(data)
    return header.width, header.height


def decode(data: bytes, at_least: int | None = None) -> np.ndarray:
    """Upright sRGB uint8 pixels. A JPEG may come out smaller, with both sides `at_least` long. Raises BadImage."""
    with _reading():
        return _pixels(_open(data), data, at_least)


def decode_with_header(data: bytes, at_least: int | None = None) -> tuple[Header, np.ndarray]:
    """`read_header` and `decode`, from one opening of the file."""
    with _reading():
        image = _open(data)
        return _header(image, data), _pixels(image, data, at_least)


def stored_samples(data: bytes) -> tuple[np.ndarray, Header]:
    """Upright grey levels, palette indices or RGB colours, neither scaled nor converted, as a mask needs them."""
    with _reading():
        image = _open(data)
        header, image = _header(image, data), _load(image, data, None)
        if image.mode == "P" and not image.has_transparency_data and _first_colour_is_black(image):
            return np.array(_upright(image)), header
        if image.mode in ("1", "L", "I", "F") or image.mode.startswith("I;"):
            return np.array(_upright(image.convert("L") if image.mode == "1" else image)), header
        colours = _to_rgb(image, data)
        if image.has_transparency_data and not colours.any():  # painted in black on a transparent ground
            alpha = np.array(_upright(image).convert("RGBA"))[..., 3]
            return (alpha if alpha.min() == 0 else colours), header
        return colours, header


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (BadImage, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError as error:
        raise BadImage(TOO_LARGE) from error
    except Exception as error:  # The readers raise many types on damaged input.
        raise BadImage(f"the file is truncated or damaged ({' '.join(str(error).split())})") from error


def _open(data: bytes) -> Image.Image:
    # The HEIC and DICOM libraries are imported on first use, so that a start does not wait for them.
    announced = format_of(data)
    if announced == "DICOM":
        from colpo_core.imaging.dicom import DicomPhoto

        photo = DicomPhoto(data)
        image = Image.fromarray(photo.pixels())
        image.info["icc_profile"] = photo.profile
    elif announced == "HEIF":
        from pi_heif import HeifImageFile

        image = HeifImageFile(io.BytesIO(data))
    else:
        try:
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        except UnidentifiedImageError as error:
            raise BadImage(why_no_image(data)) from error
    check_size(*image.size)
    return image


def _header(image: Image.Image, data: bytes) -> Header:
    # Pillow's PNG reader decodes the file to look for EXIF, and it reports a TIFF's size upright already.
    is_plain_png = image.format == "PNG" and not any(mark in data for mark in _PNG_METADATA)
    orientation = 1 if is_plain_png else _orientation(image)
    width, height = image.size[::-1] if orientation in (5, 6, 7, 8) and image.format != "TIFF" else image.size
    return Header(image.format or "DICOM", width, height, orientation, conversion_of(image, data) is not None)


def _pixels(image: Image.Image, data: bytes, at_least: int | None) -> np.ndarray:
    image = _load(image, data, at_least)
    if (to_srgb := conversion_of(image, data)) is None:
        return _to_rgb(image, data)
    return np.array(to_srgb(_upright(image) if image.mode == "CMYK" else Image.fromarray(_to_rgb(image, data))))


def _load(image: Image.Image, data: bytes, at_least: int | None) -> Image.Image:
    if image.format == "TIFF":
        _check_tiff(image, data)
    if at_least is not None and image.format != "HEIF":  # whose draft is a thumbnail
        image.draft(None, (at_least, at_least))
    try:
        image.load()
    except OSError as error:
        if image.format == "JPEG" and "truncated" in str(error) and (whole := with_end_marker(data)):
            return _load(_open(whole), whole, at_least)
        raise
    return image


def _first_colour_is_black(image: Image.Image) -> bool:
    return not any((image.getpalette() or [0])[:3])


def _upright(image: Image.Image) -> Image.Image:
    return image if _orientation(image) == 1 else ImageOps.exif_transpose(image)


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
    image = _upright(image)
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
