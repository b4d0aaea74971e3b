"""Ridge regression from a patch's features to the share of it that is inside a mask.

It needs only sums over patches, so any number of images can be fitted in the memory of one square matrix.
"""

import numpy as np
from scipy.linalg import solve
from scipy.special import expit, logit, ndtr

_ONE, _INSIDE = -2, -1  # the columns that follow the features
_TINY = 1e-12


def moments(patches: np.ndarray, inside: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What some images add to a fit. `patches` is [images, patches, features], and `inside` [images, patches]."""
    rows = np.dstack([patches, np.ones_like(inside), inside]).astype(np.float32, copy=False)
    rows *= np.sqrt(weights / inside.shape[1])[:, None, None]
    rows = rows.reshape(-1, rows.shape[2])
    return rows.T @ rows


def share_inside(sums: np.ndarray) -> float:
    return float(sums[_ONE, _INSIDE] / sums[_ONE, _ONE])


def fit_probe(sums: np.ndarray, penalty: float) -> dict[str, np.ndarray]:
    """`weight` and `bias` give a patch's log-odds; from the probability `threshold` on, it is in the region.

    As for the ridge head, features are z-scored and the penalty is in multiples of their number.
    """
    total = sums[_ONE, _ONE]
    mean = sums[_ONE] / total
    covariance = sums / total - np.outer(mean, mean)
    features, with_mask, prior = covariance[:_ONE, :_ONE], covariance[:_ONE, _INSIDE], mean[_INSIDE]
    # The floor keeps a constant feature, of which only rounding is left, from being scaled up.
    variances = np.maximum(features.diagonal(), 1e-4 * mean[:_ONE] ** 2 + _TINY)
    weight = solve(features + np.diag(penalty * len(features) / total * variances), with_mask, assume_a="pos")

    # Scores become probabilities as in discriminant analysis: normal inside and outside, with one variance.
    gap = weight @ with_mask / (prior * (1 - prior))
    within = max(weight @ features @ weight - prior * (1 - prior) * gap**2, _TINY)
    midpoint = weight @ mean[:_ONE] + (0.5 - prior) * gap
    return {
        "weight": (gap / within * weight[None]).astype(np.float32),
        "bias": np.array([logit(prior) - gap / within * midpoint], np.float32),
        "threshold": np.array(_best_for_dice(gap / np.sqrt(within), prior)),
    }


def _best_for_dice(separation: float, prior: float) -> float:
    """A small region rarely reaches a probability of a half, so that threshold would find too little."""
    cuts = np.linspace(-4, 4, 401)
    found, false = prior * ndtr(separation / 2 - cuts), (1 - prior) * ndtr(-separation / 2 - cuts)
    return float(expit(separation * cuts[np.argmax(found / (found + false + prior))] + logit(prior)))
