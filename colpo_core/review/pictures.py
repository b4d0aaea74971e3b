"""Photos and the layers over them, as a browser takes them. They are encoded from pixels, so they carry no EXIF."""

from __future__ import annotations

from typing import Literal

import cv2
import numpy as np

from colpo_core.cohorts.masks import read_mask
from colpo_core.explanations.maps import normalised, within
from colpo_core.explanations.overlay import AGAINST, FOR, encoded
from colpo_core.imaging.decode import decode, image_size
from colpo_core.imaging.resize import resize
from colpo_core.review.cases import Photo
from colpo_core.review.catalog import Catalog

Size = Literal["small", "screen", "full"]
LONGEST_SIDE = {"small": 360, "screen": 1400}
OUTLINE_COLOURS = {"lesion_mask": (0, 230, 160), "cervix_mask": (255, 255, 255)}  # review.css has them too
_OUTLINE_SIDE = 1024


def as_jpeg(data: bytes, size: Size) -> bytes:
    """A photo file's upright pixels. Raises BadImage."""
    if size == "full":
        return encoded(decode(data))
    shown = within(image_size(data), LONGEST_SIDE[size])
    return encoded(resize(decode(data, at_least=min(shown)), *shown))


def map_layer(values: np.ndarray) -> bytes:
    """A map in the colours of every overlay, and as opaque as it is strong."""
    strength = normalised(values)
    colours = np.array([AGAINST, FOR], np.uint8).take(strength > 0, axis=0)
    return _png(np.dstack([colours, (255 * np.abs(strength)).astype(np.uint8)]))


def outline_layer(catalog: Catalog, photo: Photo) -> bytes:
    """The borders of a photo's masks. Raises BadImage."""
    scale = _OUTLINE_SIDE / max(photo.width, photo.height)
    width, height = (max(1, round(side * scale)) for side in (photo.width, photo.height))
    layer = np.zeros((height, width, 4), np.uint8)
    for column, path in photo.masks.items():
        inside = read_mask(catalog.description, column, photo.path or "", path, (width, height))
        contours = cv2.findContours(inside.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(layer, contours, -1, (0, 0, 0, 200), 5, cv2.LINE_AA)
        cv2.drawContours(layer, contours, -1, (*OUTLINE_COLOURS[column], 255), 2, cv2.LINE_AA)
    return _png(layer)


def _png(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGRA))[1].tobytes()
