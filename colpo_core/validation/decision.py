"""From a fit's scores to a model that answers: calibration, the threshold, and the rule for declining."""

import numpy as np
import pandas as pd

from colpo_core.evaluation.metrics import first_by, mean_by
from colpo_core.heads.calibration import Calibration, calibrate, threshold_for
from colpo_core.heads.camera import fit_cameras
from colpo_core.heads.inner_folds import HeldOut
from colpo_core.heads.ridge import case_weights
from colpo_core.models.classifier import Classifier, State
from colpo_core.models.clinical import learn_range, standardise
from colpo_core.models.screening import fit_screening, reasons_to_decline
from colpo_core.recipes.schema import Recipe
from colpo_core.validation.learner import Inputs

_MOST_FOR_CAMERAS = 5000  # photos


def learn_to_decline(model: Classifier, training: pd.DataFrame, inputs: Inputs, needs_cervix: bool) -> Classifier:
    originals = training[training.scored]
    looks = inputs.looks[originals.position.to_numpy()]
    return model.with_state(fit_screening(looks, originals.fold_group.to_numpy(), needs_cervix))


def calibrated(
    model: Classifier, training: pd.DataFrame, held_out: HeldOut, inputs: Inputs, encoded: np.ndarray, recipe: Recipe
) -> tuple[Classifier, Calibration]:
    """Calibrate the model and set its threshold, on the held-out scores of the photos that it would answer.

    `encoded` has the clinical values of the cohort's rows.
    """
    examples, scores = _answered(model, training.iloc[held_out.rows], held_out.scores, inputs)
    clinical = _clinical_scale(model.state, encoded[training.row[training.scored]])
    covariates = standardise(encoded[examples.row], clinical)
    calibration = calibrate_cases(examples, scores, covariates, recipe.balance, model.state.get("clinical_effects"))
    model = model.rescaled(calibration.slope, calibration.offsets).with_state({"doubt": calibration.doubt})
    if model.clinical:
        model = model.with_state(clinical | {"clinical_effects": calibration.effects})
    if recipe.sensitivity and (positive := model.target.positive_number) is not None:
        cases = np.unique(examples.case_id, return_inverse=True)[1]
        chances = model.fuse(calibration.logits(scores, covariates), cases)[:, positive]
        positives = chances[first_by(cases, examples.label.to_numpy()) == positive]
        model = model.with_state({"threshold": np.array(threshold_for(recipe.sensitivity, positives))})
    return model, calibration


def calibrate_cases(
    examples: pd.DataFrame,
    scores: np.ndarray,
    covariates: np.ndarray,
    balance: bool,
    expected: np.ndarray | None = None,
) -> Calibration:
    """Fit a calibration to each case's mean score."""
    cases = examples.case_id.to_numpy()
    labels = first_by(cases, examples.label.to_numpy())
    weights = case_weights(labels, np.unique(cases), balance)
    return calibrate(mean_by(cases, scores), labels, weights, first_by(cases, covariates), expected)


def describe_cameras(training: pd.DataFrame, images: pd.DataFrame, inputs: Inputs) -> State:
    """Summary statistics of the scored patients' features, by dataset and site."""
    sample = training[training.scored].sort_values("image_id")[:_MOST_FOR_CAMERAS]  # by hash, so at random
    cameras = images.iloc[sample.row].groupby(["dataset", "site"], dropna=False).ngroup().to_numpy()
    return fit_cameras(inputs.features[sample.position.to_numpy()], sample.fold_group.to_numpy(), cameras)


def _answered(
    model: Classifier, examples: pd.DataFrame, scores: np.ndarray, inputs: Inputs
) -> tuple[pd.DataFrame, np.ndarray]:
    """Without the photos that the model declines, unless a class would be left with none."""
    reasons = reasons_to_decline(model.state, inputs.looks[examples.position.to_numpy()])
    kept = np.array([reason is None for reason in reasons])
    return (examples[kept], scores[kept]) if set(examples.label[kept]) == set(examples.label) else (examples, scores)


def _clinical_scale(state: State, encoded: np.ndarray) -> State:
    """An adapted model keeps the scale on which its effects were learned, and its range grows."""
    if "clinical_effects" not in state:
        return learn_range(encoded)
    kept = {name: state[name] for name in ("clinical_centre", "clinical_scale")}
    return learn_range(np.r_[encoded, state["clinical_range"]]) | kept
