import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.pixels import apply_color_lut, pixel_array

from colpo_core.imaging import dicom as reader
from colpo_core.imaging.decode import BadImage, decode, read_header
from tests.photos import BORN, DICOM_KINDS, NAME, RED_FOR_GREEN, dicom, encode

pytestmark = pytest.mark.filterwarnings("ignore:::pydicom")
BUNDLED = Path(pydicom.__file__).parent / "data/test_files"


@pytest.mark.parametrize("kind", DICOM_KINDS)
def test_every_kind_gives_the_same_colours(photo, kind):
    data = dicom(photo, kind)
    expected = np.array(Image.fromarray(photo).quantize().convert("RGB")) if kind == "palette" else photo
    assert np.abs(decode(data).astype(int) - expected).mean() <= {"ybr": 1, "jpeg": 3}.get(kind, 0)
    assert read_header(data) == ("DICOM", 320, 240, 1, False)
    assert reader.read_identity(data if kind == "deflated" else data[:2000]) == ("P1", "2026-01-01")


def test_the_header_s_colour_profile_is_applied(photo):
    data = dicom(photo[..., [1, 0, 2]], ICCProfile=RED_FOR_GREEN)
    assert np.abs(decode(data).astype(int) - photo).max() <= 1 and read_header(data).recoloured


def test_pydicom_s_own_files_are_read_as_it_reads_them_or_rejected():
    compared, reasons = 0, {}
    for file in sorted([*BUNDLED.glob("*.*"), BUNDLED / "dicomdirtests/DICOMDIR"]):
        try:
            pixels = decode(file.read_bytes())
        except BadImage as error:
            reasons[file.name] = str(error)
            continue
        dataset = pydicom.dcmread(file)
        try:
            expected = pixel_array(dataset)
        except RuntimeError:  # pydicom has no decoder for it here
            continue
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            expected = apply_color_lut(expected, dataset)
        if expected.ndim == 3:
            assert np.abs(pixels - expected / np.iinfo(expected.dtype).max * 255).max() <= 0.51, file.name
            compared += 1
    assert compared >= 25
    assert all("frame" in name for name in reasons if name.startswith("SC_"))
    expected = {"DICOMDIR": "DICOMDIR", "test-SR.dcm": "Comprehensive SR", "examples_ybr_color.dcm": "30 frames"}
    assert all(words in reasons[name] for name, words in (expected | {"CT_small.dcm": "CT Image"}).items())
    lossless_jpeg, rle = (decode((BUNDLED / name).read_bytes()) for name in ("SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle.dcm"))
    assert np.array_equal(lossless_jpeg, rle)


def test_a_huge_frame_is_refused_from_either_header(photo, monkeypatch):
    with pytest.raises(BadImage, match="80 megapixels"):
        decode(dicom(photo, "rle", Rows=60_000, Columns=60_000))
    for kind, marker, offset in [("jpeg", b"\xff\xc0", 5), ("jpeg-ls", b"\xff\xf7", 5), ("jpeg2000", b"\xff\x51", 8)]:
        data = dicom(photo, kind)
        at = data.index(marker) + offset
        with pytest.raises(BadImage, match="not of the size"):
            decode(data[:at] + b"\xf0\x00" + data[at + 2 :])
    monkeypatch.setattr(reader, "_MAX_INFLATED_BYTES", 100_000)
    with pytest.raises(BadImage, match="80 megapixels"):
        decode(dicom(photo, "deflated"))


@pytest.mark.parametrize("kind", [*DICOM_KINDS, "HEIF"])
def test_damage_gives_pixels_or_a_reason_and_never_a_name(photo, kind):
    small, random = np.ascontiguousarray(photo[100:132, 140:172]), np.random.default_rng(0)
    data = encode(small, kind) if kind == "HEIF" else dicom(small, kind)
    for length in random.integers(1, len(data) - 30, 15):
        with pytest.raises(BadImage):
            decode(data[:length])
    for place in random.integers(0, min(len(data), 900), 80):
        damaged = bytearray(data)
        damaged[place] = random.integers(256)
        try:
            told = str(decode(bytes(damaged)).shape[2])
            assert told == "3"
        except BadImage as error:
            told = str(error)
        told += str(reader.read_identity(bytes(damaged)))
        assert NAME[:6] not in told and NAME[-6:] not in told and BORN not in told


def test_a_jpeg_does_not_wait_for_the_other_libraries():
    script = "import sys, colpo_core.datasets.source; print({'pydicom', 'pi_heif', 'pycocotools'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
