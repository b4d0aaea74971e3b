"""Whether the images of one patient get the same answer."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Agreement:
    kappa: float  # quadratic weighted; NaN if every answer is the same class
    same: float  # the share of pairs of images with one answer
    patients: int  # those with several images


def agreement(cases: np.ndarray, predicted: np.ndarray, classes: int) -> Agreement | None:
    """Over all pairs of a patient's images, with the same weight for each patient. None if nobody has two."""
    unique, case = np.unique(cases, return_inverse=True)
    votes = np.bincount(case * classes + predicted, minlength=len(unique) * classes).reshape(-1, classes)
    votes = votes[votes.sum(1) > 1]
    if not len(votes):
        return None
    images = votes.sum(1, keepdims=True)
    weighted = votes / (images * (images - 1) * len(votes))
    pairs = weighted.T @ votes - np.diag(weighted.sum(0))  # no image is paired with itself
    distance = np.subtract.outer(np.arange(classes), np.arange(classes)) ** 2
    by_chance = pairs.sum(0) @ distance @ pairs.sum(0)
    kappa = 1 - (distance * pairs).sum() / by_chance if by_chance else np.nan
    return Agreement(float(kappa), float(pairs.trace()), len(votes))
