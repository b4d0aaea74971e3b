"""Maps drawn on photos, in colours that colour-blind readers can tell apart."""

import io
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from colpo_core.evaluation.target import Target
from colpo_core.explanations.maps import normalised, stretched

FOR, AGAINST = (240, 228, 66), (0, 114, 178)  # Okabe and Ito's yellow and blue
_MOST_OPAQUE = 0.75
_LONGEST_NAME = 24


class Legend(NamedTuple):
    """What each colour speaks for. With `swapped`, the map's high values are drawn in blue."""

    yellow: str
    blue: str
    swapped: bool = False

    @classmethod
    def of(cls, target: Target, explained: int) -> "Legend":
        """Yellow is always the graver side, so that it means the same in neighbouring pictures."""
        name, finding = target.classes[explained], target.finding
        if len(target.classes) == 2:
            return cls(target.classes[finding], target.classes[1 - finding], swapped=explained != finding)
        return cls(f"not {name}", name, swapped=True) if target.ordered and not explained else cls(name, f"not {name}")


def overlay(photo: np.ndarray, values: np.ndarray, legend: Legend | None = None) -> np.ndarray:
    """Draw the map in yellow and blue, with its legend. The photo is faded, so that its red competes with neither."""
    values = -values if legend and legend.swapped else values
    strength = normalised(stretched(values, photo.shape[1::-1]))
    grey = cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    colours = np.array([AGAINST, FOR], np.uint8).take(strength > 0, axis=0)
    opacity = _MOST_OPAQUE * np.abs(strength)
    drawn = cv2.blendLinear(colours, cv2.addWeighted(photo, 0.4, grey, 0.45, 0), opacity, 1 - opacity)
    return _with_legend(drawn, legend) if legend else drawn


def _with_legend(pixels: np.ndarray, legend: Legend) -> np.ndarray:
    picture, size = Image.fromarray(pixels), max(9, max(pixels.shape) // 32)
    pen, font, left, top = ImageDraw.Draw(picture), ImageFont.load_default(size), 0.0, len(pixels) - 1.5 * size
    for name, colour, ink in ((legend.yellow, FOR, "black"), (legend.blue, AGAINST, "white")):
        text = f" {' '.join(name.split())[:_LONGEST_NAME]} "
        right = left + pen.textlength(text, font)
        pen.rectangle((left, top, right, len(pixels)), colour)
        pen.text((left, top + 0.75 * size), text, ink, font, anchor="lm")
        left = right
    return np.asarray(picture)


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
