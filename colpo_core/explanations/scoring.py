"""How well a map finds a lesion, and how much it has to do with the model."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from colpo_core.explanations.maps import Size, stretched
from colpo_core.explanations.subject import Subject
from colpo_core.imaging.region import cervix_region
from colpo_core.models.classifier import Classifier

HIGHLIGHTED = 0.3  # the share of a map that counts as its coloured region
DELETED = (0, 0.1, 0.25, 0.5, 0.75, 1)  # the shares of the image that are hidden along a deletion curve
_RANDOM_GRID = 7  # as coarse as a real map: a map of single random pixels would touch everything


@dataclass(frozen=True)
class Localisation:
    peak_inside: bool
    touches: bool  # the highlighted region meets the lesion: the first paper's "correct explanation"
    overlap: float  # Dice, between the lesion and as many of the map's strongest pixels
    pixel_auroc: float | None  # None where the lesion fills the frame


def baselines(size: Size, seed: int) -> dict[str, np.ndarray]:
    """Maps that know nothing of the image or the model."""
    down, across = np.ogrid[-1 : 1 : size[1] * 1j, -1 : 1 : size[0] * 1j]
    return {"random": _random_map(size, [seed, 0]), "centre": (2 - down**2 - across**2).astype(np.float32)}


def localisation(values: np.ndarray, lesion: np.ndarray, seed: int = 0) -> Localisation:
    """`lesion` is a mask of the map's shape, and not empty."""
    inside, area = lesion.ravel()[_strongest_first(values, seed)], int(lesion.sum())
    pairs = area * (lesion.size - area)
    wins = rankdata(values.astype(float))[lesion.ravel()].sum() - area * (area + 1) / 2
    return Localisation(
        bool(inside[0]),
        bool(inside[: round(HIGHLIGHTED * len(inside))].any()),
        float(inside[:area].mean()),
        float(wins / pairs) if pairs else None,
    )


class OnCervix(NamedTuple):
    share: float  # of the map's absolute values
    area: float  # the cervix's share of the frame, which is what a flat map scores


def on_cervix(values: np.ndarray, pixels: np.ndarray, cervix: np.ndarray | None = None) -> OnCervix | None:
    """How much of a map lies on the cervix in `pixels`, or None if the map is empty or no cervix is visible.

    Without a mask, the cervix is `imaging.region`'s ellipse, which owes nothing to the model that drew the map.
    """
    if cervix is None:
        region = cervix_region(pixels)
        cervix = region.mask & region.visible
    inside, mass = stretched(cervix, values.shape[::-1]), np.abs(values)
    if not inside.any() or not mass.any():
        return None
    return OnCervix(float(np.average(inside, weights=mass)), float(inside.mean()))


def deletion_curves(subject: Subject, maps: list[np.ndarray]) -> np.ndarray:
    """For each map, the class's probability as its strongest pixels are hidden. A faithful map's drops soonest."""
    pixels, blank = subject.pixels, subject.blank
    images = [pixels, np.full_like(pixels, blank)]
    for values in maps:
        places = _strongest_first(values, subject.seed).argsort().reshape(*values.shape, 1)
        images += [np.where(places < share * values.size, blank, pixels) for share in DELETED[1:-1]]
    whole, hidden, *between = subject.classifier.probabilities(np.stack(images))[:, subject.explained]
    return np.array([[whole, *row, hidden] for row in np.reshape(between, (len(maps), -1))])


def area_under(curve: np.ndarray) -> float:
    return float(np.trapezoid(curve, DELETED))


def randomised(classifier: Classifier, seed: int) -> Classifier:
    """The model with a random sign on each weight that training set, which keeps every layer's scale."""
    rng = np.random.default_rng(seed)
    scrambled = {
        name: value * rng.choice(np.array([-1, 1], value.dtype), value.shape)
        for name, value in sorted(classifier.state.items())
        if name.endswith("weight") and value.ndim > 1
    }
    return replace(classifier, state=classifier.state | scrambled)


def similarity(one: np.ndarray, other: np.ndarray) -> float:
    """Spearman's correlation. A flat map resembles only another flat one."""
    flat = [np.ptp(values) == 0 for values in (one, other)]
    return float(all(flat)) if any(flat) else float(np.corrcoef(rankdata(one), rankdata(other))[0, 1])


def _strongest_first(values: np.ndarray, seed: int) -> np.ndarray:
    """Ties are broken at random, so that a flat map scores as chance does and not as its first corner."""
    return np.lexsort((_random_map(values.shape[::-1], [seed, 1]).ravel(), -values.ravel()))


def _random_map(size: Size, seed: list[int]) -> np.ndarray:
    return stretched(np.random.default_rng(seed).random((_RANDOM_GRID, _RANDOM_GRID)), size)
