import io
import plistlib
import struct
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from colpo_core.imaging.decode import BadImage, decode, image_size, read_header
from tests.photos import RED_FOR_GREEN, SRGB

# pytest undoes the filters that the module sets on import.
pytestmark = pytest.mark.filterwarnings("ignore:::PIL.Image", "ignore:::PIL.TiffImagePlugin")

FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "AVIF", "HEIF"]
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def assert_looks_like(actual, expected, within=4):
    assert actual.dtype == np.uint8
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean() <= within


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


@pytest.mark.parametrize(
    ("kind", "mode"),
    [*((kind, "RGB") for kind in FORMATS), ("JPEG", "CMYK"), ("TIFF", "CMYK"), ("PNG", "RGBA"), ("PNG", "P")],
)
def test_every_format_gives_the_same_colours(encode, photo, kind, mode):
    image = Image.fromarray(photo)
    data = encode(image.quantize() if mode == "P" else image.convert(mode), kind)
    assert_looks_like(decode(data), photo)
    assert image_size(data) == (320, 240)


@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "L"), ("PNG", "LA")])
def test_grey_gets_three_channels(encode, photo, kind, mode):
    image = Image.fromarray(photo).convert(mode)
    assert_looks_like(decode(encode(image, kind)), np.array(image.convert("RGB")))


def test_transparent_pixels_are_black(encode):
    assert not decode(encode(Image.new("RGBA", (8, 8), (255, 0, 255, 0)), "PNG")).any()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_photos_come_out_upright(encode, photo, kind, orientation):
    stored = Image.fromarray(photo).transpose(STORED[orientation])
    data = encode(stored, kind, exif=exif(orientation).tobytes(), compress_level=0)
    assert_looks_like(decode(data), photo)
    assert image_size(data) == (320, 240)


def test_unreadable_exif_does_not_lose_the_photo(encode, photo):
    assert_looks_like(decode(encode(photo, exif=b"Exif\0\0nonsense")), photo)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("channels", [[2, 1, 0], [0]])
def test_deep_samples_keep_their_brightness(photo, suffix, bits, channels, capfd):
    deep = (photo[..., channels] / 255 * (2**bits - 1)).round().astype(np.uint16)
    expected = photo if len(channels) == 3 else photo[..., [0, 0, 0]]
    assert_looks_like(decode(cv2.imencode(suffix, deep)[1].tobytes()), expected, within=0)
    assert capfd.readouterr().err == ""


def test_deep_photos_come_out_upright(photo):
    data = cv2.imencode(".png", np.rot90(photo)[..., ::-1].astype(np.uint16) * 257)[1].tobytes()
    data = data[:33] + png_chunk(b"eXIf", exif(6).tobytes()[6:]) + data[33:]
    assert_looks_like(decode(data), photo, within=0)
    assert image_size(data) == (320, 240)


@pytest.mark.parametrize(("at_least", "shape"), [(30, (30, 40)), (120, (120, 160)), (121, (240, 320))])
def test_reduced_decoding_keeps_both_sides_long_enough(encode, photo, at_least, shape):
    assert decode(encode(photo), at_least).shape[:2] == shape


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in FORMATS),
        ("JPEG", {"progressive": True}),
        ("TIFF", {"compression": "tiff_lzw"}),
    ],
)
@pytest.mark.parametrize("kept", [0.001, 0.5, 0.95])
def test_truncated_files_are_refused_quietly(encode, photo, kind, options, kept, capfd):
    data = encode(photo, kind, **options)
    with pytest.raises(BadImage):
        decode(data[: int(len(data) * kept)], at_least=60)
    assert capfd.readouterr().err == ""


