"""Give a JPEG back its end marker, if that is all that it lacks.

A decoder that meets the marker early fills the rest with grey. So the file is decoded with two different
fillers before the marker: only a file that holds all its pixels gives the same picture both times.
"""

import io
import re

from PIL import Image

END = b"\xff\xd9"
_FRAME = re.compile(rb"\xff[\xc0-\xc2]\0.\x08....(.)", re.DOTALL)
_SCAN = re.compile(rb"\xff\xda\0.(?:\x01..|\x02....|\x03......|\x04........)...", re.DOTALL)
_COEFFICIENTS = 64


def with_end_marker(data: bytes) -> bytes | None:
    """The whole file, or None if pixels are missing."""
    data = data.rstrip(b"\0")  # space that was reserved and never written
    data += b"\0" * data.endswith(b"\xff")
    if not _has_every_scan(data):
        return None
    # A file that was cut at a restart marker goes on decoding only after the next one.
    fillers = (b"".join(byte * 8 + bytes([0xFF, 0xD0 + n % 8]) for n in range(9)) for byte in (b"\0", b"\xb5"))
    one, other = (Image.open(io.BytesIO(data + filler + END), formats=["JPEG"]).tobytes() for filler in fillers)
    return data + END if one == other else None


def _has_every_scan(data: bytes) -> bool:
    """Whether each coefficient's last bit has a scan. A progressive file may be cut between two scans."""
    if not (frames := list(_FRAME.finditer(data))):
        return False
    frame = frames[-1]  # earlier ones are thumbnails
    scans = _SCAN.findall(data, frame.end())
    finished = sum(scan[4] * (scan[-2] - scan[-3] + 1) for scan in scans if scan[-1] % 16 == 0)
    return finished >= _COEFFICIENTS * ord(frame[1])
