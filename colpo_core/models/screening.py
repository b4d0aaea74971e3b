"""When a model declines to answer. Cross-validation, evaluation and serving all apply this one rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from colpo_core.heads.gate import NO_CERVIX, Gate, decline, fit_gate
from colpo_core.imaging.preprocess import Prepared


@dataclass(frozen=True)
class Looks:
    """What the rule goes by, for each image."""

    measures: np.ndarray
    no_cervix: np.ndarray  # segmentation looked for one, and found none
    vectors: np.ndarray | None
    colour: np.ndarray  # [images, 3]; NaN in features of format 1
    cervix: np.ndarray | None = None  # `Prepared.cervix`

    @classmethod
    def of(cls, photos: Sequence[Prepared], vectors: np.ndarray | None = None) -> Looks:
        flags = np.array([photo.has_cervix is False for photo in photos])
        measures, colour, cervix = map(
            np.array, zip(*((one.measures, one.colour, one.cervix) for one in photos), strict=True)
        )
        return cls(measures, flags, vectors, colour, cervix)

    def __getitem__(self, rows: np.ndarray) -> Looks:
        return Looks(**{name: None if values is None else values[rows] for name, values in vars(self).items()})  # type: ignore[arg-type]


def fit_screening(looks: Looks, groups: np.ndarray, needs_cervix: bool) -> Gate:
    """The part of a model's state that says what its training photos look like."""
    return fit_gate(looks.vectors, looks.measures, groups) | {"needs_cervix": np.array(needs_cervix)}


def reasons_to_decline(state: Gate, looks: Looks) -> list[str | None]:
    reasons = decline(state, looks.vectors, looks.measures, looks.cervix)
    flagged = looks.no_cervix & bool(state["needs_cervix"])
    return [reason or (NO_CERVIX if flag else None) for reason, flag in zip(reasons, flagged, strict=True)]
