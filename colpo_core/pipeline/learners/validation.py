"""Cross-validation, whatever the kind of model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from colpo_core.cohorts.experiment import LEAST_TO_TRAIN, Split, require_patients
from colpo_core.evaluation.metrics import first_by, mean_by
from colpo_core.heads.calibration import Calibration, calibrate, threshold_for
from colpo_core.heads.ridge import case_weights
from colpo_core.models.classifier import Answer, State
from colpo_core.models.clinical import encode, learn_range, standardise
from colpo_core.models.screening import fit_screening
from colpo_core.pipeline.learners.learner import KEY, Inputs, Learned, Learner, keys_in


@dataclass(frozen=True)
class Fit:
    """One split's finished model, and what it says of the split's testing examples."""

    state: State
    answers: list[Answer]
    clinical_only: np.ndarray | None  # probabilities from the clinical columns without the images
    learned: Learned


@dataclass(frozen=True)
class Validated:
    splits: list[Split]  # without the examples that could not be read
    fits: list[Fit]
    inputs: Inputs


def cross_validate(learner: Learner, splits: Sequence[Split]) -> Validated:
    """Predict each split's testing examples with a model that saw its training examples alone."""
    encoded = encode(learner.clinical, learner.cohort.values([column.name for column in learner.clinical]))
    inputs = learner.load(keys_in(splits))
    # Photos with no visible cervix are discarded, unless segmentation fails on most of this kind of photo.
    needs_cervix = bool(inputs.looks.no_cervix.sum() < len(inputs.keys) / 2)
    usable = inputs.keys.assign(position=np.arange(len(inputs.keys)))
    trainable = usable[~(inputs.looks.no_cervix & needs_cervix)]
    kept = [
        replace(s, training=s.training.merge(trainable, on=KEY), testing=s.testing.merge(usable, on=KEY))
        for s in splits
    ]
    for split in kept:
        labels, groups = split.training.label.to_numpy(), split.training.fold_group.to_numpy()
        require_patients(
            labels, groups, learner.cohort.target, LEAST_TO_TRAIN, "of usable images, a training fold needs"
        )
    learned = learner.fit(inputs.values, kept)
    fits = [_finish(learner, *pair, inputs, encoded, needs_cervix) for pair in zip(kept, learned, strict=True)]
    return Validated(kept, fits, inputs)


def _finish(
    learner: Learner, split: Split, learned: Learned, inputs: Inputs, encoded: np.ndarray, needs_cervix: bool
) -> Fit:
    """Calibrate, set the threshold and learn what to decline, all on the training fold's patients."""
    originals, held_out = split.training[split.training.scored], split.training.iloc[learned.held_out]
    clinical = learn_range(encoded[originals.row])
    covariates = standardise(encoded, clinical)

    def calibrated(examples: pd.DataFrame, scores: np.ndarray) -> Calibration:
        cases = examples.case_id.to_numpy()
        labels = first_by(cases, examples.label.to_numpy())
        weights = case_weights(labels, np.unique(cases), learner.recipe.balance)
        return calibrate(mean_by(cases, scores), labels, weights, first_by(cases, covariates[examples.row]))

    calibration = calibrated(held_out, learned.held_out_scores)
    state = learned.state | fit_screening(
        inputs.looks[originals.position.to_numpy()], originals.fold_group.to_numpy(), needs_cervix
    )
    state["doubt"] = calibration.doubt
    weight, bias = learner.output_layer(learned.state)
    state[weight] = (calibration.slope * state[weight]).astype(state[weight].dtype)
    state[bias] = (calibration.slope * state[bias] + calibration.offsets).astype(state[bias].dtype)
    if (sensitivity := learner.recipe.sensitivity) and (positive := learner.cohort.target.positive_number) is not None:
        cases = held_out.case_id.to_numpy()
        patients = mean_by(cases, calibration(learned.held_out_scores, covariates[held_out.row]))[:, positive]
        state["threshold"] = np.array(
            threshold_for(sensitivity, patients[first_by(cases, held_out.label.to_numpy()) == positive])
        )

    testing, clinical_only = split.testing, None
    if learner.clinical:
        state |= clinical | {"clinical_effects": calibration.effects}
        alone = calibrated(originals, np.zeros((len(originals), learned.scores.shape[1])))
        clinical_only = alone(np.zeros_like(learned.scores), covariates[testing.row])
    scores = calibration.slope * learned.scores + calibration.offsets
    answers = learner.classifier(state).conclude(
        scores, inputs.looks[testing.position.to_numpy()], encoded[testing.row]
    )
    return Fit(state, answers, clinical_only, learned)
