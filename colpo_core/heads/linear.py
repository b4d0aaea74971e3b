"""A linear map from features to a score for each class. Scaling and calibration fold into it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Linear:
    weight: np.ndarray  # [classes, features]
    bias: np.ndarray  # [classes]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weight.T + self.bias


def softmax(scores: np.ndarray) -> np.ndarray:
    """As scipy's, which a served model would otherwise have to install and import."""
    odds = np.exp(scores - scores.max(-1, keepdims=True), dtype=np.float64)
    return odds / odds.sum(-1, keepdims=True)


def hedged(probabilities: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Each class keeps its `doubt` as a least probability, since some labels cannot be told from any photo."""
    return probabilities * (1 - doubt.sum()) + doubt
