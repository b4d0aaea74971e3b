"""Outcomes and their order."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colpo_core.evaluation.target import Target
from colpo_core.review.answers import judge
from colpo_core.review.cases import Reviewer, describe
from colpo_core.review.library import Library
from colpo_core.store.runs import RunRecord, write_run
from colpo_core.store.tables import PREDICTIONS
from colpo_core.store.workspace import open_workspace
from tests.store.generated import add_dataset, rows_of


@pytest.mark.parametrize(
    ("ordered", "errors"), [(True, ["missed", "false alarm"]), (False, ["wrong class", "wrong class"])]
)
def test_among_grades_too_mild_an_answer_is_a_miss(ordered, errors):
    chances = np.array([[0.6, 0.3, 0.1], [0.1, 0.2, 0.7], [0.2, 0.5, 0.3], [np.nan] * 3])
    found = judge(np.ones(4, int), chances, np.full(4, np.nan), Target("cin", ("1", "2", "3"), None, ordered))
    assert found.outcome.tolist() == [*errors, "right", "declined"]
    assert np.exp(found.margin).tolist() == pytest.approx([0.3 / 0.6, 0.2 / 0.7, 0.5 / 0.3, 1])


@given(st.integers(0, 1), st.sampled_from("ab"), st.floats(0, 1), st.floats(0.01, 0.99))
def test_an_error_is_exactly_an_answer_on_the_wrong_side_of_the_threshold(label, positive, chance, threshold):
    target = Target("t", ("a", "b"), positive)
    chances = np.array([[chance, 1 - chance] if positive == "a" else [1 - chance, chance]])
    [found] = judge(np.array([label]), chances, np.array([threshold]), target).itertuples()
    sick, called = target.classes[label] == positive, chance >= threshold
    assert found.outcome == ("right" if sick == called else "missed" if sick else "false alarm")
    assert found.margin >= -1e-9 if sick == called else found.margin <= 1e-9


def test_a_run_on_two_datasets_keeps_namesakes_apart_and_counts_what_has_gone(tmp_path):
    workspace, rows = open_workspace(tmp_path), []
    for name, numbers, label in [("north", [0, 1], "CIN1"), ("south", [2, 3], "CIN2")]:
        photos = [row | {"path": f"{n}.jpg"} for n, row in enumerate(rows_of(numbers, patient="P0", cin=label))]
        add_dataset(workspace, name, photos[:1] if name == "south" else photos)
        answer = {"predicted": "CIN1", "case_probabilities": [("CIN2", 0.1), ("CIN1", 0.9)], "label": label}
        rows += [row | answer | {"dataset": name, "repeat": 0, "fold_group": numbers[0]} for row in photos]
    target = {"name": "histology", "classes": ["CIN1", "CIN2"], "positive": "CIN2"}
    record = RunRecord("north+south", "", target, {}, [], {}, "", label_column="cin")
    write_run(workspace, "both", record, {PREDICTIONS: PREDICTIONS.of(rows)})

    source = (library := Library(workspace)).source("runs", "both")
    cases = describe(library, source, [0, 1], Reviewer("A", blind=False))
    found = [(case.dataset, len(case.photos), case.labels["cin"], case.answer.outcome) for case in cases]
    assert found == [("south", 1, ["CIN2"], "missed"), ("north", 2, ["CIN1"], "right")]
    assert (source.run.gone, source.targets, cases[0].answer.probabilities["CIN2"]) == (1, ["cin"], 0.1)
