"""Choosing a recipe's learner, and extracting for several at once."""

from collections.abc import Sequence

import pyarrow as pa

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.experiment import Split
from colpo_core.pipeline.extraction.extract import Extracted, fill, summary
from colpo_core.pipeline.learners.learner import Learner, keys_in
from colpo_core.pipeline.learners.pooled import PooledLearner
from colpo_core.recipes.schema import PooledRecipe, Recipe
from colpo_core.store.features import keys_of


def learner_for(cohort: Cohort, recipe: Recipe) -> Learner:
    if isinstance(recipe, PooledRecipe):
        return PooledLearner(cohort, recipe)
    from colpo_core.pipeline.learners.network import NetworkLearner  # it imports torch

    return NetworkLearner(cohort, recipe)


def extract_for(work: Sequence[tuple[Learner, Sequence[Split]]], images: pa.Table) -> Extracted:
    """One pass over `images` for their own features, and for every variant that the splits will need."""
    photos, wanted = work[0][0].cohort.photos, []
    for learner, splits in work:
        keys = keys_in(splits)
        needed = pa.concat_tables(
            [keys_of(images["image_id"]), keys_of(keys.image_id.tolist(), keys.variant.to_numpy())]
        )
        wanted += [(one, needed) for one in learner.feature_sets]
    if not wanted:
        return Extracted(photos.dataset, [], 0, 0, 0)
    filled = fill(photos, images, wanted)
    for learner, _ in work:
        if isinstance(learner, PooledLearner):
            learner.unusable |= filled.unusable
    return summary(photos.dataset, list(dict.fromkeys(one for one, _ in wanted)), images, filled)
