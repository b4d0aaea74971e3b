"""From a map of where the cervix is to the frame that a close-up of it would have."""

import cv2
import numpy as np

from colpo_core.imaging.preprocess import Box

WIDE = 0.3  # A cervix that fills less of the frame makes it a wide shot.
_LEAST = 0.008  # A smaller patch is no cervix.
_SPREADS = np.array([0.2, 0.26])  # The cervix's standard deviations across and down, in the median close-up.
_USUAL_ASPECT = 1.2
_SIDE = 64


def largest_region(chances: np.ndarray, faintest: float = 0.5) -> np.ndarray:
    """The connected part that holds the most probability, as a square mask. It may be empty.

    Where no patch is likely, the likeliest ones still count, down to `faintest`.
    """
    fine = cv2.resize(chances, (_SIDE, _SIDE), interpolation=cv2.INTER_LINEAR)
    level = np.clip(0.6 * fine.max(), faintest, 0.5)
    count, labels = cv2.connectedComponents((fine > level).astype(np.uint8), connectivity=4)
    masses = np.bincount(labels.ravel(), (fine - level).ravel())
    return labels == masses[1:].argmax() + 1 if count > 1 else labels > 0


def is_wide_shot(region: np.ndarray) -> bool:
    return bool(_LEAST <= region.mean() < WIDE)


def box_around(region: np.ndarray, seen: Box, aspect: float, room: float = 1) -> Box:
    """The close-up of a region that was found within `seen`, in a photo `aspect` times as wide as high.

    Its area follows the region's. Its shape does so halfway, since a wall or a swab often hides one side.
    """
    origin, extent = np.array(seen[:2]), np.subtract(seen[2:], seen[:2])
    points = origin + extent * (np.argwhere(region)[:, ::-1] + 0.5) / _SIDE
    sides = points.std(axis=0) / _SPREADS
    stretch = (_USUAL_ASPECT / (aspect * sides[0] / sides[1])) ** 0.25
    sides = np.minimum(room * sides * (stretch, 1 / stretch), 1)
    corner = (points.mean(axis=0) - sides / 2).clip(0, 1 - sides)
    left, top, right, bottom = np.r_[corner, corner + sides].tolist()
    return left, top, right, bottom
