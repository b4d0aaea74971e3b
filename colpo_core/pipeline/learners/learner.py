"""What the verbs need of a kind of model, and the choice of the one that a recipe asks for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

import pandas as pd
import pyarrow as pa

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.experiment import Experiment, Split
from colpo_core.cohorts.selection import MASKS
from colpo_core.errors import UserError
from colpo_core.models.kinds import Kind, kind_for
from colpo_core.pipeline.extraction.extract import Extracted, fill
from colpo_core.recipes.schema import Recipe
from colpo_core.runs.outcome import Outcome, Reporting
from colpo_core.store.features import FeatureSet, keys_of
from colpo_core.validation.cross_validation import validate
from colpo_core.validation.findings import validated_outcome
from colpo_core.validation.learner import Fitter, keys_in


class Learner(ABC):
    """Trains one kind of model on one cohort. Its `recipe` is the one that it applies, with the precision settled."""

    def __init__(self, kind: Kind, cohort: Cohort, recipe: Recipe) -> None:
        self.kind, self.cohort, self.recipe = kind, cohort, recipe
        self.feature_sets: Sequence[FeatureSet] = ()  # those that `extract_for` has to fill
        self.unusable: dict[str, str] = {}  # why extraction could not read an image, by image_id

    @abstractmethod
    def outcome(self, experiment: Experiment, reporting: Reporting) -> Outcome:
        """Cross-validate, and refit on everyone."""


class ClassLearner(Learner, Fitter):
    def extract(self, splits: Sequence[Split]) -> None:
        extract_for([(self, splits)])

    def outcome(self, experiment: Experiment, reporting: Reporting) -> Outcome:
        outcome = validated_outcome(validate(self, replace(experiment, recipe=self.recipe)), reporting)
        return replace(outcome, feature_sets=[one.id for one in self.feature_sets])


def learner_for(cohort: Cohort, recipe: Recipe) -> Learner:
    """Each module that the table of kinds names has a `LEARNER`. Only the one that is needed is imported."""
    if not (kind := kind_for(recipe, masks=cohort.target.name in MASKS)):
        raise UserError(f"The recipe {recipe.name} cannot learn masks. Use the default recipe.")
    return import_module(f"{__package__}.{kind.learner}").LEARNER(kind, cohort, recipe)


def extract_for(work: Sequence[tuple[Learner, Sequence[Split]]], more: pd.DataFrame | None = None) -> Extracted:
    """Ask once for every feature that the splits need, and for those of `more` images, in one pass a dataset."""
    work = [(learner, splits) for learner, splits in work if learner.feature_sets]
    if not work:
        return Extracted("", [], 0, 0, 0)
    cohort, columns = work[0][0].cohort, ["dataset", "path", "image_id"]
    images = pd.concat([*(learner.cohort.everyone for learner, _ in work), more])[columns].drop_duplicates()
    needed = [(learner, keys_in(splits)) for learner, splits in work]
    extracted, unusable = 0, dict[str, str]()
    for dataset, own in images.groupby("dataset", sort=False):
        files, wanted = files_of(own), []
        for learner, keys in needed:
            varied = keys[(keys.variant > 0) & keys.image_id.isin(own.image_id)]
            both = [keys_of(files["image_id"]), keys_of(varied.image_id.tolist(), varied.variant.to_numpy())]
            wanted += [(one, pa.concat_tables(both)) for one in learner.feature_sets]
        filled = fill(cohort.sources[str(dataset)], files, wanted)
        extracted, unusable = extracted + filled.extracted, unusable | filled.unusable
    for learner, _ in work:
        learner.unusable = unusable
    sets = list(dict.fromkeys(one.id for learner, _ in work for one in learner.feature_sets))
    skipped = int(images.image_id.isin(unusable).sum())
    return Extracted(cohort.name, sets, extracted, len(images) - extracted - skipped, skipped)


def files_of(images: pd.DataFrame) -> pa.Table:
    return pa.table({name: pa.array(images[name], pa.string()) for name in ("path", "image_id")})
