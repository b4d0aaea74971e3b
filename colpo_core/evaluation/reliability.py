"""Whether probabilities mean what they say. Labels are class numbers, and probabilities are [rows, classes].

With two classes, what is checked is the probability of one of them. With more, it is that of the likeliest class.
"""

from dataclasses import dataclass

import numpy as np

BINS = 10


@dataclass(frozen=True)
class Bins:
    """The reliability curve, over those of the equally wide bins that hold any rows."""

    stated: np.ndarray  # the mean probability
    observed: np.ndarray  # how often it came true
    counts: np.ndarray


def reliability_bins(labels: np.ndarray, probabilities: np.ndarray, positive: int | None = 1, bins: int = BINS) -> Bins:
    asked = positive if probabilities.shape[1] == 2 and positive is not None else probabilities.argmax(1)
    stated = probabilities[np.arange(len(labels)), asked]
    place = np.minimum((stated * bins).astype(int), bins - 1)
    counts = np.bincount(place)
    used = counts > 0
    return Bins(
        np.bincount(place, stated)[used] / counts[used],
        np.bincount(place, labels == asked)[used] / counts[used],
        counts[used],
    )


def expected_calibration_error(
    labels: np.ndarray, probabilities: np.ndarray, positive: int | None = 1, bins: int = BINS
) -> float:
    """The mean distance of the reliability curve from the diagonal, with each bin weighted by its rows."""
    curve = reliability_bins(labels, probabilities, positive, bins)
    return float(np.average(np.abs(curve.stated - curve.observed), weights=curve.counts))


def brier_score(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean squared error: from 0 to 1 with two classes, and summed over classes, from 0 to 2, with more."""
    classes = probabilities.shape[1]
    errors = ((probabilities - np.eye(classes)[labels]) ** 2).sum(1).mean()
    return float(errors / 2 if classes == 2 else errors)


def brier_score_of_shares(labels: np.ndarray, classes: int) -> float:
    """What giving everyone the share of each class scores."""
    shares = np.bincount(labels, minlength=classes) / len(labels)
    return brier_score(labels, np.broadcast_to(shares, (len(labels), classes)))
