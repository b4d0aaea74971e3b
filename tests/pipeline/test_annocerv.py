"""The main job on real photos, where they are beside the checkout."""

from dataclasses import replace

import numpy as np
import pytest

import colpo_core
from colpo_core.cohorts.experiment import Experiment
from colpo_core.cohorts.selection import Question, resolve_cohort
from colpo_core.evaluation.scoring import score
from colpo_core.evaluation.splits import shuffle_labels
from colpo_core.pipeline.learners.learner import learner_for
from colpo_core.recipes.loading import load_recipe
from colpo_core.store.workspace import open_workspace
from colpo_core.validation.cross_validation import cross_validate
from colpo_core.validation.findings import held_out_predictions
from colpo_core.validation.learner import keys_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def annocerv(shared_data, tmp_path_factory):
    workspace = open_workspace(tmp_path_factory.mktemp("annocerv"))
    return workspace, colpo_core.run(shared_data / "annocerv", target="swede_class", workspace=workspace)


def test_the_score_is_that_of_the_manual_and_nothing_is_extracted_twice(annocerv):
    workspace, result = annocerv
    assert (result.images, result.patients, result.extracted, len(result.ingested.shared_photos)) == (297, 100, 280, 5)
    assert result.metrics["auroc"].value == pytest.approx(0.68, abs=0.06)
    assert sum(result.declined.values()) <= 0.05 * 297
    assert colpo_core.extract("annocerv", workspace=workspace).extracted == 0


@pytest.mark.parametrize("graded", [False, True])
def test_labels_shuffled_between_patients_give_chance(annocerv, graded):
    cohort = resolve_cohort(annocerv[0], "annocerv", Question("swede_class", grade=None if graded else "none"))
    recipe, images, scores = load_recipe("default"), cohort.images, []
    assert images.grade.notna().all() == graded
    learner = learner_for(cohort, recipe)
    inputs = learner.load(keys_in(Experiment.plan(cohort, recipe).splits))
    for seed in range(20):
        donors = images.iloc[shuffle_labels(np.arange(len(images)), images.fold_group.to_numpy(), seed)]
        shuffled = images.assign(label=donors.label.to_numpy(), grade=donors.grade.to_numpy())
        experiment = Experiment.plan(replace(cohort, images=shuffled), recipe)
        fits = cross_validate(learner, experiment.splits[:-1], inputs, learner.untrained)
        scores.append(score(held_out_predictions(experiment, fits), cohort.target))
    assert np.mean([one["auroc"].value for one in scores]) == pytest.approx(0.5, abs=0.03)
    assert np.mean([one["balanced_accuracy"].value for one in scores]) == pytest.approx(1 / 3, abs=0.03)
