"""Net benefit, the calibration line and the readers, against other implementations and known answers."""

import dcurves
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, ndtr, ndtri
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve

from colpo_core.evaluation.calibration_line import calibration_intercept, calibration_slope
from colpo_core.evaluation.decisions import Referrals, at_prevalence
from colpo_core.evaluation.intervals import Z
from colpo_core.evaluation.readers import Reader
from colpo_core.evaluation.scored import Scored


def sample(count=400, seed=0):
    random = np.random.default_rng(seed)
    stated = expit(random.normal(-0.5, 1.5, count))
    return random.random(count) < expit(0.6 * logit(stated) + 0.4), stated


def model(positive, stated, folds=1):
    rows = np.arange(len(stated))
    return Scored(
        positive.astype(int),
        (stated >= 0.5).astype(int),
        np.c_[1 - stated, stated],
        rows,
        rows,
        0 * rows,
        *[rows % folds] * 2,
    )


@pytest.mark.parametrize("prevalence", [None, 0.03])
def test_net_benefit_is_that_of_dcurves(prevalence):
    (positive, stated), risks = sample(), [0.02, 0.1, 0.35, 0.7]
    data = pd.DataFrame({"outcome": positive.astype(int), "risk": stated})
    expected = dcurves.dca(data, "outcome", ["risk"], thresholds=risks, prevalence=prevalence)
    for name, values in (("risk", stated), ("all", np.ones(400))):
        found = [
            Referrals.of(positive, values >= risk, prevalence or positive.mean()).net_benefit(risk) for risk in risks
        ]
        assert found == pytest.approx(expected[expected.model == name].net_benefit.tolist())


def test_referrals_at_another_prevalence():
    """Sensitivity 0.9 and specificity 0.8, among 1,000 women of whom 20 are ill."""
    positive, referred = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [45, 5, 10, 40], axis=0).T.astype(bool)
    found = Referrals.of(positive, referred, 0.02)
    assert [1000 * found.referred, 1000 * found.missed, found.ppv, found.npv] == pytest.approx(
        [214, 2, 18 / 214, 784 / 786]
    )
    assert at_prevalence(np.array([0, 0.4, 0.8, 1]), 0.4, 0.1) == pytest.approx([0, 0.1, 0.4, 1])


def test_the_slope_is_scikit_learns_with_walds_interval():
    positive, stated = sample()
    fitted = LogisticRegression(C=np.inf, tol=1e-10).fit(logit(stated)[:, None], positive)
    inputs, spread = np.c_[logit(stated), np.ones(400)], fitted.predict_proba(logit(stated)[:, None]).prod(1)
    slope, arm = fitted.coef_.item(), Z * np.sqrt(np.linalg.inv(inputs.T * spread @ inputs)[0, 0])
    found = calibration_slope(positive, stated, np.arange(400), np.zeros(400))
    assert (found.value, found.low, found.high) == pytest.approx((slope, slope - arm, slope + arm), abs=1e-3)
    thrice = calibration_slope(*(np.tile(one, 3) for one in (positive, stated, np.arange(400), np.zeros(400))))
    assert thrice.high - thrice.low == pytest.approx(2 * arm, rel=0.15)


def test_the_intercept_makes_the_expected_cases_the_observed():
    positive, stated = sample()
    found = calibration_intercept(positive, stated, np.arange(400))
    assert expit(logit(stated) + found.value).mean() == pytest.approx(positive.mean(), abs=1e-4)
    assert 0 < found.low < found.value < found.high


def test_there_is_no_slope_where_classes_do_not_overlap_and_certainty_does_not_break_it():
    positive, stated = sample()
    rows, one = np.arange(400), np.zeros(400)
    assert np.isnan(calibration_slope(stated > 0.5, stated, rows, one).value)
    assert np.isnan(calibration_slope(positive, one + 0.3, rows, one).value)
    assert 0 < calibration_slope(positive, stated.round(), rows, one).value < 0.2
    assert np.isfinite(calibration_intercept(positive, stated.round(), rows).value)


def test_a_reader_is_scored_on_those_she_read():
    positive, stated = sample()
    score = np.where(np.arange(400) % 4, (np.random.default_rng(1).normal(size=400) + positive).round(), np.nan)
    read = ~np.isnan(score)
    reader = Reader.of(model(positive, stated), score, np.where(read, score >= 1, np.nan), 1, by_fold=False)
    truth, hers, its = positive[read], score[read] >= 1, stated[read] >= 0.5
    assert reader.metrics["auroc"].value == pytest.approx(roc_auc_score(truth, score[read]))
    assert reader.differences["sensitivity"].value == pytest.approx(its[truth].mean() - hers[truth].mean())
    assert reader.together(both=False).metrics(1)["sensitivity"].value == pytest.approx((its | hers)[truth].mean())
    assert reader.together(both=True).metrics(1)["specificity"].value == pytest.approx(1 - (its & hers)[~truth].mean())
    alarms, hits, _ = roc_curve(truth, stated[read])
    assert reader.at_same_specificity[0].value == pytest.approx(hits[alarms <= hers[~truth].mean() + 1e-9].max())


def test_the_sensitivity_at_her_specificity_has_an_interval_that_holds():
    random, positive, held = np.random.default_rng(0), np.arange(200) < 75, []
    truth = ndtr(1.3 + ndtri(0.25))
    for _ in range(200):
        calls = random.random(200) < np.where(positive, 0.7, 0.25)
        its = model(positive, expit(random.normal(size=200) + 1.3 * positive), folds=5)
        matched, gain = Reader.of(its, None, calls.astype(float), 1, by_fold=False).at_same_specificity
        held.append([matched.low <= truth <= matched.high, gain.low <= truth - 0.7 <= gain.high])
    assert (np.mean(held, axis=0) >= 0.93).all()
