"""The main job on real photos, where they are beside the checkout."""

from dataclasses import replace

import numpy as np
import pytest

import colpo_core
from colpo_core.cohorts.cohort import Question, resolve_cohort
from colpo_core.cohorts.experiment import Experiment
from colpo_core.evaluation.scoring import score
from colpo_core.evaluation.splits import shuffle_labels
from colpo_core.pipeline.learners.choose import learner_for
from colpo_core.pipeline.learners.validation import cross_validate
from colpo_core.pipeline.training.results import findings_of
from colpo_core.recipes.loading import load_recipe
from colpo_core.store.workspace import open_workspace

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def annocerv(shared_data, tmp_path_factory):
    workspace = open_workspace(tmp_path_factory.mktemp("annocerv"))
    return workspace, colpo_core.run(shared_data / "annocerv", target="swede_class", workspace=workspace)


def test_the_score_is_near_chance_and_nothing_is_extracted_twice(annocerv):
    workspace, result = annocerv
    assert (result.images, result.patients, result.extracted, len(result.ingested.shared_photos)) == (297, 100, 280, 5)
    assert 0.4 < result.metrics["auroc"].value < 0.68
    assert sum(result.declined.values()) <= 0.05 * 297
    assert colpo_core.extract("annocerv", workspace=workspace).extracted == 0


def test_labels_shuffled_between_patients_give_chance(annocerv):
    cohort, recipe = resolve_cohort(annocerv[0], "annocerv", Question("swede_class")), load_recipe("default")
    labels, groups = cohort.images.label.to_numpy(), cohort.images.fold_group.to_numpy()
    shuffles = [
        replace(cohort, images=cohort.images.assign(label=shuffle_labels(labels, groups, n))) for n in range(20)
    ]
    experiments = [Experiment.plan(shuffled, recipe) for shuffled in shuffles]
    done = cross_validate(learner_for(cohort, recipe), [split for one in experiments for split in one.splits[:-1]])
    scores = []
    for n, experiment in enumerate(experiments):
        own = replace(done, splits=done.splits[5 * n : 5 * n + 5], fits=done.fits[5 * n : 5 * n + 5])
        scores.append(score(findings_of(experiment, recipe, own).predictions, cohort.target, resamples=0))
    assert np.mean([one["auroc"].value for one in scores]) == pytest.approx(0.5, abs=0.03)
    assert np.mean([one["balanced_accuracy"].value for one in scores]) == pytest.approx(1 / 3, abs=0.03)
