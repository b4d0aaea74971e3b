"""Pixels as the files that cameras and colposcopes write."""

import io

import numpy as np
import pillow_heif
from PIL import Image, ImageCms
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

pillow_heif.register_heif_opener()  # to write HEIC; colpo reads it with the decode-only build

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_FOR_GREEN = SRGB.replace(b"rXYZ", b"....").replace(b"gXYZ", b"rXYZ").replace(b"....", b"gXYZ")
DICOM_KINDS = ("rgb", "planar", "ybr", "palette", "deflated", "rle", "jpeg", "jpeg2000", "jpeg-ls")
NAME, BORN = "Testwoman^Example", "19710203"


def encode(image, kind="JPEG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def dicom(pixels, kind="rgb", **tags):
    data = Dataset()
    data.SOPClassUID, data.SOPInstanceUID = uid.VLPhotographicImageStorage, "1.2.3"
    data.PatientID, data.PatientName, data.PatientBirthDate, data.StudyDate = "P1", NAME, BORN, "20260101"
    if kind == "palette":
        indexed = Image.fromarray(pixels).quantize()
        data.set_pixel_data(np.asarray(indexed), "PALETTE COLOR", 8, generate_instance_uid=False)
        for name, levels in zip(("Red", "Green", "Blue"), np.reshape(indexed.getpalette(), (-1, 3)).T, strict=True):
            data.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [len(levels), 0, 16])
            data.add_new(f"{name}PaletteColorLookupTableData", "OW", (257 * levels).astype("<u2").tobytes())
    elif kind == "ybr":
        data.set_pixel_data(convert_color_space(pixels, "RGB", "YBR_FULL"), "YBR_FULL", 8, generate_instance_uid=False)
    else:
        data.set_pixel_data(pixels, "RGB", 8, generate_instance_uid=False)
    if kind == "planar":
        data.PixelData, data.PlanarConfiguration = pixels.transpose(2, 0, 1).tobytes(), 1
    elif kind == "deflated":
        data.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    elif kind in ("rle", "jpeg-ls"):
        data.compress(uid.RLELossless if kind == "rle" else uid.JPEGLSLossless, generate_instance_uid=False)
    elif kind == "jpeg":
        _encapsulate(data, encode(pixels, quality=95, subsampling="4:2:2"), "YBR_FULL_422", uid.JPEGBaseline8Bit)
    elif kind == "jpeg2000":
        _encapsulate(data, encode(pixels, "JPEG2000", no_jp2=True, mct=1), "YBR_RCT", uid.JPEG2000Lossless)
    data.update(tags)
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def _encapsulate(data, frame, colours, syntax):
    data.PixelData, data.PhotometricInterpretation = encapsulate([frame]), colours
    data["PixelData"].VR, data.file_meta.TransferSyntaxUID = "OB", syntax
