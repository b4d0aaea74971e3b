"""From held-out scores to probabilities, and to the threshold that reaches a sensitivity."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from colpo_core.heads.linear import hedged, softmax

# Slopes are in standard deviations of the scores. Noise in a few patients must neither reverse a ranking nor
# turn it into a step.
LEAST_SLOPE, USUAL_SLOPE = 0.25, 3.0
MOST_DOUBT = 0.25  # the share of patients whose label may be put down to chance
_NEIGHBOURS = 2


@dataclass(frozen=True)
class Calibration:
    """One temperature keeps the logits linear in the features, so evidence maps stay exact."""

    slope: float
    offsets: np.ndarray  # [classes]
    effects: np.ndarray  # [covariates, classes]
    doubt: np.ndarray  # [classes]

    def __call__(self, scores: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        return hedged(softmax(self.logits(scores, covariates)), self.doubt)

    def logits(self, scores: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        return self.slope * scores + self.offsets + covariates @ self.effects


def calibrate(
    scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    covariates: np.ndarray,
    expected: np.ndarray | None = None,
) -> Calibration:
    """Logistic regression of held-out patients' labels on their scores and standardised clinical covariates.

    Without the doubt, a few confident errors, such as lesions hidden in the canal, flatten the whole curve.
    The covariates' effects are drawn toward `expected`, or toward zero.
    """
    classes, centre = scores.shape[1], scores.mean(0)
    spread = float((scores - centre).std()) or 1.0
    standard, patients = (scores - centre) / spread, np.bincount(labels, weights, classes)
    # Platt's smoothing: n patients without an error do not justify a certainty beyond (n + 1) / (n + 2).
    slack = (1 / (patients + 2))[labels, None]
    wanted = weights[:, None] * np.where(np.eye(classes, dtype=bool)[labels], 1 - slack, slack / (classes - 1))

    def unpacked(parameters: np.ndarray) -> Calibration:
        slope, doubt, offsets, effects = np.split(parameters, [1, 2, 2 + classes])
        return Calibration(slope[0], offsets, effects.reshape(-1, classes), doubt * patients / patients.sum())

    def loss(parameters: np.ndarray) -> float:
        trial = unpacked(parameters)
        prior = (trial.slope / USUAL_SLOPE) ** 2 + ((trial.effects - (0 if expected is None else expected)) ** 2).sum()
        return (prior / 2 - (wanted * np.log(trial(standard, covariates) + 1e-300)).sum()) / patients.sum()

    others = classes * (1 + covariates.shape[1])
    bounds = [(LEAST_SLOPE, None), (0, MOST_DOUBT)] + [(None, None)] * others
    best = unpacked(minimize(loss, np.r_[1.0, 0.1, np.zeros(others)], method="L-BFGS-B", bounds=bounds).x)
    slope = best.slope / spread
    return replace(best, slope=slope, offsets=best.offsets - slope * centre)


def threshold_for(sensitivity: float, positives: np.ndarray) -> float:
    """The highest threshold that a new positive patient reaches with this probability, from held-out positives.

    She is as likely to fall into each of the n + 1 gaps between them. With too few, it is the lowest seen. The score at
    that rank is averaged with its neighbours, so that no single patient sets the threshold.
    """
    ranked, place = np.sort(positives), max(int((len(positives) + 1) * (1 - sensitivity) + 1e-9), 1) - 1
    reach = min(place, len(ranked) - 1 - place, _NEIGHBOURS)
    steps = np.arange(-reach, reach + 1)
    return float(np.average(ranked[place + steps], weights=reach + 1 - abs(steps)))