def test_a_jpeg_whose_end_was_never_written_is_refused(encode, photo):
    data = encode(photo)
    with pytest.raises(BadImage, match="truncated"):
        decode(data[: len(data) // 2].ljust(len(data), b"\0"))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"subsampling": 0}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixel(encode, photo, options):
    data = encode(photo[96:144, 128:176], **options)
    whole = decode(data)
    for ending in (data[:-1], data[:-2], data[:-2] + bytes(100)):
        assert np.array_equal(decode(ending), whole)
    for length in range(data.index(b"\xff\xda"), len(data) - 2):
        with suppress(BadImage):
            assert np.array_equal(decode(data[:length]), whole), f"{length} of {len(data)} bytes"


def test_tiffs_from_scientific_software_are_read_quietly_or_refused(photo, capfd):
    def tiff(samples, **options):
        file = io.BytesIO()
        tifffile.imwrite(file, samples, photometric="rgb", **options)
        return file.getvalue()

    deep = photo.astype(np.uint16) * 16
    private_tag, sideways = (65000, "s", 0, "camera", True), (ExifTags.Base.Orientation, "H", 1, 6, True)
    assert_looks_like(decode(tiff(np.rot90(deep), extratags=[private_tag, sideways])), photo, within=1)
    with pytest.raises(BadImage, match="colour planes"):
        decode(tiff(deep.transpose(2, 0, 1), planarconfig="separate"))
    with pytest.raises(BadImage, match="truncated"):
        decode(tiff(photo, compression="zlib")[:20_000])
    assert capfd.readouterr().err == ""


def test_the_reason_is_named(encode, photo):
    for data, reason in [
        (b"", "empty"),
        (b"patient,finding", "not a"),
        (encode(photo, "GIF"), "not a"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (plistlib.dumps({"NSURLNameKey": "1.jpg"}, fmt=plistlib.FMT_BINARY), "placeholder"),
        (bytes(5000), "placeholder"),
    ]:
        with pytest.raises(BadImage, match=reason):
            decode(data)


@pytest.mark.parametrize(
    ("width", "height", "limit"),
    [*((side, side, "80 megapixels") for side in (9_000, 10_000, 60_000)), (1, 70_000_000, "65,535 pixels a side")],
)
def test_the_limits_are_applied_to_the_header(width, height, limit):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    with pytest.raises(BadImage, match=limit):
        decode(b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", b""))


def test_a_heic_that_claims_a_huge_frame_is_refused(encode, photo):
    data = encode(photo, "HEIF")
    at = data.index(b"ispe") + 8
    with pytest.raises(BadImage, match="limit"):
        decode(data[:at] + struct.pack(">II", 20_000, 20_000) + data[at + 8 :])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_a_colour_profile_is_applied_and_srgb_changes_nothing(encode, photo, kind):
    swapped = encode(photo[..., [1, 0, 2]], kind, icc_profile=RED_FOR_GREEN)
    assert_looks_like(decode(swapped), photo)
    assert read_header(swapped).recoloured
    for profile in (SRGB, b"damaged" * 30):
        data = encode(photo, kind, icc_profile=profile)
        assert np.array_equal(decode(data), decode(encode(photo, kind))) and not read_header(data).recoloured


def test_display_p3_without_a_profile_is_converted(encode):
    red_of_srgb = np.full((64, 64, 3), (234, 51, 35), np.uint8)
    options = {"color_primaries": 12, "transfer_characteristics": 13, "matrix_coefficients": 0, "full_range_flag": 1}
    data = encode(red_of_srgb, "HEIF", quality=-1, chroma=444, **options)
    assert np.abs(decode(data).astype(int) - (255, 0, 0)).max() <= 3
    with pytest.raises(BadImage, match="HDR"):
        decode(encode(red_of_srgb, "HEIF", **options | {"transfer_characteristics": 16, "matrix_coefficients": 6}))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(kind=st.sampled_from(FORMATS), place=st.integers(0, 200), value=st.integers(0, 255))
def test_a_damaged_file_decodes_or_is_a_bad_image(encode, photo, kind, place, value):
    data = bytearray(encode(photo[:24, :32], kind))
    data[place % len(data)] = value
    try:
        pixels = decode(bytes(data))
    except BadImage:
        return
    assert (pixels.dtype, pixels.shape) == (np.uint8, (*image_size(bytes(data))[::-1], 3))
