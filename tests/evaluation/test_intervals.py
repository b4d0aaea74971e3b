"""Intervals, against other implementations and against how often they hold the truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr, ndtri
from scipy.stats import binom, binomtest
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from colpo_core.evaluation.intervals import Estimate, Z, average, paired, share, unpaired
from colpo_core.evaluation.ranking import Ranking


def proportion(hits, patients):
    return share(np.arange(patients) < hits, np.arange(patients))


def auroc(positive, scores, strata=None):
    return Ranking(positive, scores, np.zeros(len(scores)) if strata is None else strata).auroc(np.arange(len(scores)))


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize(("hits", "patients"), [(0, 10), (3, 17), (41, 41)])
def test_a_proportion_has_scipys_exact_interval(hits, patients):
    found = proportion(hits, patients).estimate
    assert (found.low, found.high) == pytest.approx(binomtest(hits, patients).proportion_ci())


@given(st.integers(10, 200), st.floats(0.001, 0.999))
def test_a_proportions_interval_holds_it_93_times_in_100(patients, truth):
    held = [hits for hits in range(patients + 1) if holds(proportion(hits, patients).estimate, truth)]
    assert binom.pmf(held, patients, truth).sum() >= 0.93


@pytest.mark.parametrize("patients", [10, 40])
def test_it_does_so_with_several_alike_photos_of_each_patient(patients):
    random, held = np.random.default_rng(0), []
    for _ in range(400):
        groups = np.arange(patients).repeat(random.integers(1, 9, patients))
        held.append(holds(share((random.random(patients) < 0.85)[groups], groups).estimate, 0.85))
    assert np.mean(held) >= 0.93


@pytest.mark.parametrize(
    ("positives", "negatives", "folds", "truth"),
    [(10, 10, 5, 0.5), (10, 40, 5, 0.97), (15, 15, 15, 0.9), (40, 60, 1, 0.99), (77, 123, 5, 0.83)],
)
def test_an_aurocs_interval_holds_it_and_is_not_idly_wide(positives, negatives, folds, truth):
    random, place = np.random.default_rng(0), np.arange(positives + negatives)
    positive, gap = place < positives, 2**0.5 * ndtri(truth)
    found = [
        auroc(positive, random.normal(size=len(place)) + gap * positive, place % folds).estimate for _ in range(400)
    ]
    assert np.mean([holds(one, truth) for one in found]) >= 0.93
    if positives > 50:
        assert np.mean([one.high - one.low for one in found]) < 1.15 * 2 * Z * np.std([one.value for one in found])


def test_a_difference_of_aurocs_has_delongs_variance():
    random, positive = np.random.default_rng(0), np.arange(150) < 60
    first = (random.normal(size=150) + positive).round(1)
    scores = np.stack([first, (first + random.normal(size=150)).round()])
    wins = (np.sign(scores[:, positive, None] - scores[:, None, ~positive]) + 1) / 2
    contrast = np.array([1, -1])
    error = np.sqrt(contrast @ (np.cov(wins.mean(2)) / 60 + np.cov(wins.mean(1)) / 90) @ contrast)
    value, found = contrast @ wins.mean((1, 2)), paired(*(auroc(positive, one) for one in scores))
    assert (found.value, found.low, found.high) == pytest.approx(
        (value, value - Z * error, value + Z * error), abs=2e-4
    )


def test_a_difference_of_paired_proportions_is_bonett_and_prices():
    both, first_only, second_only, neither = 1, 1, 7, 12
    answers = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [both, first_only, second_only, neither], axis=0)
    found = paired(*(share(one, np.arange(21)) for one in answers.T))
    one_way, other_way = (first_only + 1) / 23, (second_only + 1) / 23
    centre = one_way - other_way
    arm = Z * np.sqrt((one_way + other_way - centre**2) / 23)
    assert (found.value, found.low, found.high) == pytest.approx((-6 / 21, centre - arm, centre + arm))


def test_squaring_and_adding_is_statsmodels():
    first, second = (Estimate(k / n, *proportion_confint(k, n, method="wilson")) for k, n in [(56, 70), (48, 80)])
    found = unpaired(first, second)
    assert (found.low, found.high) == pytest.approx(confint_proportions_2indep(56, 70, 48, 80, method="newcomb"))


def test_balanced_accuracys_interval_holds_it():
    random, groups = np.random.default_rng(0), np.arange(52)
    draws = random.random((400, 52)) < np.where(groups < 12, 0.95, 0.7)
    found = [average([share(one[:12], groups[:12]), share(one[12:], groups[12:])]).estimate for one in draws]
    assert np.mean([holds(one, 0.825) for one in found]) >= 0.93


@pytest.mark.parametrize("signal", [0, 1.3])
def test_the_interval_of_a_cross_validated_auroc_covers_the_folds_models(signal):
    random, positive, folds, covered = np.random.default_rng(0), np.arange(100) % 2 == 1, np.arange(100) // 2 % 5, []
    for _ in range(400):
        features, scores, truths = random.normal(size=(100, 100)), np.zeros(100), []
        features[:, 0] += signal * positive
        for held in (folds == fold for fold in range(5)):
            weight = features[~held & positive].mean(0) - features[~held & ~positive].mean(0)
            scores[held] = features[held] @ weight
            truths.append(ndtr(signal * weight[0] / np.linalg.norm(weight) / 2**0.5))
        found = Ranking(positive, scores, folds).auroc(np.arange(100), crossed=True).estimate
        covered.append(found.low <= np.mean(truths) <= found.high)
    assert 0.93 <= np.mean(covered) <= 0.98
