"""What a reader must know is said, in the report and in the card."""

from dataclasses import replace

import numpy as np

from colpo_core.evaluation.scoring import with_mean_of_case
from colpo_core.report.card import model_card
from colpo_core.report.cautions import cautions


def claims(findings):
    return [claim for claim, _ in cautions(findings)]


def changed(findings, **columns):
    return replace(findings, predictions=findings.predictions.assign(**columns))


def test_chance_and_small_classes_are_said(made_up):
    assert claims(made_up()) == []
    assert "No better than chance." in claims(made_up(signal=0))
    assert "No better than chance." in claims(made_up(signal=-2))
    assert "Few patients." in claims(made_up(patients=8, signal=9))
    assert claims(made_up(signal=9)) == ["A perfect AUROC."]


def test_a_threshold_that_does_not_suit_is_said(made_up):
    findings = made_up(evaluated="models:/m/1", settings=["sensitivity=0.95"])
    assert claims(changed(findings, threshold=0.85)) == ["Most “lesion” patients are missed."]
    assert claims(changed(findings, threshold=0.6)) == ["Sensitivity is below what was asked."]
    assert claims(changed(findings, threshold=0.15)) == ["Most “normal” patients are called “lesion”."]
    assert claims(changed(findings, threshold=1.0))[0] == "A class is never predicted."


def test_probabilities_that_rank_well_but_mislead_are_said(made_up):
    findings = made_up()
    low = [np.array([1 - row[1] / 9, row[1] / 9]) for row in findings.predictions.case_probabilities]
    found = claims(changed(findings, case_probabilities=low, threshold=0.5 / 9))
    assert found == ["The probabilities are worse than the prevalence alone."]


def test_a_third_class_that_is_never_predicted_is_named(made_up):
    findings = made_up(classes=("a", "b", "c"))
    muted = [row * [1, 0, 1] for row in findings.predictions.case_probabilities]
    assert "“b”" in dict(cautions(changed(findings, case_probabilities=muted)))["A class is never predicted."]


def test_folds_with_one_class_and_declined_patients_are_said(made_up):
    findings = made_up()
    rows = findings.predictions
    assert claims(changed(findings, fold=rows.case_id)) == ["Folds with one class."]
    declining = with_mean_of_case(rows.assign(predicted=rows.predicted.where(rows.case_id >= 12)))
    assert "declined 12 patients of 60" in dict(cautions(replace(findings, predictions=declining))).popitem()[1]


def test_negatives_with_no_biopsy_are_in_the_card(made_up):
    labels = {"no_biopsy": np.where(np.arange(60) < 24, "yes", "no")}
    findings = made_up(labels=labels, declared={"grade": {"unverified": "no_biopsy"}})
    assert claims(findings) == ["Unverified negatives."]
    assert "Of the 30 that count as “normal”, 12 patients had no reference test" in model_card(findings)
    assert claims(made_up(declared={"grade": {"unverified": "no_biopsy"}})) == []
