"""What identifies a photo: where its most distinct spots lie, and a 64-bit code for each.

A fingerprint holds no brightness and no colour, only positions and signs.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SIDE = 128
"""Spots are found on the frame squeezed to this square, whatever its aspect ratio."""

SPOT = np.dtype([("x", "u1"), ("y", "u1"), ("turn", "u1"), ("code", "<u8")])
"""The code describes the surroundings once `turn` has brought them to a standard orientation."""

_MAX_SPOTS = 90
_SPOT_SCALE = 1.6
_SPACING = 7
_LEAST_STRENGTH = 0.01
_MARGIN = 4
_RADIUS = 10
_FREQUENCIES = np.arange(8)
_COSINES = np.cos(np.outer(_FREQUENCIES, np.arange(2 * _RADIUS + 1) + 0.5) * np.pi / (2 * _RADIUS + 1))
# The lowest frequencies survive editing best, so they make the lowest bits.
_BIT_ORDER = np.argsort(np.add.outer(_FREQUENCIES**2, _FREQUENCIES**2), axis=None, kind="stable")


def fingerprint(grey: np.ndarray) -> bytes:
    """The fingerprint of a SIDE x SIDE grey image: at most 990 bytes, and none for a blank frame."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), _SPOT_SCALE)
    y, x = _find_spots(smooth)
    spots = np.zeros(len(x), SPOT)
    spots["x"], spots["y"] = x, y
    spots["turn"], spots["code"] = _describe(smooth, x, y)
    return spots.tobytes()


def turned_positions(spots: np.ndarray) -> np.ndarray:
    """Where each spot lies from the frame's centre after its own turn: the same in a flipped copy."""
    return turn_points(positions(spots), spots["turn"])


def positions(spots: np.ndarray) -> np.ndarray:
    """x and y from the frame's centre."""
    return np.stack([spots["x"], spots["y"]], axis=1).astype(np.float32) - (SIDE - 1) / 2


def turn_points(points: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """A turn's bits say: mirror x, mirror y, then swap the axes."""
    turns = turns[:, None]
    mirrored = np.where(turns & (1, 2), -points, points)
    return np.where(turns & 4, mirrored[:, ::-1], mirrored)


def _find_spots(smooth: np.ndarray) -> tuple[np.ndarray, ...]:
    """Peaks of the Hessian's determinant, which answers to blobs and not to a vignette's edge."""
    xx, yy = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 4) for order in ((2, 0), (0, 2)))
    xy = cv2.Sobel(smooth, cv2.CV_32F, 1, 1, scale=1 / 4)
    strength = xx * yy - xy**2 - 0.05 * (xx + yy) ** 2
    peaks = (strength == cv2.dilate(strength, np.ones((_SPACING, _SPACING)))) & (strength > _LEAST_STRENGTH)
    inside = np.argwhere(peaks[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]) + _MARGIN
    strongest = np.argsort(-strength[tuple(inside.T)], kind="stable")[:_MAX_SPOTS]
    return tuple(inside[strongest].T)


def _describe(smooth: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signs of the cosine transform around each spot, turned so that its slope points one way."""
    detail = smooth - cv2.GaussianBlur(smooth, (0, 0), 2 * _SPOT_SCALE)
    # Without this, one reflection would decide the codes of all the spots near it.
    detail /= cv2.GaussianBlur(np.abs(detail), (0, 0), 2 * _SPOT_SCALE) + 0.5
    patches = sliding_window_view(np.pad(detail, _RADIUS), (2 * _RADIUS + 1,) * 2)[y, x]
    spectra = _COSINES @ patches @ _COSINES.T
    slope_x, slope_y = spectra[:, 0, 1] - spectra[:, 0, 3], spectra[:, 1, 0] - spectra[:, 3, 0]
    mirror_x, mirror_y, swap = slope_x < 0, slope_y < 0, np.abs(slope_x) < np.abs(slope_y)
    spectra[mirror_x, :, 1::2] *= -1
    spectra[mirror_y, 1::2, :] *= -1
    spectra[swap] = spectra[swap].swapaxes(1, 2)
    bits = np.ascontiguousarray(spectra.reshape(-1, 64)[:, _BIT_ORDER] > 0)
    return mirror_x + 2 * mirror_y + 4 * swap, np.packbits(bits, bitorder="little").view("<u8")
