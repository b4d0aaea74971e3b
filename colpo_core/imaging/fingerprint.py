"""What identifies a photo: where its most distinct spots lie, and a 64-bit code for each.

A fingerprint holds no brightness and no colour, only positions, directions and signs.
"""

import cv2
import numpy as np

SIDE = 128
"""Spots are found on the frame squeezed to this square, whatever its aspect ratio."""

SPOT = np.dtype([("x", "u1"), ("y", "u1"), ("pose", "u1"), ("code", "<u8")])
"""The code describes a spot's surroundings in its own pose, which turns and flips with the photo."""

_DIRECTIONS = 128
_MAX_SPOTS = 90
_SPOT_SCALE = 2.0
_SPACING = 7
_LEAST_STRENGTH = 0.005
_CENTRE = (SIDE - 1) / 2
# Captions and field stops keep to the rim, and the rim is what cropping removes.
_FIELD = np.hypot(*(np.indices((SIDE, SIDE)) - _CENTRE)) <= 54

_SAMPLES = np.arange(16) - 7.5
_PATCH = 1.2 * (_SAMPLES + 1j * _SAMPLES[:, None]).ravel()
_SLOPE = _PATCH * np.exp(-(np.abs(_PATCH) ** 2) / (2 * 5**2))
_FREQUENCIES = np.arange(8)
_COSINES = np.cos(np.outer(_FREQUENCIES, _SAMPLES + 8) * np.pi / 16)
# The lowest frequencies survive editing best, so they make the lowest bits.
_BIT_ORDER = np.argsort(np.add.outer(_FREQUENCIES**2, _FREQUENCIES**2), axis=None, kind="stable")


def fingerprint(grey: np.ndarray) -> bytes:
    """The fingerprint of a SIDE x SIDE grey image: at most 990 bytes, and none for a blank frame."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), _SPOT_SCALE)
    y, x = _find_spots(smooth)
    spots = np.zeros(len(x), SPOT)
    if len(spots):
        spots["x"], spots["y"] = x, y
        spots["pose"], spots["code"] = _describe(smooth, x + 1j * y)
    return spots.tobytes()


def positions(spots: np.ndarray) -> np.ndarray:
    """Where each spot lies from the frame's centre, as x + iy."""
    return (spots["x"] - _CENTRE) + 1j * (spots["y"] - _CENTRE)


def posed_positions(spots: np.ndarray) -> np.ndarray:
    """The positions, each in its spot's own pose: the same in a rotated or flipped copy."""
    mirrored, direction = np.divmod(spots["pose"], _DIRECTIONS)
    turned = positions(spots) / _heading(direction)
    return np.where(mirrored, turned.conj(), turned)


def _heading(direction: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS)[direction]


def _find_spots(smooth: np.ndarray) -> tuple[np.ndarray, ...]:
    """Peaks of the Hessian's determinant, which answers to blobs and not to a vignette's edge."""
    xx, yy, xy = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 4) for order in ((2, 0), (0, 2), (1, 1)))
    strength = xx * yy - xy**2 - 0.05 * (xx + yy) ** 2
    peaks = (strength == cv2.dilate(strength, np.ones((_SPACING, _SPACING)))) & (strength > _LEAST_STRENGTH)
    found = np.argwhere(peaks & _FIELD)
    strongest = np.argsort(-strength[tuple(found.T)], kind="stable")[:_MAX_SPOTS]
    return tuple(found[strongest].T)


def _describe(smooth: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signs of the cosine transform around each spot, once its slope is turned to point right."""
    detail = smooth - cv2.GaussianBlur(smooth, (0, 0), 2 * _SPOT_SCALE)
    # Without this, one reflection would decide the codes of all the spots near it.
    detail /= cv2.GaussianBlur(np.abs(detail), (0, 0), 2 * _SPOT_SCALE) + 0.5
    # As a matrix product, this small sum would wake every BLAS thread.
    slopes = (_sample(smooth, centres[:, None] + _PATCH) * _SLOPE).sum(axis=1)
    direction = np.round(np.angle(slopes) / (2 * np.pi) * _DIRECTIONS).astype(int) % _DIRECTIONS
    patches = _sample(detail, centres[:, None] + _heading(direction)[:, None] * _PATCH).reshape(-1, 16, 16)
    spectra = _COSINES @ patches @ _COSINES.T
    # Mirroring negates the odd rows, so two of their terms can say which way up a patch is.
    mirrored = spectra[:, 1, 1] + spectra[:, 1, 2] < 0
    spectra[mirrored, 1::2, :] *= -1
    bits = np.ascontiguousarray(spectra.reshape(-1, 64)[:, _BIT_ORDER] > 0)
    return mirrored * _DIRECTIONS + direction, np.packbits(bits, bitorder="little").view("<u8")


def _sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    x, y = points.real.astype(np.float32), points.imag.astype(np.float32)
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
