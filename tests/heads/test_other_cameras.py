"""Grades across datasets, telling a new camera, and adapting to it."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge as LibraryRidge
from sklearn.metrics import roc_auc_score

from colpo_core.heads.adaptation import fit_adaptation
from colpo_core.heads.camera import camera_shift, fit_cameras
from colpo_core.heads.grades import standard_grades
from colpo_core.heads.head import HeadSettings, fit_head
from colpo_core.heads.inner_folds import NO_CLASS, Examples, InnerFolds
from colpo_core.heads.ridge import Ridge


def patients(count, seed, signal=slice(0, 10)):
    random = np.random.default_rng(seed)
    labels, features = np.arange(count) % 2, random.normal(size=(count, 60)).astype(np.float32)
    features[:, signal] += 0.8 * labels[:, None]
    return features, Examples(labels, np.arange(count), np.arange(count), np.ones(count, bool))


def test_grades_are_standardised_within_each_dataset_and_point_the_way_of_the_classes():
    labels = np.array([0, 0, 1, 1, 0, 0, 1, 1, 1, 1, NO_CLASS, NO_CLASS])
    grades = np.array([0, 0, 10, np.nan, 4, 4, 2, 2, 7, 9, 100, 300])
    found = standard_grades(grades, labels, np.array([*"aaaabbbbccdd"]), np.arange(12))
    assert found == pytest.approx([-1, -1, 1, 1, -1, -1, 1, 1, 1, 1, -1, 1])


def test_a_graded_ridge_is_scikit_learns_with_each_patient_weighing_one():
    (features, examples), cases = patients(50, 0), np.arange(50) % 30
    grades = features[:, 0] + examples.labels
    [head] = Ridge(features, examples.labels, cases, True, grades).fit(np.arange(50), [1])
    library = LibraryRidge(alpha=60).fit(features, grades, sample_weight=1 / np.bincount(cases)[cases])
    assert np.diff(head(features))[:, 0] == pytest.approx(library.predict(features), abs=1e-4)


def test_leaving_each_patient_out_gives_what_refitting_gives():
    (features, examples), cases = patients(50, 0), np.arange(50) % 30
    ridge = Ridge(features, examples.labels, cases, True, features[:, 0] + examples.labels)
    scores = ridge.leave_each_out(cases, 0.5)
    for case in (0, 25):
        [head] = ridge.fit(np.flatnonzero(cases != case), [0.5])
        assert scores[cases == case] == pytest.approx(head(features[cases == case]), abs=1e-4)


def test_repeated_inner_folds_make_the_seed_matter_less():
    features, examples = patients(80, 0)

    def spread(repeats):
        settings = (HeadSettings("ridge", [1], "z-score", 5, seed, False, repeats) for seed in range(5))
        return np.std([fit_head(features.copy(), examples, one).held_out.scores for one in settings], axis=0).mean()

    assert spread(10) < spread(1) / 2.5


@pytest.mark.parametrize("seed", range(5))
def test_only_a_camera_apart_from_every_mixture_of_the_known_ones_is_new(seed):
    (first, _), (second, _), (new, _) = (patients(60, 3 * seed + n) for n in range(3))
    state, each = fit_cameras(np.r_[first, second + 2], np.arange(120), np.arange(120) // 60), np.arange(60)
    for known in (new, new + 2, new + 2 * (each % 3 == 0)[:, None], new[1::2], new[:6]):
        assert camera_shift(state, known, each[: len(known)]) is None
    assert camera_shift(state, new + np.resize([1.5, -1.5], 60), each) == pytest.approx(1.5 / 2**0.5, abs=0.15)
    assert not any(np.isclose(first, mean).all(1).any() for mean in state["camera.means"])


def test_adapting_keeps_what_still_holds_and_learns_what_is_new():
    old = fit_head(*patients(400, 0), HeadSettings("ridge", [1], "z-score", 2, 0, False)).linear

    def auroc(count, signal):
        (features, examples), (new, truth) = patients(count, 1, signal), patients(2000, 2, signal)
        fitted = fit_adaptation(features.copy(), old(features), examples, False, InnerFolds(2))
        scores = old(new), fitted.kept * old(new) + fitted.correction(new)
        return [roc_auc_score(truth.labels, np.diff(one)[:, 0]) for one in scores]

    before, after = auroc(40, slice(0, 10))
    assert after > before - 0.02
    (before, few), (_, many) = (auroc(count, slice(8, 18)) for count in (40, 200))
    assert before + 0.1 < few < many
