import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from colpo_core.evaluation.metrics import overall
from colpo_core.evaluation.scoring import majority_baseline, paired_difference, score
from colpo_core.evaluation.target import Target

TARGET = Target("grade", ("low", "high"), "high")


@given(st.integers(0, 1000), st.integers(2, 4))
def test_weighted_metrics_are_scikit_learns(seed, classes):
    random = np.random.default_rng(seed)
    labels, weights = np.arange(40) % classes, random.integers(1, 4, 40).astype(float)
    probabilities = random.integers(1, 6, (40, classes)).astype(float)  # with ties
    probabilities /= probabilities.sum(1, keepdims=True)
    predicted, options = probabilities.argmax(1), {"sample_weight": weights}
    found = overall(labels, predicted, probabilities, weights[None], 1 if classes == 2 else None)
    average = {"average": "binary" if classes == 2 else "macro", "zero_division": 0, **options}
    scores = probabilities[:, 1] if classes == 2 else probabilities
    assert found["auroc"] == pytest.approx(metrics.roc_auc_score(labels, scores, multi_class="ovr", **options))
    assert found["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(labels, predicted, **options))
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted, **options))
    assert found["precision"] == pytest.approx(metrics.precision_score(labels, predicted, **average))
    assert found["sensitivity"] == pytest.approx(metrics.recall_score(labels, predicted, **average))
    assert found["f1"] == pytest.approx(metrics.f1_score(labels, predicted, **average))
    matrices = metrics.multilabel_confusion_matrix(labels, predicted, **options)[1 if classes == 2 else 0 :]
    assert found["specificity"] == pytest.approx(np.mean(matrices[:, 0, 0] / matrices[:, 0].sum(1)))


def predictions(copies=1, signal=0.3):
    high = np.arange(60) % 3 == 0
    chance = np.clip(np.random.default_rng(0).random(60) * 0.7 + signal * high, 0, 1)
    rows = {"repeat": 0, "case_id": range(60), "fold_group": range(60), "label": np.where(high, "high", "low")}
    return pd.concat(
        [pd.DataFrame({**rows, "predicted": "low", "probabilities": list(np.c_[1 - chance, chance])})] * copies
    )


def test_more_photos_of_the_same_patients_do_not_narrow_the_interval():
    once, often = (vars(score(predictions(copies), TARGET, "image")["auroc"]) for copies in (1, 10))
    assert once == pytest.approx(often)
    assert once["low"] < once["value"] < once["high"]


def test_a_paired_interval_is_narrower_than_either_own():
    better, worse = predictions(signal=0.3), predictions(signal=0.25)
    difference, own = paired_difference(better, worse, TARGET)["auroc"], score(better, TARGET)["auroc"]
    assert difference.value == pytest.approx(own.value - score(worse, TARGET)["auroc"].value)
    assert 0 < difference.low < difference.high < difference.low + (own.high - own.low) / 2


def test_the_baseline_always_answers_the_commonest_class():
    baseline = majority_baseline(predictions(), TARGET)
    assert [baseline[name] for name in ("accuracy", "auroc", "sensitivity")] == pytest.approx([2 / 3, 0.5, 0])
