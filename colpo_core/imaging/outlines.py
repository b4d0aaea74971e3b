"""Hand-drawn outlines to the regions that they enclose.

People leave an outline open where a lesion fades or leaves the frame, and a thin pen comes out dotted once
the picture has been shrunk. So strokes are thickened, their loose ends are joined, and the result is filled.
"""

from collections.abc import Iterator
from itertools import combinations

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes
from skimage.morphology import skeletonize

from colpo_core.imaging.resize import resize

ACETOWHITE = (255, 0, 255)

_COLOUR_TOLERANCE = 80
# Lengths are in pixels of a square working copy with this side.
_SIDE = 384
_PEN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_LONGEST_SPUR = 6
_NEAR_THE_EDGE = 20

Point = tuple[int, int]


def outlined_region(drawing: np.ndarray, width: int, height: int) -> np.ndarray:
    """What the acetowhite strokes of an RGB drawing enclose, as booleans of the given size."""
    colour = np.array(ACETOWHITE)
    strokes = cv2.inRange(drawing, colour - _COLOUR_TOLERANCE, colour + _COLOUR_TOLERANCE)
    thick = cv2.dilate((resize(strokes, _SIDE, _SIDE) > 0).astype(np.uint8), _PEN)
    joined = thick.copy()
    for one, other in _nearest_pairs(_loose_ends(thick)):
        cv2.polylines(joined, [np.array(_way(one, other))], False, 1, thickness=len(_PEN) - 1)
    filled = binary_fill_holes(joined).astype(np.uint8)
    if thick.any() and not _borders_an_area(thick, filled > joined):
        cv2.fillConvexPoly(filled, cv2.convexHull(cv2.findNonZero(thick)), 1)
    return resize(255 * cv2.erode(filled, _PEN), width, height) > 127


def _borders_an_area(strokes: np.ndarray, enclosed: np.ndarray) -> bool:
    """False when joining went wrong, as with scattered strokes that only hint at one large region."""
    reach = cv2.dilate(enclosed.astype(np.uint8), _PEN, iterations=5)
    return bool(reach[strokes > 0].mean() > 0.5)


def _loose_ends(strokes: np.ndarray) -> list[Point]:
    """Where lines stop. Thinning leaves a short spur at every sharp bend, so those are worn away first."""
    lines = skeletonize(strokes > 0).astype(np.uint8)
    for _ in range(_LONGEST_SPUR):
        lines[_tips(lines)] = 0
    return [(int(x), int(y)) for y, x in np.argwhere(_tips(skeletonize(lines).astype(np.uint8)))]


def _tips(lines: np.ndarray) -> np.ndarray:
    around = cv2.boxFilter(lines, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return (lines > 0) & (around <= 2)


def _nearest_pairs(ends: list[Point]) -> Iterator[tuple[Point, Point]]:
    free = set(ends)
    for pair in sorted(combinations(ends, 2), key=lambda pair: np.hypot(*np.subtract(*pair))):
        if free.issuperset(pair):
            free.difference_update(pair)
            yield pair


def _way(one: Point, other: Point) -> list[Point]:
    """Along the frame between two ends that run off it, and otherwise straight."""
    exits = _exit(one), _exit(other)
    if exits[0] is None or exits[1] is None:
        return [one, other]
    corners = [(x, y) for x, y in ((exits[0][0], exits[1][1]), (exits[1][0], exits[0][1])) if {x, y} <= {0, _SIDE - 1}]
    return [one, exits[0], *corners[:1], exits[1], other]


def _exit(end: Point) -> Point | None:
    x, y = end
    nearest = min((0, y), (_SIDE - 1, y), (x, 0), (x, _SIDE - 1), key=lambda at: abs(at[0] - x) + abs(at[1] - y))
    return nearest if abs(nearest[0] - x) + abs(nearest[1] - y) <= _NEAR_THE_EDGE else None
