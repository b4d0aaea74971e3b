import numpy as np
import pytest
from sklearn.linear_model import Ridge as LibraryRidge
from sklearn.svm import SVC

from colpo_core.heads.calibration import calibrate, threshold_for
from colpo_core.heads.head import HeadSettings, fit_head
from colpo_core.heads.inner_folds import Examples
from colpo_core.heads.linear import softmax
from colpo_core.heads.ridge import Ridge, case_weights
from colpo_core.heads.svm import GramSvm


def blobs(rows, width, classes, seed=0, signal=0.5):
    random = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    centres = signal * np.random.default_rng(9).normal(size=(classes, width))
    return (centres[labels] + random.normal(size=(rows, width))).astype(np.float32), labels


@pytest.mark.parametrize("classes", [2, 3])
def test_the_gram_svm_predicts_what_svc_predicts(classes):
    (features, labels), (new, _) = blobs(150, 40, classes, signal=0.25), blobs(300, 40, classes, seed=1, signal=0.25)
    rows, costs = np.arange(120), [0.01, 0.1, 1]
    solver = GramSvm(features, labels)
    for cost, planes in zip(costs, solver.fit_pairs(rows, costs), strict=True):
        library = SVC(kernel="linear", C=cost, decision_function_shape="ovo").fit(features[rows], labels[rows])
        margins = library.decision_function(new).reshape(len(new), -1)
        assert np.allclose(planes(new), margins if classes == 2 else -margins, atol=0.02)
        winners = np.where(planes(new) > 0, *np.array(solver.pairs).T[::-1])
        assert [np.bincount(votes).argmax() for votes in winners] == library.predict(new).tolist()


@pytest.mark.parametrize("width", [20, 200], ids=["over features", "over examples"])
def test_ridge_is_scikit_learns_with_patients_and_classes_weighed_equally(width):
    features, labels = blobs(90, width, 3)
    cases, rows = np.arange(90) % 42, np.arange(70)
    [head] = Ridge(features, labels, cases, ordered=False).fit(rows, [0.5])
    weights = case_weights(labels[rows], cases[rows], equal_classes=True)
    library = LibraryRidge(alpha=0.5 * width).fit(features[rows], np.eye(3)[labels[rows]], sample_weight=weights)
    assert np.allclose(head(features), library.predict(features), atol=1e-4)
    assert np.allclose(np.bincount(labels[rows], weights), 14)


@pytest.mark.parametrize("classes", [2, 3])
def test_past_its_memory_the_svm_switches_solver_and_does_as_well(classes):
    (features, labels), (new, truth) = blobs(600, 60, classes, signal=0.25), blobs(900, 60, classes, 1, 0.25)
    examples = Examples(labels, np.arange(600), np.arange(600), np.ones(600, bool))
    settings = HeadSettings("svm", (0.01, 0.1, 1), "min-max", 3, 0, False)
    exact, linear = (fit_head(features.copy(), examples, settings, memory) for memory in (1e9, 1e6))
    assert (exact.choices["solver"], linear.choices["solver"]) == ("gram", "primal")
    accuracy = [np.mean(head.linear(new).argmax(1) == truth) for head in (exact, linear)]
    assert accuracy[1] > accuracy[0] - 0.03 > 0.7


def test_augmented_copies_are_never_scored_on_inner_folds():
    features, labels = blobs(60, 10, 2)
    original = np.arange(60) < 20
    examples = Examples(labels, np.arange(60) % 20, np.arange(60) % 20, original)
    head = fit_head(features, examples, HeadSettings("ridge", (1,), "z-score", 3, 0, False))
    assert sorted(head.held_out.rows) == list(range(20))


def test_calibration_recovers_a_temperature_and_a_clinical_effect():
    random = np.random.default_rng(0)
    scores, covariates = random.normal(size=(4000, 3)), random.normal(size=(4000, 1))
    truth = softmax(2 * scores + [0, 1, -1] + covariates * [0, 0, 1])
    labels = (truth.cumsum(1) < random.random((4000, 1))).sum(1)
    fitted = calibrate(scores, labels, np.ones(4000), covariates)
    assert fitted.slope == pytest.approx(2, abs=0.15)
    assert np.abs(fitted(scores, covariates) - truth).mean() < 0.015


def test_a_threshold_reaches_its_sensitivity_on_new_patients():
    random = np.random.default_rng(0)
    reached = [1 - threshold_for(0.9, random.random(25)) for _ in range(2000)]
    assert 0.9 <= np.mean(reached) < 0.94
