import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit, ndtri
from sklearn import metrics

from colpo_core.evaluation.scoring import majority_baseline, paired_difference, score, scored, with_mean_of_case
from colpo_core.evaluation.splits import assign_folds
from colpo_core.evaluation.target import Target

TARGET = Target("grade", ("low", "high"), "high")


def frame(high, chance, fold=0):
    answers, cases = list(np.c_[1 - chance, chance]), range(len(high))
    rows = pd.DataFrame({"case_id": cases, "fold_group": cases, "label": np.where(high, "high", "low")})
    return rows.assign(repeat=0, fold=fold, predicted="low", probabilities=answers, case_probabilities=answers)


def predictions(copies=1, signal=0.3):
    high = np.arange(60) % 3 == 0
    return pd.concat([frame(high, np.clip(np.random.default_rng(0).random(60) * 0.7 + signal * high, 0, 1))] * copies)


@given(st.integers(0, 1000), st.integers(2, 4))
@settings(max_examples=25)
def test_metrics_are_scikit_learns(seed, classes):
    random, names = np.random.default_rng(seed), tuple("abcd"[:classes])
    labels, probabilities = np.arange(40) % classes, random.integers(1, 6, (40, classes)).astype(float)  # with ties
    probabilities /= probabilities.sum(1, keepdims=True)
    rows = frame(labels, np.zeros(40)).assign(label=np.array(names)[labels], case_probabilities=list(probabilities))
    found = {name: one.value for name, one in score(rows, Target("t", names, "b" if classes == 2 else None)).items()}
    predicted, average = probabilities.argmax(1), "binary" if classes == 2 else "macro"
    matrices = metrics.multilabel_confusion_matrix(labels, predicted)[1 if classes == 2 else 0 :]
    assert found == pytest.approx(
        {
            "auroc": metrics.roc_auc_score(
                labels, probabilities[:, 1] if classes == 2 else probabilities, multi_class="ovr"
            ),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
            "accuracy": metrics.accuracy_score(labels, predicted),
            "precision": metrics.precision_score(labels, predicted, average=average),
            "sensitivity": metrics.recall_score(labels, predicted, average=average),
            "f1": metrics.f1_score(labels, predicted, average=average),
            "specificity": np.mean(matrices[:, 0, 0] / matrices[:, 0].sum(1)),
        }
    )


@pytest.mark.parametrize("split", ["site", "given", "folds", "holdout", "tiny"])
@given(seed=st.integers(0, 1000), truth=st.sampled_from([0.5, 0.5, 0.65, 0.83, 0.95]))
@settings(max_examples=6)
def test_the_auroc_is_the_true_one_whatever_the_folds_prevalence(split, seed, truth):
    """Each fold's calibration carries the prevalence of the other folds."""
    random, count = np.random.default_rng(seed), 12_000
    site = random.choice(4, count, p=[0.4, 0.3, 0.2, 0.1])
    high = random.random(count) < random.permutation([0.1, 0.3, 0.5, 0.7])[site]
    fold = {"site": site, "given": site % 3, "holdout": np.zeros(count, int), "tiny": np.arange(count) // 4}.get(
        split, assign_folds(high.astype(int), np.arange(count), 5, seed)
    )
    prior = (high.sum() - np.bincount(fold, high) + 1) / (count - np.bincount(fold) + 2)
    gap = 2**0.5 * ndtri(truth)
    rows = frame(high, expit(logit(prior)[fold] + max(gap, 0.001) * (random.normal(size=count) + gap * high)), fold)
    for level in ("patient", "image"):
        assert score(rows, TARGET, level)["auroc"].value == pytest.approx(truth, abs=0.03)
    curve = list(map(scored(rows, TARGET).ranking(1).sensitivity, np.linspace(0.005, 0.995, 100)))
    assert np.mean(curve) == pytest.approx(truth, abs=0.03)


def test_shifting_one_folds_scores_changes_no_auroc_and_no_difference():
    rows = predictions().assign(fold=np.arange(60) // 20)
    chance = np.stack(rows.probabilities)[:, 1]
    moved = frame(rows.label == "high", (chance + rows.fold.to_numpy()) / 3, rows.fold)
    assert score(moved, TARGET)["auroc"] == score(rows, TARGET)["auroc"]
    assert paired_difference(moved, rows, TARGET)["auroc"].value == 0


def test_folds_with_one_class_have_no_say():
    high = np.array([0, 1, 0, 1, 1, 1], bool)
    rows = frame(high, np.array([0.2, 0.4, 0.6, 0.8, 0.01, 0.02]), [0, 0, 0, 0, 1, 1])
    assert score(rows, TARGET)["auroc"].value == 0.75 and score(rows, TARGET)["sensitivity"].value == 0.25
    assert np.isnan(score(rows.assign(fold=range(6)), TARGET)["auroc"].value)


def test_a_patient_is_scored_on_the_answer_for_her_case():
    rows = predictions(signal=0.8)
    turned = rows.assign(case_probabilities=[None, *(row[::-1] for row in rows.probabilities[1:])])
    assert score(turned, TARGET)["auroc"].value == 0 and score(turned, TARGET, "image")["auroc"].value == 1
    assert len(scored(turned, TARGET)) == 59 and score(with_mean_of_case(turned), TARGET) == score(rows, TARGET)


def test_more_photos_or_repeats_of_the_same_patients_do_not_narrow_an_interval():
    once = score(predictions(), TARGET)
    repeated = pd.concat(predictions().assign(repeat=n) for n in range(3))
    for often in (score(predictions(10), TARGET, "image"), score(repeated, TARGET)):
        for name, estimate in once.items():
            assert vars(often[name]) == pytest.approx(vars(estimate))


def test_a_paired_interval_is_narrower_than_either_own():
    better, worse = predictions(signal=0.3), predictions(signal=0.25)
    difference, own = paired_difference(better, worse, TARGET)["auroc"], score(better, TARGET)["auroc"]
    assert difference.value == pytest.approx(own.value - score(worse, TARGET)["auroc"].value)
    assert 0 < difference.low < difference.high < difference.low + (own.high - own.low) / 2


def test_the_baseline_always_answers_the_commonest_class():
    baseline = majority_baseline(scored(predictions(), TARGET), TARGET)
    assert [baseline[name] for name in ("accuracy", "auroc", "sensitivity")] == pytest.approx([2 / 3, 0.5, 0])
    assert np.isnan(baseline["precision"])


@pytest.mark.parametrize("signal", [2, -2])
def test_no_interval_lacks_width_when_every_answer_is_right_or_wrong(signal):
    high = np.arange(82) % 2 == 0
    rows = frame(high, expit(signal * (high - 0.5)))
    found = score(rows, TARGET)
    assert all(one.value == (signal > 0) and one.high - one.low > 0.02 for one in found.values())
    assert found["sensitivity"].high - found["sensitivity"].low == pytest.approx(1 - 0.025 ** (1 / 41))
    assert all(one.low < -0.02 and one.high > 0.02 for one in paired_difference(rows, rows, TARGET).values())
