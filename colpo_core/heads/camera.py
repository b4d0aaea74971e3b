"""Telling whether a batch of photos comes from a camera that a model was not trained on.

A model keeps each training camera's mean features, and their spread between patients. No patient's vector is kept.
"""

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from colpo_core.heads.ridge import case_weights

LEAST_FOR_A_MEAN = 10  # patients; the mean of fewer would say too much about each
LEAST_IN_A_BATCH = 5
# In squared standard deviations, averaged over the features. A batch of one class alone stays below it.
CLEARLY_APART = 0.08
_CHANCE_MARGIN = 3  # times the distance that sampling gives on average


def fit_cameras(features: np.ndarray, groups: np.ndarray, cameras: np.ndarray) -> dict[str, np.ndarray]:
    """The part of a model's state that describes its cameras. `cameras` has each photo's dataset and site."""
    weights, parts = case_weights(groups, groups, equal_classes=False), pd.Series(cameras).groupby(cameras).indices
    large = [rows for rows in parts.values() if weights[rows].sum() >= LEAST_FOR_A_MEAN]
    means = [_mean(features[rows], weights[rows]) for rows in large if len(parts) > 1]
    means.append(_mean(features, weights))
    spread = np.sqrt(_mean(np.square(features - means[-1]), weights))
    return {
        "camera.means": np.stack(means),
        "camera.spread": np.maximum(spread, max(np.median(spread) / 10, 1e-3)),
        "camera.patients": np.array(min(weights[rows].sum() for rows in large or [slice(None)])),
    }


def camera_shift(state: dict[str, np.ndarray], features: np.ndarray, groups: np.ndarray) -> float | None:
    """The batch's distance from every mixture of the training cameras in standard deviations, if it is clear."""
    patients = len(np.unique(groups))
    if "camera.means" not in state or patients < LEAST_IN_A_BATCH:
        return None
    features = features[:, : len(state["camera.spread"])]  # those of a tuned network follow the frozen ones
    batch = _mean(features, case_weights(groups, groups, equal_classes=False))
    gaps = ((state["camera.means"] - batch) / state["camera.spread"]).T.astype(float) / np.sqrt(len(batch))
    shares = nnls(np.vstack([gaps, np.ones(gaps.shape[1])]), np.r_[np.zeros(len(gaps)), 1])[0]
    distance = np.sum((gaps @ shares / shares.sum()) ** 2)
    by_chance = 1 / patients + 1 / state["camera.patients"]
    return float(np.sqrt(distance)) if distance > CLEARLY_APART + _CHANCE_MARGIN * by_chance else None


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (weights / weights.sum()).astype(np.float32) @ values
