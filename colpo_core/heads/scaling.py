"""Scaling each feature by its spread in the training fold."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from colpo_core.heads.linear import Linear

Scaling = Literal["min-max", "z-score", "none"]


@dataclass(frozen=True)
class Scaler:
    centre: np.ndarray
    scale: np.ndarray

    def on_raw_features(self, head: Linear) -> Linear:
        """Fold the scaling into a head that was fitted to scaled features."""
        weight = head.weight.astype(np.float64) / self.scale
        return Linear(weight, head.bias - weight @ self.centre)


def scale_in_place(features: np.ndarray, scaling: Scaling) -> Scaler:
    """Centre and scale the features. Centring does not move an SVM's margin, and it keeps fp32 products accurate."""
    centre = features.mean(0, dtype=np.float64).astype(np.float32)
    features -= centre
    if scaling == "z-score":
        scale = np.sqrt(np.einsum("ij,ij->j", features, features) / len(features))
        # A channel that hardly fired in training would magnify rounding errors in new images.
        scale = np.maximum(scale, np.median(scale) / 10)
    else:
        scale = np.ptp(features, axis=0) if scaling == "min-max" else np.ones_like(centre)
    scale[scale <= 1e-6] = 1
    features /= scale
    return Scaler(centre, scale)
