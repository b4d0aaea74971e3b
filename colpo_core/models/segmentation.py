"""The segmentation head: a linear probe on a frozen backbone's patches that draws a lesion or the cervix."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from PIL import Image

from colpo_core.evaluation.target import Target
from colpo_core.models.cases import Readings
from colpo_core.models.classifier import Classifier, State, network_name
from colpo_core.models.pooled import frozen_backbones
from colpo_core.models.screening import Looks
from colpo_core.networks.backbone import Backbone
from colpo_core.networks.batch import Batch

ABSENT, PRESENT = "absent", "present"
_PATCH = 14  # pixels, as in DINOv2
_LEAST_GRID = 12
_SMOOTHING = 0.075  # of the frame's side
_IMAGES_AT_ONCE = 16


def patch_features(backbone: Backbone, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every block on one grid, as [images, rows, columns, features], and the vectors by which images are declined."""
    side, blocks = max(pixels.shape[1] // _PATCH, _LEAST_GRID), backbone.blocks(pixels)
    resized = (_resizing(x.shape[2], side) @ x @ _resizing(x.shape[3], side).T for x, _ in blocks)
    last, token = blocks[-1]
    return np.concatenate([x.transpose(0, 2, 3, 1) for x in resized], 3), last.mean((2, 3)) if token is None else token


@cache
def _resizing(side: int, wanted: int) -> np.ndarray:
    """Bilinear resizing with antialiasing along one side, as a matrix."""
    return np.array(Image.fromarray(np.eye(side, dtype=np.float32)).resize((side, wanted), Image.Resampling.BILINEAR))


def patch_logits(state: State, patches: np.ndarray) -> np.ndarray:
    """Smoothed, so that one odd patch, such as a reflection, cannot make a map's peak."""
    logits = patches @ state["weight"][0] + state["bias"][0]
    return np.stack([cv2.GaussianBlur(one, (0, 0), _SMOOTHING * len(one)) for one in logits])


def probability_map(logits: np.ndarray, side: int) -> np.ndarray:
    """One image's patch logits as a square of probabilities."""
    enlarged = cv2.resize(logits.astype(np.float64), (side, side), interpolation=cv2.INTER_LINEAR)
    return np.exp(-np.logaddexp(0, -enlarged))


@dataclass(frozen=True)
class SegmentationModel(Classifier):
    """As a classifier it says whether the region is there: its probability is the likeliest patch's."""

    kind = "region"
    shown_class = PRESENT  # even where it finds little of the region

    @classmethod
    def method(cls, recipe: Any, target: Target) -> Iterator[str]:
        yield (
            f"Ridge regression (penalty {recipe.penalty[0]:g}) took the z-scored patch features of every block of the "
            f"frozen {network_name(recipe.backbones[0])} to the share of the patch inside the mask, with each patient "
            "weighted equally, and its map was smoothed. The threshold was set on the training patients."
        )

    @property
    def explanations(self) -> tuple[str, ...]:
        return ("region",)

    def region(self, pixels: np.ndarray) -> np.ndarray:
        """Each pixel's probability, as [images, size, size]. The mask is where it reaches `threshold`."""
        maps = [probability_map(one, pixels.shape[1]) for logits, _ in self._batches(pixels) for one in logits]
        return np.stack(maps)

    def scores(self, pixels: np.ndarray) -> np.ndarray:
        return self._scores_and_vectors(pixels)[0]

    def read_prepared(self, batch: Batch) -> Readings:
        scores, vectors = self._scores_and_vectors(batch.pixels)
        return self.readings(scores, Looks.of(batch.photos, vectors))

    def _scores_and_vectors(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, vectors = map(np.concatenate, zip(*self._batches(pixels), strict=True))
        return logits.max((1, 2))[:, None] * np.array([-0.5, 0.5]), vectors

    def _batches(self, pixels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        (backbone,) = frozen_backbones(self.weights, self.preprocessing.size, *self.placement())
        for start in range(0, len(pixels), _IMAGES_AT_ONCE):
            patches, vectors = patch_features(backbone, pixels[start : start + _IMAGES_AT_ONCE])
            yield patch_logits(self.state, patches), vectors
