"""Prepared photos on their way through networks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from colpo_core.imaging.preprocess import Prepared
from colpo_core.networks.backbone import Backbone, Outputs
from colpo_core.networks.descriptors import Pooled


@dataclass(frozen=True)
class Batch:
    """It is copied to a GPU once for all networks, and passes each once. So a close-up's search costs nothing."""

    photos: Sequence[Prepared]
    passed: dict[Backbone, Outputs] = field(default_factory=dict)
    placed: dict[tuple[type, str], Any] = field(default_factory=dict)

    @property
    def pixels(self) -> np.ndarray:
        return np.stack([photo.pixels for photo in self.photos])

    def outputs(self, backbone: Backbone) -> Outputs:
        if backbone not in self.passed:
            if (where := (type(backbone.engine), backbone.device)) not in self.placed:
                self.placed[where] = backbone.engine.place([photo.pixels for photo in self.photos])
            self.passed[backbone] = backbone.forward(self.placed[where])
        return self.passed[backbone]

    def pooled(self, backbone: Backbone) -> list[Pooled]:
        return backbone.pooled(self.outputs(backbone))

    def taking(self, rows: list[int]) -> Batch:
        if rows == list(range(len(self.photos))):
            return self
        passed = {one: {name: x[rows] for name, x in found.items()} for one, found in self.passed.items()}
        return Batch([self.photos[row] for row in rows], passed)

    def followed_by(self, other: Batch) -> Batch:
        """`other` has passed the same networks."""
        passed = {
            one: {name: np.concatenate([x, other.passed[one][name]]) for name, x in found.items()}
            for one, found in self.passed.items()
        }
        return Batch([*self.photos, *other.photos], passed)
