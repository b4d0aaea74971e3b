"""Moving maps between a network's grid, the prepared square and the original frame."""

from collections.abc import Sequence

import cv2
import numpy as np

from colpo_core.imaging.preprocess import Box
from colpo_core.imaging.resize import resize

Size = tuple[int, int]  # width and height

# Early blocks respond to a lesion's rim, and a maximum puts a channel's all on one cell. Blurred to about
# the last block's resolution, they point at the lesion itself.
_BLENDING = 1 / 10


def stretched(grid: np.ndarray, size: Size, keep_sum: bool = False) -> np.ndarray:
    resized = resize(grid.astype(np.float32), *size)
    if not keep_sum:
        return resized
    resized *= grid.size / resized.size
    return resized + float(grid.sum(dtype=np.float64) - resized.sum(dtype=np.float64)) / resized.size


def softened(values: np.ndarray, share_of_side: float) -> np.ndarray:
    """A Gaussian blur that keeps the sum."""
    sigma = share_of_side * len(values)
    return cv2.GaussianBlur(values.astype(np.float32), (0, 0), sigma, borderType=cv2.BORDER_REFLECT)


def blended(grids: Sequence[np.ndarray], side: int) -> np.ndarray:
    """The grids of several blocks as one square map with the same sum."""
    total = np.sum([stretched(grid, (side, side), keep_sum=True) for grid in grids], axis=0)
    return _evenly_blurred(total) if len(grids) > 1 else total


def _evenly_blurred(values: np.ndarray) -> np.ndarray:
    """Noise comes out equally strong everywhere. A mirrored border would double it in the corners, and peak there."""
    places, mean = np.linspace(0, 1, len(values), dtype=np.float32), values.mean()
    kernel = np.exp(-0.5 * ((places[:, None] - places) / _BLENDING) ** 2)
    length = np.linalg.norm(kernel, axis=1, keepdims=True)
    kernel *= length.max() / length / kernel.sum(axis=1).max()
    blurred = kernel @ (values - mean) @ kernel.T
    return blurred + (mean - blurred.mean())


def in_frame(values: np.ndarray, box: Box, size: Size, keep_sum: bool = False) -> np.ndarray:
    """A map over the whole upright photo. It is zero where the crop kept the model from looking."""
    rows, columns = window(box, size)
    framed = np.zeros(size[::-1], np.float32)
    framed[rows, columns] = stretched(values, (columns.stop - columns.start, rows.stop - rows.start), keep_sum)
    return framed


def window(box: Box, size: Size) -> tuple[slice, slice]:
    """The rows and columns that a box covers: at least one of each."""
    spans = [(min(round(box[n] * size[n]), size[n] - 1), round(box[n + 2] * size[n])) for n in (1, 0)]
    rows, columns = (slice(start, max(stop, start + 1)) for start, stop in spans)
    return rows, columns


def within(size: Size, longest: int) -> Size:
    """The same shape, with no side over `longest`."""
    scale = min(1, longest / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def normalised(values: np.ndarray) -> np.ndarray:
    """Scaled so that the strongest value is 1 or -1."""
    return values / (np.abs(values).max() or 1)
