"""From held-out scores to probabilities, and to the threshold that reaches a sensitivity."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from colpo_core.evaluation.linear import softmax

# In standard deviations of the scores. Above zero, so that noise in a few patients cannot reverse a ranking.
LEAST_SLOPE = 0.1


@dataclass(frozen=True)
class Calibration:
    """One temperature keeps scores linear in the features, so evidence maps stay exact."""

    slope: float
    offsets: np.ndarray  # [classes]
    effects: np.ndarray  # [covariates, classes]

    def __call__(self, scores: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        return softmax(self.slope * scores + self.offsets + covariates @ self.effects)


def calibrate(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, covariates: np.ndarray) -> Calibration:
    """Logistic regression of held-out labels on the scores, and on any standardised clinical covariates.

    Each patient's `weights` sum to one.
    """
    classes, centre = scores.shape[1], scores.mean(0)
    spread = float((scores - centre).std()) or 1.0
    standard = (scores - centre) / spread
    # Platt's smoothing: n patients without an error do not justify a certainty beyond (n + 1) / (n + 2).
    doubt = (1 / (np.bincount(labels, weights, classes) + 2))[labels, None]
    wanted = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))

    def unpacked(parameters: np.ndarray) -> Calibration:
        return Calibration(parameters[0], parameters[1 : 1 + classes], parameters[1 + classes :].reshape(-1, classes))

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        trial = unpacked(parameters)
        probabilities = trial(standard, covariates)
        error = weights[:, None] * (probabilities - wanted)
        value = -(weights[:, None] * wanted * np.log(probabilities + 1e-300)).sum() + (trial.effects**2).sum() / 2
        return value, np.r_[(error * standard).sum(), error.sum(0), (covariates.T @ error + trial.effects).ravel()]

    others = classes * (1 + covariates.shape[1])
    bounds = [(LEAST_SLOPE, None)] + [(None, None)] * others
    best = unpacked(minimize(loss, np.r_[1.0, np.zeros(others)], jac=True, method="L-BFGS-B", bounds=bounds).x)
    slope = best.slope / spread
    return Calibration(slope, best.offsets - slope * centre, best.effects)


def threshold_for(sensitivity: float, positives: np.ndarray) -> float:
    """The highest threshold that a new positive patient reaches with this probability, from held-out positives.

    She is as likely to fall into each of the n + 1 gaps between them. With too few, it is the lowest seen.
    """
    missed = int((len(positives) + 1) * (1 - sensitivity) + 1e-9)
    return float(np.sort(positives)[max(missed, 1) - 1])
