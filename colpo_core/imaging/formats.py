"""Which format a file's first bytes announce, and the limits on an image's size."""

import re

from colpo_core.errors import UserError

MAX_PIXELS = 80_000_000
MAX_SIDE = 65_535
FORMAT_NAMES = "JPEG, PNG, HEIC, AVIF, DICOM, TIFF, BMP or WebP"
SIGNATURE_BYTES = 132
TOO_LARGE = f"the image is over the limit of {MAX_PIXELS // 1_000_000} megapixels"
PLACEHOLDER = "the file is a cloud drive's placeholder: make the photo available offline"

# DICOM comes first, since its 128 free bytes may look like a TIFF. Old devices leave those out.
_SIGNATURES = {
    "DICOM": rb".{128}DICM|[\x02\x08]\0[\0-\x18]\0(UL|CS|OB|UI|.\0\0\0)|\0\x08\0[\0-\x18](UL|CS|UI)",
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{4}\0{4}",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(avi[fs]|m(if|sf)1(....){1,6}avif)",
    "HEIF": rb"....ftyp(he[iv][cxms]|m(if|sf)1)",
}
_STAND_INS = {
    rb"\Z": "the file is empty; if it is on a cloud drive, make it available offline",
    rb"version https://(git-lfs|hawser)": "the file is a Git LFS pointer: fetch the photo with `git lfs pull`",
    rb"[./\w]*/annex/objects/": "the file is a git-annex pointer: fetch the photo with `git annex get`",
    rb"bplist00.*NSURL(Name|FileSize)Key": PLACEHOLDER,
    rb"\0+\Z": "the file holds only zeros, like a cloud drive's placeholder: make the photo available offline",
}


class BadImage(UserError):
    """A file that cannot be used as an image. The message is the reason, without a path."""


def format_of(start: bytes) -> str | None:
    """The image format of a file, from its first SIGNATURE_BYTES."""
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)


def why_no_image(data: bytes) -> str:
    """The reason to give for a file that no decoder recognises."""
    reasons = (reason for start, reason in _STAND_INS.items() if re.match(start, data, re.DOTALL))
    return next(reasons, f"the file is not a readable {FORMAT_NAMES} image")


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadImage(f"{TOO_LARGE} ({width} x {height})")
    if max(width, height) > MAX_SIDE:
        raise BadImage(f"the image is over the limit of {MAX_SIDE:,} pixels a side ({width} x {height})")
    if min(width, height) < 1:
        raise BadImage("the image has no pixels")
