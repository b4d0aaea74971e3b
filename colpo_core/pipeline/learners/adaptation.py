"""Fitting a trained model to another camera, from its own readings of that camera's photos."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.experiment import Split
from colpo_core.errors import UserError
from colpo_core.heads.adaptation import fit_adaptation
from colpo_core.heads.inner_folds import HeldOut, InnerFolds
from colpo_core.models.cases import Readings
from colpo_core.models.classifier import Classifier
from colpo_core.recipes.schema import Recipe
from colpo_core.validation.learner import Fitter, Inputs, Learned, examples_in, inner_repeats

_SET_ANEW = ("gate.", "camera.", "threshold")
_INNER_FOLDS = 10  # of so few patients, each inner fit should have nearly all


class Adapter(Fitter):
    def __init__(
        self, parent: Classifier, cohort: Cohort, recipe: Recipe, readings: Readings, image_ids: pd.Series
    ) -> None:
        """`readings` are the parent's, of the distinct `image_ids`."""
        self.parent, self.cohort, self.recipe, self.readings, self.image_ids = (
            parent,
            cohort,
            recipe,
            readings,
            image_ids,
        )

    @property
    def untrained(self) -> Classifier:
        kept = {name: value for name, value in self.parent.state.items() if not name.startswith(_SET_ANEW)}
        return replace(self.parent, state=kept)

    def load(self, keys: pd.DataFrame) -> Inputs:
        """The values are the parent's scores."""
        read = self.readings
        unusable = {image_id: why for image_id, why in zip(self.image_ids, read.failures, strict=True) if why}
        if read.scores is None or read.looks is None or read.views is None or read.features is None:
            raise UserError(f"No image could be read: {read.failures[0]}. Run `colpo ingest` again.")
        usable = pd.DataFrame({"image_id": self.image_ids.to_numpy()[read.readable], "variant": 0})
        return Inputs(usable, read.scores, read.looks, read.views, read.features, unusable)

    def fit(self, inputs: Inputs, splits: Sequence[Split]) -> list[Learned]:
        with threadpool_limits(1):  # the matrices are small
            return [self._fit(inputs, split) for split in splits]

    def _fit(self, inputs: Inputs, split: Split) -> Learned:
        training, testing = split.training.position.to_numpy(), split.testing.position.to_numpy()
        scores, features, ordered = inputs.values, inputs.features, self.cohort.target.ordered
        if not self.parent.is_linear:  # so few patients cannot move a network: it is calibrated alone
            return Learned({}, HeldOut(np.arange(len(training)), scores[training]), scores[testing], {})
        inner = InnerFolds(_INNER_FOLDS, self.recipe.seed + split.repeat, inner_repeats(split, self.recipe))
        examples = examples_in(split, self.recipe, ordered)
        fitted = fit_adaptation(features[training], scores[training], examples, ordered, inner)
        rescaled = self.parent.rescaled(fitted.kept, fitted.correction.bias).state
        state = {"weight": rescaled["weight"] + fitted.correction.weight, "bias": rescaled["bias"]}
        tested = fitted.kept * scores[testing] + fitted.correction(features[testing])
        return Learned(state, fitted.held_out, tested, {"old_scores_kept": fitted.kept})
