"""A few cheap numbers that tell whether a frame can be read at all."""

import cv2
import numpy as np

from colpo_core.imaging.region import shows_tissue
from colpo_core.imaging.resize import resize

MEASURES = ("brightness", "contrast", "sharpness", "tissue")

_SIDE = 128


def measure(pixels: np.ndarray) -> np.ndarray:
    """The `MEASURES` of a whole RGB frame, before any masking or denoising. More is better in each."""
    frame = resize(pixels, _SIDE, _SIDE)
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(np.float32) / 255
    return np.array([grey.mean(), grey.std(), _sharpness(grey), shows_tissue(frame)], np.float32)


def median_colour(pixels: np.ndarray) -> np.ndarray:
    """RGB from 0 to 1, over a grid of pixels in the middle half of each side."""
    rows, columns = (slice(side // 4, side - side // 4, max(1, side // 64)) for side in pixels.shape[:2])
    return (np.median(pixels[rows, columns].reshape(-1, 3), axis=0) / 255).astype(np.float32)


def _sharpness(grey: np.ndarray) -> float:
    """Fine detail as a share of coarse detail, so that exposure and contrast cancel out.

    The catalog's `blur` compares neighbouring pixels, and takes the rounding steps of a smooth frame for detail.
    """
    finest, fine, medium, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.6, 1.2, 2.4, 4.8))
    # In a frame so blurred that even coarse detail is gone, rounding would be divided by rounding.
    least = 0.05 * grey.std() + 0.001
    return float((finest - fine).std() / ((medium - coarse).std() + least))
