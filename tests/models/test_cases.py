"""From readings to answers, and what a saved model checks. No network runs here."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.explanations.overlay import AGAINST, FOR, Legend, encoded, overlay
from colpo_core.imaging.preprocess import Preprocessing, prepare
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.models.cases import Cases, Readings
from colpo_core.models.clinical import Column, encode
from colpo_core.models.pooled import PooledClassifier
from colpo_core.models.saving import load_classifier, save_classifier
from colpo_core.models.screening import Looks, fit_screening

TARGET = Target("finding", ("normal", "lesion"), "lesion", True)
LOOKS = Looks.of([prepare(encoded(synthetic_photo(0, True).pixels), Preprocessing(64))])
STATE = fit_screening(LOOKS, np.zeros(1), False) | {"doubt": np.zeros(2), "threshold": np.array(0.3)}
MODEL = PooledClassifier(TARGET, Preprocessing(64), "fp32", STATE, views=("acetic",), recognises_views=True)
PHOTO = st.tuples(
    st.integers(0, 3),
    st.floats(0.01, 0.99),
    st.sampled_from([None, "After acetic acid", "Lugol"]),
    st.sampled_from([None, "green"]),
)


@given(st.lists(PHOTO, min_size=1, max_size=12))
def test_a_case_is_the_mean_of_its_photos_of_the_trained_views(photos):
    rows = pd.DataFrame(photos, columns=["case", "chance", "stated", "recognised"])
    scores, looks = np.log(np.c_[1 - rows.chance, rows.chance]), LOOKS[np.zeros(len(rows), int)]
    readings = Readings([None] * len(rows), scores, looks, np.array([photo[3] for photo in photos]))
    answers = MODEL.conclude(readings, Cases.of(len(rows), rows.case, rows.stated))
    counted = (rows.stated == "After acetic acid") | (rows.stated.isna() & rows.recognised.isna())
    means = rows[counted].groupby("case").chance.mean()
    assert [answer.reason is None for answer in answers] == counted.tolist()
    for case, answer in zip(rows.case, answers, strict=True):
        if case in means:
            assert answer.case_probabilities["lesion"] == pytest.approx(means[case])
            assert (answer.case_label == "lesion") == (answer.case_probabilities["lesion"] >= answer.threshold == 0.3)
        else:
            assert answer.case_label is None and "trained on acetic photos only" in answer.case_reason


def test_a_blank_is_information_and_a_value_on_one_photo_holds_for_the_case():
    cases = Cases.of(4, ["a", "a", "", None], clinical=pd.DataFrame({"score": [None, "3", "5", " "]}))
    column = Column.of("score", (row["score"] for row in cases.clinical))
    assert np.array_equal(encode([column], cases.clinical), [[3, 0], [3, 0], [5, 0], [np.nan, 1]], equal_nan=True)


def test_a_model_is_refused_by_another_version_of_the_preprocessing(tmp_path):
    save_classifier(MODEL, tmp_path / "model")
    assert replace(load_classifier(tmp_path / "model"), state={}) == replace(MODEL, state={})
    file = tmp_path / "model/classifier.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"preprocessing_version": 0}))
    with pytest.raises(UserError, match="version 0 of colpo's preprocessing"):
        load_classifier(tmp_path / "model")


def test_yellow_is_the_positive_class_whichever_is_explained_and_the_picture_says_so():
    photo, for_lesion = np.zeros((200, 200, 3), np.uint8), np.tile(np.linspace(-1, 1, 20), (20, 1))
    drawn = overlay(photo, for_lesion, Legend.of(TARGET, 1))
    assert np.array_equal(drawn, overlay(photo, -for_lesion, Legend.of(TARGET, 0)))
    assert drawn[100, -1] == pytest.approx(0.75 * np.array(FOR), abs=2)
    assert {FOR, AGAINST} <= set(map(tuple, drawn[-1].tolist()))


def test_a_case_with_two_clinical_values_is_refused_and_photos_with_no_case_may_differ():
    values = pd.DataFrame({"hpv": ["positive", "Positive", "unknown", "negative"]}, index=[3, 3, 1, 0])
    assert Cases.asked(4, [7, 7, 7, None], None, values).numbers.tolist() == [0, 0, 0, 7]
    assert len(set(Cases.asked(4, ["", "", None, None], None, values).numbers)) == 4
    with pytest.raises(UserError, match='"7" has several values of hpv'):
        Cases.asked(4, [7, 8, 8, 7], None, values)
