"""The clinical columns get their best fair shot."""

from dataclasses import replace

import numpy as np
import pytest

from colpo_core.report.baselines import columns_alone

PATIENTS = 200
HIGH = np.arange(PATIENTS) % 2 == 1


def alone(made_up, settings=(), **labels):
    return made_up(patients=PATIENTS, labels=labels, settings=[f"clinical={','.join(labels)}", *settings])


def test_a_blank_is_information(made_up):
    score = np.random.default_rng(0).integers(0, 5, PATIENTS) + 5 * HIGH
    findings = alone(made_up, score=[None if one >= 7 else one for one in score])
    assert findings.clinical_metrics["auroc"].value == 1
    assert findings.cases.less(findings.clinical_cases, 1)["auroc"].high < 0


@pytest.mark.parametrize("split", ["folds", "holdout"])
def test_a_score_keeps_its_own_auroc_and_its_ties(made_up, split):
    score = (np.random.default_rng(0).normal(size=PATIENTS) + 1.5 * HIGH).round()
    findings = alone(made_up, [f"split={split}"], score=score)
    if split == "holdout":
        cohort = findings.cohort.assign(fold=-(findings.cohort.fold > 0).astype(int))
        findings = replace(findings, cohort=cohort, predictions=findings.predictions.query("fold == 0"))
    cases = findings.cases
    raw = replace(cases, probabilities=np.c_[-score, score][cases.cases])
    assert findings.clinical_metrics["auroc"].value == pytest.approx(raw.metrics(1)["auroc"].value)


def test_curves_codes_and_interactions_get_their_chance(made_up):
    random = np.random.default_rng(0)
    side, noise = random.choice([-1, 1], PATIENTS), random.random(PATIENTS)
    for labels in (
        {"age": 45 + side * (10 * noise + 10 * HIGH)},
        {"code": np.where(HIGH, 2, 2 + side)},
        {"a": side, "b": np.where(HIGH, side, -side)},
    ):
        assert alone(made_up, **labels).clinical_metrics["auroc"].value > 0.95, list(labels)


def test_a_column_that_names_each_patient_predicts_nothing(made_up):
    findings = alone(
        made_up, number=np.random.default_rng(0).permutation(PATIENTS), code=[f"w{n}" for n in range(PATIENTS)]
    )
    assert findings.clinical_metrics["auroc"].low < 0.5 < findings.clinical_metrics["auroc"].high


def test_the_columns_get_a_threshold_and_folds_of_their_own_where_needed(made_up):
    findings = alone(made_up, score=np.random.default_rng(0).normal(size=PATIENTS) + HIGH)
    columns = findings.study.columns[["score"]]
    found = columns_alone(columns, findings.cohort.assign(fold=0), findings.cases, findings.target, sensitivity=0.9)
    assert len(set(found.strata)) == 5 and found.metrics(1)["sensitivity"].value == pytest.approx(0.9, abs=0.05)
