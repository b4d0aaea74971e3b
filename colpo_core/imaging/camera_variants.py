"""Seeded variants of a prepared photo as another camera might have taken it, for tuning."""

import hashlib

import cv2
import numpy as np

ROTATION, ZOOM, SHIFT = 20, (0.85, 1.5), 0.06  # degrees, a factor, and a share of the side
GAMMA, WHITE_BALANCE, SATURATION = 0.25, 0.1, 0.3  # the natural logarithm of the largest factor


def camera_variant(pixels: np.ndarray, image_id: str, k: int, seed: int) -> np.ndarray:
    """Variant 0 is the input and 1 its mirror image. Later ones also turn, zoom, shift and recolour those two."""
    pixels = np.ascontiguousarray(pixels[:, :: -1 if k % 2 else 1])
    if k < 2:
        return pixels
    draws = np.frombuffer(hashlib.sha512(f"{seed}/{image_id}/{k}".encode()).digest(), "<i4") / 2**31
    side, zoom = len(pixels), np.exp(np.interp(draws[1], (-1, 1), np.log(ZOOM)))
    motion = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, ROTATION * draws[0], zoom)
    motion[:, 2] += SHIFT * side * draws[2:4]
    moved = cv2.warpAffine(pixels, motion, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT_101)
    colours = (moved / np.float32(255)) ** np.exp(GAMMA * draws[4]) * np.exp(WHITE_BALANCE * draws[5:8])
    grey = colours.mean(2, keepdims=True)
    return (255 * (grey + (colours - grey) * np.exp(SATURATION * draws[8]))).round().clip(0, 255).astype(np.uint8)
