"""Where the cervix is, with no weights and no training data."""

from dataclasses import dataclass

import cv2
import numpy as np

from colpo_core.imaging.resize import resize


@dataclass(frozen=True)
class Region:
    mask: np.ndarray
    visible: bool


def cervix_region(pixels: np.ndarray) -> Region:
    red = cv2.GaussianBlur(resize(pixels, 64, 64)[..., 0], (0, 0), 4)
    mask = (red >= np.quantile(red, 0.35)).astype(np.uint8)
    return Region(resize(mask, pixels.shape[1], pixels.shape[0]) > 0, bool(red.max() > 40))
