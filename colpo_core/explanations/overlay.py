"""Maps drawn on photos, in colours that colour-blind readers can tell apart."""

import io

import cv2
import numpy as np
from PIL import Image

from colpo_core.explanations.maps import normalised, stretched

FOR, AGAINST = (240, 228, 66), (0, 114, 178)  # Okabe and Ito's yellow and blue
_MOST_OPAQUE = 0.75


def overlay(photo: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Yellow speaks for the class and blue against it. The photo is faded, so that its red competes with neither."""
    strength = normalised(stretched(values, photo.shape[1::-1]))
    grey = cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    colours = np.array([AGAINST, FOR], np.uint8).take(strength > 0, axis=0)
    opacity = _MOST_OPAQUE * np.abs(strength)
    return cv2.blendLinear(colours, cv2.addWeighted(photo, 0.4, grey, 0.45, 0), opacity, 1 - opacity)


def outlined(photo: np.ndarray, mask: np.ndarray) -> np.ndarray:
    inside = (stretched(mask, photo.shape[1::-1]) > 0.5).astype(np.uint8)
    contours = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    drawn, pen = photo.copy(), max(1, max(photo.shape) // 300)
    cv2.drawContours(drawn, contours, -1, (0, 0, 0), pen + 2, cv2.LINE_AA)
    return cv2.drawContours(drawn, contours, -1, FOR, pen, cv2.LINE_AA)


def encoded(pixels: np.ndarray) -> bytes:
    """A mask as PNG and a picture as JPEG. Made from bare pixels, they carry no metadata."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG" if pixels.dtype == bool else "JPEG", quality=90, subsampling=0)
    return file.getvalue()
