"""A linear probe on a frozen backbone's patches, which says where in the frame a lesion or the cervix is."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from colpo_core.errors import UserError
from colpo_core.models.classifier import Classifier, State
from colpo_core.models.pooled import PooledClassifier
from colpo_core.networks.weights import Weights

if TYPE_CHECKING:
    from torch import Tensor

    from colpo_core.networks.backbone import Backbone

ABSENT, PRESENT = "absent", "present"
_PATCH = 14  # pixels, as in DINOv2
_LEAST_GRID = 12
_SMOOTHING = 0.075  # of the frame's side
_IMAGES_AT_ONCE = 16


def patch_features(backbone: Backbone, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every block on one grid, as [images, rows, columns, features], and the vectors by which images are declined."""
    import torch
    from torch.nn import functional

    side = max(pixels.shape[1] // _PATCH, _LEAST_GRID)
    blocks = backbone.blocks(pixels)
    grid = torch.cat([functional.interpolate(x.float(), side, mode="bilinear", antialias=True) for x, _ in blocks], 1)
    if not grid.isfinite().all():
        raise UserError(f"{backbone.name} overflows in {backbone.precision}. Use --precision bf16 or fp32.")
    last, token = blocks[-1]
    vectors = last.float().mean((2, 3)) if token is None else token.float()
    return grid.permute(0, 2, 3, 1).numpy(force=True), vectors.numpy(force=True)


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

    weights: tuple[Weights]

    def region(self, pixels: np.ndarray) -> np.ndarray:
        """Each pixel's probability, as [images, size, size]. The region is where it reaches `threshold`."""
        maps = [probability_map(one, pixels.shape[1]) for logits, _ in self._batches(pixels) for one in logits]
        return np.stack(maps)

    def scores(self, pixels: np.ndarray) -> np.ndarray:
        return self.scores_and_vectors(pixels)[0]

    def scores_and_vectors(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, vectors = map(np.concatenate, zip(*self._batches(pixels), strict=True))
        return logits.max((1, 2))[:, None] * np.array([-0.5, 0.5]), vectors

    def last_maps(self, pixels: np.ndarray) -> tuple[list[Tensor], Callable[[list[Tensor]], Tensor]]:
        raise UserError("A region model draws its own map. Use --method region.")

    def describe(self, folder: Path) -> dict[str, Any]:
        return {"weights": self._pooled.describe(folder)["weights"]}

    @classmethod
    def fields_from(cls, described: dict[str, Any], folder: Path) -> dict[str, Any]:
        return {"weights": PooledClassifier.fields_from(described | {"descriptor": "last"}, folder)["weights"]}

    @property
    def _pooled(self) -> PooledClassifier:
        """The same network is saved, loaded and cached in the same way."""
        return PooledClassifier(self.target, self.preprocessing, self.precision, self.state, self.weights, "last")

    def _batches(self, pixels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        (backbone,) = self._pooled.backbones
        for start in range(0, len(pixels), _IMAGES_AT_ONCE):
            patches, vectors = patch_features(backbone, pixels[start : start + _IMAGES_AT_ONCE])
            yield patch_logits(self.state, patches), vectors
