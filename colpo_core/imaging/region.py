"""Where the cervix is, with no weights and no training data.

A colposcope is focused on the cervix and lights it head-on. So the cervix is the part of the frame that is
at once well lit, of the tissue's colour and rich in fine detail, and the region is an ellipse around that.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from colpo_core.imaging.resize import resize

_SIDE = 64
_GRID = np.indices((_SIDE, _SIDE))[::-1].reshape(2, -1) + 0.5

# The ellipse's reach across and down, in standard deviations of the evidence. It reaches further down
# because the lips curve away from the light, whereas vaginal walls bulge into it from the sides.
_REACH = np.array([2.93, 4.58])
_SPREAD_LIMITS = 4, 10

_DARKEST = 25
_LEAST_CONTRAST = 0.03
_MOST_PAPER = 0.3
_MOST_INK = 0.006
_MOST_TEXTURE = 0.035
_LEAST_HUE_AGREEMENT = 0.85


@dataclass(frozen=True)
class Region:
    mask: np.ndarray
    """Boolean, of the photo's size. The whole frame when no cervix is visible."""
    visible: bool


def cervix_region(pixels: np.ndarray) -> Region:
    """The region of an RGB photo that holds the cervix."""
    height, width = pixels.shape[:2]
    coarse, detail = _coarse_and_detail(pixels)
    if not _shows_tissue(coarse, detail):
        return Region(np.ones((height, width), bool), visible=False)
    lit_and_sharp = _light(coarse) ** 3 * _sharpness(detail)
    evidence = lit_and_sharp * _tissue_colour(coarse, lit_and_sharp)
    return Region(_ellipse_around(evidence, width, height), visible=True)


def shows_tissue(pixels: np.ndarray) -> bool:
    """`cervix_region(pixels).visible`, without the cost of finding the region."""
    return _shows_tissue(*_coarse_and_detail(pixels))


def _coarse_and_detail(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    fine = resize(pixels, 2 * _SIDE, 2 * _SIDE)
    green = np.ascontiguousarray(fine[..., 1])
    return resize(fine, _SIDE, _SIDE).astype(np.float32), green.astype(np.float32) - cv2.medianBlur(green, 3)


def _shows_tissue(coarse: np.ndarray, detail: np.ndarray) -> bool:
    """Tissue is lit, shaded, smooth and of one hue: pink, brown after iodine, green through a filter."""
    value = _value(coarse)
    bright = np.quantile(value, 0.9)
    if bright < _DARKEST or value.std() < _LEAST_CONTRAST * bright or not detail.any():
        return False
    colours = coarse[value > bright / 4]
    chroma = _chroma(colours)
    paper = (np.abs(chroma) < 0.05) & (np.abs(_value(colours) - bright) < 0.06 * bright)
    # Print is darker than what surrounds it, whereas the fine detail of wet tissue is mostly brighter.
    is_document = paper.mean() > _MOST_PAPER or -detail.mean() > _MOST_INK * bright
    is_grey = np.abs(chroma).mean() < 0.02
    is_blue = -160 < np.angle(chroma.sum(), deg=True) < -90
    one_hue = np.abs(chroma.sum()) >= _LEAST_HUE_AGREEMENT * np.abs(chroma).sum()
    # The cap is for reflections, which stand out most on the dark cervix of an iodine view.
    is_smooth = np.minimum(np.abs(detail), bright / 4).mean() < _MOST_TEXTURE * bright
    return bool(is_smooth and not is_document and (is_grey or (one_hue and not is_blue)))


def _value(colours: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2])


def _chroma(colours: np.ndarray) -> np.ndarray:
    """Hue as the angle from red, and saturation as the length."""
    red, green, blue = np.moveaxis(colours, -1, 0)
    return (red - (green + blue) / 2 + 0.866j * (green - blue)) / (red + green + blue + 30)


def _light(coarse: np.ndarray) -> np.ndarray:
    # Closing fills in the os, which is dark and yet the middle of the cervix.
    value = cv2.morphologyEx(_value(coarse), cv2.MORPH_CLOSE, np.ones((9, 9)))
    return cv2.GaussianBlur(_saturate(value), (0, 0), 2)


def _sharpness(detail: np.ndarray) -> np.ndarray:
    # The cap keeps a few reflections from outweighing the tissue's own texture.
    capped = resize(np.minimum(np.abs(detail), 4), _SIDE, _SIDE)
    return _saturate(cv2.GaussianBlur(capped, (0, 0), 3))


def _tissue_colour(coarse: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How much of the photo's own prevailing colour a pixel has. A speculum has little."""
    chroma = _chroma(coarse)
    prevailing = np.average(chroma, weights=weights + 1e-6)
    grey = 0.01**2  # Lets every pixel of a greyscale photo count.
    share = ((chroma * prevailing.conjugate()).real + grey) / (abs(prevailing) ** 2 + grey)
    return cv2.GaussianBlur(share.clip(0, 1), (0, 0), 2)


def _saturate(values: np.ndarray) -> np.ndarray:
    """Scale so that the top fifth of the frame is 1."""
    return np.minimum(values / (np.quantile(values, 0.8) + 1e-6), 1)


def _ellipse_around(evidence: np.ndarray, width: int, height: int) -> np.ndarray:
    weights = np.maximum(evidence - evidence.max() / 2, 1e-9).ravel()
    centre = np.average(_GRID, axis=1, weights=weights)
    variances, axes = np.linalg.eigh(np.cov(_GRID, aweights=weights, ddof=0))
    spreads = np.sqrt(variances.clip(*np.square(_SPREAD_LIMITS)))
    angles = np.linspace(0, 2 * np.pi, 90)
    outline = centre + np.stack([np.cos(angles), np.sin(angles)], axis=1) * spreads @ axes.T * _REACH
    mask = np.zeros((height, width), np.uint8)
    cv2.fillConvexPoly(mask, (outline / _SIDE * (width, height)).round().astype(np.int32), 1)
    return mask > 0
