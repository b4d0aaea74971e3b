"""The photo in a DICOM file, and its patient and date.

No other tag leaves this module, and no message of pydicom's does, for those quote the header.
"""

import io
import logging
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import apply_color_lut, convert_color_space, get_decoder, pixel_array

from colpo_core.imaging.formats import MAX_PIXELS, TOO_LARGE, BadImage, check_size

_DAMAGED = "the DICOM file is truncated or damaged"
_PHOTO_CLASSES = ("1.2.840.10008.5.1.4.1.1.7.", "1.2.840.10008.5.1.4.1.1.77.")  # secondary capture, visible light
_LOSSLESS_JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1)
_RADIOLOGY = ("CR", "CT", "DX", "MG", "MR", "NM", "PT", "US")
_CODESTREAM = b"\xff\x4f\xff\x51"
_MAX_INFLATED_BYTES = 6 * MAX_PIXELS

warnings.filterwarnings("ignore", module=r"pydicom\.")
logging.getLogger("pydicom").propagate = False


class Identity(NamedTuple):
    patient: str | None = None
    date: str | None = None


class DicomPhoto:
    """A file whose header describes one photo within the limits. Raises BadImage."""

    def __init__(self, data: bytes) -> None:
        with _reading():
            self._dataset = _parse(data)
            self._syntax = self._dataset.file_meta.TransferSyntaxUID
            if problem := _why_no_photo(self._dataset):
                raise BadImage(problem)
            self.size = int(self._dataset.Columns), int(self._dataset.Rows)
            self.profile = self._dataset.get("ICCProfile")
        check_size(*self.size)

    def pixels(self) -> np.ndarray:
        """RGB or grey samples, scaled to 8 bits."""
        with _reading():
            dataset = self._dataset
            samples, bits = self._samples(), int(dataset.BitsStored)
            if dataset.PhotometricInterpretation == "PALETTE COLOR":
                samples = apply_color_lut(samples, dataset)[..., :3]
                bits = 16 if samples.max() > 255 else 8  # many devices put 8-bit colours in 16-bit entries
            if samples.shape not in (self.size[::-1], (*self.size[::-1], 3)):
                raise BadImage(_DAMAGED)
            if bits != 8 or samples.dtype != np.uint8:
                samples = (samples * np.float32(255 / (2**bits - 1))).round().clip(0, 255).astype(np.uint8)
            return 255 - samples if dataset.PhotometricInterpretation == "MONOCHROME1" else samples

    def _samples(self) -> np.ndarray:
        dataset, syntax = self._dataset, self._syntax
        if not syntax.is_encapsulated:
            return pixel_array(dataset, index=0)
        frame = get_frame(dataset.PixelData, 0, number_of_frames=1)
        if syntax in (uid.JPEGExtended12Bit, *_LOSSLESS_JPEG) and dataset.BitsStored != 8:
            raise BadImage("DICOM with JPEG compression of more than 8 bits is not supported")
        if dataset.PhotometricInterpretation in ("YBR_RCT", "YBR_ICT") and frame.find(_CODESTREAM) > 0:
            frame = frame[frame.find(_CODESTREAM) :]  # the standard forbids a JP2 wrapper, and some are wrong
            dataset.PixelData = encapsulate([frame])
        if syntax != uid.RLELossless and _encoded_size(frame, syntax) != self.size:
            raise BadImage("the DICOM file's compressed frame is damaged, or not of the size that its header gives")
        if syntax in _LOSSLESS_JPEG:  # pydicom knows only GPL and GDCM decoders for these, but Pillow reads them
            samples = np.asarray(Image.open(io.BytesIO(frame), formats=["JPEG"]))
            is_ybr = dataset.PhotometricInterpretation.startswith("YBR_FULL")
            return convert_color_space(samples, "YBR_FULL", "RGB") if is_ybr else samples
        # Named, so that the pixels do not depend on which other decoders are installed.
        plugin = "pyjpegls" if syntax in uid.JPEGLSTransferSyntaxes else "pillow"
        return pixel_array(dataset, index=0, decoding_plugin="pydicom" if syntax == uid.RLELossless else plugin)


