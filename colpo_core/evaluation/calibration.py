"""From scores to probabilities, by one temperature and an offset for each class."""

import numpy as np
from scipy.optimize import minimize

from colpo_core.evaluation.linear import softmax

# In standard deviations of the scores. Above zero, so that noise in a few patients cannot flatten or reverse a ranking.
LEAST_SLOPE = 0.1


def calibrate(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The slope and offsets that make `softmax(slope * scores + offsets)` fit held-out labels.

    Each patient's `weights` sum to one. Scores stay linear in the features, so evidence maps stay exact.
    """
    classes = scores.shape[1]
    centre = scores.mean(0)
    spread = float((scores - centre).std()) or 1.0
    standard = (scores - centre) / spread
    # Platt's smoothing: n patients without an error do not justify a certainty beyond (n + 1) / (n + 2).
    doubt = (1 / (np.bincount(labels, weights, classes) + 2))[labels, None]
    wanted = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))
    share = weights[:, None] / weights.sum()

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = softmax(parameters[0] * standard + parameters[1:])
        error = share * (probabilities - wanted)
        value = -(share * wanted * np.log(probabilities + 1e-300)).sum()
        return value, np.r_[(error * standard).sum(), error.sum(0)]

    bounds = [(LEAST_SLOPE, None)] + [(None, None)] * classes
    best = minimize(loss, np.r_[1.0, np.zeros(classes)], jac=True, method="L-BFGS-B", bounds=bounds).x
    slope = best[0] / spread
    return slope, best[1:] - slope * centre
