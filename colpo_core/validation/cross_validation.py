"""Cross-validation, whatever the kind of model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from colpo_core.cohorts.experiment import LEAST_TO_TRAIN, Experiment, Split, require_patients
from colpo_core.models.cases import Answer
from colpo_core.models.classifier import Classifier, view_may_be_guessed
from colpo_core.models.clinical import encode
from colpo_core.models.screening import Looks, fit_screening, reasons_to_decline
from colpo_core.models.views import trained_views
from colpo_core.validation.decision import calibrated, describe_cameras, learn_to_decline
from colpo_core.validation.learner import KEY, Fitter, Inputs, Learned, keys_in


@dataclass(frozen=True)
class Fit:
    """One split's finished model, and what it answers for the split's testing examples."""

    split: Split
    model: Classifier
    answers: list[Answer]
    learned: Learned
    positions: np.ndarray  # in the inputs, of the testing examples that could be read


@dataclass(frozen=True)
class Validated:
    experiment: Experiment  # without the photos that were recognised as other views
    fits: list[Fit]  # the last is the model to register
    inputs: Inputs


def validate(fitter: Fitter, experiment: Experiment) -> Validated:
    """Leave out photos of other views, predict every patient with a model that never saw her, and refit on all."""
    inputs = fitter.load(keys := keys_in(experiment.splits))
    originals = np.flatnonzero(inputs.keys.variant == 0)
    image_ids = inputs.keys.image_id.iloc[originals]
    experiment = in_recognised_views(experiment, image_ids, inputs.looks[originals], inputs.views[originals])
    # Without those photos, the classes may need other augmented copies to be balanced.
    if len(more := pd.concat([keys, keys_in(experiment.splits)]).drop_duplicates(ignore_index=True)) > len(keys):
        fitter.extract(experiment.splits)
        inputs = fitter.load(more)
    fitter.cohort = experiment.cohort
    model = with_views_of(fitter.untrained, experiment)
    return Validated(experiment, cross_validate(fitter, experiment.splits, inputs, model), inputs)


def in_recognised_views(experiment: Experiment, image_ids: pd.Series, looks: Looks, views: np.ndarray) -> Experiment:
    """Give green-filter and iodine photos their view where none was stated, and keep the recipe's views alone."""
    faults = reasons_to_decline(fit_screening(looks, np.arange(len(views)), needs_cervix=False), looks)
    recognised = pd.Series(views, image_ids.to_numpy())[list(map(view_may_be_guessed, faults))]
    cohort = experiment.cohort.with_views(recognised[~recognised.index.duplicated()])
    return experiment.narrowed(cohort.in_views(experiment.recipe.views, recognised=True))


def with_views_of(model: Classifier, experiment: Experiment) -> Classifier:
    found = set(experiment.cohort.images.view.to_numpy(object, na_value=None))
    return replace(model, views=trained_views(found, experiment.recipe.views), recognises_views=True)


def cross_validate(fitter: Fitter, splits: Sequence[Split], inputs: Inputs, untrained: Classifier) -> list[Fit]:
    """Predict each split's testing examples with a model that saw its training examples alone."""
    cohort, cases = fitter.cohort, fitter.cohort.cases([column.name for column in untrained.clinical])
    encoded = encode(untrained.clinical, cases.clinical)
    # Photos with no visible cervix are discarded, unless segmentation fails on most of this kind of photo.
    needs_cervix = bool(inputs.looks.no_cervix.sum() < len(inputs.keys) / 2)
    usable = inputs.keys.assign(position=np.arange(len(inputs.keys)))
    trainable = usable[~(inputs.looks.no_cervix & needs_cervix)]
    kept = [
        replace(one, training=one.training.merge(trainable, on=KEY), testing=one.testing.merge(usable, on=KEY))
        for one in splits
    ]
    for split in kept:
        labels, groups = split.training.label.to_numpy(), split.training.fold_group.to_numpy()
        require_patients(labels, groups, cohort.target, LEAST_TO_TRAIN, "of usable images, a training fold needs")

    fits = []
    for split, read, learned in zip(splits, kept, fitter.fit(inputs, kept), strict=True):
        model = learn_to_decline(untrained.with_state(learned.state), read.training, inputs, needs_cervix)
        model, calibration = calibrated(model, read.training, learned.held_out, inputs, encoded, fitter.recipe)
        if split.fold is None:
            model = model.with_state(describe_cameras(read.training, cohort.images, inputs))
        positions, scores = read.testing.position.to_numpy(), calibration.slope * learned.scores + calibration.offsets
        asked = replace(cases[split.testing.row.to_numpy()], numbers=split.testing.case_id.to_numpy())
        answers = model.conclude(inputs.readings(split.testing.image_id, positions, scores), asked)
        fits.append(Fit(split, model, answers, learned, positions))
    return fits