def read_identity(start: bytes) -> Identity:
    """The patient ID and the study date, from the start of a file, as far as they are there and well formed."""
    with suppress(BadImage), _reading():
        dataset = _parse(start, stop_before_pixels=True)
        patient = dataset.get("PatientID")
        date = re.fullmatch(r"(\d{4})\.?(\d\d)\.?(\d\d)", str(dataset.get("StudyDate", "")))
        # A damaged length would make the value run on into the next tags, and ^ marks a person's name.
        is_sound = isinstance(patient, str) and patient.isprintable() and len(patient) <= 64 and "^" not in patient
        return Identity(str(patient).strip() or None if is_sound else None, date and "-".join(date.groups()))
    return Identity()


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (BadImage, MemoryError, ImportError):
        raise
    except Exception:  # pydicom raises many types on damaged input.
        raise BadImage(_DAMAGED) from None


def _parse(data: bytes, stop_before_pixels: bool = False) -> pydicom.FileDataset:
    _check_inflated_size(data)
    dataset = pydicom.dcmread(io.BytesIO(data), force=True, stop_before_pixels=stop_before_pixels)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset


def _check_inflated_size(data: bytes) -> None:
    """pydicom inflates a deflated file whole, before any header can be looked at."""
    if uid.DeflatedExplicitVRLittleEndian.encode() not in data[: 2**16]:
        return
    read_preamble(file := io.BytesIO(data), force=True)
    meta = read_dataset(file, is_implicit_VR=False, is_little_endian=True, stop_when=lambda tag, *_: tag >> 16 != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (piece := file.read(2**14)):
            if (size := size + len(inflater.decompress(piece))) > _MAX_INFLATED_BYTES:
                raise BadImage(TOO_LARGE)


def _why_no_photo(dataset: pydicom.FileDataset) -> str | None:
    kind = uid.UID(str(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or ""))
    name = kind.name.removesuffix(" Storage") if kind.type == "SOP Class" else None
    syntax, colours = dataset.file_meta.TransferSyntaxUID, dataset.get("PhotometricInterpretation")
    if kind == uid.MediaStorageDirectoryStorage:
        return "the file is a DICOMDIR, which lists other files and holds no photo"
    if syntax in uid.MPEGTransferSyntaxes:
        return "the DICOM file is a video clip: export a still from it"
    if "PixelData" not in dataset:
        is_image = not name or " Image" in name
        return (
            "the DICOM file is truncated, or has no pixels" if is_image else f"the DICOM file holds no photo ({name})"
        )
    if "Rows" not in dataset:
        return "the DICOM file does not say what its pixels are"
    is_photo = f"{kind}.".startswith(_PHOTO_CLASSES) and dataset.get("Modality") not in _RADIOLOGY
    if str(colours).startswith("MONOCHROME") and not is_photo:
        return f"the DICOM file holds a greyscale image that is no photo ({name or 'of an unknown kind'})"
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        return f"the DICOM file is a clip of {frames:,} frames: export a still from it"
    if dataset.SamplesPerPixel not in (1, 3) or dataset.BitsAllocated not in (1, 8, 16, 32):
        return _DAMAGED
    if syntax not in _LOSSLESS_JPEG and syntax.is_encapsulated and not _is_supported(syntax):
        return f"this DICOM compression is not supported ({syntax.name})"
    return None


def _is_supported(syntax: uid.UID) -> bool:
    try:
        return bool({"pillow", "pydicom", "pyjpegls"} & set(get_decoder(syntax).available_plugins))
    except NotImplementedError:
        return False


def _encoded_size(frame: bytes, syntax: uid.UID) -> tuple[int, int] | None:
    """The size that a compressed frame claims, which is what its decoder allocates."""
    if syntax not in uid.JPEGLSTransferSyntaxes:
        with suppress(OSError, Image.DecompressionBombError):
            return Image.open(io.BytesIO(frame), formats=["JPEG", "JPEG2000"]).size
    elif found := re.search(rb"(?s)\xff\xf7\0..(..)(..)[\x01\x03]", frame):
        return int.from_bytes(found[2]), int.from_bytes(found[1])
    return None
