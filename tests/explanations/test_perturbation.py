from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from colpo_core.explanations.perturbation import SHARED_SAMPLES, lime_values, shap_values, shared_values
from colpo_core.explanations.subject import Subject
from colpo_core.explanations.superpixels import COUNT, Superpixels


class Game:
    """Superpixels with a score whose Shapley values are known."""

    def __init__(self, count, seed=0):
        rng = np.random.default_rng(0)
        self.count, self.subject, self.evaluated = count, SimpleNamespace(seed=seed), 0
        self.alone, self.together = rng.normal(size=count), np.triu(rng.normal(0, 0.1, (count, count)), 1)
        self.shapley = self.alone + (self.together.sum(0) + self.together.sum(1)) / 2

    def scores(self, shown):
        self.evaluated += len(shown)
        return 3 + shown @ self.alone + ((shown @ self.together) * shown).sum(1)


@pytest.mark.parametrize("count", [12, 35, 36])
def test_one_set_of_evaluations_gives_exact_shapley_values_and_limes_weights(count):
    game = Game(count)
    found = shared_values(game)
    assert game.evaluated == SHARED_SAMPLES
    assert np.allclose(found["shap"], game.shapley)
    assert np.allclose(found["lime"], lime_values(game), atol=0.15)


@pytest.mark.parametrize("values", [shap_values, lime_values, lambda game: shared_values(game)["lime"]])
def test_runs_are_seeded_and_leave_numpys_generator_alone(values):
    def rough(seed):
        game = Game(20, seed)
        game.scores = lambda shown: np.sin(shown @ game.alone)
        return values(game)

    np.random.seed(5)
    first, again, other = rough(0), rough(0), rough(1)
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
    assert np.count_nonzero(first) == 20
    assert np.random.random() == np.random.RandomState(5).random()


@pytest.mark.parametrize("period", [1, 3, 8, 20, 200])
def test_any_pattern_has_enough_superpixels(period):
    squares = 255 * ((np.indices((96, 96)) // period).sum(0) % 2).astype(np.uint8)
    assert Superpixels(Subject(None, np.dstack([squares] * 3), 0)).count > COUNT // 3


@pytest.mark.slow
def test_shared_samples_agree_with_each_librarys_own_run_as_two_seeds_do(small_model, shared_data):
    from colpo_core.imaging.preprocess import prepare

    gaps = []
    for file in sorted(shared_data.glob("annocerv/*/*(1).jpg"))[:2]:
        subject = Subject(small_model, prepare(file.read_bytes(), small_model.preprocessing).pixels, 1)
        one, other, third = (Superpixels(replace(subject, seed=seed)) for seed in range(3))
        shared = shared_values(third)
        for name, own in (("shap", shap_values), ("lime", lime_values)):
            correlations = np.corrcoef([own(one), own(other), shared[name]])
            gaps.append(correlations[0, 1] - correlations[2, :2].mean())
    assert max(gaps) < 0.03
