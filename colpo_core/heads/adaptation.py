"""Correcting a trained head with a few patients of another camera."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from colpo_core.heads.inner_folds import Examples, HeldOut, InnerFolds, cross_fit
from colpo_core.heads.linear import Linear
from colpo_core.heads.ridge import Ridge
from colpo_core.heads.scaling import scale_in_place

PENALTY = 1.0
_LEAST_CORRELATION = 0.3  # assumed of the old scores, so that chance in a few patients cannot erase or reverse them


@dataclass(frozen=True)
class Adaptation:
    """The new scores are `kept` times the old ones, plus the correction of the features."""

    kept: float
    correction: Linear
    held_out: HeldOut


def fit_adaptation(
    features: np.ndarray, scores: np.ndarray, examples: Examples, ordered: bool, inner: InnerFolds
) -> Adaptation:
    """Fit a ridge to what the old scores leave unexplained. Its fixed penalty lets more patients move it further."""
    scaler = scale_in_place(features, "z-score")
    ridge = Ridge(features, examples.labels, examples.cases, ordered, examples.grades)
    width, classes = features.shape[1], scores.shape[1]

    def fit(rows: np.ndarray, penalties: Sequence[float]) -> list[Linear]:
        kept = _share_kept(scores[rows], ridge.wanted[rows], ridge.weights(rows))
        corrections = ridge.regress(rows, ridge.wanted[rows] - kept * scores[rows], penalties)
        return [Linear(np.c_[one.weight, kept * np.eye(classes)], one.bias) for one in corrections]

    _, held_out = cross_fit(fit, np.c_[features, scores], examples, [PENALTY], inner)
    [both] = fit(np.arange(len(features)), [PENALTY])
    correction = scaler.on_raw_features(Linear(both.weight[:, :width], both.bias))
    return Adaptation(float(both.weight[0, width]), correction, held_out)


def _share_kept(scores: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> float:
    """The slope of the targets on the old scores."""

    def centred(values: np.ndarray) -> np.ndarray:
        values = values - values.mean(1, keepdims=True)
        return (np.sqrt(weights)[:, None] * (values - np.average(values, 0, weights))).ravel()

    old, new = centred(scores), centred(wanted)
    spread = max(np.linalg.norm(old), 1e-9)
    return float(max(old @ new / spread, _LEAST_CORRELATION * np.linalg.norm(new)) / spread)
