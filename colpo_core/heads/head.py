"""Fitting a linear classifier to one training fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from colpo_core.evaluation.metrics import auroc, first_by, mean_by
from colpo_core.evaluation.splits import inner_splits
from colpo_core.heads.linear import Linear
from colpo_core.heads.ridge import Ridge

Scaling = Literal["min-max", "z-score", "none"]


@dataclass(frozen=True)
class Examples:
    """Who and what each row of a feature matrix shows."""

    labels: np.ndarray  # class numbers
    groups: np.ndarray  # never split
    cases: np.ndarray  # scored as one: a patient, or her visit
    original: np.ndarray  # False for augmented copies, which are never scored


@dataclass(frozen=True)
class HeadSettings:
    model: Literal["svm", "ridge"]
    candidates: Sequence[float]  # values of C, or penalties
    scaling: Scaling
    inner_folds: int
    seed: int
    ordered: bool


@dataclass(frozen=True)
class Head:
    linear: Linear  # on raw features, and not yet calibrated
    held_out: np.ndarray  # the rows that inner folds scored
    held_out_scores: np.ndarray
    choices: dict[str, float | str]


def fit_head(features: np.ndarray, examples: Examples, settings: HeadSettings, memory: float = np.inf) -> Head:
    """Choose among the candidates on inner folds, and fit the best to all rows. `features` is scaled in place."""
    centre, scale = _standardise(features, settings.scaling)
    solver = _solver(features, examples, settings, memory)
    candidates = sorted(settings.candidates, reverse=settings.model == "ridge")  # a tie goes to the simpler model
    scored, scores = [], []
    for training, validation in inner_splits(examples.labels, examples.groups, settings.inner_folds, settings.seed):
        scored.append(validation[examples.original[validation]])
        scores.append([head(features[scored[-1]]) for head in solver.fit(training, candidates)])
    rows, held_out = np.concatenate(scored), np.concatenate(scores, axis=1)
    cases = examples.cases[rows]
    best = int(np.argmax([auroc(first_by(cases, examples.labels[rows]), mean_by(cases, one)) for one in held_out]))

    [head] = solver.fit(np.arange(len(features)), [candidates[best]])
    weight = head.weight.astype(np.float64) / scale
    choices: dict[str, float | str] = {"C" if settings.model == "svm" else "penalty": candidates[best]}
    return Head(Linear(weight, head.bias - weight @ centre), rows, held_out[best], choices | {"solver": solver.name})


def _solver(features: np.ndarray, examples: Examples, settings: HeadSettings, memory: float):  # type: ignore[no-untyped-def]
    if settings.model == "ridge":
        return Ridge(features, examples.labels, examples.cases, settings.ordered)
    from colpo_core.heads.svm import svm_for  # scikit-learn takes a second to import

    return svm_for(features, examples.labels, memory)


def _standardise(features: np.ndarray, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    """Centring does not move an SVM's margin, and it keeps fp32 dot products accurate."""
    centre = features.mean(0, dtype=np.float64).astype(np.float32)
    features -= centre
    if scaling == "z-score":
        scale = np.sqrt(np.einsum("ij,ij->j", features, features) / len(features))
        # A channel that hardly fired in training would magnify rounding errors in new images.
        scale = np.maximum(scale, np.median(scale) / 10)
    else:
        scale = np.ptp(features, axis=0) if scaling == "min-max" else np.ones_like(centre)
    scale[scale <= 1e-6] = 1
    features /= scale
    return centre, scale
