"""Which photos count toward a case: those of a view that the model was trained on."""

from collections.abc import Collection, Mapping

import numpy as np

from colpo_core.datasets.views import VIEWS

RECOGNISED = ("green", "iodine")  # saline cannot be told from acetic acid across cameras
ALL = "all"
COLOURLESS = "views.colourless"  # in a model that learned from features of format 1, which hold no colour
_ORDINARY = tuple(view for view in VIEWS if view not in RECOGNISED)
_WORDS = {"green": "a green-filter photo", "iodine": "an iodine photo"}


def recognise_views(state: Mapping[str, np.ndarray], vectors: np.ndarray | None, colour: np.ndarray) -> np.ndarray:
    """For each photo "green", "iodine" or None: by the probe in `state`, or without one by an unmistakable colour.

    The probe is overruled where the colour rules its answer out: no red passes a green filter, and iodine is not pink.
    """
    red, green, blue = (np.full_like(colour, np.nan) if COLOURLESS in state else colour).T
    if vectors is None:
        found = [(green > 1.2 * red) & (green > blue), (blue < 0.4 * green) & (green > 0.4 * red)]
    else:
        scores = vectors @ state["views.coefficients"].T + state["views.offsets"]
        ruled_out = np.c_[red > 1.25 * green, (green > 0.35) & (blue > 0.9 * green)]
        found = list(((scores == scores.max(1, keepdims=True).clip(min=0)) & ~ruled_out).T)
    return np.array([None, *RECOGNISED])[np.select(found, [1, 2])]


def counts(view: str | None, wanted: Collection[str]) -> bool:
    """Whether a photo is of a wanted view. One that is neither stated nor recognised may be any ordinary view."""
    return ALL in wanted or (view in wanted if view else any(one in wanted for one in _ORDINARY))


def trained_views(found: Collection[str | None], wanted: Collection[str]) -> tuple[str, ...]:
    """The views that a model may answer, given those found among its training photos."""
    possible = [view for view in _ORDINARY if None in found and counts(view, wanted)]
    return tuple(view for view in VIEWS if view in found or view in possible)


def wrong_view(stated: str | None, recognised: str | None, trained: Collection[str]) -> str | None:
    """Why a photo does not count, or None."""
    if counts(stated or recognised, trained):
        return None
    seen = (
        f"the view is {stated}"
        if stated
        else f"it looks like {_WORDS[recognised]}"
        if recognised
        else "no view is given"
    )
    return f"{seen}, and the model was trained on {' and '.join(trained)} photos only"
