"""What the catalog records about a photo: its size, three quality scores and its fingerprint."""

from dataclasses import dataclass

import cv2
import numpy as np

from colpo_core.imaging import fingerprint
from colpo_core.imaging.decode import decode_with_header
from colpo_core.imaging.resize import resize

# Every photo is scored at one size, so that the scores do not depend on the camera's resolution.
_SIDE = 224
_GLARE_LEVEL = 230


@dataclass(frozen=True)
class Inspection:
    width: int
    height: int
    blur: float
    """0 is sharp, 1 has no detail."""
    glare: float
    """The fraction of the frame that is burnt out to white."""
    exposure: float
    """Mean brightness: 0 is black, 1 is white."""
    recoloured: bool
    """Whether its colour profile was converted to sRGB."""
    fingerprint: bytes


def inspect(data: bytes) -> Inspection:
    """Score and fingerprint a photo from one reduced decode. Raises BadImage."""
    header, photo = decode_with_header(data, at_least=_SIDE)
    pixels = resize(photo, _SIDE, _SIDE)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    burnt_out = cv2.inRange(pixels, np.full(3, _GLARE_LEVEL), np.full(3, 255))
    return Inspection(
        header.width,
        header.height,
        recoloured=header.recoloured,
        blur=_blur(grey),
        glare=cv2.countNonZero(burnt_out) / burnt_out.size,
        exposure=cv2.mean(grey)[0] / 255,
        fingerprint=fingerprint.fingerprint(resize(grey, fingerprint.SIDE, fingerprint.SIDE)),
    )


def _blur(grey: np.ndarray) -> float:
    """How much of the contrast between neighbours survives more blurring, along the worse axis."""
    values = grey.astype(np.float32)
    survived = []
    for lines in (values, cv2.transpose(values)):
        before, after = (cv2.absdiff(each[:, 1:], each[:, :-1]) for each in (lines, cv2.blur(lines, (9, 1))))
        survived.append(np.minimum(before, after).sum() / before.sum() if before.any() else 1.0)
    return float(max(survived))
