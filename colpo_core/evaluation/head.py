"""Fitting a calibrated linear classifier to one training fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from colpo_core.evaluation.calibration import calibrate
from colpo_core.evaluation.linear import Linear
from colpo_core.evaluation.metrics import auroc, mean_by
from colpo_core.evaluation.splits import inner_splits
from colpo_core.evaluation.svm import svm_for


@dataclass(frozen=True)
class Examples:
    """Who and what each row of a feature matrix shows."""

    labels: np.ndarray  # class numbers
    groups: np.ndarray  # never split
    cases: np.ndarray  # scored as one: a patient, or her visit
    original: np.ndarray  # False for augmented copies, which are never scored


@dataclass(frozen=True)
class HeadSettings:
    costs: Sequence[float] = (0.01, 0.1, 1.0)
    min_max: bool = True
    equal_priors: bool = False
    inner_folds: int = 3
    seed: int = 0


def fit_head(
    features: np.ndarray, examples: Examples, settings: HeadSettings, memory: float = np.inf
) -> tuple[Linear, dict[str, float | str]]:
    """A map from raw features to logits, and the choices made. `features` is scaled in place."""
    centre, scale = _standardise(features, settings.min_max)
    solver = svm_for(features, examples.labels, memory)

    costs, scored, scores = sorted(settings.costs), [], []
    for training, validation in inner_splits(examples.labels, examples.groups, settings.inner_folds, settings.seed):
        scored.append(validation[examples.original[validation]])
        scores.append([head(features[scored[-1]]) for head in solver.fit(training, costs)])
    rows, held_out = np.concatenate(scored), np.concatenate(scores, axis=1)
    labels, cases = examples.labels[rows], examples.cases[rows]

    case_labels = mean_by(cases, labels[:, None])[:, 0].round().astype(int)
    best = int(np.argmax([auroc(case_labels, mean_by(cases, candidate)) for candidate in held_out]))
    slope, offsets = calibrate(held_out[best], labels, _weights(labels, cases, settings.equal_priors))

    [head] = solver.fit(np.arange(len(features)), [costs[best]])
    weight = slope * head.weight.astype(np.float64) / scale
    return Linear(weight, slope * head.bias + offsets - weight @ centre), {
        "C": costs[best],
        "solver": solver.name,
    }


def _standardise(features: np.ndarray, min_max: bool) -> tuple[np.ndarray, np.ndarray]:
    """Centring does not move an SVM's margin, and it keeps fp32 dot products accurate."""
    centre = features.mean(0, dtype=np.float64).astype(np.float32)
    scale = np.ptp(features, axis=0) if min_max else np.ones_like(centre)
    # A channel that hardly fired in training would otherwise magnify rounding errors in new images.
    scale[scale <= 1e-6] = 1
    features -= centre
    features /= scale
    return centre, scale


def _weights(labels: np.ndarray, cases: np.ndarray, equal_priors: bool) -> np.ndarray:
    _, case, images = np.unique(cases, return_inverse=True, return_counts=True)
    weights = 1 / images[case]
    if equal_priors:
        totals = np.bincount(labels, weights)
        weights *= totals.mean() / totals[labels]
    return weights
